//! No output replaces an input or a data file, and none is more open than the model beside it.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn no_output_replaces_the_file_behind_stdin_or_grows_an_input() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv");
    for command in [
        "predict -i - -o t.csv < t.csv",
        "-i - -o t.csv < t.csv",
        "predict -i t.csv -o - >> t.csv",
        "scan -i /dev/stdin -o t.csv < t.csv",
    ] {
        folder.shell(&format!("ridge-stream {command}")).failed(2, &["replace an input"]);
        assert_eq!(folder.text("t.csv"), T);
    }
}

#[test]
fn no_model_replaces_a_data_file() {
    let folder = Folder::with(T);
    folder.ok("-i t.csv");
    folder.parquet("rows.bin", &table(&noisy(0, 5, 1)));
    folder.write("c.csv", T);
    folder.write("part-00000", T);
    for name in ["c.csv", "rows.bin", "part-00000"] {
        let before = folder.read(name);
        for command in ["-i t.csv", "scan -i t.csv", "report", "export --format sql", "export --format csv"] {
            folder.fails(&format!("{command} -o {name}"), 2, &[name, "data file"]);
        }
        assert_eq!(folder.read(name), before);
    }
    for (command, name) in [("-i t.csv", "m.txt"), ("scan -i t.csv", "m"), ("export --format csv", "m.csv")] {
        folder.write(name, "");
        folder.ok(&format!("{command} -o {name}"));
        folder.ok(&format!("{command} -o {name}"));
    }
}

#[test]
fn a_refused_model_is_as_private_as_the_published_one() {
    let folder = Folder::with(T);
    folder.write("held.csv", many_of_t());
    folder.ok("-i t.csv -l 0");
    std::fs::set_permissions(folder.path(MODEL), PermissionsExt::from_mode(0o600)).unwrap();
    folder.fails("-i t.csv -l 100 --validate held.csv", 4, &["refused"]);
    assert_eq!(folder.path(&format!("{MODEL}.rejected")).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn sql_is_refused_for_names_that_the_database_cannot_tell_apart() {
    let folder = Folder::with("t,T,y\n1,5,1\n2,3,4\n3,9,2\n");
    folder.ok("-i t.csv");
    for dialect in ["duckdb", "sqlite", "spark", "mysql", "bigquery"] {
        folder.fails(&format!("export --format sql -o m.sql --dialect {dialect}"), 1, &["'T'", "'t'"]);
    }
    folder.ok("export --format sql -o m.sql --dialect postgresql");
    folder.fails("export --format sql -o m.sql --dialect postgresql --keep prediction", 2, &["--keep"]);
    folder.fails("export --format csv -o m.csv --keep t", 2, &["--format sql"]);
}
