//! The one error type. An error says what went wrong and what to do, and carries the file,
//! place and column where it has them.

use std::fmt;

use crate::runtime::secrets::without_secrets;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is. The command maps each to an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data is unusable, damaged or lacks a named column.
    Input,
    /// The operating system or the object store refused a read or a write.
    Io,
    /// The job does not fit the memory budget, or the solver.
    TooLarge,
    /// An option is out of range, or conflicts with another.
    Options,
    /// An iterative solver ran out of passes.
    NotConverged,
    /// The quality gate kept the old model.
    Rejected,
    /// Another run holds the state folder, or is publishing at the same output.
    StateInUse,
    /// The run was cancelled through its [`Monitor`](crate::Monitor).
    Cancelled,
    /// A fault in ridge-stream itself, not in the data or the options.
    Internal,
}

/// A position in a file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A row of a binary format.
    Row(u64),
    /// A line of a text format.
    Line(u64),
}

/// A failure, with the file, place and column that it concerns.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    place: Option<Place>,
    column: Option<String>,
    /// Lines that follow the message, such as a formula with a caret under its fault.
    shown: Vec<String>,
    /// Users' own text that the message repeats, such as the name of another file. No option is ever found in it.
    names: Vec<String>,
}

impl Error {
    /// An error of the given kind, not yet tied to a file or a column.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let (message, shown, names) = (message.to_string(), Vec::new(), Vec::new());
        Self(Box::new(Details { kind, message, file: None, place: None, column: None, shown, names }))
    }

    pub(crate) fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn options(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Options, message)
    }

    pub(crate) fn damaged(cause: impl fmt::Display) -> Self {
        Self::input(format!("the file is damaged or cut short ({cause}); restore or rewrite it"))
    }

    /// Names the file, unless an inner layer already has. An address is named without its secrets.
    pub(crate) fn in_file(mut self, file: impl fmt::Display) -> Self {
        if self.0.kind != ErrorKind::Cancelled {
            self.0.file.get_or_insert_with(|| without_secrets(&file.to_string()));
        }
        self
    }

    pub(crate) fn in_column(mut self, column: &str) -> Self {
        self.0.column.get_or_insert_with(|| column.to_owned());
        self
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    pub(crate) fn showing(mut self, lines: impl Into<Vec<String>>) -> Self {
        self.0.shown = lines.into();
        self
    }

    /// Marks users' own text in the message.
    pub(crate) fn naming(mut self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.names.extend(names.into_iter().map(|name| name.to_string()));
        self
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.0.names
    }

    /// Starts the message with the group of `--by` that it is about.
    pub(crate) fn in_group(mut self, group: &str) -> Self {
        self.0.message = format!("in the group '{group}', {}", self.0.message);
        self.naming([group])
    }

    /// Ends the message with one more way out.
    pub(crate) fn or_else(mut self, remedy: impl fmt::Display) -> Self {
        self.0.message += &format!(", or {remedy}");
        self
    }

    /// Where it happened, with a colon if that is known; what happened; and the lines that follow.
    pub(crate) fn sections(&self) -> (String, &str, impl Iterator<Item = String>) {
        let mut context = Vec::from_iter(self.file().map(str::to_owned));
        context.extend(self.place().map(|place| match place {
            Place::Row(row) => format!("row {row}"),
            Place::Line(line) => format!("line {line}"),
        }));
        context.extend(self.column().map(|column| format!("column '{column}'")));
        let colon = if context.is_empty() { "" } else { ": " };
        (context.join(", ") + colon, &self.0.message, self.0.shown.iter().map(|line| format!("    {line}")))
    }

    /// The lines of its text. One of them may hold a line break from the user's data.
    pub(crate) fn lines(&self) -> Vec<String> {
        let (context, message, shown) = self.sections();
        let mut lines = vec![context + message];
        lines.extend(shown);
        lines
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file concerned, if any.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The row or line concerned, if any.
    pub fn place(&self) -> Option<Place> {
        self.0.place
    }

    /// The column concerned, if any.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.downcast::<Error>() {
            Ok(ours) => ours,
            Err(error) if error.raw_os_error().is_some() => Self::new(ErrorKind::Io, error),
            Err(error) if matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof) => Self::damaged(error),
            Err(error) => Self::new(ErrorKind::Io, error),
        }
    }
}

/// Lets an error cross a `Read` or `Write` implementation and come out unchanged.
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        use arrow::error::ArrowError;
        match error {
            ArrowError::IoError(_, error) => error.into(),
            ArrowError::CastError(_) | ArrowError::CDataInterface(_) | ArrowError::ExternalError(_) => {
                Self::input(error)
            }
            other => Self::damaged(other),
        }
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        match error {
            parquet::errors::ParquetError::External(inner) => match inner.downcast::<std::io::Error>() {
                Ok(error) => (*error).into(),
                Err(other) => Self::damaged(other),
            },
            other => Self::damaged(other),
        }
    }
}
