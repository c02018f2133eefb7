//! A message as data: its text, and the options that it names.
//!
//! Messages are written with the command's flags. The flags' own definitions say which words are options and what
//! values those take, so a front end with other names for them needs no table of flags, and parses nothing.

use std::collections::HashMap;
use std::sync::LazyLock;

use clap::{Arg, Args, Command, ValueEnum};

use super::flags::FitFlags;
use crate::runtime::error::Error;
use crate::settings::{Method, spelled};
use crate::terms::{NO_VALUES, SkippedColumn};

/// A piece of a message.
#[derive(Debug, Clone, PartialEq)]
pub enum Phrase {
    /// Words to show as they are. The names of files and columns, and all that is quoted, are among these.
    Text(String),
    /// An option of a fit.
    Option(Mention),
}

/// An option that a message names.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Mention {
    /// Its flag without the dashes in front, such as `max-levels`.
    pub name: String,
    /// What the message sets it to.
    pub setting: Setting,
}

/// The value that a message gives an option.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Setting {
    /// None: it only names the option.
    Unstated,
    /// The option is a switch.
    On,
    /// A number, as the message writes it.
    Number(String),
    /// Any one of these words.
    Words(Vec<String>),
    /// The column that the message is about.
    Column(String),
    /// A value for that column.
    ForColumn {
        /// The column's name.
        column: String,
        /// Its value, or a placeholder such as `BUCKETS`.
        value: String,
    },
}

impl Error {
    /// Its text, with the options that it names set apart, for a program that has its own names for them.
    pub fn phrases(&self) -> Vec<Phrase> {
        let (context, message, shown) = self.sections();
        let mut phrases = vec![Phrase::Text(context)];
        phrases.extend(split(message, self.column(), self.names()));
        phrases.extend(shown.map(|line| Phrase::Text(format!("\n{line}"))));
        phrases
    }
}

impl SkippedColumn {
    /// Its reason, with the options that it names set apart.
    pub fn phrases(&self) -> Vec<Phrase> {
        split(&self.reason, Some(&self.name), &[])
    }

    /// Whether it was skipped because all its values are missing.
    pub fn has_no_values(&self) -> bool {
        self.reason == NO_VALUES
    }
}

/// What may follow a flag.
struct Takes {
    is_switch: bool,
    names_columns: bool,
    words: Vec<String>,
}

static FLAGS: LazyLock<HashMap<String, Takes>> = LazyLock::new(|| {
    let command = FitFlags::augment_args(Command::new("fit"));
    command.get_arguments().filter_map(|flag| Some((flag.get_long()?.to_owned(), Takes::of(flag)))).collect()
});

impl Takes {
    fn of(flag: &Arg) -> Self {
        let listed = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        let words = match flag.get_long() {
            Some("lambda") => Method::value_variants().iter().copied().map(spelled).collect(),
            Some("l1") => listed(&["cv"]),
            Some("formula") => listed(&["auto"]),
            Some("delimiter") => listed(&["tab"]),
            Some("encoding") => listed(&["utf-8", "utf-16le", "utf-16be", "windows-1252"]),
            _ => flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
        };
        let value_names = flag.get_value_names().unwrap_or_default();
        let names_columns = value_names.iter().any(|name| name.starts_with("COL"));
        Self { is_switch: !flag.get_action().takes_values(), names_columns, words }
    }

    /// The value with which `rest` starts, and what is left after it.
    fn setting<'a>(&self, rest: &'a str, column: Option<&str>) -> Option<(Setting, &'a str)> {
        if self.is_switch {
            return Some((Setting::On, rest));
        }
        let rest = rest.strip_prefix(' ')?;
        if self.names_columns {
            let after = rest.strip_prefix(column?)?;
            let column = column?.to_owned();
            if let Some((value, after)) = after.strip_prefix('=').map(first_word) {
                return Some((Setting::ForColumn { column, value: value.to_owned() }, after));
            }
            // The name must end its clause, as a column may be called "or" or "to".
            let ends_clause = after.is_empty() || after.starts_with([',', ';', '.', ')']) || after.starts_with(" or ");
            return ends_clause.then_some((Setting::Column(column), after));
        }
        let (word, mut after) = first_word(rest);
        if word.parse().is_ok_and(f64::is_finite) {
            return Some((Setting::Number(word.to_owned()), after));
        }
        let mut words = vec![self.word(word)?];
        while let Some((next, beyond)) = after.strip_prefix(" or ").map(first_word)
            && let Some(next) = self.word(next)
        {
            words.push(next);
            after = beyond;
        }
        Some((Setting::Words(words), after))
    }

    fn word(&self, text: &str) -> Option<String> {
        self.words.iter().find(|word| *word == text).cloned()
    }
}

/// Splits after the first word. That takes in the dots and slashes of a file's name, but not a sentence's full stop.
fn first_word(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"-_./=".contains(c)).unwrap_or(text.len());
    text.split_at(text[..end].trim_end_matches('.').len())
}

/// The length of the quotation with which `text` starts. An apostrophe inside a word does not end it.
fn quotation(text: &str, names: &[&str]) -> Option<usize> {
    let mark = text.chars().next().filter(|mark| "'\"`".contains(*mark))?;
    // A name that is known may hold any marks.
    let name = names.iter().find(|&name| text[1..].starts_with(name) && text[1 + name.len()..].starts_with(mark));
    let from = 1 + name.map_or(0, |name| name.len());
    let mut ends = text[from..].match_indices(mark).map(|(at, _)| from + at + 1);
    ends.find(|&end| !text[end..].starts_with(char::is_alphanumeric))
}

/// The option with which `text` starts, and what is left after it.
fn mention<'a>(text: &'a str, column: Option<&str>) -> Option<(Mention, &'a str)> {
    let (name, rest) = first_word(text.strip_prefix("--")?);
    let (setting, rest) = FLAGS.get(name)?.setting(rest, column).unwrap_or((Setting::Unstated, rest));
    Some((Mention { name: name.to_owned(), setting }, rest))
}

fn split(message: &str, column: Option<&str>, names: &[String]) -> Vec<Phrase> {
    let names = Vec::from_iter(names.iter().map(String::as_str).chain(column));
    let mut phrases = Vec::new();
    let mut text = String::new();
    let mut rest = message;
    while let Some(next) = rest.chars().next() {
        let starts_word = message[..message.len() - rest.len()].chars().next_back().is_none_or(|c| " (\n".contains(c));
        let name =
            names.iter().filter(|&name| name.contains("--") && rest.starts_with(name)).map(|name| name.len()).max();
        if starts_word
            && name.is_none()
            && let Some((mention, after)) = mention(rest, column)
        {
            phrases.push(Phrase::Text(std::mem::take(&mut text)));
            // A colon after the target leads to a list of the input's columns.
            let lists_columns = mention.name == "target" && after.starts_with(':');
            phrases.push(Phrase::Option(mention));
            if lists_columns {
                text.push_str(after);
                break;
            }
            rest = after;
            continue;
        }
        let quoted = if text.ends_with(char::is_alphanumeric) { None } else { quotation(rest, &names) };
        let (kept, after) = rest.split_at(name.or(quoted).unwrap_or(next.len_utf8()));
        text.push_str(kept);
        rest = after;
    }
    phrases.push(Phrase::Text(text));
    phrases
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text, with each option in angle brackets.
    fn marked(error: Error) -> String {
        let text = |phrase| match phrase {
            Phrase::Text(text) => text,
            Phrase::Option(Mention { name, setting }) => format!("<{name} {setting:?}>"),
        };
        error.phrases().into_iter().map(text).collect()
    }

    #[test]
    fn options_are_told_from_other_text() {
        for (message, expected) in [
            ("give --no-intercept, or --precise.", "give <no-intercept On>, or <precise On>."),
            ("the file's --encoding, or rows' --weight", "the file's <encoding Unstated>, or rows' <weight Unstated>"),
            ("give --decimal point or comma", r#"give <decimal Words(["point", "comma"])>"#),
            ("--lambda-grid (--lambda evidences)", "<lambda-grid Unstated> (<lambda Unstated> evidences)"),
            ("'a --df' and \"--df\" need --df 2.5.", "'a --df' and \"--df\" need <df Number(\"2.5\")>."),
            ("name it with --target: a, --df", "name it with <target Unstated>: a, --df"),
            ("d/--seed, --seed.csv, a--seed and --other", "d/--seed, --seed.csv, a--seed and --other"),
        ] {
            assert_eq!(marked(Error::input(message)), expected);
        }
    }

    #[test]
    fn the_file_the_column_and_the_lines_shown_stay_text() {
        for name in ["--lambda", "users' --df 2", "é"] {
            let error = Error::input(format!("'{name}' is an ID; give --exclude {name}, or --hash {name}=9"));
            let error = error.in_file("my --seed 1.csv").in_column(name).showing([format!("y ~ {name}")]);
            let expected = format!(
                "my --seed 1.csv, column '{name}': '{name}' is an ID; give <exclude Column({name:?})>, \
                 or <hash ForColumn {{ column: {name:?}, value: \"9\" }}>\n    y ~ {name}"
            );
            assert_eq!(marked(error), expected);
        }
    }
}
