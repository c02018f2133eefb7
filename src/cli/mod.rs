//! The command: flags in, a summary and an exit code out.

mod commands;
mod demo;
mod flags;
mod man;
mod printing;
mod progress;
mod signals;
mod text;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

use self::flags::{Cli, Command};
use crate::Options;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::panics;
use crate::runtime::words::printable;
use crate::runtime::workers::take_over_memory;

/// Runs the command line `arguments`, the program's name first, and returns its exit code.
///
/// It takes over the process's panic hook, some of its signals and its allocator's settings.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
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

/// Parses the flags of `fit` into options, as the Python package does for its keywords.
pub fn options(flags: impl IntoIterator<Item = String>) -> Result<Options> {
    #[derive(Parser)]
    #[command(no_binary_name = true, disable_help_flag = true)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    match Flags::try_parse_from(flags) {
        Ok(flags) => Ok(flags.options),
        Err(error) => {
            // The later lines are advice for someone at a command line.
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default();
            Err(Error::options(first_line.trim_start_matches("error: ")))
        }
    }
}
