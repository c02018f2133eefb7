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

    /// Reads a value that is stored as JSON text, so that it can gain optional keys.
    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.take::<String>()?).map_err(Error::damaged)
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
        check_version("its", version, self.version)?;
        match rest.split_last_chunk() {
            Some((body, &checksum)) if u64::from_le_bytes(checksum) == xxh3_64(&bytes[..bytes.len() - 8]) => {
                Ok(Body { version, rest: body })
            }
            _ => Err(Error::damaged("it fails its checksum")),
        }
    }
}

/// Fails if a file is of a later version than `latest`. `whose` starts the message.
pub fn check_version(whose: &str, version: u32, latest: u32) -> Result<()> {
    if version > latest {
        return Err(Error::input(format!(
            "{whose} format is version {version}, newer than the {latest} that this release reads; upgrade ridge-stream"
        )));
    }
    Ok(())
}
