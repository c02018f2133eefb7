//! Printing a run's summary, as text or as JSON, where it does not get in the way of the output.

use std::io::Write;

use serde::Serialize;

use super::flags::Printing;
use super::text;
use crate::Fit;
use crate::output::Output;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::words::printable;
use crate::settings::Reading;

/// In place of an output's name, for a command whose only output is its summary.
pub const NO_OUTPUT: &str = "";

/// Writes to stdout. A reader that has closed it, such as `head`, does not fail the run.
pub fn write_stdout(bytes: &[u8]) -> Result<()> {
    let stdout = Output::create("-", &Reading::default())?;
    match stdout.finish(|writer| Ok(writer.write_all(bytes)?)) {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        written => written,
    }
}

/// JSON with no control character that could act on a terminal.
fn json_text(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(value).map_err(Error::input)?;
    let mut text = String::new();
    for character in json.chars() {
        // JSON escapes the first 32 control characters by itself, and allows the others to be escaped.
        if character >= '\x7f' && character.is_control() {
            text += &format!("\\u{:04x}", character as u32);
        } else {
            text.push(character);
        }
    }
    Ok(text + "\n")
}

impl Printing {
    /// Prints the summary of a run: to stdout, or to stderr if the run's `output` went to stdout.
    pub fn show(&self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>, output: &str) -> Result<()> {
        let text = if self.json { json_text(value)? } else { plain_text(&lines()) };
        let is_stdout_taken = matches!(output, "-" | "/dev/stdout");
        if !is_stdout_taken {
            return write_stdout(text.as_bytes());
        }
        if self.json || !self.quiet {
            std::io::stderr().write_all(text.as_bytes()).ok();
        }
        Ok(())
    }

    /// Prints a fit's summary, and then fails if the fit did not converge or was refused. The exit code says what became of
    /// the model, so a summary that cannot be printed is only a warning.
    pub fn show_fit(&self, fit: &Fit, output: &str) -> Result<()> {
        if let Err(error) = self.show(&fit.summary, || text::summary(&fit.summary), output) {
            writeln!(std::io::stderr(), "warning: the model is saved, but its summary could not be printed: {error}")
                .ok();
        }
        fit.summary.failure().map_or(Ok(()), Err)
    }
}

fn plain_text(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}
