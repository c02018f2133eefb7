//! The model and `.previous` change together or not at all, and the exit code says which.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use crate::support::*;

const MODEL: &str = "out/m.json";
const PREVIOUS: &str = "out/m.json.previous";
const NIGHT: &str = "--validate v.csv -o out/m.json";

/// A folder in which two models have been published.
fn published() -> Folder {
    let folder = Folder::new();
    folder.write("t.csv", csv_of(&table(&noisy(1, 300, 12))));
    folder.write("v.csv", csv_of(&table(&noisy(2, 300, 12))));
    folder.path(MODEL);
    for lambda in [1, 2] {
        folder.ok(&format!("-i t.csv -l {lambda} {NIGHT}"));
    }
    folder
}

/// The lambda of the model, and that of the previous one. Both must be whole.
fn lambdas(folder: &Folder) -> [f64; 2] {
    [MODEL, PREVIOUS].map(|name| ridge_stream::Model::load(folder.path(name)).unwrap().targets[0].lambda)
}

#[track_caller]
fn assert_tidy(folder: &Folder) {
    assert_eq!(folder.names("out"), ["m.json", "m.json.previous"]);
}

/// A gated run that has the lock, and waits for the end of its input. It has read more than a pipe holds.
fn run_under_way(folder: &Folder, lambda: u32) -> Child {
    let mut child = folder.command(&format!("-i - -l {lambda} {NIGHT}")).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(csv_of(&table(&noisy(3, 6000, 12))).as_bytes()).unwrap();
    child
}

fn finish(child: Child) -> Run {
    child.wait_with_output().unwrap().into()
}

#[test]
fn a_second_gated_run_exits_at_once_without_state_and_under_any_name() {
    let folder = published();
    std::os::unix::fs::symlink(MODEL, folder.path("link.json")).unwrap();
    let first = run_under_way(&folder, 3);
    for output in [MODEL, "link.json"] {
        folder
            .run(&format!("-i t.csv -l 4 --validate v.csv -o {output}"))
            .failed(5, &[output, "in use by another run"]);
    }
    folder.ok("-i t.csv -l 4 --validate v.csv -o other.json");
    finish(first).ok();
    assert_eq!(lambdas(&folder), [3.0, 2.0]);
    assert_tidy(&folder);
}

#[test]
fn a_run_without_a_gate_waits_for_one_that_has_it() {
    use ridge_stream::{Event, Input, Lambda, Monitor, Options};
    let folder = published();
    let first = std::sync::Mutex::new(Some(run_under_way(&folder, 3)));
    let mut options = Options::default();
    options.penalty.lambda = Some(Lambda::Fixed(4.0));
    options.resources.monitor = Monitor::new(move |event| {
        if matches!(event, Event::Note(note) if note.contains("waiting")) {
            finish(first.lock().unwrap().take().unwrap()).ok();
        }
    });
    ridge_stream::retrain(&Input::paths([folder.path("t.csv")]), &options, folder.path(MODEL)).unwrap();
    assert_eq!(lambdas(&folder), [4.0, 2.0]);
    assert_tidy(&folder);
}

#[test]
fn sigterm_ends_a_gated_run_with_nothing_changed() {
    let folder = published();
    let mut child = run_under_way(&folder, 3);
    folder.shell(&format!("kill {}", child.id())).ok();
    // The input does not end before the run has closed it.
    let rows = format!("{}1\n", "1,".repeat(12)).repeat(10_000);
    assert!((0..4000).any(|_| child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).is_err()));
    finish(child).failed(143, &["interrupted"]);
    assert_eq!(lambdas(&folder), [2.0, 1.0]);
    assert_tidy(&folder);
}

#[test]
fn a_limit_on_the_size_of_files_changes_both_or_neither() {
    // The new model is the larger of the two that are written, and then the smaller.
    for (old, new) in [("", "--posterior"), ("--posterior", "")] {
        let folder = published();
        folder.ok(&format!("-i t.csv -l 3 {old} {NIGHT}"));
        let mut failures = Vec::new();
        let has_published = (0..200).step_by(3).any(|blocks| {
            let run = folder.shell(&format!("ulimit -f {blocks}; ridge-stream -i t.csv -l 4 {new} {NIGHT}"));
            assert_tidy(&folder);
            if run.code == Some(0) {
                return true;
            }
            assert_eq!(lambdas(&folder), [3.0, 2.0]);
            failures.push(run.err.contains(PREVIOUS));
            run.failed(1, &[MODEL, "too large"]);
            false
        });
        assert!(has_published && failures.contains(&false));
        assert_eq!(failures.contains(&true), !old.is_empty());
        assert_eq!(lambdas(&folder), [4.0, 3.0]);
    }
}

#[test]
fn the_model_is_put_back_if_the_previous_one_cannot_be_replaced() {
    let folder = published();
    fs::set_permissions(folder.path(MODEL), PermissionsExt::from_mode(0o640)).unwrap();
    let (before, run) = (folder.read(MODEL), run_under_way(&folder, 3));
    fs::remove_file(folder.path(PREVIOUS)).and_then(|()| fs::create_dir(folder.path(PREVIOUS))).unwrap();
    finish(run).failed(1, &[PREVIOUS, "cannot be replaced"]);
    // A run that finds it so does no work.
    folder.run(&format!("-i t.csv {NIGHT}")).failed(1, &[PREVIOUS, "not a file"]);
    assert!(folder.read(MODEL) == before);
    assert_tidy(&folder);

    fs::remove_dir(folder.path(PREVIOUS)).unwrap();
    folder.ok(&format!("-i t.csv -l 3 {NIGHT}"));
    assert_eq!(
        [MODEL, PREVIOUS].map(|name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777),
        [0o640; 2]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_summary_that_cannot_be_printed_does_not_change_the_exit_code() {
    let folder = published();
    folder.shell(&format!("ridge-stream -i t.csv -l 3 {NIGHT} > /dev/full")).failed(0, &["could not be printed"]);
    folder.shell(&format!("ridge-stream -i t.csv -l 1e9 {NIGHT} > /dev/full")).failed(4, &["quality gate"]);
    assert_eq!(lambdas(&folder), [3.0, 2.0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_at_any_step_leaves_whole_models_and_the_next_run_tidies_up() {
    let mut outcomes = Vec::new();
    for changes in 1.. {
        let folder = published();
        if !super::kills::kill_after(folder.command(&format!("-i t.csv -l 3 {NIGHT}")), &folder.path("out"), changes) {
            break;
        }
        let killed = lambdas(&folder);
        // The next run publishes nothing of its own.
        folder.run(&format!("-i t.csv -l 1e9 {NIGHT}")).failed(4, &[]);
        fs::remove_file(folder.path("out/m.json.rejected")).unwrap();
        assert_tidy(&folder);
        outcomes.push([killed, lambdas(&folder)]);
    }
    let (old, new) = ([2.0, 1.0], [3.0, 2.0]);
    // The lock is made, and each of two files is made and then written.
    assert_eq!(outcomes[..5], [[old, old]; 5]);
    // Each is renamed, and the lock is removed.
    assert_eq!(outcomes[5..], [[[3.0, 1.0], new], [new, new], [new, new]]);
}
