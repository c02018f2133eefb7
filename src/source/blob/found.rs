//! A file as it was when it was found: where it is, and how to tell that it has changed since.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::changed::changed;
use super::contents::Blob;
use crate::runtime::error::{Error, Result};
use crate::source::cloud;
use crate::source::tables::InTable;

/// The bytes that each request fetches when an object in a store is read in order.
const STREAM_BUFFER: usize = 4 << 20;

#[derive(Clone)]
pub enum Location {
    Local(PathBuf, Written),
    #[cfg_attr(not(feature = "s3"), expect(dead_code, reason = "no address is ever listed"))]
    Remote(cloud::Object),
    /// Stdin, or a named pipe.
    Pipe(Option<PathBuf>),
}

/// A file as it was when it was found.
#[derive(Clone)]
pub struct Found {
    /// Its name in messages.
    pub name: String,
    /// Its name however it was reached.
    pub identity: String,
    pub location: Location,
    pub size: u64,
    /// Changes whenever the contents do.
    pub stamp: String,
    /// When it last changed, in seconds since 1970, if a change so soon could keep the stamp.
    pub changed: Option<f64>,
    /// What its table's log says of it, if it is part of a table.
    pub(in crate::source) in_table: Option<Arc<InTable>>,
}

/// What writing to a local file changes. `chmod`, `chown` and a new hard link change none of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Written {
    size: u64,
    inode: u64,
    modified: Option<SystemTime>,
}

impl Written {
    fn of(file: &Metadata) -> Self {
        Self { size: file.len(), inode: file.ino(), modified: file.modified().ok() }
    }
}

impl Found {
    pub(in crate::source) fn local(path: PathBuf) -> io::Result<Self> {
        let file = path.metadata()?;
        // The change time cannot be set back, so a rewrite that restores the size and the date still shows.
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        Ok(Self {
            name: path.display().to_string(),
            identity: path.canonicalize()?.display().to_string(),
            location: Location::Local(path, Written::of(&file)),
            size: file.len(),
            stamp: format!("{} {} {times:?}", file.len(), file.ino()),
            changed: Some(file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9),
            in_table: None,
        })
    }

    /// The pipe or the device at `path`, or else stdin.
    pub(in crate::source) fn pipe(path: Option<PathBuf>) -> Self {
        let name = path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        let location = Location::Pipe(path);
        Self { identity: name.clone(), name, location, size: 0, stamp: String::new(), changed: None, in_table: None }
    }

    /// The same file, as a part of a table.
    pub(in crate::source) fn within(self, table: Arc<InTable>) -> Self {
        Self { stamp: format!("{} {:x}", self.stamp, table.stamp), in_table: Some(table), ..self }
    }

    /// Its name, with the secrets that it takes to open it.
    pub(in crate::source) fn whole_name(&self) -> &str {
        match &self.location {
            Location::Remote(object) => object.whole_address().unwrap_or(&self.name),
            _ => &self.name,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        if let Location::Local(path, _) = &self.location { Some(path) } else { None }
    }

    /// Fails if the file is no longer the one that was found.
    pub fn check_unchanged(&self) -> Result<()> {
        match &self.location {
            Location::Local(path, written) if !path.metadata().is_ok_and(|now| Written::of(&now) == *written) => {
                Err(changed().in_file(&self.name))
            }
            // Every request for an object is held to its version.
            _ => Ok(()),
        }
    }

    pub fn open(&self) -> Result<Blob> {
        match &self.location {
            Location::Local(path, _) => Blob::local(path, &self.name, self.size),
            Location::Remote(object) => Ok(Blob::remote(object.clone(), self.size)),
            Location::Pipe(_) => Err(Error::input("this format cannot be read from a pipe; name a file")),
        }
    }

    /// The bytes in order.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match &self.location {
            Location::Local(path, _) | Location::Pipe(Some(path)) => Box::new(File::open(path)?),
            Location::Pipe(None) => Box::new(io::stdin()),
            Location::Remote(_) => Box::new(io::BufReader::with_capacity(STREAM_BUFFER, self.open()?.reader(0))),
        })
    }
}
