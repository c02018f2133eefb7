//! What each column does to the prediction, and each two that act together.

use faer::Mat;
use serde::Serialize;
use statrs::statistics::Statistics;

use super::averaging::{Averager, Change, Scored, link_of};
use super::bands::{BandKind, margins};
use super::grid::{Grid, Points};
use super::sample::{Sample, rows_in};
use super::table::Table;
use super::variables::{Variable, variables};
use crate::model::{Model, Scoring};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::unicode::caseless;
use crate::runtime::words::listed;
use crate::runtime::workers::Workers;
use crate::settings::Link;
use crate::source::Input;

/// The most targets or classes that are shown, the columns that are weighed, and the crosses that are drawn.
const TARGETS: usize = 10;
const CLASSES: usize = 6;
const COLUMNS_WEIGHED: usize = 40;
const INTERACTIONS: usize = 4;
/// A cross is drawn if it moves the prediction by this share of what the most important column does.
const LEAST_INTERACTION: f64 = 0.03;
/// The nanoseconds that all the curves may take. They are averaged over fewer rows if need be, but over no fewer than that.
const WORK: f64 = 3e9;
const FEWEST_ROWS: usize = 500;
/// The rows that are made up, those by which a column is weighed, and those that a cross is averaged over.
const MADE_UP_ROWS: usize = 2000;
const WEIGHING_ROWS: usize = 2000;
const CROSS_ROWS: usize = 500;
/// The most points along a side of a heat map, and the most lines of a cross with levels.
const HEAT_POINTS: usize = 14;
const LINES: usize = 7;
/// Two numbers move together if their correlation is at least this, of either sign.
const CLOSE_CORRELATION: f64 = 0.9;

/// What a partial dependence is averaged over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Rows that were given.
    Rows {
        /// Those that were used. If they are not all, they are a random sample.
        used: u64,
        /// All of them.
        given: u64,
    },
    /// Rows that are made up from the model's summaries of each column.
    Summaries,
}

/// The mean prediction of one target, or of one class's probability or score, at each point.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// The name of the target or the class.
    pub name: String,
    /// The mean prediction of the rows as they are.
    pub mean: f64,
    /// The mean prediction at each point.
    pub values: Vec<f64>,
    /// The lower and the upper end of its 95% band. The probabilities of more than two classes have none.
    pub bounds: Vec<[f64; 2]>,
    /// Where the band comes from.
    pub band: BandKind,
}

/// The partial dependence on one column, or on the trend or one cycle of a time.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Dependence {
    /// Such as `price` or `weekday(day)`.
    pub name: String,
    /// The values that it was given.
    pub points: Points,
    /// The share of the rows in each of those levels, or in each of some equal bins from the first point to the last.
    pub shares: Vec<f64>,
    /// The levels that are not among the points, as they have fewer rows.
    pub levels_left_out: usize,
    /// One for each of the first ten targets, or for the second of two classes, or for each of the six largest of more.
    pub curves: Vec<Curve>,
    /// What they are averaged over.
    pub basis: Basis,
    /// The other numbers that move closely with it in the given rows. Rows in which it alone is changed may then be unlike any real ones.
    pub moves_with: Vec<String>,
}

pub struct ColumnEffect {
    pub name: String,
    /// For each output, by how much shuffling the column among the rows changes a prediction, on average.
    pub importance: Vec<f64>,
    /// It has none if it cannot be varied, or is not among the most important.
    pub parts: Vec<Dependence>,
}

/// The partial dependence on two variables. If only one has levels, that is the second.
pub struct Interaction {
    pub names: [String; 2],
    pub points: [Points; 2],
    /// For each output, and in that for each point of the second variable, the mean prediction at each point of the first.
    pub values: Vec<Vec<Vec<f64>>>,
    /// The same for whether any row lies there.
    pub has_rows: Vec<Vec<bool>>,
    /// For each output, whether the two act together enough to be drawn.
    pub is_strong: Vec<bool>,
}

pub struct Effects {
    /// The numbers of the targets or the classes that are shown.
    pub outputs: Vec<usize>,
    pub basis: Basis,
    pub columns: Vec<ColumnEffect>,
    pub interactions: Vec<Interaction>,
}

/// Rows with changed values may be ones that a formula refuses, as `log(a - b)` does. Nothing is then shown of them.
fn if_possible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Input => Ok(None),
        result => result.map(Some),
    }
}

/// The mean of each column of a matrix.
fn means(values: &Mat<f64>) -> Vec<f64> {
    values.col_iter().map(|column| column.sum() / values.nrows() as f64).collect()
}

fn mean_sizes(values: &Mat<f64>) -> Vec<f64> {
    values.col_iter().map(|column| column.norm_l1() / values.nrows() as f64).collect()
}

struct Study<'a> {
    averager: Averager<'a>,
    /// Each with its grid, unless it has just one value.
    variables: Vec<(Variable, Option<Grid>)>,
    /// The rows that were given, if any were.
    given: Option<u64>,
}

impl<'a> Study<'a> {
    fn new(model: &'a Model, variables: Vec<Variable>, sample: Option<Sample>, workers: &'a Workers) -> Result<Self> {
        let given = sample.as_ref().map(|sample| sample.seen);
        let mut table = match sample {
            Some(sample) => Table::of_sample(model.slots(), sample),
            None => {
                let row_bytes = size_of::<f64>() * (model.slots().all.len() + model.targets.len());
                Table::of_marginals(model, &variables, MADE_UP_ROWS.min(rows_in(workers.budget, row_bytes)))
            }
        };
        let grids =
            Vec::from_iter(variables.iter().map(|variable| Grid::new(model, variable, &mut table, given.is_some())));
        let averager = Averager::new(model, table, model.shown_outputs(), given.is_none(), workers)?;
        Ok(Self { averager, variables: variables.into_iter().zip(grids).collect(), given })
    }

    fn of_column<'b>(&'b self, column: &'b str) -> impl Iterator<Item = &'b (Variable, Option<Grid>)> + Clone {
        self.variables.iter().filter(move |(variable, _)| variable.column == column)
    }

    /// The rows over which the curves of these columns can be averaged in time.
    fn rows_for(&self, columns: &[&str]) -> usize {
        let cost = |(variable, grid): &(Variable, Option<Grid>)| {
            self.averager.cost(&[variable]) * grid.as_ref().map_or(0, |grid| grid.values.len()) as f64
        };
        let of_row: f64 = columns.iter().flat_map(|column| self.of_column(column)).map(cost).sum();
        let (rows, all) = (((WORK / of_row) as usize).max(FEWEST_ROWS), self.averager.table.rows);
        // A sample of over half the rows would save too little.
        if rows > all / 2 { all } else { rows }
    }

    fn basis(&self, rows: usize) -> Basis {
        self.given.map_or(Basis::Summaries, |given| Basis::Rows { used: rows as u64, given })
    }

    /// For each setting, the mean of each output over the first `rows` rows.
    fn average(&self, variables: &[&Variable], settings: &[Vec<Change>], rows: usize) -> Result<Mat<f64>> {
        let blank = || Mat::<f64>::zeros(settings.len(), self.averager.outputs.len());
        let add = |sums: &mut Option<Mat<f64>>, scored: Scored| {
            for (k, column) in scored.predictions.col_iter().enumerate() {
                sums.get_or_insert_with(blank)[(scored.setting, k)] += column.sum() / rows as f64;
            }
        };
        Ok(self
            .averager
            .run(variables, settings, rows, add)?
            .into_iter()
            .flatten()
            .fold(blank(), |sum, more| sum + more))
    }

    /// By how much each prediction of the first rows changes when some variables take the values of another row.
    fn shuffled(&self, variables: &[&Variable]) -> Result<Mat<f64>> {
        let rows = WEIGHING_ROWS.min(self.averager.table.rows);
        let keep = |parts: &mut Vec<_>, scored: Scored| parts.push((scored.rows, scored.predictions.clone()));
        let mut changes = -self.averager.unchanged(rows);
        let parts = self.averager.run(variables, &[vec![Change::Shuffle; variables.len()]], rows, keep)?;
        for (rows, predictions) in parts.into_iter().flatten() {
            let mut part = changes.subrows_mut(rows.start, rows.len());
            part += predictions;
        }
        Ok(changes)
    }

    fn moves_with(&self, variable: &Variable, grid: &Grid) -> Vec<String> {
        let is_number = |grid: &Grid| matches!(grid.points, Points::Numbers(_)) && self.given.is_some();
        let values = |of: &Variable| self.averager.table.columns[of.slots[0]].iter().copied().take(WEIGHING_ROWS);
        let is_close = |other: &Variable| {
            let pairs = values(variable).zip(values(other)).filter(|(a, b)| (a + b).is_finite());
            let (a, b): (Vec<f64>, Vec<f64>) = pairs.unzip();
            a.len() > 2 && ((&a).covariance(&b) / ((&a).std_dev() * (&b).std_dev())).abs() >= CLOSE_CORRELATION
        };
        let others = self.variables.iter().filter(|(other, its_grid)| {
            other.column != variable.column && is_number(grid) && its_grid.as_ref().is_some_and(is_number)
        });
        others.filter(|(other, _)| is_close(other)).map(|(other, _)| other.name.clone()).collect()
    }

    fn dependence(&self, variable: &Variable, grid: &Grid, rows: usize) -> Result<Dependence> {
        let model = self.averager.predictor.model;
        let settings = Vec::from_iter(grid.values.iter().map(|values| vec![Change::Set(values)]));
        let (averages, margins) =
            (self.average(&[variable], &settings, rows)?, margins(&self.averager, variable, &settings)?);
        let [least, greatest] = match link_of(model) {
            Link::Identity => [f64::MIN, f64::MAX],
            Link::Log => [0.0, f64::MAX],
            Link::Logit => [0.0, 1.0],
        };
        let curve = |(k, mean): (usize, f64)| {
            let values = averages.col_as_slice(k).to_vec();
            let (margins, band) = margins.get(k).map_or((&[][..], BandKind::Rough), |(margins, kind)| (margins, *kind));
            let bounds =
                values.iter().zip(margins).map(|(at, by)| [(at - by).max(least), (at + by).min(greatest)]).collect();
            Curve { name: model.targets[self.averager.outputs[k]].name.clone(), mean, values, bounds, band }
        };
        Ok(Dependence {
            name: variable.name.clone(),
            points: grid.points.clone(),
            shares: grid.shares.clone(),
            levels_left_out: grid.levels_left_out,
            curves: means(&self.averager.unchanged(rows)).into_iter().enumerate().map(curve).collect(),
            basis: self.basis(rows),
            moves_with: self.moves_with(variable, grid),
        })
    }

    fn parts(&self, column: &str, rows: usize) -> Result<Vec<Dependence>> {
        self.of_column(column)
            .filter_map(|(variable, grid)| Some(self.dependence(variable, grid.as_ref()?, rows)))
            .collect()
    }

    fn interaction(&self, mut pair: [(&Variable, &Grid); 2], strengths: &[f64]) -> Result<Interaction> {
        let has_levels = |grid: &Grid| matches!(grid.points, Points::Levels(_));
        pair.sort_by_key(|(_, grid)| {
            (has_levels(grid), std::cmp::Reverse(if has_levels(grid) { grid.values.len() } else { 0 }))
        });
        let most = match pair.map(|(_, grid)| has_levels(grid)) {
            [false, true] => [2 * HEAT_POINTS, LINES],
            [true, true] => [usize::MAX, HEAT_POINTS],
            _ => [HEAT_POINTS; 2],
        };
        let [across, by] = [0, 1].map(|side| pair[side].1.thinned(most[side]));
        let settings =
            by.values.iter().flat_map(|by| across.values.iter().map(|at| vec![Change::Set(at), Change::Set(by)]));
        let (table, variables) = (&self.averager.table, pair.map(|(variable, _)| variable));
        let averages = self.average(&variables, &Vec::from_iter(settings), CROSS_ROWS.min(table.rows))?;
        let of_output = |k: usize| averages.col_as_slice(k).chunks(across.values.len()).map(<[f64]>::to_vec).collect();
        let mut has_rows = vec![vec![self.given.is_none(); across.values.len()]; by.values.len()];
        let [xs, ys] = variables.map(|variable| &table.columns[variable.slots[0]]);
        for (x, y) in xs.iter().zip(ys).filter_map(|(&x, &y)| across.nearest(x).zip(by.nearest(y))) {
            has_rows[y][x] = true;
        }
        Ok(Interaction {
            names: variables.map(|variable| variable.name.clone()),
            values: (0..averages.ncols()).map(of_output).collect(),
            points: [across.points, by.points],
            has_rows,
            is_strong: strengths.iter().map(|&strength| strength >= LEAST_INTERACTION).collect(),
        })
    }

    /// The strongest crosses among some columns. A pair's strength is what shuffling both does beyond what shuffling each does.
    /// `greatest` has each output's greatest importance.
    fn interactions(&self, columns: &[&str], greatest: &[f64]) -> Result<Vec<Interaction>> {
        let mut singles = Vec::new();
        for (variable, grid) in columns.iter().flat_map(|column| self.of_column(column)) {
            let Some(grid) = grid else { continue };
            singles.extend(if_possible(self.shuffled(&[variable]))?.map(|changes| (variable, grid, changes)));
        }
        let mut pairs = Vec::new();
        for (place, (a, of_a, changes_a)) in singles.iter().enumerate() {
            for (b, of_b, changes_b) in
                singles[..place].iter().filter(|(b, ..)| a.terms.iter().any(|term| b.terms.contains(term)))
            {
                let Some(both) = if_possible(self.shuffled(&[a, b]))? else { continue };
                let sizes = mean_sizes(&(both - changes_a - changes_b));
                let strengths = Vec::from_iter(sizes.iter().zip(greatest).map(|(size, greatest)| size / greatest));
                let strength = strengths.iter().copied().fold(0.0, f64::max);
                pairs.extend((strength >= LEAST_INTERACTION).then_some((
                    strength,
                    [(*b, *of_b), (*a, *of_a)],
                    strengths,
                )));
            }
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        pairs
            .into_iter()
            .take(INTERACTIONS)
            .filter_map(|(_, pair, strengths)| if_possible(self.interaction(pair, &strengths)).transpose())
            .collect()
    }
}

impl Model {
    /// The numbers of the targets or the classes whose effects are shown.
    fn shown_outputs(&self) -> Vec<usize> {
        let mut outputs = Vec::from_iter(0..self.targets.len());
        match self.label() {
            None => outputs.truncate(TARGETS),
            Some(_) if outputs.len() == 2 => outputs = vec![1],
            Some(_) => {
                let shares = self.class_shares();
                outputs.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
                outputs.truncate(CLASSES);
            }
        }
        outputs
    }

    /// The standard deviation of what a column or a kernel adds to a target's linear predictor, if it is among the greatest.
    fn spread_of(&self, target: usize, name: &str) -> f64 {
        self.targets[target]
            .insight
            .columns
            .iter()
            .find(|column| column.name == name)
            .map_or(0.0, |column| column.spread)
    }

    /// The variables of the columns that may matter, by what the fit says of them. That of `wanted` is among them.
    fn likely_variables(&self, wanted: Option<&str>) -> Vec<Variable> {
        let (mut all, outputs) = (variables(self, &self.slots()), self.shown_outputs());
        if all.len() > COLUMNS_WEIGHED {
            let weight = |variable: &Variable| {
                let is_first = variable.is_of_groups || wanted == Some(&variable.column);
                let has_kernel = variable.terms.iter().any(|&term| self.terms[term].kernel().is_some());
                let spreads =
                    outputs.iter().map(|&k| self.spread_of(k, &variable.column) / self.targets[k].baseline_rmse);
                (is_first, has_kernel, spreads.fold(0.0, f64::max).to_bits())
            };
            all.sort_by_cached_key(|variable| std::cmp::Reverse(weight(variable)));
            all.truncate(COLUMNS_WEIGHED);
        }
        all
    }

    /// The importance of each column, and the curves of so many `panels` of them for each output. Only with `crosses` does it look for those.
    pub(crate) fn effects(
        &self,
        sample: Option<Sample>,
        panels: usize,
        crosses: bool,
        workers: &Workers,
    ) -> Result<Option<Effects>> {
        let Some(study) = if_possible(Study::new(self, self.likely_variables(None), sample, workers))? else {
            return Ok(None);
        };
        let outputs = study.averager.outputs.clone();
        let unchanged = means(&study.averager.unchanged(study.averager.table.rows));
        let mut columns = Vec::new();
        for name in indexmap::IndexSet::<_>::from_iter(self.columns().chain(self.group_columns())) {
            let its =
                Vec::from_iter(study.of_column(name).filter(|(_, grid)| grid.is_some()).map(|(variable, _)| variable));
            let changes = if its.is_empty() { None } else { if_possible(study.shuffled(&its))? };
            // Two normal values differ by 2/√π standard deviations on average.
            let of_spread = |(&k, &mean): (&usize, &f64)| {
                let linear = self.response.on_fitted_scale(&[link_of(self).of(mean)])[0];
                let slope = self.transform().map_or(link_of(self).inverse_slope(linear), |of| of.inverse_slope(linear));
                self.spread_of(k, name) * slope * std::f64::consts::FRAC_2_SQRT_PI
            };
            let importance =
                changes.map_or_else(|| outputs.iter().zip(&unchanged).map(of_spread).collect(), |of| mean_sizes(&of));
            columns.push(ColumnEffect { name: name.to_owned(), importance, parts: Vec::new() });
        }
        columns.retain(|column| column.importance.iter().any(|importance| *importance > 0.0 && importance.is_finite()));
        let greatest =
            Vec::from_iter((0..outputs.len()).map(|k| columns.iter().map(|of| of.importance[k]).fold(0.0, f64::max)));
        let weight = |column: &ColumnEffect| {
            column.importance.iter().zip(&greatest).map(|(its, most)| its / most).fold(0.0, f64::max)
        };
        columns.sort_by(|a, b| weight(b).total_cmp(&weight(a)));

        let panels = if self.numeric_targets().len() > 1 { 2 * panels } else { panels };
        let names = Vec::from_iter(columns.iter().take(panels).map(|column| column.name.clone()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let rows = study.rows_for(&names);
        for (column, name) in columns.iter_mut().zip(&names) {
            column.parts = if_possible(study.parts(name, rows))?.unwrap_or_default();
        }
        let interactions = if crosses { study.interactions(&names, &greatest)? } else { Vec::new() };
        Ok(Some(Effects { outputs, basis: study.basis(rows), columns, interactions }))
    }

    /// The partial dependence on a column: the mean prediction when every row has the same value in it. That is averaged over the rows
    /// of `input`, or without any over rows that are made up from the model's summaries of its columns.
    ///
    /// A time has one for its trend and one for each cycle, and any of those may be named alone, as `weekday(day)`.
    pub fn partial_dependence(
        &self,
        column: &str,
        input: Option<&Input>,
        scoring: &Scoring,
    ) -> Result<Vec<Dependence>> {
        let all = variables(self, &self.slots());
        let find = |is_it: &dyn Fn(&str) -> bool| all.iter().find(|of| is_it(&of.column) || is_it(&of.name));
        let Some(found) = find(&|name| name == column).or_else(|| find(&|name| caseless(name) == caseless(column)))
        else {
            let names = listed(all.iter().map(|variable| format!("'{}'", variable.name)), 8);
            let message =
                format!("it is none of the numbers, times and categories that the model uses; name one of {names}");
            return Err(Error::options(message).in_column(column));
        };
        let workers = &scoring.resources.start_workers()?;
        let sample = input.map(|input| Sample::of(self, input, scoring, workers)).transpose()?;
        let study = Study::new(self, self.likely_variables(Some(&found.column)), sample, workers)?;
        let mut parts = study.parts(&found.column, study.rows_for(&[&found.column]))?;
        parts.retain(|part| caseless(&found.column) == caseless(column) || part.name == found.name);
        if parts.is_empty() {
            let message = match input {
                Some(_) => "it has only one value in these rows; give others",
                None => "the model keeps no summary of its values; give some rows",
            };
            return Err(Error::input(message).in_column(column));
        }
        Ok(parts)
    }
}
