//! Rows with a value far outside training's range.

use serde_json::json;

use crate::support::*;

/// 101 days, on which x goes from 0 to 100, and z from 0 to 10.
fn trained(options: &str) -> Folder {
    let row = |k: u32| format!("{},{k},{},7,{}\n", 1_704_067_200 + 86_400 * k, k * 7 % 11, k + k % 3);
    let folder = Folder::with(&format!("t,x,z,flat,y\n{}", String::from_iter((0..=100).map(row))));
    folder.ok(&format!("-i t.csv -l 1 {options}"));
    folder
}

#[test]
fn predict_and_evaluate_count_them_and_name_their_columns() {
    let rows = "x,z,flat,y\n150,15,7,0\n-50,-5,700,0\n151,0,7,0\n-51,15.5,7,0\n,1e9,7,0\n";
    for options in ["--exclude t", "--formula y~clip(x,0,100)+s(z)", "--formula y~x:z --by flat"] {
        let folder = trained(options);
        folder.write("new.csv", rows);
        for command in ["predict -i new.csv -o p.csv", "evaluate -i new.csv"] {
            let summary = folder.json(command);
            let columns = summary["columns"].as_array().unwrap().iter();
            let counts = Vec::from_iter(columns.map(|column| json!([column["name"], column["out_of_range"]])));
            assert_eq!((&summary["rows_out_of_range"], counts), (&json!(3), vec![json!(["x", 2]), json!(["z", 2])]));
            assert!(folder.ok(command).contains("3 rows with a value far outside training's range: 2 in x, 2 in z"));
        }
        assert_eq!(folder.json("predict -i t.csv -o p.csv")["rows_out_of_range"], 0);
    }
}

#[test]
fn later_times_are_not_among_them() {
    for (formula, far) in [("y~t+s(t)+month(t)", 1), ("y~t --time-column t", 1), ("y~month(t)", 0)] {
        let folder = trained(&format!("--formula {formula}"));
        folder.write("new.csv", "t\n1900000000\n1000000000\n");
        assert_eq!(folder.json("predict -i new.csv -o p.csv")["rows_out_of_range"], far, "{formula}");
    }
}

#[test]
fn the_long_tail_of_a_large_file_is_not_among_them() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = Vec::from_iter((0..200_000).map(|_| vec![normal(&mut rng).exp(), normal(&mut rng)]));
    let folder = Folder::new();
    folder.parquet("t.parquet", &table(&rows));
    folder.ok("-i t.parquet");
    // The range is that of a sample, which the one greatest value may still outrun.
    assert!(float(&folder.json("predict -i t.parquet -o p.parquet")["rows_out_of_range"]) <= 1.0);
}
