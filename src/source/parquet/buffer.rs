//! Buffers that are reused from page to page.

use crate::kernel::PADDING;

/// The first `length` bytes of `buffer`, which grows to hold them and the padding.
pub fn sized(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length + PADDING {
        // Fresh zeros are not touched until they are written.
        *buffer = Vec::new();
        *buffer = vec![0; length + 4 * PADDING];
    }
    &mut buffer[..length]
}
