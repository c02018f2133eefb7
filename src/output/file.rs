//! Writing a file so that it appears whole or not at all, on disk or in S3.

use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::Reading;
use crate::source::blob::{Destination, Found, Location};
use crate::source::{find_one, holds_rows, s3};

/// The most links that Linux follows.
const MAX_LINKS: usize = 40;
/// The bytes at the start of a file that show what it is.
const HEAD_BYTES: u64 = 64 << 10;

impl Destination for AtomicWriteFile {
    fn commit(self: Box<Self>) -> Result<()> {
        Ok(AtomicWriteFile::commit(*self)?)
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
    /// Starts the file `name`, which may be `-` for stdout or an `s3://` address.
    pub fn create(name: &str, reading: &Reading) -> Result<Self> {
        Self::create_like(name, name, reading)
    }

    /// As [`create`](Self::create), with the permissions of the file `model`, if that is there.
    pub fn create_like(name: &str, model: &str, reading: &Reading) -> Result<Self> {
        let destination = match name {
            "-" | "/dev/stdout" => Ok(Box::new(Direct(std::io::stdout())) as Box<dyn Destination>),
            _ if s3::is_address(name) => s3::create(name, reading),
            _ => local(Path::new(name), Path::new(model)),
        };
        let destination = destination.map_err(|error| error.in_file(name))?;
        Ok(Self { name: name.to_owned(), writer: BufWriter::with_capacity(1 << 18, destination) })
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

/// What a descriptor is open on is the shell's: a log that is being appended to must not be replaced.
fn is_descriptor(path: &Path) -> bool {
    let is_table = |folder: &Path| folder == "/dev/fd" || (folder.starts_with("/proc") && folder.ends_with("fd"));
    links_from(path).iter().filter_map(|link| link.parent()).any(is_table)
}

fn local(path: &Path, model: &Path) -> Result<Box<dyn Destination>> {
    // A link stays a link: the file that it points to is replaced, or made.
    let links = links_from(path);
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(Error::new(ErrorKind::Io, "this is a folder; name a file to write")),
        Ok(metadata) if is_descriptor(path) || !metadata.is_file() => {
            Ok(Box::new(Direct(std::fs::File::options().append(true).open(path)?)))
        }
        _ => match AtomicWriteFile::open(&links[links.len() - 1]) {
            Ok(file) => {
                if let Some(model) = model.metadata().ok().filter(|_| model != path) {
                    file.set_permissions(model.permissions())?;
                }
                Ok(Box::new(file))
            }
            Err(error) => Err(Error::new(ErrorKind::Io, format!("cannot write here: {error}; check its folder"))),
        },
    }
}

/// The device and the inode of a regular file.
fn file_id(metadata: std::io::Result<std::fs::Metadata>) -> Option<(u64, u64)> {
    metadata.ok().filter(std::fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

/// The regular file that stdin or stdout is open on, if it is one.
fn file_behind(stream: impl AsFd) -> Option<(u64, u64)> {
    file_id(stream.as_fd().try_clone_to_owned().and_then(|own| std::fs::File::from(own).metadata()))
}

/// Fails if writing `output` would change one of `inputs`, under any name, or the target file.
pub fn check_not_input<'a>(output: &str, inputs: impl IntoIterator<Item = &'a Found>, reading: &Reading) -> Result<()> {
    let own = if output == "-" { file_behind(std::io::stdout()) } else { file_id(std::fs::metadata(output)) };
    let is_output = |file: &Found| match &file.location {
        Location::Remote(_) => {
            s3::is_address(output) && output.split_once("://").map(|parts| parts.1) == file.name.strip_prefix("s3://")
        }
        _ if own.is_none() => false,
        Location::Local(path, _) | Location::Pipe(Some(path)) => file_id(path.metadata()) == own,
        Location::Pipe(None) => file_behind(std::io::stdin()) == own,
    };
    let is_target_file = own.is_some() && reading.target_file.iter().any(|path| file_id(path.metadata()) == own);
    if is_target_file || inputs.into_iter().any(is_output) {
        return Err(Error::options("the output would replace an input; give another --output").in_file(output));
    }
    Ok(())
}

/// Fails if `output` is a file of rows. `own_start` is how the kind of file that is about to be written starts.
pub fn check_not_data(output: &str, own_start: &[u8], reading: &Reading) -> Result<()> {
    // A descriptor such as /dev/stdout is appended to, and what cannot be read is no input of ours.
    let file = find_one(output, reading).ok().flatten().filter(|_| !is_descriptor(Path::new(output)));
    let head = file.and_then(|file| file.open().ok()?.bytes(0..file.size.min(HEAD_BYTES)).ok()).unwrap_or_default();
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
    if !head.trim_ascii_start().starts_with(own_start) && holds_rows(output, head) {
        let message = "this is a data file, and the output would replace it; give another --output, or remove it first";
        return Err(Error::options(message).in_file(output));
    }
    Ok(())
}
