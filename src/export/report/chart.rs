//! Inline SVG: axes, lines and marks. All text passes through [`escape`].

use std::fmt::Write;

use crate::runtime::words::{number, printable};

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 290.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = HEIGHT - 44.0;

pub fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
    is_log: bool,
}

impl Axis {
    /// An axis that covers `values`, with a little room at its ends.
    pub fn over(values: impl IntoIterator<Item = f64>, is_log: bool) -> Self {
        let placed = values
            .into_iter()
            .map(|value| if is_log { value.log10() } else { value })
            .filter(|value| value.is_finite());
        let (low, high) = placed
            .fold(None, |ends: Option<(f64, f64)>, x| Some(ends.map_or((x, x), |(a, b)| (a.min(x), b.max(x)))))
            .unwrap_or((0.0, 1.0));
        let room = if high - low > 1e-9 * high.abs() { 0.04 * (high - low) } else { (0.1 * high.abs()).max(0.5) };
        Self { low: low - room, high: high + room, is_log }
    }

    fn share(self, value: f64) -> f64 {
        let share = ((if self.is_log { value.log10() } else { value }) - self.low) / (self.high - self.low);
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    fn ticks(self) -> Vec<f64> {
        let rough = (self.high - self.low) / 5.5;
        let decade = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0, 10.0]
            .into_iter()
            .map(|factor| factor * decade)
            .find(|&step| step >= rough)
            .unwrap_or(rough);
        let step = if self.is_log && self.high - self.low > 1.5 { step.max(1.0) } else { step };
        let places =
            (0..8).map(|k| ((self.low / step).ceil() + f64::from(k)) * step).filter(|&place| place <= self.high);
        places.map(|place| if self.is_log { 10f64.powf(place) } else { place }).collect()
    }
}

pub struct Chart {
    x: Axis,
    y: Axis,
    body: String,
}

impl Chart {
    pub fn new((x, x_title): (Axis, &str), (y, y_title): (Axis, &str)) -> Self {
        let mut chart = Self { x, y, body: String::new() };
        for tick in x.ticks() {
            let at = chart.across(tick);
            chart.add(format_args!("<path class='grid' d='M{at:.1} {TOP}V{BOTTOM}'/><text x='{at:.1}' y='{}' text-anchor='middle'>{}</text>", BOTTOM + 16.0, number(tick)));
        }
        for tick in y.ticks() {
            let at = chart.down(tick);
            chart.add(format_args!(
                "<path class='grid' d='M{LEFT} {at:.1}H{RIGHT}'/><text x='{}' y='{:.1}' text-anchor='end'>{}</text>",
                LEFT - 6.0,
                at + 4.0,
                number(tick)
            ));
        }
        chart.add(format_args!(
            "<text class='title' x='{}' y='{}' text-anchor='middle'>{}</text>",
            (LEFT + RIGHT) / 2.0,
            HEIGHT - 6.0,
            escape(x_title)
        ));
        chart.add(format_args!(
            "<text class='title' transform='translate(11 {}) rotate(-90)' text-anchor='middle'>{}</text>",
            (TOP + BOTTOM) / 2.0,
            escape(y_title)
        ));
        chart
    }

    fn add(&mut self, markup: std::fmt::Arguments) {
        self.body.write_fmt(markup).unwrap_or_default();
    }

    fn across(&self, x: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.x.share(x)
    }

    fn down(&self, y: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.y.share(y)
    }

    /// A line through `points`, in the style of `class`.
    pub fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, class: &str) {
        let points =
            Vec::from_iter(points.into_iter().map(|(x, y)| format!("{:.1},{:.1}", self.across(x), self.down(y))));
        // The last point comes twice, so that a lone one is drawn as a dot.
        self.add(format_args!(
            "<polyline class='line {class}' points='{}'/>",
            points.iter().chain(points.last()).map(String::as_str).collect::<Vec<_>>().join(" ")
        ));
    }

    pub fn dot(&mut self, (x, y): (f64, f64)) {
        let (x, y) = (self.across(x), self.down(y));
        self.add(format_args!("<circle class='dot' cx='{x:.1}' cy='{y:.1}' r='4.5'/>"));
    }

    /// A labelled line from top to bottom.
    pub fn upright(&mut self, x: f64, label: &str) {
        let at = self.across(x);
        let (shift, anchor) = if self.x.share(x) > 0.6 { (-6.0, "end") } else { (6.0, "start") };
        self.add(format_args!("<path class='mark' d='M{at:.1} {TOP}V{BOTTOM}'/><text class='note' x='{:.1}' y='{}' text-anchor='{anchor}'>{}</text>", at + shift, TOP - 5.0, escape(label)));
    }

    /// A labelled line from side to side.
    pub fn level(&mut self, y: f64, label: &str) {
        let at = self.down(y);
        let shift = if self.y.share(y) > 0.85 { 15.0 } else { -6.0 };
        self.add(format_args!(
            "<path class='mark' d='M{LEFT} {at:.1}H{RIGHT}'/><text class='note' x='{}' y='{:.1}'>{}</text>",
            LEFT + 6.0,
            at + shift,
            escape(label)
        ));
    }

    pub fn patch(&mut self, (left, right): (f64, f64), (low, high): (f64, f64), opacity: f64) {
        let (x, y) = (self.across(left), self.down(high));
        let (width, height) = (self.across(right) - x, self.down(low) - y);
        self.add(format_args!(
            "<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' opacity='{opacity:.2}'/>"
        ));
    }

    pub fn finish(self, description: &str) -> String {
        format!(
            "<svg viewBox='0 0 {WIDTH} {HEIGHT}' role='img' aria-label='{}'>{}</svg>",
            escape(description),
            self.body
        )
    }
}
