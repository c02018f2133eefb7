//! What the spelling of a path tells.

use crate::runtime::error::{Error, Result};
use crate::runtime::secrets::without_secrets;

/// Whether `path` is a glob.
pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// What serves an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    S3,
    Google,
    Azure,
    Web,
}

impl Service {
    /// The service of `path`, if that is an address. Hadoop, Spark and fsspec have schemes of their own.
    pub fn of(path: &str) -> Option<Self> {
        match path.split_once("://")?.0 {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "gs" | "gcs" => Some(Self::Google),
            "az" | "abfs" | "abfss" => Some(Self::Azure),
            "https" => Some(Self::Web),
            _ => None,
        }
    }
}

/// Whether `path` is in an object store or on the web.
pub fn is_address(path: &str) -> bool {
    Service::of(path).is_some()
}

/// An address in an object store, taken apart.
pub struct Address<'a> {
    pub service: Service,
    /// A bucket or a container.
    pub bucket: &'a str,
    /// The host of an Azure account, if the address names it.
    host: Option<&'a str>,
    pub key: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(address: &'a str) -> Result<Self> {
        let Some(service @ (Service::S3 | Service::Google | Service::Azure)) = Service::of(address) else {
            return Err(Error::options("an https:// address can only be read; write to a file, or to an object store"));
        };
        if without_secrets(address) != address {
            return Err(Error::options(
                "this address holds a key or a signature; give that in the environment instead",
            ));
        }
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (bucket, host) = match authority.split_once('@') {
            Some((container, host)) if service == Service::Azure => (container, Some(host)),
            _ => (authority, None),
        };
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        if !is_name(bucket) || !host.is_none_or(is_name) {
            return Err(Error::input(format!("this names no bucket; write {scheme}://BUCKET/KEY")));
        }
        Ok(Self { service, bucket, host, key })
    }

    #[cfg(feature = "s3")]
    pub fn names_account(&self) -> bool {
        self.host.is_some()
    }

    /// Its bucket, as messages name it.
    pub fn root(&self) -> String {
        match (self.service, self.host) {
            (Service::S3, _) => format!("s3://{}", self.bucket),
            (Service::Google, _) => format!("gs://{}", self.bucket),
            (_, None) => format!("az://{}", self.bucket),
            (_, Some(host)) => format!("abfss://{}@{host}", self.bucket),
        }
    }

    /// Its bucket, however it was spelled. A container is one only within its account.
    pub fn root_identity(&self) -> String {
        if self.service != Service::Azure {
            return self.root();
        }
        let account = match self.host {
            Some(host) => host.split('.').next().unwrap_or_default().to_owned(),
            None => std::env::var("AZURE_STORAGE_ACCOUNT_NAME").unwrap_or_default(),
        };
        format!("az://{}@{account}", self.bucket)
    }

    /// Its object, however it was spelled.
    pub fn identity(&self) -> String {
        format!("{}/{}", self.root_identity(), self.key)
    }
}
