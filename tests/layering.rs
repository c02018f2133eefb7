//! The crate's modules depend on each other in one direction, and no files import each other in a circle.
//!
//! Each path in the source, in a `use` or inline, is followed through groups and re-exports to the file that defines
//! what it names. A `mod` line or a `pub use` only shows an item to others, and is no dependency.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A module's path from the crate's root.
type Module = Vec<String>;
/// For each file, the other files that it uses.
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// Names, `::`, and single punctuation marks. Comments, strings and characters are left out.
fn tokens(source: &str) -> Vec<&str> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let end_of = |closing: &str, from: usize| from + rest[from..].find(closing).unwrap() + closing.len();
        let skipped = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("r#\"") {
            end_of("\"#", 3)
        } else if rest.starts_with("r\"") {
            end_of("\"", 2)
        } else if first == '"' {
            let mut end = 1;
            while rest.as_bytes()[end] != b'"' {
                end += if rest.as_bytes()[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        } else if rest.starts_with("'\\") {
            end_of("'", 3)
        } else if first == '\'' && rest.chars().nth(2) == Some('\'') {
            end_of("'", 1)
        } else {
            0
        };
        let length = match first {
            _ if skipped > 0 => skipped,
            _ if rest.starts_with("::") => 2,
            _ if is_in_name(first) => rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        if skipped == 0 {
            found.push(&rest[..length]);
        }
        rest = rest[length..].trim_start();
    }
    found
}

/// Reads the path or the group of paths at `tokens[*at]`, and adds each to `paths`, after `prefix`.
fn read_paths(tokens: &[&str], at: &mut usize, mut prefix: Vec<String>, paths: &mut Vec<Vec<String>>) {
    while tokens[*at] != "{" {
        prefix.push(tokens[*at].to_owned());
        *at += 1;
        if tokens.get(*at) != Some(&"::") {
            paths.push(prefix);
            return;
        }
        *at += 1;
    }
    while tokens[*at] != "}" {
        *at += 1;
        if tokens[*at] != "}" {
            read_paths(tokens, at, prefix.clone(), paths);
        }
        if tokens[*at] == "as" {
            *at += 2;
        }
    }
    *at += 1;
}

#[derive(Default)]
struct File {
    /// The paths in its `use` lines, those in its code, and those that it only re-exports.
    imported: Vec<Vec<String>>,
    inline: Vec<Vec<String>>,
    exported: Vec<Vec<String>>,
}

fn parse(source: &str) -> File {
    // Tests may use anything.
    let tokens = tokens(source.split("#[cfg(test)]\nmod tests {").next().unwrap());
    let mut file = File::default();
    let mut at = 0;
    let mut depth = 0;
    // Inside a `mod name { .. }`, `super` is the file itself.
    let mut is_in_inner_module = false;
    while at + 1 < tokens.len() {
        if tokens[at + 1] != "::" || !tokens[at].starts_with(char::is_alphabetic) {
            match tokens[at] {
                "{" => depth += 1,
                "}" => depth -= 1,
                _ => {}
            }
            let opens_module = tokens[at] == "{" && at >= 2 && tokens[at - 2] == "mod";
            is_in_inner_module = opens_module || (is_in_inner_module && depth > 0);
            at += 1;
            continue;
        }
        let before = &tokens[..at];
        let is_export = before.ends_with(&["pub", "use"]) || before.ends_with(&[")", "use"]);
        let paths = match before.last() {
            _ if is_export => &mut file.exported,
            Some(&"use") => &mut file.imported,
            _ => &mut file.inline,
        };
        let is_own = is_in_inner_module && tokens[at] == "super";
        at += if is_own { 2 } else { 0 };
        read_paths(&tokens, &mut at, if is_own { vec!["self".into()] } else { Vec::new() }, paths);
    }
    file
}

struct Crate(BTreeMap<Module, File>);

impl Crate {
    fn read() -> Self {
        fn add(path: &Path, module: Module, files: &mut BTreeMap<Module, File>) {
            for entry in path.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let name = entry.file_stem().unwrap().to_str().unwrap().to_owned();
                let child = [&module[..], std::slice::from_ref(&name)].concat();
                if entry.is_dir() {
                    add(&entry, child, files);
                } else if entry.extension().unwrap() == "rs" && name != "main" && name != "tests" {
                    let own = if name == "mod" || name == "lib" { module.clone() } else { child };
                    files.insert(own, parse(&std::fs::read_to_string(&entry).unwrap()));
                }
            }
        }
        let mut files = BTreeMap::new();
        add(&Path::new(ROOT).join("src"), Vec::new(), &mut files);
        Self(files)
    }

    /// The file that defines what `path` names in the module `from`. A path into another crate gives `from`.
    fn resolve(&self, from: &Module, path: &[String]) -> Module {
        let Some((first, rest)) = path.split_first() else { return from.clone() };
        let child = [&from[..], std::slice::from_ref(first)].concat();
        let file = &self.0[from];
        // A name that a file imports or re-exports stands for the path that it came by.
        let brings_it = |other: &&Vec<String>| {
            let own = other.strip_suffix(&["self".to_owned()]).unwrap_or(other);
            own.last() == Some(first) && other[0] != *first && own != ["self", first]
        };
        match first.as_str() {
            "crate" => self.resolve(&Vec::new(), rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len() - 1].to_vec(), rest),
            _ if self.0.contains_key(&child)
                && !(rest.is_empty() && file.exported.iter().any(|other| brings_it(&other))) =>
            {
                self.resolve(&child, rest)
            }
            _ => match file
                .exported
                .iter()
                .chain(&file.imported)
                .filter(|other| self.is_ours(from, other))
                .find(brings_it)
            {
                Some(other) => self.resolve(from, &[other, rest].concat()),
                None => from.clone(),
            },
        }
    }

    fn is_ours(&self, from: &Module, path: &[String]) -> bool {
        ["crate", "self", "super"].contains(&path[0].as_str()) || self.0.contains_key(&[&from[..], &path[..1]].concat())
    }

    fn graph(&self) -> Graph {
        let uses = |(module, file): (&Module, &File)| {
            let has_glob = file.exported.iter().any(|path| path.last().unwrap() == "*");
            assert!(!has_glob, "{} re-exports with *, which cannot be followed", module.join("/"));
            let used = file.imported.iter().chain(&file.inline).map(|path| self.resolve(module, path));
            (module.clone(), used.filter(|used| used != module).collect())
        };
        self.0.iter().map(uses).collect()
    }
}

/// The shortest circle of imports from `start` back to it, if there is one.
fn circle_through(graph: &Graph, start: &Module) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    while let Some(way) = ways.pop_front() {
        for next in &graph[way[way.len() - 1]] {
            if next == start {
                return Some(Vec::from_iter(way.iter().map(|module| module.join("/"))).join(" → "));
            } else if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let graph = Crate::read().graph();
    let circles = Vec::from_iter(graph.keys().filter_map(|module| circle_through(&graph, module)));
    assert!(circles.is_empty(), "these lead back to where they start:\n{}", circles.join("\n"));
}

#[test]
fn each_module_uses_only_those_above_it_on_the_architecture_page() {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2);
    let cells = rows.map_while(|line| line.split('|').nth(1));
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let order = Vec::from_iter(names.map(|name| name.trim_end_matches(".rs").trim_end_matches('/')));
    let place = |module: &Module| {
        let top = module.first()?;
        Some(order.iter().position(|listed| listed == top).unwrap_or_else(|| panic!("{top} is not on the page")))
    };
    let mut faults = Vec::new();
    for (module, used) in Crate::read().graph() {
        let later = used.iter().filter(|used| place(used) > place(&module));
        faults.extend(later.map(|used| format!("{} uses {}", module.join("/"), used.join("/"))));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// A type that can be read from a file holds only such types. So all that is stored has its form in `format/`.
#[test]
fn only_the_frozen_forms_can_be_deserialized() {
    // What these define travels in a request, which only the same release reads, and is never stored.
    let sent = [
        "measure",
        "scan/request.rs",
        "model/leverages.rs",
        "model/linear.rs",
        "model/linear/sending.rs",
        "model/working/tiles.rs",
        "solve/newton/expansion.rs",
        "solve/forms.rs",
        "solve/leave_out.rs",
        "solve/sending.rs",
        "solve/tridiagonal.rs",
        "solve/variance.rs",
        "solve/whitening.rs",
        "kernel/sparse.rs",
        "kernel/triangle.rs",
        "tally/levels.rs",
        "terms/sampling.rs",
        "tile.rs",
    ];
    let mut faults = Vec::new();
    for path in glob::glob(&format!("{ROOT}/src/**/*.rs")).unwrap().map(Result::unwrap) {
        let source = std::fs::read_to_string(&path).unwrap();
        let is_under = |place: &str| path.starts_with(format!("{ROOT}/src/{place}"));
        if !is_under("format") && !sent.into_iter().any(is_under) && tokens(&source).contains(&"Deserialize") {
            faults.push(path);
        }
    }
    assert!(faults.is_empty(), "list the fields of these types in src/format/records.rs instead: {faults:?}");
}

#[test]
fn grouped_imports_and_re_exports_are_followed() {
    let files = [
        ("", "mod a; mod b; pub use b::Thing;"),
        (
            "a",
            "use crate::{Thing as Renamed, b::{self}}; // crate::b::hidden::X\n const S: &str = \"crate::b::hidden\";",
        ),
        ("b", "mod inner; mod hidden; pub use inner::{Other, Thing};"),
        ("b/inner", "fn f() { super::super::a::g::<u8>('\"') }"),
        ("b/hidden", ""),
    ];
    let module = |path: &str| Vec::from_iter(path.split('/').filter(|name| !name.is_empty()).map(str::to_owned));
    let graph = Crate(files.map(|(path, source)| (module(path), parse(source))).into()).graph();
    assert_eq!(graph[&module("a")], [module("b"), module("b/inner")].into());
    assert_eq!(circle_through(&graph, &module("a")).unwrap(), "a → b/inner");
}
