//! Signals: none that input can cause kills the process, and a request to stop saves the state first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::{Monitor, Result};

/// A step that cannot be interrupted gets this long to end. Any state is usable whenever the process dies.
const GRACE: Duration = Duration::from_secs(10);
/// Shells report a process that a signal ended as this plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

static EXIT_CODE: AtomicU8 = AtomicU8::new(0);

/// Turns a cut file and a limit on file size into errors.
pub fn survive() {
    crate::source::exit_if_cut();
    // Nothing reads the flag. With any handler in place, the write fails and the process lives.
    let unused_flag = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGXFSZ, unused_flag).ok();
}

/// Makes SIGINT and SIGTERM cancel the run, so that it can save its state.
pub fn cancel_on_request(monitor: Monitor) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let code = SIGNAL_EXIT_BASE + signal;
            EXIT_CODE.store(code as u8, Ordering::SeqCst);
            monitor.cancel();
            std::thread::sleep(GRACE);
            signal_hook::low_level::exit(code);
        }
    });
    Ok(())
}

/// 128 plus the signal that cancelled the run, as shells report it, or 0 if there was none.
pub fn exit_code() -> u8 {
    EXIT_CODE.load(Ordering::SeqCst)
}
