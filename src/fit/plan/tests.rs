//! Which solver is chosen for which shape, and why.

use std::sync::Arc;

use super::*;
use crate::runtime::budget::Budget;
use crate::runtime::error::{ErrorKind, Result};
use crate::settings::{Lambda, Method, Options, PassSettings, Rule, Settings, Solver};
use crate::terms::{Factor, Recipe, Role, Term, Terms};

const GIB: usize = 1 << 30;

struct Case {
    rows: Option<u64>,
    features: usize,
    is_sparse: bool,
    memory: usize,
    options: Options,
}

fn case(rows: u64, features: usize) -> Case {
    Case { rows: Some(rows), features, is_sparse: false, memory: 64 * GIB, options: Options::default() }
}

impl Case {
    fn plan(&self) -> Result<Plan> {
        let mut terms = Terms::default();
        let role = Role::Vector { size: self.features, first: 0 };
        let column = terms.add_column("x".into(), role);
        terms.terms.push(Term::single(Factor::plain(column, role)));
        let recipe = Recipe {
            terms: Arc::new(terms),
            pass: PassSettings { targets: vec!["y".into()], ..PassSettings::default() },
        };
        let input = InputFacts {
            rows: self.rows,
            is_replayable: self.rows.is_some(),
            zeros: if self.is_sparse { 0.99 * self.features as f64 } else { 0.0 },
            unit_memory: Box::new(|_| Ok(0)),
        };
        Planner::new(input, &recipe, &Settings::for_fit(&self.options)?, Budget::new(Some(self.memory))).plan()
    }

    #[track_caller]
    fn assert_plans(&self, solver: Solver, reason: &str) {
        let plan = self.plan().unwrap();
        assert_eq!(plan.solver, solver, "{}", plan.reason);
        assert!(plan.reason.contains(reason), "{}", plan.reason);
    }
}

#[test]
fn auto_goes_by_the_shape_and_the_budget() {
    case(1_000_000, 100).assert_plans(Solver::ClosedForm, "exact");
    case(50, 100).assert_plans(Solver::ClosedForm, "exact");
    case(500, 5000).assert_plans(Solver::Dual, "fewer rows than features");
    case(1_000_000, 20_000).assert_plans(Solver::Gradient, "would be slower");
    case(1_000_000, 5000).assert_plans(Solver::ClosedForm, "exact");
    // The features alone do not decide: few rows slow gradient descent, and a few sparse ones are quick for either.
    case(40_000, 13_000).assert_plans(Solver::ClosedForm, "exact");
    Case { is_sparse: true, ..case(20_000, 2000) }.assert_plans(Solver::ClosedForm, "exact");
    Case { is_sparse: true, ..case(500, 5000) }.assert_plans(Solver::Dual, "fewer rows than features");
    Case { is_sparse: true, ..case(2000, 3000) }.assert_plans(Solver::Gradient, "sparse");
    Case { is_sparse: true, ..case(1_000_000, 5000) }.assert_plans(Solver::Gradient, "sparse");
    Case { memory: GIB / 4, ..case(1_000_000, 5000) }.assert_plans(Solver::Gradient, "would need a budget");
    Case { rows: None, ..case(0, 20_000) }.assert_plans(Solver::Gradient, "would be slower");
}

#[test]
fn an_option_that_only_the_closed_form_has_keeps_it_or_is_refused() {
    let mut wide = case(500, 5000);
    wide.options.penalty.posterior = true;
    wide.assert_plans(Solver::ClosedForm, "exact");
    wide.memory = GIB / 4;
    assert_eq!(wide.plan().err().unwrap().kind(), ErrorKind::TooLarge);
    wide.options.solving.solver = Some(Solver::Dual);
    assert!(wide.plan().err().unwrap().to_string().contains("--posterior cannot go with --solver dual"));
}

#[test]
fn only_cross_validation_and_holdout_cut_the_rows_into_folds() {
    for (method, folds) in [(Method::Evidence, 1), (Method::Cv, 5), (Method::Holdout, 10)] {
        let mut tall = case(1_000_000, 10);
        tall.options.penalty.lambda = Some(Lambda::By(method));
        assert_eq!(tall.plan().unwrap().encoding.parts(), folds);
    }
}

#[test]
fn each_solver_has_its_own_default_method() {
    let settings = Settings::for_fit(&Options::default()).unwrap();
    for (solver, method) in
        [(Solver::ClosedForm, Method::Evidence), (Solver::Dual, Method::Loo), (Solver::Gradient, Method::Holdout)]
    {
        assert_eq!(goal_for(solver, &settings, &Terms::default(), Access::Replayable).unwrap().rule, Rule::By(method));
    }
}
