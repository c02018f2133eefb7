//! Makes the client of each store from the environment.
//!
//! Where it finds no credentials, `object_store` asks the machine's metadata service, in every store. So each function
//! here fails before that, unless the user has allowed it.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ObjectStore, RetryConfig};

use super::odd_keys::Connector;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::source::address::Address;

/// Where `gcloud auth application-default login` keeps its result, in the home folder.
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

/// A client, or why the settings make none, and the values that no message may show.
pub struct Connection {
    pub store: object_store::Result<Arc<dyn ObjectStore>>,
    pub secrets: Vec<String>,
}

impl Connection {
    pub fn new(store: object_store::Result<impl ObjectStore>, secrets: Vec<String>) -> Self {
        Self { store: store.map(|store| Arc::new(store) as Arc<dyn ObjectStore>), secrets }
    }
}

fn no_credentials(store: &str, variables: &str, prefix: &str) -> Error {
    let message = format!(
        "there are no {store} credentials; set {variables}, or {prefix}_SKIP_SIGNATURE=true for a public bucket, \
        or give --instance-credentials"
    );
    Error::new(ErrorKind::Io, message)
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value == "true")
}

fn is_plain_http(endpoint: Option<String>) -> bool {
    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"))
}

pub fn s3(address: &Address, retry: RetryConfig, may_ask_instance: bool) -> Result<Connection> {
    use AmazonS3ConfigKey::*;
    let builder = AmazonS3Builder::from_env().with_bucket_name(address.bucket).with_retry(retry);
    let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    let has = |keys: [_; 2]| keys.into_iter().all(|key| value(key).is_some());
    let has_credentials = has([AccessKeyId, SecretAccessKey]) || has([WebIdentityTokenFile, RoleArn]);
    if !(has_credentials || is_true(value(SkipSignature)) || may_ask_instance) {
        return Err(no_credentials("S3", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS"));
    }
    let secrets = [AccessKeyId, SecretAccessKey, Token].into_iter().filter_map(value).collect();
    let allows_http = is_plain_http(value(S3Endpoint).or(value(Endpoint)));
    Ok(Connection::new(builder.with_allow_http(allows_http).with_http_connector(Connector).build(), secrets))
}

pub fn google(address: &Address, retry: RetryConfig, may_ask_instance: bool) -> Result<Connection> {
    use GoogleConfigKey::*;
    let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(address.bucket).with_retry(retry);
    let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    // The two paths count too, as a key is often put where its path belongs.
    let keys = [BearerToken, ServiceAccountKey, ServiceAccount, ApplicationCredentials];
    let secrets = Vec::from_iter(keys.into_iter().filter_map(value));
    let login = std::env::var_os("HOME").map(|home| PathBuf::from(home).join(GCLOUD_LOGIN));
    let builder = if !secrets.is_empty() || is_true(value(SkipSignature)) || may_ask_instance {
        builder
    } else if let Some(login) = login.filter(|login| login.exists()) {
        builder.with_application_credentials(login.to_string_lossy())
    } else {
        return Err(no_credentials("Google Cloud", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE"));
    };
    Ok(Connection::new(builder.with_http_connector(Connector).build(), secrets))
}

/// The type of the first credentials that are set, in `object_store`'s order and by its names. Once it is told a type, it
/// tries no other.
fn azure_credential_type(value: impl Fn(AzureConfigKey) -> Option<String>) -> Option<String> {
    use AzureConfigKey::*;
    if let Some(chosen) = value(CredentialType).filter(|chosen| chosen != "auto") {
        return (chosen != "managed_identity").then_some(chosen);
    }
    let has = |keys: &[_]| keys.iter().all(|&key| value(key).is_some());
    let types = [
        ("bearer_token", has(&[Token])),
        ("access_key", has(&[AccessKey])),
        ("workload_identity", has(&[ClientId, AuthorityId, FederatedTokenFile])),
        ("client_secret", has(&[ClientId, AuthorityId, ClientSecret])),
        ("sas_token", has(&[SasKey])),
        ("azure_cli", is_true(value(UseAzureCli))),
    ];
    types.into_iter().find(|(_, is_set)| *is_set).map(|(name, _)| name.to_owned())
}

pub fn azure(address: &Address, retry: RetryConfig, may_ask_instance: bool) -> Result<Connection> {
    use AzureConfigKey::*;
    let builder = MicrosoftAzureBuilder::from_env().with_url(address.root()).with_retry(retry);
    let value = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    let keys = [AccessKey, Token, ClientSecret, SasKey, FabricSessionToken, EncryptionKey];
    let secrets = keys.into_iter().filter_map(value).collect();
    let allows_http = is_plain_http(value(Endpoint));
    let is_emulator = is_true(value(UseEmulator));
    if !address.names_account() && value(AccountName).is_none() && !is_emulator {
        let message = "the Azure account is not known; set AZURE_STORAGE_ACCOUNT_NAME, \
            or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY";
        return Err(Error::new(ErrorKind::Io, message));
    }
    let builder = if is_emulator || is_true(value(SkipSignature)) || may_ask_instance {
        builder
    } else if let Some(credential_type) = azure_credential_type(value) {
        builder.with_credential_type(credential_type)
    } else {
        return Err(no_credentials("Azure", "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN", "AZURE"));
    };
    Ok(Connection::new(builder.with_allow_http(allows_http).with_http_connector(Connector).build(), secrets))
}
