//! Every layout of the same rows gives the oracle's model, within the budget and whatever the threads.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::ipc::CompressionType;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde_json::json;

use crate::oracle::{MISSING, Row, answer, batch_of, mixed, plain};
use crate::support::*;

#[test]
fn every_parquet_layout_gives_one_model() {
    let (rows, folder, layout) = (mixed(1, 5000), Folder::new(), WriterProperties::builder);
    let codecs = [
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
    ];
    let others = [
        layout().set_dictionary_enabled(false),
        layout().set_dictionary_page_size_limit(16).set_write_batch_size(7).set_data_page_row_count_limit(100),
        layout().set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false),
        layout().set_dictionary_enabled(false).set_column_encoding("x0".into(), Encoding::BYTE_STREAM_SPLIT),
        layout().set_max_row_group_row_count(Some(13)),
    ];
    for properties in codecs.map(|codec| layout().set_compression(codec)).into_iter().chain(others) {
        folder.parquet_with("t.parquet", &batch_of(&rows), properties.build());
        assert_close(&folder.fit("-i t.parquet --weight w -l 3").answer(), &answer(&rows, "", 3.0), 1e-9);
    }
}

#[test]
fn one_huge_row_group_is_cut_and_keeps_its_order() {
    let (count, folder) = (2_300_000, Folder::new());
    let level = |i: u32| ["a", "b", "c"][(i / 5 % 3) as usize];
    let columns = batch([
        ("x", numbers((0..count).map(|i| if i % 1001 == 0 { f64::NAN } else { f64::from(i) }))),
        ("g", Arc::new(StringArray::from_iter_values((0..count).map(level))) as ArrayRef),
        ("y", numbers((0..count).map(|i| f64::from(i) + f64::from(level(i).as_bytes()[0])))),
    ]);
    folder.parquet_with("t.parquet", &columns, WriterProperties::builder().set_max_row_group_row_count(None).build());
    let fit = folder.fit("-i t.parquet -l 0 --missing drop");
    assert_close(&fit.answer(), &[1.0, -1.0, 0.0, 1.0, 98.0], 1e-7);
    assert_eq!(fit.summary["rows_skipped"], count.div_ceil(1001));
    let kept = &folder.predict("-i t.parquet --keep y")[0];
    assert!(kept.len() == count as usize && kept.iter().zip(0..).all(|(y, i)| (y - f64::from(i) - 98.0).abs() <= 1.0));
}

#[test]
fn npy_in_either_order_and_any_type() {
    let rows = Vec::from_iter(
        noisy(2, 1100, 9).into_iter().map(|row| Vec::from_iter(row.into_iter().map(|x| (10.0 * x + 100.0).round()))),
    );
    let (folder, expected) = (Folder::new(), answer(&plain(&rows), "", 3.0));
    type Bytes = fn(f64) -> Vec<u8>;
    let kinds: [(&str, Bytes); 6] = [
        ("<f8", |x| x.to_le_bytes().into()),
        ("<f4", |x| (x as f32).to_le_bytes().into()),
        (">f8", |x| x.to_be_bytes().into()),
        ("<f2", |x| half::f16::from_f64(x).to_le_bytes().into()),
        (">i4", |x| (x as i32).to_be_bytes().into()),
        ("|u1", |x| vec![x as u8]),
    ];
    for ((kind, bytes), is_fortran) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let values = (0..11_000).map(|k| if is_fortran { rows[k % 1100][k / 1100] } else { rows[k / 10][k % 10] });
        folder.write("t.npy", npy(kind, is_fortran, "1100, 10", &Vec::from_iter(values.flat_map(bytes))));
        assert_close(&folder.fit("-i t.npy -l 3").answer(), &expected, 1e-9);
    }
    folder
        .write("y.npy", npy("<f8", false, "1100,", &Vec::from_iter(rows.iter().flat_map(|row| row[9].to_le_bytes()))));
    assert_close(&folder.fit("-i t.npy --target-file y.npy --exclude x9 -l 3").answer(), &expected, 1e-9);
    folder.write("y.npy", npy("<f8", false, "1,", &[0; 8]));
    folder.fails("-i t.npy --target-file y.npy", 1, &["1100 rows"]);
}

#[test]
fn arrow_files_streams_and_stdin() {
    let (rows, folder) = (mixed(3, 1200), Folder::new());
    let (columns, expected) = (batch_of(&rows), answer(&rows, "", 3.0));
    for (is_stream, codec) in [false, true].into_iter().flat_map(|is_stream| {
        [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)].map(|codec| (is_stream, codec))
    }) {
        folder.write("t.arrow", ipc(&columns, is_stream, codec));
        assert_close(&folder.fit("-i t.arrow --weight w -l 3").answer(), &expected, 1e-9);
    }
    for bytes in [ipc(&columns, true, None), csv_of(&columns).into_bytes()] {
        let model = serde_json::from_str(&folder.pipe("-i - --weight w -l 3 -o - -q", &bytes).ok()).unwrap();
        assert_close(&Fitted { model, summary: json!(null) }.answer(), &expected, 1e-9);
    }
}

#[test]
fn folders_globs_partitions_and_files_that_differ() {
    let (rows, folder) =
        (Vec::from_iter(mixed(4, 600).into_iter().map(|row| Row { y: row.y.round(), ..row })), Folder::new());
    for (k, level) in ["a", "b", "c", MISSING].into_iter().enumerate() {
        let part = batch_of(&Vec::from_iter(rows.iter().filter(|row| row.levels[0] == level).cloned()));
        let y = cast(
            part.column(4),
            &[DataType::Int8, DataType::Float32, DataType::Decimal128(9, 2), DataType::Float16][k],
        )
        .unwrap();
        let mut columns = vec![
            ("x0", part.column(0).clone()),
            ("x1", part.column(1).clone()),
            ("x2", part.column(2).clone()),
            ("y", y),
            ("w", part.column(5).clone()),
            ("h", part.column(6).clone()),
            ("m", part.column(7).clone()),
        ];
        columns.rotate_left(k);
        let place = if level == MISSING { "z/g=__HIVE_DEFAULT_PARTITION__".into() } else { format!("g={level}") };
        folder.parquet(&format!("d/{place}/part.parquet"), &batch(columns));
    }
    ["d/_SUCCESS", "d/.part.crc", "d/_temporary/0.parquet", "d/README.md"]
        .iter()
        .for_each(|name| folder.write(name, "not data"));
    // A column from the folders' names comes after the files' own.
    let mut rows = rows;
    for row in &mut rows {
        row.levels.rotate_left(1);
    }
    for input in ["d", "d/**/*.parquet", "d/g=b d ./d/g=a/part.parquet"] {
        let fit = folder.fit(&format!("-i {input} --weight w -l 3 --features x*,g,h,m"));
        assert_close(&fit.answer(), &answer(&rows, "", 3.0), 1e-9);
        assert_eq!(fit.summary["files_read"], 4);
    }
    assert_eq!(folder.fit("-i d --weight w").summary["columns_skipped"][0]["name"], "g");
}

#[test]
fn lists_booleans_and_times_become_numbers() {
    let mut rows = noisy(5, 700, 5);
    rows.iter_mut()
        .zip(0..)
        .for_each(|(row, day)| (row[3], row[4]) = (f64::from(u8::from(row[3] > 0.0)), f64::from(day) * 86_400.0));
    let (folder, flat) = (Folder::new(), numbers(rows.iter().flat_map(|row| row[..3].to_vec())));
    let (plain_columns, expected) = (table(&rows), answer(&plain(&rows), "", 3.0));
    let seconds =
        cast(&cast(plain_columns.column(4), &DataType::Int64).unwrap(), &DataType::Timestamp(TimeUnit::Second, None))
            .unwrap();
    let fixed: ArrayRef =
        Arc::new(FixedSizeListArray::new(Field::new_list_field(DataType::Float64, true).into(), 3, flat.clone(), None));
    let times = [
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
        DataType::Timestamp(TimeUnit::Millisecond, None),
        DataType::Utf8,
    ];
    for (kind, list) in times.iter().zip([fixed, lists(flat, [3; 700])].iter().cycle()) {
        let columns = [
            ("e", list.clone()),
            ("b", cast(plain_columns.column(3), &DataType::Boolean).unwrap()),
            ("t", cast(&seconds, kind).unwrap()),
            ("none", numbers([f64::NAN; 700])),
            ("y", plain_columns.column(5).clone()),
        ];
        folder.parquet("t.parquet", &batch(columns));
        let fit = folder.fit("-i t.parquet -l 3 --features *");
        assert_close(&fit.answer(), &expected, 1e-9);
        assert_eq!(fit.model["features"], json!(["e[0]", "e[1]", "e[2]", "b", "t"]));
        let skipped = &folder.fit("-i t.parquet -l 3").summary["columns_skipped"];
        assert_eq!([&skipped[0]["name"], &skipped[1]["name"]], ["t", "none"]);
    }
}

#[test]
fn codes_have_one_name_whatever_their_type() {
    let folder = Folder::new();
    folder.write("d/a.csv", "k,y\n7.0,1\n10,2\nNA,3\n");
    folder.parquet("d/b.parquet", &batch([("k", numbers([7.0, 10.0])), ("y", numbers([1.0, 2.0]))]));
    folder.parquet(
        "d/c.parquet",
        &batch([("k", Arc::new(Int64Array::from(vec![Some(7), None])) as ArrayRef), ("y", numbers([1.0, 3.0]))]),
    );
    assert_eq!(folder.fit("-i d --categorical k -l 0").model["features"], json!(["k=10", "k=7", "k=(missing)"]));
    assert_close(&folder.predict("-i d")[0], &[1.0, 2.0, 3.0, 1.0, 2.0, 1.0, 3.0], 1e-12);
    assert_eq!(folder.fit("-i d --hash k=1 -l 0").model["features"], json!(["k=#0", "k=(missing)"]));
}

#[test]
fn missing_values_can_drop_rows_or_stop_the_run() {
    let (rows, folder) = (mixed(6, 900), Folder::new());
    folder.parquet("t.parquet", &batch_of(&rows));
    let whole = Vec::from_iter(
        rows.iter().filter(|row| !row.levels.contains(&MISSING) && row.x.iter().all(|x| !x.is_nan())).cloned(),
    );
    assert_close(&folder.fit("-i t.parquet --weight w -l 3 --missing drop").answer(), &answer(&whole, "", 3.0), 1e-9);
    let gaps = Vec::from_iter((0..900).filter(|&k| rows[k].x[0].is_nan()));
    assert_eq!(folder.fit("-i t.parquet").summary["filled"][0], json!({"name": "x0", "values": gaps.len()}));
    folder.fails("-i t.parquet --missing error", 1, &["t.parquet", "'x0'", &format!("row {}", gaps[0] + 1)]);
}

/// The model's bytes are the same with 1, 2 and 7 threads.
#[track_caller]
pub fn assert_threads_change_nothing(folder: &Folder, arguments: &str) {
    let bytes = [1, 2, 7].map(|threads| (folder.ok(&format!("{arguments} --threads {threads}")), folder.read(MODEL)).1);
    assert!(bytes[0] == bytes[1] && bytes[0] == bytes[2], "{arguments}");
}

#[test]
fn threads_change_no_byte() {
    let folder = Folder::new();
    (0..9).for_each(|k| folder.parquet(&format!("mixed/{k}.parquet"), &batch_of(&mixed(k, 3000))));
    (0..3).for_each(|k| folder.parquet(&format!("wide/{k}.parquet"), &table(&noisy(k, 700, 1200))));
    for arguments in ["-i mixed --weight w -l cv", "-i mixed -l loo", "-i mixed --precise --posterior", "-i wide"] {
        assert_threads_change_nothing(&folder, arguments);
    }
}

#[test]
fn memory_stays_under_the_budget() {
    let folder = Folder::new();
    folder.ok("demo --rows 1500000 --features 15");
    folder.write(
        "t.npy",
        npy("<f8", false, "2000000, 12", &Vec::from_iter((0..24_000_000).flat_map(|_| fastrand::f64().to_le_bytes()))),
    );
    for arguments in ["-i demo.parquet", "-i t.npy", "-i demo.parquet --solver gradient -l 1e4"] {
        let peak = float(&folder.json(&format!("{arguments} --memory 96M --threads 8"))["peak_memory_bytes"]);
        assert!(peak < 96.0 * 1024.0 * 1024.0, "{arguments}: {peak}");
    }
    folder.fails("-i demo.parquet --memory 25M", 1, &["needs a budget of", "--memory"]);
    folder.fails(
        "-i demo.parquet --degree 100 --memory 30M --solver closed-form",
        1,
        &["1500 features", "needs a budget of"],
    );
}

#[test]
fn many_levels_on_many_threads_keep_to_the_budget() {
    let (folder, mut rng, rows) = (Folder::new(), fastrand::Rng::with_seed(0), 2_000_000);
    let levels = StringArray::from_iter_values((0..rows).map(|_| rng.u32(..90_000).to_string()));
    let columns = (0..11).map(|j| (format!("x{j}"), numbers((0..rows).map(|_| rng.f64()))));
    let columns = batch(columns.chain([("level".to_owned(), Arc::new(levels) as ArrayRef)]));
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(250_000)).build();
    folder.parquet_with("t.parquet", &columns, properties);
    let fit = "-i t.parquet -t x0 -l 1000 --tolerance 1e-2 --solver gradient --temp-dir . --threads 16";
    let peak = float(&folder.json(&format!("{fit} --memory 110M"))["peak_memory_bytes"]) / 1024.0 / 1024.0;
    assert!(peak < 110.0, "{peak}");
    // A refusal for levels names a budget well above the one that fell short.
    let refusal = folder.run(&format!("{fit} --memory 64M")).err;
    let named = refusal.split("as many again, needs a budget of ").nth(1).and_then(|rest| rest.split_once('M'));
    assert!(named.expect(&refusal).0.parse::<u32>().unwrap() > 75, "{refusal}");
}

/// The smallest budget has no room for a map, the next for part of a row group, and the last for all of it.
#[test]
fn mapping_parquet_keeps_to_the_budget_and_changes_no_byte() {
    let (folder, mut rng) = (Folder::new(), fastrand::Rng::with_seed(0));
    let columns = (0..64).map(|j| (format!("x{j}"), numbers((0..200_000).map(|_| rng.f64()))));
    let properties =
        WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false).build();
    folder.parquet_with("t.parquet", &batch(columns), properties);
    let [read, partly, mapped] = [64.0, 240.0, 1000.0].map(|budget| {
        let summary = folder.json(&format!("-i t.parquet -t x0 -l 1 --threads 1 --memory {budget}M"));
        let peak = float(&summary["peak_memory_bytes"]) / 1024.0 / 1024.0;
        assert!(peak < budget, "{peak} in {budget}");
        (peak, folder.read(MODEL))
    });
    assert!(read.0 + 10.0 < partly.0 && partly.0 + 10.0 < mapped.0, "{} {} {}", read.0, partly.0, mapped.0);
    assert!(read.1 == partly.1 && read.1 == mapped.1);
}

#[test]
fn compressed_arrow_text_is_counted_before_it_expands() {
    let (folder, long) = (Folder::new(), "long".repeat(100));
    let columns = batch([
        ("g", Arc::new(StringArray::from(vec![long.as_str(); 400_000])) as ArrayRef),
        ("y", numbers((0..400_000).map(f64::from))),
    ]);
    folder.write("file.arrow", ipc(&columns, false, Some(CompressionType::ZSTD)));
    folder.write("stream.arrow", ipc(&columns, true, Some(CompressionType::ZSTD)));
    ["file", "stream"]
        .iter()
        .for_each(|name| folder.fails(&format!("-i {name}.arrow --memory 64M"), 1, &["needs a budget"]));
    assert!(
        float(&folder.json("-i file.arrow --exclude g --memory 64M")["peak_memory_bytes"]) < 64.0 * 1024.0 * 1024.0
    );
}

#[test]
fn only_notes_and_markers_are_passed_over() {
    let folder = Folder::new();
    ["d/readmesh.csv", "d/_k=1.json/a.csv", "d/_b.csv", "d/c.log"].iter().for_each(|name| folder.write(name, T));
    ["d/README.txt", "d/rate=0.1.json"].iter().for_each(|name| folder.write(name, "not data"));
    for (input, files) in [("d", 2), ("d/*", 2), ("d/_*.csv", 1), ("d/*.log", 1)] {
        assert_eq!(folder.json(&format!("-i {input} -l 1"))["files_read"], files, "{input}");
    }
}

/// Runs under the budget that the refusal of a tiny one names.
fn assert_named_budget_holds(folder: &Folder, arguments: &str) {
    let refusal = folder.run(&format!("{arguments} --memory 8M")).err;
    let named = refusal.split("a budget of ").nth(1).and_then(|rest| rest.split_once('M')).expect(&refusal).0;
    let peak = float(&folder.json(&format!("{arguments} --memory {named}M"))["peak_memory_bytes"]);
    assert!(peak < named.parse::<f64>().unwrap() * 1024.0 * 1024.0, "{arguments}: {peak} in {named}M");
}

#[test]
fn the_budget_that_a_refusal_names_is_enough() {
    let folder = Folder::new();
    folder.ok("demo --rows 200000 --features 50");
    assert_named_budget_holds(&folder, "-i demo.parquet");
    assert_named_budget_holds(&folder, "-i demo.parquet --solver gradient -l 100 --threads 5");
    folder.ok("demo --rows 500 --features 799 -o demo.json");
    for solver in ["dual", "closed-form"] {
        assert_named_budget_holds(&folder, &format!("-i demo.parquet -t x1*,x2*,x3* -l loo --solver {solver}"));
    }
}

#[test]
fn the_dual_as_a_last_resort_says_what_kept_the_closed_form_out() {
    let folder = Folder::new();
    folder
        .pipe("-i - -l loo --memory 1G", csv_of(&table(&noisy(1, 30_000, 2))).as_bytes())
        .failed(1, &["the dual", "--lambda gcv"]);
}
