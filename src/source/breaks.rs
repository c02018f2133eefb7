//! Finds where records end in text, in which a line break may be inside quotes.

/// Where the records of some text end.
#[derive(Default)]
pub struct Breaks {
    /// The end of the last line break outside quotes.
    pub end: Option<usize>,
    /// Whether a backslash escapes a quote, as Spark writes it.
    pub has_escapes: bool,
    /// Whether a quote is open at the end.
    pub is_open: bool,
    /// A quote that swallows lines and ends in the middle of a cell, and so was never meant as one.
    pub stray: Option<usize>,
    /// The quotes that neither start nor end a cell, nor are doubled.
    misplaced: usize,
    /// Whether a backslash comes before a quote inside a quoted cell.
    has_backslash: bool,
}

impl Breaks {
    /// The breaks of text in which quotes mean nothing.
    pub fn of_lines(bytes: &[u8]) -> Self {
        Self { end: memchr::memrchr2(b'\n', b'\r', bytes).map(|at| at + 1), ..Self::default() }
    }

    /// The breaks of CSV. A quote in a cell is doubled, as RFC 4180 has it, unless the text is well-formed only if a
    /// backslash escapes it, or has been so before. `is_all` says that the text ends here.
    pub fn of_csv(bytes: &[u8], delimiter: u8, had_escapes: bool, is_all: bool) -> Self {
        let standard = Self::scan(bytes, delimiter, had_escapes);
        if had_escapes || !standard.has_backslash {
            return standard;
        }
        let faults = |breaks: &Self| breaks.misplaced + usize::from(breaks.is_open && (is_all || breaks.end.is_none()));
        let escaped = Self::scan(bytes, delimiter, true);
        if faults(&escaped) < faults(&standard) { escaped } else { standard }
    }

    fn scan(bytes: &[u8], delimiter: u8, has_escapes: bool) -> Self {
        let last_break = |from: usize, to: usize| Self::of_lines(&bytes[from..to]).end.map(|end| from + end);
        let mut found = Self { has_escapes, ..Self::default() };
        let mut opened = 0;
        let mut closed = 0;
        for at in memchr::memchr_iter(b'"', bytes) {
            if found.is_open {
                let backslashes = bytes[opened..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
                found.has_backslash |= backslashes > 0;
                if has_escapes && backslashes % 2 == 1 {
                    continue;
                }
                found.is_open = false;
                closed = at + 1;
                let ends_cell = |&next: &u8| next == delimiter || next == b'"' || next.is_ascii_whitespace();
                if !bytes.get(closed).is_none_or(ends_cell) {
                    found.misplaced += 1;
                    found.stray = found.stray.or(last_break(opened, at).map(|_| opened));
                }
            } else if at == closed || bytes[at - 1] == delimiter || b"\r\n".contains(&bytes[at - 1]) {
                // A quote opens a cell at its start, or doubles the quote that seemed to close it.
                found.is_open = true;
                found.end = last_break(closed, at).or(found.end);
                opened = at;
            } else {
                found.misplaced += 1;
            }
        }
        if !found.is_open {
            found.end = last_break(closed, bytes.len()).or(found.end);
        }
        found
    }
}
