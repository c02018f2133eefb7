//! The objective that the options state, and how its penalty is chosen.

use std::sync::Arc;

use super::by_column::{Bounds, PenaltyFactor};
use super::options::{L1, Lambda, Method, Penalty};

/// How lambda is found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    Fixed(f64),
    /// The lambda with these degrees of freedom.
    Df(f64),
    /// The least lambda that keeps the scaled coefficients' norm within this.
    MaxNorm(f64),
    By(Method),
}

/// What standard errors assume of the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StdErrors {
    /// That they are independent, with one variance at a weight of 1.
    Iid,
    /// That they are independent.
    Robust,
    /// That their clusters are independent.
    Clustered,
}

/// How many rows count as one when the evidence chooses a term's lambda, as they are copies or share their errors.
#[derive(Debug, Clone, PartialEq)]
pub struct DesignEffect {
    /// The name of the lambda under `by-term`.
    pub term: String,
    pub factor: f64,
}

impl DesignEffect {
    /// The name among a model's options.
    pub const NAME: &str = "design effect";
    /// This stands for every term that has none of its own.
    pub const ALL: &str = "*";

    /// An estimate is good to two or three digits.
    pub fn new(term: &str, factor: f64) -> Self {
        Self { term: term.into(), factor: (10.0 * factor).round() / 10.0 }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (term, factor) = text.rsplit_once('=')?;
        Some(Self::new(term, factor.parse().ok().filter(|factor| (1.0..f64::INFINITY).contains(factor))?))
    }
}

/// What the rows' own weights have settled, for moments that have the working weights of Newton's method.
#[derive(Debug, Clone, Default)]
pub struct Frozen {
    /// For each dense feature: what fills its gaps, and its spread.
    pub fills: Vec<f64>,
    pub scales: Vec<f64>,
    /// The mean square of each category's values, if any has values.
    pub mean_squares: Vec<f64>,
    /// The number of the rows, as the scores count them.
    pub rows: f64,
}

#[derive(Debug, Clone)]
pub struct Goal {
    pub rule: Rule,
    /// Under a fixed rule, each target's own lambda. It is empty if all have the rule's.
    pub lambda_by_target: Vec<f64>,
    /// Under `by-term`, each target's lambdas if a fit to nearly the same rows has found them.
    pub known_lambdas: Vec<Vec<f64>>,
    /// Whether those are only where the search for them starts.
    pub refines_lambdas: bool,
    /// The lambdas to choose among, ascending, if the user gave them.
    pub grid: Option<Vec<f64>>,
    pub l1: Option<L1>,
    /// Of two that name one column, the later holds.
    pub penalty_factors: Vec<PenaltyFactor>,
    pub bounds: Vec<Bounds>,
    /// Those that `auto` has found, or that `--like` has taken.
    pub design_effects: Vec<DesignEffect>,
    /// Whether the options ask for either penalty to be chosen by the errors in one fold, or in all.
    pub needs_folds: bool,
    pub intercept: bool,
    pub posterior: bool,
    /// The standard errors that are wanted in place of a posterior's.
    pub std_errors: Option<StdErrors>,
    /// Whether a row of weight w counts as w rows.
    pub counts_weights: bool,
    /// Whether the user left the method to us. The plan then puts its solver's own in `rule`.
    pub is_auto: bool,
    /// Whether only the coefficients and the errors are wanted, and nothing that the report draws.
    pub is_bare: bool,
    /// Whether it is only a step of Newton's method that is unlikely to be the last, and so needs nothing for standard errors.
    pub is_step: bool,
    /// Whether all the targets get one lambda, as classes do.
    pub shares_lambda: bool,
    /// The relative error of the moments.
    pub rounding: f64,
    /// For a working model: what it does not take from its own weights, and its noise's variance, if that is known.
    pub frozen: Option<Arc<Frozen>>,
    pub noise: Option<f64>,
}

impl Goal {
    /// The table of refusals has let through at most one way to set lambda.
    pub(crate) fn new(penalty: &Penalty) -> Self {
        let rule = match (penalty.df, penalty.max_norm, penalty.lambda.unwrap_or(Lambda::By(Method::Auto))) {
            (Some(df), ..) => Rule::Df(df),
            (_, Some(limit), _) => Rule::MaxNorm(limit),
            // Adding 0 turns -0 into 0.
            (.., Lambda::Fixed(lambda)) => Rule::Fixed(lambda + 0.0),
            (.., Lambda::By(Method::Auto)) if penalty.l1.is_some() => Rule::Fixed(0.0),
            (.., Lambda::By(method)) => Rule::By(method),
        };
        let mut grid = penalty.lambda_grid.clone();
        if let Some(grid) = &mut grid {
            grid.sort_by(f64::total_cmp);
            grid.dedup();
        }
        Self {
            rule,
            lambda_by_target: Vec::new(),
            known_lambdas: Vec::new(),
            refines_lambdas: false,
            grid,
            l1: penalty.l1,
            penalty_factors: penalty.penalty_factor.clone(),
            bounds: penalty.bounds.clone(),
            design_effects: Vec::new(),
            needs_folds: matches!(rule, Rule::By(Method::Cv | Method::Holdout)) || penalty.l1 == Some(L1::Cv),
            intercept: !penalty.no_intercept,
            posterior: penalty.posterior,
            std_errors: match (penalty.cluster.is_empty(), penalty.robust) {
                (false, _) => Some(StdErrors::Clustered),
                (true, true) => Some(StdErrors::Robust),
                (true, false) => None,
            },
            counts_weights: penalty.frequency_weights,
            is_bare: false,
            is_step: false,
            shares_lambda: false,
            rounding: f64::EPSILON,
            frozen: None,
            noise: None,
            is_auto: rule == Rule::By(Method::Auto),
        }
    }

    /// The same objective with a fixed lambda for each target.
    pub fn with_lambdas(&self, lambda_by_target: Vec<f64>) -> Self {
        let least = lambda_by_target.iter().copied().fold(f64::INFINITY, f64::min);
        Self { rule: Rule::Fixed(least), lambda_by_target, grid: None, ..self.clone() }
    }

    /// The same for some of the rows, which search for their own lambdas.
    pub fn for_a_group(&self) -> Self {
        Self { is_bare: true, known_lambdas: Vec::new(), ..self.clone() }
    }

    /// A target's lambda, where that of the rule is `fixed`.
    pub fn lambda_of(&self, target: usize, fixed: f64) -> f64 {
        self.lambda_by_target.get(target).copied().unwrap_or(fixed)
    }

    /// The design effect of the lambda with this name.
    pub fn design_effect(&self, name: &str) -> f64 {
        let of = |name: &str| self.design_effects.iter().find(|effect| effect.term == name);
        of(name).or(of(DesignEffect::ALL)).map_or(1.0, |effect| effect.factor)
    }

    pub fn is_by(&self, method: Method) -> bool {
        self.rule == Rule::By(method)
    }

    /// Whether its standard errors take a pass of their own.
    pub fn has_sandwich(&self) -> bool {
        matches!(self.std_errors, Some(StdErrors::Robust | StdErrors::Clustered))
    }

    /// Whether each penalty is scored on some parts of the moments, by a fit to others.
    pub fn holds_parts_out(&self) -> bool {
        self.needs_folds || self.is_by(Method::Forward)
    }

    /// The number of folds, unless `--folds` gives it. `holdout` scores the first of them.
    pub fn default_folds(&self) -> u16 {
        if self.is_by(Method::Holdout) { 10 } else { 5 }
    }

    /// Whether there is an L1 penalty, other than one of 0.
    pub fn is_lasso(&self) -> bool {
        self.l1.is_some_and(|l1| l1 != L1::Fixed(0.0))
    }

    /// Whether lambda is 0, or may be chosen to be.
    pub fn allows_zero(&self) -> bool {
        self.rule == Rule::Fixed(0.0) || self.grid.as_ref().is_some_and(|grid| grid.contains(&0.0))
    }
}
