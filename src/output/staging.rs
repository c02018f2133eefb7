//! Replaces a local file and its backup together.
//!
//! Each new file is first written whole beside its place, under a hidden name: the file's, and then the backup's. Renaming
//! the first is what publishes, and renaming the second follows at once. So the hidden files that a killed run leaves say
//! how far it came: the backup's alone means that it had published, and anything else that it had changed nothing.
//!
//! The hidden names are fixed, so all of this needs the file's lock.

use std::fs::{self, File};
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::file::{Output, Writer};
use crate::runtime::error::{Error, ErrorKind, Result};

/// The hidden file beside `path` that has this ending.
pub fn hidden(path: &Path, ending: &str) -> PathBuf {
    let mut name = std::ffi::OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(ending);
    path.with_file_name(name)
}

fn staged(path: &Path) -> PathBuf {
    hidden(path, ".staged")
}

fn failure(path: &Path, error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot be replaced: {error}; check it and its folder")).in_file(path.display())
}

fn is_staged(path: &Path) -> bool {
    staged(path).symlink_metadata().is_ok()
}

/// Removes what is staged for `path`, if anything is.
pub fn discard(path: &Path) -> Result<()> {
    if !is_staged(path) {
        return Ok(());
    }
    let staged = staged(path);
    fs::remove_file(&staged).map_err(|error| failure(&staged, error))
}

/// Asks that the names in the folder of `path` outlast a power cut. They are in force whether or not that works.
fn sync_folder(path: &Path) {
    File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all()).ok();
}

fn put_in_place(path: &Path) -> Result<()> {
    fs::rename(staged(path), path).map_err(|error| failure(path, error))?;
    sync_folder(path);
    Ok(())
}

/// Completes the replacement that a killed run had published, or else removes its traces.
pub fn recover(file: &Path, backup: &Path) -> Result<()> {
    if is_staged(backup) && !is_staged(file) {
        return put_in_place(backup);
    }
    discard(backup)?;
    discard(file)
}

/// Replaces `file` alone. It gets the owner and the permissions of `like`, if that is there.
pub fn replace(file: &Path, like: &Path, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
    let replaced = Output::create_new(&staged(file), file, like)?.finish(write).and_then(|()| put_in_place(file));
    if replaced.is_err() {
        discard(file).ok();
    }
    replaced
}

/// Replaces `file`, and `backup` with what `file` held. After an error both are as they were. A note is returned if only
/// `file` could be changed; [`recover`] then completes the work.
pub fn replace_both(
    file: &Path,
    backup: &Path,
    write: impl FnOnce(&mut Writer) -> Result<()>,
) -> Result<Option<String>> {
    let mut old = match File::open(file) {
        Ok(old) => old,
        Err(error) if error.kind() == NotFound => return replace(file, file, write).map(|()| None),
        Err(error) => return Err(Error::from(error).in_file(file.display())),
    };
    let publish = || {
        Output::create_new(&staged(file), file, file)?.finish(write)?;
        sync_folder(file);
        Output::create_new(&staged(backup), backup, file)?.finish(|writer| Ok(std::io::copy(&mut old, writer)?))?;
        sync_folder(backup);
        put_in_place(file)
    };
    if let Err(error) = publish() {
        discard(backup).and_then(|()| discard(file)).ok();
        return Err(error);
    }
    let Err(error) = put_in_place(backup) else { return Ok(None) };
    // The copy that could not become the backup is the way back.
    if fs::rename(staged(backup), file).is_ok() {
        sync_folder(file);
        return Err(error);
    }
    Ok(Some(format!("the model is published, and the old one is in {} for now, as {error}", staged(backup).display())))
}
