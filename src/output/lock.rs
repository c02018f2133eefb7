//! A lock between processes, held through a file that is there only while the lock is held.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct Lock {
    path: PathBuf,
    _file: File,
}

pub enum Attempt {
    Taken(Lock),
    /// Another process holds it.
    Busy,
    /// The file system has no locks.
    Unsupported,
}

impl Lock {
    /// A file that a killed process left behind holds nothing, and is taken over.
    pub fn attempt(path: &Path) -> std::io::Result<Attempt> {
        loop {
            let file = File::options().create(true).append(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(Attempt::Busy),
                Err(TryLockError::Error(error)) if means_no_locks(&error) => {
                    fs::remove_file(path).ok();
                    return Ok(Attempt::Unsupported);
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
            // The last holder may have removed this file since it was opened. Others would then lock another.
            let inode = file.metadata()?.ino();
            if path.metadata().is_ok_and(|named| named.ino() == inode) {
                return Ok(Attempt::Taken(Self { path: path.to_owned(), _file: file }));
            }
        }
    }
}

fn means_no_locks(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP))
}

impl Drop for Lock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
