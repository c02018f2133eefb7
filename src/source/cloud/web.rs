//! Files behind `https://` addresses. A web server lists nothing, so an address is one file.
//!
//! `object_store` is told only the server. The rest of an address, which may be signed, travels with each request, and is
//! put in place as that is sent. It is then sent exactly as it was written, and none of the library's errors can quote it.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::percent_decode_str;
use url::Url;

use super::credentials::Connection;
use crate::runtime::error::{Error, Result};
use crate::runtime::hash::fingerprint;

/// The parameters that sign an address for Amazon, Google and Azure, in lower case. They do not say which file it is.
const SIGNING_PREFIXES: [&str; 2] = ["x-amz-", "x-goog-"];
const SIGNING_NAMES: [&str; 18] = [
    "awsaccesskeyid",
    "googleaccessid",
    "expires",
    "signature",
    "policy",
    "key-pair-id",
    "sig",
    "se",
    "st",
    "sp",
    "spr",
    "sr",
    "sv",
    "ske",
    "skoid",
    "skt",
    "sktid",
    "skv",
];

/// A whole address, with its secrets.
#[derive(Clone)]
pub struct Link(Url);

impl Link {
    pub fn parse(address: &str) -> Result<Self> {
        Url::parse(address).map(Self).map_err(|error| Error::input(format!("not a valid address: {error}")))
    }

    pub fn server(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// The file, whoever signed its address and when. Any other query may choose the file, and counts by its hash.
    pub fn identity(&self) -> String {
        let is_signing = |name: &str| {
            SIGNING_NAMES.contains(&name) || SIGNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        let choosing = Vec::from_iter(self.0.query_pairs().filter(|(name, _)| !is_signing(&name.to_lowercase())));
        format!("{}{} {:x}", self.server(), self.0.path(), fingerprint(&choosing))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    fn direct(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        fn invalid(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
            HttpError::new(HttpErrorKind::InvalidRequest, error)
        }
        let path_and_query = &self.0[url::Position::BeforePath..url::Position::AfterQuery];
        *request.uri_mut() = format!("{}{path_and_query}", self.server()).parse().map_err(invalid)?;
        if !self.0.username().is_empty() || self.0.password().is_some() {
            let user = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
            let value = format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&user))));
            request.headers_mut().insert("authorization", value.parse().map_err(invalid)?);
        }
        Ok(())
    }
}

pub fn client(server: &str, retry: RetryConfig) -> Connection {
    Connection::new(
        HttpBuilder::new().with_url(server).with_retry(retry).with_http_connector(Connector).build(),
        Vec::new(),
    )
}

/// Makes the usual client, which sends each request to its [`Link`].
#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Following(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Following(HttpClient);

#[async_trait]
impl HttpService for Following {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(link) = request.extensions_mut().remove::<Link>() {
            link.direct(&mut request)?;
        }
        self.0.execute(request).await
    }
}
