//! Ranged reads of one object. Each names the ETag, so that a changed object is noticed.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta};

use super::bucket::Bucket;
use crate::runtime::error::Result;
use crate::source::blob::changed;
use crate::source::blob::ranges::REQUEST;

/// The requests that one unit has in flight.
const CONCURRENCY: usize = 8;

#[derive(Clone)]
pub struct Object {
    pub(super) bucket: Arc<Bucket>,
    pub(super) metadata: Arc<ObjectMeta>,
}

impl Object {
    pub fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let get = async |range: Range<u64>| {
            // A long range is fetched in parts, each with a time limit of its own.
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            for start in range.clone().step_by(REQUEST as usize) {
                let part = Some((start..range.end.min(start + REQUEST)).into());
                let options =
                    GetOptions { if_match: self.metadata.e_tag.clone(), range: part, ..GetOptions::default() };
                let mut body = self.bucket.store.get_opts(&self.metadata.location, options).await?.into_stream();
                while let Some(piece) = body.try_next().await? {
                    bytes.extend_from_slice(&piece);
                }
            }
            Ok(Bytes::from(bytes))
        };
        let fetched: Vec<Bytes> =
            self.bucket.wait(stream::iter(ranges.to_vec()).map(get).buffered(CONCURRENCY).try_collect())?;
        if fetched.iter().zip(ranges).any(|(bytes, range)| bytes.len() as u64 != range.end - range.start) {
            return Err(changed());
        }
        Ok(fetched)
    }
}
