//! Many floats in little text, and exactly. A float takes 11 characters and not 21, and a zero takes a sixth of one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::format::terms::require;
use crate::runtime::error::{Error, Result};

/// A matrix, row by row. Both texts are base64.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    shape: [usize; 2],
    /// A bit for each entry, from the lowest of each byte on, which is set unless the entry is 0.
    nonzero: String,
    /// The entries whose bit is set, as little-endian float64.
    values: String,
}

impl Packed {
    /// The rows are all of one length.
    pub fn of(rows: &[impl AsRef<[f64]>]) -> Self {
        let shape = [rows.len(), rows.first().map_or(0, |row| row.as_ref().len())];
        let mut nonzero = vec![0u8; (shape[0] * shape[1]).div_ceil(8)];
        let mut values = Vec::new();
        for (place, &entry) in rows.iter().flat_map(AsRef::as_ref).enumerate() {
            if entry != 0.0 {
                nonzero[place / 8] |= 1 << (place % 8);
                values.extend(entry.to_le_bytes());
            }
        }
        Self { shape, nonzero: BASE64_STANDARD.encode(nonzero), values: BASE64_STANDARD.encode(values) }
    }

    /// The most memory that its rows can take, going by its text. Each character has the bits of six entries.
    pub fn unpacked_bytes(&self) -> usize {
        6 * size_of::<f64>() * self.nonzero.len()
    }

    pub fn into_rows(self) -> Result<Vec<Vec<f64>>> {
        let [height, width] = self.shape;
        let nonzero = BASE64_STANDARD.decode(self.nonzero).map_err(Error::damaged)?;
        let values = BASE64_STANDARD.decode(self.values).map_err(Error::damaged)?;
        require(height.checked_mul(width).is_some_and(|entries| entries.div_ceil(8) == nonzero.len()))?;
        require(width > 0 || height <= 1)?;
        require(values.len() == 8 * nonzero.iter().map(|byte| byte.count_ones() as usize).sum::<usize>())?;
        let mut values = values.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
        require(values.clone().all(f64::is_finite))?;
        let mut entry = |place: usize| match nonzero[place / 8] >> (place % 8) & 1 {
            0 => 0.0,
            _ => values.next().unwrap_or_default(),
        };
        Ok((0..height).map(|row| (row * width..(row + 1) * width).map(&mut entry).collect()).collect())
    }
}
