//! Signals: none that input can cause kills the process, and a request to stop saves the state first.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::{Monitor, Result};

/// A step that cannot be interrupted gets this long to end. Any state is usable whenever the process dies.
const GRACE: Duration = Duration::from_secs(10);

static EXIT_CODE: AtomicU8 = AtomicU8::new(0);

/// Turns a cut file and a limit on file size into errors.
pub fn survive() {
    crate::source::exit_if_cut();
    signal_hook::flag::register(SIGXFSZ, std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false))).ok();
}

pub fn cancel_on_request(monitor: Monitor) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            EXIT_CODE.store(128 + signal as u8, Ordering::SeqCst);
            monitor.cancel();
            std::thread::sleep(GRACE);
            signal_hook::low_level::exit(128 + signal);
        }
    });
    Ok(())
}

/// 128 plus the signal that cancelled the run, as shells report it, or 0 if there was none.
pub fn exit_code() -> u8 {
    EXIT_CODE.load(Ordering::SeqCst)
}
