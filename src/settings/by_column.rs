//! The options that give some columns a value of their own: a factor of the penalty, bounds, or another name.

use std::str::FromStr;

use crate::runtime::unicode::caseless;

/// Columns whose lambda is multiplied by a factor. It is parsed from `COLS=F`.
#[derive(Debug, Clone, PartialEq)]
pub struct PenaltyFactor {
    /// Names or `*` patterns, with commas between them.
    pub columns: String,
    /// The factor. With 0 the columns are not penalised.
    pub factor: f64,
}

/// Columns whose coefficients stay between two bounds. It is parsed from `COLS=LO:HI`.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    /// Names or `*` patterns, with commas between them.
    pub columns: String,
    /// The least coefficient, in the data's units. It may be minus infinity.
    pub low: f64,
    /// The greatest. It may be infinity.
    pub high: f64,
}

/// The bounds on one coefficient.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };
}

impl FromStr for PenaltyFactor {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give columns and a factor, such as price=0 or 'lag_*=10'";
        let (columns, factor) = text.rsplit_once('=').ok_or(FORM)?;
        Ok(Self { columns: columns.trim().to_owned(), factor: factor.trim().parse().map_err(|_| FORM)? })
    }
}

impl FromStr for Bounds {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give columns and two bounds, of which either may be empty, such as price=:0 or share=0:1";
        let (columns, bounds) = text.rsplit_once('=').ok_or(FORM)?;
        let (low, high) = bounds.split_once(':').ok_or(FORM)?;
        let side = |text: &str, open: f64| if text.is_empty() { Ok(open) } else { text.parse().map_err(|_| FORM) };
        Ok(Self {
            columns: columns.trim().to_owned(),
            low: side(low.trim(), f64::NEG_INFINITY)?,
            high: side(high.trim(), f64::INFINITY)?,
        })
    }
}

/// A column that is read under another name. It is parsed from `OLD=NEW`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rename {
    /// Its name in the files.
    pub old: String,
    /// The name that it is read as.
    pub new: String,
}

impl FromStr for Rename {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').map(|(old, new)| (old.trim(), new.trim())) {
            Some((old, new)) if !old.is_empty() && !new.is_empty() => Ok(Self { old: old.into(), new: new.into() }),
            _ => Err("give a column's name in the files and the name to read it as, such as amount=price"),
        }
    }
}

impl Rename {
    /// What `name` is read as. As everywhere, a name's letter case and Unicode form do not matter.
    pub(crate) fn apply<'a>(renames: &'a [Self], name: &'a str) -> &'a str {
        renames.iter().find(|rename| caseless(&rename.old) == caseless(name)).map_or(name, |rename| &rename.new)
    }
}
