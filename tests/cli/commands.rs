//! `predict`, `evaluate`, `export`, `report`, `demo`, the help, and the commands in the manual.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::oracle::{Oracle, batch_of, mean, mixed};
use crate::support::*;

const AWKWARD: &str = "O'Brien,<script>,=1+1,\"\"\"; DROP TABLE t; --\",e\x1b[2J,y\n1,<img src=x>,2,5,1,3\n2,=cmd(),1,3,7,4\n3,-2,5,4,2,9\n";

#[test]
fn predict_and_evaluate_equal_the_oracle() {
    let (training, new, folder) = (mixed(1, 500), mixed(2, 1500), Folder::new());
    folder.parquet("t.parquet", &batch_of(&training));
    folder.parquet("new.parquet", &batch_of(&new));
    let (fitted, oracle) = (folder.fit("-i t.parquet --weight w").answer(), Oracle::new(&training, ""));
    folder.ok("predict -i new.parquet -o p.parquet --keep g,y");
    let written = ParquetRecordBatchReader::try_new(bytes::Bytes::from(folder.read("p.parquet")), 2000)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(&written.columns()[..2], &batch_of(&new).columns()[3..5]);
    assert_close(
        written["prediction"].as_primitive::<Float64Type>().values(),
        &Vec::from_iter(new.iter().map(|row| oracle.predict(&fitted, row))),
        1e-12,
    );
    let (scores, error) = (folder.json("evaluate -i new.parquet"), |row: &_| oracle.predict(&fitted, row) - row.y);
    let (squared, centre) = (mean(&new, |row| error(row).powi(2)), mean(&new, |row| row.y));
    let expected = [
        squared.sqrt(),
        mean(&new, |row| error(row).abs()),
        1.0 - squared / mean(&new, |row| (row.y - centre).powi(2)),
    ];
    assert_close(&["rmse", "mae", "r2"].map(|key| float(&scores["targets"][0][key])), &expected, 1e-12);
    assert_eq!(scores["columns"][0]["filled"], new.iter().filter(|row| row.x[0].is_nan()).count());
}

#[test]
fn a_column_that_has_gone_empty_is_an_error() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv -l 5");
    folder.write("new.csv", format!("x,id\n{}", ",1\n".repeat(1000)));
    folder.fails("predict -i new.csv -o p.csv", 1, &["'x'", "--missing mean"]);
    assert!(!folder.path("p.csv").exists());
    assert_close(&folder.predict("-i new.csv --missing mean")[0], &[7.0; 1000], 1e-12);
}

#[test]
fn several_targets_empty_input_and_a_closed_pipe() {
    let folder = Folder::with(&csv_of(&table(&noisy(1, 50_000, 2))));
    folder.ok("-i t.csv -t y,x1");
    folder.write("none.csv", "x0,id\n");
    assert_eq!(folder.ok("predict -i none.csv -o - --keep id"), "id,prediction_y,prediction_x1\n");
    let run = folder.shell("ridge-stream predict -i t.csv -o - -q | head -1");
    assert_eq!((run.code, run.err.as_str()), (Some(0), ""));
}

#[test]
fn names_stay_text_everywhere() {
    let folder = Folder::with(AWKWARD);
    for arguments in ["-i t.csv -l 1", "-i t.csv --dry-run", "-i t.csv -t e", "-i t.csv -l 1 --json"] {
        let run = folder.run(arguments);
        assert!(!(run.out + &run.err).contains('\x1b'), "{arguments}");
    }
    folder.ok("report -i t.csv -o r.html");
    let page = folder.text("r.html");
    assert!(
        page.contains("&lt;script&gt;")
            && !["<script", "<img", "\x1b", "http:", "https:", "NaN"].iter().any(|text| page.contains(text))
    );
    let table = folder.ok("export --format csv -o -");
    assert!(table.starts_with("target,feature,coefficient\ny,(intercept),") && table.contains("\ny,'=1+1,"), "{table}");
    let kept = folder.ok("predict -i t.csv -o - --keep <script>,=1+1");
    assert!(kept.starts_with("<script>,'=1+1,") && kept.contains("\n'=cmd(),") && kept.contains("\n-2,"), "{kept}");
}

#[test]
fn sql_refuses_what_it_cannot_say_and_the_report_stays_small() {
    let folder = Folder::new();
    folder.write(
        "t.svm",
        String::from_iter((0..2000).map(|k| format!("{} {}:1 1000000:{}\n", k % 7, 1 + k % 700, k % 3))),
    );
    folder.ok("-i t.svm -l 1 --solver gradient");
    folder.fails("export --format sql -o m.sql", 1, &["'x'", "vector"]);
    folder.ok("report -i t.svm -o r.html");
    assert!(folder.read("r.html").len() < 100_000);
}

#[test]
fn the_demo_finds_its_coefficients_and_replaces_only_its_own_files() {
    let folder = Folder::with(T);
    folder.ok("demo --rows 1000");
    assert_close(&folder.fit("demo --rows 200000 --features 3").answer(), &[3.0, -1.5, 1.0, 10.0], 0.02);
    folder.ok("-i t.csv");
    folder.fails("demo", 1, &[MODEL, "will not replace"]);
    folder.write("demo.parquet", "mine");
    folder.fails("demo -o m.json", 1, &["demo.parquet"]);
    assert_eq!(folder.text("demo.parquet"), "mine");
}

#[test]
fn a_dry_run_shows_the_plan_and_writes_nothing() {
    let folder = Folder::with("x,g,when,y\n1,a,2024-01-01,2\n");
    let out = folder.ok("-i t.csv --dry-run");
    assert!(
        ["closed-form", "budget", "feature: number", "feature: category", "skipped: a date", "target (guessed)"]
            .iter()
            .all(|words| out.contains(words)),
        "{out}"
    );
    assert_eq!(folder.names("."), ["t.csv"]);
}

#[test]
fn help_completions_and_the_man_page_come_from_the_flags() {
    let folder = Folder::new();
    assert!(folder.ok("--help").contains("Examples:"));
    assert!(
        ["bash", "zsh", "fish"].iter().all(|shell| folder.ok(&format!("completions {shell}")).contains("half-life"))
    );
    assert!([r"half\-life", r"\-\-interval", r"\-\-table"].iter().all(|flag| folder.ok("man").contains(flag)));
}

#[test]
fn the_short_help_has_the_common_options_and_points_to_the_rest() {
    let folder = Folder::new();
    for (command, count) in [("", 12), ("fit", 12), ("predict", 8), ("evaluate", 8), ("scan", 10), ("report", 6)] {
        let [short, long] = ["-h", "--help"].map(|flag| folder.ok(&format!("{command} {flag}")));
        let options = short.lines().filter(|line| line.trim_start().starts_with('-') && !line.contains("Print help"));
        assert_eq!(options.filter(|line| !line.contains("--version")).count(), count, "{short}");
        assert!(short.contains("--help lists them all") && !short.contains("--delimiter"), "{short}");
        assert!(!long.contains("--help lists them all") && long.contains("--delimiter"), "{long}");
    }
    assert!(folder.ok("man").contains("The CSV field separator"));
}

/// Runs the `sh` blocks of each page in order, in a folder of the page's own. Blocks marked
/// `console` need a build, a network or a scheduler, and are not run.
#[test]
fn the_commands_in_the_manual_work() {
    let (root, mut blocks) = (env!("CARGO_MANIFEST_DIR"), 0);
    for page in glob::glob(&format!("{root}/docs/*.md"))
        .unwrap()
        .map(Result::unwrap)
        .chain([format!("{root}/README.md").into()])
    {
        let (text, folder) = (std::fs::read_to_string(&page).unwrap(), Folder::new());
        for block in text.split("```sh\n").skip(1) {
            let run = folder.shell(block.split("```").next().unwrap());
            assert_eq!(run.code, Some(0), "{}: {}", page.display(), run.err);
            blocks += 1;
        }
    }
    assert!(blocks >= 8);
}

#[test]
fn an_output_that_is_a_descriptor_or_a_link_stays_one() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv -l 5");
    for (output, redirect) in [("/dev/stdout", ">>"), ("/dev/stderr", "2>>"), ("/dev/fd/3", "3>>")] {
        folder.write("log", "earlier\n");
        folder.shell(&format!("ridge-stream export --format csv -o {output} {redirect} log")).ok();
        assert!(folder.text("log").starts_with("earlier\ntarget,feature"), "{output}");
    }
    folder
        .shell(
            "mkdir v; ln -s 1.json v/next; ln -s v/next latest; ridge-stream -i t.csv -l 5 -o latest; test -L latest",
        )
        .ok();
    assert_eq!(folder.read("v/1.json"), folder.read(MODEL));
}
