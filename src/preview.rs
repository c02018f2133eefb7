//! What a fit would do, without the pass.

use serde::Serialize;

use crate::error::Result;
use crate::features::choose;
use crate::options::{Options, Solver};
use crate::plan::{Planner, goal_of};
use crate::source::{Dataset, Input};
use crate::workers::Workers;

/// A column, and what a fit would make of it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PreviewColumn {
    /// The column's name.
    pub name: String,
    /// Its role, in words.
    pub role: String,
}

/// The plan for a fit.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The files that would be read.
    pub files: usize,
    /// The rows, where the formats tell them. For a large CSV file they are estimated.
    pub rows: Option<u64>,
    /// The features, not counting levels, which only the pass finds.
    pub features: usize,
    /// The categorical columns.
    pub categories: usize,
    /// Every column of the input.
    pub columns: Vec<PreviewColumn>,
    /// The solver that would start.
    pub solver: Solver,
    /// Why that one.
    pub solver_reason: String,
    /// The most worker threads.
    pub threads: usize,
    /// The memory budget.
    pub budget_bytes: usize,
    /// What the solver needs of it, levels aside.
    pub solver_bytes: usize,
    /// What each thread that reads needs of it, going by the first unit.
    pub reader_bytes: usize,
}

/// Plans a fit as [`fit`](crate::fit) would, and reads no more than it takes to know the columns.
pub fn preview(input: &Input, options: &Options) -> Result<Preview> {
    goal_of(options)?;
    let workers = Workers::new(&options.resources)?;
    let dataset = Dataset::open(input, input.training_files(options)?, &options.reading, &workers)?;
    let choice = choose(&dataset.columns, options)?;
    let plan = Planner { dataset: &dataset, choice: &choice, options, budget: workers.budget }.plan()?;
    let (recipe, request) = (&choice.recipe, &plan.encoding.request);
    dataset.check(request)?;
    let mut roles = std::collections::HashMap::new();
    roles.extend(choice.skipped.iter().map(|column| (&column.name, format!("skipped: {}", column.reason))));
    roles.extend(recipe.terms.iter().map(|term| (&term.name, format!("feature: {}", term.role.describe()))));
    roles.extend(options.folding.fold_column.iter().map(|name| (name, "fold".to_owned())));
    roles.extend(recipe.clock.iter().map(|clock| (&clock.column, "time".to_owned())));
    roles.extend(recipe.weight.iter().map(|name| (name, "weight".to_owned())));
    roles.extend(
        recipe
            .targets
            .iter()
            .map(|name| (name, if choice.is_guessed { "target (guessed)" } else { "target" }.to_owned())),
    );
    let column = |name: &String| PreviewColumn {
        name: name.clone(),
        role: roles.get(name).cloned().unwrap_or_else(|| "left out".into()),
    };

    Ok(Preview {
        files: dataset.sources.len(),
        rows: dataset.rows,
        features: plan.encoding.shape.first_indicator(),
        categories: plan.encoding.shape.categories,
        columns: dataset.columns.iter().map(|found| column(&found.name)).collect(),
        solver: plan.solver,
        solver_reason: plan.reason,
        threads: workers.threads(),
        budget_bytes: workers.budget.total(),
        solver_bytes: plan.memory,
        reader_bytes: dataset.unit_memory(request)? + crate::pass::Pass::tile_bytes::<f64>(&plan.encoding),
    })
}
