//! Files as users have them: joined, padded, compressed with long windows, and changed over time.

#[cfg(feature = "delta")]
mod delta;

use std::io::Write;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use serde_json::{Value, json};

use crate::support::*;

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// One frame that does not declare its length, as `zstd --long` writes from a pipe.
fn zstd_with_window(text: &[u8], window_log: u32) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(window_log).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// y = 2x + 1 in two files, of which the second has its own spelling of the header.
fn two_files(second_header: &str) -> [String; 2] {
    ["x,y\n1,3\n2,5\n".into(), format!("{second_header}3,7\n4,9\n5,11\n")]
}

#[test]
fn a_repeated_header_is_left_out_and_counted() {
    let folder = Folder::new();
    let headers =
        ["x,y\n", "\"x\",\"y\"\r\n", "\u{feff}x,y\n", "\u{feff}\"x\",\"y\"\n", "X, Y\n", "\x1ax,y\n", "# x,y\n"];
    for header in headers {
        let files = two_files(header).map(String::into_bytes);
        let each = |pack: fn(&[u8]) -> Vec<u8>| files.each_ref().map(|file| pack(file)).concat();
        for joined in [files.concat(), each(gzip), each(|text| zstd_with_window(text, 20))] {
            folder.write("all", &joined);
            let fit = folder.fit("-i all -l 0");
            assert_close(&fit.answer(), &[2.0, 1.0], 1e-12);
            assert_eq!([&fit.summary["rows"], &fit.summary["lines_skipped"]], [5, 1], "{header:?}");
            let piped: Value = serde_json::from_str(&folder.pipe("-i - -l 0 --json", &joined).ok()).unwrap();
            assert_eq!([&piped["rows"], &piped["lines_skipped"]], [5, 1], "{header:?}");
        }
    }
    folder.write("all", two_files("x,y\n").concat());
    assert!(folder.ok("evaluate -i all").contains("1 line of totals, comments or repeated headers"));
}

#[test]
fn joined_files_give_the_model_of_the_separate_ones() {
    let folder = Folder::new();
    let cases = [
        // Only text, so that no cell fails as a number.
        ("town,label\n", ["Oslo,a\nRome,b\nOslo,a\n", "Rome,b\nOslo,b\n"], "--classes"),
        // More headers than values in a column, and a name that is a label of totals.
        ("note,total,day,y\n", [",1,2024-01-01,3\n", ""], "--features total,day"),
        // The names that pandas gives the columns of a matrix.
        ("0,1,2\n", ["1.0,0.5,3.0\n2.0,0.0,5.0\n", "4.0,1.5,8.0\n3.0,2.5,1.0\n"], "-t 2"),
        // R's row names start again in each file.
        ("\"x\" \"y\"\n", ["\"1\" 1 3\n\"2\" 2 6\n", "\"1\" 3 7\n\"2\" 4 9\n"], ""),
        (",x,y\n", ["0,1,3\n1,2,6\n", "0,3,7\n1,4,9\n"], ""),
    ];
    for (header, rows, options) in cases {
        let rows = [rows[0], rows[1], rows[1], rows[0]];
        folder.write("joined.csv", rows.map(|rows| format!("{header}{rows}")).concat());
        let mut names = String::new();
        for (k, rows) in rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            folder.write(&format!("{k}.csv"), format!("{header}{rows}"));
            names += &format!(" -i {k}.csv");
        }
        let expected = folder.fit(&format!("{names} -l 1 {options}"));
        let found = folder.fit(&format!("-i joined.csv -l 1 {options}"));
        assert_eq!(found.model["features"], expected.model["features"], "{header}");
        assert_eq!([&found.summary["rows"], &found.summary["lines_skipped"]], [&expected.summary["rows"], &json!(3)]);
        assert_close(&found.answer(), &expected.answer(), 1e-12);
    }
}

#[test]
fn a_row_that_could_be_the_header_stays_a_row() {
    for (text, options) in [("0,1,2\n0,1,2\n3,4,5\n6,7,9\n", "-t 2"), ("a,b\na,b\nb,b\na,a\n", "-t b --classes")] {
        let summary = Folder::with(text).json(&format!("-i t.csv -l 1 {options}"));
        assert_eq!([&summary["rows"], &summary["lines_skipped"]], [3, 0]);
    }
}

#[test]
fn headers_in_many_blocks_give_the_same_bytes_on_any_threads() {
    let day = String::from_iter((0..1000).map(|k| format!("town{},{k}.5,{}\n", k % 7, 2 * k + 2)));
    let folder = Folder::with(&format!("town,x,y\n{day}").repeat(600));
    let models = [1, 8, 64].map(|threads| {
        let fit = folder.fit(&format!("-i t.csv -l 1e-6 --threads {threads}"));
        assert_eq!([&fit.summary["rows"], &fit.summary["lines_skipped"]], [600_000, 599]);
        assert_close(&fit.answer()[7..], &[2.0, 1.0], 1e-6);
        folder.read(MODEL)
    });
    assert!(models.iter().all(|model| *model == models[0]));
}

#[test]
fn predictions_stay_lined_up_with_joined_files() {
    let folder = Folder::with(T);
    folder.fit("-i t.csv -l 0");
    let joined = two_files("x,y\n").concat();
    folder.write("all.csv", &joined);
    assert_close(&folder.predict("-i all.csv")[0], &[3.0, 5.0, 7.0, 7.0, 9.0, 11.0], 1e-12);
    let piped = folder.pipe("predict -i - -o - --keep y", &gzip(joined.as_bytes())).ok();
    let kept = Vec::from_iter(piped.lines().map(|line| line.split(',').next().unwrap()));
    assert_eq!(kept, ["y", "3", "5", "", "7", "9", "11"]);
}

#[test]
fn files_that_cannot_be_joined_are_refused_with_the_cause() {
    for (text, words) in [
        (two_files("y,x\n").concat(), ["line 4", "another order"]),
        ("town,label\nOslo,a\nRome,b\nlabel,town\nb,Rome\n".into(), ["line 4", "another order"]),
        ("x,y\n1,3\n2,5\n3,7\n4,9x,y\n5,11\n".into(), ["line 5", "line break"]),
    ] {
        Folder::with(&text).fails("-i t.csv --classes", 1, &words);
    }
}

#[test]
fn a_total_on_top_is_refused_in_a_file_of_any_size() {
    let rows = "a long name of a region,2,5\nanother long name,4,9\n".repeat(100_000);
    let text = format!("region,x,y\nTotal,600000,1400000\n{rows}");
    let folder = Folder::with(&text);
    folder.fails("-i t.csv", 1, &["line 2", "total of the rows below"]);
    folder.pipe("-i -", text.as_bytes()).failed(1, &["line 2", "looks like totals"]);
    // An ordinary row may have that word.
    let text = format!("region,x,y\nTotal,3,7\n{rows}");
    folder.write("t.csv", &text);
    assert_eq!(folder.json("-i t.csv")["rows"], 200_001);
    folder.pipe("-i - -l 1", text.as_bytes()).ok();
}

#[test]
fn gzip_may_be_padded_with_zeros_and_with_nothing_else() {
    let folder = Folder::new();
    let [first, second] = ["x,y\n1,3\n2,5\n", "3,7\n4,9\n5,11\n"].map(|text| gzip(text.as_bytes()));
    for zeros in [1, 512, 300_000] {
        let padded = [first.clone(), vec![0; zeros], second.clone(), vec![0; zeros]].concat();
        folder.write("t.csv.gz", &padded);
        assert_eq!(folder.json("-i t.csv.gz")["rows"], 5);
        assert!(folder.pipe("-i - --json", &padded).ok().contains("\"rows\": 5"));
    }
    let cut = &second[..second.len() - 12];
    for damaged in [[&first[..], &[0; 9], b"3,7\n"].concat(), [&first[..], cut, &[0; 512]].concat()] {
        folder.write("t.csv.gz", damaged);
        folder.fails("-i t.csv.gz", 1, &["damaged"]);
    }
}

#[test]
fn a_long_zstd_window_is_read_if_the_budget_holds_it() {
    let folder = Folder::new();
    // A short file fills little of its window.
    folder.write("short.csv.zst", zstd_with_window(T.as_bytes(), 28));
    assert_close(&folder.fit("-i short.csv.zst -l 0 --memory 64M").answer(), &[2.0, 1.0], 1e-12);

    let csv = "1.0000000000,3.0000000000\n2.0000000000,5.0000000000\n".repeat(100_000);
    let svmlight = "3.0000000000 1:1.0000000000\n5.0000000000 1:2.0000000000\n".repeat(100_000);
    // Only the second frame has the long window.
    let frames = [zstd_with_window(b"x,y\n", 20), zstd_with_window(csv.as_bytes(), 28)].concat();
    folder.write("long.csv.zst", &frames);
    folder.write("long.svm.zst", zstd_with_window(svmlight.as_bytes(), 28));
    for name in ["long.csv.zst", "long.svm.zst"] {
        assert_close(&folder.fit(&format!("-i {name} -l 0 --memory 400M")).answer(), &[2.0, 1.0], 1e-9);
        folder.fails(&format!("-i {name} --memory 200M"), 1, &[name, "zstd window", "raise --memory"]);
    }
    folder.pipe("-i - --memory 400M", &frames).ok();
    folder.write("cut.csv.zst", &frames[..frames.len() - 2]);
    folder.fails("-i cut.csv.zst --memory 400M", 1, &["damaged"]);
}

#[test]
fn a_private_field_in_a_parquet_footer_is_passed_over() {
    let folder = Folder::new();
    folder.parquet("t.parquet", &table(&[vec![1.0, 3.0], vec![2.0, 5.0]]));
    folder.rewrite_footer("t.parquet", |column| column.into_builder().set_bloom_filter_length(Some(0x0765_4321)));
    // That field's head is followed by four bytes. In their place goes a list of three bytes.
    let mut bytes = folder.read("t.parquet");
    let places = Vec::from_iter(memchr::memmem::find_iter(&bytes, &[0xc2, 0x8c, 0xaa, 0x76]));
    assert_eq!(places.len(), 2);
    for at in places {
        bytes[at - 1] = (bytes[at - 1] & 0xf0) | 9;
        bytes[at..at + 4].copy_from_slice(&[0x33, 0, 0, 0]);
    }
    folder.write("t.parquet", bytes);
    assert_close(&folder.fit("-i t.parquet -l 0").answer(), &[2.0, 1.0], 1e-12);
}

#[test]
#[ignore = "needs the data folder"]
fn a_parquet_file_that_dremio_wrote() {
    let folder = Folder::new();
    let data = std::env::var("RIDGE_STREAM_DATA").unwrap();
    std::fs::copy(format!("{data}/parquet-offsets/dict-page-offset-zero.parquet"), folder.path("t.parquet")).unwrap();
    let fit = folder.fit("-i t.parquet -t l_partkey -l 1");
    assert_eq!(fit.summary["rows"], 39);
    assert_close(&fit.answer(), &[1552.0], 1e-12);
}

#[test]
fn a_column_that_only_a_later_file_has_is_read_as_if_that_came_first() {
    let folder = Folder::new();
    let early = [("x", numbers([1.0, 2.0, 4.0])), ("y", numbers([3.0, 5.0, 8.0]))];
    let later = [("v", lists(numbers([1.0, 0.0, 2.0, 5.0, 0.0, 3.0]), [2; 3])), ("day", texts(["2024-03-01"; 3]))];
    folder.parquet("d/b.parquet", &batch(early.clone().into_iter().chain(later)));
    let fits = ["a", "c"].map(|name| {
        let path = format!("d/{name}.parquet");
        folder.parquet(&path, &batch(early.clone()));
        let fit = folder.fit("-i d -l 1");
        std::fs::remove_file(folder.path(&path)).unwrap();
        assert_eq!(fit.model["features"], json!(["x", "v[0]", "v[1]"]));
        fit.answer()
    });
    assert_close(&fits[0], &fits[1], 1e-12);
}

#[test]
fn a_kept_column_with_no_values_in_one_file_takes_the_type_of_the_others() {
    let folder = Folder::with(T);
    folder.fit("-i t.csv");
    let x = numbers([1.0]);
    folder.parquet("d/b.parquet", &batch([("x", x.clone()), ("note", texts(["late"]))]));
    for empty in [new_null_array(&DataType::Null, 1), numbers([f64::NAN])] {
        folder.parquet("d/a.parquet", &batch([("x", x.clone()), ("note", empty)]));
        folder.ok("predict -i d --keep note -o p.parquet");
        let text = folder.ok("predict -i d --keep note -o -");
        assert_eq!(Vec::from_iter(text.lines().map(|line| line.split(',').next().unwrap())), ["note", "", "late"]);
    }
    // A column that the model needs cannot be lacking, whether it is kept or not.
    folder.parquet("d/a.parquet", &batch([("note", texts(["early"]))]));
    folder.fails("predict -i d --keep x -o -", 1, &["a.parquet", "lacks the column"]);
}
