//! Only a table's own rows are read, and all of them.

use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

pub fn line(slope: f64, xs: std::ops::Range<u32>) -> arrow::array::RecordBatch {
    let xs = || xs.clone().map(f64::from);
    batch([("x", numbers(xs())), ("y", numbers(xs().map(|x| slope * x + 1.0)))])
}

fn names(summary: &Value) -> Vec<&str> {
    summary["files_passed_over"].as_array().unwrap().iter().map(|file| file["name"].as_str().unwrap()).collect()
}

#[test]
fn other_table_formats_are_refused_by_name() {
    for (marker, format) in [
        ("metadata/00001-5f2c.metadata.json", "Iceberg"),
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("_spark_metadata/0", "_spark_metadata"),
    ] {
        let folder = Folder::new();
        folder.parquet("lake/t/data/a.parquet", &line(2.0, 0..5));
        folder.write(&format!("lake/t/{marker}"), "{}");
        for input in ["lake", "lake/t", "lake/t/data", "lake/t/data/*.parquet"] {
            folder.fails(&format!("-i {input}"), 1, &[format, "lake/t"]);
        }
    }
    let folder = Folder::new();
    folder.write("d/metadata/about.json", "{}");
    folder.write("d/a.csv", T);
    assert_eq!(folder.json("-i d")["rows"], 5);
}

#[test]
fn clutter_is_passed_over_and_listed_and_folders_are_never_clutter_by_their_extension() {
    let folder = Folder::new();
    let clutter = ["d/_temporary/a.csv", "d/a.csv.bak", "d/a.csv.old", "d/a.csv~", "d/b.csv._COPYING_"];
    for name in ["d/a.csv", "d/v1.json/a.csv", "d/readme/x.tmp/a.csv"].iter().chain(&clutter) {
        folder.write(name, T);
    }
    for input in ["d", "d/**", "d/*"] {
        let summary = folder.json(&format!("-i {input}"));
        assert_eq!((&summary["rows"], names(&summary)), (&json!(15), [&clutter[1..], &["d/_temporary"]].concat()));
    }
    for command in ["-i d", "evaluate -i d", "predict -i d -o p.csv", "scan -i d -o d.moments"] {
        let text = folder.ok(command);
        assert!(clutter[1..].iter().all(|name| text.contains(name)), "{text}");
    }
    assert_eq!(folder.json("-i d/a.csv.bak")["rows"], 5);
}

#[test]
fn a_backup_may_have_a_number_or_a_date() {
    let folder = Folder::new();
    let copies =
        ["d/a.bak2", "d/a.csv.bak.20240101", "d/a.csv.bak.gz", "d/a.csv.bak2", "d/a.csv.tmp.41", "d/a.csv_old"];
    for name in ["d/a.csv", "d/a.old.csv", "d/old.2024.csv", "d/a.csv.part1"].iter().chain(&copies) {
        folder.write(name, T);
    }
    let summary = folder.json("-i d");
    assert_eq!(summary["rows"], 20);
    assert_eq!(names(&summary), copies);
}

#[test]
fn links_are_read_in_the_order_of_their_own_names() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv -l 0");
    for (part, blob) in ["f3", "0a", "9c"].into_iter().enumerate() {
        folder.write(&format!("blobs/{blob}"), format!("x,z\n{part},0\n"));
        symlink(format!("../blobs/{blob}"), folder.path(&format!("d/part-{part}"))).unwrap();
    }
    assert_close(&folder.predict("-i d")[0], &[1.0, 3.0, 5.0], 1e-12);
}

#[test]
fn a_header_that_lacks_a_name_is_an_error() {
    Folder::with("x,z,y\n1,1,5,3\n1,2,6,5\n2,3,1,7\n").fails("-i t.csv", 1, &["header has 3 names", "4 cells"]);
    Folder::with("x,z,y\n0.5,1,5,3\n1.5,2,6,5\n2.5,3,1,7\n").fails("-i t.csv", 1, &["header has 3 names"]);
}

#[test]
fn lines_of_totals_are_left_out_and_counted() {
    for count in [20, 400_000] {
        let rows = String::from_iter((1..=count).map(|k: u64| format!("g{},{k},{}\n", k % 3, 2 * k + 1)));
        let (x, y) = (count * (count + 1) / 2, count * (count + 2));
        let folder = Folder::with(&format!("g,x,y\n{rows}"));
        let clean = folder.fit("-i t.csv -l 1").model;
        let means = format!("Average,{},{}", (count + 1) as f64 / 2.0, count + 2);
        for footer in [
            format!("Total,{x},{y}"),
            format!(",{x},{y}"),
            format!("Yhteensä,{x},{y}"),
            format!(",,{y}"),
            format!("Total:,{},{}", x + 1, y - 1),
            format!("Total,{x},{y}\nCount,{count},{count}"),
            means.clone(),
            format!("Grand Total,,{y}\n{means}\nSource: us,,"),
        ] {
            folder.write("t.csv", format!("g,x,y\n{rows}{footer}\n"));
            let fit = folder.fit("-i t.csv -l 1");
            assert_eq!(
                (&fit.model, &fit.summary["lines_skipped"]),
                (&clean, &json!(footer.lines().count())),
                "{footer}"
            );
            if footer.lines().count() == 1 && !footer.starts_with('Y') {
                folder.pipe("-i - -l 1 -o piped.json", &folder.read("t.csv")).ok();
                let piped: Value = serde_json::from_str(&folder.text("piped.json")).unwrap();
                assert_eq!((&piped["rows"], &piped["targets"]), (&clean["rows"], &clean["targets"]), "{footer}");
            }
        }
        assert!(folder.ok("-i t.csv").contains("3 lines of totals"));
        assert_eq!(folder.json("evaluate -i t.csv")["rows"], count);
        // A company may be called Total.
        folder.write("t.csv", format!("g,x,y\n{rows}Total,7,15\n"));
        assert_eq!(folder.json("-i t.csv")["rows"], count + 1);
    }
    let groups = "g,x,y\na,1,3\na,2,5\na Total,3,8\nb,3,7\nb,4,9\nb Total,7,16\nGrand Total,10,24\n";
    Folder::with(groups).fails("-i t.csv", 1, &["line 4", "subtotal"]);
    assert_eq!(Folder::with("x,y\n1,2\n2,4\n3,6\n").json("-i t.csv")["rows"], 3);
}

#[test]
fn a_row_that_only_resembles_totals_is_kept() {
    for rows in [
        "A,2024,9\nB,2024,2\nC,2024,8\nD,2024,1\nE,2024,5\nAll Saints,2024,5\n",
        "good,2024,9\npoor,2024,2\ngood,2024,8\npoor,2024,1\ngood,2024,5\naverage,2024,7\n",
        "good,4,90\npoor,2,20\ngood,4,80\npoor,2,10\nfair,3,50\naverage,3,77\n",
        "low,1,10\naverage,3,30\nhigh,5,50\nlow,2,20\nhigh,4,40\naverage,3,30\n",
        "good,1,500\npoor,2,200\naverage,3,350\ngood,4,800\npoor,2,310\n",
        "a,1,1\nb,2,2\nall,3,3\na,5,1\nall,1,2\nb,1,1\n",
        "a,1,30\nb,2,50\nTotal,3,41\n",
        "Total,7,15\na,1,3\nb,2,5\n",
        "a,2,-1\nb,-1,2\nTotal Wine,1,1\na,0,2\nb,2,1\n",
    ] {
        assert_eq!(Folder::with(&format!("g,x,y\n{rows}")).json("-i t.csv")["rows"], rows.lines().count(), "{rows}");
    }
    let rows = "good,0.125,0.25\npoor,0.375,0.75\ngood,0.5,0.125\npoor,0.25,0.5\n".repeat(100_000);
    for last in ["average,0.3,0.9", "Total,0.3,0.9"] {
        let summary = Folder::new().pipe("-i - -l 1 --json", format!("g,x,y\n{rows}{last}\n").as_bytes()).ok();
        assert_eq!(serde_json::from_str::<Value>(&summary).unwrap()["rows"], 400_001);
    }
}

#[test]
fn totals_that_cannot_be_left_out_are_an_error() {
    let rows = "a,1,3\na,2,5\na,3,7\na,4,9\na,5,11\n";
    for (text, words) in [
        (format!("{rows}Subtotal,15,35\nb,6,13\nb,7,15\n"), ["line 7", "subtotal"]),
        (format!("{rows}Subtotal,15,35\n{}", "b,6,13\n".repeat(700_000)), ["line 7", "subtotal"]),
        (format!("Total,15,35\n{rows}"), ["line 2", "rows below"]),
        (format!("{rows}World,15,35\n"), ["line 7", "sums of the rows"]),
        (format!("{rows}Total,15,99\n"), ["line 7", "sums of the rows"]),
    ] {
        Folder::with(&format!("g,x,y\n{text}")).fails("-i t.csv", 1, &words);
    }
}

/// Rows of a text, a number and a target, which are long so that few of them fill several blocks.
fn long_rows(level: &str, ks: std::ops::Range<u64>) -> (String, u64, u64) {
    let padding = " ".repeat(200);
    let rows = String::from_iter(ks.clone().map(|k| format!("{level}{padding},{},{}\n", k % 7, k % 11)));
    (rows, ks.clone().map(|k| k % 7).sum(), ks.map(|k| k % 11).sum())
}

#[test]
fn a_subtotal_is_refused_anywhere_in_a_file_or_a_stream() {
    let folder = Folder::new();
    let last_rows = long_rows("z", 0..30).0;
    // The group is within the first block, reaches into the next, and is one of several in a later block.
    for (sizes, line) in [(&[1500][..], 1502), (&[30_000], 30_002), (&[30_000, 20, 20], 30_023)] {
        let mut text = String::from("g,x,y\n");
        for (group, &size) in sizes.iter().enumerate() {
            let (rows, x, y) = long_rows("a", 0..size);
            text += &format!("{rows}Region {group} Total,{x},{y}\n");
        }
        text += &last_rows;
        folder.write("t.csv", &text);
        let words = [&format!("line {line}"), "subtotal"];
        folder.fails("-i t.csv", 1, &words);
        folder.fails("-i t.csv --classes --categorical x", 1, &words);
        folder.pipe("-i - --exclude g", text.as_bytes()).failed(1, &words);
    }
}

#[test]
fn no_level_layout_or_spelling_hides_a_subtotal() {
    let group = |label: &str, is_above: bool| {
        let rows = String::from_iter((1..=6).map(|row| format!("e,{},{row},{}\n", 2000 + row, row * row)));
        if is_above { format!("{label},21,91\n{rows}") } else { format!("{rows}{label},21,91\n") }
    };
    for (label, is_above, line) in [("e,Total", false, 8), ("Sub-total e,", false, 8), ("Total,", true, 2)] {
        let text = format!("g,year,x,y\n{}", group(label, is_above).repeat(3));
        for flags in ["--features x", "--exclude year", "--categorical year"] {
            Folder::with(&text).fails(&format!("-i t.csv {flags}"), 1, &[&format!("line {line}"), "subtotal"]);
        }
    }
    // Each block starts with rows of a shop whose name is like a label.
    let (rows, x, y) = long_rows("a", 0..60_000);
    let rows = String::from_iter(rows.lines().enumerate().map(|(number, row)| {
        (if number % 2 == 0 { row.replacen('a', "Total Wine ", 1) } else { row.to_owned() }) + "\n"
    }));
    for shift in ["", "b,0,0\n"] {
        let text = format!("g,x,y\n{shift}{rows}Subtotal,{x},{y}\n{}", long_rows("z", 0..30).0);
        Folder::with(&text).fails("-i t.csv", 1, &["subtotal"]);
    }
}

#[test]
fn a_long_stream_loses_its_totals_and_no_ordinary_row() {
    let (rows, x, y) = long_rows("a", 0..45_000);
    let (few, ..) = long_rows("b", 0..100);
    for (last, kept) in [
        (format!(",{x},{y}\n"), 0),
        (format!(",{},{}\n", 3 * x, 2 * y), 1),
        ("b,900000,700000\n".into(), 1),
        (format!("Total,5,9\n{few}Colgate Total,2,3\nTotal,60,90\n{few}"), 203),
        (format!("Total,60,90\n{few}"), 101),
    ] {
        for flags in ["--threads 1", "--threads 8 --exclude x", "--threads 64"] {
            let text = format!("g,x,y\n{rows}{last}");
            let summary = Folder::new().pipe(&format!("-i - -l 1 --json {flags}"), text.as_bytes()).ok();
            assert_eq!(serde_json::from_str::<Value>(&summary).unwrap()["rows"], 45_000 + kept, "{flags} {kept}");
        }
    }
}

#[test]
fn predict_loses_no_row_that_starts_like_a_comment() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv -l 0");
    for text in [
        "id,x\n# 1,1\n# 2,2\n# 3,3\n",
        "id,x\n1,1\n# 2,2\n3,3\n",
        "id,x\n# none,metres\n1,1\n2,2\n3,3\n# the end\n",
        "x\n1\n# a note\n2\n3\n",
    ] {
        folder.write("new.csv", text);
        assert_close(&folder.predict("-i new.csv")[0], &[3.0, 5.0, 7.0], 1e-12);
    }
    folder.write("new.csv", "x,k\n1,a\n# 2,b\n3,c\n");
    folder.fails("predict -i new.csv -o p.csv", 1, &["line 3", "a comment or a row"]);
}

#[test]
fn a_header_may_start_like_a_comment() {
    for gap in ["NA", ""] {
        let fit = Folder::with(&format!("#id,x,y\na,{gap},{gap}\nb,1,2\na,2,3\nb,3,5\n")).fit("-i t.csv");
        assert_eq!(fit.model["rows"], 3);
        assert!(fit.model["features"].as_array().unwrap().contains(&json!("#id=a")));
    }
    let fit = Folder::with("# items,items,y\n1,3,3\n2,1,5\n3,9,7\n").fit("-i t.csv");
    assert_eq!(fit.model["features"], json!(["# items", "items"]));
    let fit = Folder::with("# by a, b, c\n,x,y\n0,1,3\n1,2,5\n").fit("-i t.csv");
    assert_eq!(fit.model["features"], json!(["x"]));
}

#[test]
fn comments_are_not_the_header_and_numpys_header_is() {
    let clean = Folder::with(T).fit("-i t.csv -l 1").model;
    let rows = &T[4..];
    for text in [
        format!("# made by a, b\n# units: m, s\n{T}"),
        format!("#a,b\n#c,d\n{T}"),
        format!("# x,y\n{rows}# the end\n"),
        format!("# a title, of sorts\n# x,y\n{rows}"),
        format!("# x y\n{}", rows.replace(',', " ")),
    ] {
        assert_eq!(Folder::with(&text).fit("-i t.csv -l 1").model, clean, "{text}");
    }
    for name in ["#", "#id", "# of rooms"] {
        assert_eq!(Folder::with(&format!("{name},y\n{rows}")).fit("-i t.csv").model["features"], json!([name]));
    }
}

#[test]
fn a_backslash_escapes_a_quote_only_where_nothing_else_fits() {
    for (cell, level) in [
        (r#""12\" pan, steel""#, r#"12" pan, steel"#),
        (r#""pan 12\"""#, r#"pan 12""#),
        (r#""12\", steel""#, r#"12", steel"#),
        (r#""C:\dir\""#, r"C:\dir\"),
        (r#""a \""b\"", c""#, r#"a \"b\", c"#),
    ] {
        for before in [1, 400_000] {
            let folder = Folder::with(&format!("g,y\n{}{cell},2\nplain text,1\n", "plain text,1\n".repeat(before)));
            let mut expected = [format!("g={level}"), "g=plain text".into()];
            expected.sort();
            assert_eq!(folder.fit("-i t.csv").model["features"], json!(expected), "{cell}");
        }
    }
}

#[test]
fn another_encoding_is_an_error_until_it_is_named() {
    let folder = Folder::new();
    folder.write("t.csv", b"g,y\nS\xe3o \x80,1\n");
    folder.fails("-i t.csv", 1, &["line 2", "--encoding"]);
    assert_eq!(folder.fit("-i t.csv --encoding windows-1252").model["features"], json!(["g=São €"]));
    folder.fails("-i t.csv --encoding utf-8", 1, &["not UTF-8"]);
    folder.fails("-i t.csv --encoding klingon", 2, &["--encoding"]);
    folder.write("t.csv", Vec::from_iter(T.encode_utf16().flat_map(u16::to_le_bytes)));
    folder.fails("-i t.csv", 1, &["NUL", "--encoding utf-16le"]);
    assert_eq!(folder.json("-i t.csv --encoding utf-16le")["rows"], 5);
}

#[test]
fn a_zip_archive_of_one_file_is_that_file() {
    let folder = Folder::with(T);
    let clean = folder.fit("-i t.csv").model;
    let archive = |names: &[&str], method| {
        let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for name in names {
            writer.start_file(*name, zip::write::SimpleFileOptions::default().compression_method(method)).unwrap();
            writer.write_all(T.as_bytes()).unwrap();
        }
        writer.finish().unwrap().into_inner()
    };
    for method in [zip::CompressionMethod::DEFLATE, zip::CompressionMethod::STORE] {
        folder.write("t.csv.zip", archive(&["__MACOSX/._t.csv", "t.csv"], method));
        assert_eq!(folder.fit("-i t.csv.zip").model, clean);
    }
    let mut changed = folder.read("t.csv.zip");
    let digit = changed.windows(4).rposition(|bytes| bytes == b"5,11").unwrap();
    changed[digit] = b'6';
    folder.write("t.csv.zip", changed);
    folder.fails("-i t.csv.zip", 1, &["checksum"]);
    folder.write("two.zip", archive(&["a.csv", "b.csv"], zip::CompressionMethod::STORE));
    folder.fails("-i two.zip", 1, &["2 files", "unpack"]);
}

#[test]
fn a_dictionary_offset_of_zero_is_no_offset() {
    let folder = Folder::new();
    folder.parquet("t.parquet", &batch([("g", texts(["a", "b", "a"])), ("y", numbers([1.0, 5.0, 2.0]))]));
    let clean = folder.fit("-i t.parquet").model;
    folder.rewrite_footer("t.parquet", |column| {
        let start = column.dictionary_page_offset().unwrap();
        column.into_builder().set_data_page_offset(start).set_dictionary_page_offset(Some(0))
    });
    assert_eq!(folder.fit("-i t.parquet").model, clean);
}

#[test]
fn a_file_that_cannot_be_read_names_its_cause() {
    let folder = Folder::with("x,y\n1,3\n2,\u{0}5\n");
    folder.fails("-i t.csv", 1, &["line 3", "NUL"]);
    folder.write("secret.parquet", b"PARE\x1c\x1c\x28\x08\x04\x00\x00\x00PARE");
    folder.fails("-i secret.parquet", 1, &["encrypted"]);
    let header =
        format!("{:<117}\n", "{'descr': [('x', '<f8'), ('y', '<f8')], 'fortran_order': False, 'shape': (1,), }");
    folder.write("t.npy", [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[0; 16]].concat());
    folder.fails("-i t.npy", 1, &["structured"]);
    folder.fails("-i hdfs://cluster/key", 1, &["hdfs://", "not read"]);
}

#[test]
fn a_change_of_permissions_during_the_run_is_no_change() {
    let folder = Folder::with(T);
    // Stdin holds the run between finding t.csv and reading it.
    let mut child = folder.command("-i t.csv - --json").stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(format!("x,y\n{}", "1,3\n".repeat(100_000)).as_bytes()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(30));
    std::fs::set_permissions(folder.path("t.csv"), PermissionsExt::from_mode(0o600)).unwrap();
    drop(stdin);
    assert!(Run::from(child.wait_with_output().unwrap()).ok().contains("\"rows\": 100005"));
}

#[test]
fn a_dry_run_accepts_and_refuses_what_the_fit_does() {
    let folder = Folder::with(T);
    folder.ok("scan -i t.csv -o t.moments");
    let plan = folder.json("-i t.moments --dry-run");
    assert_eq!((&plan["rows"], &plan["columns"][0]), (&json!(5), &json!({"name": "x", "role": "feature: number"})));
    folder.fails("-i t.moments --dry-run -l cv", 2, &["no folds"]);
    folder.parquet("t.parquet", &line(2.0, 0..5));
    folder.fails("-i t.parquet --dry-run --delimiter ;", 2, &["apply to CSV"]);
}
