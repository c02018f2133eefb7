//! `demo`: writes a seeded Parquet file with known coefficients, and fits it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::flags::{DEFAULT_MODEL, DemoFlags};
use super::printing::write_stdout;
use super::progress::Progress;
use crate::output::Output;
use crate::runtime::budget::release_free_memory;
use crate::runtime::error::{Error, Result};
use crate::runtime::words::number;
use crate::settings::Reading;
use crate::{Event, Input, Model, Monitor, Options};

const FILE: &str = "demo.parquet";
const WRITER: &str = "ridge-stream demo";
const INTERCEPT: f64 = 10.0;
/// The values in a row group.
const GROUP_VALUES: u64 = 4 << 20;
const LEAST_GROUP_ROWS: u64 = 512;
const BATCHES_PER_GROUP: u64 = 16;

/// 3, −3/2, 3/3, −3/4, ...
fn coefficient(j: usize) -> f64 {
    let size = 3.0 / (j + 1) as f64;
    if j.is_multiple_of(2) { size } else { -size }
}

/// The sum of four uniform numbers, scaled to mean 0 and variance 1.
fn bell(rng: &mut fastrand::Rng) -> f64 {
    let parts: [u16; 4] = bytemuck::cast(rng.u64(..));
    let sum: u32 = parts.into_iter().map(u32::from).sum();
    (f64::from(sum) / f64::from(u16::MAX) - 2.0) * 3f64.sqrt()
}

/// Each feature is correlated with the one before it, and the noise has variance 1.
fn batch(rng: &mut fastrand::Rng, rows: usize, features: usize) -> Result<RecordBatch> {
    let mut y = Vec::from_iter((0..rows).map(|_| INTERCEPT + bell(rng)));
    let mut x = vec![0.0; rows];
    let mut columns = Vec::new();
    for j in 0..features {
        for (x, y) in x.iter_mut().zip(&mut y) {
            *x = 0.6 * *x + 0.8 * bell(rng);
            *y += coefficient(j) * *x;
        }
        columns.push((format!("x{j}"), Arc::new(Float64Array::from(x.clone())) as ArrayRef));
    }
    columns.push(("y".into(), Arc::new(Float64Array::from(y))));
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn parquet_properties(group_rows: u64) -> WriterProperties {
    WriterProperties::builder()
        .set_created_by(WRITER.into())
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_max_row_group_row_count(Some(group_rows as usize))
        .build()
}

fn write_table(rows: u64, features: usize, monitor: &Monitor) -> Result<()> {
    let columns = features as u64 + 1;
    let row_bytes = columns * size_of::<f64>() as u64;
    let rows_that_fit = (GROUP_VALUES / columns).max(LEAST_GROUP_ROWS);
    let group_rows = rows_that_fit - rows_that_fit % 2;
    let batch_rows = group_rows / BATCHES_PER_GROUP;
    monitor.tell(Event::Pass { purpose: "writing demo.parquet", bytes: Some(rows.saturating_mul(row_bytes)) });
    Output::create(FILE, &Reading::default())?.finish(|file| {
        let mut rng = fastrand::Rng::with_seed(0);
        let schema = batch(&mut rng, 0, features)?.schema();
        let mut writer = ArrowWriter::try_new(file, schema, Some(parquet_properties(group_rows)))?;
        for start in (0..rows).step_by(batch_rows as usize) {
            let length = batch_rows.min(rows - start);
            writer.write(&batch(&mut rng, length as usize, features)?)?;
            monitor.tell(Event::Read { rows: length, bytes: length * row_bytes });
        }
        writer.close()?;
        Ok(())
    })
}

fn is_demo_table(path: &str) -> bool {
    let Ok(file) = std::fs::File::open(path) else { return false };
    let Ok(footer) = ParquetMetaDataReader::new().parse_and_finish(&file) else { return false };
    footer.file_metadata().created_by() == Some(WRITER)
}

fn is_demo_model(path: &str) -> bool {
    Model::load(path).is_ok_and(|model| model.demo)
}

/// Fails if there is a file at `path` that an earlier demo did not write.
fn check_replaceable(path: &str, is_ours: fn(&str) -> bool, remedy: &str) -> Result<()> {
    let exists = std::fs::symlink_metadata(path).is_ok();
    if exists && !is_ours(path) {
        let message = format!("the demo did not write this file, and will not replace it; {remedy}");
        return Err(Error::input(message).in_file(path));
    }
    Ok(())
}

/// Says how near the fitted coefficients are to those that the table was made with.
fn comparison_with_truth(coefficients: &[f64]) -> String {
    let mut worst = 0f64;
    for (j, found) in coefficients.iter().enumerate() {
        worst = worst.max((found - coefficient(j)).abs());
    }
    format!(
        "\n{FILE} has y = 10 + 3·x0 − (3/2)·x1 + (3/3)·x2 − ... + noise; every coefficient is within {} of that.\n",
        number(worst)
    )
}

pub fn run(flags: DemoFlags) -> Result<()> {
    let DemoFlags { rows, features, output, printing, resources } = flags;
    check_replaceable(FILE, is_demo_table, "run it in another folder")?;
    if output.is_none() {
        check_replaceable(DEFAULT_MODEL, is_demo_model, "give --output, or run it in another folder")?;
    }
    let output = output.unwrap_or(DEFAULT_MODEL.into());
    let mut options = Options { resources, ..Options::default() };
    options.columns.target = vec!["y".into()];

    let progress = Progress::start(printing.quiet, &mut options.resources);
    write_table(rows, features as usize, &options.resources.monitor)?;
    release_free_memory();
    let fit = crate::retrain::publish(&Input::paths([FILE]), &options, &output, |model| {
        model.demo = true;
        Ok(())
    })?;
    drop(progress);

    printing.show_fit(&fit, &output)?;
    if printing.json || output == "-" {
        return Ok(());
    }
    write_stdout(comparison_with_truth(&fit.model.targets[0].coefficients).as_bytes())
}
