//! The files that lie beside data and are not data: markers, notes, backups and unfinished copies.

use serde::Serialize;

/// A file or a folder that a folder or a glob led to, and that was not read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PassedOver {
    /// Its path.
    pub name: String,
    /// What it was taken for.
    pub reason: &'static str,
}

pub const HIDDEN: &str = "hidden, or a marker";
const BACKUP: &str = "a backup";
const UNFINISHED: &str = "an unfinished copy";
const NOT_DATA: &str = "not a data file";

const BACKUP_EXTENSIONS: [&str; 8] = ["bak", "backup", "bkp", "old", "orig", "save", "swp", "swo"];
const UNFINISHED_EXTENSIONS: [&str; 8] =
    ["_copying_", "crdownload", "download", "filepart", "inprogress", "partial", "temp", "tmp"];
const DATA_EXTENSIONS: [&str; 15] = [
    "arrow", "arrows", "csv", "dat", "feather", "ipc", "jsonl", "libsvm", "moments", "ndjson", "npy", "parquet", "svm",
    "tsv", "txt",
];
const OTHER_EXTENSIONS: [&str; 21] = [
    "crc",
    "entry",
    "html",
    "ipynb",
    "json",
    "lock",
    "log",
    "md",
    "md5",
    "pdf",
    "png",
    "py",
    "previous",
    "rejected",
    "sh",
    "sha256",
    "sql",
    "toml",
    "unconverged",
    "yaml",
    "yml",
];

/// The words that were added to a data file's name, as `bak` was in `a.csv.bak.20240101` and `old` in `a.csv_old`.
/// A word before the last data extension, as in `sales.old.csv`, is a part of the name.
fn added_words(name: &str) -> Vec<&str> {
    let extensions = name.split_once('.').map_or("", |(_, extensions)| extensions);
    let words = Vec::from_iter(extensions.split(|c: char| !c.is_alphabetic()));
    let last_extension = words.iter().rposition(|word| DATA_EXTENSIONS.contains(word));
    last_extension.map_or(Vec::new(), |at| words[at + 1..].to_vec())
}

/// Why a file or a folder that nobody named is passed over, if it is. A folder is only if it is hidden, as Spark's
/// `_temporary` is: its name says nothing else about what is in it.
pub fn reason(name: &str, is_folder: bool) -> Option<&'static str> {
    if is_folder {
        return (name.starts_with('.') || (name.starts_with('_') && !name.contains('='))).then_some(HIDDEN);
    }
    let lower = name.to_ascii_lowercase();
    let (stem, extension) = lower.rsplit_once('.').unwrap_or((&lower, ""));
    let added = added_words(&lower);
    let has_added = |words: &[&str]| added.iter().any(|word| words.contains(word));
    let is_note = lower.split('.').next() == Some("readme") || ["thumbs.db", "desktop.ini"].contains(&lower.as_str());
    if name.starts_with(['.', '_']) || name.starts_with("~$") || name.ends_with("$folder$") {
        Some(HIDDEN)
    } else if name.ends_with('~')
        || (name.starts_with('#') && name.ends_with('#'))
        || BACKUP_EXTENSIONS.contains(&extension.trim_end_matches(|c: char| c.is_ascii_digit()))
        || has_added(&BACKUP_EXTENSIONS)
    {
        Some(BACKUP)
    } else if UNFINISHED_EXTENSIONS.contains(&extension)
        || has_added(&UNFINISHED_EXTENSIONS)
        || (extension == "part" && stem.contains('.'))
    {
        Some(UNFINISHED)
    } else if is_note || OTHER_EXTENSIONS.contains(&extension) {
        Some(NOT_DATA)
    } else {
        None
    }
}

/// The first of the `names` of a path that is clutter, by its depth, and why. What `pattern` asks for is not clutter,
/// as with `_tmp/*.csv` and `*.log`.
pub fn on_path(names: &[&str], is_folder: bool, pattern: &str) -> Option<(usize, &'static str)> {
    names.iter().enumerate().find_map(|(depth, name)| {
        let is_folder = is_folder || depth + 1 < names.len();
        let asks_for_it = |part: &str| {
            let is_match = || glob::Pattern::new(part).is_ok_and(|part| part.matches(name));
            part == *name || (reason(part, is_folder).is_some() && is_match())
        };
        let reason = reason(name, is_folder)?;
        if pattern.split('/').any(asks_for_it) { None } else { Some((depth, reason)) }
    })
}
