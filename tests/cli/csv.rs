//! CSV as people save it gives the clean file's model, or a message that names the ambiguity.

use std::io::Write;

use serde_json::json;

use crate::support::*;

const CLEAN: &str = "x,city,y\n0.11019,Oslo,760\n1500.5,São Paulo,2.5\n,Oslo,-3\n4,Bergen,1200\n";

#[test]
fn every_dialect_gives_the_clean_model() {
    let folder = Folder::with(CLEAN);
    let expected = folder.fit("-i t.csv -l 1").model;
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(order))
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let texts = [
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', ";").replace('.', ",").replace("1500", "1.500").replace("1200", "1.200"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\"{}\"", CLEAN.trim_end().replace(',', "\",\"").replace('\n', "\"\n\"")),
        CLEAN.replace(',', " ,  "),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        format!("Sales, by city\n\n{CLEAN}"),
        format!("Sales,,\n,,\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN
            .replace("0.11019", ".11019")
            .replace("760", "760.")
            .replace("1500.5", "\"$1,500.50\"")
            .replace("1200", "1.2E+03"),
    ];
    let gaps = ["NA", "n/a", "NaN", "NULL", "\\N", "#N/A"].map(|word| CLEAN.replace("\n,", &format!("\n{word},")));
    let binary = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        gzip.finish().unwrap(),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
    ];
    for bytes in texts.into_iter().chain(gaps).map(String::into_bytes).chain(binary) {
        println!("{}", String::from_utf8_lossy(&bytes));
        folder.write("t.csv", bytes);
        assert_eq!(folder.fit("-i t.csv -l 1").model, expected);
    }
    folder.write("t.csv", CLEAN.replace("\n,", "\n-999,"));
    assert_eq!(folder.fit("-i t.csv -l 1 --na-values -999").model["targets"], expected["targets"]);
}

#[test]
fn what_is_ambiguous_is_named() {
    let folder = Folder::with("x;y\n1,234;1\n2,345;3\n");
    folder.fails("-i t.csv", 1, &["line 2", "'x'", "ambiguous", "--decimal"]);
    assert_close(&folder.fit("-i t.csv -l 0 --decimal comma").answer()[..1], &[2.0 / 1.111], 1e-12);
    folder.write("t.csv", "a,b;y\n1,2;3\n4,5;6\n7,8;10\n".replace(['1', '4', '7', '2', '5', '8', '3', '6', '0'], "k"));
    folder.fails("-i t.csv", 1, &["ambiguous", "--delimiter"]);
    folder.write("t.csv", "1,3\n2,5\n");
    folder.fails("-i t.csv", 1, &["no header"]);
    folder.write("t.csv", "t,y\n01/02/2024,1\n03/02/2024,2\n");
    folder.fails("-i t.csv --features t", 1, &["line 2", "ambiguous"]);
    folder.write("t.csv", b"g,y\nS\xe3o,1\n");
    folder.fails("-i t.csv", 1, &["line 2", "'g'", "UTF-8"]);
}

#[test]
fn dates_in_any_spelling_are_never_levels() {
    for dates in [
        ["2024-01-02", "2024-01-13"],
        ["02/01/2024", "13/01/2024"],
        ["1/2/24", "1/13/24"],
        ["02.01.2024", "13.01.2024"],
        ["2 Jan 2024", "13 Jan 2024"],
    ] {
        let folder = Folder::with(&format!("t,y\n{},0\n{},11\n", dates[0], dates[1]));
        assert_eq!(folder.fit("-i t.csv").model["features"], json!([]));
        assert_close(&[86_400.0 * folder.fit("-i t.csv --features t -l 0").answer()[0]], &[1.0], 1e-12);
    }
}

#[test]
fn a_stray_word_is_an_error_with_its_line() {
    for before in [1, 150_000] {
        let folder = Folder::with(&format!(
            "x,note,y\n{}oops,a,3\n{}",
            "1.25,\"some words to make the file span blocks\",2\n".repeat(before),
            "2,b,4\n".repeat(3)
        ));
        folder.fails("-i t.csv", 1, &["t.csv", &format!("line {}", before + 2), "'x'", "'oops'"]);
    }
}

#[test]
fn quoted_line_breaks_survive_the_cut_into_blocks() {
    let rows = String::from_iter((0..200_000).map(|k| format!("{k},\"a \"\"b\"\",\nc\n\",5\" pipe,{}\n", 2 * k + 1)));
    let fit = Folder::with(&format!("x,g,h,y\n{rows}")).fit("-i t.csv -l 0");
    assert_eq!(
        (&fit.model["rows"], &fit.model["features"]),
        (&json!(200_000), &json!(["x", "g=a \"b\",\nc", "h=5\" pipe"]))
    );
    assert_close(&fit.answer(), &[2.0, 0.0, 0.0, 1.0], 1e-9);
}

#[test]
fn broken_lines_are_named() {
    Folder::with(&format!("{T}6\n")).fails("-i t.csv", 1, &["line 7", "1 cell,"]);
    Folder::with(&format!("{T}6,13,0\n")).fails("-i t.csv", 1, &["line 7", "3 cells"]);
    Folder::with(&format!("{T}6,\"13\n7,15\n")).fails("-i t.csv --features x -t y --na-values x", 1, &["t.csv"]);
    Folder::with(&format!("{T}{}", "9".repeat(70 << 20))).fails("-i t.csv", 1, &["line 7", "64M"]);
}

#[test]
fn the_summary_hints_at_counters_codes_and_leaks() {
    let rows = String::from_iter(
        noisy(1, 200, 1)
            .iter()
            .enumerate()
            .map(|(k, row)| format!("{k},{},{},n{},{}\n", k * 7 % 5, 2.0 * row[1], k % 150, row[1])),
    );
    let out = Folder::with(&format!("row,store_id,total,name,Y\n{rows}")).ok("-i t.csv");
    assert!(out.lines().next().unwrap().ends_with("Y (guessed)"));
    for hint in ["--exclude row", "--categorical store_id", "--exclude total", "--exclude name"] {
        assert!(out.contains(hint), "{hint} in {out}");
    }
    assert!(!Folder::with(&csv_of(&table(&noisy(1, 200, 3)))).ok("-i t.csv").contains("hint"));
}

#[test]
fn a_row_of_empty_cells_gets_its_prediction() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv -l 0");
    for text in ["x,z\n1,1\n,\n\n4,2\n", "x\n1\n\"\"\n4\n", "x\n1\n\n4\n", "x\r\n1\r\n\r\n4\r\n", "x\r1\r\r4"] {
        folder.write("new.csv", text);
        assert_close(&folder.predict("-i new.csv")[0], &[3.0, 7.0, 9.0], 1e-12);
    }
}

#[test]
fn a_level_does_not_depend_on_the_rest_of_its_file() {
    let folder = Folder::with("g,y\nNone,10\nGold,50\n,30\n2.10,5\n2.1,7\nbeta,1\nrc,2\n");
    folder.ok("-i t.csv -l 0");
    for (level, expected) in [("None", 10.0), ("2.10", 5.0)] {
        folder.write("new.csv", format!("id,g\n1,{level}\n"));
        assert_close(&folder.predict("-i new.csv")[0], &[expected], 1e-12);
    }
    folder.write("t.csv", "k,y\n1e+05,1\n100000,1\nTrue,2\n007,3\n");
    assert_eq!(folder.fit("-i t.csv --categorical k").model["features"], json!(["k=007", "k=100000", "k=true"]));
}

#[test]
fn one_columns_commas_do_not_rescale_another() {
    Folder::with("price,tags,y\n\"1,200\",\"1,2\",1\n900,\"1,5\",3\n").fails(
        "-i t.csv --exclude tags",
        1,
        &["'price'", "ambiguous"],
    );
}

#[test]
fn a_remembered_decimal_comma_rescales_nothing_between_commas() {
    let folder = Folder::with("x;y\n1,5;4\n2,5;6\n");
    folder.ok("-i t.csv -l 0 --decimal comma");
    for text in ["id,x\n1,1.125\n", "id,x\n1,\"1,125\"\n"] {
        folder.write("new.csv", text);
        assert_close(&folder.predict("-i new.csv")[0], &[3.25], 1e-9);
    }
    folder.write("new.csv", "z,x\n\"1,5\",1.125\n");
    folder.fails("predict -i new.csv -o p.csv", 1, &["'x'", "ambiguous", "--decimal"]);
}

#[test]
fn the_header_is_found_beside_notes_titles_and_row_names() {
    let (expected, rows) = (Folder::with(T).fit("-i t.csv -l 1").answer(), &T[4..]);
    let by_r = "\"x\" \"y\"\n\"1\" 1 3\n\"2\" 2 5\n\"3\" 3 7\n\"4\" 4 9\n\"5\" 5 11\n";
    for text in [
        format!("x,y,,\n{}", rows.replace('\n', ",,\n").replace("7,,", "7,,note")),
        format!("Sales,2024\n{T}"),
        format!("Report: sales, spring\n{T}"),
        by_r.into(),
    ] {
        assert_eq!(Folder::with(&text).fit("-i t.csv -l 1").answer(), expected, "{text}");
    }
}

#[test]
fn options_settle_gaps_and_dates_or_are_refused() {
    let folder = Folder::with("x,t,y\n1,01/02/2024,1\n-999.0,01/03/2024,2\n");
    assert_eq!(folder.json("-i t.csv --na-values -999")["filled"][0]["values"], 1);
    assert_eq!(folder.json("-i t.csv --time-column t --since 2024-02-15 --date-order day-first")["rows"], 1);
    folder.parquet("t.parquet", &table(&noisy(1, 5, 1)));
    folder.fails("-i t.parquet --decimal comma", 2, &["apply to CSV"]);
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    Folder::with("x,y,note\n1,1,a\n2,2,\"b\n3,3,c\n4,9,\"d\"\n5,1,e\n").fails(
        "-i t.csv --exclude note",
        1,
        &["line 3", "quote"],
    );
}
