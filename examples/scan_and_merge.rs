//! Scans each file apart, as separate machines would, then merges the moments and fits them without the rows.
//!
//! `cargo run --release --example scan_and_merge -- revenue north.parquet south.parquet`

use ridge_stream::{Input, Model, Options, Result, Scan, scan};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [target, first, others @ ..] = &arguments[..] else {
        eprintln!("usage: scan_and_merge TARGET FILE...");
        std::process::exit(2);
    };
    let model = run(target, first, others)?;
    println!("{} rows, lambda {:.4}", model.rows, model.targets[0].lambda);
    Ok(())
}

pub fn run(target: &str, first: &str, others: &[String]) -> Result<Model> {
    let mut options = Options::default();
    options.columns.target = vec![target.to_owned()];

    let mut total = Scan::from_bytes(&on_a_worker(first, &options)?)?;
    for file in others {
        total.merge(Scan::from_bytes(&on_a_worker(file, &options)?)?)?;
    }
    Ok(total.solve(&options)?.model)
}

/// The bytes to send back. Their size depends on the features, and not on the rows.
fn on_a_worker(file: &str, options: &Options) -> Result<Vec<u8>> {
    scan(&Input::paths([file]), options)?.to_bytes()
}
