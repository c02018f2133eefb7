//! A categorical column in SQL. Which level a value is comes from [`KnownLevels`], which is asked about each spelling
//! that the SQL can tell apart. Where the SQL cannot be sure of the answer, it fails.

use indexmap::IndexMap;

use super::dialect::{Dialect, literal};
use super::query::Query;
use crate::model::Model;
use crate::runtime::error::{Error, Result};
use crate::runtime::time;
use crate::settings::Decimal;
use crate::source::meaning::numbers::trim_text;
use crate::source::meaning::{
    Cell, EXACT_IN_DOUBLE, EXACT_IN_SINGLE, Holder, KnownLevels, MISSING_LEVEL, Meaning, Stored, Value,
    widened_from_single,
};
use crate::terms::{Factor, Role};

const TEXT: Stored = Stored::Text(Holder::Typed);

/// What a value comes to.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// The level with this number.
    Level(usize),
    Missing,
    Unseen,
    Unsure,
}

/// The cases of one column, each list in the order in which it is tried.
pub struct Levels<'a> {
    pub names: &'a [String],
    /// Pairs of a condition and its outcome.
    first: Vec<(String, Outcome)>,
    /// An expression, and the literals that it is compared with.
    lookups: Vec<(String, IndexMap<String, Outcome>)>,
    last: Vec<(String, Outcome)>,
    failure: String,
}

/// Asks the model what some value would be.
struct Probe<'a> {
    known: KnownLevels<'a>,
    meaning: &'a Meaning,
    numbers: std::collections::HashMap<&'a str, usize>,
}

impl Probe<'_> {
    fn ask(&self, text: &str, stored: Stored) -> Outcome {
        match self.known.resolve(Cell { text, stored }, self.meaning) {
            Ok(name) if name.is_empty() => Outcome::Missing,
            Ok(name) => self.numbers.get(&*name).map_or(Outcome::Unseen, |&level| Outcome::Level(level)),
            Err(_) => Outcome::Unsure,
        }
    }
}

/// The spellings of a column's levels, by what they are compared with.
#[derive(Default)]
struct Spellings<'a> {
    /// The levels that only their exact text gives.
    exact: Vec<(&'a str, usize)>,
    trimmed: IndexMap<String, Outcome>,
    lower: IndexMap<String, Outcome>,
    /// By the bits of the number.
    numbers: IndexMap<u64, Outcome>,
    has_words: bool,
    has_dates: bool,
    /// The size of the largest level that is a number.
    largest_number: Option<f64>,
}

impl<'a> Spellings<'a> {
    fn of(names: &'a [String], role: Role, probe: &Probe) -> Result<Self> {
        let mut spellings = Self::default();
        for (level, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            Dialect::check_text(name)?;
            let trimmed = trim_text(name);
            let by_value = match probe.known.value_of(name) {
                Value::Boolean(truth) => probe.ask(&truth.to_string(), Stored::Boolean),
                Value::Number(number) => spellings.add_number(number, trimmed, probe),
                Value::Time(_) if role == Role::Category && name.contains(':') => {
                    return Err(Error::input(
                        "portable SQL cannot match a timestamp as a level; export CSV, or fit without it",
                    ));
                }
                Value::Time(time) => {
                    spellings.has_dates = true;
                    time.into_iter().for_each(|time| spellings.add_day(time, probe));
                    spellings.add_text(trimmed, probe)
                }
                Value::Word => {
                    spellings.has_words = true;
                    spellings.add_text(trimmed, probe)
                }
            };
            if by_value != Outcome::Level(level) {
                spellings.exact.push((name, level));
            }
        }
        for (word, digit) in [("false", 0f64), ("true", 1.0)] {
            let outcome = probe.ask(word, TEXT);
            if outcome != Outcome::Unseen {
                spellings.lower.insert(word.into(), probe.ask(word, Stored::Boolean));
                spellings.numbers.insert(digit.to_bits(), probe.ask(&digit.to_string(), Stored::Exact));
            }
        }
        Ok(spellings)
    }

    /// Adds a level's text. Padding that no level has keeps the answer from being that of an exact match.
    fn add_text(&mut self, trimmed: &str, probe: &Probe) -> Outcome {
        let outcome = probe.ask(&format!("\t {trimmed}\t "), TEXT);
        self.trimmed.insert(trimmed.to_owned(), outcome);
        outcome
    }

    fn add_day(&mut self, time: f64, probe: &Probe) {
        let Some(digits) = time::to_yyyymmdd(time) else { return };
        let midnight = time::text(time);
        let outcome = probe.ask(&midnight, Stored::Time);
        self.trimmed.insert(midnight.trim_end_matches(" 00:00:00").to_owned(), outcome);
        self.trimmed.insert(midnight, outcome);
        self.numbers.insert(digits.to_bits(), probe.ask(&digits.to_string(), Stored::Exact));
    }

    fn add_number(&mut self, number: f64, trimmed: &str, probe: &Probe) -> Outcome {
        self.largest_number = Some(self.largest_number.unwrap_or(0.0).max(number.abs()));
        let is_long_id = number.abs() >= EXACT_IN_DOUBLE
            && trimmed.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        if is_long_id {
            return self.add_text(trimmed, probe);
        }
        for alike in std::iter::once(number).chain(widened_from_single(number)) {
            self.numbers.insert(alike.to_bits(), probe.ask(&alike.to_string(), Stored::Double));
        }
        time::from_yyyymmdd(number).into_iter().for_each(|day| self.add_day(day, probe));
        self.numbers[&number.to_bits()]
    }
}

impl<'a> Levels<'a> {
    /// Adds to `query` what the cases need to know of each row.
    pub fn new(model: &'a Model, factor: &Factor, meaning: &Meaning, query: &mut Query) -> Result<Self> {
        let column = &model.terms[factor.column()];
        Self::of_column(
            &column.name,
            column.role,
            model.level_names(factor),
            model.known_levels(factor),
            meaning,
            query,
        )
    }

    /// The same for the column `name`, whose levels are `names`.
    pub fn of_column(
        name: &str,
        role: Role,
        names: &'a [String],
        known: KnownLevels,
        meaning: &Meaning,
        query: &mut Query,
    ) -> Result<Self> {
        let numbers = names.iter().map(String::as_str).zip(0..).collect();
        let probe = Probe { known, meaning, numbers };
        let spellings = Spellings::of(names, role, &probe).map_err(|error| error.in_column(name))?;
        let dialect = query.dialect;
        let source = query.column(name)?;
        let text = query.select(dialect.to_text(&source)).to_string();
        let bare = dialect.trim(&dialect.to_text(&source));
        let trimmed = query.select(bare.clone()).to_string();
        let is_text = query.select(dialect.is_text(&source)).to_string();
        let needs_number =
            spellings.largest_number.is_some() || !spellings.numbers.is_empty() || !meaning.missing_numbers.is_empty();
        let number = needs_number.then(|| {
            let has_comma = meaning.decimal() == Some(Decimal::Comma);
            let spelled = if has_comma { format!("REPLACE({bare}, ',', '.')") } else { bare };
            let stored = dialect.stored_number(&source);
            query
                .select(format!(
                    "CASE WHEN ABS({stored}) < 1e308 THEN {stored} ELSE {} END",
                    dialect.number_in(&spelled)
                ))
                .to_string()
        });

        let mut first = vec![(format!("{text} IS NULL"), Outcome::Missing)];
        first.extend(query.is_declared_word(&trimmed, meaning)?.map(|condition| (condition, Outcome::Missing)));
        let declared_number = number.as_ref().and_then(|number| Query::is_declared_number(number, meaning));
        first.extend(declared_number.map(|condition| (condition, Outcome::Missing)));
        for &(name, level) in &spellings.exact {
            first.push((format!("{is_text} AND {text} = {}", dialect.string(name)), Outcome::Level(level)));
        }
        let mut last = vec![(format!("{trimmed} IN ('', '{MISSING_LEVEL}')"), Outcome::Missing)];
        if probe.ask("\tN/A\t", TEXT) != Outcome::Unseen && probe.ask("\t<NA>\t", TEXT) != Outcome::Unseen {
            last.push((query.is_missing_word(&trimmed), Outcome::Missing));
        }
        if let (Some(number), Some(largest)) = (&number, spellings.largest_number) {
            // A float this large may have been rounded from any of several ids.
            if let Some(is_single) = dialect.is_single(&source).filter(|_| largest >= EXACT_IN_SINGLE) {
                let is_single = query.select(is_single);
                first.push((format!("{is_single} AND ABS({number}) >= {}", literal(EXACT_IN_SINGLE)), Outcome::Unsure));
            }
            if largest >= EXACT_IN_DOUBLE {
                let is_float = format!("({trimmed} LIKE '%.%' OR LOWER({trimmed}) LIKE '%e%')");
                last.push((format!("ABS({number}) >= {} AND {is_float}", literal(EXACT_IN_DOUBLE)), Outcome::Unsure));
            }
            last.push((format!("{number} IS NOT NULL"), Outcome::Unseen));
            if role == Role::Category {
                let without_commas = dialect.number_in(&format!("REPLACE({trimmed}, ',', '')"));
                last.push((format!("{without_commas} IS NOT NULL"), Outcome::Unsure));
            }
        }
        if spellings.has_dates {
            last.push((format!("{trimmed} LIKE '____-__-__'"), Outcome::Unseen));
        }
        let may_be_other_date = spellings.has_dates && !spellings.has_words;
        last.extend((!may_be_other_date).then_some((is_text, Outcome::Unseen)));

        let strings = |cases: IndexMap<String, Outcome>| -> IndexMap<String, Outcome> {
            cases.into_iter().map(|(text, outcome)| (dialect.string(&text), outcome)).collect()
        };
        let mut lookups = vec![
            (trimmed.clone(), strings(spellings.trimmed)),
            (format!("LOWER({trimmed})"), strings(spellings.lower)),
        ];
        let numbers = spellings.numbers.into_iter().map(|(bits, outcome)| (literal(f64::from_bits(bits)), outcome));
        lookups.extend(number.map(|number| (number, numbers.collect())));
        lookups.retain(|(_, cases)| !cases.is_empty());
        let failure = dialect.fail(&format!("cannot tell which level of {name} this is"), &text);
        Ok(Self { names, first, lookups, last, failure })
    }

    /// The column's contribution to a prediction, given a coefficient for each of its levels.
    pub fn effect(&self, coefficients: &[f64]) -> String {
        let missing = self.names.iter().position(String::is_empty).map_or(0.0, |level| coefficients[level]);
        let value_of = |outcome: Outcome| match outcome {
            Outcome::Level(level) => literal(coefficients[level]),
            Outcome::Missing => literal(missing),
            Outcome::Unseen => literal(0.0),
            Outcome::Unsure => self.failure.clone(),
        };
        self.cases(value_of)
    }

    /// The number of each row's level, from 1. It is 0 for an unseen one.
    pub fn number(&self) -> String {
        self.effect(&Vec::from_iter((1..=self.names.len()).map(|number| number as f64)))
    }

    /// 1 where the value is missing, and else 0.
    pub fn is_missing(&self) -> String {
        self.cases(|outcome| literal(f64::from(outcome == Outcome::Missing)))
    }

    fn cases(&self, value_of: impl Fn(Outcome) -> String) -> String {
        let case = |(when, outcome): (&String, &Outcome)| format!("\n      WHEN {when} THEN {}", value_of(*outcome));
        let conditions =
            |cases: &[(String, Outcome)]| String::from_iter(cases.iter().map(|(when, outcome)| case((when, outcome))));
        let mut sql = format!("CASE{}", conditions(&self.first));
        for (expression, cases) in &self.lookups {
            sql += &format!("\n      ELSE CASE {expression}{}", String::from_iter(cases.iter().map(case)));
        }
        sql += &format!("\n      ELSE CASE{}\n      ELSE {}", conditions(&self.last), value_of(Outcome::Unsure));
        sql + &" END".repeat(self.lookups.len() + 2)
    }
}
