//! Turns files, folders, globs and `s3://` addresses into a sorted list of files.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::blob::{Found, Location, stamp};
use super::s3;
use crate::error::{Error, ErrorKind, Result};
use crate::options::Reading;

/// Extensions of files that lie beside data, and never are data.
const NOT_DATA: [&str; 19] = [
    "crc",
    "entry",
    "html",
    "ipynb",
    "json",
    "lock",
    "log",
    "md",
    "pdf",
    "png",
    "py",
    "rejected",
    "sh",
    "sql",
    "tmp",
    "toml",
    "unconverged",
    "yaml",
    "yml",
];

/// Whether a file or folder that nobody named is a marker, a note or a scrap.
fn is_clutter(name: &str, is_folder: bool) -> bool {
    let lower = name.to_ascii_lowercase();
    let is_marker = name.starts_with('_') || name.starts_with("~$") || name.ends_with("$folder$");
    let is_note = lower.split('.').next() == Some("readme") || ["thumbs.db", "desktop.ini"].contains(&lower.as_str());
    let is_other = lower.rsplit_once('.').is_some_and(|(_, extension)| NOT_DATA.contains(&extension));
    name.starts_with('.') || (!(is_folder && name.contains('=')) && (is_marker || is_note || is_other))
}

/// Whether the path with these `names` leads through clutter that `pattern` does not ask for, as
/// `_tmp/*.csv` and `*.log` do.
pub(super) fn has_clutter(names: &[&str], is_folder: bool, pattern: &str) -> bool {
    names.iter().enumerate().any(|(depth, name)| {
        let is_folder = is_folder || depth + 1 < names.len();
        let asks = |part: &str| {
            part == *name
                || (is_clutter(part, is_folder) && glob::Pattern::new(part).is_ok_and(|part| part.matches(name)))
        };
        is_clutter(name, is_folder) && !pattern.split('/').any(asks)
    })
}

pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// The files that `paths` name, each once, in an order that does not depend on how they were named.
pub fn find(paths: &[String], reading: &Reading) -> Result<Vec<Found>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        add(path, reading, &mut files).map_err(|error| error.in_file(path))?;
        if files.len() == before {
            return Err(Error::input("no data files are there; check the path").in_file(path));
        }
    }
    files.sort_by(|a, b| a.identity.cmp(&b.identity));
    files.dedup_by(|a, b| a.identity == b.identity);
    Ok(files)
}

fn add(path: &str, reading: &Reading, files: &mut Vec<Found>) -> Result<()> {
    if path == "-" {
        files.push(pipe("stdin".into(), None));
    } else if s3::is_address(path) {
        files.extend(s3::list(path, reading)?);
    } else if is_pattern(path) && !Path::new(path).exists() {
        for matched in glob::glob(path).map_err(|error| Error::input(format!("not a valid pattern: {}", error.msg)))? {
            let matched = matched.map_err(std::io::Error::from)?;
            if !has_clutter(&Vec::from_iter(matched.iter().filter_map(|name| name.to_str())), matched.is_dir(), path) {
                walk(matched, &mut HashSet::new(), files)?;
            }
        }
    } else {
        walk(path.into(), &mut HashSet::new(), files)?;
    }
    Ok(())
}

fn pipe(name: String, path: Option<PathBuf>) -> Found {
    Found { identity: name.clone(), name, location: Location::Pipe(path), size: 0, stamp: String::new(), changed: None }
}

fn walk(path: PathBuf, visited: &mut HashSet<PathBuf>, files: &mut Vec<Found>) -> Result<()> {
    let name = path.display().to_string();
    let failed = |error| Error::new(ErrorKind::Io, format!("cannot be read: {error}; check the path")).in_file(&name);
    let metadata = path.metadata().map_err(failed)?;
    if metadata.is_dir() {
        if visited.insert(path.canonicalize().map_err(failed)?) {
            for entry in path.read_dir().map_err(failed)? {
                let entry = entry.map_err(failed)?;
                if !is_clutter(&entry.file_name().to_string_lossy(), entry.path().is_dir()) {
                    walk(entry.path(), visited, files)?;
                }
            }
        }
    } else if metadata.is_file() {
        let identity = path.canonicalize().map_err(failed)?.display().to_string();
        let changed = Some(metadata.ctime() as f64 + metadata.ctime_nsec() as f64 / 1e9);
        let (size, stamp) = (metadata.len(), stamp(&metadata));
        files.push(Found { name, identity, location: Location::Local(path), size, stamp, changed });
    } else if visited.is_empty() {
        files.push(pipe(name, Some(path)));
    }
    Ok(())
}

/// The one file at exactly this path or address, if there is one.
pub fn find_one(path: &str, reading: &Reading) -> Result<Option<Found>> {
    let mut files = Vec::new();
    if s3::is_address(path) {
        files = s3::list(path, reading).map_err(|error| error.in_file(path))?;
    } else if Path::new(path).is_file() {
        walk(path.into(), &mut HashSet::new(), &mut files)?;
    }
    Ok(files.into_iter().find(|file| file.name == path))
}
