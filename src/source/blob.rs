//! Where a file is, and its bytes by position, whether on disk, in S3 or already fetched.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::s3;
use super::tables::InTable;
use crate::runtime::error::{Error, Result};

/// Ranges this close are fetched in one request, up to this size.
const GAP: u64 = 8 << 10;
pub(super) const REQUEST: u64 = 8 << 20;

#[derive(Clone)]
pub enum Location {
    Local(PathBuf, Written),
    #[cfg_attr(not(feature = "s3"), expect(dead_code, reason = "no address is ever listed"))]
    Remote(s3::Object),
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
    pub(super) in_table: Option<Arc<InTable>>,
}

/// What writing to a local file changes. `chmod`, `chown` and a new hard link change none of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Written {
    size: u64,
    inode: u64,
    modified: [i64; 2],
}

impl Written {
    fn of(file: &Metadata) -> Self {
        Self { size: file.len(), inode: file.ino(), modified: [file.mtime(), file.mtime_nsec()] }
    }
}

/// Whether `path` is in S3. Hadoop and Spark spell its scheme `s3a` or `s3n`.
pub fn is_s3_address(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| ["s3", "s3a", "s3n"].contains(&scheme))
}

pub fn changed() -> Error {
    Error::input("the file changed during the run; run again once it is written")
}

impl Found {
    pub(super) fn local(path: PathBuf) -> io::Result<Self> {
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
    pub(super) fn pipe(path: Option<PathBuf>) -> Self {
        let name = path.as_ref().map_or("stdin".into(), |path| path.display().to_string());
        let location = Location::Pipe(path);
        Self { identity: name.clone(), name, location, size: 0, stamp: String::new(), changed: None, in_table: None }
    }

    /// The same file, as a part of a table.
    pub(super) fn within(self, table: Arc<InTable>) -> Self {
        Self { stamp: format!("{} {:x}", self.stamp, table.stamp), in_table: Some(table), ..self }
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
            // Every request for an object names its ETag.
            _ => Ok(()),
        }
    }

    pub fn open(&self) -> Result<Blob> {
        let backing = match &self.location {
            Location::Local(path, _) => {
                Backing::Local { file: File::open(path)?, path: path.clone(), name: self.name.clone() }
            }
            Location::Remote(object) => Backing::Remote(object.clone()),
            Location::Pipe(_) => return Err(Error::input("this format cannot be read from a pipe; name a file")),
        };
        Ok(Blob { backing: Arc::new(backing), size: self.size })
    }

    /// The bytes in order.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match &self.location {
            Location::Local(path, _) | Location::Pipe(Some(path)) => Box::new(File::open(path)?),
            Location::Pipe(None) => Box::new(io::stdin()),
            Location::Remote(_) => Box::new(io::BufReader::with_capacity(4 << 20, self.open()?.reader(0))),
        })
    }
}

/// Where bytes go until they are committed.
pub trait Destination: Write + Send {
    fn commit(self: Box<Self>) -> Result<()>;
}

enum Backing {
    Local {
        file: File,
        path: PathBuf,
        name: String,
    },
    Remote(s3::Object),
    /// Pieces of a file in memory, by their ascending offsets, and what serves the rest.
    Held(Vec<(u64, Bytes)>, Option<Blob>),
}

#[derive(Clone)]
pub struct Blob {
    backing: Arc<Backing>,
    pub size: u64,
}

impl Blob {
    #[cfg(any(test, fuzzing))]
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, backing: Arc::new(Backing::Held(vec![(0, bytes.into())], None)) }
    }

    /// A local file, and its name in messages.
    pub fn file(&self) -> Option<(&File, &str)> {
        if let Backing::Local { file, name, .. } = &*self.backing { Some((file, name)) } else { None }
    }

    /// The same bytes, for another thread. Threads that share a descriptor contend for it at every read.
    pub fn reopen(&self) -> Result<Self> {
        let Backing::Local { path, name, .. } = &*self.backing else { return Ok(self.clone()) };
        let backing = Backing::Local { file: File::open(path)?, path: path.clone(), name: name.clone() };
        Ok(Self { backing: Arc::new(backing), size: self.size })
    }

    /// The same bytes, of which these pieces, by their ascending offsets, are in memory.
    pub fn holding(self, pieces: Vec<(u64, Bytes)>) -> Self {
        Self { size: self.size, backing: Arc::new(Backing::Held(pieces, Some(self))) }
    }

    /// The bytes from `offset` on that are in memory.
    pub fn held(&self, offset: u64) -> &[u8] {
        let Backing::Held(pieces, _) = &*self.backing else { return &[] };
        let before = &pieces[..pieces.partition_point(|(start, _)| *start <= offset)];
        before.last().and_then(|(start, bytes)| bytes.get((offset - start) as usize..)).unwrap_or_default()
    }

    pub fn is_remote(&self) -> bool {
        matches!(*self.backing, Backing::Remote(_))
    }

    /// Reads some bytes at `offset`, and at least one unless the file or the fetched piece ends there.
    fn read_some(&self, offset: u64, to: &mut [u8]) -> io::Result<usize> {
        let end = self.size.min(offset.saturating_add(to.len() as u64));
        match &*self.backing {
            _ if offset >= end => Ok(0),
            Backing::Local { file, .. } => file.read_at(to, offset),
            Backing::Remote(object) => (&object.fetch(std::slice::from_ref(&(offset..end)))?[0][..]).read(to),
            Backing::Held(_, rest) => match (self.held(offset), rest) {
                ([], Some(rest)) => rest.read_some(offset, to),
                (mut held, _) => held.read(to),
            },
        }
    }

    pub fn read_exact(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        Ok(self.reader(offset).read_exact(to)?)
    }

    pub fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::damaged("it points past its own end"));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_exact(range.start, &mut bytes)?;
        Ok(bytes)
    }

    pub fn reader(&self, offset: u64) -> Cursor {
        Cursor { blob: self.clone(), offset }
    }

    /// Has the system read ranges that will be needed soon into its cache.
    pub fn read_ahead(&self, ranges: &[Range<u64>]) {
        #[cfg(target_os = "linux")]
        if let Some((file, _)) = self.file() {
            joined(ranges, u64::MAX).into_iter().for_each(|range| drop(read_ahead(file, range)));
        }
    }

    /// A blob that serves these ranges without further requests.
    pub fn fetch(&self, ranges: &[Range<u64>]) -> Result<Self> {
        let requests = joined(ranges, REQUEST);
        let fetched = match &*self.backing {
            Backing::Remote(object) => object.fetch(&requests)?,
            _ => requests.iter().map(|range| Ok(self.bytes(range.clone())?.into())).collect::<Result<_>>()?,
        };
        let pieces = requests.iter().map(|range| range.start).zip(fetched).collect();
        Ok(Self { backing: Arc::new(Backing::Held(pieces, None)), size: self.size })
    }
}

/// The ranges in order, with near neighbours joined up to `most` bytes.
pub(super) fn joined(ranges: &[Range<u64>], most: u64) -> Vec<Range<u64>> {
    let mut sorted = ranges.to_vec();
    sorted.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        match joined.last_mut() {
            Some(last)
                if range.start < last.end || (range.start <= last.end + GAP && range.end - last.start <= most) =>
            {
                last.end = last.end.max(range.end)
            }
            _ => joined.push(range),
        }
    }
    joined
}

#[cfg(target_os = "linux")]
fn read_ahead(file: &File, mut range: Range<u64>) -> io::Result<()> {
    use rustix::fs::{Advice, fadvise, sendfile};
    use rustix::io::{Errno, ReadWriteFlags, preadv2};
    // Asking costs time for each page, even one that is cached. A file system that cannot tell is left alone.
    let is_absent =
        |at| preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], at, ReadWriteFlags::NOWAIT) == Err(Errno::AGAIN);
    if range.is_empty() || ![range.start.midpoint(range.end), range.end - 1].into_iter().any(is_absent) {
        return Ok(());
    }
    if range.end - range.start < REQUEST {
        // Many short ranges are asked for at once. Linux cuts each request down to the device's read-ahead size.
        for start in range.clone().step_by(1 << 20) {
            fadvise(file, start, std::num::NonZero::new((range.end - start).min(1 << 20)), Advice::WillNeed)?;
        }
        return Ok(());
    }
    // That advice fills the cache with small pages, at twice the cost of a sequential read. This is
    // such a read, and it copies nothing.
    let null = File::options().write(true).open("/dev/null")?;
    fadvise(file, 0, None, Advice::Sequential)?;
    while let left @ 1.. = range.end - range.start {
        if sendfile(&null, file, Some(&mut range.start), left as usize)? == 0 {
            break;
        }
    }
    Ok(())
}

pub struct Cursor {
    blob: Blob,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.read_some(self.offset, to)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.blob.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
