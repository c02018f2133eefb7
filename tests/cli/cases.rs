//! Small inputs with known answers. Each is a kind of fault that other tools have had.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Float32Array, Int8Array, StringArray};

use crate::support::*;

const RAW: &str = "--no-standardize";

/// T, with each line made from its x.
fn lines(header: &str, line: impl Fn(f64) -> String) -> String {
    format!("{header}\n{}\n", [1.0, 2.0, 3.0, 4.0, 5.0].map(line).join("\n"))
}

#[test]
fn every_solver_gives_the_known_answer() {
    let weights = [0.7, 0.4, 0.5, 0.4, 0.3];
    let cases: [(String, String, &[f64]); 12] = [
        (T.into(), format!("{RAW} -l 10"), &[1.0, 4.0]),
        (T.into(), "-l 5".into(), &[1.0, 4.0]),
        (
            lines("x,y", |x| format!("{},{}", x + 1.7e12, 2.0 * x + 1.0)),
            format!("{RAW} -l 10"),
            &[1.0, -1_699_999_999_996.0],
        ),
        (
            lines("x,c,y,w", |x| format!("{x},3,{},{}", 2.0 * x + 1.0, weights[x as usize - 1])),
            "--weight w -l 2.3".into(),
            &[1.0, 0.0, 3.652_173_913],
        ),
        (lines("x,y", |x| format!("{x}e-20,{}", 2.0 * x + 1.0)), "-l 5".into(), &[1e20, 4.0]),
        (lines("x,y,w\n1e6,-1e6,0", |x| format!("{x},{},1", 2.0 * x + 1.0)), "--weight w -l 5".into(), &[1.0, 4.0]),
        (lines("x,y,w", |x| format!("{x},{},1e11", 2.0 * x + 1.0)), format!("{RAW} --weight w -l 1e12"), &[1.0, 4.0]),
        (lines("x,y", |x| format!("{x},{}", 2.0 * x + 1001.0)), format!("{RAW} -l 10"), &[1.0, 1004.0]),
        (lines("a,b,y", |x| format!("{x},{x},{}", 2.0 * x + 1.0)), format!("{RAW} -l 20"), &[0.5, 0.5, 4.0]),
        (lines("x,y", |x| format!("{x},17")), format!("{RAW} -l 5"), &[0.0, 17.0]),
        (lines("x,y", |x| format!("{x},17")), format!("{RAW} -l 5 --no-intercept"), &[4.25, 0.0]),
        (T.into(), "-l 1 --exclude *".into(), &[7.0]),
    ];
    for ((text, flags, expected), solver) in
        cases.iter().flat_map(|case| ["closed-form", "dual", "gradient"].map(|solver| (case, solver)))
    {
        println!("{solver} {flags}\n{text}");
        assert_close(
            &Folder::with(text).fit(&format!("-i t.csv {flags} --solver {solver} --tolerance 1e-20")).answer(),
            expected,
            1e-9,
        );
    }
}

#[test]
fn a_constant_target_has_no_r2_and_any_method_fits_it() {
    let folder = Folder::with(&lines("x,y", |x| format!("{x},17")));
    for method in ["-l auto", "-l cv", "-l loo", "-l evidence", "--l1 cv", "--solver dual"] {
        let fit = folder.fit(&format!("-i t.csv {method}"));
        assert_eq!((fit.answer(), fit.get("r2").is_null()), (vec![0.0, 17.0], true), "{method}");
    }
}

#[test]
fn dependent_columns_get_the_least_norm() {
    let folder = Folder::with(&lines("a,b,y", |x| format!("{x},{x},{}", 2.0 * x + 1.0)));
    for solver in ["closed-form", "dual"] {
        let fit = folder.fit(&format!("-i t.csv -l 0 --solver {solver}"));
        assert_close(&fit.answer(), &[1.0, 1.0, 1.0], 1e-13);
        assert_eq!(fit.summary["rank"], 1);
    }
}

#[test]
fn uneven_and_empty_parts_in_any_order() {
    let whole = table(&[1.0, 2.0, 3.0, 4.0, 5.0].map(|x| vec![x, 2.0 * x + 1.0]));
    for names in [["a", "b", "c"], ["b", "a", "c"], ["c", "b", "a"]] {
        let folder = Folder::new();
        names
            .iter()
            .zip([(0, 1), (1, 0), (1, 4)])
            .for_each(|(name, (at, rows))| folder.parquet(&format!("d/{name}.parquet"), &whole.slice(at, rows)));
        assert_close(&folder.fit("-i d -l 5").answer(), &[1.0, 4.0], 1e-13);
    }
}

#[test]
fn float32_is_summed_in_float64() {
    let column = |value: fn(f32, f32) -> f32| -> ArrayRef {
        Arc::new(Float32Array::from_iter_values(
            (0..1_000_000).map(|i| value((i % 1000) as f32, (i % 7) as f32 / 64.0)),
        ))
    };
    let folder = Folder::new();
    folder.parquet(
        "t.parquet",
        &batch([("a", column(|a, _| a)), ("b", column(|_, b| b)), ("y", column(|a, b| 3.0 * a + 5.0 * b + 7.0))]),
    );
    assert_close(&folder.fit("-i t.parquet -l 0").answer(), &[3.0, 5.0, 7.0], 1e-10);
}

#[test]
fn a_pandas_index_is_no_feature() {
    let x = [1.0, 2.0, 3.0, 4.0, 5.0];
    let columns = batch([
        ("x", numbers(x)),
        ("y", numbers(x.map(|x| 2.0 * x + 1.0))),
        ("row", numbers([9.0, 2.0, 7.0, 4.0, 1.0])),
    ]);
    let metadata = std::collections::HashMap::from([("pandas".to_owned(), r#"{"index_columns": ["row"]}"#.to_owned())]);
    let (folder, schema) = (
        Folder::with(",x,y\n9,1,3\n2,2,5\n7,3,7\n4,4,9\n1,5,11\n"),
        (*columns.schema()).clone().with_metadata(metadata),
    );
    folder.parquet("t.parquet", &columns.with_schema(schema.into()).unwrap());
    for file in ["t.csv", "t.parquet"] {
        assert_eq!(folder.fit(&format!("-i {file} -l 5")).model["features"], serde_json::json!(["x"]));
    }
}

#[test]
fn prediction_matches_columns_by_name() {
    let folder = Folder::with("a,b,y\n1,0,1\n0,1,10\n2,3,32\n5,1,15\n");
    folder.fit("-i t.csv -l 0");
    folder.write("new.csv", "b,a\n2,1\n");
    assert_close(&folder.predict("-i new.csv")[0], &[21.0], 1e-12);
}

#[test]
fn leave_one_out_is_not_gcv() {
    let folder = Folder::with("x,y\n1,1\n2,3\n3,2\n4,5\n10,4\n");
    for solver in ["closed-form", "dual"] {
        let score =
            |method| folder.fit(&format!("-i t.csv {RAW} --lambda-grid 1 -l {method} --solver {solver}")).scores()[0];
        assert_close(&[score("loo"), score("gcv")], &[8.645_255, 3.630_882], 1e-6);
    }
}

#[test]
fn scaling_does_not_leak_into_folds() {
    let folder = Folder::with("x,y,f\n1,1,0\n2,3,0\n3,2,1\n4,5,1\n5,4,2\n100,6,2\n");
    assert_close(
        &folder.fit("-i t.csv -l cv --lambda-grid 1 --folds 3 --fold-column f").scores(),
        &[1_138.104_219],
        1e-9,
    );
}

#[test]
fn intervals_are_centred() {
    let folder = Folder::with(&lines("x,y", |x| format!("{},{}", x + 1000.0, 2.0 * x + 1.0)));
    let noise = float(folder.fit(&format!("-i t.csv {RAW} -l 10 --posterior")).get("noise_variance"));
    let deviations = &folder.predict("-i t.csv --interval 0.95")[1];
    assert_close(&[2, 4].map(|row| deviations[row].powi(2) / noise), &[1.2, 1.4], 1e-12);
}

#[test]
fn the_posterior_keeps_the_prior_where_the_rows_say_nothing() {
    let folder = Folder::with("a,b,c,d,e,y\n1,0,0,0,0,1\n0,1,0,0,0,2\n0,0,1,0,0,3\n0,0,0,1,0,4\n");
    let fit = folder.fit(&format!("-i t.csv {RAW} -l 3 --no-intercept --posterior"));
    for (i, row) in fit.get("covariance").as_array().unwrap().iter().enumerate() {
        let expected = [0, 1, 2, 3, 4]
            .map(|j| if i == j { float(fit.get("noise_variance")) / if i < 4 { 4.0 } else { 3.0 } } else { 0.0 });
        assert_close(&floats(row), &expected, 1e-12);
    }
}

#[test]
fn the_evidence_does_not_depend_on_units() {
    for unit in ["e-6", "", "e6"] {
        let folder = Folder::with(&lines("x,y", |x| format!("{x},{}{unit}", [1, 3, 2, 5, 4][x as usize - 1])));
        assert_close(&[float(folder.fit("-i t.csv -l evidence").get("lambda"))], &[15.0 / 13.0], 1e-6);
    }
}

#[test]
fn dictionaries_may_differ_and_an_unseen_level_adds_nothing() {
    let folder = Folder::new();
    for (name, levels, y) in [("d/1.parquet", ["a", "b"], [0.0, 4.0]), ("d/2.parquet", ["b", "a"], [4.0, 0.0])] {
        let g = DictionaryArray::new(Int8Array::from(vec![0, 1]), Arc::new(StringArray::from(levels.to_vec())));
        folder.parquet(name, &batch([("g", Arc::new(g) as ArrayRef), ("y", numbers(y))]));
    }
    folder.fit("-i d -l 2");
    folder.write("new.csv", "g\na\nb\nc\n");
    assert_close(&folder.predict("-i new.csv")[0], &[1.0, 3.0, 2.0], 1e-12);
    assert_eq!(
        folder.json("predict -i new.csv -o p.csv")["columns"],
        serde_json::json!([{"name": "g", "filled": 0, "unseen": 1}])
    );
}

#[test]
fn sparse_rows_are_centred_too() {
    let folder = Folder::with("x,y\n0,1\n0,1\n0,1\n0,1\n5,11\n");
    folder.write("t.svm", "1\n1\n1\n1\n11 1:5\n");
    for (file, solver) in
        ["t.csv", "t.svm"].into_iter().flat_map(|file| ["closed-form", "dual", "gradient"].map(|solver| (file, solver)))
    {
        assert_close(&folder.fit(&format!("-i {file} {RAW} -l 20 --solver {solver}")).answer(), &[1.0, 2.0], 1e-9);
    }
}

#[test]
fn descent_needs_no_scaling() {
    let rows = Vec::from_iter(
        (0..1000)
            .map(|i| [f64::from(i % 10), 1e4 * f64::from(i % 7)])
            .map(|[a, b]| vec![a, b, 3.0 * a + 2e-4 * b + 5.0]),
    );
    let found = Folder::with(&csv_of(&table(&rows))).fit("-i t.csv -l 1 --solver gradient --tolerance 1e-12").answer();
    assert_close(&[found[0], found[1] * 1e4, found[2]], &[2.997_004_8, 1.998_007_6, 5.019_449_5], 1e-7);
}

#[test]
fn there_is_no_cap_at_4096_features() {
    let folder = Folder::new();
    folder.write("t.svm", String::from_iter((1..=4097).map(|k| format!("1 {k}:1\n"))));
    for solver in ["closed-form", "dual", "gradient"] {
        let expected = [vec![0.5; 4097], vec![0.0]].concat();
        assert_close(
            &folder.fit(&format!("-i t.svm -l 1 --no-intercept --solver {solver} --memory 2G")).answer(),
            &expected,
            1e-9,
        );
    }
}

#[test]
#[ignore = "reads 17 GB of holes"]
fn by_hand_more_rows_than_an_i32_counts() {
    let (folder, rows) = (Folder::new(), (1u64 << 31) + 8);
    folder.write("t.npy", npy("<f4", false, &format!("{rows}, 2"), &[]));
    let file = std::fs::File::options().write(true).open(folder.path("t.npy")).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, bytemuck::bytes_of(&[1f32, 3.0]), 128 + 8 * (rows - 1)).unwrap();
    let fit = folder.fit(&format!("-i t.npy {RAW} -l 1 --no-intercept"));
    assert_close(&fit.answer(), &[1.5, 0.0], 1e-9);
    assert_eq!(fit.model["rows"], rows);
}
