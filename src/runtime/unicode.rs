//! Text is compared in one Unicode form, NFC. So `á` is the same whether it is one character, or `a` and an accent.

use std::borrow::Cow;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// `text` in NFC.
#[inline]
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.nfc().collect())
}

/// A column's name as names are compared when none is spelled exactly so: in lower case, and in NFC.
pub fn caseless(name: &str) -> String {
    composed(&name.to_lowercase()).into_owned()
}
