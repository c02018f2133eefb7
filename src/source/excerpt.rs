//! Raw bytes as text, for values and for messages.

use crate::runtime::error::{Error, Result};

/// The most bytes of a value that a message shows.
const SHOWN_BYTES: usize = 40;

pub(super) fn utf8(cell: &[u8]) -> Result<&str> {
    str::from_utf8(cell).map_err(|_| {
        Error::input(format!("{} is not UTF-8; give the file's --encoding, such as windows-1252", excerpt(cell)))
    })
}

/// The start of a value, for a message.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
    format!("'{text}{}'", if bytes.len() > SHOWN_BYTES { "…" } else { "" })
}
