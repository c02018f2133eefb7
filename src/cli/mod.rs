//! The command: flags in, a summary and an exit code out.

mod demo;
mod flags;
mod progress;
mod signals;
mod text;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser};
use serde::Serialize;

use self::flags::{Cli, Command, FitFlags, Printing, Using};
use self::progress::Progress;
use self::text::Scanned;
use crate::output::{Output, check_not_data, check_not_input};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::panics;
use crate::runtime::words::printable;
use crate::{Fit, Format, Input, Model, Options, Reading, Scan, Scoring, SqlOptions};

/// Runs the command line `arguments`, the program's name first, and returns its exit code.
///
/// It takes over the process's panic hook and some of its signals.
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
    let command = cli.command.unwrap_or(Command::Fit(cli.fit));
    let Err(error) = panics::own_code(|| execute(command)) else { return 0 };
    let code = match error.kind() {
        ErrorKind::Options => 2,
        ErrorKind::NotConverged => 3,
        ErrorKind::Rejected => 4,
        ErrorKind::StateInUse => 5,
        ErrorKind::Cancelled => signals::exit_code(),
        ErrorKind::Input | ErrorKind::Io | ErrorKind::TooLarge | ErrorKind::Internal => 1,
    };
    if code != 0 {
        writeln!(std::io::stderr(), "error: {}", printable(&error.to_string())).ok();
    }
    code
}

/// Parses the flags of `fit` into options, as the Python package does for its keywords.
pub fn options(flags: impl IntoIterator<Item = String>) -> Result<Options> {
    #[derive(Parser)]
    #[command(no_binary_name = true, disable_help_flag = true)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    let first_line = |error: clap::Error| {
        error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
    };
    Flags::try_parse_from(flags).map(|flags| flags.options).map_err(|error| Error::options(first_line(error)))
}

fn write_out(bytes: &[u8]) -> Result<()> {
    match Output::create("-", &Reading::default())?.finish(|writer| Ok(writer.write_all(bytes)?)) {
        Err(error) if error.kind() == ErrorKind::Cancelled => Ok(()),
        written => written,
    }
}

impl Printing {
    /// Prints the account of a run: to stdout, unless its output went there.
    fn show(&self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>, output: &str) -> Result<()> {
        let text = if self.json {
            // JSON escapes the first 32 control characters by itself, and allows the others to be.
            let escape =
                |c: char| if c >= '\x7f' && c.is_control() { format!("\\u{:04x}", c as u32) } else { c.to_string() };
            serde_json::to_string_pretty(value).map_err(Error::input)?.chars().map(escape).collect::<String>() + "\n"
        } else {
            lines().iter().map(|line| printable(line) + "\n").collect()
        };
        match output {
            "-" | "/dev/stdout" if self.quiet && !self.json => Ok(()),
            "-" | "/dev/stdout" => std::io::stderr().write_all(text.as_bytes()).or(Ok(())),
            _ => write_out(text.as_bytes()),
        }
    }

    fn show_fit(&self, fit: &Fit, output: &str) -> Result<()> {
        self.show(&fit.summary, || text::summary(&fit.summary), output)?;
        fit.summary.failure().map_or(Ok(()), Err)
    }
}

impl Using {
    /// Loads the model, which `output` must not replace, and starts the progress display.
    fn open(&self, scoring: &mut Scoring, output: &str) -> Result<(Model, Progress)> {
        let file = Model::locate(&self.model, &scoring.reading)?;
        check_not_input(output, [&file], &scoring.reading)?;
        let model = Model::read(&file, Budget::new(scoring.resources.memory))?;
        Ok((model, Progress::start(self.printing.quiet, &mut scoring.resources)))
    }
}

fn fit(FitFlags { input, output, dry_run, printing, mut options }: FitFlags) -> Result<()> {
    let input = Input::paths(input);
    if dry_run {
        let preview = crate::preview(&input, &options)?;
        return printing.show(&preview, || text::preview(&preview), "");
    }
    let progress = Progress::start(printing.quiet, &mut options.resources);
    if options.retraining.state.is_some() {
        signals::cancel_on_request(options.resources.monitor.clone())?;
    }
    let fit = crate::retrain(&input, &options, &output)?;
    drop(progress);
    printing.show_fit(&fit, &output)
}

fn execute(command: Command) -> Result<()> {
    match command {
        Command::Fit(flags) => fit(flags),
        Command::Demo(flags) => demo::run(flags),
        Command::Predict { using, input, output, keep, interval, mut scoring } => {
            let (model, progress) = using.open(&mut scoring, &output)?;
            let predicted = model.predict_to(&Input::paths(input), &output, &keep, interval, &scoring)?;
            drop(progress);
            using.printing.show(&predicted, || text::predicted(&predicted, &output), &output)
        }
        Command::Evaluate { using, input, period, mut scoring } => {
            scoring.window = period.into();
            let (model, progress) = using.open(&mut scoring, "-")?;
            let evaluation = model.evaluate(&Input::paths(input), &scoring)?;
            drop(progress);
            using.printing.show(&evaluation, || text::evaluation(&evaluation), "")
        }
        Command::Scan { input, output, printing, columns, folding, window, reading, resources } => {
            let (input, mut options) =
                (Input::paths(input), Options { columns, folding, window, reading, resources, ..Options::default() });
            let listing = input.list(&options.reading)?;
            check_not_input(&output, &listing.files, &options.reading)?;
            check_not_data(&output, Scan::MAGIC, &options.reading)?;
            let progress = Progress::start(printing.quiet, &mut options.resources);
            let scanned = Output::create(&output, &options.reading)?.finish(|writer| {
                let scan = crate::scan(&input, &options)?;
                let bytes = scan.to_bytes()?;
                writer.write_all(&bytes)?;
                let lines_skipped = scan.moments.tally().extras.lines_left_out;
                Ok(Scanned {
                    rows: scan.rows(),
                    bytes: bytes.len(),
                    lines_skipped,
                    files_passed_over: listing.passed_over,
                })
            })?;
            drop(progress);
            printing.show(&scanned, || text::scanned(&scanned, &output), &output)
        }
        Command::Report { using, input, output, period, mut scoring } => {
            scoring.window = period.into();
            let input = (!input.is_empty()).then(|| Input::paths(input));
            let listing = input.as_ref().map(|input| input.list(&scoring.reading)).transpose()?.unwrap_or_default();
            check_not_input(&output, &listing.files, &scoring.reading)?;
            let (model, progress) = using.open(&mut scoring, &output)?;
            check_not_data(&output, b"<", &scoring.reading)?;
            Output::create(&output, &scoring.reading)?
                .finish(|writer| Ok(writer.write_all(model.report(input.as_ref(), &scoring)?.as_bytes())?))?;
            drop(progress);
            using.printing.show(&serde_json::json!({"saved_as": output}), || vec![format!("wrote {output}")], &output)
        }
        Command::Export { model, format, output, table, dialect, keep, instance_credentials } => {
            if format != Format::Sql && (table.is_some() || dialect.is_some() || !keep.is_empty()) {
                return Err(Error::options("--table, --dialect and --keep go with --format sql"));
            }
            let mut scoring =
                Scoring { reading: Reading { instance_credentials, ..Reading::default() }, ..Scoring::default() };
            let (model, _) =
                Using { model, printing: Printing { json: false, quiet: true } }.open(&mut scoring, &output)?;
            let table = table.unwrap_or("data".into());
            match format {
                Format::Csv => model.export(format, &table, &output, &scoring.reading),
                Format::Sql => {
                    let options = SqlOptions { table, dialect: dialect.unwrap_or_default(), keep };
                    model.export_sql(&options, &output, &scoring.reading)
                }
            }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ridge-stream", &mut script);
            write_out(&script)
        }
        Command::Man => write_out(&flags::man_page()?),
    }
}
