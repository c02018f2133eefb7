//! Inline SVG: axes, lines and marks. All text passes through [`escape`].

use std::ops::Range;

use super::axis::Axis;
use super::html::escape;
use crate::runtime::words::number;

/// The size of a chart, in pixels.
const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 290.0;
/// The edges of the area inside the axes.
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 16.0;
const TOP: f64 = 20.0;
const BOTTOM: f64 = HEIGHT - 44.0;
/// The distance between a line and its label.
const PADDING: f64 = 6.0;
/// Past these shares of its axis, a line's label goes on its other side, so as to stay inside the chart.
const FAR_RIGHT: f64 = 0.6;
const NEAR_TOP: f64 = 0.85;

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
        let mut chart = Self { x, y, body: String::new() };
        chart.add_grid();
        chart.add_titles(x_title, y_title);
        chart
    }

    fn add_grid(&mut self) {
        for tick in self.x.ticks() {
            let x = self.pixel_x(tick);
            let label_y = BOTTOM + 16.0;
            self.body += &format!("<path class='grid' d='M{x:.1} {TOP}V{BOTTOM}'/>");
            self.body += &format!("<text x='{x:.1}' y='{label_y}' text-anchor='middle'>{}</text>", number(tick));
        }
        for tick in self.y.ticks() {
            let y = self.pixel_y(tick);
            let label_x = LEFT - PADDING;
            let label_y = y + 4.0;
            self.body += &format!("<path class='grid' d='M{LEFT} {y:.1}H{RIGHT}'/>");
            self.body += &format!("<text x='{label_x}' y='{label_y:.1}' text-anchor='end'>{}</text>", number(tick));
        }
    }

    fn add_titles(&mut self, x_title: &str, y_title: &str) {
        let below = format!("x='{}' y='{}'", (LEFT + RIGHT) / 2.0, HEIGHT - PADDING);
        let beside = format!("transform='translate(11 {}) rotate(-90)'", (TOP + BOTTOM) / 2.0);
        self.body += &format!("<text class='title' {below} text-anchor='middle'>{}</text>", escape(x_title));
        self.body += &format!("<text class='title' {beside} text-anchor='middle'>{}</text>", escape(y_title));
    }

    fn pixel_x(&self, x: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.x.share(x)
    }

    fn pixel_y(&self, y: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.y.share(y)
    }

    /// A line through `points`, in the style of `class`.
    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, class: &str) {
        let mut pixels = Vec::new();
        for point in points {
            pixels.push(format!("{:.1},{:.1}", self.pixel_x(point.x), self.pixel_y(point.y)));
        }
        // The last point comes twice, so that a lone one is drawn as a dot.
        if let Some(last) = pixels.last() {
            pixels.push(last.clone());
        }
        self.body += &format!("<polyline class='line {class}' points='{}'/>", pixels.join(" "));
    }

    pub fn dot(&mut self, point: Point) {
        let x = self.pixel_x(point.x);
        let y = self.pixel_y(point.y);
        self.body += &format!("<circle class='dot' cx='{x:.1}' cy='{y:.1}' r='4.5'/>");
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

    pub fn rectangle(&mut self, across: &Range<f64>, up: &Range<f64>, opacity: f64) {
        let x = self.pixel_x(across.start);
        let y = self.pixel_y(up.end);
        let width = self.pixel_x(across.end) - x;
        let height = self.pixel_y(up.start) - y;
        self.body +=
            &format!("<rect x='{x:.1}' y='{y:.1}' width='{width:.1}' height='{height:.1}' opacity='{opacity:.2}'/>");
    }

    /// A thin bar that stands on the x axis, and takes `share` of the height. Pointing at it shows `label`.
    pub fn foot_bar(&mut self, x: f64, share: f64, label: &str) {
        let x = self.pixel_x(x) - 1.5;
        let height = (BOTTOM - TOP) * share.max(0.0);
        let y = BOTTOM - height;
        let label = escape(label);
        self.body += &format!(
            "<rect x='{x:.1}' y='{y:.1}' width='3' height='{height:.1}' opacity='0.35'><title>{label}</title></rect>"
        );
    }

    /// The chart's markup. A screen reader says `description`.
    pub fn finish(self, description: &str) -> String {
        let description = escape(description);
        format!("<svg viewBox='0 0 {WIDTH} {HEIGHT}' role='img' aria-label='{description}'>{}</svg>", self.body)
    }
}
