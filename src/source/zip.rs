//! A zip archive with one file in it, read as that file.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use flate2::CrcReader;
use zip::{CompressionMethod, ZipArchive};

use super::blob::Found;
use crate::runtime::error::{Error, Result};
use crate::runtime::panics::outside_decoder;
use crate::runtime::words::{counted, listed};

/// Where a file lies in its archive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    bytes: Range<u64>,
    is_deflated: bool,
    checksum: u32,
}

/// The one file in the archive. Folders, and the notes that macOS adds, do not count.
pub fn only_member(file: &Found) -> Result<Member> {
    let reader = BufReader::new(file.open()?.reader(0));
    let mut archive = outside_decoder(|| ZipArchive::new(reader).map_err(Error::damaged))?;
    let names = Vec::from_iter(archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned()));
    if names.iter().any(|name| name == "[Content_Types].xml" || name == "mimetype") {
        return Err(Error::input("this is a workbook; save it as CSV"));
    }
    let is_file = |name: &str| !name.ends_with('/') && !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store");
    let files = Vec::from_iter((0..names.len()).filter(|&index| is_file(&names[index])));
    let [index] = files[..] else {
        let count = counted(files.len() as u64, "file");
        let shown = listed(files.iter().map(|&index| names[index].clone()), 3);
        return Err(Error::input(format!("this zip archive holds {count} ({shown}), not one; unpack it")));
    };
    let member = archive.by_index_raw(index).map_err(Error::damaged)?;
    if member.encrypted() {
        return Err(Error::input("this zip archive is encrypted; unpack it"));
    }
    let is_deflated = match member.compression() {
        CompressionMethod::DEFLATE => true,
        CompressionMethod::STORE => false,
        _ => return Err(Error::input("this zip archive is not compressed with Deflate; unpack it")),
    };
    let start = member.data_start().ok_or_else(|| Error::damaged("its file has no start"))?;
    let bytes = start..start.saturating_add(member.compressed_size());
    Ok(Member { name: names[index].clone(), bytes, is_deflated, checksum: member.crc32() })
}

impl Member {
    /// Its contents, given the bytes of the whole archive. The `zip` crate's own reader borrows the archive, and so
    /// cannot be kept from block to block.
    pub fn reader(&self, mut archive: impl Read + Send + 'static) -> Result<Box<dyn Read + Send>> {
        io::copy(&mut archive.by_ref().take(self.bytes.start), &mut io::sink())?;
        let stored = archive.take(self.bytes.end - self.bytes.start);
        let contents: Box<dyn Read + Send> =
            if self.is_deflated { Box::new(flate2::read::DeflateDecoder::new(stored)) } else { Box::new(stored) };
        Ok(Box::new(Checked { contents: CrcReader::new(contents), checksum: self.checksum }))
    }
}

/// Fails at the end of the contents unless they have the checksum.
struct Checked {
    contents: CrcReader<Box<dyn Read + Send>>,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        match self.contents.read(to)? {
            0 if !to.is_empty() && self.contents.crc().sum() != self.checksum => {
                Err(Error::damaged("it fails its checksum").into())
            }
            count => Ok(count),
        }
    }
}
