//! A request as bytes: the head of the scan that it asks for, and what else it takes to read the rows.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use super::head::ScanHead;
use crate::moments::{Moments, Precision};
use crate::runtime::error::{Error, Result};
use crate::scan::{Request, Wanted};
use crate::settings::{Reading, ReadingSettings, Rename};

const FORMAT: Envelope = Envelope { magic: b"\x89RSASKS\n", version: 3 };

#[derive(Serialize, Deserialize)]
struct StoredRequest {
    head: ScanHead,
    /// Each column's name in the files, and the name that it is read as.
    renames: Vec<(String, String)>,
    target_file: Option<PathBuf>,
    instance_credentials: bool,
    max_levels: usize,
}

fn no_moments(is_precise: bool) -> Precision {
    if is_precise { Precision::Precise(Moments::default()) } else { Precision::Plain(Moments::default()) }
}

impl Request {
    /// Its bytes, for another process or machine.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Wanted::Moments { is_precise, .. } = self.wanted else {
            return Err(Error::options("only a request for moments can be sent to another machine"));
        };
        let stored = StoredRequest {
            head: ScanHead::of(&self.scan_of(no_moments(is_precise), Vec::new())),
            renames: self.reading.rename.iter().map(|rename| (rename.old.clone(), rename.new.clone())).collect(),
            target_file: self.reading.target_file.clone(),
            instance_credentials: self.reading.instance_credentials,
            max_levels: self.max_levels,
        };
        FORMAT.seal(&serde_json::to_string(&stored).map_err(Error::input)?)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let text: String = FORMAT.open(bytes)?.take()?;
        let stored: StoredRequest = serde_json::from_str(&text).map_err(Error::damaged)?;
        let moments = no_moments(stored.head.is_precise);
        let scan = stored.head.restored(|_| Ok(moments))?;
        let ReadingSettings { delimiter, encoding, decimal, date_order, na_values } =
            scan.choice.recipe.pass.reading.clone();
        let reading = Reading {
            delimiter,
            encoding,
            decimal,
            date_order,
            na_values,
            rename: stored.renames.into_iter().map(|(old, new)| Rename { old, new }).collect(),
            target_file: stored.target_file,
            instance_credentials: stored.instance_credentials,
        };
        Ok(Self::like(&scan, reading, stored.max_levels))
    }
}
