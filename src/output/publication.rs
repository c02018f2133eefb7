//! Saves a model: at its output, with the one that it replaces as `<output>.previous`, or beside it.
//!
//! An error from here means that the output and `<output>.previous` are as they were.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::file::{Output, Writer, replaceable_file};
use super::lock::{Attempt, Lock};
use super::staging;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::monitor::{Event, Monitor};
use crate::settings::Reading;
use crate::source::blob::Found;
use crate::source::find_one;

/// What follows the output's name in those of the models beside it.
const PREVIOUS: &str = ".previous";
pub const REJECTED: &str = ".rejected";
pub const UNCONVERGED: &str = ".unconverged";
/// A run that waits for the lock tries this often.
const RETRY: Duration = Duration::from_millis(20);
const PIECE_BYTES: u64 = 4 << 20;

pub struct Publication<'a> {
    name: &'a str,
    reading: &'a Reading,
    monitor: &'a Monitor,
    /// It shows early that the output can be written, and is used where there is no lock, as in an object store.
    output: Output,
    lock: Option<Locked>,
    /// Behind a gate, the stamp of the model that was at the output when the run began.
    stamp: Option<String>,
}

/// A local output that no other run can change.
struct Locked {
    file: PathBuf,
    /// There is none if something that is no file has that name.
    previous: Option<PathBuf>,
    _lock: Lock,
}

fn in_use(name: &str, message: &str) -> Error {
    Error::new(ErrorKind::StateInUse, message).in_file(name)
}

fn not_a_file(name: &str) -> Error {
    Error::new(ErrorKind::Io, "a model is to be saved here, and this is not a file; move it away").in_file(name)
}

impl<'a> Publication<'a> {
    /// A gate compares with the model at the output, so its run holds the lock from now on. Any other run takes the lock
    /// only to write.
    pub fn begin(name: &'a str, has_gate: bool, reading: &'a Reading, monitor: &'a Monitor) -> Result<Self> {
        let output = Output::create(name, reading)?;
        let mut publication = Self { name, reading, monitor, output, lock: None, stamp: None };
        if has_gate {
            publication.take_lock(false)?;
            if publication.lock.as_ref().is_some_and(|locked| locked.previous.is_none()) {
                return Err(not_a_file(&publication.beside(PREVIOUS)));
            }
            publication.stamp = find_one(name, reading)?.map(|file| file.stamp);
        }
        Ok(publication)
    }

    fn beside(&self, ending: &str) -> String {
        format!("{}{ending}", self.name)
    }

    /// Takes the lock, if the output can have one, and tidies up after any run that was killed.
    fn take_lock(&mut self, waits: bool) -> Result<()> {
        let (None, Some(file)) = (&self.lock, replaceable_file(self.name)) else { return Ok(()) };
        let Some(lock) = self.lock_of(&file, waits)? else { return Ok(()) };
        let previous = replaceable_file(&self.beside(PREVIOUS));
        match &previous {
            Some(previous) => staging::recover(&file, previous)?,
            None => staging::discard(&file)?,
        }
        for ending in [REJECTED, UNCONVERGED] {
            if let Some(other) = replaceable_file(&self.beside(ending)) {
                staging::discard(&other)?;
            }
        }
        self.lock = Some(Locked { file, previous, _lock: lock });
        Ok(())
    }

    fn lock_of(&self, file: &Path, waits: bool) -> Result<Option<Lock>> {
        let path = staging::hidden(file, ".lock");
        let failure = |error| {
            let message = format!("this lock cannot be taken: {error}; remove it, if no other run is going");
            Error::new(ErrorKind::Io, message).in_file(path.display())
        };
        let mut has_told = false;
        loop {
            match Lock::attempt(&path).map_err(failure)? {
                Attempt::Taken(lock) => return Ok(Some(lock)),
                Attempt::Unsupported => return Ok(None),
                Attempt::Busy if waits => {}
                Attempt::Busy => {
                    return Err(in_use(self.name, "the output is in use by another run; wait for it to end"));
                }
            }
            if !has_told {
                self.monitor.tell(Event::Note("waiting for another run that has the same output"));
                has_told = true;
            }
            self.monitor.check()?;
            std::thread::sleep(RETRY);
        }
    }

    pub fn has_previous(&self) -> Result<bool> {
        Ok(find_one(&self.beside(PREVIOUS), self.reading)?.is_some())
    }

    /// Writes one file: the output, or with an `ending` the one beside it for a model that is not to be published.
    pub fn save(mut self, ending: &str, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        self.take_lock(true)?;
        let name = self.beside(ending);
        match &self.lock {
            Some(locked) => {
                staging::replace(&replaceable_file(&name).ok_or_else(|| not_a_file(&name))?, &locked.file, write)
            }
            None if ending.is_empty() => self.output.finish(write),
            None => Output::create_like(&name, self.name, self.reading)?.finish(write),
        }
    }

    /// Replaces the output, and keeps what it held. A note is returned if the first worked, and could not be undone when
    /// the second did not.
    pub fn replace_and_keep(self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Option<String>> {
        if let Some(Locked { file, previous: Some(previous), .. }) = &self.lock {
            return staging::replace_both(file, previous, write);
        }
        // With neither a lock nor a rename, the next best is to look before writing, and to write the old model back.
        let old = find_one(self.name, self.reading)?;
        if old.as_ref().map(|file| &file.stamp) != self.stamp.as_ref() {
            return Err(in_use(self.name, "another run has replaced the model since this one began; run it again"));
        }
        let Some(old) = old else { return self.output.finish(write).map(|()| None) };
        let mut copy = temporary_copy(&old)?;
        let previous = self.beside(PREVIOUS);
        self.output.finish(write)?;
        let mut save_old = |name: &str| {
            copy.rewind()?;
            Output::create_like(name, self.name, self.reading)?.finish(|writer| Ok(std::io::copy(&mut copy, writer)?))
        };
        let Err(error) = save_old(&previous) else { return Ok(None) };
        match save_old(self.name) {
            Ok(_) => Err(error),
            Err(_) => Ok(Some(format!("the model is published, but the old one could not be kept, as {error}"))),
        }
    }
}

fn temporary_copy(file: &Found) -> Result<std::fs::File> {
    let contents = file.open()?;
    let mut copy = tempfile::tempfile()?;
    for start in (0..file.size).step_by(PIECE_BYTES as usize) {
        copy.write_all(&contents.bytes(start..file.size.min(start + PIECE_BYTES))?)?;
    }
    Ok(copy)
}
