//! Keys that `object_store` cannot hold: those with an empty part, as in `a//b`, a part that is `.` or `..`, or a
//! control character. One of them fails the whole listing that it is in. So each is given a stand-in before the listing
//! is parsed, and is an error only if it is wanted.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::PathPart;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use quick_xml::escape::{escape, unescape};

/// Starts the stand-in for a part of a key. Unicode keeps this code point for such use inside a program.
const MARK: char = '\u{fdd0}';

fn stand_in(key: &str) -> String {
    // The key of a folder ends in a slash, which is allowed.
    let key = key.strip_suffix('/').unwrap_or(key);
    let mut parts = Vec::new();
    for part in key.split('/') {
        if part.is_empty() || part.starts_with(MARK) || PathPart::parse(part).is_err() {
            parts.push(format!("{MARK}{}", utf8_percent_encode(part, NON_ALPHANUMERIC)));
        } else {
            parts.push(part.to_owned());
        }
    }
    parts.join("/")
}

/// The key in the bucket, of an object that was listed as `listed`.
pub fn true_key(listed: &str) -> String {
    let true_part = |part: &str| match part.strip_prefix(MARK) {
        Some(encoded) => percent_decode_str(encoded).decode_utf8_lossy().into_owned(),
        None => part.to_owned(),
    };
    Vec::from_iter(listed.split('/').map(true_part)).join("/")
}

/// The tags around each key of a listing, if `query` asks for one. Google's listings are as Amazon's.
fn key_tags(query: &str) -> Option<[&'static str; 2]> {
    query.split('&').find_map(|pair| match pair {
        "list-type=2" => Some(["<Key>", "</Key>"]),
        "comp=list" => Some(["<Name>", "</Name>"]),
        _ => None,
    })
}

/// The XML of a listing, with a stand-in for each odd key.
fn with_stand_ins(listing: &str, [start, end]: [&str; 2]) -> String {
    let mut result = String::with_capacity(listing.len());
    let mut rest = listing;
    while let Some((before, after)) = rest.split_once(start)
        && let Some((written, after)) = after.split_once(end)
    {
        let key = match unescape(written) {
            Ok(key) => escape(stand_in(&key)),
            Err(_) => written.into(),
        };
        result.extend([before, start, &key, end]);
        rest = after;
    }
    result + rest
}

/// Makes the usual client, with stand-ins in its listings.
#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Client(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Client(HttpClient);

#[async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let tags = request.uri().query().and_then(key_tags);
        let response = self.0.execute(request).await?;
        let (Some(tags), true) = (tags, response.status().is_success()) else { return Ok(response) };
        let (head, body) = response.into_parts();
        let listing = with_stand_ins(&String::from_utf8_lossy(&body.bytes().await?), tags);
        Ok(HttpResponse::from_parts(head, listing.into()))
    }
}
