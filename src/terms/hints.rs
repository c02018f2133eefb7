//! Notices columns that are probably not what they are being taken for.

use super::encoding::Encoding;
use super::expression::ColumnId;
use super::periods::check_periods;
use super::term::{Effect, Factor, Role};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::words::{count, counted};
use crate::settings::formula::quoted;
use crate::tally::{Category, Glance, Tally};
use crate::tile::Tile;

/// The last word in the name of a column of codes.
const CODE_WORDS: [&str; 17] = [
    "id", "code", "zip", "zipcode", "postcode", "type", "category", "class", "group", "region", "store", "month",
    "weekday", "dow", "flight", "sku", "key",
];
/// The same for a column of class labels, and a number of classes that is always few.
const LABEL_WORDS: [&str; 3] = ["label", "labels", "class"];
const FEW_CLASSES: u32 = 10;
/// Only this many of the first numeric columns are looked at.
const GLANCED_COLUMNS: usize = 256;
/// Fewer rows than this give no hint.
const FEWEST_ROWS: u32 = 20;
/// A row counter's range is at most this many times its rows, which allows for some that were filtered out.
const COUNTER_RANGE: f64 = 1.2;
/// Serial ids are at least this many, with this many rows each. Their mean is about √3 times their spread.
const FEWEST_IDS: f64 = 200.0;
const ROWS_PER_ID: f64 = 3.0;
const EVEN_MEAN_OVER_SPREAD: std::ops::Range<f64> = 1.5..2.0;
/// Serial ids that repeat within a tile leave few gaps: their range is at most this many times their number.
const ID_RANGE: f64 = 3.0;
/// A number that is named as an id may be each row's own if over this share of a tile's values are distinct.
const UNIQUE_SHARE: f64 = 0.9;
/// Text is taken for an id if, in this many rows or more, over this share of its values are distinct.
const ID_ROWS: u64 = 1000;
const ID_SHARE: f64 = 0.95;

/// Describes the columns of whole numbers in a tile.
pub(super) fn glance(encoding: &Encoding, tile: &Tile) -> Vec<Glance> {
    // A formula has said how its columns are to be taken.
    if encoding.recipe.terms.is_formula {
        return Vec::new();
    }
    let scalars = encoding.recipe.terms.each_column().filter(|(_, column)| column.role.is_scalar());
    let offsets = encoding.recipe.terms.offset_columns();
    let numbers =
        scalars.take(GLANCED_COLUMNS).filter(|(id, column)| column.role == Role::Number && !offsets.contains(id));
    numbers.filter_map(|(id, _)| glance_at(id, &tile.numbers.column(encoding.tile_column(id))[..tile.rows])).collect()
}

/// Whether the target has a few whole values in a tile, if it is named as class labels are.
pub(super) fn has_few_targets(encoding: &Encoding, tile: &Tile) -> Option<bool> {
    let pass = &encoding.recipe.pass;
    let [name] = &pass.targets[..] else { return None };
    let may_be_label = pass.label.is_none() && LABEL_WORDS.contains(&last_word(name).as_str());
    let are_few = |glance: Glance| glance.distinct <= FEW_CLASSES.max(glance.rows / 4);
    may_be_label
        .then(|| glance_at(ColumnId(0), &tile.numbers.column(encoding.first_target)[..tile.rows]).is_some_and(are_few))
}

fn glance_at(column: ColumnId, values: &[f64]) -> Option<Glance> {
    let present = || values.iter().filter(|value| !value.is_nan());
    if present().any(|value| value.fract() != 0.0) {
        return None;
    }
    let mut distinct: Vec<i64> = present().map(|&value| value as i64).collect();
    distinct.sort_unstable();
    distinct.dedup();
    let range = *distinct.last()? as f64 - distinct[0] as f64;
    let counts_up = values.is_sorted_by(|a, b| a < b) && range < COUNTER_RANGE * values.len() as f64;
    Some(Glance { column: column.0, rows: values.len() as u32, distinct: distinct.len() as u32, range, counts_up })
}

/// Whether a formula has put a category after a bar, and so has said that it is meant as one.
fn follows_bar(encoding: &Encoding, category: Category) -> bool {
    encoding.layout.terms[encoding.layout.term_of(category)].effect != Effect::Ordinary
}

/// Whether a categorical term is text that is nearly all distinct.
fn is_id(encoding: &Encoding, tally: &Tally, category: Category, factor: &Factor) -> bool {
    matches!(factor, &Factor::Levels(column) if encoding.recipe.terms[column].role == Role::Text)
        && !follows_bar(encoding, category)
        && tally.rows >= ID_ROWS
        && tally.levels.count(category) as f64 > ID_SHARE * tally.rows as f64
}

/// What to do about text that is nearly all distinct. Buckets would only scatter it at random.
fn remedy(name: &str) -> String {
    let words = format!("if it is free text, put words({}) in --formula", quoted(name));
    format!("give --exclude {name}, or keep every level with --categorical {name}; {words}")
}

/// Fails if there are too many periods, or a column has too many levels. Whether one is nearly all distinct is known only once
/// the pass is over: the first thousand rows of a million customers' orders are, too.
pub fn check_levels(encoding: &Encoding, tally: &Tally, is_pass_over: bool) -> Result<()> {
    check_periods(tally)?;
    for (category, factor) in encoding.layout.categories() {
        let &Factor::Levels(column) = factor else { continue };
        let levels = tally.levels.count(category);
        let name = &encoding.recipe.terms[column].name;
        let message = if levels > encoding.max_levels {
            let most = encoding.max_levels;
            format!(
                "it has more than {most} levels (--max-levels), as an ID would; give --exclude {name}, or --hash {name}=BUCKETS"
            )
        } else if is_pass_over && is_id(encoding, tally, category, factor) {
            format!("it has {levels} distinct values in {} rows, as an ID would; {}", tally.rows, remedy(name))
        } else {
            continue;
        };
        return Err(Error::input(message).in_column(name));
    }
    let layout = &encoding.layout;
    if let Some((_, term)) =
        layout.cell_categories().find(|&(cells, _)| tally.levels.count(cells) > encoding.max_levels)
    {
        let message = format!("it has more than {} levels (--max-levels); cross fewer", encoding.max_levels);
        return Err(Error::input(message).in_column(&layout.terms.name_of(&layout.terms[term])));
    }
    Ok(())
}

/// Adds the number of the classes to a refusal for want of memory.
pub fn blame_classes(label: &str, classes: usize, error: Error) -> Error {
    if error.kind() != ErrorKind::TooLarge {
        return error;
    }
    error.or_else(format!("fit fewer than {}", counted(classes as u64, "class"))).in_column(label)
}

/// Adds to a refusal for want of memory the term that has the most levels, and how to do without it.
pub fn blame_widest(encoding: &Encoding, tally: &Tally, error: Error) -> Error {
    let layout = &encoding.layout;
    let pass = &encoding.recipe.pass;
    if tally.groups.total() > 1 {
        let groups = count(tally.groups.total() as u64);
        let remedy = format!("give --by columns that make fewer groups: there are at least {groups}");
        return error.or_else(remedy).in_column(&pass.by[0].name);
    }
    let categories = (0..layout.shape.categories).map(Category);
    let Some(widest) = categories.max_by_key(|&category| tally.levels.count(category)) else { return error };
    if layout.label == Some(widest) {
        return blame_classes(&pass.targets[0], tally.levels.count(widest), error);
    }
    let term = &layout.terms[layout.term_of(widest)];
    let name = layout.terms.name_of(term);
    let remedy = match term.is_plain() && term.effect == Effect::Ordinary {
        true => format!("give --exclude {name} or --hash {name}=BUCKETS"),
        false => "take this term out of the formula".into(),
    };
    error.or_else(remedy).in_column(&name)
}

/// If the memory ran out while a column was nearly all distinct, that column is the cause to name.
pub fn blame_ids(encoding: &Encoding, tally: &Tally, error: Error) -> Error {
    let mut ids = encoding.layout.categories().filter(|&(category, factor)| is_id(encoding, tally, category, factor));
    let (ErrorKind::TooLarge, Some((category, factor))) = (error.kind(), ids.next()) else { return error };
    let name = &encoding.recipe.terms[factor.column()].name;
    let message = format!(
        "the memory budget ran out at {} distinct values in {} rows, as an ID would have; {}, or raise --memory if its values repeat later",
        tally.levels.count(category),
        tally.rows,
        remedy(name)
    );
    Error::input(message).in_column(name)
}

/// The last word of a name such as `store_id` or `storeId`, in lower case.
fn last_word(name: &str) -> String {
    let letters = name.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or(name);
    let mut start = 0;
    let mut previous = ' ';
    for (at, letter) in letters.char_indices() {
        if previous.is_lowercase() && letter.is_uppercase() {
            start = at;
        }
        previous = letter;
    }
    letters[start..].to_lowercase()
}

/// Whether a level starts with a number, as "1,200 kg" and "5%" do.
pub fn is_amount(level: &str) -> bool {
    let first_word = level.split(|c: char| c.is_whitespace() || c == '%').next().unwrap_or_default();
    first_word.replace(',', "").parse::<f64>().is_ok()
}

/// What follows the number that a level starts with: " kg" in "1,200 kg", and nothing in "$3.50".
fn unit_of(level: &str) -> Option<&str> {
    let level = level.trim_start_matches(['$', '€', '£']);
    is_amount(level).then(|| level.trim_start_matches(|c: char| c.is_ascii_digit() || "+-.,".contains(c)))
}

/// Whether most of these levels are numbers in one unit, which numbered labels such as "1. White" are not. Text that has
/// nothing but the likes of "17" and "136A" was stored so because it is codes.
fn are_amounts<'a>(levels: impl Iterator<Item = &'a str>) -> bool {
    let (mut count, mut amounts, mut are_codes) = (0, 0, true);
    let mut first_unit = None;
    for level in levels.filter(|level| !level.is_empty()) {
        count += 1;
        are_codes &= level.starts_with(|c: char| c.is_ascii_digit()) && level.chars().all(char::is_alphanumeric);
        if let Some(unit) = unit_of(level)
            && unit == *first_unit.get_or_insert(unit)
        {
            amounts += 1;
        }
    }
    !are_codes && amounts > 2 && 10 * amounts > 8 * count
}

/// `means` and `spreads` are those of the features.
pub fn hints(encoding: &Encoding, tally: &Tally, means: &[f64], spreads: &[f64]) -> Vec<String> {
    let mut hints = hints_about_numbers(encoding, tally, means, spreads);
    if tally.has_few_targets == Some(true) {
        let name = &encoding.recipe.pass.targets[0];
        hints.push(format!("{name} has a few whole values; if they are class labels, give --classes"));
    }
    for (category, factor) in encoding.layout.categories() {
        let column = &encoding.recipe.terms[factor.column()];
        // R writes a missing text so, and both it and pandas would drop those rows.
        if encoding.recipe.terms.is_for_inference() && tally.levels.find(category, "NA").is_some() {
            hints.push(format!("NA is a level of {}; if it marks a missing value, give --na-values NA", column.name));
        }
        if column.role != Role::Text || follows_bar(encoding, category) {
            continue;
        }
        let name = &column.name;
        let levels = tally.levels.count(category);
        let rows = tally.rows;
        if are_amounts(tally.levels.of(category).map(|level| tally.levels.name(level))) {
            hints.push(format!(
                "{name} is stored as text, so each of its numbers is a level; if they are amounts, convert it"
            ));
        } else if rows >= FEWEST_ROWS.into() && 2 * levels as u64 > rows {
            hints.push(format!("{name} is mostly unique ({levels} levels in {rows} rows); consider --exclude {name}, or words({}) in a formula", quoted(name)));
        }
    }
    hints
}

/// Whether whole numbers with this mean and spread look like ids from 1 to some large K, each in several of the `rows`.
/// Those are spread evenly, with a mean of K/2 and a standard deviation of K/√12, and have no long tail. A few values that
/// are far apart, as bearings to the nearest ten degrees are, were rounded.
fn are_serial_ids(glance: &Glance, mean: f64, spread: f64, rows: u64) -> bool {
    let count = 2.0 * mean;
    let are_rounded = glance.distinct < glance.rows / 4 && glance.range > ID_RANGE * f64::from(glance.distinct);
    !are_rounded
        && glance.range < COUNTER_RANGE * count
        && count >= FEWEST_IDS
        && rows as f64 >= ROWS_PER_ID * count
        && EVEN_MEAN_OVER_SPREAD.contains(&(mean / spread))
}

fn hints_about_numbers(encoding: &Encoding, tally: &Tally, means: &[f64], spreads: &[f64]) -> Vec<String> {
    let mut hints = Vec::new();
    let mut codes = Vec::new();
    for glance in tally.glances.iter().filter(|glance| glance.rows >= FEWEST_ROWS) {
        let name = &encoding.recipe.terms[ColumnId(glance.column)].name;
        let seldom_repeats = f64::from(glance.distinct) > UNIQUE_SHARE * f64::from(glance.rows);
        let is_named_as_codes = glance.distinct != 2 && CODE_WORDS.contains(&last_word(name).as_str());
        let feature = encoding.tile_column(ColumnId(glance.column));
        let are_ids =
            feature < encoding.shape().dense && are_serial_ids(glance, means[feature], spreads[feature], tally.rows);
        if glance.counts_up && !are_ids {
            hints.push(format!("{name} looks like a row counter; consider --exclude {name}"));
        } else if seldom_repeats && last_word(name) == "id" && !are_ids {
            hints.push(format!(
                "{name} looks like an ID; consider --exclude {name}, or --categorical {name} if its values repeat"
            ));
        } else if is_named_as_codes || are_ids {
            codes.push(name.as_str());
        }
    }
    if !codes.is_empty() {
        hints.push(format!("whole numbers that may be codes, not amounts; consider --categorical {}", codes.join(",")));
    }
    hints
}
