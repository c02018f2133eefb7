//! The spellings that the SQL lists for a categorical column. What each comes to is asked of [`KnownLevels`], which is
//! what `predict` asks.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use unicode_normalization::UnicodeNormalization;

use super::dialect::Dialect;
use super::text::PADDING;
use crate::runtime::error::{Error, Result};
use crate::runtime::time;
use crate::source::meaning::numbers::trim_text;
use crate::source::meaning::{
    Cell, EXACT_IN_DOUBLE, Holder, KnownLevels, MISSING_LEVEL, Meaning, Stored, Value, widened_from_single,
};
use crate::terms::Role;

pub(super) const TEXT: Stored = Stored::Text(Holder::Typed);
/// What databases write after the date of a day's start.
pub(super) const MIDNIGHTS: [&str; 3] = ["", " 00:00:00", " 00:00:00.000000"];

/// What a value comes to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    /// The level with this number.
    Level(usize),
    Missing,
    Unseen,
    /// The query fails.
    Unsure,
}

/// Asks the model what some value would be.
pub(super) struct Probe<'a> {
    pub names: &'a [String],
    pub meaning: &'a Meaning,
    known: KnownLevels<'a>,
    numbers: HashMap<&'a str, usize>,
}

impl<'a> Probe<'a> {
    pub fn new(names: &'a [String], known: KnownLevels<'a>, meaning: &'a Meaning) -> Self {
        Self { names, meaning, known, numbers: names.iter().map(String::as_str).zip(0..).collect() }
    }

    pub fn ask(&self, text: &str, stored: Stored) -> Outcome {
        match self.known.resolve(Cell { text, stored }, self.meaning) {
            Ok(name) if name.is_empty() => Outcome::Missing,
            Ok(name) => self.numbers.get(&*name).map_or(Outcome::Unseen, |&level| Outcome::Level(level)),
            Err(_) => Outcome::Unsure,
        }
    }
}

/// The spellings, by what they are compared with, in the order in which they are tried.
#[derive(Default)]
pub(super) struct Spellings<'a> {
    /// Text as it is stored, where the others would not give the right outcome.
    pub exact: IndexMap<String, Outcome>,
    pub trimmed: IndexMap<String, Outcome>,
    pub lower: IndexMap<String, Outcome>,
    /// By the bits of the number.
    pub numbers: IndexMap<u64, Outcome>,
    /// The size of the largest level that is a number.
    pub largest_number: Option<f64>,
    /// The levels that are written as times.
    pub times: Vec<&'a str>,
    /// Whether some level is a number such as 20240331.
    pub has_yyyymmdd: bool,
}

impl<'a> Spellings<'a> {
    pub fn of(probe: &Probe<'a>, role: Role) -> Result<Self> {
        let mut spellings = Self::default();
        for (word, digit) in [("false", 0f64), ("true", 1.0)] {
            if probe.ask(word, TEXT) != Outcome::Unseen {
                spellings.lower.insert(word.into(), probe.ask(word, Stored::Boolean));
                spellings.numbers.insert(digit.to_bits(), probe.ask(&digit.to_string(), Stored::Exact));
            }
        }
        let meaning = probe.meaning;
        for &number in meaning.missing_numbers.iter().filter(|number| number.is_finite()) {
            spellings.numbers.insert((number + 0.0).to_bits(), Outcome::Missing);
        }
        for &time in &meaning.missing_times {
            spellings.add_day(time, probe);
        }

        // The texts that are looked up as such, and those that are looked up by their value.
        let mut texts = Vec::from_iter(meaning.missing_words.iter().map(String::as_str).chain(["", MISSING_LEVEL]));
        let mut values = Vec::new();
        for name in probe.names {
            let trimmed = trim_text(name);
            match probe.known.value_of(name) {
                Value::Boolean(truth) => values.push((name, probe.ask(&truth.to_string(), Stored::Boolean))),
                Value::Number(number) => match spellings.add_number(number, trimmed, probe) {
                    Some(outcome) => values.push((name, outcome)),
                    None => texts.push(name),
                },
                Value::Time(_) if role == Role::Category && name.contains(':') => {
                    return Err(Error::input(
                        "portable SQL cannot match a timestamp as a level; export CSV, or fit without it",
                    ));
                }
                Value::Time(time) => {
                    if let Some(time) = time {
                        spellings.add_day(time, probe);
                    }
                    spellings.times.push(trimmed);
                    texts.push(name);
                }
                Value::Word => texts.push(name),
            }
        }
        for (name, by_value) in values {
            let is_trimmed_alike = name.trim_matches(|c| PADDING.contains(c)) == trim_text(name);
            spellings.add_exact(name, is_trimmed_alike.then_some(by_value), probe);
        }
        for text in texts {
            Dialect::check_text(text)?;
            let forms =
                [text, trim_text(text)].map(|text| [text.to_owned(), text.nfc().collect(), text.nfd().collect()]);
            for form in IndexSet::<&String>::from_iter(forms.iter().flatten()) {
                spellings.add_text(form, probe);
            }
        }
        Ok(spellings)
    }

    /// Lists `text` as it is, unless the other lists give its outcome, which is `listed`.
    fn add_exact(&mut self, text: &str, listed: Option<Outcome>, probe: &Probe) {
        let outcome = probe.ask(text, TEXT);
        if listed != Some(outcome) {
            self.exact.insert(text.to_owned(), outcome);
        }
    }

    fn add_text(&mut self, text: &str, probe: &Probe) {
        let trimmed = text.trim_matches(|c| PADDING.contains(c));
        // Whether `predict` takes other white space or quotes off a value depends on the padding around them.
        if trimmed.trim() != trimmed || (trimmed.starts_with('"') && trimmed.ends_with('"')) {
            return self.add_exact(text, None, probe);
        }
        // Padding that no level has keeps the answer from being that of an exact match.
        let padded = || probe.ask(&format!("\t {trimmed}\t "), TEXT);
        let listed = *self.trimmed.entry(trimmed.to_owned()).or_insert_with(padded);
        self.add_exact(text, Some(listed), probe);
    }

    /// Lists a time as a date, as a midnight and as a number, if it is the start of a day.
    fn add_day(&mut self, time: f64, probe: &Probe) {
        let Some(digits) = time::to_yyyymmdd(time) else { return };
        let date = time::iso(time);
        let outcome = probe.ask(&date, Stored::Time);
        for midnight in MIDNIGHTS {
            self.trimmed.insert(format!("{date}{midnight}"), outcome);
        }
        self.numbers.insert(digits.to_bits(), probe.ask(&digits.to_string(), Stored::Exact));
    }

    /// Lists a level by its number, and returns what that comes to. A long id is left to be listed by its digits.
    fn add_number(&mut self, number: f64, trimmed: &str, probe: &Probe) -> Option<Outcome> {
        self.largest_number = Some(self.largest_number.unwrap_or(0.0).max(number.abs()));
        let is_long_id = number.abs() >= EXACT_IN_DOUBLE
            && trimmed.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        if is_long_id {
            // It may have been a float, which several ids round to.
            if trimmed == number.to_string() {
                self.numbers.insert(number.to_bits(), Outcome::Unsure);
            }
            return None;
        }
        for alike in std::iter::once(number).chain(widened_from_single(number)) {
            self.numbers.insert(alike.to_bits(), probe.ask(&alike.to_string(), Stored::Double));
        }
        if let Some(day) = time::from_yyyymmdd(number) {
            self.has_yyyymmdd = true;
            self.add_day(day, probe);
        }
        Some(self.numbers[&number.to_bits()])
    }
}
