//! The words with which spreadsheets and reports label a line that is not a row of data.

use std::sync::LazyLock;

/// A cell of more bytes than this is no label.
const MAX_LABEL: usize = 64;

/// Words that also label a total together with a name, as in "North Total".
const TOTAL_WORDS: [&str; 8] = ["total", "totals", "subtotal", "summe", "gesamt", "ergebnis", "totale", "totaal"];
const OTHER_SUM_LABELS: [&str; 20] = [
    "grand total",
    "grand totals",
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
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Claim {
    /// The whole cell is a word such as Total.
    Sum,
    /// Such a word starts or ends a longer cell, which may well be a name.
    NamedSum,
    Mean,
    /// A count, a maximum or the like, which is never checked.
    Statistic,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub claim: Claim,
    /// The cell's words, in lower case and without punctuation.
    words: String,
}

impl Label {
    pub fn of(cell: &[u8]) -> Option<Self> {
        if cell.len() > MAX_LABEL || cell.last().is_none_or(u8::is_ascii_digit) && !cell.contains(&b' ') {
            return None;
        }
        let lower =
            str::from_utf8(cell).ok()?.to_lowercase().replace("sub-total", "subtotal").replace("sub total", "subtotal");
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

/// A filter of how the labels of sums start and end. It is quick enough to ask of every cell of text.
pub struct SumLabels([bool; Self::SLOTS]);

impl SumLabels {
    const SLOTS: usize = 16_381;

    pub fn get() -> &'static Self {
        static FILTER: LazyLock<SumLabels> = LazyLock::new(|| {
            let mut slots = [false; SumLabels::SLOTS];
            for label in TOTAL_WORDS.iter().chain(&OTHER_SUM_LABELS) {
                slots[SumLabels::slot(&label.as_bytes()[..3])] = true;
                slots[SumLabels::slot(&label.to_uppercase().as_bytes()[..3])] = true;
            }
            for word in TOTAL_WORDS {
                slots[SumLabels::slot(&word.as_bytes()[word.len() - 4..])] = true;
            }
            SumLabels(slots)
        });
        &FILTER
    }

    /// The low five bits of a letter are the same in either case.
    #[inline]
    fn slot(letters: &[u8]) -> usize {
        letters.iter().fold(0, |slot, &letter| 32 * slot + usize::from(letter % 32)) % Self::SLOTS
    }

    #[inline]
    pub fn may_include(&self, cell: &[u8]) -> bool {
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
        let Some(first) = cell.iter().position(is_in_word) else { return false };
        let words = &cell[first..=cell.iter().rposition(is_in_word).unwrap_or(first)];
        words.first_chunk::<3>().is_some_and(|start| self.0[Self::slot(start)])
            || words.last_chunk::<4>().is_some_and(|end| self.0[Self::slot(end)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_passes_every_label_of_a_sum() {
        for word in TOTAL_WORDS.iter().chain(&OTHER_SUM_LABELS) {
            let (initial, rest) = word.split_at(word.chars().next().unwrap().len_utf8());
            for word in [word.to_string(), word.to_uppercase(), initial.to_uppercase() + rest] {
                for cell in [format!(" ** {word}:"), format!("Süd {word}"), format!("{word} 2024"), word] {
                    let is_label = Label::of(cell.as_bytes()).is_some_and(|label| label.claims_sum());
                    assert!(!is_label || SumLabels::get().may_include(cell.as_bytes()), "{cell}");
                }
            }
        }
        assert!(
            ["north", "Female", "2024-03-31", ""].iter().all(|cell| !SumLabels::get().may_include(cell.as_bytes()))
        );
    }
}
