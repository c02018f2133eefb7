//! Panics, and whose fault they are. Other libraries' decoders can panic on damaged bytes, which is
//! reported as damage. A panic anywhere else is a bug in this crate, and is reported as one.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::runtime::error::{Error, ErrorKind, Result};

thread_local! {
    /// Whether this thread is inside [`outside_decoder`].
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call into another library's decoder, and reports its panic as damage to the file.
/// Keep this crate's own logic out of `decode`.
pub fn outside_decoder<T, E: Into<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let was_decoding = IS_DECODING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    match outcome {
        Ok(decoded) => decoded.map_err(Into::into),
        Err(payload) => Err(Error::damaged(format!("its decoder stopped: {}", message(&*payload)))),
    }
}

/// Runs this crate's own code, and reports its panic as an internal fault.
pub fn own_code<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let cause = message(&*payload);
        let message = format!(
            "an internal fault stopped the run ({cause}). This is a bug in ridge-stream, not in the data; please report it"
        );
        Err(Error::new(ErrorKind::Internal, message))
    })
}

/// Keeps the process's panic hook from hearing of the panics that [`outside_decoder`] expects.
pub fn silence_outside_decoders() {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !IS_DECODING.get() {
            hook(panic);
        }
    }));
}

fn message(payload: &(dyn Any + Send)) -> &str {
    if let Some(text) = payload.downcast_ref::<String>() {
        return text;
    }
    payload.downcast_ref::<&str>().copied().unwrap_or("no reason given")
}
