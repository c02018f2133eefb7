//! A value written as text: its padding, and the ways in which people write numbers and missing values.

use crate::settings::Decimal;
use crate::source::excerpt::excerpt;

/// The words for a missing value where a number is expected, in any letter case.
pub const MISSING_WORDS: [&str; 10] = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None", "NaT", "\\N"];

/// A cell without its padding, or the quotes that padding hid from the parser.
#[inline]
pub fn trim(cell: &[u8]) -> &[u8] {
    let trimmed = cell.trim_ascii();
    match trimmed {
        [b'"', inner @ .., b'"'] if cell[0] != b'"' => inner.trim_ascii(),
        [0xc2 | 0xe2, ..] | [.., 0xa0 | 0xaf] => str::from_utf8(trimmed).map_or(trimmed, |text| text.trim().as_bytes()),
        _ => trimmed,
    }
}

/// As [`trim`], for text.
pub fn trim_text(text: &str) -> &str {
    str::from_utf8(trim(text.as_bytes())).unwrap_or(text)
}

pub fn is_missing_word(cell: &[u8]) -> bool {
    MISSING_WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// The truth value that `text` spells, in any letter case.
pub fn boolean(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|&truth| text.eq_ignore_ascii_case(if truth { "true" } else { "false" }))
}

/// Whether `cell` is a number with either decimal mark.
pub fn is_number(cell: &[u8]) -> bool {
    number_with(cell, Decimal::Point).or_else(|| number_with(cell, Decimal::Comma)).is_some()
}

/// The number in `cell`, if `decimal` is the mark.
#[inline]
pub fn number_with(cell: &[u8], decimal: Decimal) -> Option<f64> {
    let plain = (decimal == Decimal::Point || !cell.contains(&b'.')).then(|| fast_float2::parse(cell).ok());
    plain.flatten().or_else(|| formatted(str::from_utf8(cell).ok().filter(|text| text.len() < 400)?, decimal))
}

/// A number as a spreadsheet shows it: grouped, with a currency or a percent sign, or a truth value.
fn formatted(text: &str, decimal: Decimal) -> Option<f64> {
    if let Some(truth) = boolean(text) {
        return Some(truth.into());
    }
    let is_decoration = |c: char| "$€£¥₹".contains(c) || c.is_whitespace();
    let text = text.trim_matches(is_decoration);
    let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let negated = bracketed.or(text.strip_prefix(['-', '−'])).or(text.strip_suffix('-'));
    let text = negated.or(text.strip_prefix('+')).unwrap_or(text);
    let (text, is_percent) = text.strip_suffix('%').map_or((text, false), |text| (text, true));
    let text = text.trim_matches(is_decoration);
    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let fortran = || text.split_once(['d', 'D']).filter(|(_, exponent)| exponent.starts_with(['+', '-']));
    let (text, exponent) = text.split_once(['e', 'E']).or_else(fortran).unwrap_or((text, "0"));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split([other, ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    // In India, all groups but the last have two digits.
    let is_even = groups[1..]
        .iter()
        .rev()
        .enumerate()
        .all(|(k, group)| group.len() == 3 || (k > 0 && other == ',' && group.len() == 2));
    let is_grouped = (1..=3).contains(&groups[0].len()) && !whole.starts_with('0') && is_even;
    let is_digits = groups.iter().chain([&fraction]).all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    if !is_digits || !(groups.len() == 1 || is_grouped) {
        return None;
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?) - if is_percent { 2 } else { 0 };
    let size: f64 = format!("{}.{fraction}e{exponent}", groups.concat()).parse().ok()?;
    Some(if negated.is_some() { -size } else { size })
}

/// The number in `cell`. Without a known mark, one that reads two ways is an error.
#[inline]
pub fn number(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, String> {
    let read = match decimal {
        Some(decimal) => number_with(cell, decimal),
        None => match (number_with(cell, Decimal::Point), number_with(cell, Decimal::Comma)) {
            (Some(a), Some(b)) if a != b && !a.is_nan() => {
                return Err(format!(
                    "{} is ambiguous: it may be {a} or {b}; give --decimal point or comma",
                    excerpt(cell)
                ));
            }
            (a, b) => a.or(b),
        },
    };
    read.ok_or_else(|| {
        let remedy = match number_with(cell, Decimal::Point).or(number_with(cell, Decimal::Comma)) {
            Some(_) => "the file's other numbers have the other decimal mark; correct it, or give --decimal",
            None if str::from_utf8(cell).is_err() => "it is not UTF-8, so give --encoding, such as windows-1252",
            None => "correct it, list it in --na-values, or name the column in --categorical or --exclude",
        };
        format!("{} is not a number; {remedy}", excerpt(cell))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_as_spreadsheets_show_them() {
        let point = [
            (".11019", 0.11019),
            ("760.", 760.0),
            ("1,234.5", 1234.5),
            ("-$1,200", -1200.0),
            ("(3)", -3.0),
            ("12.5%", 0.125),
            ("−2", -2.0),
            ("TRUE", 1.0),
            ("12.5-", -12.5),
            ("1,20,000", 120_000.0),
            ("1.5D+03", 1500.0),
        ];
        let comma = [("1.234,5", 1234.5), ("1\u{a0}234,5 €", 1234.5), ("1,5E-3", 0.0015), ("-,5", -0.5)];
        for (decimal, cases) in [(Decimal::Point, &point[..]), (Decimal::Comma, &comma[..])] {
            for (text, value) in cases {
                assert_eq!(number(text.as_bytes(), Some(decimal)), Ok(*value), "{text}");
            }
        }
        for text in ["1,23", "0,123", "-", "%", ".", "9E", "1.2.3", "e5"] {
            assert_eq!(number_with(text.as_bytes(), Decimal::Point), None, "{text}");
        }
        assert!(number(b"1,234", None).unwrap_err().contains("ambiguous"));
    }
}
