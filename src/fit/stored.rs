//! The run of the dual and of gradient descent: encode the rows once, then solve from the store.

use super::design::{check_rows, with_design};
use crate::fit::plan::{Plan, Planner, goal_for};
use crate::kernel::Double;
use crate::model::Solved;
use crate::pass::{Done, Merger, Pass, Task};
use crate::runtime::budget::Budget;
use crate::runtime::error::Result;
use crate::runtime::monitor::Event;
use crate::runtime::workers::Workers;
use crate::settings::Solver;
use crate::solve::dual;
use crate::solve::gradient::{self, Journal, Limits};
use crate::solve::store::{Chunk, Intake, Store};
use crate::source::{Batch, Source};
use crate::state::State;
use crate::tally::Tally;
use crate::terms::{Encoding, check_levels};

const DEFAULT_TOLERANCE: f64 = 1e-6;
const DEFAULT_MAX_PASSES: usize = 1000;
/// What a journal takes for each feature.
const JOURNAL_BYTES: usize = 56;
/// What each thread's allocator keeps of the products' freed buffers. Rows are spilled to make room for it.
const ARENA_BYTES: usize = 3 << 20;

/// A tile turned row by row, and its entries being sorted.
fn scratch(encoding: &Encoding) -> usize {
    Pass::tile_bytes::<f64>(encoding) + (2 << 20)
}

struct Encode<'a>(&'a Intake, &'a Encoding);

impl Task for Encode<'_> {
    type Precision = f64;
    type Part = Vec<Chunk>;

    fn begin(&self) -> Vec<Chunk> {
        Vec::new()
    }

    fn add(&self, chunks: &mut Vec<Chunk>, batch: &mut Batch, _: &Tally) -> Result<()> {
        self.0.add(&batch.tile, chunks)
    }

    fn scratch(&self) -> usize {
        scratch(self.1)
    }
}

struct Gather<'a> {
    encode: &'a Encode<'a>,
    /// The memory that the intake may fill.
    room: usize,
    tally: Tally,
    chunks: Vec<Chunk>,
}

impl Merger<Vec<Chunk>> for Gather<'_> {
    fn held(&self) -> usize {
        self.room + self.tally.bytes() + 2 * size_of_val(&self.chunks[..])
    }

    fn result_bytes(&self, rows: u64) -> usize {
        (rows as usize).saturating_mul(self.encode.1.shape.categories * 16 + 1)
    }

    fn merge(&mut self, source: &Source, mut done: Done<Vec<Chunk>>) -> Result<()> {
        let numbers = self.tally.merge(&done.tally);
        check_levels(self.encode.1, &self.tally, false).map_err(|error| source.blame(error))?;
        done.part.iter_mut().try_for_each(|chunk| self.encode.0.renumber(chunk, &numbers))?;
        self.chunks.append(&mut done.part);
        Ok(())
    }
}

pub fn run(planner: &Planner, plan: Plan, workers: &Workers, state: Option<&State>) -> Result<Solved> {
    let (options, encoding, budget) = (planner.options, &plan.encoding, workers.budget);
    // Rows stay in half of what two readers leave, and in no more than the solver will.
    let reader =
        planner.dataset.unit_memory(&encoding.request)? + Pass::tile_bytes::<f64>(encoding) + scratch(encoding);
    planner.check_room(reader, plan.memory + Store::READING_BYTES, encoding, "reading this input")?;
    let room = (budget.free().saturating_sub(2 * reader) / 2).min(budget.free().saturating_sub(plan.memory));
    let intake = Intake::new(encoding.shape, room, options.solving.temp_dir.as_deref())?;
    let encode = Encode(&intake, encoding);
    let mut gather = Gather { encode: &encode, room, tally: Tally::default(), chunks: Vec::new() };
    state.iter().for_each(|state| state.note_all_read());
    Pass { dataset: planner.dataset, encoding, workers, budget }.run("encoding", &encode, &mut gather)?;
    let Gather { tally, chunks, .. } = gather;
    check_rows(encoding, &tally)?;

    let (shape, features) = (encoding.shape, encoding.shape.first_indicator() + tally.indicators.len());
    let solver = planner.stored_solver(tally.rows, features);
    let goal = goal_for(solver, options, planner.rows())?;
    let (memory, purpose) = match solver {
        Solver::Dual => {
            (planner.dual_memory(tally.rows, features) + Store::sparse_bytes(&chunks), planner.dual_purpose(tally.rows))
        }
        _ => {
            let journal = if state.is_some() { features * JOURNAL_BYTES } else { 0 };
            (
                gradient::memory(features, shape.dense, shape.targets) + journal,
                format!("gradient descent, at {features} features,"),
            )
        }
    };
    let left = budget.reserve(memory.saturating_add(tally.bytes() + Store::least_bytes(&chunks)), &purpose)?;
    let room_in = |left: Budget| left.free().saturating_sub(workers.threads() * ARENA_BYTES);
    let mut is_precise = options.folding.precise;
    let solution = with_design(encoding, &tally, options, |design| {
        workers.install(|| {
            let mut store = intake.finish(chunks, design, room_in(left), &workers.monitor)?;
            if solver == Solver::Gradient {
                let (solving, seed) = (&options.solving, options.folding.seed.unwrap_or(0));
                let limits = Limits {
                    tolerance: solving.tolerance.unwrap_or(DEFAULT_TOLERANCE),
                    max_passes: solving.max_passes.unwrap_or(DEFAULT_MAX_PASSES),
                    seed,
                };
                let journal =
                    state.map(|state| state.journal(planner.dataset, encoding, &tally, options)).transpose()?;
                return gradient::solve(
                    &store,
                    design,
                    &goal,
                    limits,
                    journal.as_ref().map(|journal| journal as &dyn Journal),
                );
            }
            if !is_precise {
                let solution = dual::solve::<f64>(&store, design, &goal)?;
                if !solution.is_doubtful {
                    return Ok(solution);
                }
                workers
                    .monitor
                    .tell(Event::Note("float64 rounding would show in this fit; solving again in double-double"));
                let more = dual::memory::<Double>(tally.rows as usize, features, shape.targets)
                    - dual::memory::<f64>(tally.rows as usize, features, shape.targets);
                store.shrink(room_in(left.reserve(more, "the dual in double-double")?))?;
            }
            is_precise = true;
            dual::solve::<Double>(&store, design, &goal)
        })
    })?;
    crate::runtime::budget::release_free_memory();
    Ok(Solved {
        passes: 1 + solution.passes,
        encoding: plan.encoding,
        tally,
        solution,
        solver,
        reason: plan.reason,
        is_precise,
        moments: None,
    })
}
