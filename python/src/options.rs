//! An estimator's keywords as the library's options.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString};
use ridge_stream::options::{Bounds, Hashed, L1, PenaltyFactor, Rename, parse};
use ridge_stream::{Lambda, Options};

use crate::errors::bad_option;

pub type Keywords<'py> = Bound<'py, PyDict>;

/// The options that `keywords` give. One that is None keeps its default.
pub fn options(keywords: &Keywords) -> PyResult<Options> {
    let mut options = Options::default();
    for (keyword, value) in keywords.iter() {
        if !value.is_none() {
            set(&mut options, &Given { keyword: &keyword.extract::<String>()?, value })?;
        }
    }
    Ok(options)
}

fn set(options: &mut Options, given: &Given) -> PyResult<()> {
    let Options { columns, penalty, folding, solving, window, retraining, reading, resources, .. } = options;
    match given.keyword {
        "fit_intercept" => penalty.no_intercept = !given.value.is_truthy()?,
        "standardize" => penalty.no_standardize = !given.value.is_truthy()?,
        // False leaves any other option off, as None does.
        _ if given.as_bool() == Some(false) => {}

        "target" => columns.target = given.at_least_one(Given::text)?,
        "classes" => columns.classes = given.switch()?,
        "by" => columns.by = given.each(Given::text)?,
        "formula" => columns.formula = Some(given.text()?),
        "like" => columns.like = Some(given.path()?),
        "features" => columns.features = given.at_least_one(Given::text)?,
        "exclude" => columns.exclude = given.each(Given::text)?,
        "weight" => columns.weight = Some(given.text()?),
        "offset" => columns.offset = Some(given.text()?),
        "categorical" => columns.categorical = given.each(Given::text)?,
        "hash" => columns.hash = given.by_column(|column, value| Ok(Hashed { column, buckets: value.whole()? }))?,
        "max_levels" => columns.max_levels = Some(given.whole()?),
        "missing" => columns.missing = Some(given.parsed(parse::choice)?),
        "degree" => columns.degree = Some(given.whole()?),
        "interactions" => columns.interactions = given.switch()?,
        "time_zone" => columns.time_zone = Some(given.parsed(parse::zone_name)?),

        "loss" => penalty.loss = Some(given.parsed(str::parse)?),
        "alpha" => penalty.lambda = Some(given.number_or_word(Lambda::Fixed)?),
        "alpha_grid" => penalty.lambda_grid = Some(given.at_least_one(Given::numbers)?.concat()),
        "df" => penalty.df = Some(given.number()?),
        "max_norm" => penalty.max_norm = Some(given.number()?),
        "l1" => penalty.l1 = Some(given.number_or_word(L1::Fixed)?),
        "penalty_factor" => penalty.penalty_factor = given.by_column(penalty_factor)?,
        "bounds" => penalty.bounds = given.by_column(bounds)?,
        "frequency_weights" => penalty.frequency_weights = given.switch()?,
        "posterior" => penalty.posterior = given.switch()?,
        "robust" => penalty.robust = given.switch()?,
        "cluster" => penalty.cluster = given.each(Given::text)?,

        "folds" => folding.folds = Some(given.whole()?),
        "fold_column" => folding.fold_column = Some(given.text()?),
        "seed" => folding.seed = Some(given.whole()?),
        "precise" => folding.precise = given.switch()?,

        "solver" => solving.solver = Some(given.parsed(parse::choice)?),
        "precision" => solving.precision = Some(given.parsed(parse::choice)?),
        "tolerance" => solving.tolerance = Some(given.number()?),
        "max_passes" => solving.max_passes = Some(given.whole()?),
        "min_group_rows" => solving.min_group_rows = Some(given.whole()?),
        "temp_dir" => solving.temp_dir = Some(given.path()?),

        "time_column" => window.time_column = Some(given.text()?),
        "since" => window.since = Some(given.parsed(parse::instant)?),
        "until" => window.until = Some(given.parsed(parse::instant)?),
        "half_life" => window.half_life = Some(given.parsed(parse::span)?),
        "backtest" => window.backtest = Some(given.parsed(parse::period_span)?),
        "state" => retraining.state = Some(given.path()?),
        "validate" => retraining.validate = given.at_least_one(|path| Ok(path.path()?.display().to_string()))?,
        "max_regression" => retraining.max_regression = Some(given.number()?),
        "force" => retraining.force = given.switch()?,

        "target_file" => reading.target_file = Some(given.path()?),
        "delimiter" => reading.delimiter = Some(given.parsed(parse::delimiter)?),
        "decimal" => reading.decimal = Some(given.parsed(parse::choice)?),
        "date_order" => reading.date_order = Some(given.parsed(parse::choice)?),
        "encoding" => reading.encoding = Some(given.parsed(str::parse)?),
        "na_values" => reading.na_values = given.each(Given::words)?.concat(),
        "rename" => reading.rename = given.by_column(rename)?,
        "instance_credentials" => reading.instance_credentials = given.switch()?,

        "threads" => resources.threads = Some(given.whole()?),
        "memory" => resources.memory = Some(given.parsed(parse::size)?),
        _ => return Err(given.refused("is not a keyword of ridge-stream; drop it")),
    }
    Ok(())
}

fn penalty_factor(columns: String, given: &Given) -> PyResult<PenaltyFactor> {
    Ok(PenaltyFactor { columns, factor: given.number()? })
}

/// A pair, of which None is an open side, or text such as "0:1".
fn bounds(columns: String, given: &Given) -> PyResult<Bounds> {
    if given.is_text() {
        return given.parsed(|sides| format!("{columns}={sides}").parse());
    }
    let sides = given.each(|side| if side.value.is_none() { Ok(None) } else { side.number().map(Some) })?;
    let [low, high] = sides[..] else { return Err(given.invalid("give two bounds, of which either may be None")) };
    Ok(Bounds { columns, low: low.unwrap_or(f64::NEG_INFINITY), high: high.unwrap_or(f64::INFINITY) })
}

fn rename(old: String, given: &Given) -> PyResult<Rename> {
    let rename = Rename { old: old.trim().to_owned(), new: given.text()?.trim().to_owned() };
    if rename.old.is_empty() || rename.new.is_empty() {
        return Err(given.invalid("give a column's name in the files, and the name to read it as"));
    }
    Ok(rename)
}

/// A keyword's value, or one item of it.
struct Given<'a, 'py> {
    keyword: &'a str,
    value: Bound<'py, PyAny>,
}

impl<'py> Given<'_, 'py> {
    fn refused(&self, why: &str) -> PyErr {
        bad_option(self.keyword, format!("{} {why}", self.keyword))
    }

    fn invalid(&self, advice: impl Display) -> PyErr {
        bad_option(self.keyword, format!("invalid value '{}' for {}: {advice}", self.value, self.keyword))
    }

    fn item(&self, value: Bound<'py, PyAny>) -> Self {
        Self { keyword: self.keyword, value }
    }

    fn as_bool(&self) -> Option<bool> {
        self.value.extract().ok()
    }

    fn is_text(&self) -> bool {
        self.value.is_instance_of::<PyString>()
    }

    fn is_list(&self) -> bool {
        !self.is_text() && self.value.try_iter().is_ok()
    }

    fn check_single(&self) -> PyResult<()> {
        if self.is_list() {
            return Err(self.refused("takes one value, not a list"));
        }
        if self.as_bool().is_some() {
            return Err(self.invalid("give a value, not True or False"));
        }
        Ok(())
    }

    fn switch(&self) -> PyResult<bool> {
        self.as_bool().ok_or_else(|| self.invalid("give True or False"))
    }

    /// A column may be named by a number, and a time by a `date`, so any single value has a text.
    fn text(&self) -> PyResult<String> {
        self.check_single()?;
        self.value.str()?.extract()
    }

    fn words(&self) -> PyResult<Vec<String>> {
        Ok(self.text()?.split(',').map(str::to_owned).collect())
    }

    fn path(&self) -> PyResult<PathBuf> {
        match self.value.extract::<PathBuf>() {
            Ok(path) if !path.as_os_str().is_empty() => Ok(path),
            _ => Err(self.invalid("give a path")),
        }
    }

    fn parsed<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> PyResult<T> {
        parse(&self.text()?).map_err(|advice| self.invalid(advice))
    }

    fn number(&self) -> PyResult<f64> {
        self.check_single()?;
        let number = if self.is_text() { self.text()?.parse().ok() } else { self.value.extract::<f64>().ok() };
        number.ok_or_else(|| self.invalid("give a number"))
    }

    /// One number, or text such as "0.1,1,10".
    fn numbers(&self) -> PyResult<Vec<f64>> {
        if self.is_text() {
            return self.parsed(|text| text.split(',').map(str::parse::<f64>).collect::<Result<Vec<_>, _>>());
        }
        Ok(vec![self.number()?])
    }

    fn number_or_word<T: FromStr<Err: Display>>(&self, of_number: fn(f64) -> T) -> PyResult<T> {
        if self.is_text() { self.parsed(str::parse) } else { self.number().map(of_number) }
    }

    fn whole<T: TryFrom<u64>>(&self) -> PyResult<T> {
        self.check_single()?;
        let number = if self.is_text() { self.text()?.parse().ok() } else { self.value.extract::<u64>().ok() };
        let number: u64 = number.ok_or_else(|| self.invalid("give a whole number that is not negative"))?;
        T::try_from(number).map_err(|_| self.invalid("give a smaller number"))
    }

    /// Reads each item of a list. A single value stands for a list of one.
    fn each<T>(&self, read: impl Fn(&Self) -> PyResult<T>) -> PyResult<Vec<T>> {
        if self.value.cast::<PyMapping>().is_ok() {
            return Err(self.refused("takes a list, not a mapping"));
        }
        if !self.is_list() {
            return Ok(vec![read(self)?]);
        }
        self.value.try_iter()?.map(|item| read(&self.item(item?))).collect()
    }

    /// As `each`, where the library would take an empty list for the default.
    fn at_least_one<T>(&self, read: impl Fn(&Self) -> PyResult<T>) -> PyResult<Vec<T>> {
        let items = self.each(read)?;
        if items.is_empty() {
            return Err(self.refused("is empty; give it a value, or None"));
        }
        Ok(items)
    }

    /// Reads a mapping from columns to values, or texts such as "price=0".
    fn by_column<T: FromStr<Err: Display>>(&self, read: impl Fn(String, &Self) -> PyResult<T>) -> PyResult<Vec<T>> {
        if self.value.cast::<PyMapping>().is_err() {
            return self.each(|item| item.parsed(str::parse));
        }
        let mut entries = Vec::new();
        for columns in self.value.try_iter()? {
            let columns = columns?;
            let value = self.item(self.value.get_item(&columns)?);
            entries.push(read(self.item(columns).text()?, &value)?);
        }
        Ok(entries)
    }
}
