//! Folds are random however the rows are cut, and the state of groups holds only sums.

use fastrand::Rng;
use parquet::file::properties::WriterProperties;

use crate::support::*;

/// Writes `rows` in several ways, and returns the input of each.
fn write_cuts(folder: &Folder, rows: &[Vec<f64>]) -> [&'static str; 4] {
    folder.write("one.csv", csv_of(&table(rows)));
    let small = WriterProperties::builder().set_max_row_group_row_count(Some(333)).build();
    folder.parquet_with("groups.parquet", &table(rows), small);
    for (k, range) in [0..200, 200..700, 700..rows.len()].into_iter().enumerate() {
        folder.parquet(&format!("files/{k}.parquet"), &table(&rows[range]));
    }
    let mut shuffled = rows.to_vec();
    Rng::with_seed(0).shuffle(&mut shuffled);
    for (k, rows) in shuffled.chunks(rows.len().div_ceil(3)).enumerate() {
        folder.write(&format!("shuffled/{k}.arrow"), ipc(&table(rows), false, None));
    }
    ["one.csv", "groups.parquet", "files", "shuffled"]
}

/// Nearly all prices recur from day to day. Leave-one-out says what cross-validation should find.
#[test]
fn rows_with_one_price_do_not_share_a_fold() {
    let folder = Folder::new();
    for day in 0..12 {
        let row = |item: u32| {
            format!("i{item},{}\n", 100.0 + f64::from(item * 7919 % 90_001 + u32::from(item == 100 + day)) / 100.0)
        };
        folder.write(&format!("d/{day}.csv"), "item,price\n".to_owned() + &String::from_iter((0..300).map(row)));
    }
    let score =
        |method: &str| folder.fit(&format!("-i d --formula log(price)~item --lambda-grid 3 -l {method}")).scores();
    assert!(score("cv")[0] < 2.0 * score("loo")[0]);
}

#[test]
fn auto_chooses_the_same_terms_however_a_small_table_is_cut() {
    let mut rows = noisy(3, 3000, 2);
    for row in &mut rows {
        row[2] = (row[2] + 3.0 * row[0].abs() + 0.15 * row[0] * row[1]).round();
    }
    let folder = Folder::new();
    let fits = write_cuts(&folder, &rows).map(|input| folder.fit(&format!("-i {input} --formula auto")).model);
    assert!(fits[0]["formula"].as_str().unwrap().contains("s(x0"));
    assert!(fits.iter().all(|model| model["formula"] == fits[0]["formula"]));
}

/// With a 0/1 target, leave-one-out says what cross-validation should find.
#[test]
fn copies_of_a_row_do_not_share_a_fold() {
    // Few levels in one file; many levels with few rows each; and a file for each day, with each store once.
    for (levels, files, rows, has_size) in [(3, 1, 3000, false), (200, 1, 3000, false), (60, 50, 60, true)] {
        let (folder, mut rng) = (Folder::new(), Rng::with_seed(levels));
        for file in 0..files {
            let mut text = "store,size,y\n".to_owned();
            for store in (0..rows).map(|row| row % levels) {
                let is_sold = rng.f64() < [0.2, 0.5, 0.8][store as usize % 3];
                text += &format!("s{store},{},{}\n", if has_size { store + 2 } else { 2 }, u8::from(is_sold));
            }
            folder.write(&format!("d/{file}.csv"), text);
            folder.ok(&format!("scan -i d/{file}.csv --folds 5 -o {file}.moments"));
        }
        let score = |arguments: &str| folder.fit(&format!("{arguments} --lambda-grid 3")).scores();
        for input in ["d", "*.moments"] {
            assert_close(&score(&format!("-i {input} -l cv")), &score("-i d -l loo"), 0.04);
        }
    }
}

#[test]
fn the_state_of_groups_changes_no_byte() {
    let (folder, mut rng) = (Folder::new(), Rng::with_seed(0));
    for (file, rows) in [150 * 70, 150, 150 * 70, 300].into_iter().enumerate() {
        let row = |row: usize| {
            let x = if file == 2 && row.is_multiple_of(50) { f64::NAN } else { normal(&mut rng) };
            vec![(row % 150) as f64, x, 0.5 + rng.f64(), (row % 5) as f64 + normal(&mut rng)]
        };
        let small = WriterProperties::builder().set_max_row_group_row_count(Some(4000)).build();
        folder.parquet_with(&format!("d/{file}.parquet"), &table(&Vec::from_iter((0..rows).map(row))), small);
    }
    // The first two take the flat sums.
    for options in ["-l 1", "-l 1 --exclude x2", "-l 1 --weight x2", "-l cv --lambda-grid 1,9"] {
        let arguments = format!("-i d --by x0 {options}");
        folder.ok(&format!("{arguments} -o fresh.json --threads 1"));
        for reused in [0, 4] {
            let summary = folder.json(&format!("{arguments} --state s --threads 64"));
            assert_eq!(summary["files_reused"], reused, "{options}");
            assert!(folder.read(MODEL) == folder.read("fresh.json"), "{options}");
        }
    }
}
