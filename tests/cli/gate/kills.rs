//! Kills a run at a chosen point of its writing. The run is stepped from one system call to the next, so no clock is involved.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// The name, the inode and the size of each file in a folder.
fn listing(folder: &Path) -> Vec<(std::ffi::OsString, u64, u64)> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Ok(metadata) = entry.metadata() {
            files.push((entry.file_name(), metadata.ino(), if metadata.is_file() { metadata.len() } else { 0 }));
        }
    }
    files.sort();
    files
}

/// The signal at which a traced child has stopped, or none if it has ended, which must be with success.
fn next_stop(pid: libc::pid_t) -> Option<i32> {
    let mut status = 0;
    // SAFETY: `status` is a place for an integer, and the child is this thread's own.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    if libc::WIFSTOPPED(status) {
        return Some(libc::WSTOPSIG(status));
    }
    assert_eq!(status, 0, "the run failed");
    None
}

/// Runs `command`, and kills it as soon as its main thread has made so many `changes` to the files in `folder`. Returns
/// false if it ended before that.
pub fn kill_after(mut command: Command, folder: &Path, changes: usize) -> bool {
    let be_traced = || {
        // SAFETY: this request takes no address.
        let result = unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) };
        if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    };
    // SAFETY: `be_traced` makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(be_traced) };
    let mut files = listing(folder);
    #[expect(clippy::zombie_processes, reason = "`next_stop` reaps a child that ends by itself")]
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let pid = child.id() as libc::pid_t;
    let mut made = 0;
    while let Some(signal) = next_stop(pid) {
        let now = listing(folder);
        made += usize::from(now != files);
        files = now;
        if made == changes {
            child.kill().and_then(|()| child.wait()).unwrap();
            return true;
        }
        let passed_on = if signal == libc::SIGTRAP { 0 } else { signal as usize };
        // SAFETY: the child is stopped and traced by this thread, and this request takes no address.
        assert_eq!(unsafe { libc::ptrace(libc::PTRACE_SYSCALL, pid, 0usize, passed_on) }, 0);
    }
    false
}
