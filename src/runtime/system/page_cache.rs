//! Has Linux read a part of a local file into its page cache before it is needed.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::ops::Range;

use rustix::fs::{Advice, fadvise, sendfile};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

/// A range of this many bytes is read, not advised.
const LONG_RANGE: u64 = 8 << 20;
/// The bytes that one piece of advice covers. Linux cuts each request down to the device's read-ahead size.
const ADVICE_BYTES: u64 = 1 << 20;

pub fn read_ahead(file: &File, range: Range<u64>) -> io::Result<()> {
    if range.is_empty() {
        return Ok(());
    }
    // Asking costs time for each page, even one that is cached. A file system that cannot tell is left alone.
    let middle = range.start.midpoint(range.end);
    if !is_uncached(file, middle) && !is_uncached(file, range.end - 1) {
        return Ok(());
    }
    if range.end - range.start < LONG_RANGE { advise(file, range) } else { read_and_discard(file, range) }
}

/// Whether reading the byte at `offset` would have to wait for the device.
fn is_uncached(file: &File, offset: u64) -> bool {
    preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) == Err(Errno::AGAIN)
}

/// Asks for a short range without waiting for it, so that many can be under way at once.
fn advise(file: &File, range: Range<u64>) -> io::Result<()> {
    for start in range.clone().step_by(ADVICE_BYTES as usize) {
        let length = (range.end - start).min(ADVICE_BYTES);
        fadvise(file, start, NonZero::new(length), Advice::WillNeed)?;
    }
    Ok(())
}

/// Reads a long range in order, and copies nothing. Advice would fill the cache with small pages, at twice the cost.
fn read_and_discard(file: &File, range: Range<u64>) -> io::Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    fadvise(file, 0, None, Advice::Sequential)?;
    let mut offset = range.start;
    while offset < range.end {
        let left = (range.end - offset) as usize;
        if sendfile(&null, file, Some(&mut offset), left)? == 0 {
            break;
        }
    }
    Ok(())
}
