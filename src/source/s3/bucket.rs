//! The client of one bucket: its credentials, its retries, and its errors without secrets.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use tokio::runtime::Runtime;

use super::odd_keys::Connector;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::settings::Reading;
use crate::source::blob::changed;

/// How often and for how long a failed request is tried again, and the longest pause between two tries.
const MAX_RETRIES: usize = 8;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(3);
/// The threads that drive a bucket's requests.
const NETWORK_THREADS: usize = 2;

pub struct Bucket {
    name: String,
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Runtime,
    secrets: Vec<String>,
}

impl Bucket {
    /// The bucket of `address`, and the key in it.
    pub(super) fn of<'a>(address: &'a str, reading: &Reading) -> Result<(Arc<Self>, &'a str)> {
        // A client is slow to build, and is shared for as long as anything uses it.
        static OPEN: LazyLock<Mutex<HashMap<u128, Weak<Bucket>>>> = LazyLock::new(Mutex::default);
        let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            return Err(Error::input("this names no bucket; write s3://BUCKET/KEY"));
        }
        let settings = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_"));
        let client = fingerprint(&(name, reading.instance_credentials, Vec::from_iter(settings)));
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let bucket = match open.get(&client).and_then(Weak::upgrade) {
            Some(bucket) => bucket,
            None => Self::connect(name, reading)?,
        };
        open.insert(client, Arc::downgrade(&bucket));
        Ok((bucket, key))
    }

    fn connect(name: &str, reading: &Reading) -> Result<Arc<Self>> {
        let backoff = BackoffConfig { max_backoff: MAX_BACKOFF, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT };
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
        let endpoint = value(Key::S3Endpoint).or(value(Key::Endpoint));
        let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        let builder = builder.with_allow_http(is_plain).with_http_connector(Connector);
        let store = builder.build().map_err(|error| Error::new(ErrorKind::Io, error))?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(NETWORK_THREADS).enable_all().build()?;
        Ok(Arc::new(Self { name: name.to_owned(), store: Arc::new(store), runtime, secrets }))
    }

    pub fn address(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    /// A server's complaint may quote the keys, so only its code is passed on.
    pub fn without_secrets(&self, text: &str) -> String {
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let cause = code.unwrap_or_else(|| text.split('<').next().unwrap_or_default());
        let mut cause = cause.to_owned();
        for secret in &self.secrets {
            cause = cause.replace(secret, "***");
        }
        cause
    }

    /// Waits for a request.
    pub(super) fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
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

pub(super) fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::input(format!("not a valid key: {error}")))
}
