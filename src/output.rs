//! Writing a file so that it appears whole or not at all, on disk or in S3.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, ErrorKind, Result};
use crate::options::Reading;
use crate::source::blob::{Destination, Found, Location};
use crate::source::s3;

/// The most links that Linux follows.
const MAX_LINKS: usize = 40;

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
        let destination = match name {
            "-" | "/dev/stdout" => Ok(Box::new(Direct(std::io::stdout())) as Box<dyn Destination>),
            _ if s3::is_address(name) => s3::create(name, reading),
            _ => local(Path::new(name)),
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

fn local(path: &Path) -> Result<Box<dyn Destination>> {
    // A link stays a link: the file that it points to is replaced, or made.
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let links = Vec::from_iter(std::iter::successors(Some(path.to_owned()), target).take(MAX_LINKS));
    // What a descriptor is open on is the shell's: a log that is being appended to must not be replaced.
    let mut folders = links.iter().filter_map(|link| link.parent());
    let is_open = folders.any(|folder| folder == "/dev/fd" || (folder.starts_with("/proc") && folder.ends_with("fd")));
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(Error::new(ErrorKind::Io, "this is a folder; name a file to write")),
        Ok(metadata) if is_open || !metadata.is_file() => {
            Ok(Box::new(Direct(std::fs::File::options().append(true).open(path)?)))
        }
        _ => match AtomicWriteFile::open(&links[links.len() - 1]) {
            Ok(file) => Ok(Box::new(file)),
            Err(error) => Err(Error::new(ErrorKind::Io, format!("cannot write here: {error}; check its folder"))),
        },
    }
}

/// Fails if writing `output` would replace one of `inputs`, or the target file.
pub fn check_not_input<'a>(output: &str, inputs: impl IntoIterator<Item = &'a Found>, reading: &Reading) -> Result<()> {
    let identity = |path: &Path| {
        path.canonicalize().map_or_else(|_| path.display().to_string(), |path| path.display().to_string())
    };
    let (own, target_file) = (identity(Path::new(output)), reading.target_file.as_deref().map(identity));
    let is_file = |file: &&Found| !matches!(file.location, Location::Pipe(_));
    match inputs.into_iter().filter(is_file).map(|file| &file.identity).chain(&target_file).any(|input| *input == own) {
        true => Err(Error::options("the output would replace an input; give another --output").in_file(output)),
        false => Ok(()),
    }
}
