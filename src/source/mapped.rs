//! Memory maps whose resident size stays small, and a clean exit when a mapped file is cut.

use std::fs::File;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use super::blob::ranges::joined;
use super::blob::{Blob, changed};
use crate::kernel::addresses;
use crate::runtime::error::Result;
use crate::runtime::system::faults_of_thread;

/// The system maps up to a huge page around each page that is touched.
pub const SLACK: usize = 2 << 20;

/// The least that Linux maps when a page of a file is first touched.
const FAULT_AROUND: usize = 64 << 10;
/// A map is whole pages, so either end may take up to one more, and none is larger than this.
const ENDS: usize = 2 * FAULT_AROUND;
/// A shorter range costs less to copy than to map.
const WORTH_MAPPING: u64 = 256 << 10;

/// Whether [`exit_if_cut`] was called.
static IS_CUT_HANDLED: AtomicBool = AtomicBool::new(false);
/// Every live map, for the signal handler's message.
static MAPS: Mutex<Vec<LiveMap>> = Mutex::new(Vec::new());

struct LiveMap {
    addresses: Range<usize>,
    /// What to print if its file is cut. It is made ahead, as a signal handler must not allocate.
    message: String,
}

/// A range of a file, which is mapped if the file is local. Each unit maps its own, so dropping it releases every page.
pub fn map_or_fetch(blob: &Blob, range: Range<u64>) -> Result<Bytes> {
    match blob.file() {
        Some((file, name)) if !range.is_empty() && range.end <= blob.size => map(file, range, name),
        _ => Ok(blob.bytes(range)?.into()),
    }
}

fn map(file: &File, range: Range<u64>, name: &str) -> Result<Bytes> {
    if file.metadata()?.len() < range.end {
        return Err(changed());
    }
    // SAFETY: the map is read-only and is read as plain numbers, for which any bytes are valid.
    // A file that changes under it fails the run once its stamp is checked.
    let map = unsafe { MmapOptions::new().offset(range.start).len((range.end - range.start) as usize).map(file)? };
    if let Ok(mut maps) = MAPS.lock() {
        let message = format!("error: {}\n", changed().in_file(name.escape_debug()));
        maps.push(LiveMap { addresses: addresses(&map), message });
    }
    Ok(Bytes::from_owner(Listed(map)))
}

/// A map that is in [`MAPS`].
struct Listed(Mmap);

impl AsRef<[u8]> for Listed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        if let Ok(mut maps) = MAPS.lock() {
            maps.retain(|live| live.addresses != addresses(&self.0));
        }
    }
}

/// Has the system map these bytes now, as a prefetch of a page that is not yet mapped is dropped.
pub fn touch(bytes: &[u8]) {
    let mut seen = 0;
    for byte in bytes.iter().step_by(FAULT_AROUND) {
        seen |= byte;
    }
    std::hint::black_box(seen);
}

/// The stretches of a file, around these ranges, that are cheaper to map than to copy. Without
/// [`exit_if_cut`] there are none, as a file that is cut would then kill the process.
pub fn worth_mapping(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    if !IS_CUT_HANDLED.load(Ordering::Relaxed) {
        return Vec::new();
    }
    joined(ranges, u64::MAX).into_iter().filter(|range| range.end - range.start >= WORTH_MAPPING).collect()
}

/// The resident memory that maps of these ranges take.
pub fn mapped_bytes(ranges: &[Range<u64>]) -> usize {
    ranges.iter().map(|range| (range.end - range.start) as usize + ENDS).sum()
}

/// Whether the cache holds the middle of this range in pages so large that one fault maps more than the least.
pub fn has_large_pages(blob: &Blob, range: &Range<u64>) -> bool {
    let start = range.start + (range.end - range.start).saturating_sub(SLACK as u64) / 2;
    let Ok(sample) = map_or_fetch(blob, start..range.end.min(blob.size).min(start + SLACK as u64)) else {
        return false;
    };
    let Some(before) = faults_of_thread() else { return false };
    touch(&sample);
    let Some(after) = faults_of_thread() else { return false };
    // With small pages, the faults would account for the whole sample. Under four fifths of it shows large ones.
    let mapped_if_small = (after - before) * FAULT_AROUND;
    5 * mapped_if_small < 4 * sample.len()
}

/// The same bytes, with as much of these ascending ranges mapped as fits in `room` bytes.
pub fn with_mapped(blob: Blob, ranges: &[Range<u64>], mut room: usize) -> Blob {
    let Some((file, name)) = blob.file() else { return blob };
    let mut pieces = Vec::new();
    for range in ranges {
        let wanted = range.end.min(blob.size) - range.start;
        let length = wanted.min(room.saturating_sub(ENDS) as u64);
        if length == 0 {
            break;
        }
        // What cannot be mapped is copied when it is read.
        let Ok(map) = map(file, range.start..range.start + length, name) else { break };
        room -= length as usize + ENDS;
        touch(map.as_ref());
        pieces.push((range.start, map));
    }
    blob.holding(pieces)
}

/// Makes the process exit with 1 and a message, not die by SIGBUS, when a mapped file is cut.
pub fn exit_if_cut() {
    extern "C" fn handle(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the system passes a valid `siginfo_t` to a handler installed with `SA_SIGINFO`.
        let address = unsafe { (*info).si_addr() } as usize;
        // No thread touches a map while it holds the lock, so this waits only for other threads.
        let maps = MAPS.lock();
        let named = maps.iter().flat_map(|maps| maps.iter()).find(|live| live.addresses.contains(&address));
        let message = named.map_or("error: a mapped file changed during the run\n", |live| &live.message);
        // SAFETY: both calls are allowed in a signal handler, and the message outlives them.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(1);
        }
    }
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that its flag promises.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
    IS_CUT_HANDLED.store(true, Ordering::Relaxed);
}
