//! Each file's moments, kept from run to run. An entry is used only if folding the file again
//! would give the same bits.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::State;
use crate::format::Body;
use crate::format::take_moments;
use crate::kernel::{Isa, Real};
use crate::moments::Moments;
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::hash::fingerprint;
use crate::settings::Options;
use crate::source::Source;
use crate::source::blob::Found;
use crate::source::meaning::Meaning;
use crate::terms::{Encoding, Recipe};

/// Raised with each change to how rows are cut or summed, as a cached sum must have the very bits
/// that a fresh one would. Earlier entries still open, and their files are read again.
const ARITHMETIC: u32 = 2;

pub struct Cache<'a> {
    state: &'a State,
    variant: usize,
    /// Stands for everything but the window and the file that shapes its moments.
    key: u128,
    recipe: &'a Recipe,
    window: Range<f64>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    recipe: u128,
    stamp: String,
    window: Range<f64>,
    /// In a checkpoint, the first unit that is not folded yet.
    next: Option<usize>,
}

/// Stands for the options that decide which tiles come from a file, the window aside.
pub(super) fn recipe_of(encoding: &Encoding, meaning: &Meaning, options: &Options) -> Result<u128> {
    let (mut recipe, reading) = (encoding.recipe.clone(), &options.reading);
    recipe.clock.iter_mut().for_each(|clock| clock.window = 0.0..0.0);
    let target_file = crate::source::find(
        &Vec::from_iter(reading.target_file.iter().map(|path| path.display().to_string())),
        reading,
    )?
    .files;
    target_file.iter().for_each(wait_out_tick);
    let stamps = Vec::from_iter(target_file.iter().map(|file| &file.stamp));
    let key = fingerprint(&(
        recipe,
        stamps,
        reading.delimiter,
        reading.decimal.map(crate::settings::spelled),
        reading.date_order.map(crate::settings::spelled),
        &reading.na_values,
        Isa::best().name(),
        ARITHMETIC,
    ));
    let text_encoding = reading.encoding.map(|encoding| encoding.0.name());
    // Without these two, the key is that of version 1, whose entries so stay in use.
    let is_plain = meaning.times.is_empty() && text_encoding.is_none();
    Ok(if is_plain { key } else { fingerprint(&(key, &meaning.times, text_encoding)) })
}

/// A file that was written within the clock's last tick could change again and keep its stamp.
fn wait_out_tick(file: &Found) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let wait = |changed: f64| {
        let tick = if changed.fract() == 0.0 { 2.0 } else { 0.02 };
        (changed + tick - now).clamp(0.0, tick)
    };
    std::thread::sleep(Duration::from_secs_f64(file.changed.map_or(0.0, wait)));
}

/// The part of a window that cuts rows from a file with these times, or nothing if it keeps none.
fn cut(window: &Range<f64>, (earliest, latest): (f64, f64)) -> Option<[Option<f64>; 2]> {
    let bounds = [Some(window.start).filter(|&start| start > earliest), Some(window.end).filter(|&end| end <= latest)];
    (window.start <= latest && window.end > earliest).then_some(bounds)
}

impl State {
    pub fn cache<'a, R: Real>(
        &'a self,
        encoding: &'a Encoding,
        meaning: &Meaning,
        options: &Options,
    ) -> Result<Cache<'a>> {
        let variant = usize::from(R::PRECISE) + 2 * usize::from(encoding.recipe.folds.is_some());
        let window = encoding.recipe.clock.as_ref().map_or(0.0..0.0, |clock| clock.window.clone());
        Ok(Cache {
            state: self,
            variant,
            key: recipe_of(encoding, meaning, options)?,
            recipe: &encoding.recipe,
            window,
        })
    }
}

impl Cache<'_> {
    /// Folder names are part of the key, as they can be features.
    fn key(file: &Found) -> u128 {
        fingerprint(&(&file.identity, Vec::from_iter(file.name.split('/').filter(|part| part.contains('=')))))
    }

    /// A file's moments, and the unit to go on from unless they are whole.
    pub fn recall<R: Real>(&self, source: &Source) -> Option<(Moments<R>, Option<usize>)> {
        let file = source.file.as_ref()?;
        let read = |body: &mut Body| {
            let header: Header = body.take()?;
            // Version 1 may have trained on a CSV file's totals, and read `--na-values` in CSV alone.
            let is_read_alike = body.version >= 2 || source.is_plainly_typed();
            if header.recipe != self.key || header.stamp != file.stamp || !is_read_alike {
                return Ok(None);
            }
            // The pass makes room for the moments before it merges them.
            Ok(Some((header, take_moments::<R>(body, self.recipe, Budget::new(Some(usize::MAX)))?)))
        };
        let recalled =
            self.state.load(Self::key(file), self.variant, &file.name, read).flatten().and_then(|(header, moments)| {
                match moments.tally.times.filter(|_| header.next.is_none()) {
                    _ if header.window == self.window => Some((moments, header.next)),
                    Some(times) if cut(&self.window, times) == cut(&header.window, times) => Some((moments, None)),
                    Some(times) if cut(&self.window, times).is_none() => {
                        let mut none = Moments::default();
                        none.tally.note_times(times);
                        Some((none, None))
                    }
                    _ => None,
                }
            });
        if !matches!(recalled, Some((_, None))) {
            let mut account = self.state.account();
            account.read.insert(Self::key(file));
            account.notes.extend(recalled.is_some().then(|| format!("{} was resumed from a checkpoint", file.name)));
            wait_out_tick(file);
        }
        recalled
    }

    pub fn keep<R: Real>(&self, file: &Found, moments: &Moments<R>, next: Option<usize>) -> Result<()> {
        file.check_unchanged()?;
        let header = Header { recipe: self.key, stamp: file.stamp.clone(), window: self.window.clone(), next };
        self.state.store(Self::key(file), self.variant, &(header, moments, &moments.tally.extras), file.size)
    }
}
