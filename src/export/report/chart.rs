//! Inline SVG: axes, lines and marks. All text passes through [`escape`].

use std::ops::Range;

use super::axis::Axis;
use super::html::escape;
use crate::runtime::words::shortened;

/// The size of a chart, in pixels.
pub const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 290.0;
/// The edges of the area inside the axes.
const LEFT: f64 = 76.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// The distance between a line and its label.
const PADDING: f64 = 6.0;
/// Past these shares of its axis, a line's label goes on its other side, so as to stay inside the chart.
const FAR_RIGHT: f64 = 0.6;
const NEAR_TOP: f64 = 0.85;

/// The most characters in the titles of the axes.
const TITLE_WIDTHS: [usize; 2] = [48, 34];

/// A point in the units of the axes.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

pub struct Chart {
    x: Axis,
    y: Axis,
    body: String,
}

impl Chart {
    pub fn new(x: Axis, x_title: &str, y: Axis, y_title: &str) -> Self {
        Self::with_ticks((x, x.ticks()), x_title, (y, y.ticks()), y_title)
    }

    /// The same with other ticks than the axes' own.
    pub fn with_ticks(
        x: (Axis, Vec<(f64, String)>),
        x_title: &str,
        y: (Axis, Vec<(f64, String)>),
        y_title: &str,
    ) -> Self {
        let mut chart = Self { x: x.0, y: y.0, body: String::new() };
        chart.add_grid(&x.1, &y.1);
        chart.add_titles(&shortened(x_title, TITLE_WIDTHS[0]), &shortened(y_title, TITLE_WIDTHS[1]));
        chart
    }

    fn add_grid(&mut self, across: &[(f64, String)], up: &[(f64, String)]) {
        for (tick, label) in across {
            let x = self.pixel_x(*tick);
            let label_y = BOTTOM + 16.0;
            self.body += &format!("<path class='grid' d='M{x:.1} {TOP}V{BOTTOM}'/>");
            self.body += &format!("<text x='{x:.1}' y='{label_y}' text-anchor='middle'>{}</text>", escape(label));
        }
        for (tick, label) in up {
            let y = self.pixel_y(*tick);
            let label_x = LEFT - PADDING;
            let label_y = y + 4.0;
            self.body += &format!("<path class='grid' d='M{LEFT} {y:.1}H{RIGHT}'/>");
            self.body += &format!("<text x='{label_x}' y='{label_y:.1}' text-anchor='end'>{}</text>", escape(label));
        }
    }

    fn add_titles(&mut self, x_title: &str, y_title: &str) {
        let below = format!("x='{}' y='{}'", (LEFT + RIGHT) / 2.0, HEIGHT - PADDING);
        let beside = format!("transform='translate(12 {}) rotate(-90)'", (TOP + BOTTOM) / 2.0);
        self.body += &format!("<text class='title' {below} text-anchor='middle'>{}</text>", escape(x_title));
        self.body += &format!("<text class='title' {beside} text-anchor='middle'>{}</text>", escape(y_title));
    }

    fn pixel_x(&self, x: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.x.share(x)
    }

    fn pixel_y(&self, y: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.y.share(y)
    }

    fn pixels(&self, points: impl IntoIterator<Item = Point>) -> Vec<String> {
        points.into_iter().map(|point| format!("{:.1},{:.1}", self.pixel_x(point.x), self.pixel_y(point.y))).collect()
    }

    /// A line through `points`, in the style of `class`.
    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, class: &str) {
        let mut pixels = self.pixels(points);
        // The last point comes twice, so that a lone one is drawn as a dot.
        pixels.extend(pixels.last().cloned());
        self.body += &format!("<polyline class='line {class}' points='{}'/>", pixels.join(" "));
    }

    /// The area between a lower and an upper bound at each of `xs`.
    pub fn band(&mut self, xs: &[f64], bounds: &[[f64; 2]]) {
        let side = |side: usize| xs.iter().zip(bounds).map(move |(&x, bounds)| Point { x, y: bounds[side] });
        self.body +=
            &format!("<polygon class='band' points='{}'/>", self.pixels(side(0).chain(side(1).rev())).join(" "));
    }

    pub fn dot(&mut self, point: Point, class: &str) {
        let x = self.pixel_x(point.x);
        let y = self.pixel_y(point.y);
        self.body += &format!("<circle class='dot {class}' cx='{x:.1}' cy='{y:.1}' r='4'/>");
    }

    /// A labelled line from top to bottom.
    pub fn vertical_line(&mut self, value: f64, label: &str) {
        let x = self.pixel_x(value);
        let is_far_right = self.x.share(value) > FAR_RIGHT;
        let anchor = if is_far_right { "end" } else { "start" };
        let label_x = if is_far_right { x - PADDING } else { x + PADDING };
        let label_y = TOP - 5.0;
        let label = escape(label);
        self.body += &format!("<path class='mark' d='M{x:.1} {TOP}V{BOTTOM}'/>");
        self.body +=
            &format!("<text class='note' x='{label_x:.1}' y='{label_y}' text-anchor='{anchor}'>{label}</text>");
    }

    /// A labelled line from side to side.
    pub fn horizontal_line(&mut self, value: f64, label: &str) {
        let y = self.pixel_y(value);
        let label_x = LEFT + PADDING;
        let label_y = if self.y.share(value) > NEAR_TOP { y + 15.0 } else { y - PADDING };
        self.body += &format!("<path class='mark' d='M{LEFT} {y:.1}H{RIGHT}'/>");
        self.body += &format!("<text class='note' x='{label_x}' y='{label_y:.1}'>{}</text>", escape(label));
    }

    pub fn rectangle(&mut self, across: &Range<f64>, up: &Range<f64>, opacity: f64, class: &str) {
        self.body += &rectangle(
            self.pixel_x(across.start)..self.pixel_x(across.end),
            self.pixel_y(up.end)..self.pixel_y(up.start),
            opacity,
            class,
        );
    }

    /// Grey bars that stand on the x axis and divide `across` evenly. The greatest of `sizes` takes a share of the height.
    pub fn histogram(&mut self, across: Range<f64>, sizes: &[f64]) {
        const HEIGHT_SHARE: f64 = 0.16;
        let (start, greatest) = (self.pixel_x(across.start), sizes.iter().copied().fold(0.0, f64::max));
        let width = (self.pixel_x(across.end) - start) / sizes.len() as f64;
        for (&size, place) in sizes.iter().zip(0..).filter(|(size, _)| **size > 0.0) {
            let (left, height) =
                (start + f64::from(place) * width, (HEIGHT_SHARE * (BOTTOM - TOP) * size / greatest).max(1.0));
            self.body += &rectangle(left..left + width - 1.0, BOTTOM - height..BOTTOM, 0.3, "rows");
        }
    }

    /// The chart's markup. A screen reader says `description`.
    pub fn finish(self, description: &str) -> String {
        picture(HEIGHT, description, &self.body)
    }
}

/// A rectangle between some pixels.
pub fn rectangle(across: Range<f64>, down: Range<f64>, opacity: f64, class: &str) -> String {
    let (x, y, width, height) = (across.start, down.start, across.end - across.start, down.end - down.start);
    let class = if class.is_empty() { String::new() } else { format!(" class='{class}'") };
    format!("<rect{class} x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' opacity='{opacity:.2}'/>")
}

/// A picture of the usual width. A screen reader says `description`.
pub fn picture(height: f64, description: &str, body: &str) -> String {
    format!("<svg viewBox='0 0 {WIDTH} {height}' role='img' aria-label='{}'>{body}</svg>", escape(description))
}
