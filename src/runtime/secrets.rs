//! Addresses as they may be shown and stored: without a user's name and password, and without a signature.

/// How the schemes of object stores start. Any other address is treated as one on the web.
const STORES: [&str; 5] = ["s3", "gs", "gcs", "az", "abfs"];
/// The names of the parameters that hold a signature in S3, Google Cloud Storage and Azure, in lower case.
const SIGNATURES: [&str; 2] = ["sig=", "signature="];

/// Where the user's name and password end in `rest`, which follows a scheme's `://`.
fn end_of_user(rest: &str, is_web: bool) -> Option<usize> {
    let authority = rest.split('/').next().unwrap_or_default();
    match (authority.rsplit_once('@'), authority.rsplit_once(':')) {
        // In a store, a name alone is Azure's container.
        (Some((user, _)), _) => (is_web || user.contains(':')).then_some(user.len() + 1),
        // What follows the colon is no port, so it is a password with a slash in it.
        (None, Some((_, port))) if port.parse::<u16>().is_err() => rest.rfind('@').map(|at| at + 1),
        _ => None,
    }
}

/// `name` without what may be secret, if it is an address. In a store, a `?` is a part of a key or of a glob, unless a
/// signature follows it.
pub fn without_secrets(name: &str) -> String {
    let Some((scheme, rest)) = name.split_once("://") else { return name.to_owned() };
    let is_web = !STORES.iter().any(|store| scheme.starts_with(store));
    let rest = &rest[end_of_user(rest, is_web).unwrap_or(0)..];
    let is_signed = |query: &str| SIGNATURES.iter().any(|name| query.to_ascii_lowercase().contains(name));
    let shown = match rest.split_once(if is_web { &['?', '#'][..] } else { &['?'] }) {
        Some((path, query)) if is_web || is_signed(query) => path,
        _ => rest,
    };
    format!("{scheme}://{shown}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_are_taken_out() {
        for (name, shown) in [
            ("https://me:pw@host:8443/a@b.csv?token=1#x", "https://host:8443/a@b.csv"),
            ("https://token@host/a.csv", "https://host/a.csv"),
            ("postgres://host/shop?password=1", "postgres://host/shop"),
            ("s3://key:se/cret@bucket/a.csv", "s3://bucket/a.csv"),
            ("az://box/a.csv?sv=1&sig=abc", "az://box/a.csv"),
            ("s3://bucket/a.csv?X-Amz-Signature=abc", "s3://bucket/a.csv"),
        ] {
            assert_eq!(without_secrets(name), shown);
        }
        for name in ["a?b@c.csv", "s3://bucket/k?/t=1:2@3.csv", "abfss://box@account.dfs.core.windows.net/a.csv"] {
            assert_eq!(without_secrets(name), name);
        }
    }
}
