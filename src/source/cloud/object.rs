//! Ranged reads of one object. Each is held to the version that was found, so that a changed object is noticed.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta};

use super::bucket::Bucket;
use super::web::Link;
use crate::runtime::error::Result;
use crate::source::blob::changed;
use crate::source::blob::ranges::REQUEST;

/// The requests that one unit has in flight.
const CONCURRENCY: usize = 8;

#[derive(Clone)]
pub struct Object {
    pub(super) bucket: Arc<Bucket>,
    pub(super) metadata: Arc<ObjectMeta>,
    /// Its address, if it is on the web.
    pub(super) link: Option<Arc<Link>>,
}

fn request_for(range: Range<u64>, link: Option<&Link>) -> GetOptions {
    let mut options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
    if let Some(link) = link {
        options.extensions.insert(link.clone());
    }
    options
}

/// Azure quotes an ETag in a response, but not in a listing.
fn is_same_version(a: &ObjectMeta, b: &ObjectMeta) -> bool {
    let is_same = match (&a.e_tag, &b.e_tag) {
        (Some(a), Some(b)) => a.trim_matches('"') == b.trim_matches('"'),
        _ => a.last_modified.timestamp() == b.last_modified.timestamp(),
    };
    is_same && a.size == b.size
}

impl Object {
    /// The file at `link`. Its first byte is asked for, as an address that is signed for GET refuses HEAD.
    pub(super) fn on_web(link: Link) -> Result<Self> {
        let bucket = Bucket::of_web(&link.server())?;
        let first = bucket.wait(bucket.store.get_opts(&Path::default(), request_for(0..1, Some(&link))))?;
        Ok(Self { bucket, metadata: Arc::new(first.meta), link: Some(Arc::new(link)) })
    }

    /// Its address with its secrets, if it has any.
    pub fn whole_address(&self) -> Option<&str> {
        self.link.as_deref().map(Link::as_str)
    }

    /// Changes whenever its contents do. If the server gives no way to tell, it is new in every run.
    pub(super) fn stamp(&self) -> String {
        let ObjectMeta { size, e_tag, last_modified, .. } = &*self.metadata;
        match e_tag {
            Some(e_tag) => format!("{size} {e_tag}"),
            None if last_modified.timestamp() != 0 => format!("{size} {}", last_modified.to_rfc3339()),
            None => format!("{size} {:?}", std::time::SystemTime::now()),
        }
    }

    /// The bytes in `range`. Some are lacking if the object has changed.
    async fn get(&self, range: Range<u64>) -> object_store::Result<Bytes> {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        // A long range is fetched in parts, each with a time limit of its own.
        for start in range.clone().step_by(REQUEST as usize) {
            let mut options = request_for(start..range.end.min(start + REQUEST), self.link.as_deref());
            // A weak ETag matches nothing. That, and a server that ignores the condition, are left to the comparison.
            options.if_match = self.metadata.e_tag.clone().filter(|e_tag| !e_tag.starts_with("W/"));
            let response = self.bucket.store.get_opts(&self.metadata.location, options).await?;
            if !is_same_version(&response.meta, &self.metadata) {
                break;
            }
            let mut body = response.into_stream();
            while let Some(piece) = body.try_next().await? {
                bytes.extend_from_slice(&piece);
            }
        }
        Ok(bytes.into())
    }

    pub fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let requests = stream::iter(ranges.to_vec()).map(|range| self.get(range));
        let fetched: Vec<Bytes> = self.bucket.wait(requests.buffered(CONCURRENCY).try_collect())?;
        if fetched.iter().zip(ranges).any(|(bytes, range)| bytes.len() as u64 != range.end - range.start) {
            return Err(changed());
        }
        Ok(fetched)
    }
}
