//! What a pass asks of every file: which columns, and in which form.

/// The form in which a column is wanted, and where it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// To this column of the tile.
    Number(usize),
    /// To `width` columns of the tile.
    List { first: usize, width: usize },
    /// To this array of the batch, in any type that names levels.
    Levels(usize),
    /// To this array of the batch, as it is stored.
    Raw(usize),
}

/// What a pass wants from each file.
#[derive(Debug, Clone, Default)]
pub struct Projection {
    pub columns: Vec<(String, Form)>,
    /// The tile's columns and rows, and the batch's arrays.
    pub numbers: usize,
    pub rows: usize,
    pub arrays: usize,
    /// Rows whose time is outside this range may be left out.
    pub window: Option<(String, std::ops::Range<f64>)>,
    /// The names of other columns of the table. A file's column with one of these never stands in for another name.
    pub other_names: Vec<String>,
    /// Whether a row of empty cells is a row, as it is where each must get a prediction.
    pub is_every_row: bool,
}
