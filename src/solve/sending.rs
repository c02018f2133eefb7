//! How a request's bytes hold the types of other crates that a pass of leave-one-out needs.

/// A matrix, as its height and its columns.
pub mod matrix {
    use faer::Mat;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, to: S) -> Result<S::Ok, S::Error> {
        (matrix.nrows(), Vec::from_iter((0..matrix.ncols()).map(|j| matrix.col_as_slice(j)))).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Mat<f64>, D::Error> {
        let (rows, columns) = <(usize, Vec<Vec<f64>>)>::deserialize(from)?;
        Ok(Mat::from_fn(rows, columns.len(), |i, j| columns[j][i]))
    }
}

/// A cell, as an option.
pub mod cell {
    use std::sync::OnceLock;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(cell: &OnceLock<T>, to: S) -> Result<S::Ok, S::Error> {
        cell.get().serialize(to)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<OnceLock<T>, D::Error> {
        Ok(Option::<T>::deserialize(from)?.map_or_else(OnceLock::new, OnceLock::from))
    }
}
