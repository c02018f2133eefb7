//! Hints and corrections keep quiet where they would mislead.

use crate::support::*;

/// A table with this header. `row` gives all of a row but its last cell, which is noise.
fn table_of(header: &str, rows: usize, mut row: impl FnMut(usize, &mut fastrand::Rng) -> String) -> Folder {
    let mut rng = fastrand::Rng::with_seed(0);
    let lines = String::from_iter((0..rows).map(|k| format!("{},{}\n", row(k, &mut rng), normal(&mut rng))));
    Folder::with(&format!("{header}\n{lines}"))
}

fn hints(folder: &Folder, arguments: &str) -> String {
    folder.fit(arguments).summary["hints"].to_string()
}

#[test]
fn round_amounts_are_not_taken_for_codes() {
    let folder = table_of("debt,age_squared,bearing,store_id,y", 2000, |_, rng| {
        let debt = [0, 0, 0, 500, 2500, 10_000][rng.usize(..6)];
        format!("{debt},{},{},{}", rng.u32(20..40).pow(2), 10 * rng.u32(1..=36), rng.u32(1..9))
    });
    let found = hints(&folder, "-i t.csv");
    assert!(found.contains("consider --categorical store_id\""), "{found}");
}

#[test]
fn an_id_that_never_repeats_is_to_be_left_out() {
    let folder = table_of("order_id,y", 200, |_, rng| rng.u32(..).to_string());
    let found = hints(&folder, "-i t.csv");
    assert!(found.contains("consider --exclude order_id") && !found.contains("may be codes"), "{found}");
}

#[test]
fn only_text_of_amounts_is_to_be_converted() {
    let folder = Folder::new();
    for (levels, are_amounts) in [
        (["1. White", "2. Black", "3. Asian", "4. Other", "5. Mixed", "6. None"], false),
        (["1", "2", "3", "40", "50", "60"], false),
        (["1", "2", "3", "4", "5", "136A"], false),
        (["1", "2", "3", "4", "5", ""], false),
        (["130", "165", "150", "140", "198", "?"], true),
        (["1.5", "2", "3", "4", "5", "6"], true),
        (["5 kg", "1,200 kg", "7 kg", "8 kg", "9 kg", "10 kg"], true),
        (["$5", "$1,200", "$7.50", "$8", "$9", "$10"], true),
    ] {
        let y = numbers((0..60).map(f64::from));
        folder.parquet("t.parquet", &batch([("x", texts(levels.repeat(10))), ("y", y)]));
        assert_eq!(hints(&folder, "-i t.parquet").contains("stored as text"), are_amounts, "{levels:?}");
    }
}

#[test]
fn an_experiment_is_not_told_that_it_predicts_badly() {
    let folder = table_of("treated,age,y", 2000, |k, rng| format!("{},{}", k % 2, rng.f64()));
    for options in ["--formula y~treated+age", "--features treated", "--robust"] {
        assert!(!hints(&folder, &format!("-i t.csv {options}")).contains("no better"), "{options}");
    }
    for options in ["", "--formula auto"] {
        assert!(hints(&folder, &format!("-i t.csv {options}")).contains("no better"), "{options}");
    }
}

#[test]
fn a_name_is_corrected_only_to_one_that_is_near() {
    let folder = Folder::with("carat,dep_delay,dest,y\n1,2,3,4\n2,1,5,3\n");
    for (wrong, advice) in [
        ("carrat", "the nearest is 'carat'"),
        ("delay", "the nearest is 'dep_delay'"),
        ("destination", "the nearest is 'dest'"),
        ("cost", "choose among 'carat', 'dep_delay', 'dest', 'y'"),
        ("x", "choose among"),
    ] {
        folder.fails(&format!("-i t.csv --features {wrong}"), 1, &[advice]);
    }
    folder.fails("-i t.csv --formula y~cost", 2, &["choose among 'carat'"]);
    folder.fails("-i t.csv --formula y~lag(carat)", 2, &["'lag'; compute it as a column of the input", "log, log1p"]);
    folder.fails("-i t.csv --formula y~ns(carat,3)", 2, &["write s(x)"]);
}

#[test]
fn the_levels_of_a_number_are_shown_plainly_and_read_back() {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut row = || {
        let x = rng.u32(..40);
        format!("{x},{}\n", f64::from(x * x).sin() + normal(&mut rng) / 10.0)
    };
    let folder = Folder::with(&format!("x,y\n{}", String::from_iter((0..2000).map(|_| row()))));
    let chosen = folder.fit("-i t.csv --formula auto");
    let formula = chosen.summary["formula"].as_str().unwrap();
    assert!(formula.contains("C(x)") && !formula.contains("I(x)"), "{formula}");
    assert!(folder.text(MODEL).contains("\"C(I(x))\""), "the stored terms keep their spelling");
    let pasted = folder.fit(&format!("-i t.csv --formula {}", formula.replace(' ', "")));
    assert_eq!(pasted.answer(), chosen.answer());

    // Alone, `C(x)` would read the column as a category.
    for (written, shown) in [("x+C(x)", "y ~ x + C(x)"), ("x|x", "y ~ x | x"), ("C(I(x))", "y ~ C(I(x))")] {
        assert_eq!(folder.json(&format!("-i t.csv --dry-run --formula y~{written}"))["pinned_formula"], shown);
    }
}
