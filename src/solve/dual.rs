//! The dual: the same closed form through the rows × rows matrix K = ZZᵀ, for short, wide data.
//! Z is √w times the scaled features, which stream past in blocks.

use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::spectrum::{Side, Spectrum};
use super::store::products::{gather, per_row, scatter};
use super::store::{STRIPES, Statistics, Store};
use super::{Design, Fitted, Goal, Pick, Rule, Solution, TRACED, Traces, leading, would_show};
use crate::kernel::{Block, Real, Sign, Triangle};
use crate::runtime::error::Result;
use crate::settings::Method;

/// The features in one Gram update, and the bytes that are read at once.
const BLOCK: usize = 256;
const READ_BYTES: usize = 32 << 20;
/// The targets and the lambdas whose left-out errors are found together, in the room of a block.
const TOGETHER: (usize, usize) = (3, 64);

/// The memory that solving takes beside the stored rows.
pub fn memory<R: Real>(rows: usize, features: usize, targets: usize) -> usize {
    let matrices =
        Triangle::<R>::bytes(rows).saturating_mul(3).saturating_add(Triangle::<f64>::bytes(rows).saturating_mul(4));
    let block =
        rows.saturating_mul(BLOCK * 24).saturating_add(rows.saturating_mul(features).saturating_mul(8).min(READ_BYTES));
    let vectors =
        features.saturating_mul(8 * (TRACED + 14) + 32 * targets).saturating_add(rows.saturating_mul(96 * targets));
    matrices.saturating_add(block).saturating_add(vectors)
}

/// The reflection that turns √w into the first axis. Dropping that axis centres everything.
struct Mirror<R>(Vec<R>);

impl<R: Real> Mirror<R> {
    fn new(roots: &[R], goal: &Goal) -> Self {
        let mut normal = if goal.intercept { roots.to_vec() } else { return Self(Vec::new()) };
        normal[0] += R::dot(roots, roots).sqrt();
        let length = (R::dot(&normal, &normal) * 0.5.into()).sqrt();
        Self(normal.into_iter().map(|value| value / length).collect())
    }

    fn dropped(&self) -> usize {
        self.0.len().min(1)
    }

    fn reflect(&self, mut x: Vec<R>) -> Vec<R> {
        let along = R::dot(&self.0, &x);
        R::axpy(&mut x, -along, &self.0);
        x
    }

    fn reduce(&self, x: Vec<R>) -> Vec<R> {
        self.reflect(x).split_off(self.dropped())
    }

    fn restore(&self, x: impl IntoIterator<Item = R>) -> Vec<R> {
        self.reflect(std::iter::repeat_n(R::default(), self.dropped()).chain(x).collect())
    }

    fn reduce_matrix(&self, matrix: Triangle<R>) -> Triangle<R> {
        let v = if self.0.is_empty() { return matrix } else { &self.0 };
        let mut q = matrix.times(v);
        let along = R::dot(v, &q) * 0.5.into();
        R::axpy(&mut q, -along, v);
        Triangle::from_fn(v.len() - 1, |i, j| matrix.get(i + 1, j + 1) - v[i + 1] * q[j + 1] - q[i + 1] * v[j + 1])
    }
}

fn gram<R: Real>(store: &Store, statistics: &Statistics, roots: &[R]) -> Result<Triangle<R>> {
    let (rows, space) = (roots.len(), store.space);
    let (mut gram, mut block, mut values) = (Triangle::zeros(rows), Block::new::<R>(BLOCK, rows), Vec::new());
    let width = (READ_BYTES / 8 / rows / BLOCK).max(1) * BLOCK;
    for first in (0..space.dense).step_by(width) {
        let columns = first..space.dense.min(first + width);
        store.columns(columns.clone(), &mut values)?;
        let inverse_scales = Vec::from_iter(
            columns.clone().map(|j| if statistics.squares[j] > 0.0 { statistics.scales[j].recip() } else { 0.0 }),
        );
        for start in (0..columns.len()).step_by(BLOCK) {
            let (count, offsets) = (BLOCK.min(columns.len() - start), &statistics.offsets[first + start..]);
            for (row, (values, &root)) in values.chunks(columns.len()).zip(roots).enumerate() {
                let scaled = values[start..start + count].iter().zip(offsets).zip(&inverse_scales[start..]);
                R::set_column(
                    &mut block,
                    row,
                    scaled.map(|((&x, &offset), &inverse_scale)| {
                        (R::from(x) - offset.into()) * inverse_scale.into() * root
                    }),
                );
            }
            gram.add_gram(0, Sign::Plus, &mut block, count);
        }
    }
    // Sparse features are not centred: the mirror does that.
    for stripe in (0..STRIPES).filter(|_| space.stripe > 0) {
        let (mut entries, mut first) = (Vec::new(), 0);
        store.read(&statistics.chunks, |views| {
            for view in views {
                view.entries(stripe, std::ptr::null::<()>(), |row, place, x| {
                    entries.push((place as u32, (first + row) as u32, x))
                });
                first += view.rows.len();
            }
        })?;
        entries.retain(|entry| statistics.squares[space.dense + stripe * space.stripe + entry.0 as usize] > 0.0);
        entries.sort_by_key(|entry| entry.0);
        let mut by_row = vec![Vec::new(); rows];
        entries.iter().enumerate().for_each(|(at, entry)| by_row[entry.1 as usize].push(at));
        gram.rows_mut().into_par_iter().zip(by_row).for_each(|(sums, own)| {
            for at in own {
                let (place, row, x) = entries[at];
                let factor = roots[row as usize] * x.into();
                for &(_, other, x) in entries[..=at].iter().rev().take_while(|entry| entry.0 == place) {
                    sums[other as usize] += factor * roots[other as usize] * x.into();
                }
            }
        });
    }
    Ok(gram)
}

struct Dual<'a, R> {
    store: &'a Store,
    statistics: &'a Statistics,
    roots: Vec<R>,
    mirror: Mirror<R>,
    spectrum: Spectrum,
}

impl<R: Real> Dual<'_, R> {
    /// With G = (K + λI)⁻¹ on the centred space, row i's left-out error is (Gy)ᵢ/Gᵢᵢ.
    fn leave_one_out(&self, grid: &[f64]) -> Result<Vec<Pick>> {
        let (normal, dropped, targets) = (&self.mirror.0, self.mirror.dropped(), self.spectrum.curves.len());
        let reflected = |i: usize, row: usize| if dropped == 0 { 0.0 } else { (normal[i + 1] * normal[row]).to_f64() };
        let basis = self
            .spectrum
            .tridiagonal
            .rotate(self.roots.len(), |i, row| f64::from(u8::from(i + dropped == row)) - reflected(i, row));
        let mut scores = vec![Vec::new(); targets];
        for (scores, first) in scores.chunks_mut(TOGETHER.0).zip((0..).step_by(TOGETHER.0)) {
            for grid in grid.chunks(TOGETHER.1) {
                let (resolvent, count) =
                    (self.spectrum.resolvent(grid, first..first + scores.len()), scores.len() * grid.len());
                let errors = |row: usize| {
                    let mut forms = Vec::new();
                    resolvent.forms(basis.col_as_slice(row), &mut forms);
                    Vec::from_iter((0..count).map(|at| (forms[grid.len() + at] / forms[at % grid.len()]).powi(2)))
                };
                let mut sums = vec![0.0; count];
                for errors in (0..self.roots.len()).into_par_iter().map(errors).collect::<Vec<_>>() {
                    f64::axpy(&mut sums, self.statistics.sample.weight.recip(), &errors);
                }
                scores
                    .iter_mut()
                    .zip(sums.chunks(grid.len()))
                    .for_each(|(scores, sums)| scores.extend_from_slice(sums));
            }
        }
        scores.into_iter().map(|scores| Pick::of_scores(grid, scores, Method::Loo)).collect()
    }

    /// What multiplies each stored row in θ = Xᵀ(√w α)/s².
    fn row_factors(&self, alpha: impl IntoIterator<Item = R>) -> Vec<R> {
        self.mirror.restore(alpha).into_iter().zip(&self.roots).map(|(alpha, &root)| alpha * root).collect()
    }

    fn unscale(&self, position: usize, sum: R, factors: R) -> f64 {
        let inverse_scale = R::from(self.statistics.scale(position).recip());
        let value = (sum - factors * self.statistics.offsets[position].into()) * inverse_scale * inverse_scale;
        if self.statistics.squares[position] > 0.0 { value.to_f64() } else { 0.0 }
    }

    fn coefficients(&self, alpha: Vec<R>) -> Result<Vec<f64>> {
        let (factors, mut sums) = (self.row_factors(alpha), vec![R::default(); self.store.space.size()]);
        let mut next = factors.iter().copied();
        self.store.read(&self.statistics.chunks, |views| {
            let own = per_row(views, |_, _| next.next().unwrap_or_default());
            scatter(views, &own, &mut sums, false, |sum, x, &factor| *sum += factor * x.into());
        })?;
        let total = R::total(factors);
        Ok(sums.into_iter().enumerate().map(|(position, sum)| self.unscale(position, sum, total)).collect())
    }

    fn traces(&self, target: usize, features: Vec<usize>) -> Result<Traces> {
        let (space, lambdas) = (self.store.space, self.spectrum.trace_grid());
        let (mut picker, mut columns) = (vec![[0.0; TRACED]; space.size()], Vec::new());
        features.iter().enumerate().for_each(|(lane, &j)| picker[space.position(j)][lane] = 1.0);
        self.store
            .read(&self.statistics.chunks, |views| columns.extend(gather(views, &picker).into_iter().flatten()))?;
        let solutions = self.spectrum.solutions(target, &lambdas);
        let factors =
            Vec::from_iter(solutions.col_iter().map(|alpha| self.row_factors(alpha.iter().map(|&value| value.into()))));
        let trace = |(lane, j): (usize, usize)| {
            let column = Vec::from_iter(columns.iter().map(|row| R::from(row[lane])));
            let at = |factors: &Vec<R>| {
                self.unscale(space.position(j), R::dot(factors, &column), R::total(factors.iter().copied()))
            };
            (j, factors.iter().map(at).collect())
        };
        Ok(Traces { features: features.into_iter().enumerate().map(trace).collect(), lambdas })
    }
}

pub fn solve<R: Real>(store: &Store, design: &Design, goal: &Goal) -> Result<Solution> {
    let statistics = &Statistics::new(store, store.select(|_| true), design, goal)?;
    let (space, mut roots, mut targets) = (store.space, Vec::new(), vec![Vec::new(); design.shape.targets]);
    store.read(&statistics.chunks, |views| {
        per_row(views, |view, row| {
            let root = R::from(view.weight(row)).sqrt();
            let centred = view.numbers(row)[space.dense..].iter().zip(&statistics.target_offsets);
            targets
                .iter_mut()
                .zip(centred)
                .for_each(|(target, (&y, &offset))| target.push(root * (R::from(y) - offset.into())));
            roots.push(root);
        });
    })?;
    let mirror = Mirror::new(&roots, goal);
    let matrix = mirror.reduce_matrix(gram(store, statistics, &roots)?);
    let rights = Vec::from_iter(targets.into_iter().map(|target| mirror.reduce(target)));
    let totals = Vec::from_iter(rights.iter().map(|right| R::dot(right, right)));
    let spectrum = Spectrum::new(Side::Rows, &matrix, &rights, &totals, statistics.sample);
    let (grid, dual) = (spectrum.grid(goal), Dual { store, statistics, roots, mirror, spectrum });
    let picks = match goal.rule {
        Rule::By(Method::Loo) => dual.leave_one_out(&grid)?,
        _ => dual.spectrum.curves.iter().map(|curve| curve.pick(goal, &grid)).collect::<Result<_>>()?,
    };
    let eigenvalues = &dual.spectrum.eigenvalues;
    let mut solution = Solution {
        eigenvalues: Some(eigenvalues.clone()),
        rank: Some(eigenvalues.len()),
        ..statistics.solution(store)
    };
    for (target, pick) in picks.into_iter().enumerate() {
        let (lambda, cholesky) = (pick.lambda, Cholesky::new(matrix.clone(), pick.lambda));
        let alpha = cholesky.solve(&cholesky.in_range(&rights[target]));
        let (mut residuals, total) = (matrix.times(&alpha), totals[target].to_f64());
        let norm = R::dot(&alpha, &residuals).to_f64().max(0.0).sqrt();
        R::axpy(&mut residuals, (-1.0).into(), &rights[target]);
        let (rss, theta) = (R::dot(&residuals, &residuals).to_f64(), dual.coefficients(alpha)?);
        let error = if cholesky.is_singular() { f64::INFINITY } else { f64::EPSILON * cholesky.condition() };
        let is_lost_in_noise =
            || f64::EPSILON * eigenvalues[0] * norm / lambda.sqrt() < 1e-3 * (rss / statistics.sample.n).sqrt();
        solution.is_doubtful |=
            !R::PRECISE && total > 0.0 && !eigenvalues.is_empty() && would_show(error, lambda, is_lost_in_noise);
        let df = (lambda == 0.0).then(|| statistics.sample.intercept + *solution.rank.insert(cholesky.rank) as f64);
        drop(cholesky);
        let (intercept, coefficients) = (statistics.intercept(store, target, &theta), space.by_feature(&theta));
        let (influence, traces) = (
            statistics.influence(store, design, &theta)?,
            dual.traces(target, leading(&coefficients, &solution.spreads))?,
        );
        let is_constant = !store.varies[space.dense + target];
        let mut fitted = Fitted {
            pick,
            intercept,
            coefficients,
            rss,
            total,
            is_constant,
            df,
            influence,
            traces,
            ..Fitted::default()
        };
        dual.spectrum.curves[target].describe(&mut fitted, goal, &grid);
        solution.targets.push(fitted);
    }
    Ok(solution)
}
