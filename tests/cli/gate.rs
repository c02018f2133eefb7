//! The quality gate.
