//! Bad input and bad options end in a message that names the cause, and leave the model alone.

use std::io::Write;
use std::process::Stdio;

use arrow::ipc::CompressionType;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::oracle::{batch_of, mixed};
use crate::support::*;

fn with_model() -> Folder {
    let folder = Folder::with(T);
    folder.ok("-i t.csv");
    folder
}

#[test]
fn bad_rows_name_their_file_row_and_column() {
    let folder = with_model();
    let cases: [(&str, &str, &[&str]); 9] = [
        ("x,y\n1,2\ninf,3\n", "", &["bad.csv", "line 3", "'x'", "infinite"]),
        ("x,y\n1,2\n2,-inf\n", "", &["line 3", "'y'", "infinite"]),
        ("x,y\n1,2\n1e200,3\n", "--degree 2", &["line 3", "'x^2'"]),
        ("x,y,w\n1,2,1\n2,3,-1\n", "--weight w", &["line 3", "'w'", "negative"]),
        ("x,y,w\n1,2,1\n2,3,\n", "--weight w", &["line 3", "'w'", "missing"]),
        ("x,y\n1,\n2,NA\n", "", &["no usable row", "2 rows with no target"]),
        ("x,x,y\n1,2,3\n", "", &["bad.csv", "'x'", "two columns"]),
        ("x,y\n1e-200,1\n2e-200,2\n", "", &["'x'", "spread"]),
        ("x,y\n1e200,1\n2e200,2\n", "--solver gradient -l 1", &["'x'", "spread"]),
    ];
    for (text, flags, words) in cases {
        folder.write("bad.csv", text);
        folder.fails(&format!("-i bad.csv {flags}"), 1, words);
    }
    folder.parquet("ragged.parquet", &batch([("e", lists(numbers([1.0; 5]), [2, 2, 1])), ("y", numbers([1.0; 3]))]));
    folder.fails("-i ragged.parquet", 1, &["ragged.parquet", "row 3", "'e'"]);
}

#[test]
fn unknown_names_and_paths_get_a_way_forward() {
    let folder = with_model();
    folder.write("other.csv", "price,size\n1,2\n");
    folder.fails("-i other.csv", 1, &["--target", "price, size"]);
    folder.fails("-i other.csv -t prize", 1, &["'prize'", "'price'"]);
    folder.fails("-i t.csv --exclude z*", 1, &["'z*'"]);
    folder.fails("-i t.csv other.csv -t y", 1, &["other.csv", "'y'", "lacks"]);
    folder.fails("-i nowhere.parquet", 1, &["nowhere.parquet"]);
    folder.fails("-i *.parquet", 1, &["no data files"]);
    folder.fails("-i t.csv -o no/folder/m.json", 1, &["no/folder/m.json"]);
    folder.fails("-i s3://bucket/key", if cfg!(feature = "s3") { 1 } else { 2 }, &["s3://bucket/key", "S3"]);
}

#[test]
fn an_id_column_stops_the_run() {
    let folder = Folder::with(&format!("id,y\n{}", String::from_iter((0..1500).map(|k| format!("u{k},{}\n", k % 7)))));
    folder.fails("-i t.csv", 1, &["'id'", "--exclude id", "words(id)"]);
    folder.fails("-i t.csv --categorical id --max-levels 100", 1, &["t.csv", "more than 100 levels"]);
    assert_eq!(folder.fit("-i t.csv --hash id=16").summary["features"], 16);
}

#[test]
fn bad_options_exit_2() {
    let folder = with_model();
    let cases: &[(&str, &[&str])] = &[
        ("-l -1", &["--lambda", "0 or more"]),
        ("-l nan", &["--lambda", "finite"]),
        ("-l inf", &["--lambda", "finite"]),
        ("-l best", &["--lambda", "'best'", "give a number"]),
        ("--lambda-grid=", &["--lambda-grid", "invalid value ''"]),
        ("--lambda-grid 1,-2", &["--lambda-grid", "0 or more"]),
        ("-l 1 --lambda-grid 1", &["--lambda-grid", "--lambda cv"]),
        ("-l 1 --df 1", &["--lambda", "--df", "one of them"]),
        ("--df 0", &["--df", "more than 0"]),
        ("--max-norm -1", &["--max-norm", "more than 0"]),
        ("--l1 -1", &["--l1", "0 or more"]),
        ("--l1 1 -l cv", &["--l1", "a number for --lambda"]),
        ("--l1 1 --posterior", &["--posterior", "--l1", "ridge"]),
        ("--folds 3", &["--folds", "--lambda cv"]),
        ("-l cv --folds 1", &["--folds", "from 2 to"]),
        ("--degree 0", &["--degree", "from 1 to"]),
        ("--threads 0", &["--threads", "from 1 to"]),
        ("--memory lots", &["--memory", "'lots'", "512M"]),
        ("--tolerance 0", &["--tolerance", "more than 0"]),
        ("--since 2024-01-01", &["--since", "--time-column"]),
        ("--max-regression 0.1", &["--max-regression", "--validate"]),
        ("--solver gradient -l 0", &["--solver gradient", "lambda of 0"]),
        ("--solver gradient --posterior", &["--solver gradient", "--posterior", "--solver closed-form"]),
        ("--solver gradient -l gcv", &["--solver gradient", "--lambda gcv"]),
        ("--solver dual --l1 1", &["--solver dual", "--l1", "--solver closed-form"]),
        ("-l holdout --precise --solver gradient", &["--solver gradient", "--precise"]),
        ("--features y", &["'y'", "target"]),
        ("--weight y", &["'y'", "weight"]),
        ("-o t.csv", &["t.csv", "replace an input"]),
        ("--hash x=0", &["--hash", "at least 1 bucket"]),
        ("--target-file t.csv", &["--target-file", ".npy"]),
    ];
    for (flags, words) in cases {
        println!("{flags}");
        folder.fails(&format!("-i t.csv {flags}"), 2, words);
    }
    folder.pipe("-i - -l loo --solver closed-form", T.as_bytes()).failed(2, &["twice"]);
    folder.fails("predict -i t.csv -o p.csv --interval 0.9", 2, &["--posterior"]);
    folder.fails("predict -i t.csv -o t.csv", 2, &["replace an input"]);
    folder.fails(&format!("report -o {MODEL}"), 2, &["replace an input"]);
    folder.fails("-i t.csv -l cv --folds 6", 1, &["fewer rows", "--folds"]);
    folder.fails("-i t.csv -l 0 --degree 3 --posterior", 1, &["n − df"]);
    assert_eq!(folder.text("t.csv"), T);
}

#[test]
fn a_full_disk_leaves_the_old_model() {
    let folder = with_model();
    let before = folder.read(MODEL);
    folder.shell("ulimit -f 1; ridge-stream -i t.csv -l 3").failed(1, &[MODEL]);
    assert_eq!((folder.read(MODEL), folder.names(".")), (before, vec![MODEL.to_owned(), "t.csv".to_owned()]));
}

#[test]
fn damaged_and_cut_files_never_crash() {
    let (folder, columns) = (Folder::new(), batch_of(&mixed(1, 40)));
    let nested = batch([
        ("e", lists(numbers((0..40).map(f64::from)), [2; 20])),
        ("v", vectors(9, &vec![vec![(1, 2.0), (7, 1.0)]; 20])),
        ("y", numbers((0..20).map(f64::from))),
    ]);
    folder.parquet("plain.parquet", &columns);
    folder.parquet("nested.parquet", &nested);
    folder.parquet_with(
        "snappy.parquet",
        &columns,
        WriterProperties::builder().set_compression(Compression::SNAPPY).build(),
    );
    folder.write("t.feather", ipc(&columns, false, Some(CompressionType::ZSTD)));
    folder.write("nested.arrow", ipc(&nested, false, None));
    folder.write("stream.arrow", ipc(&columns, true, Some(CompressionType::LZ4_FRAME)));
    folder.write("t.npy", npy("<f4", false, "10, 2", &[63; 80]));
    folder.write("t.csv", csv_of(&columns));
    folder.write("t.csv.zst", zstd::encode_all(T.as_bytes(), 1).unwrap());
    folder.write("t.svm", "1 1:2 5:1\n0 2:1.5\n2 1:1 2:2 # note\n");
    folder.ok("scan -i plain.parquet -o t.moments");
    folder.ok("-i plain.parquet --posterior -o model.json");
    let mut rng = fastrand::Rng::with_seed(0);
    for name in folder.names(".") {
        let (whole, is_text) = (folder.read(&name), name.ends_with(".csv") || name.ends_with(".svm"));
        let arguments = if name == "model.json" {
            "predict -m model.json -i plain.parquet --interval 0.9 -o p.csv".into()
        } else {
            format!("-i {name} -l 1")
        };
        for round in 0..60 {
            let mut bytes = whole.clone();
            match round % 6 {
                0 => bytes.truncate(rng.usize(..whole.len() - 1)),
                count => (0..count)
                    .for_each(|_| bytes[rng.usize(..whole.len())] = if rng.bool() { rng.u8(..) } else { 0xff }),
            }
            folder.write(&name, bytes);
            let run = folder.run(&format!("{arguments} --memory 200M --json"));
            let is_sound =
                matches!(run.code, Some(0..=2)) && !run.err.contains("panicked") && !run.err.contains("internal fault");
            assert!(
                is_sound && (round % 6 != 0 || is_text || run.code == Some(1)),
                "{name}, round {round}: {:?} {}",
                run.code,
                run.err
            );
        }
        folder.write(&name, whole);
    }
}

#[test]
fn a_file_that_changes_during_the_run_fails_it() {
    let (folder, values) = (Folder::new(), Vec::from_iter((0..2000).flat_map(|k| f64::from(k * k % 17).to_le_bytes())));
    let whole = npy("<f8", false, "1000, 2", &values);
    for replacement in [&whole[..500], &whole[..]] {
        folder.write("a.npy", &whole);
        // Stdin comes last, and holds the run between finding a.npy and reading it.
        let mut child = folder.command("-i a.npy - -t x1").stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(format!("x0,x1\n{}", "1,2\n".repeat(100_000)).as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        folder.write("a.npy", replacement);
        drop(stdin);
        Run::from(child.wait_with_output().unwrap()).failed(1, &["a.npy", "changed during the run"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn parquet_that_is_cut_while_mapped_fails_the_run() {
    let folder = Folder::new();
    folder.ok("demo --rows 200000 --features 10");
    let model = folder.read(MODEL);
    // The powers make the work on each tile long, so that the cut falls inside it.
    let mut child = folder.command("-i demo.parquet --degree 40 --precise -l 1 --threads 1").spawn().unwrap();
    while !std::fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap().contains("demo.parquet") {
        assert!(child.try_wait().unwrap().is_none(), "the file was never mapped");
    }
    folder.write("demo.parquet", "");
    Run::from(child.wait_with_output().unwrap()).failed(1, &["demo.parquet", "changed during the run"]);
    assert_eq!(folder.read(MODEL), model);
}

#[test]
fn a_newer_model_is_refused_by_name() {
    let folder = with_model();
    folder.write("new.json", r#"{"format": "ridge-stream-model", "version": 99}"#);
    folder.fails("predict -m new.json -i t.csv -o p.csv", 1, &["new.json", "version 99"]);
}
