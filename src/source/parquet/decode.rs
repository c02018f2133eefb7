//! The fast decoder: PLAIN and dictionary pages of floats and integers, straight to a tile's
//! column. Lists of one length are read as their values, one after another, and text as its indices in its dictionary.
//! Its plain twin is the Arrow reader.

use std::collections::VecDeque;
use std::ops::Range;

use arrow::array::NullBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};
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

/// In a V1 page, the levels come after their length, which takes this many bytes.
const LEVEL_PREFIX: usize = 4;
/// Reading one entry behind the window costs about as much as reading this many bytes of a dictionary in order.
const BYTES_PER_STRAY_READ: usize = 1 << 10;
/// A dictionary is large if it has this many times more entries than a tile has rows.
const LARGE_DICTIONARY: usize = 8;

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
    /// Writes the entries at `indices`, of `N` bytes each, to `to`. Returns true only if all are finite.
    fn look_up<const N: usize>(
        &mut self,
        loader: &mut Loader<'a>,
        indices: &[u32],
        to: &mut [f64],
        widen: impl Fn([u8; N]) -> f64,
    ) -> Result<bool> {
        let Some(&first) = indices.first() else { return Ok(true) };
        // One vectorised sweep finds the highest index, and leaves `strays` at 0 if the indices count up by one.
        let steps = indices.iter().zip(0u32..).map(|(index, k)| (*index, index.wrapping_sub(k) ^ first));
        let (highest, strays) =
            vectorised!(steps.fold((0, 0), |(highest, strays), (index, stray)| (index.max(highest), strays | stray)));
        if highest as usize >= self.entries {
            return Err(stray_index());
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
            None => {
                self.contents.hold_all(loader)?;
                return self.look_up(loader, indices, to, widen);
            }
        }
        let (known, _) = self.contents.get(loader, self.contents.held())?.as_chunks::<N>();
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

fn stray_index() -> Error {
    Error::damaged("an index is past the end of its dictionary")
}

enum Values {
    /// The bytes not yet read.
    Plain(Range<usize>),
    Indices(Hybrid),
}

pub struct Decoder<'a> {
    chunk: &'a Chunk,
    pages: std::slice::Iter<'a, Page>,
    /// Values to pass over before the first that is wanted.
    skip: usize,
    dictionary: Dictionary<'a>,
    page: Contents<'a>,
    /// The values left in the page.
    left: usize,
    /// A copy of the page's definition levels, and the place in them if the column is optional.
    level_bytes: Contents<'a>,
    levels: Option<Hybrid>,
    /// For lists, the place in the repetition levels, which are in that copy too, and that of the next value in its list.
    repetitions: Option<Hybrid>,
    place_in_list: usize,
    values: Values,
    /// Set if the values are for an array, and then which of those read are null.
    nulls: Option<NullBufferBuilder>,
}

impl<'a> Decoder<'a> {
    pub fn can_read(chunk: &Chunk) -> bool {
        use CompressionCodec::{SNAPPY, UNCOMPRESSED, ZSTD};
        let is_known = |page: &Page| match page.kind {
            PageKind::Dictionary => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY),
            PageKind::V1 if chunk.is_optional() && page.level_encoding != RLE => false,
            PageKind::V1 if chunk.max_repetition > 0 && page.repetition_encoding != RLE => false,
            PageKind::V1 | PageKind::V2 => matches!(page.encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY),
            PageKind::Other => false,
        };
        let is_indexed = || match chunk.pages.split_first() {
            Some((first, rest)) => {
                first.kind == PageKind::Dictionary
                    && rest.iter().all(|page| page.kind != PageKind::Dictionary && page.encoding != PLAIN)
            }
            None => false,
        };
        let is_number = matches!(chunk.physical, Type::DOUBLE | Type::FLOAT | Type::INT32 | Type::INT64);
        (is_number || (chunk.physical == Type::BYTE_ARRAY && is_indexed()))
            && matches!(
                (chunk.max_repetition, chunk.max_definition, chunk.width),
                (0, 0 | 1, _) | (1, 1..=3, Some(2..))
            )
            && chunk.pages.iter().all(|page| is_known(page) && matches!(page.codec, UNCOMPRESSED | SNAPPY | ZSTD))
    }

    /// Where in the file the verbatim pages are that these rows need, each with its padding.
    pub fn verbatim(chunk: &Chunk, rows: Range<usize>) -> impl Iterator<Item = Range<u64>> {
        let width = chunk.width.unwrap_or(1);
        let rows = rows.start * width..rows.end * width;
        let mut needed = Vec::new();
        let mut dictionary = None;
        let mut end = 0;
        for page in &chunk.pages {
            if page.kind == PageKind::Dictionary {
                dictionary = Some(page);
                continue;
            }
            let start = end;
            end += page.values;
            if rows.start < end && start < rows.end {
                if page.encoding != PLAIN {
                    needed.extend(dictionary.take());
                }
                needed.push(page);
            }
        }
        let verbatim = needed.into_iter().filter(|page| Verbatim::of(page).is_some());
        verbatim.map(|page| page.offset..page.offset + (page.stored + PADDING) as u64)
    }

    /// A decoder that starts at row `first` of the chunk. It reuses the next two of `buffers`.
    pub fn new(chunk: &'a Chunk, first: usize, buffers: &mut VecDeque<Vec<u8>>) -> Self {
        let mut contents = || Contents::new(buffers.pop_front().unwrap_or_default());
        Self {
            chunk,
            pages: chunk.pages.iter(),
            skip: first * chunk.width.unwrap_or(1),
            repetitions: None,
            place_in_list: 0,
            dictionary: Dictionary { contents: contents(), ..Dictionary::default() },
            page: contents(),
            left: 0,
            level_bytes: Contents::default(),
            levels: None,
            values: Values::Plain(0..0),
            nulls: None,
        }
    }

    /// Makes it note the nulls, and hand over the bits of a 64-bit integer, which a float could not hold as a number.
    pub fn for_arrays(self) -> Self {
        Self { nulls: Some(NullBufferBuilder::new(0)), ..self }
    }

    /// Which of the values that were read since the last call are null, if any is.
    pub fn take_nulls(&mut self) -> Option<NullBuffer> {
        self.nulls.as_mut()?.finish()
    }

    /// The number of entries in the dictionary, and its whole page.
    pub fn dictionary_page(&mut self, shared: &mut Shared<'a>) -> Result<(usize, &[u8])> {
        let Dictionary { contents, entries, .. } = &mut self.dictionary;
        contents.hold_all(&mut shared.loader)?;
        Ok((*entries, contents.get(&mut shared.loader, contents.held())?))
    }

    pub fn into_buffers(self) -> [Vec<u8>; 2] {
        [self.dictionary.contents.into_buffer(), self.page.into_buffer()]
    }

    fn value_bytes(&self) -> usize {
        if matches!(self.chunk.physical, Type::DOUBLE | Type::INT64) { 8 } else { 4 }
    }

    pub fn is_in_place(&self) -> bool {
        self.page.is_in_place()
    }

    /// The addresses that the next `rows` rows will be read from.
    #[inline]
    pub fn upcoming(&self, rows: usize) -> [Range<usize>; 2] {
        match &self.values {
            Values::Plain(rest) => [self.page.addresses(rest.start, rows * self.value_bytes()), 0..0],
            Values::Indices(hybrid) => {
                let indices = self.page.addresses(hybrid.next_byte(), hybrid.packed_bytes(rows));
                // A large dictionary is mostly read in order.
                let entries = if self.dictionary.entries > LARGE_DICTIONARY * rows { rows } else { 0 };
                let Dictionary { contents, reached, .. } = &self.dictionary;
                [indices, contents.addresses(*reached, entries * self.value_bytes())]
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
        if page.encoding != PLAIN {
            self.open_dictionary(loader)?;
        }
        self.page.open(loader, page)?;
        let repetitions = self.levels_at(loader, page, 0, self.chunk.max_repetition, page.repetition_bytes)?;
        let levels = self.levels_at(loader, page, repetitions.end, self.chunk.max_definition, page.definition_bytes)?;
        if levels.end > page.size {
            return Err(overrun());
        }
        self.level_bytes.set(self.page.get(loader, 0..levels.end)?);
        let hybrid =
            |bytes, highest: i16| (highest > 0).then(|| Hybrid::new(bytes, highest.ilog2() as u8 + 1)).transpose();
        self.repetitions = hybrid(repetitions, self.chunk.max_repetition)?;
        self.levels = hybrid(levels.clone(), self.chunk.max_definition)?;
        let values = levels.end..page.size;
        self.values = if page.encoding != PLAIN && !values.is_empty() {
            let width = self.page.get(loader, values.start..values.start + 1)?[0];
            Values::Indices(Hybrid::new(values.start + 1..values.end, width)?)
        } else {
            Values::Plain(values)
        };
        self.left = page.values;
        Ok(())
    }

    /// Opens the dictionary's page, unless that has been done.
    fn open_dictionary(&mut self, loader: &mut Loader<'a>) -> Result<()> {
        let Some(page) = self.dictionary.unread.take() else { return Ok(()) };
        if page.values * self.value_bytes() > page.size {
            return Err(overrun());
        }
        self.dictionary.contents.open(loader, page)?;
        self.dictionary.entries = page.values;
        self.dictionary.patience = page.size / BYTES_PER_STRAY_READ;
        Ok(())
    }

    /// Where one kind of levels is in the page that has just been opened, given where it starts, its highest level, and
    /// the length that the header of a V2 page gives it.
    fn levels_at(
        &mut self,
        loader: &mut Loader<'a>,
        page: &Page,
        start: usize,
        highest: i16,
        length: usize,
    ) -> Result<Range<usize>> {
        if page.kind == PageKind::V1 && highest > 0 {
            let first = start + LEVEL_PREFIX;
            let prefix = self.page.get(loader, start..first)?.first_chunk().ok_or_else(overrun)?;
            Ok(first..first + u32::from_le_bytes(*prefix) as usize)
        } else {
            Ok(start..start + length)
        }
    }

    /// Fills `to` with the next values, and NaN for each null. Returns true only if all are finite.
    pub fn read(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        let mut done = 0;
        let mut is_finite = true;
        while done < to.len() {
            if self.left == 0 {
                self.next_page(&mut shared.loader)?;
            }
            let mut count = self.left.min(to.len() - done);
            // Rows that are passed over are decoded too, and then overwritten.
            if self.skip > 0 {
                count = count.min(self.skip);
            }
            self.check_lengths(shared, count)?;
            is_finite &= self.read_in_page(shared, &mut to[done..done + count])?;
            self.left -= count;
            if self.skip > 0 { self.skip -= count } else { done += count }
        }
        Ok(is_finite)
    }

    /// Fails unless the next `count` values start a list just where lists of one length would.
    fn check_lengths(&mut self, shared: &mut Shared<'a>, count: usize) -> Result<()> {
        let (Some(repetitions), Some(width)) = (&mut self.repetitions, self.chunk.width) else { return Ok(()) };
        shared.levels.resize(count, 0);
        repetitions.read(&mut self.level_bytes, &mut shared.loader, &mut shared.levels)?;
        // The values that are passed over end at the start of a list.
        let first = if self.skip > 0 { (width - self.skip % width) % width } else { self.place_in_list };
        self.place_in_list = if self.skip > 0 { 0 } else { (first + count) % width };
        // A list starts at the level 0, and goes on at 1.
        for level in shared.levels.iter_mut().skip((width - first) % width).step_by(width) {
            *level ^= 1;
        }
        let are_all_one = vectorised!(shared.levels.iter().fold(1, |all, level| all & level)) == 1;
        if are_all_one { Ok(()) } else { Err(Error::input("its lists differ in length; give all one length")) }
    }

    fn read_in_page(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        let contents = &mut self.level_bytes;
        let highest = self.chunk.max_definition as u32;
        let nulls = if self.skip == 0 { self.nulls.as_mut() } else { None };
        let mut levels = self.levels.as_mut();
        if let Some(run) = &mut levels
            && run.skip_run(contents, &mut shared.loader, highest, to.len())?
        {
            levels = None;
        }
        let Some(levels) = levels else {
            if let Some(nulls) = nulls {
                nulls.append_n_non_nulls(to.len());
            }
            return self.read_values(shared, to);
        };
        shared.levels.resize(to.len(), 0);
        levels.read(contents, &mut shared.loader, &mut shared.levels)?;
        if let Some(nulls) = nulls {
            nulls.append_buffer(&BooleanBuffer::collect_bool(to.len(), |row| shared.levels[row] == highest).into());
        }
        let mut present = vectorised!(shared.levels.iter().filter(|&&level| level == highest).count());
        let is_finite = self.read_values(shared, &mut to[..present])? && present == to.len();
        // From the end, each stretch of values moves up past the nulls before it.
        let mut end = to.len();
        while present < end {
            let null = shared.levels[..end].iter().rposition(|&level| level != highest).unwrap_or(0);
            let stretch = end - null - 1;
            to.copy_within(present - stretch..present, null + 1);
            to[null] = f64::NAN;
            present -= stretch;
            end = null;
        }
        Ok(is_finite)
    }

    fn read_values(&mut self, shared: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        match self.chunk.physical {
            Type::DOUBLE => self.widen(shared, to, f64::from_le_bytes),
            Type::FLOAT => self.widen(shared, to, |bytes| f32::from_le_bytes(bytes).into()),
            Type::INT32 => self.widen(shared, to, |bytes| i32::from_le_bytes(bytes).into()),
            Type::BYTE_ARRAY => self.read_indices(shared, to),
            _ if self.nulls.is_some() => self.widen(shared, to, f64::from_le_bytes),
            _ => self.widen(shared, to, |bytes| i64::from_le_bytes(bytes) as f64),
        }
    }

    fn read_indices(&mut self, Shared { loader, indices, .. }: &mut Shared<'a>, to: &mut [f64]) -> Result<bool> {
        // A page of nulls alone has no indices.
        let Values::Indices(hybrid) = &mut self.values else {
            return to.is_empty().then_some(true).ok_or_else(overrun);
        };
        indices.resize(to.len(), 0);
        hybrid.read(&mut self.page, loader, indices)?;
        if vectorised!(indices.iter().copied().max()).is_some_and(|highest| highest as usize >= self.dictionary.entries)
        {
            return Err(stray_index());
        }
        vectorised!(to.iter_mut().zip(&*indices).for_each(|(to, &index)| *to = (index as i32).into()));
        Ok(true)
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
                let bytes = rest.start..rest.start + N * to.len();
                rest.start = bytes.end;
                Ok(widen_all(self.page.get(loader, bytes)?, to, widen))
            }
        }
    }
}
