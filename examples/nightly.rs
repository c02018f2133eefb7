//! A nightly job: reads only the files that are new, reports its progress, and publishes the model if the quality
//! gate lets it through.
//!
//! `cargo run --release --example nightly -- events/ revenue today.parquet models/`

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ridge_stream::{Event, Input, Monitor, Options, Result, retrain};

const DEADLINE: Duration = Duration::from_secs(3600);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [events, target, validation, folder] = &arguments[..] else {
        eprintln!("usage: nightly TRAINING_FOLDER TARGET VALIDATION_FILE OUTPUT_FOLDER");
        std::process::exit(2);
    };
    run(events, target, validation, Path::new(folder))
}

pub fn run(events: &str, target: &str, validation: &str, folder: &Path) -> Result<()> {
    let rows_read = AtomicU64::new(0);
    let monitor = Monitor::new(move |event| match event {
        Event::Read { rows, .. } => {
            rows_read.fetch_add(rows, Ordering::Relaxed);
        }
        Event::Solving => eprintln!("read {} rows", rows_read.swap(0, Ordering::Relaxed)),
        Event::Note(note) => eprintln!("{note}"),
        _ => {}
    });

    // A cancelled run keeps its checkpoint, from which the next one goes on.
    let watchdog = monitor.clone();
    std::thread::spawn(move || {
        std::thread::sleep(DEADLINE);
        watchdog.cancel();
    });

    std::fs::create_dir_all(folder)?;
    let mut options = Options::default();
    options.columns.target = vec![target.to_owned()];
    options.retraining.state = Some(folder.join("state"));
    options.retraining.validate = vec![validation.to_owned()];
    options.resources.monitor = monitor;

    let fitted = retrain(&Input::paths([events]), &options, folder.join("model.json"))?;
    // The old model stays in place if the gate refuses the new one.
    if let Some(refusal) = fitted.summary.failure() {
        return Err(refusal);
    }
    println!("published a model of {} rows", fitted.model.rows);
    Ok(())
}
