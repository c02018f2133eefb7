//! Scans: the moments of some rows, with all that it takes to merge and to fit them elsewhere.
//! A `.moments` file holds one.

mod merge;

use clap::ValueEnum;

use crate::format::Envelope;
use crate::format::take_moments;
use crate::moments::Precision;
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::settings::Options;
use crate::source::blob::{Found, Location};
use crate::source::meaning::Conventions;
use crate::terms::{Choice, Encoding, SkippedColumn};

const FORMAT: Envelope = Envelope { magic: b"\x89RSMOMS\n", version: 2 };

impl std::fmt::Debug for Scan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scan").field("targets", &self.targets()).field("rows", &self.rows()).finish_non_exhaustive()
    }
}

/// The moments of some rows. Scans of different rows merge exactly, and fit without the rows.
#[derive(Clone)]
pub struct Scan {
    pub(crate) choice: Choice,
    /// The options that shaped the pass, as given.
    flags: Vec<(String, String)>,
    /// A hash of each file's moments, by which one that comes twice is known.
    sources: Vec<u128>,
    pub(crate) moments: Precision,
    pub(crate) conventions: Conventions,
}

/// How version 1, which stores no conventions, read its rows.
fn conventions_of(flags: &[(String, String)]) -> Conventions {
    let flag = |name: &str| flags.iter().find(|flag| flag.0 == name).map(|flag| flag.1.as_str());
    let words = flag("--na-values").into_iter().flat_map(|words| words.split(','));
    Conventions {
        na_values: words.map(|word| word.trim().to_owned()).collect(),
        decimal: flag("--decimal").and_then(|mark| ValueEnum::from_str(mark, false).ok()),
        date_order: flag("--date-order").and_then(|order| ValueEnum::from_str(order, false).ok()),
        ..Conventions::default()
    }
}

fn flags_of(options: &Options) -> Vec<(String, String)> {
    fn text(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let Options { columns, folding, window, reading, .. } = options;
    let hashed = Vec::from_iter(columns.hash.iter().map(|hashed| format!("{}={}", hashed.column, hashed.buckets)));
    let flags = [
        ("--target", columns.target.join(",")),
        ("--features", columns.features.join(",")),
        ("--exclude", columns.exclude.join(",")),
        ("--weight", text(columns.weight.as_ref())),
        ("--categorical", columns.categorical.join(",")),
        ("--hash", hashed.join(",")),
        ("--missing", text(columns.missing.map(crate::settings::spelled))),
        ("--degree", text(columns.degree)),
        ("--interactions", text(columns.interactions.then_some(true))),
        ("--folds", text(folding.folds)),
        ("--fold-column", text(folding.fold_column.as_ref())),
        ("--seed", text(folding.seed)),
        ("--precise", text(folding.precise.then_some(true))),
        ("--time-column", text(window.time_column.as_ref())),
        ("--since", text(window.since)),
        ("--until", text(window.until)),
        ("--half-life", text(window.half_life)),
        ("--target-file", text(reading.target_file.as_ref().map(|_| true))),
        ("--delimiter", text(reading.delimiter)),
        ("--encoding", text(reading.encoding.map(|encoding| encoding.0.name()))),
        ("--decimal", text(reading.decimal.map(crate::settings::spelled))),
        ("--date-order", text(reading.date_order.map(crate::settings::spelled))),
        ("--na-values", reading.na_values.join(",")),
    ];
    flags.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value)).collect()
}

impl Scan {
    pub(crate) fn new(
        choice: &Choice,
        encoding: Encoding,
        options: &Options,
        sources: Vec<u128>,
        moments: Precision,
        conventions: Conventions,
    ) -> Self {
        let mut flags = flags_of(options);
        flags.retain(|(name, _)| name != "--precise");
        Self { choice: Choice { recipe: encoding.recipe, ..choice.clone() }, flags, sources, moments, conventions }
    }

    /// Whether its sums are in double-double. Only scans that agree in this merge.
    pub fn is_precise(&self) -> bool {
        matches!(self.moments, Precision::Precise(_))
    }

    /// Forgets which column its weights came from, so that it merges with scans weighted by another or by none.
    pub fn forget_weight(&mut self) {
        self.choice.recipe.weight = None;
    }

    /// Stops it from guarding against a file that comes twice, for a caller that deals the files
    /// out itself, and may well have two with the same rows.
    pub fn forget_sources(&mut self) {
        self.sources.clear();
    }

    /// The rows that it stands for.
    pub fn rows(&self) -> u64 {
        self.moments.tally().rows
    }

    /// The names of its targets.
    pub fn targets(&self) -> &[String] {
        &self.choice.recipe.targets
    }

    /// The columns that it does not use although nothing excluded them.
    pub fn columns_skipped(&self) -> &[SkippedColumn] {
        &self.choice.skipped
    }

    /// The bytes of its `.moments` file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let extras = &self.moments.tally().extras;
        FORMAT.seal(&(&self.choice, &self.flags, &self.sources, &self.moments, extras, &self.conventions))
    }

    /// Reads the bytes of a `.moments` file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes, Budget::new(None))
    }

    fn read(bytes: &[u8], budget: Budget) -> Result<Self> {
        let mut body = FORMAT.open(bytes)?;
        let choice: Choice = body.take()?;
        let flags: Vec<(String, String)> = body.take()?;
        let sources = body.take()?;
        let is_precise: bool = body.take()?;
        let moments = match is_precise {
            false => Precision::Plain(take_moments(&mut body, &choice.recipe, budget)?),
            true => Precision::Precise(take_moments(&mut body, &choice.recipe, budget)?),
        };
        let conventions = if body.version >= 2 { body.take()? } else { conventions_of(&flags) };
        Ok(Self { choice, flags, sources, moments, conventions })
    }

    /// How a `.moments` file starts.
    pub(crate) const MAGIC: &[u8] = FORMAT.magic;

    /// Whether the files are `.moments` files, going by the first.
    pub(crate) fn is_among(files: &[Found]) -> Result<bool> {
        let Some(file) = files.first().filter(|file| !matches!(file.location, Location::Pipe(_))) else {
            return Ok(false);
        };
        let head = || file.open()?.bytes(0..file.size.min(8));
        Ok(file.name.ends_with(".moments") || head().map_err(|error| error.in_file(&file.name))? == FORMAT.magic)
    }

    pub(crate) fn load_all(files: &[Found], budget: Budget) -> Result<Self> {
        let mut total: Option<Self> = None;
        for file in files {
            let mut add = || {
                if !Self::is_among(std::slice::from_ref(file))? {
                    return Err(Error::input("files of rows cannot be mixed with .moments files; scan this one too"));
                }
                budget.reserve((file.size as usize).saturating_mul(3), "reading these moments")?;
                let scan = Self::read(&file.open()?.bytes(0..file.size)?, budget)?;
                match &mut total {
                    Some(total) => total.merge(scan),
                    none => {
                        *none = Some(scan);
                        Ok(())
                    }
                }
            };
            add().map_err(|error| error.in_file(&file.name))?;
        }
        total.ok_or_else(|| Error::input("there are no .moments files"))
    }

    /// Fails if the options ask of the pass what this scan's did not do.
    pub(crate) fn check_flags(&self, options: &Options) -> Result<()> {
        let recipe = &self.choice.recipe;
        let implied = [
            ("--target", Some(recipe.targets.join(","))),
            ("--missing", Some(crate::settings::spelled(recipe.missing))),
            ("--degree", Some(recipe.degree.to_string())),
            ("--precise", Some(self.is_precise().to_string())),
            ("--folds", recipe.folds.as_ref().map(|folds| folds.count.to_string())),
            ("--seed", Some(recipe.folds.as_ref().map_or(0, |folds| folds.seed).to_string())),
        ];
        let is_kept = |flag: &(String, String)| {
            self.flags.contains(flag)
                || implied.iter().any(|(name, value)| (*name, value.as_ref()) == (&flag.0, Some(&flag.1)))
        };
        match flags_of(options).into_iter().find(|flag| !is_kept(flag)) {
            Some((name, _)) => {
                Err(Error::options(format!("moments cannot honour this {name}: it shapes the pass; give it to `scan`")))
            }
            None => Ok(()),
        }
    }
}
