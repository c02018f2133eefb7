//! Turns files, folders, globs and addresses into a sorted list of files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::address::{is_address, is_pattern};
use super::blob::Found;
use super::clutter;
use super::listing::Listing;
use super::tables::{self, InTable, MARKER_FOLDERS, TableFormat};
use super::{cloud, delta};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::settings::Reading;

/// The files that `paths` name, each once, in an order that does not depend on how they were named.
pub fn find(paths: &[String], reading: &Reading) -> Result<Listing> {
    let mut finder = Finder::default();
    for path in paths {
        let before = finder.listing.files.len();
        finder.add(path, reading).map_err(|error| error.in_file(path))?;
        if finder.listing.files.len() == before {
            return Err(Error::input("no data files are there; check the path").in_file(path));
        }
    }
    let Listing { mut files, mut passed_over } = finder.listing;
    let working_folder = std::env::current_dir().unwrap_or_default();
    files.sort_by_cached_key(|file| match file.path() {
        Some(path) => without_dots(&working_folder.join(path)).display().to_string(),
        None => file.identity.clone(),
    });
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.identity.clone()));
    let named: HashSet<&String> = files.iter().map(|file| &file.name).collect();
    passed_over.retain(|passed| !named.contains(&passed.name));
    // Markers are expected, so they come after what may be a surprise.
    passed_over.sort_by(|a, b| (a.reason == clutter::HIDDEN, &a.name).cmp(&(b.reason == clutter::HIDDEN, &b.name)));
    passed_over.dedup();
    Ok(Listing { files, passed_over })
}

/// The one file at exactly this path or address, if there is one.
pub fn find_one(path: &str, reading: &Reading) -> Result<Option<Found>> {
    if is_address(path) {
        cloud::find_one(path, reading).map_err(|error| error.in_file(path))
    } else {
        Path::new(path).is_file().then(|| local_file(path.into())).transpose()
    }
}

/// The path with `.` and `..` taken out. Links stay, as their names give the files' order.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(component),
        }
    }
    plain
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot be read: {error}; check the path")).in_file(path.display())
}

fn local_file(path: PathBuf) -> Result<Found> {
    Found::local(path.clone()).map_err(|error| unreadable(&path, error))
}

/// The format of the table whose root is `folder`, if it is one.
fn table_format(folder: &Path) -> Option<TableFormat> {
    let marked = |marker: &str| {
        let entries = folder.join(marker).read_dir().ok()?;
        let mut names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
        TableFormat::marked_by(marker, "").or_else(|| names.find_map(|name| TableFormat::marked_by(marker, &name)))
    };
    MARKER_FOLDERS.into_iter().filter_map(marked).min()
}

/// The live files of a Delta table, by their absolute paths.
type DeltaFiles = BTreeMap<PathBuf, Arc<InTable>>;

#[derive(Default)]
struct Finder {
    listing: Listing,
    /// What is known of each real folder that was looked at, so that each log is read once.
    formats: HashMap<PathBuf, Option<TableFormat>>,
    delta_tables: HashMap<PathBuf, DeltaFiles>,
}

impl Finder {
    fn add(&mut self, path: &str, reading: &Reading) -> Result<()> {
        if path == "-" {
            self.listing.files.push(Found::pipe(None));
            Ok(())
        } else if is_address(path) {
            cloud::list(path, reading, &mut self.listing)
        } else if Path::new(path).exists() {
            self.add_named(path.into(), false)
        } else if let Some((scheme, _)) = path.split_once("://") {
            Err(Error::input(format!(
                "{scheme}:// addresses are not read; give a path, or an s3, gs, az, abfss or https address"
            )))
        } else if is_pattern(path) {
            self.add_matches(path)
        } else {
            self.add_named(path.into(), false)
        }
    }

    fn add_matches(&mut self, pattern: &str) -> Result<()> {
        // To the `glob` crate a final `**` is only the folders below.
        let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.to_owned() };
        for matched in
            glob::glob(&whole).map_err(|error| Error::input(format!("not a valid pattern: {}", error.msg)))?
        {
            let matched = matched.map_err(std::io::Error::from)?;
            let names = Vec::from_iter(matched.iter().filter_map(|name| name.to_str()));
            match clutter::on_path(&names, matched.is_dir(), pattern) {
                Some((depth, reason)) => self.listing.pass_over(PathBuf::from_iter(&names[..=depth]).display(), reason),
                None => self.add_named(matched, true)?,
            }
        }
        Ok(())
    }

    /// Adds what a path or a glob names, which may lie anywhere inside a table.
    fn add_named(&mut self, path: PathBuf, is_matched: bool) -> Result<()> {
        let metadata = path.metadata().map_err(|error| unreadable(&path, error))?;
        if !metadata.is_dir() && !metadata.is_file() {
            self.listing.files.push(Found::pipe(Some(path)));
            return Ok(());
        }
        // A table's file may itself be a link, so only the folder that it is in is resolved.
        let real = match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) if metadata.is_file() => {
                Path::new(".").join(folder).canonicalize().map(|folder| folder.join(name))
            }
            _ => path.canonicalize(),
        };
        let real = real.map_err(|error| unreadable(&path, error))?;
        let table = real.ancestors().skip(1).find_map(|folder| Some((folder, self.format_of(folder)?)));
        let is_stranger = metadata.is_file() && !tables::may_be_in_delta(&path.to_string_lossy());
        match table {
            None => self.walk(path, &mut HashSet::new()),
            Some((_, TableFormat::Delta)) if is_stranger => self.walk(path, &mut HashSet::new()),
            Some((root, format)) => {
                let root_name = root.display().to_string();
                format.check_readable(&root_name)?;
                match self.add_live_files(root, &root_name, &real, &path)? {
                    0 if is_matched => self.listing.pass_over(path.display(), tables::NOT_LIVE),
                    0 => return Err(tables::not_live(&root_name)),
                    _ => {}
                }
                Ok(())
            }
        }
    }

    fn format_of(&mut self, folder: &Path) -> Option<TableFormat> {
        *self.formats.entry(folder.to_owned()).or_insert_with(|| table_format(folder))
    }

    /// Adds the live files at or under `real` of the Delta table at `root`, and returns how many there are.
    /// `named` is the user's name for `real`.
    fn add_live_files(&mut self, root: &Path, root_name: &str, real: &Path, named: &Path) -> Result<usize> {
        if !self.delta_tables.contains_key(root) {
            let live = delta::local(root, root_name).map_err(|error| error.in_file(root_name))?;
            let live = live.into_iter().map(|(path, in_table)| (path.into(), Arc::new(in_table)));
            self.delta_tables.insert(root.to_owned(), live.collect());
        }
        let table = &self.delta_tables[root];
        // A table's own files may lie outside its folder.
        let live: Vec<_> = if real == root {
            table.iter().collect()
        } else {
            table.range(real.to_owned()..).take_while(|(path, _)| path.starts_with(real)).collect()
        };
        for &(path, in_table) in &live {
            let name = match path.strip_prefix(real) {
                Ok(rest) => named.components().chain(rest.components()).collect(),
                Err(_) => path.clone(),
            };
            self.listing.files.push(local_file(name)?.within(in_table.clone()));
        }
        Ok(live.len())
    }

    fn walk(&mut self, path: PathBuf, visited: &mut HashSet<PathBuf>) -> Result<()> {
        let failed = |error| unreadable(&path, error);
        let metadata = path.metadata().map_err(failed)?;
        if metadata.is_file() {
            self.listing.files.push(local_file(path)?);
            return Ok(());
        }
        if !metadata.is_dir() {
            return Ok(());
        }
        let real = path.canonicalize().map_err(failed)?;
        if !visited.insert(real.clone()) {
            return Ok(());
        }
        if let Some(format) = self.format_of(&real) {
            let name = path.display().to_string();
            format.check_readable(&name)?;
            return self.add_live_files(&real, &name, &real, &path).map(drop);
        }
        for entry in path.read_dir().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            match clutter::reason(&entry.file_name().to_string_lossy(), entry.path().is_dir()) {
                Some(reason) => self.listing.pass_over(entry.path().display(), reason),
                None => self.walk(entry.path(), visited)?,
            }
        }
        Ok(())
    }
}
