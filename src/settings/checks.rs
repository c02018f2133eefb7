//! Refusals of the options that fitting and scoring share.

use super::options::Window;
use crate::runtime::error::{Error, Result};

pub fn check_window(window: &Window, has_column: bool) -> Result<()> {
    let is_timed = window.since.is_some() || window.until.is_some() || window.half_life.is_some();
    if is_timed && !has_column {
        Err(Error::options("--since, --until and --half-life need --time-column"))
    } else if window.since.zip(window.until).is_some_and(|(since, until)| since >= until) {
        Err(Error::options("the window is empty: --since must be before --until"))
    } else if window.half_life.is_some_and(|span| !(1e-3..f64::INFINITY).contains(&span)) {
        Err(Error::options("--half-life must be a positive span, such as 30d"))
    } else {
        Ok(())
    }
}
