//! Uploads to an object store. An object appears whole, once it is committed.

use std::io::Write;
use std::sync::Arc;

use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::bucket::{Bucket, path};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::Reading;
use crate::source::blob::Destination;

/// The size of an upload's first parts. Parts grow, as there may be only 10,000.
const PART: usize = 8 << 20;
/// The parts that are sent before their size grows by [`PART`].
const PARTS_PER_SIZE: usize = 1000;

struct Upload {
    bucket: Arc<Bucket>,
    path: Path,
    buffer: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    sent: usize,
}

pub fn create(address: &str, reading: &Reading) -> Result<Box<dyn Destination>> {
    let (bucket, key) = Bucket::of(address, reading)?;
    if key.is_empty() || key.ends_with('/') {
        return Err(Error::new(ErrorKind::Io, "this is a prefix; name an object to write"));
    }
    Ok(Box::new(Upload { path: path(key)?, bucket, buffer: Vec::new(), parts: None, sent: 0 }))
}

impl Upload {
    fn send_part(&mut self) -> Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.bucket.wait(self.bucket.store.put_multipart(&self.path))?),
        };
        self.sent += 1;
        self.bucket.wait(parts.put_part(std::mem::take(&mut self.buffer).into()))
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let size = PART * (1 + self.sent / PARTS_PER_SIZE);
        if self.buffer.len() == size {
            self.send_part()?;
        }
        let room = size - self.buffer.len();
        self.buffer.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Destination for Upload {
    fn commit(mut self: Box<Self>) -> Result<()> {
        if self.parts.is_none() {
            let bytes = std::mem::take(&mut self.buffer);
            return self.bucket.wait(self.bucket.store.put(&self.path, bytes.into())).map(drop);
        }
        self.send_part()?;
        if let Some(parts) = &mut self.parts {
            self.bucket.wait(parts.complete())?;
        }
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = &mut self.parts {
            self.bucket.wait(parts.abort()).ok();
        }
    }
}
