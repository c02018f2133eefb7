//! Progress on stderr: a bar on a terminal, and a plain line every ten seconds in a log.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use crate::runtime::words::{count, number, printable};
use crate::{Event, Monitor, Resources};

const LOG_EVERY: Duration = Duration::from_secs(10);
const BAR: &str = "{prefix} [{bar:30}] {percent}%  {msg}  {binary_bytes_per_sec}  {eta} left";
const SPINNER: &str = "{spinner} {prefix}  {msg}  {elapsed}";

/// Dropping it clears the display.
pub struct Progress {
    bar: ProgressBar,
    _logging: mpsc::Sender<()>,
}

fn begin(bar: &ProgressBar, purpose: &str, bytes: Option<u64>) {
    let style = ProgressStyle::with_template(if bytes.is_some() { BAR } else { SPINNER });
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    bar.reset();
    bar.set_length(bytes.unwrap_or(0));
    bar.set_prefix(purpose.to_owned());
    bar.set_message("");
}

fn log_line(bar: &ProgressBar) -> String {
    let pace = bar.length().filter(|&length| length > 0).map(|length| {
        format!(
            ", {}%, {}/s, {} left",
            (100 * bar.position() / length).min(100),
            HumanBytes(bar.per_sec() as u64),
            HumanDuration(bar.eta())
        )
    });
    format!(
        "{}: {}{}",
        bar.prefix(),
        Some(bar.message())
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| format!("{} so far", HumanDuration(bar.elapsed()))),
        pace.unwrap_or_default()
    )
}

impl Progress {
    /// Gives `resources` a monitor that shows progress, unless `is_quiet`.
    pub fn start(is_quiet: bool, resources: &mut Resources) -> Self {
        let ((sender, ended), is_terminal) = (mpsc::channel(), std::io::stderr().is_terminal());
        let bar = if is_terminal && !is_quiet { ProgressBar::new(0) } else { ProgressBar::hidden() };
        let progress = Self { bar: bar.clone(), _logging: sender };
        if is_quiet {
            return progress;
        }
        begin(&bar, "opening the input", None);
        if is_terminal {
            bar.enable_steady_tick(Duration::from_millis(200));
        } else {
            let bar = bar.clone();
            std::thread::spawn(move || {
                while ended.recv_timeout(LOG_EVERY) == Err(RecvTimeoutError::Timeout) {
                    writeln!(std::io::stderr(), "{}", log_line(&bar)).ok();
                }
            });
        }
        let seen = AtomicU64::new(0);
        resources.monitor = Monitor::new(move |event| match event {
            Event::Pass { purpose, bytes } => {
                seen.store(0, Relaxed);
                begin(&bar, purpose, bytes);
            }
            Event::Read { rows, bytes } => {
                bar.set_message(format!("{} rows", count(seen.fetch_add(rows, Relaxed) + rows)));
                bar.inc(bytes);
            }
            Event::Solving => begin(&bar, "solving", None),
            Event::Descent { pass, lambda, objective, gap } => {
                bar.set_message(format!(
                    "lambda {}, pass {pass}, objective {objective:.8e}, bound {}",
                    number(lambda),
                    number(gap)
                ));
            }
            Event::Note(note) => bar.suspend(|| drop(writeln!(std::io::stderr(), "{}", printable(note)))),
        });
        progress
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
