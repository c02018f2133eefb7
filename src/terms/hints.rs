//! Notices columns that are probably not what they are being taken for.

use super::{Encoding, Role};
use crate::runtime::error::{Error, Result};
use crate::tally::{Glance, Group, Indicator, Tally};
use crate::tile::Tile;

/// The last word in the name of a column of codes.
const CODE_WORDS: [&str; 17] = [
    "id", "code", "zip", "zipcode", "postcode", "type", "category", "class", "group", "region", "store", "month",
    "weekday", "dow", "flight", "sku", "key",
];
/// Only this many of the first numeric columns are looked at.
const GLANCED: usize = 256;

/// Describes the columns of whole numbers in a tile.
pub(super) fn glance(encoding: &Encoding, tile: &Tile) -> Vec<Glance> {
    let of_term = |&term: &usize| {
        let values = &tile.numbers.column(encoding.slots[term].first)[..tile.rows];
        let present = || values.iter().filter(|x| !x.is_nan());
        if encoding.recipe.terms[term].role != Role::Number || present().any(|x| x.fract() != 0.0) {
            return None;
        }
        let mut distinct: Vec<i64> = present().map(|&x| x as i64).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let range = *distinct.last()? as f64 - distinct[0] as f64;
        let counts_up = values.is_sorted_by(|a, b| a < b) && range < 1.2 * tile.rows as f64;
        Some(Glance { term: term as u32, rows: tile.rows as u32, distinct: distinct.len() as u32, range, counts_up })
    };
    encoding.scalars.iter().take(GLANCED).filter_map(of_term).collect()
}

/// Fails if a column has too many levels. Whether one is nearly all distinct is known only once
/// the pass is over: the first thousand rows of a million customers' orders are, too.
pub fn check_levels(encoding: &Encoding, tally: &Tally, is_complete: bool) -> Result<()> {
    for (term, &levels) in encoding.recipe.categories().zip(&tally.levels) {
        let (limit, rows) = (encoding.max_levels, tally.rows);
        let fault = match term.role {
            role if role.buckets().is_some() => continue,
            _ if levels > limit => format!("it has more than {limit} levels (--max-levels)"),
            Role::Text if is_complete && rows >= 1000 && levels as f64 > 0.95 * rows as f64 => {
                format!("it has {levels} distinct values in {rows} rows")
            }
            _ => continue,
        };
        let name = &term.name;
        let message = format!("{fault}, as an ID would; give --exclude {name}, or --hash {name}=BUCKETS");
        return Err(Error::input(message).in_column(name));
    }
    Ok(())
}

fn last_word(name: &str) -> String {
    let word = name.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or(name);
    let humps =
        word.char_indices().zip(word.chars().skip(1)).filter(|((_, a), b)| a.is_lowercase() && b.is_uppercase());
    word[humps.last().map_or(0, |((at, c), _)| at + c.len_utf8())..].to_lowercase()
}

pub fn hints(encoding: &Encoding, tally: &Tally) -> Vec<String> {
    let (mut hints, mut codes) = (Vec::new(), Vec::new());
    for glance in tally.glances.iter().filter(|glance| glance.rows >= 20) {
        let name = &encoding.recipe.terms[glance.term as usize].name;
        let is_scattered =
            (3..=glance.rows / 10).contains(&glance.distinct) && glance.range > 50.0 * f64::from(glance.distinct);
        if glance.counts_up {
            hints.push(format!("{name} looks like a row counter; consider --exclude {name}"));
        } else if is_scattered || (glance.distinct != 2 && CODE_WORDS.contains(&last_word(name).as_str())) {
            codes.push(name.as_str());
        }
    }
    if !codes.is_empty() {
        hints.push(format!("whole numbers that may be codes, not amounts; consider --categorical {}", codes.join(",")));
    }
    let mut amounts = vec![0; tally.levels.len()];
    for Indicator(group, name) in tally.indicators.keys() {
        let is_amount = name
            .split(|c: char| c.is_whitespace() || c == '%')
            .next()
            .is_some_and(|word| word.replace(',', "").parse::<f64>().is_ok());
        if let Group::Category(category) = *group {
            amounts[category as usize] += usize::from(is_amount);
        }
    }
    for ((term, &levels), amounts) in encoding.recipe.categories().zip(&tally.levels).zip(amounts) {
        if term.role == Role::Text && amounts > 2 && 10 * amounts > 8 * levels {
            hints.push(format!(
                "{} is stored as text, so each of its numbers is a level; if they are amounts, convert it",
                term.name
            ));
        }
        if term.role == Role::Text && tally.rows >= 20 && 2 * levels as u64 > tally.rows {
            hints.push(format!(
                "{0} is mostly unique ({levels} levels in {1} rows); consider --exclude {0}",
                term.name, tally.rows
            ));
        }
    }
    hints
}
