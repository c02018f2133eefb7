//! What each subcommand does with its flags.

use std::io::Write;

use clap::CommandFactory;

use super::flags::{
    Cli, Command, EvaluateFlags, Explained, ExportFlags, FitFlags, PredictFlags, ReportFlags, ScanFlags,
};
use super::printing::{NO_OUTPUT, write_stdout};
use super::progress::Progress;
use super::text::{self, Scanned};
use super::{demo, man, signals};
use crate::export::{Format, SqlOptions};
use crate::output::{Output, check_not_data, check_not_input};
use crate::runtime::budget::{Budget, ROOM_TO_READ};
use crate::runtime::error::{Error, Result};
use crate::settings::Reading;
use crate::{Input, Model, Options, Scan, Scoring};

/// What a refusal leaves for reading each column of a model, before any file is opened.
const READER_BYTES_PER_COLUMN: usize = 12 << 10;
const DEFAULT_SQL_TABLE: &str = "data";

pub fn execute(command: Command) -> Result<()> {
    match command {
        Command::Fit(flags) => fit(flags),
        Command::Predict(flags) => predict(flags),
        Command::Evaluate(flags) => evaluate(flags),
        Command::Scan(flags) => scan(flags),
        Command::Report(flags) => report(flags),
        Command::Export(flags) => export(flags),
        Command::Demo(flags) => demo::run(flags),
        Command::Completions { shell } => completions(shell),
        Command::Man => write_stdout(&man::page()?),
    }
}

/// Loads the model in the file `name`, which `output` must not replace. `bytes_in_use` gives the memory that the command
/// takes with it, before it reads any rows.
fn load_model(name: &str, output: &str, scoring: &Scoring, bytes_in_use: fn(&Model) -> usize) -> Result<Model> {
    let file = Model::locate(name, &scoring.reading)?;
    check_not_input(output, [&file], &scoring.reading)?;
    let budget = Budget::new(scoring.resources.memory);
    let model = Model::read(&file, budget)?;
    budget.release_free_memory();
    let bytes = bytes_in_use(&model);
    let to_read = ROOM_TO_READ + bytes / 2 + model.columns().count() * READER_BYTES_PER_COLUMN;
    budget.check(bytes, bytes + to_read, "using this model")?;
    Ok(model)
}

fn fit(flags: FitFlags) -> Result<()> {
    let FitFlags { input, output, dry_run, printing, mut options } = flags;
    let input = Input::paths(input);
    if dry_run {
        let preview = crate::preview(&input, &options)?;
        return printing.show(&preview, || text::preview(&preview), NO_OUTPUT);
    }
    let progress = Progress::start(printing.quiet, &mut options.resources);
    if options.retraining.state.is_some() || !options.retraining.validate.is_empty() {
        signals::cancel_on_request(options.resources.monitor.clone())?;
    }
    let fit = crate::retrain(&input, &options, &output)?;
    drop(progress);
    let shown = printing.show_fit(&fit, &output);
    // The process is about to end, and freeing a million names one by one takes a while.
    std::mem::forget(fit);
    shown
}

fn predict(flags: PredictFlags) -> Result<()> {
    let PredictFlags { using, input, output, keep, interval, explain, scores, mut scoring } = flags;
    scoring.explain = explain.is_some();
    scoring.explain_by_column = explain == Some(Explained::Column);
    scoring.scores = scores;
    let model = load_model(&using.model, &output, &scoring, Model::bytes_to_score)?;
    let progress = Progress::start(using.printing.quiet, &mut scoring.resources);
    let predicted = model.predict_to(&Input::paths(input), &output, &keep, interval, &scoring)?;
    drop(progress);
    using.printing.show(&predicted, || text::predicted(&predicted, &output), &output)
}

fn evaluate(flags: EvaluateFlags) -> Result<()> {
    let EvaluateFlags { using, input, interval, by, period, mut scoring } = flags;
    scoring.interval = interval;
    scoring.by = by;
    scoring.window = period.into();
    let model = load_model(&using.model, "-", &scoring, Model::bytes_to_score)?;
    let progress = Progress::start(using.printing.quiet, &mut scoring.resources);
    let evaluation = model.evaluate(&Input::paths(input), &scoring)?;
    drop(progress);
    using.printing.show(&evaluation, || text::evaluation(&evaluation), NO_OUTPUT)
}

fn scan(flags: ScanFlags) -> Result<()> {
    let ScanFlags { input, output, loss, printing, columns, folding, window, reading, resources } = flags;
    let input = Input::paths(input);
    let mut options = Options { columns, folding, window, reading, resources, ..Options::default() };
    options.penalty.loss = loss;
    let listing = input.list(&options.reading)?;
    check_not_input(&output, &listing.files, &options.reading)?;
    check_not_data(&output, Scan::MAGIC, &options.reading)?;

    let progress = Progress::start(printing.quiet, &mut options.resources);
    let scanned = Output::create(&output, &options.reading)?.finish(|writer| {
        let scan = crate::scan(&input, &options)?;
        let bytes = scan.to_bytes()?;
        writer.write_all(&bytes)?;
        Ok(Scanned {
            rows: scan.rows(),
            bytes: bytes.len(),
            lines_skipped: scan.moments.tally().lines_left_out,
            files_passed_over: listing.passed_over,
        })
    })?;
    drop(progress);
    printing.show(&scanned, || text::scanned(&scanned, &output), &output)
}

fn report(flags: ReportFlags) -> Result<()> {
    let ReportFlags { using, input, output, period, mut scoring } = flags;
    scoring.window = period.into();
    let input = if input.is_empty() { None } else { Some(Input::paths(input)) };
    let model = load_model(&using.model, &output, &scoring, Model::bytes_to_score)?;

    let progress = Progress::start(using.printing.quiet, &mut scoring.resources);
    model.report_to(input.as_ref(), &output, &scoring)?;
    drop(progress);
    let summary = serde_json::json!({"saved_as": output});
    using.printing.show(&summary, || vec![format!("wrote {output}")], &output)
}

fn export(flags: ExportFlags) -> Result<()> {
    let ExportFlags { model, format, output, table, dialect, keep, interval, scores, memory, instance_credentials } =
        flags;
    let has_sql_flags = table.is_some() || dialect.is_some() || !keep.is_empty() || interval.is_some() || scores;
    if has_sql_flags && format != Format::Sql {
        return Err(Error::options("--scores, --interval, --table, --dialect and --keep go with --format sql"));
    }
    let reading = Reading { instance_credentials, ..Reading::default() };
    let mut scoring = Scoring { reading, ..Scoring::default() };
    scoring.resources.memory = memory;
    let bytes_in_use = match format {
        Format::Sql if interval.is_some() => Model::bytes_to_write_sql_with_bounds,
        Format::Sql => Model::bytes_to_write_sql,
        Format::Csv => Model::bytes,
    };
    let model = load_model(&model, &output, &scoring, bytes_in_use)?;
    let table = table.unwrap_or(DEFAULT_SQL_TABLE.into());
    match format {
        Format::Csv => model.export(format, &table, &output, &scoring.reading),
        Format::Sql => {
            let options = SqlOptions { table, dialect: dialect.unwrap_or_default(), keep, interval, scores };
            model.export_sql(&options, &output, &scoring.reading)
        }
    }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ridge-stream", &mut script);
    write_stdout(&script)
}
