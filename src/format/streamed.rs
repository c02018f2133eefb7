//! Long lists that are written without being held.

use serde::{Serialize, Serializer};

/// A list whose items take their stored form one at a time. Together they would be as large again as the live ones.
pub struct Streamed<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.clone())
    }
}
