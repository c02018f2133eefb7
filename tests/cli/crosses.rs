//! Crosses of numbers.
