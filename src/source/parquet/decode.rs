//! The fast decoder: PLAIN and dictionary pages of floats and integers, straight to a tile's
//! column. Its plain twin is the Arrow reader.

use std::ops::Range;

use parquet::basic::{CompressionCodec, Type};

use super::hybrid::{Hybrid, PADDING, overrun};
use super::pages::{Chunk, Page, PageKind};
use super::verbatim::{Slider, Verbatim};
use crate::error::{Error, Result};
use crate::kernel::{Ahead, vectorised};
use crate::source::blob::Blob;

// Encodings, as `parquet.thrift` numbers them.
const PLAIN: i64 = 0;
const PLAIN_DICTIONARY: i64 = 2;
const RLE: i64 = 3;
const RLE_DICTIONARY: i64 = 8;

/// What the decoders of one unit share.
pub struct Shared {
    blob: Blob,
    /// A page as it is stored.
    stored: Vec<u8>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    levels: Vec<u32>,
    indices: Vec<u32>,
}

/// The first `length` bytes of `buffer`, which grows to hold them and the padding.
fn sized(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length + PADDING {
        // Fresh zeros are not touched until they are written.
        *buffer = Vec::new();
        *buffer = vec![0; length + PADDING];
    }
    &mut buffer[..length]
}

impl Shared {
    pub fn new(blob: Blob, stored: Vec<u8>) -> Self {
        Self { blob, stored, zstd: None, levels: Vec::new(), indices: Vec::new() }
    }

    pub fn into_buffer(self) -> Vec<u8> {
        self.stored
    }

    /// Reads, checks and decompresses a page.
    fn load(&mut self, page: &Page, codec: CompressionCodec, buffer: &mut Vec<u8>) -> Result<()> {
        if let Some(verbatim) = Verbatim::of(&self.blob, page, codec)? {
            return verbatim.read(&self.blob, 0, sized(buffer, page.size));
        }
        let levels = page.level_bytes[0] + page.level_bytes[1];
        let is_raw = codec == CompressionCodec::UNCOMPRESSED || page.is_raw || levels == page.size;
        if levels > page.size.min(page.stored) || (is_raw && page.stored < page.size) {
            return Err(overrun());
        }
        let stored = sized(if is_raw { &mut *buffer } else { &mut self.stored }, page.stored);
        self.blob.read_exact(page.offset, stored)?;
        if page.checksum.is_some_and(|checksum| checksum != crc32fast::hash(stored)) {
            return Err(Error::damaged("a page fails its checksum"));
        }
        if is_raw {
            return Ok(());
        }
        let (head, to) = sized(buffer, page.size).split_at_mut(levels);
        head.copy_from_slice(&self.stored[..levels]);
        let from = &self.stored[levels..page.stored];
        let size = if codec == CompressionCodec::SNAPPY {
            snap::raw::Decoder::new().decompress(from, to).map_err(Error::damaged)?
        } else {
            let zstd = match &mut self.zstd {
                Some(zstd) => zstd,
                none => none.insert(zstd::bulk::Decompressor::new()?),
            };
            zstd.decompress_to_buffer(from, to).map_err(Error::damaged)?
        };
        if size == to.len() { Ok(()) } else { Err(overrun()) }
    }
}

enum Values {
    /// The bytes not yet read.
    Plain(Range<usize>),
    Indices(Hybrid),
}

pub struct Decoder<'a> {
    chunk: &'a Chunk,
    pages: std::slice::Iter<'a, Page>,
    /// Rows to pass over before the first that is wanted.
    skip: usize,
    dictionary: Vec<u8>,
    /// The dictionary's page, until a page needs it.
    unread_dictionary: Option<&'a Page>,
    dictionary_size: usize,
    /// Set while the buffer holds only a part of the dictionary.
    slider: Option<Slider>,
    /// The end of the last dictionary entry that was read.
    reached: usize,
    page: Vec<u8>,
    /// The rows left in the page.
    left: usize,
    levels: Option<Hybrid>,
    values: Values,
}

impl<'a> Decoder<'a> {
    pub fn can_read(chunk: &Chunk) -> bool {
        use CompressionCodec::{SNAPPY, UNCOMPRESSED, ZSTD};
        let can_read_page = |page: &Page| match page.kind {
            PageKind::Dictionary => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY),
            PageKind::V1 if chunk.levels[1] > 0 && page.level_encoding != RLE => false,
            PageKind::V1 | PageKind::V2 => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY),
            PageKind::Other => false,
        };
        matches!(chunk.physical, Type::DOUBLE | Type::FLOAT | Type::INT32 | Type::INT64)
            && matches!(chunk.codec, UNCOMPRESSED | SNAPPY | ZSTD)
            && matches!(chunk.levels, [0, 0 | 1])
            && chunk.pages.iter().all(can_read_page)
    }

    /// A decoder that starts at row `first` of the chunk.
    pub fn new(chunk: &'a Chunk, first: usize, [dictionary, page]: [Vec<u8>; 2]) -> Self {
        let (pages, values) = (chunk.pages.iter(), Values::Plain(0..0));
        Self {
            chunk,
            pages,
            skip: first,
            dictionary,
            unread_dictionary: None,
            dictionary_size: 0,
            slider: None,
            reached: 0,
            page,
            left: 0,
            levels: None,
            values,
        }
    }

    pub fn into_buffers(self) -> [Vec<u8>; 2] {
        [self.dictionary, self.page]
    }

    fn item(&self) -> usize {
        if matches!(self.chunk.physical, Type::DOUBLE | Type::INT64) { 8 } else { 4 }
    }

    /// Notes what the next `rows` rows will be read from.
    pub fn look_ahead(&self, rows: usize, ahead: &mut Ahead) {
        match &self.values {
            Values::Plain(rest) => ahead.note(&self.page[..rest.end], rest.start, rows * self.item()),
            Values::Indices(hybrid) => {
                let (start, length) = hybrid.upcoming(rows);
                ahead.note(&self.page, start, length);
                // A large dictionary is mostly read in order.
                if self.dictionary_size > 64 * rows {
                    let held = self.slider.as_ref().map_or(0..self.dictionary_size, |slider| slider.held.clone());
                    ahead.note(
                        &self.dictionary[..held.len()],
                        self.reached.wrapping_sub(held.start),
                        rows * self.item(),
                    );
                }
            }
        }
    }

    fn next_page(&mut self, shared: &mut Shared) -> Result<()> {
        let page = loop {
            match self.pages.next().ok_or_else(overrun)? {
                page if page.kind == PageKind::Dictionary => self.unread_dictionary = Some(page),
                page if page.values <= self.skip => self.skip -= page.values,
                page => break page,
            }
        };
        if let Some(dictionary) = self.unread_dictionary.take_if(|_| page.encoding != PLAIN) {
            self.slider = Verbatim::of(&shared.blob, dictionary, self.chunk.codec)?.map(Slider::new);
            if self.slider.is_none() {
                shared.load(dictionary, self.chunk.codec, &mut self.dictionary)?;
            }
            let item = self.item();
            self.dictionary_size =
                Some(dictionary.values * item).filter(|&size| size <= dictionary.size).ok_or_else(overrun)?;
        }
        shared.load(page, self.chunk.codec, &mut self.page)?;
        let is_optional = self.chunk.levels[1] > 0;
        let levels = match (page.kind, self.page.first_chunk()) {
            (PageKind::V1, Some(length)) if is_optional => 4..4 + u32::from_le_bytes(*length) as usize,
            _ => page.level_bytes[0]..page.level_bytes[0] + page.level_bytes[1],
        };
        let values = Some(levels.end..page.size).filter(|_| levels.end <= page.size).ok_or_else(overrun)?;
        self.levels = is_optional.then(|| Hybrid::new(levels, 1)).transpose()?;
        self.values = match page.encoding != PLAIN && !values.is_empty() {
            true => Values::Indices(Hybrid::new(values.start + 1..values.end, self.page[values.start])?),
            false => Values::Plain(values),
        };
        self.left = page.values;
        Ok(())
    }

    /// Fills `to` with the next rows, and NaN for each null.
    pub fn read(&mut self, shared: &mut Shared, to: &mut [f64]) -> Result<()> {
        let mut done = 0;
        while done < to.len() {
            if self.left == 0 {
                self.next_page(shared)?;
            }
            let count = self.left.min(to.len() - done).min(if self.skip > 0 { self.skip } else { usize::MAX });
            self.read_in_page(shared, &mut to[done..done + count])?;
            self.left -= count;
            if self.skip > 0 { self.skip -= count } else { done += count }
        }
        Ok(())
    }

    fn read_in_page(&mut self, shared: &mut Shared, to: &mut [f64]) -> Result<()> {
        let Some(levels) = &mut self.levels else { return self.read_values(shared, to) };
        if levels.skip_repeats(&self.page, 1, to.len())? {
            return self.read_values(shared, to);
        }
        shared.levels.resize(to.len(), 0);
        levels.read(&self.page, &mut shared.levels)?;
        let mut present = shared.levels.iter().filter(|&&level| level != 0).count();
        self.read_values(shared, &mut to[..present])?;
        // From the end, each stretch of values moves up past the nulls before it.
        let mut end = to.len();
        while present < end {
            let null = shared.levels[..end].iter().rposition(|&level| level == 0).unwrap_or(0);
            to.copy_within(present - (end - null - 1)..present, null + 1);
            (present, to[null], end) = (present - (end - null - 1), f64::NAN, null);
        }
        Ok(())
    }

    fn read_values(&mut self, shared: &mut Shared, to: &mut [f64]) -> Result<()> {
        match self.chunk.physical {
            Type::DOUBLE => self.widen(shared, to, f64::from_le_bytes),
            Type::FLOAT => self.widen(shared, to, |bytes| f32::from_le_bytes(bytes).into()),
            Type::INT32 => self.widen(shared, to, |bytes| i32::from_le_bytes(bytes).into()),
            _ => self.widen(shared, to, |bytes| i64::from_le_bytes(bytes) as f64),
        }
    }

    /// Makes the buffer hold the dictionary's bytes in `wanted`, and returns where it starts in it.
    fn hold(&mut self, blob: &Blob, wanted: Range<usize>, indices: &[u32], is_run: bool) -> Result<usize> {
        let (item, Some(slider)) = (self.item(), &mut self.slider) else { return Ok(0) };
        if wanted.end > slider.held.end {
            slider.held = wanted.start..self.dictionary_size.min(wanted.end.max(wanted.start + Slider::BYTES));
            slider.page.read(blob, slider.held.start, sized(&mut self.dictionary, slider.held.len()))?;
        }
        let first = (slider.held.start / item) as u32;
        let behind = if is_run && indices[0] >= first {
            0
        } else {
            vectorised!(indices.iter().filter(|&&index| index < first).count())
        };
        if let Some(patience) = slider.patience.checked_sub(behind) {
            slider.patience = patience;
            return Ok(slider.held.start);
        }
        slider.page.read(blob, 0, sized(&mut self.dictionary, self.dictionary_size))?;
        self.slider = None;
        Ok(0)
    }

    fn widen<const N: usize>(
        &mut self,
        shared: &mut Shared,
        to: &mut [f64],
        widen: impl Fn([u8; N]) -> f64,
    ) -> Result<()> {
        let (indices, count) = (&mut shared.indices, to.len());
        let copy = |to: &mut [f64], from: &[[u8; N]]| {
            vectorised!(to.iter_mut().zip(from).for_each(|(to, bytes)| *to = widen(*bytes)))
        };
        indices.resize(count, 0);
        match &mut self.values {
            Values::Indices(hybrid) => hybrid.read(&self.page, indices)?,
            Values::Plain(rest) => {
                copy(to, self.page[rest.clone()].as_chunks().0.get(..count).ok_or_else(overrun)?);
                rest.start += N * count;
                return Ok(());
            }
        }
        let Some(&first) = indices.first() else { return Ok(()) };
        let steps = indices.iter().zip(0u32..).map(|(index, k)| (*index, index.wrapping_sub(k) ^ first));
        let (highest, strays) =
            vectorised!(steps.fold((0, 0), |(highest, strays), (index, stray)| (index.max(highest), strays | stray)));
        self.reached = N * (highest as usize + 1);
        if self.reached > self.dictionary_size {
            return Err(Error::damaged("an index is past the end of its dictionary"));
        }
        let start =
            self.hold(&shared.blob, self.reached.saturating_sub(N * count)..self.reached, indices, strays == 0)? / N;
        let known = self.dictionary[..self.reached.saturating_sub(N * start)].as_chunks::<N>().0;
        if let Some(skipped) = (first as usize).checked_sub(start).filter(|_| strays == 0) {
            copy(to, &known[skipped..]);
            return Ok(());
        }
        for (to, &index) in to.iter_mut().zip(&*indices) {
            *to = widen(match known.get((index as usize).wrapping_sub(start)) {
                Some(bytes) => *bytes,
                None => self.entry_behind(&shared.blob, index)?,
            });
        }
        Ok(())
    }

    #[cold]
    fn entry_behind<const N: usize>(&self, blob: &Blob, index: u32) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.slider.as_ref().ok_or_else(overrun)?.page.read(blob, N * index as usize, &mut bytes).map(|()| bytes)
    }
}
