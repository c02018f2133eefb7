//! The fast decoder: PLAIN and dictionary pages of floats and integers, straight to a tile's
//! column. Its plain twin is the Arrow reader.

use std::ops::Range;

use parquet::basic::{CompressionCodec, Type};

use super::contents::{Contents, Loader, overrun};
use super::hybrid::Hybrid;
use super::pages::{Chunk, Page, PageKind};
use super::verbatim::Verbatim;
use crate::kernel::{PADDING, all_finite, vectorised, widen_all};
use crate::runtime::error::{Error, Result};

// Encodings, as `parquet.thrift` numbers them.
const PLAIN: i64 = 0;
const PLAIN_DICTIONARY: i64 = 2;
const RLE: i64 = 3;
const RLE_DICTIONARY: i64 = 8;

/// What the decoders of one unit share.
pub struct Shared<'a> {
    pub loader: Loader<'a>,
    levels: Vec<u32>,
    indices: Vec<u32>,
}

impl<'a> Shared<'a> {
    pub fn new(loader: Loader<'a>) -> Self {
        Self { loader, levels: Vec::new(), indices: Vec::new() }
    }
}

/// Writers number values as they first appear, so a column of distinct values reads its dictionary
/// in order, and a window on it is enough.
#[derive(Default)]
struct Dictionary<'a> {
    contents: Contents<'a>,
    /// Its page, until a page of values needs it.
    unread: Option<&'a Page>,
    entries: usize,
    /// The end of the last entry that was read.
    reached: usize,
    /// The entries behind the window that may yet be read one by one, before reading all is cheaper.
    patience: usize,
}

impl<'a> Dictionary<'a> {
    fn look_up<const N: usize>(
        &mut self,
        loader: &mut Loader<'a>,
        indices: &[u32],
        to: &mut [f64],
        widen: impl Fn([u8; N]) -> f64,
    ) -> Result<bool> {
        let Some(&first) = indices.first() else { return Ok(true) };
        let steps = indices.iter().zip(0u32..).map(|(index, k)| (*index, index.wrapping_sub(k) ^ first));
        let (highest, strays) =
            vectorised!(steps.fold((0, 0), |(highest, strays), (index, stray)| (index.max(highest), strays | stray)));
        if highest as usize >= self.entries {
            return Err(Error::damaged("an index is past the end of its dictionary"));
        }
        self.reached = N * (highest as usize + 1);
        let wanted = self.reached.saturating_sub(N * to.len())..self.reached;
        if wanted.end > self.contents.held().end {
            self.contents.get(loader, wanted.clone())?;
        }
        if strays == 0 && wanted.start >= self.contents.held().start {
            return Ok(widen_all(self.contents.get(loader, wanted)?, to, widen));
        }
        let start = (self.contents.held().start / N) as u32;
        let behind = if start == 0 { 0 } else { vectorised!(indices.iter().filter(|&&index| index < start).count()) };
        match self.patience.checked_sub(behind) {
            Some(patience) => self.patience = patience,
            None => return self.contents.hold_all(loader).and_then(|()| self.look_up(loader, indices, to, widen)),
        }
        let known = self.contents.get(loader, self.contents.held())?.as_chunks::<N>().0;
        let last = known.len().checked_sub(1).ok_or_else(overrun)?;
        for (to, &index) in to.iter_mut().zip(indices) {
            *to = widen(known[(index.wrapping_sub(start) as usize).min(last)]);
        }
        for (to, &index) in to.iter_mut().zip(indices).filter(|(_, index)| **index < start).take(behind) {
            *to = widen(self.contents.behind(loader, N * index as usize)?);
        }
        Ok(all_finite(to))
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
    dictionary: Dictionary<'a>,
    page: Contents<'a>,
    /// The rows left in the page.
    left: usize,
    /// A copy of the page's definition levels, and the place in them if the column is optional.
    levels: (Contents<'a>, Option<Hybrid>),
    values: Values,
}

impl<'a> Decoder<'a> {
    pub fn can_read(chunk: &Chunk) -> bool {
        use CompressionCodec::{SNAPPY, UNCOMPRESSED, ZSTD};
        let is_known = |page: &Page| match page.kind {
            PageKind::Dictionary => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY),
            PageKind::V1 if chunk.levels[1] > 0 && page.level_encoding != RLE => false,
            PageKind::V1 | PageKind::V2 => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY),
            PageKind::Other => false,
        };
        matches!(chunk.physical, Type::DOUBLE | Type::FLOAT | Type::INT32 | Type::INT64)
            && matches!(chunk.levels, [0, 0 | 1])
            && chunk.pages.iter().all(|page| is_known(page) && matches!(page.codec, UNCOMPRESSED | SNAPPY | ZSTD))
    }

    /// Where in the file the verbatim pages are that these rows need, each with its padding.
    pub fn verbatim(chunk: &Chunk, rows: Range<usize>) -> impl Iterator<Item = Range<u64>> {
        let (mut needed, mut dictionary, mut end) = (Vec::new(), None, 0);
        for page in &chunk.pages {
            if page.kind == PageKind::Dictionary {
                dictionary = Some(page);
                continue;
            }
            end += page.values;
            if rows.start < end && end - page.values < rows.end {
                needed.extend(dictionary.take_if(|_| page.encoding != PLAIN).into_iter().chain([page]));
            }
        }
        let verbatim = needed.into_iter().filter(|page| Verbatim::of(page).is_some());
        verbatim.map(|page| page.offset..page.offset + (page.stored + PADDING) as u64)
    }

    /// A decoder that starts at row `first` of the chunk.
    pub fn new(chunk: &'a Chunk, first: usize, [dictionary, page]: [Vec<u8>; 2]) -> Self {
        Self {
            chunk,
            pages: chunk.pages.iter(),
            skip: first,
            dictionary: Dictionary { contents: Contents::new(dictionary), ..Dictionary::default() },
            page: Contents::new(page),
            left: 0,
            levels: Default::default(),
            values: Values::Plain(0..0),
        }
    }

    pub fn into_buffers(self) -> [Vec<u8>; 2] {
        [self.dictionary.contents.into_buffer(), self.page.into_buffer()]
    }

    fn item(&self) -> usize {
        if matches!(self.chunk.physical, Type::DOUBLE | Type::INT64) { 8 } else { 4 }
    }

    pub fn is_in_place(&self) -> bool {
        self.page.is_in_place()
    }

    /// The addresses that the next `rows` rows will be read from.
    #[inline]
    pub fn upcoming(&self, rows: usize) -> [Range<usize>; 2] {
        match &self.values {
            Values::Plain(rest) => [self.page.addresses(rest.start, rows * self.item()), 0..0],
            Values::Indices(hybrid) => {
                let (start, length) = hybrid.upcoming(rows);
                // A large dictionary is mostly read in order.
                let entries = if self.dictionary.entries > 8 * rows { rows } else { 0 };
                let Dictionary { contents, reached, .. } = &self.dictionary;
                [self.page.addresses(start, length), contents.addresses(*reached, entries * self.item())]
            }
        }
    }

    fn next_page(&mut self, loader: &mut Loader<'a>) -> Result<()> {
        let page = loop {
            match self.pages.next().ok_or_else(overrun)? {
                page if page.kind == PageKind::Dictionary => self.dictionary.unread = Some(page),
                page if page.values <= self.skip => self.skip -= page.values,
                page => break page,
            }
        };
        if let Some(dictionary) = self.dictionary.unread.take_if(|_| page.encoding != PLAIN) {
            if dictionary.values * self.item() > dictionary.size {
                return Err(overrun());
            }
            self.dictionary.contents.open(loader, dictionary)?;
            (self.dictionary.entries, self.dictionary.patience) = (dictionary.values, dictionary.size >> 10);
        }
        self.page.open(loader, page)?;
        let is_optional = self.chunk.levels[1] > 0;
        let levels = if page.kind == PageKind::V1 && is_optional {
            4..4 + u32::from_le_bytes(*self.page.get(loader, 0..4)?.first_chunk().ok_or_else(overrun)?) as usize
        } else {
            page.level_bytes[0]..page.level_bytes[0] + page.level_bytes[1]
        };
        let values = Some(levels.end..page.size).filter(|_| levels.end <= page.size).ok_or_else(overrun)?;
        self.levels.0.set(self.page.get(loader, levels.clone())?);
        self.levels.1 = is_optional.then(|| Hybrid::new(0..levels.len(), 1)).transpose()?;
        self.values = if page.encoding != PLAIN && !values.is_empty() {
            let width = self.page.get(loader, values.start..values.start + 1)?[0];
            Values::Indices(Hybrid::new(values.start + 1..values.end, width)?)
        } else {
            Values::Plain(values)
        };
        self.left = page.values;
        Ok(())
    }

    /// Fills `to` with the next rows, and NaN for each null. Returns true only if all are finite.
    pub fn read(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        let (mut done, mut is_finite) = (0, true);
        while done < to.len() {
            if self.left == 0 {
                self.next_page(&mut shared.loader)?;
            }
            let count = self.left.min(to.len() - done).min(if self.skip > 0 { self.skip } else { usize::MAX });
            is_finite &= self.read_in_page(shared, &mut to[done..done + count])?;
            self.left -= count;
            if self.skip > 0 { self.skip -= count } else { done += count }
        }
        Ok(is_finite)
    }

    fn read_in_page(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        let (contents, Some(levels)) = &mut self.levels else { return self.read_values(shared, to) };
        if levels.skip_ones(contents, &mut shared.loader, to.len())? {
            return self.read_values(shared, to);
        }
        shared.levels.resize(to.len(), 0);
        levels.read(contents, &mut shared.loader, &mut shared.levels)?;
        let mut present = vectorised!(shared.levels.iter().filter(|&&level| level != 0).count());
        let is_finite = self.read_values(shared, &mut to[..present])? && present == to.len();
        // From the end, each stretch of values moves up past the nulls before it.
        let mut end = to.len();
        while present < end {
            let null = shared.levels[..end].iter().rposition(|&level| level == 0).unwrap_or(0);
            to.copy_within(present - (end - null - 1)..present, null + 1);
            (present, to[null], end) = (present - (end - null - 1), f64::NAN, null);
        }
        Ok(is_finite)
    }

    fn read_values(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        match self.chunk.physical {
            Type::DOUBLE => self.widen(shared, to, f64::from_le_bytes),
            Type::FLOAT => self.widen(shared, to, |bytes| f32::from_le_bytes(bytes).into()),
            Type::INT32 => self.widen(shared, to, |bytes| i32::from_le_bytes(bytes).into()),
            _ => self.widen(shared, to, |bytes| i64::from_le_bytes(bytes) as f64),
        }
    }

    fn widen<const N: usize>(
        &mut self,
        Shared { loader, indices, .. }: &mut Shared<'a>,
        to: &mut [f64],
        widen: impl Fn([u8; N]) -> f64,
    ) -> Result<bool> {
        match &mut self.values {
            Values::Indices(hybrid) => {
                indices.resize(to.len(), 0);
                hybrid.read(&mut self.page, loader, indices)?;
                self.dictionary.look_up(loader, indices, to, widen)
            }
            Values::Plain(rest) => {
                let end = rest.start + N * to.len();
                Ok(widen_all(self.page.get(loader, std::mem::replace(&mut rest.start, end)..end)?, to, widen))
            }
        }
    }
}
