//! When a matrix in memory can be multiplied where it lies, as its columns are just the model's features.

use ndarray::Array2;

use super::linear::matrix::Product;
use super::{ColumnGaps, Model, Predicted, Predictions, Scoring};
use crate::runtime::error::Result;
use crate::settings::Missing;
use crate::source::{Input, SparseView, View};
use crate::terms::{Role, Term};

impl Model {
    /// Whether its only column is a vector, as that of a sparse matrix is.
    #[doc(hidden)]
    pub fn is_of_vector(&self) -> bool {
        matches!(&self.terms.columns[..], [column] if column.role.elements().contains(&0) && column.words.is_none())
    }

    /// The predictions, if the input is a matrix whose columns are the model's features and whose values are all finite.
    pub(super) fn predict_in_place(&self, input: &Input, scoring: &Scoring) -> Result<Option<Predictions>> {
        let mut digits = itoa::Buffer::new();
        let is_of_matrix = self.columns().enumerate().all(|(j, name)| name.strip_prefix('x') == Some(digits.format(j)));
        if is_of_matrix { self.predict_by_position(input, scoring) } else { Ok(None) }
    }

    /// The predictions for a matrix that holds the model's [`columns`](Self::columns) in their order, whatever their
    /// names. There are none unless each is a feature as it is, and every value is finite.
    #[doc(hidden)]
    pub fn predict_by_position(&self, input: &Input, scoring: &Scoring) -> Result<Option<Predictions>> {
        let has_missing_words = !(scoring.reading.na_values.is_empty() && self.reading.na_values.is_empty());
        if has_missing_words
            || self.groups.is_some()
            || !scoring.reading.rename.is_empty()
            || scoring.missing == Some(Missing::Drop)
        {
            return Ok(None);
        }
        let product = self.product(scoring);
        let (found, shifts) = match input.only_matrix() {
            Some(View::Single(x)) if self.has_plain_numbers(x.ncols()) => {
                (product.of_dense(x.view(), &self.limits())?, self.shifts_of_matrix(x.view()))
            }
            Some(View::Double(x)) if self.has_plain_numbers(x.ncols()) => {
                (product.of_dense(x.view(), &self.limits())?, self.shifts_of_matrix(x.view()))
            }
            _ => return Ok(None),
        };
        let Some((values, far)) = found else { return Ok(None) };
        let of_column = |(&column, &out_of_range): (&usize, &u64)| ColumnGaps {
            name: self.terms.columns[column].name.clone(),
            out_of_range,
            ..ColumnGaps::default()
        };
        let account = Predicted {
            rows: values.nrows() as u64,
            rows_out_of_range: far.rows,
            columns: far.by_column.iter().map(of_column).collect(),
            shifts,
            ..Predicted::default()
        };
        Ok(Some(Predictions { values, deviations: None, bounds: None, effects: Vec::new(), account }))
    }

    /// The predictions for the rows of a sparse matrix, under a model of the one vector `x`. There are none if the
    /// matrix has another width, or a value that is not finite; [`predict`](Self::predict) deals with those.
    #[doc(hidden)]
    pub fn predict_sparse(&self, x: SparseView, scoring: &Scoring) -> Result<Option<Array2<f64>>> {
        let is_of_vector = matches!(&self.terms.columns[..], [only] if matches!(only.role, Role::Vector { .. }));
        if !is_of_vector || self.groups.is_some() || self.features.len() != x.columns || self.features[0] != "x[0]" {
            return Ok(None);
        }
        self.product(scoring).of_sparse(x)
    }

    fn product<'a>(&'a self, scoring: &'a Scoring) -> Product<'a> {
        Product { targets: &self.targets, response: &self.response, resources: &scoring.resources }
    }

    /// Whether its features are just its columns, of which there are this many.
    fn has_plain_numbers(&self, columns: usize) -> bool {
        let is_itself = |(j, term): (usize, &Term)| term.is_plain() && term.factors[0].column().index() == j;
        self.features.len() == columns
            && self.terms.terms.len() == columns
            && self.terms.terms.iter().enumerate().all(is_itself)
            && self.terms.columns.iter().all(|column| column.role == Role::Number && column.range.is_none())
    }
}
