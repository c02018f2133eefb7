//! The closed form's run: accumulate the rows into moments, solve, and do both again if rounding would show.

use super::accumulate::accumulate;
use super::answer::Answer;
use super::plan::Plan;
use super::run::Run;
use super::solving::Solving;
use crate::kernel::{Double, Real};
use crate::model::{Solved, Watch};
use crate::moments::{Moments, Precision};
use crate::runtime::error::{Error, Result};
use crate::runtime::monitor::Event;
use crate::settings::Solver;
use crate::terms::Encoding;

/// The relative error of moments whose products were taken in float32. Each tile's is about this, and some of that averages out.
const SINGLE_ROUNDING: f64 = f32::EPSILON as f64 / 2.0;

pub fn too_rounded() -> Error {
    Error::input("float64 rounding would show in this fit, and its rows cannot be read again; use --precise")
}

/// Whether rows that cannot be read again are summed in double-double unasked. A cross is nearly a multiple of its other
/// factors if its number is far from 0, and crosses add up to their numbers, so float64 often cannot settle such a fit.
/// With few columns, those sums take about as long as reading the rows.
pub fn keeps_more_digits(encoding: &Encoding) -> bool {
    const FEW_COLUMNS: usize = 32;
    let shape = encoding.shape();
    !encoding.layout.crossed.is_empty() && shape.head().saturating_add(shape.categories) <= FEW_COLUMNS
}

/// What one pass and its solve give.
struct Attempt {
    moments: Precision,
    answer: Answer,
}

fn once<R: Real>(run: &Run, plan: &Plan, sources: &mut Vec<u128>, watch: &mut Watch) -> Result<Attempt>
where
    Precision: From<Moments<R>>,
{
    let Run { settings, workers, state, planner, .. } = *run;
    let encoding = &plan.encoding;
    let goal = planner.goal(Solver::ClosedForm)?;
    let pass = run.pass(encoding);
    let total = accumulate::<R>(pass, Some(goal), state.map(|state| (state, &settings.reading)), watch)?;
    *sources = total.digests;
    let solving = Solving { encoding, settings, workers, pass: Some(pass) };
    let mut goal = goal.clone();
    if encoding.recipe.pass.is_single {
        goal.rounding = SINGLE_ROUNDING;
    }
    let answer = solving.answer(&total.moments, &goal)?;
    if let (Some(state), 1..) = (state, answer.solution.passes) {
        state.note_all_read();
    }
    Ok(Attempt { moments: total.moments.into(), answer })
}

/// `sources` gets a hash of each file's moments, and `watch` sees each file.
pub fn run(run: &Run, mut plan: Plan, sources: &mut Vec<u128>, watch: &mut Watch) -> Result<Solved> {
    let mut is_precise = run.settings.is_precise || (!run.dataset.is_replayable() && keeps_more_digits(&plan.encoding));
    let mut passes = 0;
    loop {
        let attempt = if is_precise { once::<Double> } else { once::<f64> };
        let Attempt { moments, answer } = attempt(run, &plan, sources, watch)?;
        passes += 1 + answer.solution.passes;
        if !answer.solution.is_doubtful {
            let solved = answer.solved(plan.encoding, plan.reason, is_precise);
            return Ok(Solved { passes, moments: Some(moments), ..solved });
        }
        let was_single = std::mem::take(&mut plan.encoding.recipe.pass.is_single);
        if !run.dataset.is_replayable() {
            let of_single =
                "float32 rounding would show in this fit, and its rows cannot be read again; drop --precision";
            return Err(if was_single { Error::input(of_single) } else { too_rounded() });
        }
        run.workers.monitor.tell(Event::Note(if was_single {
            "float32 rounding would show in this fit; reading again in float64"
        } else {
            "float64 rounding would show in this fit; reading again in double-double"
        }));
        is_precise = !was_single;
    }
}
