//! The way in for the fuzzer to the reader of verbatim Snappy pages, which only large files reach otherwise.

use parquet::basic::CompressionCodec;

use super::contents::{Contents, Loader};
use super::pages::Page;
use crate::source::blob::Blob;

const LITERAL: usize = 1 << 16;

/// Makes a page of literals from `script`, changes some of its bytes, and reads ranges of it. Panics if they differ
/// from what the `snap` crate decompresses.
pub fn check_verbatim_page(script: &[u8]) {
    let mut numbers = script.as_chunks::<3>().0.iter().map(|&[a, b, c]| u32::from_le_bytes([a, b, c, 0]) as usize);
    let mut next = |limit: usize| numbers.next().unwrap_or(0) % limit;
    let mut contents = vec![0; 1 + next(3 * LITERAL)];
    fastrand::Rng::with_seed(0).fill(&mut contents);
    let mut stored = snap::raw::Encoder::new().compress_vec(&contents).unwrap();
    for _ in 0..next(4) {
        // The tags are just after each multiple of a literal's length.
        let at = (next(4) * LITERAL + next(16)).min(stored.len() - 1);
        stored[at] = next(256) as u8;
    }
    let size = contents.len();
    let is_valid = snap::raw::Decoder::new().decompress(&stored, &mut contents).is_ok_and(|length| length == size);
    let expected = is_valid.then_some(contents);
    let page = Page { stored: stored.len(), size, values: size, ..Page::new(CompressionCodec::SNAPPY) };
    let mut ends = [next(stored.len() + 1), next(stored.len() + 1)];
    ends.sort_unstable();
    let in_place = vec![(ends[0] as u64, stored[ends[0]..ends[1]].to_vec().into())];
    let blob = Blob::of(stored).holding(in_place);
    let mut loader = Loader::new(&blob, Vec::new(), 1 << next(16));
    let mut reader = Contents::default();
    let mut outcome = reader.open(&mut loader, &page);
    for _ in 0..next(8) + 1 {
        let start = next(size);
        let range = start..start + next(size - start + 1);
        outcome = outcome.and_then(|()| {
            let found = reader.get(&mut loader, range.clone())?;
            assert!(expected.as_ref().is_none_or(|expected| found == &expected[range]));
            Ok(())
        });
    }
    assert!(outcome.is_ok() || expected.is_none());
}
