//! Objects in S3: the client, ranged reads that name the ETag, and uploads that appear whole.

mod list;

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{BackoffConfig, GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Runtime;

pub use self::list::{find_one, list};
pub use super::blob::is_s3_address as is_address;
use super::blob::{Destination, REQUEST, changed};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::settings::Reading;

/// The requests that one unit has in flight.
const CONCURRENCY: usize = 8;
/// An upload's first parts. They grow, as there may be only 10,000.
const PART: usize = 8 << 20;

pub struct Bucket {
    name: String,
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Runtime,
    secrets: Vec<String>,
}

impl Bucket {
    /// The bucket of `address`, and the key in it.
    fn of<'a>(address: &'a str, reading: &Reading) -> Result<(Arc<Self>, &'a str)> {
        // A client is slow to build, and is shared for as long as anything uses it.
        static OPEN: LazyLock<Mutex<HashMap<u128, std::sync::Weak<Bucket>>>> = LazyLock::new(Mutex::default);
        let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(Error::input("this names no bucket; write s3://BUCKET/KEY"));
        }
        let settings = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_"));
        let client = fingerprint(&(name, reading.instance_credentials, Vec::from_iter(settings)));
        let mut open = OPEN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let bucket =
            open.get(&client).and_then(std::sync::Weak::upgrade).map_or_else(|| Self::connect(name, reading), Ok)?;
        open.insert(client, Arc::downgrade(&bucket));
        Ok((bucket, key))
    }

    fn connect(name: &str, reading: &Reading) -> Result<Arc<Self>> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(3), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 8, retry_timeout: Duration::from_secs(60) };
        let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
        let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
        let has = |keys: &[Key]| keys.iter().all(|&key| value(key).is_some());
        // Without one of these, `object_store` would ask the instance metadata service.
        let has_credentials =
            has(&[Key::AccessKeyId, Key::SecretAccessKey]) || has(&[Key::WebIdentityTokenFile, Key::RoleArn]);
        let is_anonymous = value(Key::SkipSignature).is_some_and(|value| value == "true");
        if !(has_credentials || is_anonymous || reading.instance_credentials) {
            let message = "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                AWS_SKIP_SIGNATURE=true for a public bucket, or give --instance-credentials";
            return Err(Error::new(ErrorKind::Io, message));
        }
        let secrets = [Key::AccessKeyId, Key::SecretAccessKey, Key::Token].into_iter().filter_map(value).collect();
        let is_plain =
            value(Key::S3Endpoint).or(value(Key::Endpoint)).is_some_and(|endpoint| endpoint.starts_with("http://"));
        let store = builder.with_allow_http(is_plain).build().map_err(|error| Error::new(ErrorKind::Io, error))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Arc::new(Self { name: name.to_owned(), store: Arc::new(store), runtime, secrets }))
    }

    pub fn address(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// A server's complaint may quote the keys, so only its code is passed on.
    pub fn without_secrets(&self, text: &str) -> String {
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let cause = code.unwrap_or_else(|| text.split('<').next().unwrap_or_default());
        self.secrets.iter().fold(cause.to_owned(), |cause, secret| cause.replace(secret, "***"))
    }

    /// Waits for a request.
    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(request).map_err(|error| {
            let text = error.to_string();
            let cause = self.without_secrets(&text);
            let remedy = match error {
                object_store::Error::Precondition { .. } => return changed(),
                _ if text.contains("404 Not Found") => "check the bucket and the key",
                _ if text.contains("403 Forbidden") || text.contains("401 Unauthorized") => {
                    "check the AWS_* credentials"
                }
                _ => "check AWS_ENDPOINT_URL and AWS_REGION, or try again later",
            };
            Error::new(ErrorKind::Io, format!("S3 failed ({}); {remedy}", cause.trim()))
        })
    }
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::input(format!("not a valid key: {error}")))
}

#[derive(Clone)]
pub struct Object(Arc<Bucket>, Arc<ObjectMeta>);

impl Object {
    pub fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let get = async |range: Range<u64>| {
            // A long range is fetched in parts, each with a time limit of its own.
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            for start in range.clone().step_by(REQUEST as usize) {
                let part = Some((start..range.end.min(start + REQUEST)).into());
                let options = GetOptions { if_match: self.1.e_tag.clone(), range: part, ..GetOptions::default() };
                let mut body = self.0.store.get_opts(&self.1.location, options).await?.into_stream();
                while let Some(piece) = body.try_next().await? {
                    bytes.extend_from_slice(&piece);
                }
            }
            Ok(Bytes::from(bytes))
        };
        let fetched: Vec<Bytes> =
            self.0.wait(stream::iter(ranges.to_vec()).map(get).buffered(CONCURRENCY).try_collect())?;
        if fetched.iter().zip(ranges).any(|(bytes, range)| bytes.len() as u64 != range.end - range.start) {
            return Err(changed());
        }
        Ok(fetched)
    }
}

struct Upload {
    bucket: Arc<Bucket>,
    path: Path,
    buffer: Vec<u8>,
    parts: Option<Box<dyn MultipartUpload>>,
    sent: usize,
}

pub fn create(address: &str, reading: &Reading) -> Result<Box<dyn Destination>> {
    let (bucket, key) = Bucket::of(address, reading)?;
    if key.is_empty() || key.ends_with('/') {
        return Err(Error::new(ErrorKind::Io, "this is a prefix; name an object to write"));
    }
    Ok(Box::new(Upload { path: path(key)?, bucket, buffer: Vec::new(), parts: None, sent: 0 }))
}

impl Upload {
    fn send_part(&mut self) -> Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.bucket.wait(self.bucket.store.put_multipart(&self.path))?),
        };
        self.sent += 1;
        self.bucket.wait(parts.put_part(std::mem::take(&mut self.buffer).into()))
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let size = PART * (1 + self.sent / 1000);
        if self.buffer.len() == size {
            self.send_part()?;
        }
        self.buffer.write(&bytes[..bytes.len().min(size - self.buffer.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Destination for Upload {
    fn commit(mut self: Box<Self>) -> Result<()> {
        if self.parts.is_none() {
            let bytes = std::mem::take(&mut self.buffer);
            return self.bucket.wait(self.bucket.store.put(&self.path, bytes.into())).map(drop);
        }
        self.send_part()?;
        self.parts.iter_mut().try_for_each(|parts| self.bucket.wait(parts.complete()).map(drop))?;
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = &mut self.parts {
            self.bucket.wait(parts.abort()).ok();
        }
    }
}
