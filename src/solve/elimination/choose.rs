//! Chooses one target's lambda by any rule, with a fit at each lambda that is tried.

use super::evidence::maximise;
use super::held_out::{Candidates, cross_validate};
use super::problem::{Problem, Setup};
use super::reduced::{Asked, Estimate};
use super::search::{Root, minimise, root};
use crate::kernel::Real;
use crate::moments::{Moments, Sums};
use crate::runtime::error::{Error, Result};
use crate::runtime::workers::Workers;
use crate::settings::{Method, Rule, spelled};
use crate::solve::leave_out::LeftOutPass;
use crate::solve::{PathPoint, Pick};

/// A search starts from the weight of this many rows.
const START_ROWS: f64 = 10.0;
/// GCV is minimised to this resolution in ln λ, and the errors on held-out rows to that.
const RESOLUTION: f64 = 1e-4;
const HELD_OUT_RESOLUTION: f64 = 0.05;
/// Where a fit takes less than this many seconds, the evidence is also scored these powers of ten from its maximum. That
/// draws its curve, and finds a higher maximum if there is one.
const CHEAP_SECONDS: f64 = 0.005;
const SURVEYED_POWERS: [i32; 6] = [-3, -2, -1, 1, 2, 3];
/// The most fits that one pass of leave-one-out scores.
const FITS_IN_A_PASS: usize = 8;

pub struct Chooser<'a, 'b, R: Real> {
    pub problem: &'b mut Problem<'a, R>,
    pub moments: &'a Moments<R>,
    pub sums: &'a Sums<R>,
    pub setup: Setup<'a>,
    pub workers: &'a Workers,
    pub pass: LeftOutPass<'b>,
    pub target: usize,
}

/// A choice, with the fit at it if the search ended on that.
pub struct Chosen {
    pub pick: Pick,
    pub estimate: Option<Estimate>,
}

impl<R: Real> Chooser<'_, '_, R> {
    fn fit(&mut self, lambdas: &[f64], asked: Asked) -> Result<Estimate> {
        let targets = self.target..self.target + 1;
        let problem = &mut *self.problem;
        Ok(self.workers.install(|| problem.fit(lambdas, targets, asked))?.remove(0))
    }

    fn start(&self) -> f64 {
        START_ROWS * self.problem.whole.sample.weight / self.problem.whole.sample.n
    }

    pub fn choose(&mut self) -> Result<Chosen> {
        let goal = self.setup.goal;
        let pick = match (goal.rule, &goal.grid) {
            (Rule::Fixed(lambda), _) => Pick::given(goal.lambda_of(self.target, lambda), "fixed"),
            (Rule::Df(df), _) => self.by_df(df)?,
            (Rule::MaxNorm(limit), _) => self.by_norm(limit)?,
            (Rule::By(method), Some(grid)) => Pick::of_scores(grid, self.scores(method, grid)?, method)?,
            (Rule::By(Method::ByTerm), None) => return self.by_term(),
            (Rule::By(Method::Evidence), None) => return self.by_evidence(),
            (Rule::By(method), None) => {
                // The evidence is the cheapest to search, and the other methods mostly come near it.
                let range = self.problem.range();
                let near = self.by_evidence()?.pick;
                let start = if near.is_at_edge { self.start() } else { near.lambda };
                let resolution = if method == Method::Gcv { RESOLUTION } else { HELD_OUT_RESOLUTION };
                Pick::best_of(minimise(start, range, resolution, |lambdas| self.scores(method, lambdas))?, method)?
            }
        };
        Ok(Chosen { pick, estimate: None })
    }

    fn scores(&mut self, method: Method, lambdas: &[f64]) -> Result<Vec<f64>> {
        let sample = self.problem.whole.sample;
        let mut score = |&lambda: &f64| {
            let estimate = self.fit(&[lambda], Asked::Scores)?;
            Ok(if method == Method::Gcv {
                sample.gcv(estimate.rss, estimate.freedom.df)
            } else {
                estimate.evidence(sample)
            })
        };
        match method {
            Method::Loo => self.leave_out(lambdas),
            Method::Cv | Method::Forward => {
                let Self { moments, setup, target, .. } = *self;
                let budget = self.problem.budget;
                self.workers.install(|| cross_validate(moments, setup, target, lambdas, budget))
            }
            _ => lambdas.iter().map(&mut score).collect(),
        }
    }

    fn leave_out(&mut self, lambdas: &[f64]) -> Result<Vec<f64>> {
        let design = self.setup.design;
        let whole = &self.problem.whole;
        let weight = whole.sample.weight;
        let bytes = Problem::posterior_bytes(&whole.block, design, whole.width());
        let at_once = (self.problem.budget.free() / 2 / bytes).clamp(1, FITS_IN_A_PASS);
        let mut scores = Vec::new();
        for lambdas in lambdas.chunks(at_once) {
            let mut candidates = Candidates::new(self.sums, design, self.target);
            for &lambda in lambdas {
                candidates.push(self.fit(&[lambda], Asked::Leverages)?, design);
            }
            let errors = (self.pass)(&candidates, self.problem.budget.less((lambdas.len() - 1) * bytes))?;
            scores.extend(errors.into_iter().map(|error| error / weight));
        }
        Ok(scores)
    }

    fn by_term(&mut self) -> Result<Chosen> {
        let start = vec![self.start() * self.problem.whole.added_share; self.setup.design.lambda_count()];
        let sample = self.problem.whole.sample;
        let is_rough = self.setup.design.is_rough;
        let found =
            maximise(&start, self.problem.range(), is_rough, sample, |lambdas| self.fit(lambdas, Asked::Scores))?;
        let of_groups = found.lambdas.iter().zip(&found.estimate.freedom.by_group);
        let lambdas = Vec::from_iter(of_groups.map(|(&lambda, df)| df.map(|_| lambda)));
        let first = lambdas.iter().flatten().next().copied().unwrap_or(0.0);
        let pick = Pick { lambdas, ..Pick::given(first, &spelled(Method::ByTerm)) };
        Ok(Chosen { pick, estimate: Some(found.estimate) })
    }

    fn by_evidence(&mut self) -> Result<Chosen> {
        let sample = self.problem.whole.sample;
        let range = self.problem.range();
        let mut path = Vec::new();
        let mut start = self.start();
        let mut is_surveyed = self.problem.seconds() > CHEAP_SECONDS;
        let found = loop {
            let found = maximise(&[start], range, false, sample, |lambdas| {
                let estimate = self.fit(lambdas, Asked::Scores)?;
                path.push(PathPoint { lambda: lambdas[0], l1: None, score: estimate.evidence(sample) });
                Ok(estimate)
            })?;
            if std::mem::replace(&mut is_surveyed, true) {
                break found;
            }
            let mut lambdas = Vec::from_iter(SURVEYED_POWERS.map(|power| found.lambdas[0] * 10f64.powi(power)));
            lambdas.retain(|lambda| (range.0..=range.1).contains(lambda));
            let scores = self.scores(Method::Evidence, &lambdas)?;
            let surveyed = Vec::from_iter(lambdas.into_iter().zip(scores).map(|(lambda, score)| PathPoint {
                lambda,
                l1: None,
                score,
            }));
            path.extend(&surveyed);
            match surveyed.into_iter().min_by(|a, b| a.score.total_cmp(&b.score)) {
                Some(best) if best.score < found.estimate.evidence(sample) - RESOLUTION => start = best.lambda,
                _ => break found,
            }
        };
        path.retain(|point| point.score.is_finite());
        path.sort_by(|a, b| a.lambda.total_cmp(&b.lambda));
        path.dedup_by_key(|point| point.lambda);
        let pick =
            Pick { path, is_at_edge: found.is_at_edge, ..Pick::given(found.lambdas[0], &spelled(Method::Evidence)) };
        Ok(Chosen { pick, estimate: Some(found.estimate) })
    }

    fn by_df(&mut self, df: f64) -> Result<Pick> {
        let intercept = self.problem.whole.sample.intercept;
        let start = self.start();
        let range = self.problem.range();
        let mut df_at = |lambda: f64| Ok::<_, Error>(self.fit(&[lambda], Asked::Scores)?.freedom.df - intercept);
        let lambda = match root(start, range, |lambda| Ok((df_at(lambda)?.max(f64::MIN_POSITIVE) / df).ln()))? {
            Root::At(lambda) => lambda,
            Root::Below => Pick::check_df(df, df_at(0.0)?.round()).map(|()| 0.0)?,
            Root::Above => {
                let least = df_at(range.1)?;
                let message = format!("--df {df} cannot be reached: the fit keeps {least:.2} at any lambda; give more");
                return Err(Error::input(message));
            }
        };
        Ok(Pick::given(lambda, "df"))
    }

    fn by_norm(&mut self, limit: f64) -> Result<Pick> {
        let excess_of = |estimate: Estimate| (estimate.squares[0].sqrt().max(f64::MIN_POSITIVE) / limit).ln();
        let range = self.problem.range();
        let lambda = match root(self.start(), (range.0, f64::MAX.sqrt()), |lambda| {
            self.fit(&[lambda], Asked::Coefficients).map(excess_of)
        })? {
            Root::At(lambda) => lambda,
            Root::Below if excess_of(self.fit(&[0.0], Asked::Coefficients)?) <= 0.0 => 0.0,
            Root::Below => range.0,
            Root::Above => {
                return Err(Error::input(format!("no coefficients within --bounds meet --max-norm {limit}; raise it")));
            }
        };
        Ok(Pick::given(lambda, "max-norm"))
    }
}
