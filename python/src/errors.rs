//! The library's errors as Python's exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use ridge_stream::{Error, ErrorKind};

/// The exception for `error`. Every error of the library passes through here on its way to Python.
pub fn raised(error: Error) -> PyErr {
    let message = match Python::attach(|py| respelled(py, &error)) {
        Ok(message) => message,
        // Python code is running, so this can be a Ctrl-C, which must not be lost.
        Err(interruption) => return interruption,
    };
    match error.kind() {
        ErrorKind::Input | ErrorKind::Options => PyValueError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        ErrorKind::TooLarge => PyMemoryError::new_err(message),
        ErrorKind::Cancelled => PyKeyboardInterrupt::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// The error's message, with Python's keywords in place of the command's flags.
fn respelled(py: Python, error: &Error) -> PyResult<String> {
    let arguments = (error.to_string(), error.file(), error.column());
    py.import("ridge_stream._options")?.call_method1("respelled", arguments)?.extract()
}
