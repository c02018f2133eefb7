//! Checks that an output will not destroy the user's data.

use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::file::is_descriptor;
use crate::runtime::error::{Error, Result};
use crate::settings::Reading;
use crate::source::blob::{Found, Location};
use crate::source::{Address, find_one, holds_rows};

/// The bytes at the start of a file that show what it is.
const HEAD_BYTES: u64 = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The device and the inode of a regular file, which identify it whatever name it is reached by.
fn file_id(metadata: std::io::Result<Metadata>) -> Option<(u64, u64)> {
    metadata.ok().filter(Metadata::is_file).map(|metadata| (metadata.dev(), metadata.ino()))
}

/// The same for the file that stdin or stdout is open on.
fn id_behind(stream: impl AsFd) -> Option<(u64, u64)> {
    file_id(File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata())
}

/// Whether `output` is the address of `input`, under any scheme.
fn is_same_object(output: &str, input: &Found) -> bool {
    Address::parse(output).is_ok_and(|address| address.identity() == input.identity)
}

/// Fails if writing `output` would change one of `inputs`, under any name, or the target file.
pub fn check_not_input<'a>(output: &str, inputs: impl IntoIterator<Item = &'a Found>, reading: &Reading) -> Result<()> {
    let output_id = if output == "-" { id_behind(std::io::stdout()) } else { file_id(std::fs::metadata(output)) };
    let is_same_file = |path: &Path| output_id.is_some() && file_id(path.metadata()) == output_id;
    let is_output = |input: &Found| match &input.location {
        Location::Remote(_) => is_same_object(output, input),
        Location::Local(path, _) | Location::Pipe(Some(path)) => is_same_file(path),
        Location::Pipe(None) => output_id.is_some() && id_behind(std::io::stdin()) == output_id,
    };
    let is_target_file = reading.target_file.as_deref().is_some_and(is_same_file);
    if is_target_file || inputs.into_iter().any(is_output) {
        return Err(Error::options("the output would replace an input; give another --output").in_file(output));
    }
    Ok(())
}

/// The first bytes of the file that `output` would replace.
fn head_of(output: &str, reading: &Reading) -> Option<Vec<u8>> {
    // What cannot be read is no input of ours, and a descriptor such as /dev/stdout is only appended to.
    let file = find_one(output, reading).ok().flatten()?;
    if is_descriptor(Path::new(output)) {
        return None;
    }
    file.open().ok()?.bytes(0..file.size.min(HEAD_BYTES)).ok()
}

/// Whether one JSON object ends on the first line, and another starts on the second. A model is a single object.
fn is_json_lines(head: &[u8]) -> bool {
    let mut lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.next().is_some_and(|line| line.ends_with(b"}")) && lines.next().is_some_and(|line| line.starts_with(b"{"))
}

/// Fails if `output` is a file of rows. `own_start` is how the kind of file that is about to be written starts.
pub fn check_not_data(output: &str, own_start: &[u8], reading: &Reading) -> Result<()> {
    let head = head_of(output, reading).unwrap_or_default();
    let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
    let is_own_kind = head.trim_ascii_start().starts_with(own_start) && !is_json_lines(head);
    if !is_own_kind && holds_rows(output, head) {
        let message = "this is a data file, and the output would replace it; give another --output, or remove it first";
        return Err(Error::options(message).in_file(output));
    }
    Ok(())
}
