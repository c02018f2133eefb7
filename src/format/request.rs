//! Requests and their results as bytes. A request is the head of a scan of its rows, what else it takes to read them, and
//! what is wanted of them. Unlike a stored file, it is only for another process of the same release.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::entry::with_moments;
use super::envelope::{Body, Envelope};
use super::head::ScanHead;
use super::scan::take_moments;
use crate::kernel::Real;
use crate::moments::{Moments, Precision};
use crate::runtime::budget::Budget;
use crate::runtime::error::{Error, Result};
use crate::scan::{Partial, Request, Scan};
use crate::settings::{KeyColumn, Loss, PassSettings, Reading, Rename};
use crate::terms::{Recipe, SampleSize};

const REQUEST: Envelope = Envelope { magic: b"\x89RSASKS\n", version: 3 };
const MOMENTS: Envelope = Envelope { magic: b"\x89RSSUMS\n", version: 3 };
const MEASURES: Envelope = Envelope { magic: b"\x89RSNUMS\n", version: 3 };
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The head of a scan, with the settings of a pass that no stored one has.
#[derive(Serialize, Deserialize)]
struct SentHead {
    head: ScanHead,
    loss: Loss,
    classes: Vec<String>,
    clusters: Vec<KeyColumn>,
    is_single: bool,
}

impl SentHead {
    fn of(scan: &Scan) -> Self {
        let PassSettings { loss, classes, clusters, is_single, .. } = scan.choice.recipe.pass.clone();
        Self { head: ScanHead::of(scan), loss, classes, clusters, is_single }
    }

    fn received(self) -> ScanHead {
        let Self { head, loss, classes, clusters, is_single } = self;
        ScanHead { pass: PassSettings { loss, classes, clusters, is_single, ..head.pass }, ..head }
    }
}

#[derive(Serialize, Deserialize)]
struct SentRequest {
    head: SentHead,
    /// Each column's name in the files, and the name that it is read as.
    renames: Vec<(String, String)>,
    target_file: Option<PathBuf>,
    instance_credentials: bool,
    max_levels: usize,
    sample: Option<SampleSize>,
}

impl Request {
    /// Its bytes, for another process or machine.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let sent = SentRequest {
            head: SentHead::of(&self.scan_of(Precision::Plain(Moments::default()), Vec::new())),
            renames: self.reading.rename.iter().map(|rename| (rename.old.clone(), rename.new.clone())).collect(),
            target_file: self.reading.target_file.clone(),
            instance_credentials: self.reading.instance_credentials,
            max_levels: self.max_levels,
            sample: self.sample,
        };
        REQUEST.seal(&(RELEASE, serde_json::to_string(&sent).map_err(Error::input)?, &self.wanted, &self.working))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut body = REQUEST.open(bytes)?;
        let release: String = body.take()?;
        if release != RELEASE {
            return Err(Error::input(format!(
                "this request comes from ridge-stream {release}, and this is {RELEASE}; install one release on every machine"
            )));
        }
        let sent: SentRequest = serde_json::from_str(&body.take::<String>()?).map_err(Error::damaged)?;
        let scan = sent.head.received().restored(|_| Ok(Precision::Plain(Moments::default())))?;
        let reading = Reading {
            rename: sent.renames.into_iter().map(|(old, new)| Rename { old, new }).collect(),
            target_file: sent.target_file,
            instance_credentials: sent.instance_credentials,
            ..scan.choice.recipe.pass.reading.clone()
        };
        let (wanted, working) = (body.take()?, body.take()?);
        Ok(Self { wanted, working, sample: sent.sample, ..Self::like(&scan, reading, sent.max_levels) })
    }
}

fn sealed<R: Real>(scan: &Scan, moments: &Moments<R>) -> Result<Vec<u8>> {
    let head = serde_json::to_string(&SentHead::of(scan)).map_err(Error::input)?;
    MOMENTS.seal(&with_moments((head, &moments.losses), moments)?)
}

fn opened<R: Real>(body: &mut Body, recipe: &Recipe) -> Result<Moments<R>> {
    let losses = body.take()?;
    let mut moments = take_moments(body, recipe, Budget::new(None))?;
    moments.losses = losses;
    Ok(moments)
}

impl Partial {
    /// Its bytes, for the process that merges it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::Moments(scan @ Scan { moments: Precision::Plain(moments), .. }) => sealed(scan, moments),
            Self::Moments(scan @ Scan { moments: Precision::Precise(moments), .. }) => sealed(scan, moments),
            Self::Measures(numbers) => MEASURES.seal(numbers),
        }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(MEASURES.magic) {
            return MEASURES.open(bytes)?.take().map(Self::Measures);
        }
        let body = &mut MOMENTS.open(bytes)?;
        let head = body.take_json::<SentHead>()?.received();
        let scan = match head.is_precise {
            true => head.restored(|recipe| opened(body, recipe).map(Precision::Precise)),
            false => head.restored(|recipe| opened(body, recipe).map(Precision::Plain)),
        };
        scan.map(Self::Moments)
    }
}
