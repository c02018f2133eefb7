//! The client of one bucket, container or web server, and the threads that drive its requests.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Duration;

use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use tokio::runtime::Runtime;

use super::credentials::{self, Connection};
use super::{failure, web};
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::hash::fingerprint;
use crate::settings::Reading;
use crate::source::address::{Address, Service};

/// How often and for how long a failed request is tried again, and the longest pause between two tries.
const MAX_RETRIES: usize = 8;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(3);
/// The threads that drive a bucket's requests.
const NETWORK_THREADS: usize = 2;

pub struct Bucket {
    service: Service,
    /// Its address in messages, and however it was spelled.
    root: String,
    root_identity: String,
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Runtime,
    secrets: Vec<String>,
}

fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: MAX_BACKOFF, ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT }
}

/// The bucket at `root`. A client is slow to build, and is shared for as long as anything uses it.
fn shared(root: &str, may_ask_instance: bool, connect: impl FnOnce() -> Result<Bucket>) -> Result<Arc<Bucket>> {
    static OPEN: LazyLock<Mutex<HashMap<u128, Weak<Bucket>>>> = LazyLock::new(Mutex::default);
    let settings = fingerprint(&(root, may_ask_instance, Vec::from_iter(std::env::vars_os())));
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let bucket = match open.get(&settings).and_then(Weak::upgrade) {
        Some(bucket) => bucket,
        None => Arc::new(connect()?),
    };
    open.insert(settings, Arc::downgrade(&bucket));
    Ok(bucket)
}

impl Bucket {
    /// The bucket of an address in an object store, and the key in it.
    pub(super) fn of<'a>(address: &'a str, reading: &Reading) -> Result<(Arc<Self>, &'a str)> {
        let address = Address::parse(address)?;
        let client_of = match address.service {
            Service::S3 => credentials::s3,
            Service::Google => credentials::google,
            _ => credentials::azure,
        };
        let connect = || {
            let client = client_of(&address, retries(), reading.instance_credentials)?;
            Self::new(address.service, address.root(), address.root_identity(), client)
        };
        Ok((shared(&address.root(), reading.instance_credentials, connect)?, address.key))
    }

    pub(super) fn of_web(server: &str) -> Result<Arc<Self>> {
        shared(server, false, || Self::new(Service::Web, server.into(), server.into(), web::client(server, retries())))
    }

    fn new(service: Service, root: String, root_identity: String, client: Connection) -> Result<Self> {
        let Connection { store, secrets } = client;
        let store = store.map_err(|error| {
            let cause = failure::cause_in(&error.to_string(), &secrets);
            Error::new(ErrorKind::Io, format!("the store's settings cannot be used ({cause}); check the environment"))
        })?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(NETWORK_THREADS).enable_all().build()?;
        Ok(Self { service, root, root_identity, store, runtime, secrets })
    }

    pub fn address(&self, key: &str) -> String {
        format!("{}/{key}", self.root)
    }

    pub(super) fn identity(&self, key: &str) -> String {
        format!("{}/{key}", self.root_identity)
    }

    /// What may be shown of `text`, which reports that one of its requests failed.
    #[cfg(feature = "delta")]
    pub fn without_secrets(&self, text: &str) -> String {
        failure::cause_in(text, &self.secrets)
    }

    /// Waits for a request.
    pub(super) fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.runtime.block_on(request).map_err(|error| failure::explain(&error, self.service, &self.secrets))
    }
}

pub(super) fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::input(format!("not a valid key: {error}")))
}
