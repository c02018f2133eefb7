//! The words with which spreadsheets and reports label a line that is not a row of data.

/// A cell of more bytes than this is no label.
const MAX_LABEL: usize = 64;

/// Words that also label a total together with a name, as in "North Total".
const TOTAL_WORDS: [&str; 8] = ["total", "totals", "subtotal", "summe", "gesamt", "ergebnis", "totale", "totaal"];
const OTHER_SUM_LABELS: [&str; 21] = [
    "grand total",
    "grand totals",
    "sub total",
    "sum",
    "all",
    "overall",
    "insgesamt",
    "gesamtergebnis",
    "gesamtsumme",
    "zwischensumme",
    "total général",
    "total general",
    "somme",
    "suma",
    "summa",
    "totalt",
    "yhteensä",
    "итого",
    "合计",
    "合計",
    "总计",
];
const MEAN_LABELS: [&str; 6] = ["average", "avg", "mean", "mittelwert", "durchschnitt", "moyenne"];
const STATISTIC_LABELS: [&str; 12] =
    ["count", "n", "anzahl", "min", "minimum", "max", "maximum", "median", "sd", "std", "stdev", "std dev"];

/// What a label says that its line holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// The whole cell is a word such as Total.
    Sum,
    /// Such a word starts or ends a longer cell, which may well be a name.
    NamedSum,
    Mean,
    /// A count, a maximum or the like, which is never checked.
    Statistic,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Label {
    pub claim: Claim,
    /// The cell's words, in lower case and without punctuation.
    pub words: String,
}

impl Label {
    pub fn of(cell: &[u8]) -> Option<Self> {
        if cell.len() > MAX_LABEL || cell.last().is_none_or(u8::is_ascii_digit) && !cell.contains(&b' ') {
            return None;
        }
        let lower = str::from_utf8(cell).ok()?.to_lowercase();
        let parts = Vec::from_iter(lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
        let words = parts.join(" ");
        let is_in = |labels: &[&str]| labels.contains(&words.as_str());
        let claim = if is_in(&TOTAL_WORDS) || is_in(&OTHER_SUM_LABELS) {
            Claim::Sum
        } else if is_in(&MEAN_LABELS) {
            Claim::Mean
        } else if is_in(&STATISTIC_LABELS) {
            Claim::Statistic
        } else if TOTAL_WORDS.contains(parts.first()?) || TOTAL_WORDS.contains(parts.last()?) {
            Claim::NamedSum
        } else {
            return None;
        };
        Some(Self { claim, words })
    }

    pub fn claims_sum(&self) -> bool {
        matches!(self.claim, Claim::Sum | Claim::NamedSum)
    }
}
