//! The error for a file that is written while it is being read.

use crate::runtime::error::Error;

pub fn changed() -> Error {
    Error::input("the file changed during the run; run again once it is written")
}
