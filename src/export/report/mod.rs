//! The report: one HTML page with inline SVG, no script and nothing to fetch. Its size does not
//! grow with the features or the rows.

mod chart;

use self::chart::{Axis, Chart, escape};
use crate::model::{
    Bins, CELLS, Evaluation, Influence, Leading, Model, ModelColumn, Scores, Scoring, Target, quantile,
};
use crate::runtime::error::Result;
use crate::runtime::words::{count, counted, estimate_label, how_chosen, listed, number, shortened};
use crate::settings::spelled;
use crate::source::Input;

/// The targets that are drawn, the paths in a chart and the rows of a table.
const TARGETS: usize = 10;
const PATHS: usize = 8;
const ROWS: usize = 12;

fn name(text: &str) -> String {
    escape(&shortened(text, 60))
}

fn card(title: &str, caption: &str, body: &str) -> String {
    format!("<section><h3>{title}</h3><p>{caption}</p>{body}</section>")
}

/// A table of cells that are already markup.
fn table(heads: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let heads: String = heads.iter().map(|head| format!("<th>{head}</th>")).collect();
    let cell = |cell: String| format!("<td{}>{cell}</td>", if cell.starts_with("<i ") { " class='bar'" } else { "" });
    let rows: String =
        rows.map(|cells| format!("<tr>{}</tr>", cells.into_iter().map(cell).collect::<String>())).collect();
    format!("<table><tr>{heads}</tr>{rows}</table>")
}

fn figures(target: &Target, scores: Option<&Scores>) -> String {
    let by = escape(&how_chosen(&target.selected_by));
    let figures = [
        target.held_out_rmse.map(|rmse| (number(rmse), estimate_label(target.estimated_by()))),
        scores.map(|scores| (number(scores.rmse), "RMSE on the given rows".to_owned())),
        target.held_out_rmse.is_none().then(|| (number(target.rmse), "RMSE in training".to_owned())),
        Some((number(target.baseline_rmse), "RMSE of the mean alone".to_owned())),
        target.r2.map(|r2| (format!("{r2:.4}"), "R² in training".to_owned())),
        Some(if target.l1 > 0.0 {
            (number(target.l1), format!("L1 penalty, {by}; λ = {}", number(target.lambda)))
        } else {
            (number(target.lambda), format!("λ, {by}"))
        }),
        target.effective_df.map(|df| (number(df), "degrees of freedom".to_owned())),
    ];
    let figures: String = figures
        .into_iter()
        .flatten()
        .map(|(value, label)| format!("<div><b>{value}</b><span>{label}</span></div>"))
        .collect();
    format!("<div class='figures'>{figures}</div>")
}

fn columns(target: &Target) -> Option<String> {
    let most = target.insight.columns.first()?.spread;
    let row = |column: &Influence| {
        vec![
            name(&column.name),
            format!("<i style='width:{:.1}%'></i>", 100.0 * column.spread / most),
            format!("±{}", number(column.spread)),
        ]
    };
    let caption = format!(
        "How far each moves the prediction: the standard deviation of its contribution, in units of {}.",
        name(&target.name)
    );
    Some(card(
        "Columns that matter",
        &caption,
        &table(&["column", "", "spread"], target.insight.columns.iter().take(ROWS).map(row)),
    ))
}

fn errors(target: &Target) -> Option<String> {
    let (path, by) =
        if target.path.is_empty() { (&target.insight.gcv, "gcv") } else { (&target.path, target.selected_by.as_str()) };
    let (symbol, chosen) = if path.first()?.l1.is_some() { ("λ₁", target.l1) } else { ("λ", target.lambda) };
    let (shown, title): (fn(f64) -> f64, _) = match by {
        "evidence" => (|score| score, "minus log evidence"),
        "gcv" => (f64::sqrt, "RMSE estimated by GCV"),
        _ => (f64::sqrt, "held-out RMSE"),
    };
    let points = Vec::from_iter(
        path.iter().map(|point| (point.l1.unwrap_or(point.lambda), shown(point.score))).filter(|point| point.0 > 0.0),
    );
    let x = Axis::over(points.iter().map(|point| point.0).chain([chosen]), true);
    let mut chart = Chart::new((x, symbol), (Axis::over(points.iter().map(|point| point.1), false), title));
    chart.line(points.iter().step_by(points.len().div_ceil(200).max(1)).copied(), "");
    chart.upright(chosen, &format!("{symbol} = {}", number(chosen)));
    points.iter().filter(|point| point.0 == chosen).for_each(|&point| chart.dot(point));
    let caption = format!("By {}. Too little penalty fits the noise; too much leaves only the mean.", escape(by));
    Some(card(&format!("Error against {symbol}"), &caption, &chart.finish("the error against the penalty")))
}

fn residuals(bins: &Bins, scores: &Scores, evaluation: &Evaluation) -> [String; 2] {
    let span = |(low, high): (f64, f64), k: usize| {
        (low + (high - low) * k as f64 / CELLS as f64, low + (high - low) * (k + 1) as f64 / CELLS as f64)
    };
    let outside =
        |rows: u64| if rows == 0 { String::new() } else { format!(" Off the chart: {}.", counted(rows, "row")) };
    let filled = || {
        bins.grid
            .iter()
            .enumerate()
            .filter(|(_, rows)| **rows > 0)
            .map(|(at, &rows)| (span(bins.values, at / CELLS), span(bins.values, at % CELLS), rows))
    };
    let ends = || filled().flat_map(|(across, up, _)| [across.0, across.1, up.0, up.1]);
    let (axis, most) = (Axis::over(ends(), false), filled().map(|cell| cell.2).max().unwrap_or(1) as f64);
    let mut grid = Chart::new((axis, "predicted"), (axis, "actual"));
    filled().for_each(|(across, up, rows)| grid.patch(across, up, 0.1 + 0.9 * (rows as f64 / most).powf(0.4)));
    grid.line([ends().fold(f64::MAX, f64::min), ends().fold(f64::MIN, f64::max)].map(|end| (end, end)), "ideal");
    let shares = Vec::from_iter(bins.bars.iter().map(|&rows| 100.0 * rows as f64 / evaluation.rows as f64));
    let x = Axis::over([bins.residuals.0, bins.residuals.1], false);
    let mut bars =
        Chart::new((x, "actual − predicted"), (Axis::over(shares.iter().copied().chain([0.0]), false), "% of rows"));
    shares.iter().enumerate().for_each(|(k, &share)| bars.patch(span(bins.residuals, k), (0.0, share), 0.85));
    bars.upright(0.0, "");
    let r2 = scores.r2.map(|r2| format!(", R² {r2:.4}")).unwrap_or_default();
    [
        card(
            "Predicted against actual",
            &format!("{}{r2}. Stronger cells hold more.{}", counted(evaluation.rows, "row"), outside(bins.outside[0])),
            &grid.finish("predicted against actual values"),
        ),
        card(
            "Residuals",
            &format!(
                "RMSE {}, mean absolute error {}.{}",
                number(scores.rmse),
                number(scores.mae),
                outside(bins.outside[1])
            ),
            &bars.finish("a histogram of the residuals"),
        ),
    ]
}

impl Model {
    /// The report as a page of HTML. With an input, it adds predicted against actual, and the residuals.
    pub fn report(&self, input: Option<&Input>, scoring: &Scoring) -> Result<String> {
        let mut bins = Vec::from_iter(self.targets.iter().take(TARGETS).map(Bins::new));
        let evaluation = input.map(|input| self.evaluate_into(input, scoring, Some(&mut bins))).transpose()?;
        let mut body = String::new();
        for (k, (target, bins)) in self.targets.iter().zip(&bins).enumerate() {
            let scored = evaluation.as_ref().map(|evaluation| (&evaluation.targets[k], evaluation));
            let own =
                [columns(target), errors(target), self.coefficients(target), self.paths(target)].into_iter().flatten();
            let on_rows = scored.into_iter().flat_map(|(scores, evaluation)| residuals(bins, scores, evaluation));
            let last = (k + 1 == self.targets.len().min(TARGETS)).then(|| self.gaps(evaluation.as_ref()));
            let cards: String = own.chain(on_rows).chain(self.spectrum(target)).chain(last).collect();
            let heading =
                if self.targets.len() > 1 { format!("<h2>{}</h2>", name(&target.name)) } else { String::new() };
            body += &format!("{heading}{}<div class='cards'>{cards}</div>", figures(target, scored.map(|pair| pair.0)));
        }
        let title = format!("Ridge model of {}", listed(self.targets.iter().map(|target| name(&target.name)), 3));
        let more = if self.targets.len() > TARGETS {
            format!(" The first {TARGETS} targets are shown.")
        } else {
            String::new()
        };
        let (rows, features, columns) = (
            counted(self.rows, "row"),
            counted(self.features.len() as u64, "feature"),
            counted(self.columns.len() as u64, "column"),
        );
        Ok(format!(
            "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'><meta name='viewport' content='width=device-width,initial-scale=1'>\
             <meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\
             <link rel='icon' href='data:,'><title>{title}</title><style>{}</style></head>\n<body><h1>{title}</h1>\
             <p>{rows}; {features} from {columns}; fitted by ridge-stream's {} solver.{more}</p>\n{body}\n</body></html>\n",
            include_str!("style.css"),
            spelled(self.solver),
        ))
    }

    fn coefficients(&self, target: &Target) -> Option<String> {
        let width = target.intervals.as_ref().map(|intervals| quantile(0.95, intervals.freedom));
        let row = |label: String, value: f64, error: Option<f64>| {
            let interval = width.zip(error).map(|(width, error)| {
                format!("{} to {}", number(value - width * error), number(value + width * error))
            });
            [label, number(value)].into_iter().chain(interval).collect()
        };
        let leading = target.insight.features.iter().take(ROWS - 1).map(|leading| leading.feature);
        let rows = leading.map(|j| {
            row(name(&self.features[j]), target.coefficients[j], target.std_errors.as_ref().map(|errors| errors[j]))
        });
        let intercept =
            self.has_intercept.then(|| row("(intercept)".into(), target.intercept, target.intercept_std_error));
        let heads = &["feature", "coefficient", "95% interval"][..2 + usize::from(width.is_some())];
        Some(card(
            "Leading coefficients",
            "In the data's own units, for the features that move the prediction most.",
            &table(heads, rows.chain(intercept)),
        ))
    }

    fn paths(&self, target: &Target) -> Option<String> {
        let (lambdas, traced) = (
            &target.insight.lambdas,
            target.insight.features.iter().filter(|leading| !leading.path.is_empty()).take(PATHS),
        );
        traced.clone().next()?;
        let scaled =
            |leading: &Leading| Vec::from_iter(leading.path.iter().map(|coefficient| coefficient * leading.spread));
        let (x, y) = (
            Axis::over(lambdas.iter().copied().chain([target.lambda]), true),
            Axis::over(traced.clone().flat_map(scaled).chain([0.0]), false),
        );
        let (mut chart, mut key) = (Chart::new((x, "λ"), (y, "coefficient × standard deviation")), String::new());
        for (k, leading) in traced.enumerate() {
            chart.line(lambdas.iter().copied().zip(scaled(leading)), &format!("c{k}"));
            key += &format!("<span class='c{k}'>{}</span>", name(&self.features[leading.feature]));
        }
        chart.upright(target.lambda, &format!("λ = {}", number(target.lambda)));
        Some(card(
            "Coefficient paths",
            "How the leading coefficients shrink as λ grows.",
            &format!("{}<div class='key'>{key}</div>", chart.finish("coefficients against lambda")),
        ))
    }

    fn spectrum(&self, target: &Target) -> Option<String> {
        let spectrum = Some(&self.training.spectrum).filter(|spectrum| !spectrum.is_empty())?;
        let points = || spectrum.iter().map(|&(place, value)| (place as f64, value));
        let (x, y) = (
            Axis::over(points().map(|point| point.0), false),
            Axis::over(points().map(|point| point.1).chain([target.lambda]), true),
        );
        let mut chart = Chart::new((x, "direction, strongest first"), (y, "eigenvalue"));
        chart.line(points(), "");
        chart.level(target.lambda, &format!("λ = {}", number(target.lambda)));
        let rank = self.training.rank.map(|rank| format!(" The rank is {}.", count(rank as u64))).unwrap_or_default();
        Some(card(
            "Spectrum",
            &format!("Directions of the features above λ are fitted, and those below it are damped.{rank}"),
            &chart.finish("the eigenvalues, with lambda"),
        ))
    }

    fn gaps(&self, evaluation: Option<&Evaluation>) -> String {
        let rows = self.training.rows_skipped.causes().map(|rows| vec![rows, "skipped".to_owned()]);
        let columns = self.training.columns_skipped.iter().map(|column| {
            vec![
                name(&column.name),
                format!("skipped: {}", escape(column.reason.split(';').next().unwrap_or_default())),
            ]
        });
        let remedy = |column: &ModelColumn| {
            if column.role.has_levels() { "a level of their own" } else { "filled with the mean" }
        };
        let filled =
            self.columns.iter().filter(|column| column.missing > 0).map(|column| {
                vec![name(&column.name), format!("{}, {}", counted(column.missing, "gap"), remedy(column))]
            });
        let given = evaluation.iter().flat_map(|evaluation| &evaluation.columns);
        let given = given.map(|column| {
            vec![
                name(&column.name),
                format!("in the given rows, {} filled and {} unseen", count(column.filled), count(column.unseen)),
            ]
        });
        let all = Vec::from_iter(rows.chain(columns).chain(filled).chain(given));
        match all.len() {
            0 => card("Skipped and filled", "Nothing: every row and column was whole.", ""),
            total => {
                let caption = if total > 2 * ROWS {
                    format!("The first {} of {}.", 2 * ROWS, count(total as u64))
                } else {
                    "What the data lacked, and what was done about it.".into()
                };
                card("Skipped and filled", &caption, &table(&[], all.into_iter().take(2 * ROWS)))
            }
        }
    }
}
