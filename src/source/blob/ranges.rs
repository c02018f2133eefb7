//! Joins ranges of a file, so that they take fewer requests.

use std::ops::Range;

/// Ranges that are at most this far apart are fetched in one request.
const MAX_DISTANCE: u64 = 8 << 10;
/// The most bytes that one request asks for.
pub const REQUEST: u64 = 8 << 20;

/// The ranges in order. Those that overlap are joined, and so are near neighbours of up to `most` bytes together.
pub fn joined(ranges: &[Range<u64>], most: u64) -> Vec<Range<u64>> {
    let mut sorted = ranges.to_vec();
    sorted.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        if let Some(last) = joined.last_mut() {
            let overlaps = range.start < last.end;
            let is_near = range.start <= last.end + MAX_DISTANCE;
            if overlaps || (is_near && range.end - last.start <= most) {
                last.end = last.end.max(range.end);
                continue;
            }
        }
        joined.push(range);
    }
    joined
}
