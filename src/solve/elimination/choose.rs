//! Chooses the lambda of one target, or the one that classes share, by any rule. Each lambda that is tried takes a fit.

use std::ops::Range;

use super::evidence::{Evidence, maximise};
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
use crate::solve::pick::mean_scores;
use crate::solve::{PathPoint, Pick};

/// A search starts from the weight of this many rows.
const START_ROWS: f64 = 10.0;
/// There is a second search if a cross adds less than this share of its sum of squares to the others.
const SHARE_WITH_TWO_MAXIMA: f64 = 1e-3;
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
    /// Those that share the lambda.
    pub targets: Range<usize>,
}

/// The choice for each target, and their fits if the search ended on those.
pub struct Chosen {
    pub picks: Vec<Pick>,
    pub estimates: Option<Vec<Estimate>>,
}

impl<R: Real> Chooser<'_, '_, R> {
    fn fit(&mut self, lambdas: &[f64], asked: Asked) -> Result<Vec<Estimate>> {
        let targets = self.targets.clone();
        let problem = &mut *self.problem;
        self.workers.install(|| problem.fit(lambdas, targets, asked))
    }

    fn chosen(&self, pick: Pick, estimates: Option<Vec<Estimate>>) -> Chosen {
        Chosen { picks: pick.shared_by(self.targets.len()), estimates }
    }

    fn start(&self) -> f64 {
        START_ROWS * self.problem.whole.sample.weight / self.problem.whole.sample.n
    }

    pub fn choose(&mut self) -> Result<Chosen> {
        let goal = self.setup.goal;
        let pick = match (goal.rule, &goal.grid) {
            (Rule::Fixed(lambda), _) => Pick::given(goal.lambda_of(self.targets.start, lambda), "fixed"),
            (Rule::Df(df), _) => self.by_df(df)?,
            (Rule::MaxNorm(limit), _) => self.by_norm(limit)?,
            (Rule::By(method), Some(grid)) => {
                let picks = Pick::of_each(grid, self.scores(method, grid)?, method, goal)?;
                return Ok(Chosen { picks, estimates: None });
            }
            (Rule::By(Method::ByTerm), None) => return self.by_term(),
            (Rule::By(Method::Evidence), None) => return self.by_evidence(),
            (Rule::By(method), None) => return self.by_search(method),
        };
        Ok(self.chosen(pick, None))
    }

    fn by_search(&mut self, method: Method) -> Result<Chosen> {
        // The evidence is the cheapest to search, and the other methods mostly come near it.
        let range = self.problem.range();
        let near = self.by_evidence()?.picks.remove(0);
        let start = if near.is_at_edge { self.start() } else { near.lambda };
        let resolution = if method == Method::Gcv { RESOLUTION } else { HELD_OUT_RESOLUTION };
        // Each lambda that was tried, with each target's score.
        let mut tried: Vec<(f64, Vec<f64>)> = Vec::new();
        let usual = self.start();
        for start in self.second_start().map_or(vec![start], |second| vec![second, usual]) {
            minimise(start, range, resolution, |lambdas| {
                let scores = self.scores(method, lambdas)?;
                for (point, &lambda) in lambdas.iter().enumerate() {
                    tried.push((lambda, scores.iter().map(|scores| scores[point]).collect()));
                }
                Ok(mean_scores(&scores))
            })?;
        }
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
        tried.dedup_by_key(|(lambda, _)| *lambda);
        let grid = Vec::from_iter(tried.iter().map(|(lambda, _)| *lambda));
        let of_target = |target: usize| tried.iter().map(|(_, scores)| scores[target]).collect();
        let scores = (0..self.targets.len()).map(of_target).collect();
        Ok(Chosen { picks: Pick::of_each(&grid, scores, method, self.setup.goal)?, estimates: None })
    }

    /// Each target's score at each lambda. The evidence is that of all the targets together.
    fn scores(&mut self, method: Method, lambdas: &[f64]) -> Result<Vec<Vec<f64>>> {
        if method == Method::Loo {
            return self.leave_out(lambdas);
        }
        if matches!(method, Method::Cv | Method::Forward) {
            let Self { moments, setup, .. } = *self;
            let (targets, budget) = (self.targets.clone(), self.problem.budget);
            return self.workers.install(|| cross_validate(moments, setup, targets, lambdas, budget));
        }
        let sample = self.problem.whole.sample;
        let mut scores = vec![Vec::new(); self.targets.len()];
        for &lambda in lambdas {
            let estimates = self.fit(&[lambda], Asked::Scores)?;
            let evidence = Evidence::of(&estimates, sample).score;
            for (scores, fit) in scores.iter_mut().zip(&estimates) {
                scores.push(if method == Method::Gcv { sample.gcv(fit.rss, fit.freedom.df) } else { evidence });
            }
        }
        Ok(scores)
    }

    fn leave_out(&mut self, lambdas: &[f64]) -> Result<Vec<Vec<f64>>> {
        let design = self.setup.design;
        let whole = &self.problem.whole;
        let weight = whole.sample.weight;
        let bytes = Problem::posterior_bytes(&whole.block, design, whole.width());
        let at_once = (self.problem.budget.free() / 2 / bytes).clamp(1, FITS_IN_A_PASS);
        let mut scores = vec![Vec::new(); self.targets.len()];
        for lambdas in lambdas.chunks(at_once) {
            let mut candidates = Candidates::new(self.sums, design, self.targets.clone());
            for &lambda in lambdas {
                candidates.push(self.fit(&[lambda], Asked::Leverages)?, design);
            }
            let errors = (self.pass)(Box::new(candidates), self.problem.budget.less((lambdas.len() - 1) * bytes))?;
            for errors in errors.chunks(self.targets.len()) {
                scores.iter_mut().zip(errors).for_each(|(scores, error)| scores.push(error / weight));
            }
        }
        Ok(scores)
    }

    /// A cross of a number far from 0 gives a score two optima. At the usual lambdas the cross only repeats its other
    /// factors, and its slopes show at far smaller ones. This is near those, if they are so far from the usual ones.
    fn second_start(&self) -> Option<f64> {
        let share = self.problem.whole.added_share;
        if share < SHARE_WITH_TWO_MAXIMA { Some(self.start() * share) } else { None }
    }

    fn by_term(&mut self) -> Result<Chosen> {
        let Setup { design, .. } = self.setup;
        let sample = self.problem.whole.sample;
        let range = self.problem.range();
        let usual = self.start();
        let share = self.problem.whole.added_share;
        let has_two_maxima = self.second_start().is_some();
        let mut search_from = |start: f64| {
            let start = vec![start; design.lambda_count()];
            maximise(&start, range, design.is_rough, sample, |lambdas| self.fit(lambdas, Asked::Scores))
        };
        let mut found = search_from(usual * share)?;
        if has_two_maxima {
            let other = search_from(usual)?;
            if other.score < found.score {
                found = other;
            }
        }
        let of_groups = found.lambdas.iter().zip(&found.estimates[0].freedom.by_group);
        let lambdas = Vec::from_iter(of_groups.map(|(&lambda, df)| df.map(|_| lambda)));
        let first = lambdas.iter().flatten().next().copied().unwrap_or(0.0);
        let pick = Pick { lambdas, ..Pick::given(first, &spelled(Method::ByTerm)) };
        Ok(self.chosen(pick, Some(found.estimates)))
    }

    fn by_evidence(&mut self) -> Result<Chosen> {
        let sample = self.problem.whole.sample;
        let range = self.problem.range();
        let mut path = Vec::new();
        let mut start = self.start();
        let mut is_surveyed = self.problem.seconds() > CHEAP_SECONDS;
        let mut second_start = self.second_start();
        let found = loop {
            let mut search_from = |start: f64| {
                maximise(&[start], range, false, sample, |lambdas| {
                    let estimates = self.fit(lambdas, Asked::Scores)?;
                    path.push(PathPoint {
                        lambda: lambdas[0],
                        l1: None,
                        score: Evidence::of(&estimates, sample).score,
                    });
                    Ok(estimates)
                })
            };
            let mut found = search_from(start)?;
            if let Some(other) = second_start.take().map(search_from).transpose()?
                && other.score < found.score
            {
                found = other;
            }
            if std::mem::replace(&mut is_surveyed, true) {
                break found;
            }
            let mut lambdas = Vec::from_iter(SURVEYED_POWERS.map(|power| found.lambdas[0] * 10f64.powi(power)));
            lambdas.retain(|lambda| (range.0..=range.1).contains(lambda));
            let scores = self.scores(Method::Evidence, &lambdas)?.remove(0);
            let surveyed = Vec::from_iter(lambdas.into_iter().zip(scores).map(|(lambda, score)| PathPoint {
                lambda,
                l1: None,
                score,
            }));
            path.extend(&surveyed);
            match surveyed.into_iter().min_by(|a, b| a.score.total_cmp(&b.score)) {
                Some(best) if best.score < found.score - RESOLUTION => start = best.lambda,
                _ => break found,
            }
        };
        path.retain(|point| point.score.is_finite());
        path.sort_by(|a, b| a.lambda.total_cmp(&b.lambda));
        path.dedup_by_key(|point| point.lambda);
        let pick =
            Pick { path, is_at_edge: found.is_at_edge, ..Pick::given(found.lambdas[0], &spelled(Method::Evidence)) };
        Ok(self.chosen(pick, Some(found.estimates)))
    }

    fn by_df(&mut self, df: f64) -> Result<Pick> {
        let intercept = self.problem.whole.sample.intercept;
        let start = self.start();
        let range = self.problem.range();
        let goal = self.setup.goal;
        let mut df_at = |lambda: f64| Ok::<_, Error>(self.fit(&[lambda], Asked::Scores)?[0].freedom.df - intercept);
        let lambda = match root(start, range, |lambda| Ok((df_at(lambda)?.max(f64::MIN_POSITIVE) / df).ln()))? {
            Root::At(lambda) => lambda,
            Root::Below => return Pick::at_full_rank(df, df_at(0.0)?.round(), goal),
            Root::Above if goal.is_bare => range.1,
            Root::Above => {
                let least = df_at(range.1)?;
                let message = format!("--df {df} cannot be reached: the fit keeps {least:.2} at any lambda; give more");
                return Err(Error::input(message));
            }
        };
        Ok(Pick::given(lambda, "df"))
    }

    fn by_norm(&mut self, limit: f64) -> Result<Pick> {
        let excess_of = |estimates: Vec<Estimate>| {
            let square = estimates.iter().map(|estimate| estimate.squares[0]).sum::<f64>() / estimates.len() as f64;
            (square.sqrt().max(f64::MIN_POSITIVE) / limit).ln()
        };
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
