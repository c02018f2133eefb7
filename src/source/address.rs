//! What the spelling of a path tells.

/// Whether `path` is a glob.
pub(super) fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Whether `path` is in S3. Hadoop and Spark spell its scheme `s3a` or `s3n`.
pub fn is_s3_address(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| ["s3", "s3a", "s3n"].contains(&scheme))
}
