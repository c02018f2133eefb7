//! Which options `-h` shows. `--help`, the man page and the completions have them all.

use clap::{Command, CommandFactory};

use super::flags::Cli;

/// The options that most people need, for each subcommand that has too many to take in.
fn common_options(subcommand: &str) -> Option<&'static str> {
    Some(match subcommand {
        "fit" => "input output dry-run target formula features exclude categorical loss lambda time-column memory",
        "predict" => "model input output keep interval explain scores memory",
        "evaluate" => "model json input interval by since until memory",
        "scan" => "input output target formula like features exclude categorical time-column memory",
        "report" => "model input output since until memory",
        _ => return None,
    })
}

/// The command line, with its `-h` cut short.
pub fn command() -> Command {
    shortened(Cli::command(), "fit").mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        shortened(subcommand, &name)
    })
}

fn shortened(mut command: Command, subcommand: &str) -> Command {
    const REST: &str = "These are the options that most people need; --help lists them all.";
    let Some(common) = common_options(subcommand) else { return command };
    command = match command.get_after_help().cloned() {
        Some(examples) => command.after_help(format!("{REST}\n\n{examples}")).after_long_help(examples),
        // Without a long text of its own, `--help` would end as `-h` does.
        None => command.after_help(REST).after_long_help(""),
    };
    command.mut_args(|arg| {
        let is_rare = arg.get_long().is_some_and(|long| !common.split(' ').any(|name| name == long));
        arg.hide_short_help(is_rare)
    })
}
