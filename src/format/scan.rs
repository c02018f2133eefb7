//! `.moments` files. From version 2 on, one holds a head as JSON text, which can gain optional keys, and then the moments.

use super::entry::with_moments;
use super::envelope::{Body, Envelope};
use super::groups::take_groups;
use super::head::ScanHead;
use super::notes::{StoredExtras, StoredNotes};
use super::v1;
use crate::kernel::Real;
use crate::moments::{Moments, Precision};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::scan::{Scan, with_crossed_numbers};
use crate::source::blob::{Found, Location};
use crate::terms::{Crossing, Layout, Recipe, Storage};

const FORMAT: Envelope = Envelope { magic: b"\x89RSMOMS\n", version: 3 };
/// A file's bytes, its stored structs and its moments are in memory at once.
const COPIES: usize = 3;
/// Solving them takes up to about this many times the file.
const SOLVING_COPIES: usize = 12;

/// Reads the next values of `body` as moments that were made with `recipe`.
pub fn take_moments<R: Real>(body: &mut Body, recipe: &Recipe, budget: Budget) -> Result<Moments<R>> {
    let stored = if body.version == 1 { v1::take_moments(body)? } else { body.take()? };
    let crossing = if body.version < 3 { Crossing::Unfilled } else { Crossing::Summed };
    let layout = Layout::with_crossing(recipe.terms.clone(), &recipe.pass, Storage::Dense, crossing);
    let mut moments = stored.restored(&layout, &recipe.pass, budget)?;
    if body.version == 1 {
        moments.tally.spreads = v1::spreads_of(&moments, recipe);
    } else if !body.is_empty() {
        body.take::<StoredNotes>()?.restore(&mut moments.tally)?;
    }
    if body.version >= 3 {
        body.take_json::<StoredExtras>()?.restore(&mut moments.tally)?;
    }
    if !recipe.pass.by.is_empty() {
        let left = budget.less(moments.bytes());
        take_groups(body, &mut moments, recipe, &layout, left)?;
    }
    Ok(if crossing == Crossing::Unfilled { with_crossed_numbers(moments, &layout, recipe) } else { moments })
}

impl Scan {
    /// How a `.moments` file starts.
    pub(crate) const MAGIC: &[u8] = FORMAT.magic;

    /// The bytes of its `.moments` file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let head = serde_json::to_string(&ScanHead::of(self)).map_err(Error::input)?;
        match &self.moments {
            Precision::Plain(moments) => FORMAT.seal(&with_moments(head, moments)?),
            Precision::Precise(moments) => FORMAT.seal(&with_moments(head, moments)?),
        }
    }

    /// Reads the bytes of a `.moments` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes, Budget::new(None))
    }

    fn read(bytes: &[u8], budget: Budget) -> Result<Self> {
        let mut body = FORMAT.open(bytes)?;
        let mut head = if body.version == 1 { v1::take_head(&mut body)? } else { body.take_json()? };
        head.terms.migrate_from(body.version);
        let mut scan = if head.is_precise {
            head.restored(|recipe| Ok(Precision::Precise(take_moments(&mut body, recipe, budget)?)))?
        } else {
            head.restored(|recipe| Ok(Precision::Plain(take_moments(&mut body, recipe, budget)?)))?
        };
        // A scan with no sources was made not to guard against them.
        if body.version < FORMAT.version && !scan.sources.is_empty() {
            scan.sources.extend(scan.outline());
        }
        Ok(scan)
    }

    /// Whether the files are `.moments` files, going by the first.
    pub(crate) fn is_among(files: &[Found]) -> Result<bool> {
        let Some(file) = files.first().filter(|file| !matches!(file.location, Location::Pipe(_))) else {
            return Ok(false);
        };
        let head = || file.open()?.bytes(0..file.size.min(Self::MAGIC.len() as u64));
        Ok(file.name.ends_with(".moments") || head().map_err(|error| error.in_file(&file.name))? == Self::MAGIC)
    }

    fn load(file: &Found, budget: Budget) -> Result<Self> {
        if !Self::is_among(std::slice::from_ref(file))? {
            return Err(Error::input("files of rows cannot be mixed with .moments files; scan this one too"));
        }
        let size = file.size as usize;
        let budget = budget.expecting(size.saturating_mul(SOLVING_COPIES));
        budget.reserve(size.saturating_mul(COPIES), "reading these moments")?;
        Self::read(&file.open()?.bytes(0..file.size)?, budget.less(size))
    }

    /// Reads `.moments` files, and merges them.
    pub(crate) fn load_all(files: &[Found], budget: Budget) -> Result<Self> {
        let (first, others) = files.split_first().ok_or_else(|| Error::input("there are no .moments files"))?;
        let mut total = Self::load(first, budget).map_err(|error| error.in_file(&first.name))?;
        for file in others {
            let left = budget.less(total.moments.bytes());
            let merge = |scan: Self| {
                left.reserve(2 * scan.moments.bytes(), "merging the moments so far")?;
                total.merge(scan)
            };
            Self::load(file, left).and_then(merge).map_err(|error| error.in_file(&file.name))?;
        }
        Ok(total)
    }
}
