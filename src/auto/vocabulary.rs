//! Finds the vocabulary of each `words` term, by a pass that reads only those columns.

use std::sync::Arc;

use super::sample::Sampler;
use crate::pass::{Count, Each, Pass};
use crate::runtime::error::{Error, Result};
use crate::settings::formula::quoted;
use crate::settings::refusals::{FROM_THE_ROWS, READ_ONCE, refuse};
use crate::tally::{Tally, WordCounts};
use crate::terms::{Encoding, Factor, Recipe, Role, Storage, Terms, Vocabulary};

/// The most words and pairs of a column that are features. Each must also have this much of the budget, for the counts of
/// the units under way, and then for the solver and the model.
const MOST_WORDS: usize = 500_000;
const BYTES_PER_WORD: usize = 2000;

/// Gives each column of words the commonest of those that are in enough rows.
pub fn pin_words(terms: &mut Terms, Sampler { dataset, pass, workers, .. }: Sampler) -> Result<()> {
    let of_words = terms.without(|column| !matches!(terms[column].role, Role::Words { .. }));
    let Some(first) = of_words.columns.first() else { return Ok(()) };
    if !dataset.is_replayable() {
        refuse(&[FROM_THE_ROWS, READ_ONCE]).map_err(|error| error.in_column(&first.name))?;
    }
    let columns = of_words.columns.len();
    let most = MOST_WORDS.min(workers.budget.free() / BYTES_PER_WORD / columns);
    let encoding = &Encoding::new(Recipe { terms: of_words.into(), pass: pass.clone() }, Storage::Sparse, most);
    dataset.check(&encoding.request)?;

    let mut totals = vec![WordCounts::default(); columns];
    let merge = |tally: Tally, ()| {
        tally.words.iter().for_each(|(&column, counts)| totals[column].merge(counts, most));
        Ok(())
    };
    // The total, a unit that is merged into it, and one on each thread may each have twice the words that are kept.
    let counts_bytes = 2 * most * columns * WordCounts::BYTES_EACH;
    let budget = workers.budget.reserve(3 * counts_bytes, "finding the words")?;
    let task = Count { scratch: counts_bytes };
    Pass { dataset, encoding, workers, budget }.run("finding the words", &task, &mut Each { row_bytes: 0, merge })?;

    for factor in terms.terms.iter().flat_map(|term| &term.factors) {
        let &Factor::Words { column, min_rows, .. } = factor else { continue };
        let column = &mut terms.columns[column.index()];
        let place = encoding.layout.terms.columns.iter().position(|counted| counted.name == column.name);
        let counts = &totals[place.expect("its words were counted")];
        if counts.is_empty() {
            return Err(Error::input("it has no words; take it out of the formula").in_column(&column.name));
        }
        let vocabulary = Vocabulary::new(counts.sorted(most, min_rows.into()));
        if vocabulary.size() == 0 {
            let message = format!(
                "none of its words is in {min_rows} rows or more; take it out of the formula, or write words({}, min_rows=1)",
                quoted(&column.name)
            );
            return Err(Error::input(message).in_column(&column.name));
        }
        column.role = Role::Words { size: vocabulary.size() };
        column.words = Some(Arc::new(vocabulary));
    }
    Ok(())
}
