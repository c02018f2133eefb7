//! Holds the rows that are scored against the model's profile, by the rules of the quality gate. Only gross shifts are kept.

use ndarray::ArrayView2;

use super::Model;
use super::drift::Shift;
use super::drift_rules::{Finding, NEARLY_ALL, ShiftKind, Usual};
use super::observed::{FEWEST_VALUES, Observed};
use super::profile::ColumnProfile;
use crate::tally::Spread;
use crate::terms::Role;

const MOST_SHIFTS: usize = 500;
/// What rows in memory are called, as they are in no file.
const GIVEN_ROWS: &str = "the given rows";
/// Of a matrix of at least this many rows, one row in that many is looked at, but no fewer and no more than those.
const FEWEST_MATRIX_ROWS: usize = 500;
const ONE_ROW_IN: usize = 256;
const MATRIX_ROWS_SEEN: (usize, usize) = (48, 1024);
/// Those few only raise a suspicion, which up to this many must bear out.
const ROWS_THAT_CONFIRM: usize = 16_384;

#[derive(Default)]
pub(super) struct Lookout {
    /// Of the file that is being read: its rows, the spread of each target and then of each column, and each column's unseen levels.
    rows: u64,
    spreads: Vec<Spread>,
    unseen: Vec<u64>,
    pub shifts: Vec<Shift>,
}

impl Model {
    /// The gross shifts of a matrix that holds its columns.
    pub(super) fn shifts_of_matrix<T: Copy + Into<f64>>(&self, x: ArrayView2<T>) -> Vec<Shift> {
        if x.nrows() < FEWEST_MATRIX_ROWS {
            return Vec::new();
        }
        let in_sample = |count: usize| {
            let rows = Vec::from_iter((0..count).map(|row| row * x.nrows() / count));
            let mut lookout = Lookout::default();
            let mut values = Vec::new();
            for (column, _) in x.columns().into_iter().zip(0..crate::terms::PROFILED) {
                values.clear();
                values.extend(rows.iter().map(|&row| column[row].into()));
                let mut spread = Spread::default();
                spread.add(&values);
                lookout.spreads.push(spread);
            }
            lookout.close_file(self, &[], None);
            lookout.shifts
        };
        let suspected = in_sample((x.nrows() / ONE_ROW_IN).clamp(MATRIX_ROWS_SEEN.0, MATRIX_ROWS_SEEN.1));
        if suspected.is_empty() { suspected } else { in_sample(x.nrows().min(ROWS_THAT_CONFIRM)) }
    }
}

impl Lookout {
    /// Takes some more `rows` of the file, with their `spreads`.
    pub fn add(&mut self, rows: u64, spreads: &[Spread]) {
        self.rows += rows;
        self.spreads.resize(self.spreads.len().max(spreads.len()), Spread::default());
        self.spreads.iter_mut().zip(spreads).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// Takes some of its rows that have an unseen level in a column.
    pub fn add_unseen(&mut self, column: usize, rows: u64) {
        self.unseen.resize(self.unseen.len().max(column + 1), 0);
        self.unseen[column] += rows;
    }

    /// Judges the file, which was read with these `targets`, and forgets it.
    pub fn close_file(&mut self, model: &Model, targets: &[String], file: Option<&str>) {
        let Self { rows, spreads, unseen, mut shifts } = std::mem::take(self);
        let Some(whole) = &model.profile else { return };
        let mut note = |column: &str, finding: Option<Finding>| {
            if let Some(finding) = finding.filter(|finding| finding.is_gross && shifts.len() < MOST_SHIFTS) {
                shifts.push(Shift::new(file.unwrap_or(GIVEN_ROWS), column, finding, &finding.describe(true)));
            }
        };
        let of_number = |profile: &ColumnProfile, role: Role, spread: Option<&Spread>| {
            let usual = Usual { profile, files: whole.files, varying: profile.varying, levels: None };
            let judge = |spread: Spread| usual.judge(&Observed::new(&profile.name, role, spread));
            let finding = judge(*spread?)?;
            // One wild value is no change of unit, and is counted among the far ones.
            let is_of_one_value = matches!(finding.kind, ShiftKind::Centre | ShiftKind::Spread)
                && judge(spread?.less_its_extreme()).is_none_or(|without| !without.is_gross);
            (!is_of_one_value).then_some(finding)
        };
        if model.label().is_none() {
            for (place, name) in targets.iter().enumerate() {
                note(name, whole.column(name).and_then(|usual| of_number(usual, Role::Number, spreads.get(place))));
            }
        }
        for (place, (column, profile)) in model.terms.columns.iter().zip(model.profiles()).enumerate() {
            let Some(profile) = profile else { continue };
            if !column.role.has_levels() {
                // Rows to be scored are often those of one day.
                if column.role != Role::Time {
                    note(&column.name, of_number(profile, column.role, spreads.get(targets.len() + place)));
                }
            } else if rows >= FEWEST_VALUES && !profile.has_own_levels {
                let found = unseen.get(place).map_or(0.0, |&unseen| unseen as f64 / rows as f64);
                let finding = Finding { kind: ShiftKind::NewLevels, found, usual: 0.0, is_gross: found > NEARLY_ALL };
                note(&column.name, Some(finding));
            }
        }
        self.shifts = shifts;
    }
}
