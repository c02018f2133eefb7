//! A failed request as a message. A server's complaint may quote keys and addresses, so only its code is passed on.

use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::secrets::without_secrets;
use crate::source::address::Service;
use crate::source::blob::changed;

/// How `object_store` says that a server answered a request for a range with the whole object.
const IGNORED_RANGE: [&str; 2] = ["Range request not supported", "non-partial response"];

/// The status of the response that `text` reports, such as `404 Not Found`.
fn status_in(text: &str) -> Option<&str> {
    text.split_once("status code: ")?.1.split(':').next()
}

/// What may be shown of `text`, which reports a failure.
pub fn cause_in(text: &str, secrets: &[String]) -> String {
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    let mut cause = code.or(status_in(text)).unwrap_or_else(|| text.split('<').next().unwrap_or_default()).to_owned();
    for secret in secrets {
        cause = cause.replace(secret, "***");
    }
    Vec::from_iter(cause.split_whitespace().map(without_secrets)).join(" ")
}

/// The text of `error`, with its first cause. That alone tells a bad certificate from a closed port.
fn with_first_cause(error: &object_store::Error) -> String {
    let text = error.to_string();
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let first = causes.last().map(ToString::to_string).unwrap_or_default();
    if text.contains(&first) { text } else { format!("{text}: {first}") }
}

pub fn explain(error: &object_store::Error, service: Service, secrets: &[String]) -> Error {
    let (name, place, credentials, settings) = match service {
        Service::S3 => ("S3", "the bucket and the key", "the AWS_* credentials", "AWS_ENDPOINT_URL and AWS_REGION"),
        Service::Google => {
            ("Google Cloud Storage", "the bucket and the key", "the GOOGLE_* credentials", "the network")
        }
        Service::Azure => {
            ("Azure Storage", "the container and the key", "the AZURE_* credentials", "the account's name")
        }
        Service::Web => ("the request", "the address", "the address's password or signature", "the address"),
    };
    let text = with_first_cause(error);
    let remedy = match status_in(&text).and_then(|status| status.get(..3)) {
        Some("412") => return changed(),
        Some("416") => return Error::input("the file is empty, or was cut during the run; restore it"),
        Some("404") => format!("check {place}"),
        Some("401" | "403") => format!("check {credentials}"),
        None if IGNORED_RANGE.iter().any(|words| text.contains(words)) => {
            let message = "the server ignores requests for a range of bytes; download the file, or pipe it to stdin";
            return Error::new(ErrorKind::Io, message);
        }
        _ => format!("check {settings}, or try again later"),
    };
    Error::new(ErrorKind::Io, format!("{name} failed ({}); {remedy}", cause_in(&text, secrets)))
}
