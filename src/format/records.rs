//! The frozen forms of the plain records and enums that files hold.
//!
//! Each is written and read as it is listed here, and not as its own module declares it. So if the live type gains, loses or
//! renames a field or a variant, this no longer compiles, and if it only reorders them, no file changes. JSON goes by
//! these names, and postcard by this order.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::kernel::Double;
use crate::model::{
    BacktestPeriod, ColumnProfile, ColumnSurvey, Copies, ErrorQuantiles, GateRecord, Influence, Leading, Oddities,
    Profile, Provenance, ShareSurvey, Shares, Survey, Training, Variation,
};
use crate::moments::ShiftedSums;
use crate::runtime::time::{DateOrder, Digits, Frequency, ZonesSeen};
use crate::settings::{Decimal, Folds, KeyColumn, Loss, Missing, Solver, StdErrors, Transform};
use crate::solve::{Inference, PathPoint};
use crate::source::meaning::{Conventions, TimeNumbers};
use crate::tally::{
    Extent, Glance, GridInterval, LossSums, Losses, OddsHistogram, Skipped, Spread, Stretch, Stretches, Ties,
};
use crate::terms::SkippedColumn;

/// JSON has no infinity, and so has `null` in its place.
fn infinite_if_null<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::INFINITY))
}

/// A loss is stored as `--loss` takes it.
impl Serialize for Loss {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Loss {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Gives each live type that is named its `Serialize` and `Deserialize`, by serde's `remote` derive.
macro_rules! frozen {
    ($($(#[$attribute:meta])* $keyword:ident $live:ident $body:tt)*) => {$(
        const _: () = {
            type Record = $live;

            #[derive(Serialize, Deserialize)]
            #[serde(remote = "Record")]
            $(#[$attribute])*
            $keyword Frozen $body

            impl Serialize for $live {
                fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    Frozen::serialize(self, to)
                }
            }

            impl<'de> Deserialize<'de> for $live {
                fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    Frozen::deserialize(from)
                }
            }
        };
    )*};
}

// How the rows were read, and what was made of them.
frozen! {
    struct KeyColumn { name: String, is_text: bool }
    struct SkippedColumn { name: String, reason: String }
    struct Folds { count: u16, column: Option<String>, seed: u64 }

    #[serde(rename_all = "lowercase")]
    enum Missing { Mean, Drop, Error }
    #[serde(rename_all = "lowercase")]
    enum Transform { Log, Log1p, Sqrt }
    #[serde(rename_all = "lowercase")]
    enum Decimal { Point, Comma }
    #[serde(rename_all = "kebab-case")]
    enum DateOrder { DayFirst, MonthFirst }
    #[serde(rename_all = "snake_case")]
    enum TimeNumbers { Seconds, FewSeconds, Digits(Digits), Periods(Frequency) }
    #[serde(rename_all = "lowercase")]
    enum Digits { Yyyy, Yyyymm, Yyyymmdd, Yyyymmddhh, Yyyymmddhhmm, Yyyymmddhhmmss }
    #[serde(rename_all = "snake_case")]
    enum Frequency { Months { length: i64, first: i64 }, Seconds { length: f64, first: f64 }, BusinessDays }

    struct Conventions {
        na_values: Vec<String>,
        decimal: Option<Decimal>,
        date_order: Option<DateOrder>,
        date_orders: BTreeMap<String, DateOrder>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        time_numbers: BTreeMap<String, TimeNumbers>,
    }
}

// In `.moments` files and state entries.
frozen! {
    struct Double { high: f64, low: f64 }
    struct Skipped { missing_target: u64, missing_feature: u64, zero_weight: u64 }
    struct Glance { column: u32, rows: u32, distinct: u32, range: f64, counts_up: bool }
    struct GridInterval { column: usize, step: f64, number: i64 }
    struct Extent { rows: u64, least: f64, greatest: f64 }
    struct Stretch { start: f64, end: f64, rows: u64 }
    struct Stretches { gap: f64, list: Vec<Stretch> }
    struct ZonesSeen { has_none: bool, has_plain_offsets: bool, names: BTreeSet<String>, offsets: BTreeSet<i32> }
    struct ShiftedSums { rows: u64, origins: Vec<f64>, totals: Vec<f64>, products: Vec<f64> }
    struct OddsHistogram { bins: Vec<[f64; 3]> }
    struct Losses { sums: Vec<LossSums>, rows_dropped: Vec<u64>, odds: OddsHistogram, recalled_files: usize, staleness: f64 }
    struct LossSums {
        weight: f64,
        deviance: f64,
        deviance_at_last_scale: f64,
        reported: f64,
        log_loss: f64,
        working_squares: f64,
        pearson: f64,
        curvature: f64,
        bend: f64,
        fractions: f64,
        smoothing_gap: f64,
        below: f64,
        smoothed_below: f64,
        roots: f64,
        within: [f64; 9],
        baseline: [f64; 3],
    }
    struct Ties { values: u64, zeros: u64, least: (f64, u64), greatest: (f64, u64) }

    struct Spread {
        rows: u64,
        present: u64,
        mean: f64,
        squares: f64,
        /// Version 2 has none, so they are stored apart.
        #[serde(skip)]
        ties: Ties,
    }

    struct Survey { files: u64, columns: Vec<ColumnSurvey>, copies: Copies, oddities: Oddities }
    struct ColumnSurvey { variation: Variation, levels: u64, varying: ShareSurvey, present: ShareSurvey }
    struct ShareSurvey { range: Option<[f64; 2]>, spread: Spread }

    struct Copies {
        originals: IndexMap<u64, usize>,
        repeated: Vec<u64>,
        targets_by_columns: IndexMap<u64, u64>,
        has_fixed_columns: bool,
    }
}

// In a model's file, where a new field is optional.
frozen! {
    #[serde(rename_all = "kebab-case")]
    enum Solver { Auto, ClosedForm, Dual, Gradient }

    struct Provenance { version: String, options: IndexMap<String, serde_json::Value> }
    struct Influence { name: String, spread: f64 }
    struct Leading { feature: usize, spread: f64, path: Vec<f64> }
    struct Oddities { files_dropped: u64, most_constant_groups: u64 }
    struct Shares { files: u64, least: f64, mean: f64, spread: f64 }

    struct BacktestPeriod {
        start: String,
        target: String,
        rows: u64,
        rmse: f64,
        baseline_rmse: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        coverage: Option<f64>,
    }

    struct ErrorQuantiles {
        levels: Vec<f64>,
        knots: Vec<f64>,
        centres: Vec<f64>,
        below: Vec<Vec<f64>>,
        above: Vec<Vec<f64>>,
        usual_variance: f64,
    }

    #[serde(rename_all = "lowercase")]
    enum StdErrors { Iid, Robust, Clustered }

    struct Inference {
        method: StdErrors,
        #[serde(deserialize_with = "infinite_if_null")]
        freedom: f64,
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        clusters: IndexMap<String, u64>,
        penalised: bool,
    }

    struct PathPoint {
        lambda: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        l1: Option<f64>,
        score: f64,
    }

    struct Training {
        rows_skipped: Skipped,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        singletons: Option<u64>,
        columns_skipped: Vec<SkippedColumn>,
        rank: Option<usize>,
        spectrum: Vec<(usize, f64)>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        options: Vec<(String, String)>,
    }

    struct Profile {
        files: u64,
        columns: Vec<ColumnProfile>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        copies: Vec<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        latest: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        oddities: Option<Oddities>,
    }

    struct ColumnProfile {
        name: String,
        centre: f64,
        spread: f64,
        missing: f64,
        #[serde(flatten)]
        among_files: Variation,
        has_own_levels: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        varying: Option<Shares>,
        #[serde(skip_serializing_if = "Option::is_none")]
        present: Option<Shares>,
        #[serde(skip_serializing_if = "Option::is_none")]
        commonest: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limits: Option<[f64; 2]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        range: Option<[f64; 2]>,
    }

    struct Variation {
        centres: Option<[f64; 2]>,
        spreads: Option<[f64; 2]>,
        most_missing: f64,
        lacking: u64,
        constant: u64,
    }

    struct GateRecord {
        rows: u64,
        files: u64,
        best_rmse: IndexMap<String, f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        threshold: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        best_accuracy: Option<f64>,
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        best_auc: IndexMap<String, f64>,
        #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
        best_by_group: IndexMap<String, IndexMap<String, f64>>,
        accepted: Vec<String>,
        was_forced: bool,
        renamed: Vec<String>,
        excluded: Vec<String>,
    }
}
