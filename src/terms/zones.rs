//! The zones of the terms' times.

use super::expression::{ColumnId, Expression};
use super::function::Function;
use super::term::Terms;
use crate::runtime::error::{Error, Result};
use crate::runtime::time::{TimeUse, ZonesSeen, Zoning};
use crate::settings::PassSettings;
use crate::tally::Tally;

impl Terms {
    /// What the terms take from a column of times.
    pub fn time_use(&self, column: ColumnId) -> TimeUse {
        let plain = Expression::Column(column);
        let mut clock = false;
        let mut uses = 0;
        // `missing(t)` is the same in any zone.
        let mut tests_for_gaps = 0;
        self.walk_expressions(|part| match part {
            Expression::Calendar(_, own) if *own == column => clock = true,
            Expression::Apply(Function::Missing, argument) if **argument == plain => tests_for_gaps += 1,
            _ if *part == plain => uses += 1,
            _ => {}
        });
        TimeUse { clock, instant: uses > tests_for_gaps }
    }

    /// What a model remembers of a column whose times were `seen`. It fails if those cannot be compared.
    pub fn settled_zone(&self, column: ColumnId, seen: &ZonesSeen, pass: &PassSettings) -> Result<Zoning> {
        let settled = seen.settle(self[column].zone.zone_name(), pass.time_zone.is_some(), self.time_use(column));
        settled.map_err(|message| Error::input(message).in_column(&self[column].name))
    }

    /// The same terms with the zones that a pass has found.
    pub fn with_zones_of(&self, tally: &Tally, pass: &PassSettings) -> Result<Self> {
        let mut terms = self.clone();
        for (id, _) in self.each_column() {
            if let Some(seen) = tally.zones.get(&id.index()) {
                terms.columns[id.index()].zone = self.settled_zone(id, seen, pass)?;
            }
        }
        Ok(terms)
    }
}
