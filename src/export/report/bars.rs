//! A chart of bars that lie on their sides, each beside its name.

use super::axis::Axis;
use super::chart::{WIDTH, picture, rectangle};
use super::html::escape;
use crate::runtime::words::shortened;

/// In pixels: a bar's row, the room above the first, and what a digit and a usual letter take in a phone's larger type.
const ROW: f64 = 21.0;
const TOP: f64 = 22.0;
const DIGIT: f64 = 9.6;
const LETTER: f64 = 8.6;
const PADDING: f64 = 8.0;
const NAME_WIDTH: usize = 22;

#[derive(Default)]
pub struct Bar {
    pub name: String,
    pub value: f64,
    /// The ends of its whisker.
    pub bounds: Option<[f64; 2]>,
    /// What stands after its value.
    pub note: String,
}

pub struct Bars<'a> {
    pub bars: Vec<Bar>,
    /// The value that they start from, and what that is called.
    pub origin: (f64, &'a str),
    /// The heading of their notes.
    pub notes: &'a str,
    pub axis: fn(Vec<f64>) -> Axis,
}

fn text(x: f64, y: f64, anchor: &str, class: &str, content: &str) -> String {
    format!("<text class='{class}' x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{}</text>", escape(content))
}

impl Bars<'_> {
    /// Bars from 0, with no notes.
    pub fn plain(bars: Vec<Bar>) -> Self {
        Self { bars, origin: (0.0, ""), notes: "", axis: Axis::linear }
    }

    pub fn draw(&self, description: &str) -> String {
        let (origin, origin_name) = self.origin;
        let ends = self.bars.iter().flat_map(|bar| bar.bounds.into_iter().flatten().chain([bar.value]));
        let axis = (self.axis)(ends.chain([origin]).collect());
        let width_of = |each: f64, text: &dyn Fn(&Bar) -> String| {
            let longest = self.bars.iter().map(|bar| text(bar).chars().count()).max().unwrap_or(0);
            if longest == 0 { 0.0 } else { each * longest as f64 + PADDING }
        };
        // Capitals and percent signs are wider.
        let left = width_of(LETTER, &|bar| shortened(&bar.name, NAME_WIDTH)) + PADDING;
        let values_end = WIDTH - width_of(DIGIT, &|bar| bar.note.replace('%', "00"));
        let right = values_end - width_of(DIGIT, &|bar| axis.label(bar.value));
        let pixel = |value: f64| left + (right - left) * axis.share(value);
        let top = if origin_name.is_empty() && self.notes.is_empty() { 2.0 } else { TOP };
        let (start, height) = (pixel(origin), top + ROW * self.bars.len() as f64);

        let mut body = text(WIDTH, top - PADDING, "end", "", self.notes);
        for (bar, row) in self.bars.iter().zip(0..) {
            let (middle, end) = (top + ROW * (f64::from(row) + 0.5), pixel(bar.value));
            let class = if bar.value < origin { "below" } else { "" };
            body += &rectangle(
                start.min(end)..start.max(end).max(start.min(end) + 1.0),
                middle - 7.0..middle + 7.0,
                0.85,
                class,
            );
            if let Some([low, high]) = bar.bounds.map(|bounds| bounds.map(pixel)) {
                body += &format!("<path class='whisker' d='M{low:.1} {middle:.1}H{high:.1}'/>");
            }
            body += &text(left - PADDING, middle + 4.0, "end", "title", &shortened(&bar.name, NAME_WIDTH));
            body += &text(values_end, middle + 4.0, "end", "title", &axis.label(bar.value));
            body += &text(WIDTH, middle + 4.0, "end", "", &bar.note);
        }
        if !origin_name.is_empty() {
            body += &format!("<path class='mark' d='M{start:.1} {top}V{height}'/>");
            let label = format!("{origin_name} {}", axis.label(origin));
            let reach = DIGIT * label.chars().count() as f64 / 2.0;
            body += &text(start.min(values_end - reach).max(reach), top - PADDING, "middle", "note", &label);
        }
        picture(height + 2.0, description, &body)
    }
}
