//! The wrapping of every binary file that is stored: eight bytes that name its kind, a version, a
//! `postcard` body, and an XXH3 checksum of all that.

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::runtime::error::{Error, Result};

pub struct Envelope {
    pub magic: &'static [u8; 8],
    pub version: u32,
}

/// The body of a stored file, which is read a value at a time.
pub struct Body<'a> {
    pub version: u32,
    rest: &'a [u8],
}

impl Body<'_> {
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(self.rest).map_err(Error::damaged)?;
        self.rest = rest;
        Ok(value)
    }
}

impl Envelope {
    pub fn seal(&self, body: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes =
            postcard::to_extend(body, [&self.magic[..], &self.version.to_le_bytes()].concat()).map_err(Error::input)?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<Body<'a>> {
        let parts = bytes.strip_prefix(self.magic).and_then(|rest| rest.split_first_chunk::<4>());
        let (version, rest) = parts.ok_or_else(|| Error::damaged("it does not start as its format does"))?;
        let version = u32::from_le_bytes(*version);
        if version > self.version {
            let message = format!(
                "its format is version {version}, newer than the {} that this release reads; upgrade ridge-stream",
                self.version
            );
            return Err(Error::input(message));
        }
        let is_whole =
            |(_, checksum): &(&[u8], &[u8; 8])| xxh3_64(&bytes[..bytes.len() - 8]).to_le_bytes() == **checksum;
        let (body, _) =
            rest.split_last_chunk().filter(is_whole).ok_or_else(|| Error::damaged("it fails its checksum"))?;
        Ok(Body { version, rest: body })
    }
}
