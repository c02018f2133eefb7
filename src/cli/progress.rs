//! Progress on stderr: a bar on a terminal, and in a log a plain line after a second and then every ten.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use crate::runtime::words::{count, number, printable};
use crate::settings::Resources;
use crate::{Event, Monitor};

const FIRST_LOG: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(10);
const REDRAW_EVERY: Duration = Duration::from_millis(200);
const BAR: &str = "{spinner} {prefix} [{bar:30}] {percent}%  {msg}  {binary_bytes_per_sec}  {eta} left";
const SPINNER: &str = "{spinner} {prefix}  {msg}  {elapsed}";

/// Dropping it clears the display.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping this ends the thread that writes the log.
    _logging: mpsc::Sender<()>,
}

/// Starts a stage of the run: with a bar if its size in `bytes` is known, and otherwise with a spinner.
fn begin(bar: &ProgressBar, purpose: &str, bytes: Option<u64>) {
    let style = ProgressStyle::with_template(if bytes.is_some() { BAR } else { SPINNER });
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    bar.reset();
    bar.set_length(bytes.unwrap_or(0));
    bar.set_prefix(purpose.to_owned());
    bar.set_message("");
}

fn log_line(bar: &ProgressBar) -> String {
    let mut status = bar.message();
    if status.is_empty() {
        status = format!("{} so far", HumanDuration(bar.elapsed()));
    }
    if let Some(length) = bar.length()
        && length > 0
    {
        let percent = (100 * bar.position() / length).min(100);
        let speed = HumanBytes(bar.per_sec() as u64);
        status += &format!(", {percent}%, {speed}/s, {} left", HumanDuration(bar.eta()));
    }
    format!("{}: {status}", bar.prefix())
}

/// Writes a line at intervals, until `ended` closes.
fn write_log(bar: &ProgressBar, ended: &Receiver<()>) {
    let mut wait = FIRST_LOG;
    while ended.recv_timeout(std::mem::replace(&mut wait, LOG_EVERY)) == Err(RecvTimeoutError::Timeout) {
        writeln!(std::io::stderr(), "{}", log_line(bar)).ok();
    }
}

/// A monitor that keeps `bar` up to date.
fn monitor_for(bar: ProgressBar) -> Monitor {
    let rows_read = AtomicU64::new(0);
    Monitor::new(move |event| match event {
        Event::Pass { purpose, bytes } => {
            rows_read.store(0, Relaxed);
            begin(&bar, purpose, bytes);
        }
        Event::Read { rows, bytes } => {
            let total = rows_read.fetch_add(rows, Relaxed) + rows;
            bar.set_message(format!("{} rows", count(total)));
            bar.inc(bytes);
        }
        Event::Solving => begin(&bar, "solving", None),
        Event::Descent { pass, lambda, objective, gap } => {
            let lambda = number(lambda);
            let bound = number(gap);
            bar.set_message(format!("lambda {lambda}, pass {pass}, objective {objective:.8e}, bound {bound}"));
        }
        Event::Note(note) => bar.suspend(|| {
            writeln!(std::io::stderr(), "{}", printable(note)).ok();
        }),
    })
}

impl Progress {
    /// Gives `resources` a monitor that shows progress, unless `is_quiet`.
    pub fn start(is_quiet: bool, resources: &mut Resources) -> Self {
        let (sender, ended) = mpsc::channel();
        let is_terminal = std::io::stderr().is_terminal();
        let bar = if is_terminal && !is_quiet { ProgressBar::new(0) } else { ProgressBar::hidden() };
        let progress = Self { bar: bar.clone(), _logging: sender };
        if is_quiet {
            return progress;
        }
        begin(&bar, "opening the input", None);
        if is_terminal {
            bar.enable_steady_tick(REDRAW_EVERY);
        } else {
            let bar = bar.clone();
            std::thread::spawn(move || write_log(&bar, &ended));
        }
        resources.monitor = monitor_for(bar);
        progress
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
