//! The subcommands and their flags. Help, completions and the man page all come from these.

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::export::{Dialect, Format};
use crate::runtime::time;

use crate::settings::{Columns, Folding, Loss, Reading, Resources, Window};
use crate::{Options, Scoring};

pub const DEFAULT_MODEL: &str = "ridge-model.json";

const EXAMPLES: &str = "\
Examples:
  ridge-stream demo
  ridge-stream --input big.parquet
  ridge-stream --input 'sales/*.csv.gz' --target revenue --exclude order_id --lambda cv
  ridge-stream --input events/ --state state/ --validate today.parquet --output model.json
  ridge-stream predict --model model.json --input new.parquet --keep id --output scored.parquet

Exit codes: 0 done, 1 bad input or I/O, 2 bad options, 3 not converged,
4 refused by the quality gate, 5 state in use.";

/// Exact ridge regression on data too big for memory
#[derive(Parser)]
#[command(name = "ridge-stream", version, after_help = EXAMPLES, max_term_width = 120)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub fit: FitFlags,
}

#[derive(Args)]
pub struct Printing {
    /// Print the summary as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct FitFlags {
    /// Files, folders, globs or addresses (s3, gs, az, abfss, https); - is stdin
    #[arg(long, short, value_name = "PATH", num_args = 1.., required = true)]
    pub input: Vec<String>,
    /// Where the model goes
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_MODEL)]
    pub output: String,
    /// Show each column's role, the solver and the memory plan, and stop
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub printing: Printing,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Using {
    /// The model's file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_MODEL)]
    pub model: String,
    #[command(flatten)]
    pub printing: Printing,
}

#[derive(Args)]
pub struct Period {
    /// The column that holds each row's time (default: the one that the model was fitted with)
    #[arg(long, value_name = "COL")]
    time_column: Option<String>,
    /// Score rows from this date or time on
    #[arg(long, value_name = "DATE", value_parser = time::instant)]
    since: Option<f64>,
    /// Score rows before this date or time
    #[arg(long, value_name = "DATE", value_parser = time::instant)]
    until: Option<f64>,
}

impl From<Period> for Window {
    fn from(Period { time_column, since, until }: Period) -> Self {
        Self { time_column, since, until, half_life: None, backtest: None }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Explained {
    Term,
    Column,
}

#[derive(Args)]
pub struct PredictFlags {
    #[command(flatten)]
    pub using: Using,
    /// Files, folders, globs or addresses (s3, gs, az, abfss, https); - is stdin
    #[arg(long, short, value_name = "PATH", num_args = 1.., required = true)]
    pub input: Vec<String>,
    /// A .parquet or .csv file; - is CSV on stdout
    #[arg(long, short, value_name = "FILE")]
    pub output: String,
    /// Columns to copy to the output, as names or * patterns
    #[arg(long, value_name = "COLS")]
    pub keep: Vec<String>,
    /// Add a prediction interval of this probability, such as 0.95; the model needs --posterior
    #[arg(long, value_name = "LEVEL", allow_hyphen_values = true)]
    pub interval: Option<f64>,
    /// Add a baseline and an effect for each term, or for each column, which add up to the prediction on the link's scale
    #[arg(long, value_name = "BY", num_args = 0..=1, default_missing_value = "term")]
    pub explain: Option<Explained>,
    /// Add each class's score to its label; the scores are not probabilities
    #[arg(long)]
    pub scores: bool,
    #[command(flatten)]
    pub scoring: Scoring,
}

#[derive(Args)]
pub struct EvaluateFlags {
    #[command(flatten)]
    pub using: Using,
    /// Files, folders, globs or addresses (s3, gs, az, abfss, https); - is stdin
    #[arg(long, short, value_name = "PATH", num_args = 1.., required = true)]
    pub input: Vec<String>,
    /// Also give the coverage and the width of prediction intervals of this probability; the model needs --posterior
    #[arg(long, value_name = "LEVEL", allow_hyphen_values = true)]
    pub interval: Option<f64>,
    /// Also give the errors for each value of these columns, as names or * patterns (default: the model's groups)
    #[arg(long, value_name = "COLS")]
    pub by: Vec<String>,
    #[command(flatten)]
    pub period: Period,
    #[command(flatten)]
    pub scoring: Scoring,
}

#[derive(Args)]
pub struct ScanFlags {
    /// Files, folders, globs or addresses (s3, gs, az, abfss, https); - is stdin
    #[arg(long, short, value_name = "PATH", num_args = 1.., required = true)]
    pub input: Vec<String>,
    /// The .moments file to write
    #[arg(long, short, value_name = "FILE")]
    pub output: String,
    /// It is taken only so that the refusal can say why.
    #[arg(long, hide = true)]
    pub loss: Option<Loss>,
    #[command(flatten)]
    pub printing: Printing,
    #[command(flatten)]
    pub columns: Columns,
    #[command(flatten)]
    pub folding: Folding,
    #[command(flatten)]
    pub window: Window,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Args)]
pub struct ReportFlags {
    #[command(flatten)]
    pub using: Using,
    /// Rows on which to score the model, and over which each column's effect is averaged
    #[arg(long, short, value_name = "PATH", num_args = 1..)]
    pub input: Vec<String>,
    /// The .html file to write
    #[arg(long, short, value_name = "FILE")]
    pub output: String,
    #[command(flatten)]
    pub period: Period,
    #[command(flatten)]
    pub scoring: Scoring,
}

#[derive(Args)]
pub struct ExportFlags {
    /// The model's file
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_MODEL)]
    pub model: String,
    /// What to write
    #[arg(long, value_name = "FORMAT")]
    pub format: Format,
    /// The file to write; - is stdout
    #[arg(long, short, value_name = "FILE")]
    pub output: String,
    /// The table that the SQL selects from (default: data)
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// The database that the SQL is for (default: duckdb, whose text also runs on SQLite)
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub dialect: Option<Dialect>,
    /// Columns for the SQL to select beside the prediction, such as ids
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// Have the SQL select the bounds of a prediction interval of this probability; the model needs --posterior
    #[arg(long, value_name = "LEVEL", allow_hyphen_values = true)]
    pub interval: Option<f64>,
    /// Have the SQL select each class's score beside its label
    #[arg(long)]
    pub scores: bool,
    /// The memory budget, such as 512M or 4G (default: half of what the machine allows)
    #[arg(long, value_name = "SIZE", value_parser = crate::settings::parse::size)]
    pub memory: Option<usize>,
    /// Let credentials for S3, Google Cloud or Azure come from the instance metadata service
    #[arg(long)]
    pub instance_credentials: bool,
}

#[derive(Args)]
pub struct DemoFlags {
    /// The rows to write
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    pub rows: u64,
    /// The features to write
    #[arg(long, value_name = "P", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub features: u32,
    /// Where the model goes (default: ridge-model.json, unless that is another model)
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<String>,
    #[command(flatten)]
    pub printing: Printing,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is one of it")]
pub enum Command {
    /// Fit a model; this is also what happens with no command
    #[command(after_help = EXAMPLES)]
    Fit(FitFlags),
    /// Write a prediction for every row
    Predict(PredictFlags),
    /// Score a model on rows that have its targets
    Evaluate(EvaluateFlags),
    /// Accumulate rows into a .moments file, which merges with others and fits without the rows
    Scan(ScanFlags),
    /// Draw a model as one self-contained HTML page
    Report(ReportFlags),
    /// Write a model as a CSV table of coefficients, or as SQL
    Export(ExportFlags),
    /// Write a seeded demo.parquet, then fit it
    Demo(DemoFlags),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}
