//! The memory budget. `python/tests/test_memory.py` measures its peaks on many shapes.

use crate::support::{Folder, T};

#[test]
fn a_tight_budget_starts_fewer_threads() {
    let folder = Folder::with(T);
    for (budget, threads) in [("128M", 4), ("1G", 32), ("8G", 64)] {
        assert_eq!(folder.json(&format!("-i t.csv --dry-run --threads 64 --memory {budget}"))["threads"], threads);
    }
}

#[test]
fn a_refusal_does_not_depend_on_the_threads() {
    let folder = Folder::with(T);
    let [one, many] = [1, 4096].map(|threads| folder.run(&format!("-i t.csv --memory 8M --threads {threads}")).err);
    assert!(one.contains("needs a budget of"), "{one}");
    assert_eq!(one, many);
}
