//! Writing a file so that it appears whole or not at all, on disk or in an object store.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::Reading;
use crate::source::blob::Destination;
use crate::source::{cloud, is_address};

/// The most links that Linux follows.
const MAX_LINKS: usize = 40;
const BUFFER_BYTES: usize = 256 << 10;

impl Destination for AtomicWriteFile {
    fn commit(self: Box<Self>) -> Result<()> {
        Ok(AtomicWriteFile::commit(*self)?)
    }
}

impl Destination for File {
    fn commit(self: Box<Self>) -> Result<()> {
        Ok(self.sync_all()?)
    }
}

/// A pipe, a terminal or a device, which cannot be replaced and takes bytes as they come.
struct Direct<W>(W);

/// A reader that has seen enough, such as `head`, ends the run without failing it.
fn closed_is_cancelled(error: std::io::Error) -> std::io::Error {
    match error.kind() {
        std::io::ErrorKind::BrokenPipe => Error::new(ErrorKind::Cancelled, "the output was closed").into(),
        _ => error,
    }
}

impl<W: Write> Write for Direct<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes).map_err(closed_is_cancelled)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush().map_err(closed_is_cancelled)
    }
}

impl<W: Write + Send> Destination for Direct<W> {
    fn commit(mut self: Box<Self>) -> Result<()> {
        Ok(self.flush()?)
    }
}

pub type Writer = BufWriter<Box<dyn Destination>>;

/// A file being written. Dropping it leaves what was there before.
pub struct Output {
    name: String,
    writer: Writer,
}

impl Output {
    /// Starts the file `name`, which may be `-` for stdout or an address in an object store.
    pub fn create(name: &str, reading: &Reading) -> Result<Self> {
        Self::create_like(name, name, reading)
    }

    /// As [`create`](Self::create), with the permissions of the file `model`, if that is there.
    pub fn create_like(name: &str, model: &str, reading: &Reading) -> Result<Self> {
        let destination = match name {
            "-" | "/dev/stdout" => Ok(Box::new(Direct(std::io::stdout())) as Box<dyn Destination>),
            _ if is_address(name) => cloud::create(name, reading),
            _ => create_local(name, Path::new(model)),
        };
        let destination = destination.map_err(|error| error.in_file(name))?;
        Ok(Self { name: name.to_owned(), writer: BufWriter::with_capacity(BUFFER_BYTES, destination) })
    }

    /// Starts a file at `path` itself, where there must be none, with the owner and the permissions of the file `like`, if
    /// that is there. Errors name the file `meant`, which it is to become.
    pub(super) fn create_new(path: &Path, meant: &Path, like: &Path) -> Result<Self> {
        let like = like.metadata().ok();
        let mode = if like.is_some() { 0o600 } else { 0o666 };
        let file = File::options().write(true).create_new(true).mode(mode).open(path);
        let file = file.map_err(|error| cannot_write(error).in_file(meant.display()))?;
        if let Some(like) = like {
            // Only root may give a file away, and some file systems have no permissions.
            fchown(&file, None, Some(like.gid())).ok();
            file.set_permissions(like.permissions()).ok();
            fchown(&file, Some(like.uid()), None).ok();
        }
        Ok(Self { name: meant.display().to_string(), writer: BufWriter::with_capacity(BUFFER_BYTES, Box::new(file)) })
    }

    /// Writes the contents, and puts the file in place.
    pub fn finish<T>(mut self, write: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let written = write(&mut self.writer).and_then(|value| {
            self.writer.into_inner().map_err(|error| error.into_error())?.commit()?;
            Ok(value)
        });
        written.map_err(|error| if error.kind() == ErrorKind::Io { error.in_file(&self.name) } else { error })
    }
}

/// `path`, and each path that it links to in turn.
fn links_from(path: &Path) -> Vec<PathBuf> {
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS).collect()
}

/// Whether `path` names an open descriptor, as /dev/stdout does. The file behind one belongs to the shell:
/// a log that is being appended to must not be replaced.
pub(super) fn is_descriptor(path: &Path) -> bool {
    let is_table = |folder: &Path| folder == "/dev/fd" || (folder.starts_with("/proc") && folder.ends_with("fd"));
    links_from(path).iter().filter_map(|link| link.parent()).any(is_table)
}

/// The regular file that writing `name` would replace or make, if it is local. A link stays a link: this is the file that it
/// points to.
pub(super) fn replaceable_file(name: &str) -> Option<PathBuf> {
    let path = Path::new(name);
    let is_special = path.metadata().is_ok_and(|metadata| is_descriptor(path) || !metadata.is_file());
    if is_special || matches!(name, "-" | "/dev/stdout") || is_address(name) {
        return None;
    }
    links_from(path).pop()
}

fn cannot_write(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write here: {error}; check its folder"))
}

fn create_local(name: &str, model: &Path) -> Result<Box<dyn Destination>> {
    let path = Path::new(name);
    if path.is_dir() {
        return Err(Error::new(ErrorKind::Io, "this is a folder; name a file to write"));
    }
    let Some(target) = replaceable_file(name) else {
        return Ok(Box::new(Direct(File::options().append(true).open(path)?)));
    };
    let file = AtomicWriteFile::open(target).map_err(cannot_write)?;
    if model != path
        && let Ok(metadata) = model.metadata()
    {
        file.set_permissions(metadata.permissions())?;
    }
    Ok(Box::new(file))
}
