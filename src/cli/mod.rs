//! The command: flags in, a summary and an exit code out.

mod commands;
mod demo;
mod flags;
mod help;
mod man;
pub(crate) mod phrases;
mod printing;
mod progress;
mod signals;
mod text;

use std::ffi::OsString;
use std::io::Write;

use clap::FromArgMatches;

use self::flags::{Cli, Command};
use crate::runtime::error::ErrorKind;
use crate::runtime::panics;
use crate::runtime::words::printable;
use crate::runtime::workers::take_over_memory;

/// Runs the command line `arguments`, the program's name first, and returns its exit code.
///
/// It takes over the process's panic hook, some of its signals and its allocator's settings.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match parse(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            return error.exit_code() as u8;
        }
    };
    panics::silence_outside_decoders();
    signals::survive();
    take_over_memory();
    let command = cli.command.unwrap_or(Command::Fit(cli.fit));
    let Err(error) = panics::own_code(|| commands::execute(command)) else { return 0 };
    let code = exit_code(error.kind());
    if code != 0 {
        let lines = Vec::from_iter(error.lines().iter().map(|line| printable(line)));
        writeln!(std::io::stderr(), "error: {}", lines.join("\n")).ok();
    }
    code
}

fn parse(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Cli, clap::Error> {
    let mut command = help::command();
    let mut matches = command.try_get_matches_from_mut(arguments)?;
    Cli::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut command))
}

fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Input | ErrorKind::Io | ErrorKind::TooLarge | ErrorKind::Internal => 1,
        ErrorKind::Options => 2,
        ErrorKind::NotConverged => 3,
        ErrorKind::Rejected => 4,
        ErrorKind::StateInUse => 5,
        ErrorKind::Cancelled => signals::exit_code(),
    }
}
