//! A value means the same in training and in scoring, whatever holds it.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Int32Type, TimeUnit};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int96, Int96Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;

use crate::support::*;

const DAY: f64 = 86_400.0;
/// 2024-03-01.
const MARCH: f64 = 1_709_251_200.0;

/// A folder with a model of three levels, whose targets are 10, 20 and 60. An unseen level predicts 30.
fn three(levels: ArrayRef, flags: &str) -> Folder {
    let folder = Folder::new();
    folder.parquet("three.parquet", &batch([("g", levels), ("y", numbers([10.0, 20.0, 60.0]))]));
    folder.ok(&format!("-i three.parquet -l 1e-9 {flags}"));
    folder
}

impl Folder {
    #[track_caller]
    fn assert_csv_scores(&self, cells: &[&str], expected: &[f64]) {
        self.write("new.csv", format!("g,id\n{}", String::from_iter(cells.iter().map(|cell| format!("{cell},k\n")))));
        assert_close(&self.predict("-i new.csv")[0], expected, 1e-6);
    }

    #[track_caller]
    fn assert_scores(&self, values: ArrayRef, expected: &[f64]) {
        self.parquet("new.parquet", &batch([("g", values)]));
        assert_close(&self.predict("-i new.parquet")[0], expected, 1e-6);
    }

    #[track_caller]
    fn assert_refuses(&self, values: ArrayRef, words: &[&str]) {
        self.parquet("new.parquet", &batch([("g", values)]));
        self.fails("predict -i new.parquet -o p.csv", 1, &[&["column 'g'"], words].concat());
    }
}

fn integers<const N: usize>(values: [i64; N]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn category(values: ArrayRef) -> ArrayRef {
    Arc::new(DictionaryArray::<Int32Type>::new(Int32Array::from_iter_values(0..values.len() as i32), values))
}

#[test]
fn a_model_remembers_its_missing_values() {
    let folder = Folder::with(&format!("{T}-9999,7\n"));
    let x = numbers([1.0, 2.0, 3.0, 4.0, 5.0, -9999.0]);
    let y = numbers([3.0, 5.0, 7.0, 9.0, 11.0, 7.0]);
    folder.parquet("t.parquet", &batch([("x", x.clone()), ("y", y.clone())]));
    folder.write("t.arrow", ipc(&batch([("x", cast(&x, DataType::Int16)), ("y", y)]), false, None));
    for training in ["t.csv", "t.parquet", "t.arrow"] {
        assert_close(&folder.fit(&format!("-i {training} -l 0 --na-values=-9999")).answer(), &[2.0, 1.0], 1e-12);
        for scored in ["t.csv", "t.parquet", "t.arrow"] {
            assert_close(&folder.predict(&format!("-i {scored}"))[0][4..], &[11.0, 7.0], 1e-12);
            assert_zero(&[float(&folder.json(&format!("evaluate -i {scored}"))["targets"][0]["rmse"])], 1e-12);
        }
    }
    folder.ok("scan -i t.csv --na-values=-9999 -o t.moments");
    folder.ok("-i t.moments -l 0");
    assert_close(&folder.predict("-i t.parquet")[0][5..], &[7.0], 1e-12);
}

#[test]
fn a_declared_value_is_missing_in_float32_and_among_levels() {
    let folder = Folder::new();
    let x = cast(&numbers([1.0, 3.0, -999.9]), DataType::Float32);
    folder.parquet("t.parquet", &batch([("x", x), ("g", texts(["a", "?", "-999.9"])), ("y", numbers([1.0; 3]))]));
    let fit = folder.fit("-i t.parquet --na-values=-999.9,?");
    assert_eq!((&fit.model["fills"], &fit.model["features"]), (&json!([2.0]), &json!(["x", "g=a", "g=(missing)"])));
}

#[test]
fn the_gate_reads_the_rows_as_each_model_would() {
    let folder = Folder::with(T);
    folder.write("held.csv", many_of_t() + "-9999,7\n");
    folder.ok("-i t.csv -l 0 --na-values=-9999");
    folder.fails("-i t.csv -l 0 --validate held.csv", 4, &["refused"]);
    let gate = &folder.json("-i t.csv -l 0 --validate held.csv --na-values=-9999")["validation"][0];
    assert_zero(&[float(&gate["rmse"]), float(&gate["previous_rmse"])], 1e-12);
}

#[test]
fn a_model_remembers_its_decimal_mark_and_date_order() {
    let folder = Folder::with("x;y\n1.000;2.001\n2.000;4.001\n");
    folder.ok("-i t.csv -l 0 --decimal comma");
    for (text, expected) in [("x\n3.000\n", 6001.0), ("x\n1,250\n", 3.5), ("x;z\n1,250;1\n", 3.5), ("x\n1.5\n", 4.0)] {
        folder.write("new.csv", text);
        assert_close(&folder.predict("-i new.csv")[0], &[expected], 1e-9);
    }
    folder.write("new.csv", "t\n04/03/2024\n");
    for (last, flags) in [("03/03/2024,3", "--date-order day-first"), ("13/03/2024,13", "")] {
        folder.write("t.csv", format!("t,y\n01/03/2024,1\n{last}\n"));
        folder.ok(&format!("-i t.csv --features t -l 0 {flags}"));
        assert_close(&folder.predict("-i new.csv")[0], &[4.0], 1e-9);
    }
    // A file that shows another order is read in its own.
    folder.write("new.csv", "t\n03/04/2024\n03/20/2024\n");
    assert_close(&folder.predict("-i new.csv")[0], &[4.0, 20.0], 1e-9);
}

#[test]
fn a_value_takes_the_level_with_its_exact_spelling() {
    three(texts(["NA", "ZA", ""]), "--categorical g")
        .assert_csv_scores(&["NA", "ZA", "", "null"], &[10.0, 20.0, 60.0, 60.0]);
    three(texts(["a  ", "b  ", "cc "]), "")
        .assert_csv_scores(&["a  ", "b  ", "cc ", "a", " b", "d"], &[10.0, 20.0, 60.0, 10.0, 20.0, 30.0]);
    for flags in ["", "--categorical g"] {
        for levels in [["a", "a ", " a"], ["1", "1.0", "01"], ["true", "True", "TRUE"]] {
            let folder = three(texts(levels), flags);
            folder.assert_csv_scores(&levels, &[10.0, 20.0, 60.0]);
            folder.assert_scores(texts(levels), &[10.0, 20.0, 60.0]);
        }
    }
}

#[test]
fn a_value_takes_the_one_level_that_is_the_same_in_another_type() {
    let codes = three(category(integers([1, 2, 3])), "");
    codes.assert_csv_scores(&["1.0", "2.0", "3.0", "4.0", "002"], &[10.0, 20.0, 60.0, 30.0, 20.0]);
    codes.assert_scores(texts(["3.00", " 1"]), &[60.0, 10.0]);
    codes.assert_scores(cast(&numbers([2.0, 9.0]), DataType::Decimal128(5, 2)), &[20.0, 30.0]);
    three(texts(["007", "010", "x"]), "").assert_scores(integers([7, 10, 11]), &[10.0, 20.0, 30.0]);

    let flags = three(Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])), "--categorical g");
    flags.assert_csv_scores(&["True", "FALSE", "", "1", "0.0"], &[10.0, 20.0, 60.0, 10.0, 20.0]);
    flags.assert_scores(texts(["True", "False"]), &[10.0, 20.0]);
    flags.assert_scores(numbers([1.0, 0.0, f64::NAN]), &[10.0, 20.0, 60.0]);

    let single = cast(&numbers([0.1, 0.7, 0.123_456_789]), DataType::Float32);
    three(numbers([0.1, 0.7, 0.123_456_789]), "--categorical g").assert_scores(single.clone(), &[10.0, 20.0, 60.0]);
    three(single.clone(), "--categorical g").assert_scores(cast(&single, DataType::Float64), &[10.0, 20.0, 60.0]);

    let dates = cast(&texts(["2024-03-01", "2024-03-02", "2024-03-13"]), DataType::Date32);
    let days = three(dates.clone(), "--categorical g");
    days.assert_scores(cast(&dates, DataType::Timestamp(TimeUnit::Microsecond, None)), &[10.0, 20.0, 60.0]);
    days.assert_csv_scores(&["2024-03-02 00:00:00", "13/03/2024", "20240301", "2025-01-01"], &[20.0, 60.0, 10.0, 30.0]);
}

#[test]
fn a_change_of_type_that_leaves_a_doubt_is_an_error() {
    three(texts(["7", "007", "x"]), "").assert_refuses(integers([7]), &["'007'", "row 1"]);
    three(texts(["a", "a ", "x"]), "").assert_refuses(texts([" a"]), &["'a '"]);
    three(texts(["true", "True", "x"]), "").assert_refuses(Arc::new(BooleanArray::from(vec![true])), &["'True'"]);
    three(texts(["red", "green", "blue"]), "").assert_refuses(integers([0, 1, 2]), &["holds numbers"]);
    let long = 1 << 60;
    let ids = three(integers([long + 1, long + 2, 5]), "--categorical g");
    ids.assert_scores(integers([long + 2, long + 3]), &[20.0, 30.0]);
    ids.assert_refuses(numbers([long as f64]), &["could be any"]);
}

#[test]
fn a_category_of_booleans_in_one_file_and_of_bits_in_another_is_an_error() {
    let folder = Folder::new();
    folder.write("a.csv", "g,x,y\nTrue,1,1\nFalse,2,2\n,3,2\n");
    folder.parquet(
        "b.parquet",
        &batch([("g", integers([1, 0])), ("x", numbers([3.0, 5.0])), ("y", numbers([1.0, 2.0]))]),
    );
    let words = ["column 'g'", "true or false in some rows, and 1 or 0 in others"];
    folder.fails("-i a.csv b.parquet --categorical g", 1, &words);
    folder.fails("-i a.csv b.parquet --categorical g --formula y~g:x", 1, &words);
    folder.parquet("c.parquet", &batch([("g", texts(["True"])), ("x", numbers([3.0])), ("y", numbers([1.0]))]));
    folder.fails("-i b.parquet c.parquet --categorical g", 1, &words);
    folder.ok("scan -i a.csv --categorical g -o a.moments");
    folder.ok("scan -i b.parquet --categorical g -o b.moments");
    folder.fails("-i a.moments b.moments", 1, &words);
    assert_eq!(folder.fit("-i a.csv b.parquet").model["features"], json!(["g", "x"]));
}

#[test]
fn a_hashed_value_has_one_bucket_whatever_holds_it() {
    let folder = three(texts(["a  ", "2.0", "True"]), "--hash g=1000");
    folder.assert_csv_scores(&["a  ", "2.0", "True"], &[10.0, 20.0, 60.0]);
    folder.assert_scores(integers([2]), &[20.0]);
    folder.assert_scores(integers([1]), &[60.0]);

    let folder = three(texts(["2024-03-01", "2024-03-02", "007"]), "--hash g=1000");
    folder.assert_scores(Arc::new(Date32Array::from(vec![(MARCH / DAY) as i32 + 1])), &[20.0]);
    folder.assert_scores(Arc::new(TimestampSecondArray::from(vec![MARCH as i64])), &[10.0]);
    folder.assert_scores(integers([7]), &[60.0]);
}

#[test]
fn a_spreadsheets_day_number_is_not_taken_for_seconds() {
    let folder = Folder::with("day,y\n2024-03-01,1\n2024-03-02,2\n2024-03-03,3\n");
    folder.ok("-i t.csv --features day -l 0");
    folder.write("new.csv", "day,y\n45352,1\n");
    folder.fails("predict -i new.csv -o p.csv", 1, &["column 'day'", "45352", "1970"]);
    folder.write("new.csv", format!("day,y\n{MARCH},1\n"));
    assert_close(&folder.predict("-i new.csv")[0], &[1.0], 1e-9);
}

#[test]
fn one_column_never_stands_for_two_names() {
    let folder = Folder::with("t,T,y\n1,5,1\n2,3,4\n3,9,2\n");
    folder.ok("-i t.csv");
    folder.write("new.csv", "t,y\n1,1\n");
    folder.fails("predict -i new.csv -o p.csv", 1, &["'T'", "lacks"]);
    assert_eq!(folder.json("-i t.csv new.csv --features T")["filled"], json!([{"name": "T", "values": 1}]));
    folder.ok("-i t.csv --target t --features T");
    folder.fails("predict -i new.csv -o p.csv", 1, &["'T'", "lacks"]);
}

#[test]
fn numbers_that_spell_dates_are_dates_where_a_time_is_needed() {
    let folder = Folder::with("dt,y\n20240301,1\n20240302,2\n20240303,6\n");
    let days = integers([20_240_301, 20_240_302, 20_240_303]);
    let groups_of_one = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    folder.parquet_with("t.parquet", &batch([("dt", days.clone()), ("y", numbers([1.0, 2.0, 6.0]))]), groups_of_one);
    folder.parquet("text.parquet", &batch([("dt", cast(&days, DataType::Utf8)), ("y", numbers([1.0, 2.0, 6.0]))]));
    for (day, y) in [(1, 1), (2, 2), (3, 6)] {
        folder.write(&format!("d/dt=2024030{day}/a.csv"), format!("y\n{y}\n"));
    }
    for input in ["t.csv", "t.parquet", "text.parquet", "d"] {
        let mean = |flags: &str| folder.fit(&format!("-i {input} --time-column dt {flags}")).answer();
        assert_close(&mean("--until 2024-03-03"), &[1.5], 1e-12);
        assert_close(&mean("--since 2024-03-02"), &[4.0], 1e-12);
        assert_close(&mean("--half-life 1d"), &[(0.25 + 1.0 + 6.0) / 1.75], 1e-12);
    }
    // As a plain feature it stays a number.
    assert_close(&folder.fit("-i t.csv -l 0").answer()[..1], &[2.5], 1e-9);

    folder.write("dates.csv", "dt,y\n2024-03-01,1\n2024-03-03,3\n");
    folder.ok("-i dates.csv --features dt -l 0");
    assert_close(&folder.predict("-i t.parquet")[0], &[1.0, 2.0, 3.0], 1e-9);
    folder.write("new.csv", format!("dt\n{}\n", MARCH + DAY));
    assert_close(&folder.predict("-i new.csv")[0], &[2.0], 1e-9);
    folder.write("new.csv", format!("dt\n{}\n", 1000.0 * MARCH));
    folder.fails("predict -i new.csv -o p.csv", 1, &["line 2", "'dt'", "10,000"]);
    folder.write("typo.csv", format!("dt,y\n{}20240230,1\n", "20240301,1\n".repeat(50)));
    folder.fails("-i typo.csv --time-column dt", 1, &["line 52", "'dt'", "20240230"]);
}

#[test]
fn a_column_has_one_date_order() {
    let folder = Folder::new();
    for first in [13, 1] {
        let day = |k: u32| {
            if first + k > 31 { format!("{:02}/02/2024", first + k - 31) } else { format!("{:02}/01/2024", first + k) }
        };
        let rows = batch([
            ("t", texts((0..40_000).map(|row| day(row / 1000)))),
            ("y", numbers((0..40_000).map(|row| f64::from(row / 1000)))),
        ]);
        folder.parquet("t.parquet", &rows);
        folder.write("t.csv", csv_of(&rows));
        for k in 0..40 {
            folder.write(&format!("days{first}/{k:02}.csv"), csv_of(&rows.slice(1000 * k, 3)));
        }
        for input in ["t.parquet", "t.csv", &format!("days{first}")] {
            assert_close(&[DAY * folder.fit(&format!("-i {input} --features t -l 0")).answer()[0]], &[1.0], 1e-9);
        }
        for bytes in [folder.read("t.csv"), ipc(&rows, true, None)] {
            let summary = folder.pipe("-i - --time-column t --since 2024-02-01 --json", &bytes).ok();
            assert!(summary.contains(&format!("\"rows\": {}000,", first + 8)), "{summary}");
        }
    }
    for stray in [7, 4000] {
        let date =
            |row: usize| if row == stray { "25/03/2024".into() } else { format!("03/{:02}/2024", 1 + row / 250) };
        folder.parquet("t.parquet", &batch([("t", texts((0..5000).map(date))), ("y", numbers([1.0; 5000]))]));
        folder.fails("-i t.parquet --time-column t", 1, &[&format!("row {},", stray + 1), "'t'", "25/03/2024"]);
    }
}

#[test]
fn a_folder_name_is_read_as_any_other_value() {
    let folder = Folder::new();
    folder.write("d/dt=03-04-2024/on=True/k=1.0/a.csv", "y\n1\n");
    folder.write("d/dt=04-04-2024/on=False/k=2.0/a.csv", "y\n3\n");
    let window = "-i d --time-column dt --since 2024-04-01";
    folder.fails(window, 1, &["'dt'", "--date-order"]);
    assert_eq!(folder.json(&format!("{window} --date-order day-first"))["rows"], 2);
    assert_eq!(folder.json(&format!("{window} --date-order month-first"))["rows"], 1);
    assert_eq!(folder.fit("-i d --features on,k --categorical k").model["features"], json!(["on", "k=1", "k=2"]));
}

#[test]
fn a_column_with_no_values_may_have_any_type() {
    for (empty, words) in [("a", "b"), ("b", "a")] {
        for kind in [DataType::Float64, DataType::Int32, DataType::Null] {
            let folder = Folder::new();
            folder.parquet(
                &format!("d/{empty}.parquet"),
                &batch([("g", new_null_array(&kind, 1)), ("y", numbers([60.0]))]),
            );
            folder.parquet(
                &format!("d/{words}.parquet"),
                &batch([("g", texts(["a", "b"])), ("y", numbers([10.0, 20.0]))]),
            );
            assert_eq!(folder.fit("-i d -l 1e-9").model["features"], json!(["g=a", "g=b", "g=(missing)"]));
            assert_close(&folder.predict(&format!("-i d/{empty}.parquet"))[0], &[60.0], 1e-6);
        }
    }
}

/// Writes a Parquet file of one column that Arrow has no type for, and of `y`.
fn write_raw<T: parquet::data_type::DataType>(folder: &Folder, column: &str, values: &[T::T], y: &[f64]) {
    let schema =
        parquet::schema::parser::parse_message_type(&format!("message m {{ required {column}; required double y; }}"));
    let file = std::fs::File::create(folder.path("t.parquet")).unwrap();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema.unwrap()), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut first = group.next_column().unwrap().unwrap();
    first.typed::<T>().write_batch(values, None, None).unwrap();
    first.close().unwrap();
    let mut second = group.next_column().unwrap().unwrap();
    second.typed::<DoubleType>().write_batch(y, None, None).unwrap();
    second.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
}

#[test]
fn int96_timestamps_do_not_wrap_around() {
    let folder = Folder::new();
    // The Julian days of 2019-01-01, 2024-03-01 and 9999-12-31.
    let times = [2_458_485, 2_460_371, 5_373_484].map(|day| Int96::from(vec![0, 0, day]));
    write_raw::<Int96Type>(&folder, "int96 t", &times, &[100.0, 1.0, 3.0]);
    assert_close(&folder.fit("-i t.parquet --time-column t --since 2020-01-01").answer(), &[2.0], 1e-12);
}

#[test]
fn enums_and_binary_values_are_levels() {
    let folder = Folder::new();
    let values = ["a", "b", "c"].map(ByteArray::from);
    for (column, flags) in [("binary g (ENUM)", ""), ("binary g", "--categorical g")] {
        write_raw::<ByteArrayType>(&folder, column, &values, &[10.0, 20.0, 60.0]);
        assert_eq!(
            folder.fit(&format!("-i t.parquet -l 1e-9 {flags}")).model["features"],
            json!(["g=a", "g=b", "g=c"])
        );
        folder.assert_csv_scores(&["c", "a"], &[60.0, 10.0]);
    }
    let uuids = FixedSizeBinaryArray::try_from_iter([[0xa1; 16], [0xb2; 16], [0xc3; 16]].iter()).unwrap();
    three(Arc::new(uuids), "--categorical g").assert_csv_scores(&["b2b2b2b2-b2b2-b2b2-b2b2-b2b2b2b2b2b2"], &[20.0]);
}

#[test]
fn durations_and_the_numbers_in_a_struct_are_features_when_named() {
    let folder = Folder::new();
    let waits = cast(&integers([1000, 2000, 4000, 3000]), DataType::Duration(TimeUnit::Millisecond));
    let fields = vec![("a", numbers([1.0, 0.0, 2.0, 5.0])), ("note", texts(["k"; 4])), ("b", integers([0, 1, 1, 7]))];
    let (fields, arrays, _) = StructArray::try_from(fields).unwrap().into_parts();
    let nested: ArrayRef = Arc::new(StructArray::new(fields, arrays, Some(vec![true, true, true, false].into())));
    let rows = batch([("d", waits), ("s", nested), ("y", numbers([3.0, 5.0, 9.0, 7.0]))]);
    folder.parquet("t.parquet", &rows);
    folder.write("t.arrow", ipc(&rows, false, None));
    for input in ["t.parquet", "t.arrow"] {
        let plain = folder.fit(&format!("-i {input}"));
        assert_eq!(
            (&plain.model["features"], plain.summary["columns_skipped"].as_array().unwrap().len()),
            (&json!([]), 2)
        );
        assert_close(&folder.fit(&format!("-i {input} --features d -l 0")).answer(), &[2.0, 1.0], 1e-12);
        folder.fails("export --format sql -o m.sql", 1, &["'d'", "duration"]);
        for named in ["s", "s.a,s.b", "s.*"] {
            let fit = folder.fit(&format!("-i {input} --features {named} -l 0 --missing drop"));
            assert_eq!((&fit.model["features"], &fit.model["rows"]), (&json!(["s.a", "s.b"]), &json!(3)));
            assert_close(&fit.answer(), &[2.0, 4.0, 1.0], 1e-12);
        }
        assert_close(&folder.predict(&format!("-i {input}"))[0][..3], &[3.0, 5.0, 9.0], 1e-12);
    }
}

#[test]
fn a_row_group_is_skipped_only_if_its_statistics_rule_out_a_missing_time() {
    let folder = Folder::new();
    let window = "-i t.parquet --time-column t --since 2024-03-01";
    let groups_of_two = || {
        WriterProperties::builder()
            .set_max_row_group_row_count(Some(2))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .build()
    };
    let rows = |times: ArrayRef| batch([("t", times), ("y", numbers([1.0; 4]))]);
    folder.parquet_with(
        "t.parquet",
        &rows(Arc::new(Float64Array::from(vec![1e9, f64::NAN, MARCH, MARCH]))),
        groups_of_two(),
    );
    folder.fails(window, 1, &["row 2", "time is missing"]);

    folder.parquet_with(
        "t.parquet",
        &rows(cast(&numbers([1e9, f64::NAN, MARCH, MARCH]), DataType::Int64)),
        groups_of_two(),
    );
    folder.rewrite_footer("t.parquet", |column| match column.statistics().cloned() {
        Some(parquet::file::statistics::Statistics::Int64(own)) => {
            let (least, greatest) = (own.min_opt().copied(), own.max_opt().copied());
            column
                .into_builder()
                .set_statistics(parquet::file::statistics::Statistics::int64(least, greatest, None, None, false))
        }
        _ => column.into_builder(),
    });
    folder.fails(window, 1, &["row 2", "time is missing"]);
}
