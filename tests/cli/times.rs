//! Times, zones and calendar units.
