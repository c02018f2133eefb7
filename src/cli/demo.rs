//! `demo`: writes a seeded Parquet file with known coefficients, and fits it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::flags::{DEFAULT_MODEL, DemoFlags};
use super::progress::Progress;
use crate::output::Output;
use crate::runtime::error::{Error, Result};
use crate::runtime::words::number;
use crate::{Event, Input, Model, Monitor, Options, Reading};

const FILE: &str = "demo.parquet";
const WRITER: &str = "ridge-stream demo";
const INTERCEPT: f64 = 10.0;
/// The values in a row group.
const GROUP: u64 = 2 << 20;

/// 3, −3/2, 3/3, −3/4, ...
fn coefficient(j: usize) -> f64 {
    3.0 / (j + 1) as f64 * if j.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// The sum of four uniform numbers, scaled to mean 0 and variance 1.
fn bell(rng: &mut fastrand::Rng) -> f64 {
    let parts: [u16; 4] = bytemuck::cast(rng.u64(..));
    (f64::from(parts.into_iter().map(u32::from).sum::<u32>()) / 65_535.0 - 2.0) * 3f64.sqrt()
}

/// Each feature leans on the one before it, and the noise has variance 1.
fn batch(rng: &mut fastrand::Rng, rows: usize, features: usize) -> Result<RecordBatch> {
    let mut y = Vec::from_iter((0..rows).map(|_| INTERCEPT + bell(rng)));
    let (mut x, mut columns) = (vec![0.0; rows], Vec::new());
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

fn write(rows: u64, features: usize, monitor: &Monitor) -> Result<()> {
    let (row_bytes, group) = (8 * (features as u64 + 1), (GROUP / (features as u64 + 1)).max(256));
    monitor.tell(Event::Pass { purpose: "writing demo.parquet", bytes: Some(rows.saturating_mul(row_bytes)) });
    let properties = WriterProperties::builder().set_created_by(WRITER.into()).set_dictionary_enabled(false);
    let properties = properties.set_statistics_enabled(EnabledStatistics::None).set_offset_index_disabled(true);
    let properties = properties.set_max_row_group_row_count(Some(2 * group as usize)).build();
    Output::create(FILE, &Reading::default())?.finish(|file| {
        let mut rng = fastrand::Rng::with_seed(0);
        let mut writer = ArrowWriter::try_new(file, batch(&mut rng, 0, features)?.schema(), Some(properties))?;
        for start in (0..rows).step_by(group as usize / 8) {
            let length = (group / 8).min(rows - start);
            writer.write(&batch(&mut rng, length as usize, features)?)?;
            monitor.tell(Event::Read { rows: length, bytes: length * row_bytes });
        }
        Ok(writer.close().map(drop)?)
    })
}

fn check_ours(path: &str, is_ours: impl Fn() -> Option<bool>, remedy: &str) -> Result<()> {
    match std::fs::symlink_metadata(path).is_err() || is_ours() == Some(true) {
        true => Ok(()),
        false => {
            Err(Error::input(format!("the demo did not write this file, and will not replace it; {remedy}"))
                .in_file(path))
        }
    }
}

pub fn run(DemoFlags { rows, features, output, printing, resources }: DemoFlags) -> Result<()> {
    let footer = || ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(FILE).ok()?).ok();
    check_ours(FILE, || Some(footer()?.file_metadata().created_by() == Some(WRITER)), "run it in another folder")?;
    if output.is_none() {
        check_ours(
            DEFAULT_MODEL,
            || Some(Model::load(DEFAULT_MODEL).ok()?.demo),
            "give --output, or run it in another folder",
        )?;
    }
    let (output, mut options) = (output.unwrap_or(DEFAULT_MODEL.into()), Options { resources, ..Options::default() });
    options.columns.target = vec!["y".into()];
    let progress = Progress::start(printing.quiet, &mut options.resources);
    write(rows, features as usize, &options.resources.monitor)?;
    crate::runtime::budget::release_free_memory();
    let fit = crate::retrain::publish(&Input::paths([FILE]), &options, &output, |model| model.demo = true)?;
    drop(progress);
    printing.show_fit(&fit, &output)?;
    let worst = fit.model.targets[0]
        .coefficients
        .iter()
        .enumerate()
        .map(|(j, found)| (found - coefficient(j)).abs())
        .fold(0.0, f64::max);
    let truth = format!(
        "\n{FILE} has y = 10 + 3·x0 − (3/2)·x1 + (3/3)·x2 − ... + noise; every coefficient is within {} of that.\n",
        number(worst)
    );
    if printing.json || output == "-" { Ok(()) } else { super::write_out(truth.as_bytes()) }
}
