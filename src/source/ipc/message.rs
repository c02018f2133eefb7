//! The messages of Arrow IPC. The `arrow` crate allocates whatever one declares, so each is checked here first.

use arrow::ipc::{Buffer, Message, RecordBatch, root_as_message};

use crate::runtime::error::{Error, Result};

/// The most that one compressed buffer may expand to.
const MAX_BUFFER: i64 = 4 << 30;
/// zstd, the stronger codec, cannot expand its input by more than this.
const MAX_RATIO: i64 = 1 << 16;
/// A body is counted as this many bytes longer, since a column of nulls has rows and no bytes.
const BODY_ALLOWANCE: u64 = 1024;
/// A frame starts with this marker, except in old files, and then with the length of its metadata.
const CONTINUATION: [u8; 4] = [0xff; 4];
const LENGTH_BYTES: usize = 4;
pub const PREFIX_BYTES: usize = CONTINUATION.len() + LENGTH_BYTES;

/// A compressed buffer starts with the length that it expands to.
pub type LengthPrefix = [u8; 8];

/// The message in the metadata part of a frame.
pub fn message(frame: &[u8]) -> Result<Message<'_>> {
    let skipped = if frame.starts_with(&CONTINUATION) { PREFIX_BYTES } else { LENGTH_BYTES };
    root_as_message(frame.get(skipped..).unwrap_or_default()).map_err(|_| Error::damaged("a message is not valid"))
}

/// Checks what a message declares, and returns the bytes that its buffers expand to.
pub fn check_sizes(message: Message, body: &[u8]) -> Result<usize> {
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let Some(batch) = batch else { return Ok(0) };
    check_rows(batch, body.len() as u64)?;
    if batch.compression().is_none() {
        return Ok(0);
    }
    let prefix_at = |at: u64| body.get(at as usize..)?.first_chunk().copied();
    let mut total = 0;
    for buffer in batch.buffers().into_iter().flatten() {
        total += expanded(buffer, prefix_at)?;
    }
    Ok(total)
}

/// Fails if a batch declares more rows than its body could hold, at one bit each and the strongest compression.
pub fn check_rows(batch: RecordBatch, body_bytes: u64) -> Result<()> {
    let most_rows = body_bytes.saturating_add(BODY_ALLOWANCE).saturating_mul(8 * MAX_RATIO as u64);
    if batch.length() as u64 > most_rows {
        return Err(Error::damaged("a batch declares more rows than it can hold"));
    }
    Ok(())
}

/// What a compressed buffer expands to. `prefix_at` reads a length at an offset in the body.
pub fn expanded(buffer: &Buffer, prefix_at: impl Fn(u64) -> Option<LengthPrefix>) -> Result<usize> {
    let declared =
        if buffer.length() > 0 { prefix_at(buffer.offset() as u64).map(i64::from_le_bytes) } else { Some(0) };
    let most = MAX_BUFFER.min(buffer.length().saturating_mul(MAX_RATIO));
    match declared {
        // A negative length says that the buffer is not compressed after all.
        Some(size) if size <= most => Ok(size.max(0) as usize),
        _ => Err(Error::damaged("a buffer declares more than it can hold, or than the limit of 4G")),
    }
}
