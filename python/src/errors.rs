//! The library's errors as the exceptions of `ridge_stream.errors`, with keywords where the command shows flags.

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ridge_stream::input::Place;
use ridge_stream::options::{Mention, Phrase, Setting};
use ridge_stream::{Error, ErrorKind};

/// The exception for `error`. Every error of the library passes through here on its way to Python.
pub fn raised(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Cancelled => return PyKeyboardInterrupt::new_err(error.to_string()),
        ErrorKind::Input => "InputError",
        ErrorKind::Options => "OptionsError",
        ErrorKind::Io => "StorageError",
        ErrorKind::TooLarge => "TooLargeError",
        ErrorKind::NotConverged => "NotConvergedError",
        ErrorKind::Rejected => "RejectedError",
        ErrorKind::StateInUse => "StateInUseError",
        _ => "InternalError",
    };
    let phrases = error.phrases();
    let mut keywords = Vec::new();
    for phrase in &phrases {
        if let Phrase::Option(mention) = phrase
            && !keywords.contains(&keyword(&mention.name))
        {
            keywords.push(keyword(&mention.name));
        }
    }
    exception(class, worded(&phrases), keywords, Some(&error))
}

/// The exception for a keyword's value that stands for no option.
pub fn bad_option(keyword: &str, message: String) -> PyErr {
    exception("OptionsError", message, vec![keyword.to_owned()], None)
}

fn exception(class: &str, message: String, keywords: Vec<String>, cause: Option<&Error>) -> PyErr {
    let made = Python::attach(|py| -> PyResult<PyErr> {
        let exception = py.import("ridge_stream.errors")?.getattr(class)?.call1((message,))?;
        exception.setattr("options", PyTuple::new(py, keywords)?)?;
        exception.setattr("file", cause.and_then(Error::file))?;
        exception.setattr("column", cause.and_then(Error::column))?;
        match cause.and_then(Error::place) {
            Some(Place::Row(row)) => exception.setattr("row", row)?,
            Some(Place::Line(line)) => exception.setattr("line", line)?,
            None => {}
        }
        Ok(PyErr::from_value(exception))
    });
    // Python code has run, so a failure can be a Ctrl-C, which must not be lost.
    made.unwrap_or_else(|interruption| interruption)
}

/// A message of the library, with each option written as a keyword argument.
pub fn worded(phrases: &[Phrase]) -> String {
    let text = |phrase: &Phrase| match phrase {
        Phrase::Text(text) => text.clone(),
        Phrase::Option(mention) => argument(mention),
    };
    phrases.iter().map(text).collect()
}

fn keyword(option: &str) -> String {
    match option {
        "lambda" => "alpha".into(),
        "lambda-grid" => "alpha_grid".into(),
        "no-intercept" => "fit_intercept".into(),
        "no-standardize" => "standardize".into(),
        "classes" => "RidgeClassifier".into(),
        "input" => "X".into(),
        "output" => "path".into(),
        other => other.replace('-', "_"),
    }
}

fn argument(Mention { name, setting, .. }: &Mention) -> String {
    let keyword = keyword(name);
    let literal = |text: &String| serde_json::Value::from(text.as_str()).to_string();
    match setting {
        Setting::On if name == "classes" => keyword,
        Setting::On if name.starts_with("no-") => format!("{keyword}=False"),
        Setting::On => format!("{keyword}=True"),
        Setting::Number(number) => format!("{keyword}={number}"),
        Setting::Words(words) => format!("{keyword}={}", Vec::from_iter(words.iter().map(literal)).join(" or ")),
        Setting::Column(column) => format!("{keyword}={}", literal(column)),
        Setting::ForColumn { column, value } => format!("{keyword}={{{}: {value}}}", literal(column)),
        _ => keyword,
    }
}
