//! A value written as text: its padding, and the ways in which people write numbers and missing values.

use crate::settings::Decimal;
use crate::source::excerpt::excerpt;

/// The words for a missing value where a number is expected, in any letter case.
pub const MISSING_WORDS: [&str; 10] = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None", "NaT", "\\N"];

/// Text of this many bytes or more is not tried as a formatted number.
const MAX_FORMATTED: usize = 400;
const CURRENCY_SIGNS: &str = "$€£¥₹";

/// A cell without its padding, or the quotes that padding hid from the parser.
#[inline]
pub fn trim(cell: &[u8]) -> &[u8] {
    let trimmed = cell.trim_ascii();
    match trimmed {
        [b'"', inner @ .., b'"'] if cell[0] != b'"' => inner.trim_ascii(),
        // These bytes start or end the UTF-8 of a non-breaking or a thin space.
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
    if text.eq_ignore_ascii_case("true") {
        Some(true)
    } else if text.eq_ignore_ascii_case("false") {
        Some(false)
    } else {
        None
    }
}

/// The whole number that `text` spells digit by digit, such as `-007` or `7.00`.
pub fn whole_number(text: &str) -> Option<i128> {
    let (digits, fraction) = trim_text(text).split_once('.').unwrap_or((trim_text(text), ""));
    if fraction.bytes().all(|byte| byte == b'0') { digits.parse().ok() } else { None }
}

/// Whether `cell` is a number with either decimal mark.
pub fn is_number(cell: &[u8]) -> bool {
    number_with(cell, Decimal::Point).or_else(|| number_with(cell, Decimal::Comma)).is_some()
}

/// The number in `cell`, if `decimal` is the mark.
#[inline]
pub fn number_with(cell: &[u8], decimal: Decimal) -> Option<f64> {
    let may_be_plain = decimal == Decimal::Point || !cell.contains(&b'.');
    if may_be_plain && let Ok(number) = fast_float2::parse(cell) {
        return Some(number);
    }
    formatted(cell, decimal)
}

/// A number as a spreadsheet shows it: grouped, with a currency or a percent sign, or a truth value.
fn formatted(cell: &[u8], decimal: Decimal) -> Option<f64> {
    let text = str::from_utf8(cell).ok().filter(|text| text.len() < MAX_FORMATTED)?;
    if let Some(truth) = boolean(text) {
        return Some(truth.into());
    }
    let (text, is_negative) = split_sign(without_currency(text));
    let is_percent = text.ends_with('%');
    let text = without_currency(text.strip_suffix('%').unwrap_or(text));
    let (text, exponent) = split_exponent(text);
    let mark = if decimal == Decimal::Point { '.' } else { ',' };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    if !is_digits(fraction) {
        return None;
    }
    let whole = without_grouping(whole, decimal)?;
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?);
    if is_percent {
        exponent -= 2;
    }
    let size: f64 = format!("{whole}.{fraction}e{exponent}").parse().ok()?;
    Some(if is_negative { -size } else { size })
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn without_currency(text: &str) -> &str {
    text.trim_matches(|c: char| CURRENCY_SIGNS.contains(c) || c.is_whitespace())
}

/// The text without its sign, and whether that was negative. Accountants write brackets, or a minus at the end.
fn split_sign(text: &str) -> (&str, bool) {
    let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    match bracketed.or(text.strip_prefix(['-', '−'])).or(text.strip_suffix('-')) {
        Some(size) => (size, true),
        None => (text.strip_prefix('+').unwrap_or(text), false),
    }
}

/// The text before the exponent, and the exponent. Fortran marks one with a D, and always gives it a sign.
fn split_exponent(text: &str) -> (&str, &str) {
    let fortran = || text.split_once(['d', 'D']).filter(|(_, exponent)| exponent.starts_with(['+', '-']));
    text.split_once(['e', 'E']).or_else(fortran).unwrap_or((text, "0"))
}

/// The digits of the whole part of a number, if they are in one group, or in groups of thousands.
fn without_grouping(whole: &str, decimal: Decimal) -> Option<String> {
    let separator = if decimal == Decimal::Point { ',' } else { '.' };
    let groups: Vec<&str> = whole.split([separator, ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    if !groups.iter().all(|group| is_digits(group)) {
        return None;
    }
    if let [first, middle @ .., last] = &groups[..] {
        let starts_well = (1..=3).contains(&first.len()) && !first.starts_with('0');
        // In India, all groups but the last have two digits.
        let fits_middle = |group: &&str| group.len() == 3 || (separator == ',' && group.len() == 2);
        if !(starts_well && middle.iter().all(fits_middle) && last.len() == 3) {
            return None;
        }
    }
    Some(groups.concat())
}

/// The number in `cell`. Without a known mark, one that reads two ways is an error.
#[inline]
pub fn number(cell: &[u8], decimal: Option<Decimal>) -> Result<f64, String> {
    let read = match decimal {
        Some(decimal) => number_with(cell, decimal),
        None => {
            let with_point = number_with(cell, Decimal::Point);
            let with_comma = number_with(cell, Decimal::Comma);
            if let (Some(a), Some(b)) = (with_point, with_comma)
                && a != b
                && !a.is_nan()
            {
                return Err(format!(
                    "{} is ambiguous: it may be {a} or {b}; give --decimal point or comma",
                    excerpt(cell)
                ));
            }
            with_point.or(with_comma)
        }
    };
    read.ok_or_else(|| not_a_number(cell))
}

/// The message for a cell that cannot be read as a number.
#[cold]
fn not_a_number(cell: &[u8]) -> String {
    let remedy = if is_number(cell) {
        "the file's other numbers have the other decimal mark; correct it, or give --decimal"
    } else if str::from_utf8(cell).is_err() {
        "it is not UTF-8, so give --encoding, such as windows-1252"
    } else {
        "correct it, list it in --na-values, or name the column in --categorical or --exclude"
    };
    format!("{} is not a number; {remedy}", excerpt(cell))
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
