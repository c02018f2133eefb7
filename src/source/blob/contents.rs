//! A file's bytes by position, whether they are on disk, in a store or already in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::ranges::{REQUEST, joined};
use crate::runtime::error::{Error, Result};
use crate::runtime::system;
use crate::source::cloud;

enum Backing {
    Local {
        file: File,
        path: PathBuf,
        name: String,
    },
    Remote(cloud::Object),
    Held {
        /// The parts of the file that are in memory, each after its offset. The offsets ascend.
        pieces: Vec<(u64, Bytes)>,
        /// What serves the other bytes.
        rest: Option<Blob>,
    },
}

#[derive(Clone)]
pub struct Blob {
    backing: Arc<Backing>,
    pub size: u64,
}

impl Blob {
    /// Opens a local file, which messages call `name`.
    pub(super) fn local(path: &Path, name: &str, size: u64) -> Result<Self> {
        let backing = Backing::Local { file: File::open(path)?, path: path.to_owned(), name: name.to_owned() };
        Ok(Self { backing: Arc::new(backing), size })
    }

    pub(super) fn remote(object: cloud::Object, size: u64) -> Self {
        Self { backing: Arc::new(Backing::Remote(object)), size }
    }

    #[cfg(any(test, fuzzing))]
    pub fn of(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self { size, backing: Arc::new(Backing::Held { pieces: vec![(0, bytes.into())], rest: None }) }
    }

    /// A local file, and its name in messages.
    pub fn file(&self) -> Option<(&File, &str)> {
        if let Backing::Local { file, name, .. } = &*self.backing { Some((file, name)) } else { None }
    }

    /// The same bytes, for another thread. Threads that share a descriptor contend for it at every read.
    pub fn reopen(&self) -> Result<Self> {
        let Backing::Local { path, name, .. } = &*self.backing else { return Ok(self.clone()) };
        Self::local(path, name, self.size)
    }

    /// The same bytes, of which these pieces, by their ascending offsets, are in memory.
    pub fn holding(self, pieces: Vec<(u64, Bytes)>) -> Self {
        Self { size: self.size, backing: Arc::new(Backing::Held { pieces, rest: Some(self) }) }
    }

    /// The bytes from `offset` on that are in memory.
    pub fn held(&self, offset: u64) -> &[u8] {
        let Backing::Held { pieces, .. } = &*self.backing else { return &[] };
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
            Backing::Remote(object) => {
                let fetched = object.fetch(std::slice::from_ref(&(offset..end)))?;
                fetched[0].as_ref().read(to)
            }
            Backing::Held { rest, .. } => match (self.held(offset), rest) {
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
        if let Some((file, _)) = self.file() {
            for range in joined(ranges, u64::MAX) {
                system::read_ahead(file, range);
            }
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
        Ok(Self { backing: Arc::new(Backing::Held { pieces, rest: None }), size: self.size })
    }
}

/// Reads a blob in order.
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
