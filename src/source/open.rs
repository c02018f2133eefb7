//! Tells a file's format, and opens it.

use std::io::{Cursor, Read};

use super::blob::{Found, Location};
use super::meaning::Meaning;
use super::opened::Opened;
use super::text::{Compression, TextFile};
use super::{csv, ipc, json, matrix, parquet, svmlight, zip};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::settings::Reading;

const CSV_EXTENSIONS: [&str; 3] = ["csv", "tsv", "txt"];
const JSON_LINES_EXTENSIONS: [&str; 2] = ["jsonl", "ndjson"];
const SVMLIGHT_EXTENSIONS: [&str; 3] = ["svm", "libsvm", "svmlight"];
const BINARY_EXTENSIONS: [&str; 5] = ["parquet", "pq", "npy", "arrow", "feather"];

/// The bytes at the start of a file that tell its format.
const MAGIC_BYTES: u64 = 8;

/// The formats that those bytes show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Magic {
    Parquet,
    Npy,
    ArrowFile,
    ArrowStream,
    Zip,
    OldFeather,
}

impl Magic {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            // A CSV file may start with these letters too, but not with a control character after them.
            [b'P', b'A', b'R', b'1' | b'E', 0..0x20, ..] | b"PAR1" => Some(Self::Parquet),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some(Self::Npy),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] => Some(Self::ArrowFile),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::ArrowStream),
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [b'F', b'E', b'A', b'1', ..] => Some(Self::OldFeather),
            _ => None,
        }
    }
}

/// Whether either of the last two extensions of `name` is one of `extensions`.
fn is_named(name: &str, extensions: &[&str]) -> bool {
    name.to_ascii_lowercase().rsplit('.').take(2).any(|extension| extensions.contains(&extension))
}

fn is_named_as_text(name: &str) -> bool {
    is_named(name, &CSV_EXTENSIONS) || is_named(name, &JSON_LINES_EXTENSIONS) || is_named(name, &SVMLIGHT_EXTENSIONS)
}

/// Whether a file with this name, which starts with `head`, holds rows that could be fitted.
pub fn holds_rows(name: &str, head: &[u8]) -> bool {
    let last = name.rsplit('/').next().unwrap_or(name);
    let has_text_name = is_named_as_text(last);
    let lines: Vec<&[u8]> = head.split(|&byte| byte == b'\n').collect();
    let has_delimiter = |line: &&[u8]| line.iter().any(|byte| b",;\t|".contains(byte));
    let is_table = lines.len() > 2 && lines[..2].iter().all(has_delimiter);
    Magic::of(head).is_some()
        || Compression::of(head) != Compression::None
        || (!head.is_empty() && (has_text_name || is_table || is_named(last, &BINARY_EXTENSIONS)))
}

/// What opening a file needs beside the file.
#[derive(Clone, Copy)]
pub(super) struct Opener<'a> {
    pub reading: &'a Reading,
    pub meaning: &'a Meaning,
    pub budget: Budget,
    /// Whether to read values of a Parquet file, to learn what its schema does not tell.
    pub is_sampled: bool,
}

impl Opener<'_> {
    /// Tells the format by the file's first bytes, and by its extension where those say nothing.
    pub fn open(self, file: &Found) -> Result<Opened<'static>> {
        let mut head = Vec::new();
        let mut pipe = None;
        if let Location::Pipe(_) = file.location {
            let mut stream = file.stream()?;
            stream.by_ref().take(MAGIC_BYTES).read_to_end(&mut head)?;
            pipe = Some(Box::new(Cursor::new(head.clone()).chain(stream)) as Box<dyn Read + Send>);
        } else {
            head = file.open()?.bytes(0..file.size.min(MAGIC_BYTES))?;
        }
        let magic = Magic::of(&head);
        if self.reading.target_file.is_some() && magic != Some(Magic::Npy) {
            return Err(Error::options("--target-file goes with a .npy input; name the target column with --target"));
        }
        let text = |compression| TextFile {
            file: file.clone(),
            compression,
            encoding: self.reading.encoding,
            budget: self.budget,
        };
        match magic {
            Some(Magic::Parquet) => parquet::open(file, self.is_sampled, self.budget),
            Some(Magic::Npy) => matrix::open(file, self.reading),
            Some(Magic::ArrowFile) => ipc::open_file(file, self.budget),
            Some(Magic::ArrowStream) => ipc::open_stream(file, pipe, self.budget),
            Some(Magic::Zip) => {
                let member = zip::only_member(file)?;
                self.open_text(&member.name.clone(), text(Compression::Zip(member)), None)
            }
            Some(Magic::OldFeather) => Err(Error::input("Feather version 1 is not read; save it again as version 2")),
            None if head.is_empty() => Err(Error::input("the file is empty; restore it, or remove it from the input")),
            None if is_named_as_text(&file.name) => self.open_text(&file.name, text(Compression::of(&head)), pipe),
            None if is_named(&file.name, &["moments"]) => {
                Err(Error::input("moments hold no rows, and go only with other .moments files in a fit"))
            }
            None if head.starts_with(b"PAR1") => parquet::open(file, self.is_sampled, self.budget),
            None if is_named(&file.name, &BINARY_EXTENSIONS) => {
                Err(Error::damaged("it does not start as its format does"))
            }
            None => self.open_text(&file.name, text(Compression::of(&head)), pipe),
        }
    }

    fn open_text(self, name: &str, text: TextFile, pipe: Option<Box<dyn Read + Send>>) -> Result<Opened<'static>> {
        if is_named(name, &SVMLIGHT_EXTENSIONS) {
            svmlight::open(text)
        } else if matches!(text.compression, Compression::Zip(_)) && is_named(name, &BINARY_EXTENSIONS) {
            Err(Error::input(format!("this zip archive holds '{name}', and only text is read from one; unpack it")))
        } else {
            let is_pipe = pipe.is_some();
            let mut opened = text.open(pipe)?;
            let is_named_as_json = is_named(name, &JSON_LINES_EXTENSIONS) || is_named(name, &["json"]);
            if (is_named_as_json && !is_named(name, &CSV_EXTENSIONS)) || json::starts_with_object(&mut opened)? {
                json::open(text, opened, is_pipe, self.meaning)
            } else {
                csv::open(text, opened, is_pipe, self.reading.delimiter, self.meaning)
            }
        }
    }
}
