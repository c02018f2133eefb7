//! The rules by which an entry is kept, used and removed.

use std::fs;

use super::State;
use super::cache::cut;
use crate::runtime::budget::Budget;
use crate::runtime::error::ErrorKind;

const KEY: u128 = 7;
const NO_LIMIT: u64 = u64::MAX;

fn load(state: &State, key: u128, variant: usize) -> Option<String> {
    state.load(key, variant, "the test", Budget::new(Some(usize::MAX)), |body| body.take())
}

#[test]
fn a_window_cuts_a_file_only_by_the_bounds_that_lie_among_its_times() {
    let times = (10.0, 20.0);
    assert_eq!(cut(&(10.0..20.5), times), Some([None, None]));
    // The end of a window is not in it.
    assert_eq!(cut(&(10.5..20.0), times), Some([Some(10.5), Some(20.0)]));
    assert_eq!(cut(&(20.0..30.0), times), Some([Some(20.0), None]));
    assert_eq!([cut(&(0.0..10.0), times), cut(&(20.5..30.0), times)], [None, None]);
}

#[test]
fn a_run_keeps_the_entries_that_it_asked_for_and_all_other_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ridge-stream-notes.entry"), "mine").unwrap();
    let state = State::open(folder.path()).unwrap();
    assert_eq!(State::open(folder.path()).err().map(|error| error.kind()), Some(ErrorKind::StateInUse));
    state.store(KEY, 0, &"wanted", NO_LIMIT).unwrap();
    state.store(KEY + 1, 0, &"stale", NO_LIMIT).unwrap();
    assert_eq!(load(&state, KEY, 0).as_deref(), Some("wanted"));
    state.finish().unwrap();
    assert_eq!([load(&state, KEY, 0), load(&state, KEY + 1, 0)], [Some("wanted".into()), None]);
    assert!(folder.path().join("ridge-stream-notes.entry").exists());
}

#[test]
fn the_variants_of_a_key_share_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let state = State::open(folder.path()).unwrap();
    let text = "x".repeat(100);
    let kept = || [0, 1, 2].map(|variant| load(&state, KEY, variant).is_some());
    state.store(KEY, 0, &text, 300).unwrap();
    state.store(KEY, 1, &text, 300).unwrap();
    assert_eq!(kept(), [true, true, false]);
    state.store(KEY, 2, &text, 300).unwrap();
    assert_eq!(kept(), [false, false, true]);
    state.store(KEY, 2, &text, 100).unwrap();
    assert_eq!(kept(), [false; 3]);
}

#[test]
fn a_damaged_entry_is_passed_over_and_noted() {
    let folder = tempfile::tempdir().unwrap();
    let state = State::open(folder.path()).unwrap();
    state.store(KEY, 0, &"some sums", NO_LIMIT).unwrap();
    let path = folder.path().join(format!("ridge-stream-{KEY:032x}-0.entry"));
    let mut bytes = fs::read(&path).unwrap();
    bytes[14] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert_eq!(load(&state, KEY, 0), None);
    assert_eq!(state.finish().unwrap().1, ["the state entry for the test was damaged, and was rebuilt"]);
}
