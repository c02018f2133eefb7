//! Delta tables whose logs are written here, by the protocol. The Python tests have those of the `deltalake` package.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Float64Type, TimeUnit};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::rows::line;
use crate::support::*;

fn field(name: &str, kind: impl Into<Value>, metadata: Value) -> Value {
    json!({"name": name, "type": kind.into(), "nullable": true, "metadata": metadata})
}

fn start(features: &[&str], fields: &[Value], partitions: &[&str], configuration: Value) -> Vec<Value> {
    let schema = json!({"type": "struct", "fields": fields}).to_string();
    let format = json!({"provider": "parquet", "options": {}});
    vec![
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}}),
        json!({"metaData": {"id": "1", "format": format, "schemaString": schema, "partitionColumns": partitions, "configuration": configuration}}),
    ]
}

fn plain_start(features: &[&str]) -> Vec<Value> {
    start(features, &["x", "y"].map(|name| field(name, "double", json!({}))), &[], json!({}))
}

fn add(path: &str, partition_values: Value) -> Value {
    json!({"add": {"path": path, "partitionValues": partition_values, "size": 1, "modificationTime": 0, "dataChange": true}})
}

fn remove(path: &str) -> Value {
    json!({"remove": {"path": path, "dataChange": true}})
}

fn commit(folder: &Folder, version: u32, actions: &[Value]) {
    let lines = String::from_iter(actions.iter().map(|action| format!("{action}\n")));
    folder.write(&format!("lake/t/_delta_log/{version:020}.json"), lines);
}

#[test]
fn only_live_files_are_read_however_the_table_is_named() {
    let folder = Folder::new();
    folder.parquet("lake/t/p/old.parquet", &line(-2.0, 0..5));
    folder.parquet("lake/t/p/new one.parquet", &line(2.0, 0..5));
    folder.parquet("lake/t/gone/uncommitted.parquet", &line(9.0, 0..5));
    commit(&folder, 0, &[plain_start(&[]), vec![add("p/old.parquet", json!({}))]].concat());
    commit(&folder, 1, &[remove("p/old.parquet"), add("p/new%20one.parquet", json!({}))]);
    for input in ["lake/t", "lake", "lake/t/p", "lake/t/*/*.parquet", "lake/**", "lake/t/p/../../t/"] {
        assert_close(&folder.fit(&format!("-i {input} -l 0")).answer(), &[2.0, 1.0], 1e-12);
    }
    for input in ["lake/t/p/old.parquet", "lake/t/gone"] {
        folder.fails(&format!("-i {input}"), 1, &["Delta table", "lake/t"]);
    }
    std::fs::remove_file(folder.path("lake/t/p/new one.parquet")).unwrap();
    folder.fails("-i lake/t", 1, &["new one.parquet"]);
    folder.write("lake/t/_delta_log/00000000000000000002.json", "{\"add\": ");
    folder.fails("-i lake/t", 1, &["lake/t", "log of this Delta table"]);
}

#[test]
fn a_table_may_have_any_characters_in_its_path() {
    for name in ["a%20b", "ts=00%3A00", "100%", "a%2Fb#c"] {
        let folder = Folder::new();
        folder.parquet("lake/t/new one.parquet", &line(2.0, 0..5));
        commit(&folder, 0, &[plain_start(&[]), vec![add("new%20one.parquet", json!({}))]].concat());
        std::fs::rename(folder.path("lake/t"), folder.path(name)).unwrap();
        assert_close(&folder.fit(&format!("-i {name} -l 0")).answer(), &[2.0, 1.0], 1e-12);
    }
}

/// A deletion vector as the log holds it: a portable Roaring bitmap of one container, in Z85.
fn inline_vector(rows: &[u16]) -> Value {
    let mut bytes = Vec::from_iter([1_681_511_377, 1, 0, 0, 12_346, 1].into_iter().flat_map(u32::to_le_bytes));
    bytes.extend([0, rows.len() as u16 - 1, 16, 0].iter().chain(rows).flat_map(|half| half.to_le_bytes()));
    let size = bytes.len();
    bytes.resize(size.next_multiple_of(4), 0);
    let digits = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let word = |word: &[u8; 4]| {
        [4, 3, 2, 1, 0].map(|place| digits[(u32::from_be_bytes(*word) / 85u32.pow(place) % 85) as usize] as char)
    };
    let text = String::from_iter(bytes.as_chunks().0.iter().flat_map(word));
    json!({"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": size, "cardinality": rows.len()})
}

#[test]
fn deleted_rows_are_left_out_with_or_without_state() {
    let folder = Folder::new();
    folder.parquet("lake/t/a.parquet", &line(2.0, 0..5000));
    commit(&folder, 0, &[plain_start(&["deletionVectors"]), vec![add("a.parquet", json!({}))]].concat());
    assert_eq!(folder.json("-i lake/t --state s")["rows"], 5000);
    let deleted = Vec::from_iter([0, 7].into_iter().chain(1000..3000).chain([4999]));
    let mut with_vector = add("a.parquet", json!({}));
    with_vector["add"]["deletionVector"] = inline_vector(&deleted);
    commit(&folder, 1, &[remove("a.parquet"), with_vector]);
    for read in [1, 0] {
        let summary = folder.json("-i lake/t --state s -l 0");
        assert_eq!((&summary["rows"], &summary["files_read"]), (&json!(2997), &json!(read)));
    }
    let live = Vec::from_iter((0..5000).filter(|row| !deleted.contains(row)).map(f64::from));
    let scored = folder.predict("-i lake/t --keep x");
    assert_eq!(scored[0], live);
    assert_close(&scored[1], &Vec::from_iter(live.iter().map(|x| 2.0 * x + 1.0)), 1e-9);
}

#[test]
fn mapped_columns_have_the_tables_names() {
    let folder = Folder::new();
    let stored = [("col-1", [1.0, 2.0, 3.0]), ("col-2", [3.0, 5.0, 7.0]), ("col-dropped", [1.0, 9.0, 4.0])];
    folder.parquet("lake/t/xy/a.parquet", &batch(stored.map(|(name, values)| (name, numbers(values)))));
    let mapped = |(name, id): (&str, u32)| {
        let metadata = json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": format!("col-{id}")});
        field(name, if name == "region" { "string" } else { "double" }, metadata)
    };
    let fields = [("price", 1), ("y", 2), ("region", 3), ("added", 4)].map(mapped);
    let write_log = |mode: &str| {
        let configuration = json!({"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"});
        let start = start(&["columnMapping"], &fields, &["region"], configuration);
        commit(&folder, 0, &[start, vec![add("xy/a.parquet", json!({"col-3": "007"}))]].concat());
    };
    write_log("name");
    let fit = folder.fit("-i lake/t --features * -l 0");
    assert_eq!(fit.model["features"], json!(["price", "region=007"]));
    assert_close(&fit.answer(), &[2.0, 0.0, 1.0], 1e-12);
    write_log("id");
    folder.fails("-i lake/t", 1, &["column mapping"]);
}

fn plain_fields(columns: &[(&str, Value)]) -> Vec<Value> {
    columns.iter().map(|(name, kind)| field(name, kind.clone(), json!({}))).collect()
}

fn struct_of(fields: &[Value]) -> Value {
    json!({"type": "struct", "fields": fields})
}

fn list_of(element: impl Into<Value>) -> Value {
    json!({"type": "array", "elementType": element.into(), "containsNull": true})
}

fn mapped(name: &str, stored_name: &str, id: u32, kind: impl Into<Value>) -> Value {
    field(name, kind, json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": stored_name}))
}

fn mapped_start(fields: &[Value]) -> Vec<Value> {
    let configuration = json!({"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "99"});
    start(&["columnMapping"], fields, &[], configuration)
}

/// Writes the log of a table of whole files.
fn create(folder: &Folder, start: Vec<Value>, files: &[&str]) {
    commit(folder, 0, &[start, files.iter().map(|path| add(path, json!({}))).collect()].concat());
}

fn structs(fields: Vec<(&str, ArrayRef)>) -> ArrayRef {
    Arc::new(StructArray::try_from(fields).unwrap())
}

/// What `predict` writes to a Parquet file.
fn predicted(folder: &Folder, arguments: &str) -> RecordBatch {
    folder.ok(&format!("predict -o p.parquet {arguments}"));
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(folder.path("p.parquet")).unwrap()).unwrap();
    reader.build().unwrap().next().unwrap().unwrap()
}

#[test]
fn the_fields_of_mapped_structs_have_the_tables_names() {
    let folder = Folder::new();
    let live = numbers([1.0, 2.0, 3.0, 4.0]);
    let inner = structs(vec![("a", numbers([5.0, 1.0, 9.0, 2.0])), ("b", live.clone())]);
    let stored =
        [("s", inner.clone()), ("col-list", lists(inner.clone(), [1; 4])), ("y", numbers([3.0, 5.0, 7.0, 9.0]))];
    let outer = ("col-outer", structs(vec![("col-inner", inner)]));
    folder.parquet("lake/t/a.parquet", &batch(stored.into_iter().chain([outer])));
    // The field a was dropped, b was renamed to a, and a new b was added.
    let kind = |id: u32| struct_of(&[mapped("a", "b", id, "double"), mapped("b", "col-new", id + 1, "double")]);
    let fields = [
        mapped("s", "s", 1, kind(10)),
        mapped("list", "col-list", 2, list_of(kind(20))),
        mapped("outer", "col-outer", 3, struct_of(&[mapped("inner", "col-inner", 5, kind(30))])),
        mapped("y", "y", 4, "double"),
    ];
    create(&folder, mapped_start(&fields), &["a.parquet"]);
    for (features, name) in [("s.a", "s.a"), ("outer", "outer.inner.a"), ("s", "s.a")] {
        let fit = folder.fit(&format!("-i lake/t -l 0 --features {features}"));
        assert_eq!(fit.model["features"], json!([name]));
        assert_close(&fit.answer(), &[2.0, 1.0], 1e-12);
    }
    let kept = predicted(&folder, "-i lake/t --keep s,list");
    for found in [kept["s"].as_struct(), kept["list"].as_list::<i32>().values().as_struct()] {
        assert_eq!(found.column_names(), ["a", "b"]);
        assert_eq!((found.column(0), found.column(1).null_count()), (&live, 4));
    }
    folder.fails("-i lake/t --features s.a --weight list", 1, &["'list'"]);
}

#[test]
fn renaming_a_field_has_the_state_read_its_files_again() {
    let folder = Folder::new();
    let inner = structs(vec![("a", numbers([1.0, 2.0, 3.0])), ("b", numbers([2.0, 4.0, 6.0]))]);
    folder.parquet("lake/t/a.parquet", &batch([("s", inner), ("y", numbers([3.0, 5.0, 7.0]))]));
    for (stored_name, slope) in [("a", 2.0), ("b", 1.0)] {
        let kind = struct_of(&[mapped("a", stored_name, 3, "double")]);
        create(&folder, mapped_start(&[mapped("s", "s", 1, kind), mapped("y", "y", 2, "double")]), &["a.parquet"]);
        assert_close(&folder.fit("-i lake/t -l 0 --features s.a --state state").answer(), &[slope, 1.0], 1e-12);
    }
}

#[test]
fn a_widened_column_is_read_in_the_tables_type() {
    let singles = cast(&numbers([0.1, 0.7, 0.1, 0.7]), DataType::Float32);
    let dates = cast(&texts(["2024-03-01", "2024-03-02", "2024-03-01", "2024-03-02"]), DataType::Date32);
    let integers = cast(&numbers([1.0, 2.0, 1.0, 2.0]), DataType::Int32);
    for (narrow, wide_type, name) in [
        (singles, DataType::Float64, "double"),
        (dates, DataType::Timestamp(TimeUnit::Microsecond, None), "timestamp_ntz"),
        (integers, DataType::Decimal128(14, 2), "decimal(14,2)"),
    ] {
        let folder = Folder::new();
        let wide = cast(&narrow, wide_type);
        let y = numbers([1.0, 5.0, 1.0, 5.0]);
        folder.parquet("lake/t/a.parquet", &batch([("k", narrow), ("y", y.clone())]));
        folder.parquet("lake/t/b.parquet", &batch([("k", wide.clone()), ("y", y)]));
        let fields = plain_fields(&[("k", name.into()), ("y", "double".into())]);
        create(&folder, start(&["typeWidening", "timestampNtz"], &fields, &[], json!({})), &["a.parquet", "b.parquet"]);
        let expected = folder.fit("-i lake/t/b.parquet --categorical k -l 0.5");
        let found = folder.fit("-i lake/t --categorical k -l 1");
        assert_eq!(found.model["features"], expected.model["features"]);
        assert_close(&found.answer(), &[-1.6, 1.6, 3.0], 1e-12);
        let kept = predicted(&folder, "-i lake/t --keep k");
        assert_eq!([&kept["k"].slice(0, 4), &kept["k"].slice(4, 4)], [&wide, &wide]);
    }
}

#[test]
fn a_kept_column_that_was_added_later_is_null_in_the_old_rows() {
    let later = [
        ("id", cast(&numbers([7.0, 8.0]), DataType::Int64)),
        ("tags", lists(texts(["p", "q", "r"]), [1, 2])),
        ("s", structs(vec![("a", numbers([0.5, 1.5]))])),
    ];
    let kinds =
        [("id", "long".into()), ("tags", list_of("string")), ("s", struct_of(&[field("a", "double", json!({}))]))];
    let fields = plain_fields(&[&[("x", "double".into()), ("y", "double".into())], &kinds[..]].concat());
    for (old, new, first_new_row) in [("a.parquet", "b.parquet", 2), ("b.parquet", "a.parquet", 0)] {
        let folder = Folder::new();
        let rows = batch([("x", numbers([2.0, 3.0])), ("y", numbers([5.0, 7.0]))].into_iter().chain(later.clone()));
        for root in ["lake/t", "plain"] {
            folder.parquet(&format!("{root}/{old}"), &line(2.0, 0..2));
            folder.parquet(&format!("{root}/{new}"), &rows);
        }
        create(&folder, start(&[], &fields, &[], json!({})), &[old, new]);
        folder.fit("-i lake/t --features x -l 0");
        for root in ["lake/t", "plain"] {
            let kept = predicted(&folder, &format!("-i {root} --keep id,tags,s,s.a"));
            for (name, values) in later.iter().chain([&("s.a", numbers([0.5, 1.5]))]) {
                assert_eq!(kept[*name].null_count(), 2);
                assert_eq!(&cast(&kept[*name].slice(first_new_row, 2), values.data_type().clone()), values);
            }
            assert_eq!(kept["id"].data_type(), &DataType::Int64);
        }
    }
}

/// The table of one file, of which the rows `deleted` are under a deletion vector.
fn create_with_deleted(folder: &Folder, columns: &[(&str, Value)], deleted: &[u16]) {
    let mut with_vector = add("a.parquet", json!({}));
    with_vector["add"]["deletionVector"] = inline_vector(deleted);
    commit(
        folder,
        0,
        &[start(&["deletionVectors"], &plain_fields(columns), &[], json!({})), vec![with_vector]].concat(),
    );
}

#[test]
fn a_deleted_row_is_never_looked_at() {
    let rows = noisy(3, 3000, 2);
    let deleted = Vec::from_iter((0..300).chain([1024, 1500, 1501, 2999]));
    // The deleted lists are longer and shorter by turns, so that the file's mean length is that of the live ones.
    let table = |rows: &[(usize, &Vec<f64>)]| {
        let place = |row: usize| deleted.binary_search(&(row as u16)).ok();
        let lengths = rows.iter().map(|(row, _)| place(*row).map_or(2, |place| [3, 1][place % 2]));
        let elements = rows.iter().zip(lengths.clone()).flat_map(|((_, values), length)| values[..length].to_vec());
        let text = |dead: &'static str, live: [&'static str; 2]| {
            texts(rows.iter().map(|(row, _)| if place(*row).is_some() { dead } else { live[row % 2] }))
        };
        let y = rows.iter().map(|(row, values)| if place(*row).is_some() { f64::INFINITY } else { values[2] });
        batch([
            ("v", lists(numbers(elements), lengths)),
            ("town", text("2024-03-01", ["Oslo", "Bergen"])),
            ("day", text("03/25/2024", ["02/01/2024", "13/01/2024"])),
            ("w", text("heavy", ["1", "2"])),
            ("y", numbers(y)),
        ])
    };
    let all = Vec::from_iter(rows.iter().enumerate());
    let live = Vec::from_iter(all.iter().copied().filter(|(row, _)| !deleted.contains(&(*row as u16))));
    let text = || Value::from("string");
    let columns = [("v", list_of("double")), ("town", text()), ("day", text()), ("w", text()), ("y", "double".into())];
    for group_rows in [200, 3000] {
        let folder = Folder::new();
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
        folder.parquet_with("lake/t/a.parquet", &table(&all), properties);
        folder.parquet("live.parquet", &table(&live));
        create_with_deleted(&folder, &columns, &deleted);
        for options in ["--weight w", "--exclude w --time-column day --since 2024-01-10"] {
            let expected = folder.fit(&format!("-i live.parquet -l 1 {options}"));
            let found = folder.fit(&format!("-i lake/t -l 1 {options}"));
            assert_eq!(found.model["features"], expected.model["features"]);
            assert_close(&found.answer(), &expected.answer(), 1e-10);
        }
        assert_close(&folder.predict("-i lake/t")[0], &folder.predict("-i live.parquet")[0], 1e-12);
    }
}

#[test]
fn spark_vectors_are_read() {
    let folder = Folder::new();
    let rows = [vec![(0, 1.0)], vec![(1, 1.0)], vec![(0, 2.0), (1, 1.0)], vec![]];
    folder.parquet("lake/t/b.parquet", &batch([("col-v", vectors(2, &rows)), ("y", numbers([3.0, 4.0, 8.0, 1.0]))]));
    folder.parquet("lake/t/a.parquet", &batch([("y", numbers([50.0]))]));
    let parts = [
        ("type", "byte".into()),
        ("size", "integer".into()),
        ("indices", list_of("integer")),
        ("values", list_of("double")),
    ];
    let kind = json!({
        "type": "udt",
        "class": "org.apache.spark.ml.linalg.VectorUDT",
        "pyClass": "pyspark.ml.linalg.VectorUDT",
        "sqlType": struct_of(&plain_fields(&parts)),
    });
    let fields = [mapped("v", "col-v", 1, kind), mapped("y", "y", 2, "double")];
    create(&folder, mapped_start(&fields), &["b.parquet"]);
    assert_close(&folder.fit("-i lake/t -l 0").answer(), &[2.0, 3.0, 1.0], 1e-9);
    let scored = predicted(&folder, "-i lake/t");
    assert_close(scored["prediction"].as_primitive::<Float64Type>().values(), &[3.0, 4.0, 8.0, 1.0], 1e-9);
    // A file from before the column was added has only missing vectors.
    commit(&folder, 1, &[add("a.parquet", json!({}))]);
    assert_close(&folder.fit("-i lake/t -l 0 --missing drop").answer(), &[2.0, 3.0, 1.0], 1e-9);
}
