//! The pieces of HTML that the page is made of.

use crate::runtime::words::{count, number, printable, shortened};

/// The most characters of a name that are shown.
const NAME_WIDTH: usize = 60;
/// How the markup of a [`bar`] starts.
const BAR_START: &str = "<i ";

/// Text as markup, safe both between tags and inside an attribute.
pub fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// A name from the user's data, as markup.
pub fn name(text: &str) -> String {
    escape(&shortened(text, NAME_WIDTH))
}

/// A number as a reader of a chart takes it in: with its thousands marked, and millions and billions by their letters.
pub fn amount(value: f64) -> String {
    let sign = if value < 0.0 { "-" } else { "" };
    match value.abs() {
        size @ 1e4..1e6 => format!("{sign}{}", count(size.round() as u64)),
        1e6..1e9 => number(value / 1e6) + "M",
        1e9..1e12 => number(value / 1e9) + "B",
        _ => number(value),
    }
}

/// A share as a percentage, to three digits at most.
pub fn rough_percent(share: f64) -> String {
    let rounded = format!("{:.2e}", 100.0 * share).parse().unwrap_or(f64::NAN);
    number(rounded) + "%"
}

/// A figure in large type, above what it is. Both are markup.
pub fn figure(value: &str, label: &str) -> String {
    format!("<div><b>{value}</b><span>{label}</span></div>")
}

/// Some cards side by side, or nothing if there are none.
pub fn cards(cards: Vec<String>) -> String {
    if cards.is_empty() { String::new() } else { format!("<div class='cards'>{}</div>", cards.concat()) }
}

/// Markup that shows only once its title is opened, or nothing if there is none.
pub fn folded(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("<details><summary>{title}</summary>{body}</details>") }
}

/// The key to a chart whose lines have the colours `c0`, `c1` and so on, from their names.
pub fn key(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let entries = names
        .into_iter()
        .zip(0..)
        .map(|(text, colour)| format!("<span class='c{colour}'>{}</span>", name(text.as_ref())));
    format!("<div class='key'>{}</div>", String::from_iter(entries))
}

/// One box of the page. All three arguments are already markup.
pub fn card(title: &str, caption: &str, body: &str) -> String {
    format!("<section><h3>{title}</h3><p>{caption}</p>{body}</section>")
}

/// The same across the whole page, for a table of many columns.
pub fn wide_card(title: &str, caption: &str, body: &str) -> String {
    format!("<section class='across'><h3>{title}</h3><p>{caption}</p><div class='wide'>{body}</div></section>")
}

/// A bar that fills `percent` of a table's cell.
pub fn bar(percent: f64) -> String {
    format!("{BAR_START}style='width:{percent:.1}%'></i>")
}

/// A table of cells that are already markup.
pub fn table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let mut html = String::from("<table><tr>");
    for heading in headings {
        html += &format!("<th>{heading}</th>");
    }
    html += "</tr>";
    for row in rows {
        html += "<tr>";
        for cell in row {
            let class = if cell.starts_with(BAR_START) { " class='bar'" } else { "" };
            html += &format!("<td{class}>{cell}</td>");
        }
        html += "</tr>";
    }
    html + "</table>"
}
