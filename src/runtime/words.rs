//! Numbers and names as people read them, in messages, the summary and the report.

/// A count with its thousands marked.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join(",")
}

/// A count and its noun.
pub fn counted(value: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(value),
        if value == 1 {
            ""
        } else if noun.ends_with('s') {
            "es"
        } else {
            "s"
        }
    )
}

/// A decimal number without the zeros that end its fraction.
pub fn trimmed(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Four significant digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e6 => trimmed(&format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize)).into(),
        _ => format!("{value:.3e}")
            .split_once('e')
            .map_or_else(|| value.to_string(), |(digits, power)| format!("{}e{power}", trimmed(digits))),
    }
}

/// Text with its control characters spelled out, so that none acts on a terminal or turns a line around.
pub fn printable(text: &str) -> String {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// At most `length` characters of a name.
pub fn shortened(name: &str, length: usize) -> String {
    match name.char_indices().nth(length - 1).filter(|_| name.chars().count() > length) {
        Some((at, _)) => format!("{}…", &name[..at]),
        None => name.to_owned(),
    }
}

/// The first few items, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let shown = Vec::from_iter(items.take(most)).join(", ");
    if more == 0 { shown } else { format!("{shown} and {} more", count(more as u64)) }
}

/// A target's `selected_by`.
pub fn how_chosen(by: &str) -> String {
    if by == "fixed" { by.into() } else { format!("chosen by {by}") }
}

/// What a target's `held_out_rmse` is, given its `estimated_by`. It is "held-out" only where rows were held out.
pub fn estimate_label(by: &str) -> String {
    match by {
        "gcv" => "RMSE estimated by GCV".into(),
        method => format!("held-out RMSE by {method}"),
    }
}
