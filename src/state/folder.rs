//! The state folder: its lock, its entries, and the removal of those that no longer serve.
//! Only files that are named as entries are ever touched.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::format::{Body, ENTRY};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::words::counted;

/// An entry's bytes, its stored structs and what is made of those are in memory at once.
const READING_COPIES: usize = 4;
const LOCK: &str = "ridge-stream.lock";
/// The entries that one key may have: plain or precise, whole or in folds, and from this one on under working weights.
const VARIANTS: usize = 6;
pub(super) const WORKING_VARIANT: usize = 4;
/// Where an entry is written before it takes its name.
const PENDING: u128 = 0;
/// The key of the total of all the files. That of each file is a hash.
pub(super) const TOTAL: u128 = 1;
/// That of the total which it went on from.
pub(super) const EARLIER_TOTAL: u128 = 2;

pub struct State {
    folder: PathBuf,
    lock: File,
    account: Mutex<Account>,
}

/// What this run has done with the state.
#[derive(Default)]
pub(super) struct Account {
    /// The keys that are still wanted.
    pub wanted: HashSet<u128>,
    /// The keys of files that were read, wholly or in part.
    pub read: HashSet<u128>,
    /// How many of those were read only because their working moments had gone stale.
    pub stale: usize,
    is_all_read: bool,
    /// The keys of those whose moments were too large to be kept.
    pub too_large: HashSet<u128>,
    /// Whether a total could not be used, as its files have changed.
    pub has_stale_total: bool,
    pub notes: Vec<String>,
}

fn failure(folder: &Path, error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot keep state here: {error}; give --state a folder with room"))
        .in_file(folder.display())
}

fn name_of(key: u128, variant: usize) -> String {
    format!("ridge-stream-{key:032x}-{variant}.entry")
}

fn key_of(name: &str) -> Option<u128> {
    let key = u128::from_str_radix(name.strip_prefix("ridge-stream-")?.get(..32)?, 16).ok()?;
    (0..VARIANTS).any(|variant| name == name_of(key, variant)).then_some(key)
}

impl Drop for State {
    /// Closing the file is not enough, as a process that was forked during the run holds it open too.
    fn drop(&mut self) {
        self.lock.unlock().ok();
    }
}

impl State {
    pub fn open(folder: &Path) -> Result<Self> {
        let open = || File::options().create(true).append(true).open(folder.join(LOCK));
        let lock = fs::create_dir_all(folder).and_then(|()| open()).map_err(|error| failure(folder, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder: folder.to_owned(), lock, account: Mutex::default() }),
            Err(TryLockError::Error(error)) => Err(failure(folder, error)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::new(ErrorKind::StateInUse, "the state is in use by another run; wait for it to end")
                    .in_file(folder.display()))
            }
        }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes a pass that read every file, whatever was kept of them.
    pub fn note_all_read(&self) {
        self.account().is_all_read = true;
    }

    /// The files whose working moments have gone stale in this run.
    pub fn stale_files(&self) -> usize {
        self.account().stale
    }

    fn path(&self, key: u128, variant: usize) -> PathBuf {
        self.folder.join(name_of(key, variant))
    }

    /// What `read` makes of an entry, unless there is none or it is damaged. `subject` is what it stands for.
    /// One that `budget` has no room for is passed over, as its rows can be read again.
    pub(super) fn load<T>(
        &self,
        key: u128,
        variant: usize,
        subject: &str,
        budget: Budget,
        read: impl FnOnce(&mut Body) -> Result<T>,
    ) -> Option<T> {
        self.account().wanted.insert(key);
        let path = self.path(key, variant);
        let size = fs::metadata(&path).map_or(0, |file| file.len() as usize);
        if size.saturating_mul(READING_COPIES) > budget.free() {
            return None;
        }
        let entry = match fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
            bytes => bytes.map_err(Error::from).and_then(|bytes| read(&mut ENTRY.open(&bytes)?)),
        };
        if entry.as_ref().is_err_and(|error| error.kind() != ErrorKind::TooLarge) {
            self.account().notes.push(format!("the state entry for {subject} was damaged, and was rebuilt"));
        }
        entry.ok()
    }

    /// Removes the entries of a key, if it has any.
    pub(super) fn remove(&self, key: u128) {
        for variant in 0..VARIANTS {
            fs::remove_file(self.path(key, variant)).ok();
        }
    }

    /// Gives an entry, if it is there, another key.
    pub(super) fn rename(&self, from: u128, to: u128, variant: usize) {
        self.account().wanted.insert(to);
        fs::rename(self.path(from, variant), self.path(to, variant)).ok();
    }

    /// Saves an entry, as long as those of its key take no more than `limit` bytes together. Returns whether it did.
    pub(super) fn store(&self, key: u128, variant: usize, entry: &impl Serialize, limit: u64) -> Result<bool> {
        let bytes = ENTRY.seal(entry)?;
        let pending = self.path(PENDING, 0);
        let size = |other| fs::metadata(self.path(key, other)).map_or(0, |file| file.len());
        let others: u64 = (0..VARIANTS).filter(|&other| other != variant).map(size).sum();
        if others + bytes.len() as u64 > limit {
            self.remove(key);
        }
        if bytes.len() as u64 > limit {
            return Ok(false);
        }
        // Nothing is synced: an entry that a power cut spoils fails its checksum, and is rebuilt.
        fs::write(&pending, bytes).and_then(|()| fs::rename(&pending, self.path(key, variant))).map_err(|error| {
            fs::remove_file(&pending).ok();
            failure(&self.folder, error)
        })?;
        Ok(true)
    }

    /// Removes the entries that this run had no use for. Returns the files that it did not have
    /// to read, and its notes.
    pub fn finish(&self) -> Result<(usize, Vec<String>)> {
        let mut account = std::mem::take(&mut *self.account());
        let failed = |error| failure(&self.folder, error);
        for entry in fs::read_dir(&self.folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            if entry.file_name().to_str().and_then(key_of).is_some_and(|key| !account.wanted.contains(&key)) {
                fs::remove_file(entry.path()).map_err(failed)?;
            }
        }
        if account.has_stale_total && account.too_large.len() > 1 {
            account.notes.push(format!(
                "{} were read, as they are kept only in a running total, and an earlier file has changed, gone or been \
                 cut by the window; join small files, or give --half-life in place of a moving window",
                counted(account.too_large.len() as u64, "file")
            ));
        }
        let files = account.wanted.iter().filter(|key| ![TOTAL, EARLIER_TOTAL].contains(key)).count();
        Ok((if account.is_all_read { 0 } else { files - account.read.len() }, account.notes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_lock_ends_with_it_though_a_copy_of_the_file_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::open(folder.path()).unwrap();
        let _as_in_a_forked_process = state.lock.try_clone().unwrap();
        assert!(State::open(folder.path()).is_err());
        drop(state);
        assert!(State::open(folder.path()).is_ok());
    }
}
