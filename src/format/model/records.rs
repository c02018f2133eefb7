//! The plain records in a model's file. Each field is a key, so none is renamed, and a new one is optional.

use indexmap::IndexMap;

use super::frozen::{Frozen, frozen};
use crate::model::{
    BacktestPeriod, ColumnProfile, GateRecord, Influence, Leading, Oddities, Profile, Shares, Training, Variation,
};
use crate::settings::KeyColumn;
use crate::solve::PathPoint;
use crate::tally::Skipped;
use crate::terms::SkippedColumn;

frozen! {
    struct StoredKey for KeyColumn { name: String, is_text: bool }
    struct StoredSkipped for Skipped { missing_target: u64, missing_feature: u64, zero_weight: u64 }
    struct StoredSkippedColumn for SkippedColumn { name: String, reason: String }
    struct StoredInfluence for Influence { name: String, spread: f64 }
    struct StoredLeading for Leading { feature: usize, spread: f64, path: Vec<f64> }
    struct StoredPeriod for BacktestPeriod { start: String, target: String, rows: u64, rmse: f64, baseline_rmse: f64 }
    struct StoredOddities for Oddities { files_dropped: u64, most_constant_groups: u64 }
    struct StoredShares for Shares { files: u64, least: f64, mean: f64, spread: f64 }

    struct StoredPoint for PathPoint {
        lambda: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        l1: Option<f64>,
        score: f64,
    }

    struct StoredTraining for Training {
        rows_skipped: StoredSkipped,
        columns_skipped: Vec<StoredSkippedColumn>,
        rank: Option<usize>,
        spectrum: Vec<(usize, f64)>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        options: Vec<(String, String)>,
    }

    struct StoredProfile for Profile {
        files: u64,
        columns: Vec<StoredColumnProfile>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        copies: Vec<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        latest: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        oddities: Option<StoredOddities>,
    }

    struct StoredColumnProfile for ColumnProfile {
        name: String,
        centre: f64,
        spread: f64,
        missing: f64,
        #[serde(flatten)]
        among_files: StoredVariation,
        has_own_levels: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        varying: Option<StoredShares>,
        #[serde(skip_serializing_if = "Option::is_none")]
        present: Option<StoredShares>,
        #[serde(skip_serializing_if = "Option::is_none")]
        commonest: Option<String>,
    }

    struct StoredVariation for Variation {
        centres: Option<[f64; 2]>,
        spreads: Option<[f64; 2]>,
        most_missing: f64,
        lacking: u64,
        constant: u64,
    }

    struct StoredGate for GateRecord {
        rows: u64,
        files: u64,
        best_rmse: IndexMap<String, f64>,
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
