//! A folder to run the binary in, and ways to put files there.

use std::fs::{self, File};
use std::io::Write;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::WriterProperties;
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_ridge-stream");
pub const MODEL: &str = "ridge-model.json";
/// The binary runs in a zone that is not UTC, and that no result may depend on.
const ZONE: &str = "Australia/Adelaide";
/// x = 1..5, y = 2x + 1.
pub const T: &str = "x,y\n1,3\n2,5\n3,7\n4,9\n5,11\n";

/// The rows of [`T`], often enough for the quality gate.
pub fn many_of_t() -> String {
    format!("{T}{}", T["x,y\n".len()..].repeat(6))
}

pub struct Folder(tempfile::TempDir);

pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// A model's file, and the summary of its run.
#[derive(Clone)]
pub struct Fitted {
    pub model: Value,
    pub summary: Value,
}

pub fn floats(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(float).collect()
}

pub fn float(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

impl Fitted {
    pub fn get(&self, key: &str) -> &Value {
        &self.model["targets"][0][key]
    }

    /// The model without its record of the options that were given.
    pub fn substance(mut self) -> Value {
        self.model.as_object_mut().unwrap().remove("fitted_with").unwrap();
        self.model
    }

    /// The coefficients, then the intercept.
    pub fn answer(&self) -> Vec<f64> {
        [floats(self.get("coefficients")), vec![float(self.get("intercept"))]].concat()
    }

    pub fn scores(&self) -> Vec<f64> {
        self.get("path").as_array().unwrap().iter().map(|point| float(&point["score"])).collect()
    }
}

/// A value below this share of the largest expected one counts as near zero.
const NEAR_ZERO: f64 = 1e-2;

/// Each value is within `tolerance` of the expected one, relative to that.
///
/// Values that are computed together share their rounding errors, so one that is near zero beside the others has fewer
/// correct digits. It is allowed the error of a value that is [`NEAR_ZERO`] times the largest. If every expected value
/// is 0 there is no scale to go by: use [`assert_zero`].
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let largest = expected.iter().map(|value| value.abs()).fold(0.0, f64::max);
    assert!(largest > 0.0, "nothing can be relative to {expected:?}; use assert_zero");
    assert_errors(found, expected, |value| tolerance * value.abs().max(NEAR_ZERO * largest));
}

/// Each value is within the absolute `margin` of the expected one, as suits values printed to a fixed decimal place.
#[track_caller]
pub fn assert_within(found: &[f64], expected: &[f64], margin: f64) {
    assert_errors(found, expected, |_| margin);
}

/// Each value is within the absolute `margin` of 0.
#[track_caller]
pub fn assert_zero(found: &[f64], margin: f64) {
    assert_within(found, &vec![0.0; found.len()], margin);
}

/// `allowed` gives the largest error that each expected value may have.
#[track_caller]
fn assert_errors(found: &[f64], expected: &[f64], allowed: impl Fn(f64) -> f64) {
    assert_eq!(found.len(), expected.len(), "{found:?} is not {expected:?}");
    for (k, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let margin = allowed(expected);
        assert!((found - expected).abs() <= margin, "value {k}: {found} is not within {margin:e} of {expected}");
    }
}

#[test]
fn closeness_is_relative_at_any_scale() {
    let is_close = |found: &[f64], expected: &[f64]| catch_unwind(|| assert_close(found, expected, 1e-6)).is_ok();
    assert!(is_close(&[1.000_000_1e-9], &[1e-9]));
    assert!(!is_close(&[2e-9], &[1e-9]));
    assert!(is_close(&[1.0, 1e-9], &[1.0, 0.0]));
    assert!(!is_close(&[1.0, 1e-7], &[1.0, 0.0]));
    assert!(!is_close(&[f64::NAN], &[1.0]));
    assert!(!is_close(&[0.0], &[0.0]));
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with `text` as `t.csv`.
    pub fn with(text: &str) -> Self {
        let folder = Self::new();
        folder.write("t.csv", text);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        let mut names = Vec::from_iter(
            fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()),
        );
        names.sort();
        names
    }

    pub fn parquet(&self, name: &str, batch: &RecordBatch) {
        self.parquet_with(name, batch, WriterProperties::default());
    }

    pub fn parquet_with(&self, name: &str, batch: &RecordBatch, properties: WriterProperties) {
        let mut writer =
            ArrowWriter::try_new(File::create(self.path(name)).unwrap(), batch.schema(), Some(properties)).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }

    /// Gives a Parquet file a new footer, with each column chunk's metadata changed.
    pub fn rewrite_footer(&self, name: &str, change: impl Fn(ColumnChunkMetaData) -> ColumnChunkMetaDataBuilder) {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(self.path(name)).unwrap()).unwrap();
        let mut builder = metadata.into_builder();
        let mut groups = builder.take_row_groups();
        for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
            *column = change(column.clone()).build().unwrap();
        }
        let mut bytes = self.read(name);
        ParquetMetaDataWriter::new(&mut bytes, &builder.set_row_groups(groups).build()).finish().unwrap();
        self.write(name, bytes);
    }

    /// The binary with these arguments, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env_clear().env("TZ", ZONE);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// A shell script, with the binary on its path.
    pub fn shell(&self, script: &str) -> Run {
        let path = format!("{}:/usr/bin:/bin", PathBuf::from(BINARY).parent().unwrap().display());
        Command::new("bash")
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", path)
            .env("TZ", ZONE)
            .output()
            .unwrap()
            .into()
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    pub fn pipe(&self, arguments: &str, bytes: &[u8]) -> Run {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(bytes).ok();
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.run(arguments).ok()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    pub fn fit(&self, arguments: &str) -> Fitted {
        Fitted { summary: self.json(arguments), model: serde_json::from_slice(&self.read(MODEL)).unwrap() }
    }

    /// The run ends with `code`, says each of `words`, and leaves the model's file as it was.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, words: &[&str]) {
        let before = fs::read(self.path(MODEL)).ok();
        self.run(arguments).failed(code, words);
        assert_eq!(fs::read(self.path(MODEL)).ok(), before);
    }

    /// The columns of `predict`'s CSV.
    #[track_caller]
    pub fn predict(&self, arguments: &str) -> Vec<Vec<f64>> {
        let text = self.ok(&format!("predict -o - {arguments}"));
        let rows = Vec::from_iter(
            text.lines().skip(1).map(|line| Vec::from_iter(line.split(',').map(|cell| cell.parse().unwrap()))),
        );
        (0..rows[0].len()).map(|j| rows.iter().map(|row| row[j]).collect()).collect()
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn failed(self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.err);
        assert!(
            words.iter().all(|word| self.err.contains(word)) && !self.err.contains("panicked"),
            "{words:?} in {}",
            self.err
        );
    }
}

/// NaN becomes null.
pub fn numbers(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(values.into_iter().map(|value| Some(value).filter(|value| !value.is_nan()))))
}

/// The empty text becomes null.
pub fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    let present = |value: S| Some(value.as_ref().to_owned()).filter(|value| !value.is_empty());
    Arc::new(StringArray::from_iter(values.into_iter().map(present)))
}

pub fn cast(array: &ArrayRef, to: arrow::datatypes::DataType) -> ArrayRef {
    arrow::compute::cast(array, &to).unwrap()
}

pub fn batch<S: AsRef<str>>(columns: impl IntoIterator<Item = (S, ArrayRef)>) -> RecordBatch {
    let is_nullable = |array: &ArrayRef| array.logical_null_count() > 0;
    let fields = columns.into_iter().map(|(name, array)| (name, array.clone(), is_nullable(&array)));
    RecordBatch::try_from_iter_with_nullable(fields).unwrap()
}

/// Rows whose last number is `y`, and whose others are `x0`, `x1`, ...
pub fn table(rows: &[Vec<f64>]) -> RecordBatch {
    let name = |j: usize| if j + 1 == rows[0].len() { "y".into() } else { format!("x{j}") };
    batch((0..rows[0].len()).map(|j| (name(j), numbers(rows.iter().map(|row| row[j])))))
}

pub fn lists(values: ArrayRef, lengths: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(ListArray::new(
        Field::new_list_field(values.data_type().clone(), true).into(),
        OffsetBuffer::from_lengths(lengths),
        values,
        None,
    ))
}

/// Spark's sparse vectors.
pub fn vectors(size: i32, rows: &[Vec<(i32, f64)>]) -> ArrayRef {
    let (entries, lengths) = (|| rows.iter().flatten(), || rows.iter().map(Vec::len));
    let fields = vec![
        ("type", Arc::new(Int8Array::from_value(0, rows.len())) as ArrayRef),
        ("size", Arc::new(Int32Array::from_value(size, rows.len()))),
        ("indices", lists(Arc::new(Int32Array::from_iter_values(entries().map(|entry| entry.0))), lengths())),
        ("values", lists(numbers(entries().map(|entry| entry.1)), lengths())),
    ];
    Arc::new(StructArray::try_from(fields).unwrap())
}

pub fn npy(kind: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{:<117}\n", format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

pub fn ipc(batch: &RecordBatch, is_stream: bool, codec: Option<arrow::ipc::CompressionType>) -> Vec<u8> {
    use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
    let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
    let halves = [
        batch.slice(0, 0),
        batch.slice(0, batch.num_rows() / 2),
        batch.slice(batch.num_rows() / 2, batch.num_rows().div_ceil(2)),
    ];
    if is_stream {
        let mut writer = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        halves.iter().for_each(|half| writer.write(half).unwrap());
        return writer.into_inner().unwrap();
    }
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    halves.iter().for_each(|half| writer.write(half).unwrap());
    writer.into_inner().unwrap()
}

pub fn csv_of(batch: &RecordBatch) -> String {
    let mut writer = arrow::csv::Writer::new(Vec::new());
    writer.write(batch).unwrap();
    String::from_utf8(writer.into_inner()).unwrap()
}

pub fn normal(rng: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Noisy rows of `features` numbers and a target.
pub fn noisy(seed: u64, rows: usize, features: usize) -> Vec<Vec<f64>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let x = Vec::from_iter((0..features).map(|_| normal(&mut rng)));
        let y = 2.0 + x.iter().zip(1..).map(|(x, j)| x / f64::from(j)).sum::<f64>() + normal(&mut rng);
        [x, vec![y]].concat()
    };
    (0..rows).map(row).collect()
}
