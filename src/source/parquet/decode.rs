//! The fast decoder: PLAIN and dictionary pages of floats and integers, straight to a tile's
//! column. Its plain twin is the Arrow reader.

use parquet::basic::{CompressionCodec, Type};

use super::hybrid::{Hybrid, PADDING, overrun};
use super::pages::{Chunk, Page, PageKind};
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
    Plain(std::ops::Range<usize>),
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
                // Writers number values as they first appear, so a large dictionary is mostly read in order.
                if self.dictionary_size > 64 * rows {
                    ahead.note(&self.dictionary[..self.dictionary_size], self.reached, rows * self.item());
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
            shared.load(dictionary, self.chunk.codec, &mut self.dictionary)?;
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
        let Some(levels) = &mut self.levels else { return self.read_values(&mut shared.indices, to) };
        if levels.skip_repeats(&self.page, 1, to.len())? {
            return self.read_values(&mut shared.indices, to);
        }
        shared.levels.resize(to.len(), 0);
        levels.read(&self.page, &mut shared.levels)?;
        let mut present = shared.levels.iter().filter(|&&level| level != 0).count();
        self.read_values(&mut shared.indices, &mut to[..present])?;
        // From the end, each stretch of values moves up past the nulls before it.
        let mut end = to.len();
        while present < end {
            let null = shared.levels[..end].iter().rposition(|&level| level == 0).unwrap_or(0);
            to.copy_within(present - (end - null - 1)..present, null + 1);
            (present, to[null], end) = (present - (end - null - 1), f64::NAN, null);
        }
        Ok(())
    }

    fn read_values(&mut self, indices: &mut Vec<u32>, to: &mut [f64]) -> Result<()> {
        match self.chunk.physical {
            Type::DOUBLE => self.widen(indices, to, f64::from_le_bytes),
            Type::FLOAT => self.widen(indices, to, |bytes| f32::from_le_bytes(bytes).into()),
            Type::INT32 => self.widen(indices, to, |bytes| i32::from_le_bytes(bytes).into()),
            _ => self.widen(indices, to, |bytes| i64::from_le_bytes(bytes) as f64),
        }
    }

    fn widen<const N: usize>(
        &mut self,
        indices: &mut Vec<u32>,
        to: &mut [f64],
        widen: impl Fn([u8; N]) -> f64,
    ) -> Result<()> {
        match &mut self.values {
            Values::Plain(rest) => {
                let from = self.page[rest.clone()].as_chunks::<N>().0.get(..to.len()).ok_or_else(overrun)?;
                vectorised!(to.iter_mut().zip(from).for_each(|(to, bytes)| *to = widen(*bytes)));
                rest.start += N * to.len();
            }
            Values::Indices(hybrid) => {
                indices.resize(to.len(), 0);
                hybrid.read(&self.page, indices)?;
                let dictionary = self.dictionary[..self.dictionary_size].as_chunks::<N>().0;
                let Some(&first) = indices.first() else { return Ok(()) };
                let steps = indices.iter().zip(0u32..).map(|(index, k)| (*index, index.wrapping_sub(k) ^ first));
                let (highest, strays) = vectorised!(
                    steps.fold((0, 0), |(highest, strays), (index, stray)| (index.max(highest), strays | stray))
                );
                let Some(known) = dictionary.get(..=highest as usize) else {
                    return Err(Error::damaged("an index is past the end of its dictionary"));
                };
                self.reached = N * known.len();
                if strays == 0 {
                    vectorised!(
                        to.iter_mut().zip(&known[first as usize..]).for_each(|(to, bytes)| *to = widen(*bytes))
                    );
                } else {
                    to.iter_mut()
                        .zip(&*indices)
                        .for_each(|(to, &index)| *to = widen(known[index.min(highest) as usize]));
                }
            }
        }
        Ok(())
    }
}
