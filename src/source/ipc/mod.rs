//! Arrow IPC: memory-mapped files (Feather), and streams.

mod file;
mod measure;
mod message;
mod stream;

pub(super) use self::file::open_file;
pub(super) use self::stream::open_stream;
