//! The fast decoder against its plain twin, the Arrow reader.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetStatisticsPolicy;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::array::ArrayDecoder;
use super::contents::Loader;
use super::decode::{Decoder, Shared};
use super::footer::footer;
use super::reader::{Reader, Route, next_batch};
use super::{contents, pages, verbatim};
use crate::runtime::error::Error;
use crate::source::as_numbers;
use crate::source::blob::Blob;
use crate::source::projection::Form;
use crate::source::selection::{SelectedColumn, Selection};

fn file(rng: &mut Rng, kinds: [DataType; 4]) -> Vec<u8> {
    let rows = rng.usize(1..6000);
    let mut column = |kind: DataType| {
        let distinct = 1i32 << rng.u32(..20);
        let nulls = [0.0, 0.0, 0.002, 0.5, 1.0][rng.usize(..5)];
        let run = [1, 1, 50][rng.usize(..3)];
        let values =
            std::iter::repeat_with(|| (rng.f64() >= nulls).then(|| f64::from(rng.i32(-distinct..distinct)) / 4.0));
        let values: ArrayRef =
            Arc::new(Float64Array::from_iter(values.flat_map(|value| std::iter::repeat_n(value, run)).take(rows)));
        let stored = match kind {
            DataType::Date32 => cast(&values, &DataType::Int32).unwrap(),
            // Odd numbers of more digits than a float has.
            DataType::Timestamp(..) => {
                let ticks = cast(&values, &DataType::Int64).unwrap();
                Arc::new(ticks.as_primitive::<Int64Type>().unary::<_, Int64Type>(|ticks| (ticks << 42) - 1))
            }
            _ => values,
        };
        (kind.to_string(), cast(&stored, &kind).unwrap(), nulls > 0.0 || rng.bool())
    };
    let batch = RecordBatch::try_from_iter_with_nullable(kinds.map(&mut column)).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(
            [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())][rng.usize(..3)],
        )
        .set_dictionary_enabled(rng.bool())
        .set_dictionary_page_size_limit(1 << rng.u32(6..20))
        .set_write_batch_size(rng.usize(1..300))
        .set_data_page_row_count_limit(rng.usize(1..3000))
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][rng.usize(..2)])
        .set_encoding(parquet::basic::Encoding::PLAIN);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The same bytes with none, some or all of them in place, as under a small or a large budget.
fn partly_held(blob: &Blob, rng: &mut Rng) -> Blob {
    let mut cuts = match rng.usize(..4) {
        0 => vec![0, blob.size],
        count => Vec::from_iter(std::iter::repeat_with(|| rng.u64(..=blob.size)).take(2 * count - 2)),
    };
    cuts.sort();
    let pieces = cuts.chunks(2).map(|ends| (ends[0], blob.bytes(ends[0]..ends[1]).unwrap().into()));
    blob.clone().holding(pieces.collect())
}

/// Checks every column that the fast decoder takes, from a random row on, and returns how many it took.
fn compare(bytes: Vec<u8>, rng: &mut Rng) -> usize {
    let blob = Blob::of(bytes);
    let footer = footer(&blob, ParquetStatisticsPolicy::SkipAll).unwrap();
    let mut compared = 0;
    for j in 0..footer.schema().fields().len() {
        let form = if footer.schema().field(j).data_type().is_numeric() { Form::Number(0) } else { Form::Levels(0) };
        let selection = Selection { columns: vec![SelectedColumn::new(j, form)], rows: 512, ..Selection::default() };
        let reader = Reader::new(blob.clone(), footer.clone(), selection, Default::default());
        for group in 0..footer.metadata().num_row_groups() {
            let Ok(columns) = reader.pages(&blob, group) else { continue };
            let kind = match &columns[0].route {
                Route::Tile(_) => None,
                Route::Array(_, kind) => Some(kind),
                Route::ArrowReader => continue,
            };
            if reader.row_group(group).num_rows() > 0 {
                compare_chunk(&reader, group, &columns[0].leaves[0], kind, rng);
                compared += 1;
            }
        }
    }
    compared
}

/// `kind` is given if the chunk is read as arrays.
fn compare_chunk(reader: &Reader, group: usize, chunk: &pages::Chunk, kind: Option<&DataType>, rng: &mut Rng) {
    let rows = reader.row_group(group).num_rows() as usize;
    let expected =
        next_batch(&mut reader.arrow_batches(reader.blob.clone(), group, 0..rows, &[0], rows).unwrap(), rows);
    let first = if rng.bool() || expected.is_err() { 0 } else { rng.usize(..rows) };
    let blob = partly_held(&reader.blob, rng);
    let mut decoder = Decoder::new(chunk, first, &mut Default::default());
    let mut shared = Shared::new(Loader::new(&blob, Vec::new(), 1 << rng.u32(..16)));
    if let Some(kind) = kind {
        let mut decoder = ArrayDecoder::new(decoder, kind);
        let step = rng.usize(1..600);
        let parts = || (first..rows).step_by(step).map(|at| (at, step.min(rows - at)));
        let found: Result<Vec<_>, _> = parts().map(|(_, length)| decoder.read(&mut shared, length)).collect();
        assert_eq!(found.is_ok(), expected.is_ok(), "{}: {:?}", reader.name(0), found.err());
        let (Ok(found), Ok(expected)) = (found, expected) else { return };
        for (found, (at, length)) in found.iter().zip(parts()) {
            found.to_data().validate_full().unwrap();
            assert_eq!(found, &expected.column(0).slice(at, length));
        }
        return;
    }
    let mut found = vec![0.0; rows - first];
    let read = found.chunks_mut(rng.usize(1..600)).try_for_each(|part| {
        let is_finite = decoder.read(&mut shared, part)?;
        assert!(!is_finite || part.iter().all(|x| x.is_finite()));
        Ok::<_, Error>(())
    });
    assert_eq!(read.is_ok(), expected.is_ok(), "{}: {read:?} {:?}", reader.name(0), expected.as_ref().err());
    let Ok(expected) = expected else { return };
    let expected = as_numbers(expected.column(0)).unwrap();
    for (found, expected) in found.iter().zip(expected.iter().skip(first)) {
        match expected {
            Some(expected) if !expected.is_nan() => {
                assert_eq!(found.to_bits(), expected.to_bits(), "{found} is not {expected}")
            }
            _ => assert!(found.is_nan(), "{found} is not missing"),
        }
    }
}

#[test]
fn the_fast_decoder_equals_the_arrow_reader() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let kinds = [DataType::Float64, DataType::Float32, DataType::Int32, DataType::Int64];
        assert_eq!(compare(file(&mut rng, kinds), &mut rng), 4, "seed {seed}");
    }
}

#[test]
fn times_and_dictionary_text_equal_the_arrow_reader() {
    let mut texts = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let zoned = DataType::Timestamp(TimeUnit::Microsecond, Some("+02:00".into()));
        let kinds = [DataType::Date32, DataType::Timestamp(TimeUnit::Nanosecond, None), zoned, DataType::Utf8];
        // Text is left to the Arrow reader if it has no dictionary, or outgrew it.
        texts += compare(file(&mut rng, kinds), &mut rng).checked_sub(3).expect("every time is decoded");
    }
    assert!(texts > 50, "{texts}");
}

#[test]
fn verbatim_pages_and_dictionaries_equal_the_arrow_reader() {
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let rows = rng.usize(17_000..70_000);
        let repeats = [0.0, 0.001, 0.1][seed as usize % 3];
        let nulls = [0.0, 0.01][rng.usize(..2)];
        let mut values: Vec<Option<f64>> = Vec::new();
        for row in 0..rows {
            values.push(if row > 0 && rng.f64() < repeats {
                values[rng.usize(..row)]
            } else {
                (rng.f64() >= nulls).then(|| rng.f64() - 0.5)
            });
        }
        let values: ArrayRef = Arc::new(Float64Array::from(values));
        let batch =
            RecordBatch::try_from_iter([("a", cast(&values, &DataType::Float32).unwrap()), ("b", values)]).unwrap();
        let codec = if seed % 4 == 0 { Compression::UNCOMPRESSED } else { Compression::SNAPPY };
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_dictionary_enabled(seed % 5 > 0)
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][rng.usize(..2)])
            .set_encoding(parquet::basic::Encoding::PLAIN)
            .build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        assert_eq!(compare(writer.into_inner().unwrap(), &mut rng), 2, "seed {seed}");
    }
}

/// Snappy allows other literals than its compressor makes, and these add up to just the same size.
#[test]
fn a_page_that_only_seems_verbatim_is_decompressed() {
    let mut expected = vec![0; 5 << 15];
    Rng::with_seed(0).fill(&mut expected);
    // The length of the page, as a varint.
    let mut stored = vec![0x80, 0x80, 0x0a];
    let mut rest = &expected[..];
    for length in [1 << 16, 1 << 15, 1 << 16] {
        stored.extend([61 << 2, 0xff, ((length - 1) >> 8) as u8]);
        stored.extend(rest.split_off(..length).unwrap());
    }
    let page = pages::Page {
        stored: stored.len(),
        size: expected.len(),
        values: expected.len(),
        ..pages::Page::new(parquet::basic::CompressionCodec::SNAPPY)
    };
    assert!(verbatim::Verbatim::of(&page).is_some());
    for (first, seed) in [0, 60_000, 100_000, 140_000].into_iter().cycle().zip(0..60) {
        let blob = partly_held(&Blob::of(stored.clone()), &mut Rng::with_seed(seed));
        let mut contents = contents::Contents::default();
        let mut loader = Loader::new(&blob, Vec::new(), 1);
        contents.open(&mut loader, &page).unwrap();
        for range in (first..expected.len() - 999).step_by(999).map(|at| at..at + 999) {
            assert_eq!(contents.get(&mut loader, range.clone()).unwrap(), &expected[range]);
        }
    }
}

#[test]
#[ignore = "needs the data folder"]
fn the_fast_decoder_equals_the_arrow_reader_on_other_writers_files() {
    let pattern = format!("{}/parquet-testing/*.parquet", std::env::var("RIDGE_STREAM_DATA").unwrap());
    let files = glob::glob(&pattern).unwrap().map(|path| std::fs::read(path.unwrap()).unwrap());
    assert!(files.map(|bytes| compare(bytes, &mut Rng::with_seed(0))).sum::<usize>() > 50);
}
