//! What a fit's own results suggest to the user.

use crate::model::{Solved, Target};
use crate::runtime::words::{listed, number};
use crate::solve::Fitted;

/// A model whose error is above this share of the mean's is no better than the mean.
const NO_BETTER: f64 = 0.99;
/// The most names that a hint lists.
const MOST_NAMES: usize = 8;

pub const TRY_A_FORMULA: &str = "the residuals follow a curve or a cross of columns; consider --formula auto";

/// The hints about one target's fit. `baseline` is the estimated error of the mean alone.
pub fn about_fit(solved: &Solved, target: &Target, fitted: &Fitted, baseline: f64) -> Vec<String> {
    let encoding = &solved.encoding;
    let mut hints = Vec::new();
    if let Some(name) = fitted.giveaway.and_then(|group| encoding.layout.column_of_group(group as usize)) {
        hints.push(format!(
            "{name} alone gives {} away; if it is not known at prediction time, --exclude {name}",
            solved.classes.as_ref().map_or(&target.name, |classes| &classes.target)
        ));
    }
    if !fitted.absorbed.is_empty() {
        let names = listed(fitted.absorbed.iter().map(|&feature| encoding.name_in_tile(feature)), MOST_NAMES);
        hints.push(format!("the levels' effects explain all of {names}, and so leave it a coefficient of 0"));
    }
    let error = target.held_out_rmse.unwrap_or(target.rmse);
    let is_whole_model = solved.classes.is_none() && solved.groups.is_empty();
    if is_whole_model && baseline > 0.0 && !fitted.is_constant && error > NO_BETTER * baseline {
        hints.push(format!(
            "the model of {} is no better than the mean, or by under 1% (RMSE {} against {}); check its features",
            target.name,
            number(error),
            number(baseline)
        ));
    }
    hints
}
