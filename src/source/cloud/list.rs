//! The objects that a key, a prefix or a glob names. The rules are those for local files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, future};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::bucket::{Bucket, path};
use super::object::Object;
use super::odd_keys::true_key;
use super::web::Link;
use crate::runtime::error::{Error, ErrorKind, Result};
use crate::runtime::secrets::without_secrets;
use crate::settings::Reading;
use crate::source::address::{Service, is_pattern};
use crate::source::blob::{Found, Location};
use crate::source::listing::Listing;
use crate::source::tables::{self, MARKER_FOLDERS, TableFormat};
use crate::source::{clutter, delta};

/// The keys of a folder that are looked at, to see whether it marks a table.
const PROBED_KEYS: usize = 100;

fn is_refusal(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::PermissionDenied { .. }) || error.to_string().contains("403 Forbidden")
}

impl Bucket {
    fn head(&self, key: &str) -> Result<Option<ObjectMeta>> {
        let key = path(key)?;
        self.wait(async {
            match self.store.head(&key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                other => other.map(Some),
            }
        })
    }

    fn objects_under(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        self.wait(self.store.list(Some(&path(prefix)?)).try_collect())
    }

    /// The object at `key`, or else those under it. A policy that allows only `key/*` refuses to say that there is no
    /// such object, so that failure counts only if nothing is under it either.
    fn objects_at(&self, key: &str) -> Result<Vec<ObjectMeta>> {
        match self.head(key) {
            Ok(Some(object)) => Ok(vec![object]),
            Ok(None) => self.objects_under(key),
            Err(error) => self.objects_under(key).ok().filter(|objects| !objects.is_empty()).ok_or(error),
        }
    }

    /// Whether an object or a folder has exactly this key. What may not be looked at is taken not to be there.
    fn exists(&self, key: &str) -> Result<bool> {
        let Ok(key) = path(key) else { return Ok(false) };
        self.wait(async {
            match self.store.head(&key).await {
                Ok(_) => return Ok(true),
                Err(object_store::Error::NotFound { .. }) => {}
                Err(error) if is_refusal(&error) => {}
                Err(error) => return Err(error),
            }
            match self.store.list(Some(&key)).try_next().await {
                Err(error) if is_refusal(&error) => Ok(false),
                other => other.map(|first| first.is_some()),
            }
        })
    }

    /// A doubled slash in an address counts as one, as in a path on disk. Fails if a key there really has two.
    fn check_doubled_slash(&self, key: &str) -> Result<()> {
        let Some((folder, _)) = key.split_once("//").filter(|(_, rest)| !rest.is_empty()) else { return Ok(()) };
        for object in self.objects_under(folder)? {
            let found = true_key(object.location.as_ref());
            if found.starts_with(key) && object.size > 0 {
                return Err(self.odd_key(&found));
            }
        }
        Ok(())
    }

    fn odd_key(&self, key: &str) -> Error {
        let message = "a key cannot be read if it holds //, a part that is . or .., or a control character; \
            move the object to a plain key, or leave it out with a narrower prefix or a glob";
        Error::input(message).in_file(self.address(key))
    }

    /// The first objects of each folder that would mark one of `roots` as a table. A folder that may not be listed has none.
    fn markers_of<'a>(&self, roots: impl Iterator<Item = &'a str>) -> Result<Vec<ObjectMeta>> {
        let folders = roots.flat_map(|root| MARKER_FOLDERS.map(|marker| path(&format!("{root}/{marker}"))));
        let folders = folders.collect::<Result<Vec<_>>>()?;
        let probe = async |folder| match self.store.list(Some(folder)).take(PROBED_KEYS).try_collect().await {
            Err(error) if is_refusal(&error) => Ok(Vec::new()),
            other => other,
        };
        Ok(self.wait(future::try_join_all(folders.iter().map(probe)))?.concat())
    }

    fn found(self: &Arc<Self>, object: ObjectMeta) -> Found {
        let key = object.location.as_ref();
        let (name, identity) = (self.address(key), self.identity(key));
        found(Object { bucket: self.clone(), metadata: Arc::new(object), link: None }, name, identity)
    }
}

fn found(object: Object, name: String, identity: String) -> Found {
    let (size, stamp) = (object.metadata.size, object.stamp());
    Found { name, identity, location: Location::Remote(object), size, stamp, changed: None, in_table: None }
}

fn find_on_web(address: &str) -> Result<Found> {
    let link = Link::parse(address)?;
    let identity = link.identity();
    Ok(found(Object::on_web(link)?, without_secrets(address), identity))
}

/// The object with exactly this address, if there is one.
pub fn find_one(address: &str, reading: &Reading) -> Result<Option<Found>> {
    if Service::of(address) == Some(Service::Web) {
        return find_on_web(address).map(Some);
    }
    let (bucket, key) = Bucket::of(address, reading)?;
    let object = if key.is_empty() || key.ends_with('/') { None } else { bucket.head(key)? };
    Ok(object.map(|object| bucket.found(object)))
}

/// A key, a prefix or a glob, split at its slashes.
struct Wanted<'a> {
    parts: Vec<&'a str>,
    /// The parts before the first that is a pattern.
    literal: usize,
    pattern: glob::Pattern,
}

impl<'a> Wanted<'a> {
    /// As on disk, a name that exists is never a pattern.
    fn new(bucket: &Bucket, key: &'a str) -> Result<Self> {
        let parts: Vec<&str> = key.split('/').filter(|part| !part.is_empty()).collect();
        let key = parts.join("/");
        let (literal, pattern) = if is_pattern(&key) && !bucket.exists(&key)? {
            (parts.iter().take_while(|part| !is_pattern(part)).count(), key)
        } else {
            (parts.len(), glob::Pattern::escape(&key))
        };
        let pattern = glob::Pattern::new(&pattern);
        let pattern = pattern.map_err(|error| Error::input(format!("not a valid pattern: {}", error.msg)))?;
        Ok(Self { parts, literal, pattern })
    }

    /// Whether it names `key`, or a folder that `key` is in.
    fn covers(&self, key: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.parts.is_empty() || folders_of(key).chain([key]).any(|named| self.pattern.matches_with(named, options))
    }

    /// The file or the folder on the way to `key` that is clutter, and why.
    fn clutter(&self, key: &str) -> Option<(String, &'static str)> {
        let names: Vec<&str> = key.split('/').collect();
        let (depth, reason) = clutter::on_path(&names[self.literal..], false, &self.parts[self.literal..].join("/"))?;
        Some((names[..=self.literal + depth].join("/"), reason))
    }
}

/// The folders that `key` is in, from the bucket's root, which is the empty one, inwards.
fn folders_of(key: &str) -> impl DoubleEndedIterator<Item = &str> {
    std::iter::once("").chain(key.match_indices('/').map(|(slash, _)| &key[..slash]))
}

/// The root and the format of each table that any of these objects marks.
fn tables_among<'a>(objects: impl Iterator<Item = &'a ObjectMeta>) -> HashMap<String, TableFormat> {
    let mut tables = HashMap::<String, TableFormat>::new();
    for object in objects {
        let names: Vec<&str> = object.location.as_ref().split('/').collect();
        for (depth, pair) in names.windows(2).enumerate() {
            if let Some(format) = TableFormat::marked_by(pair[0], pair[1]) {
                let known = tables.entry(names[..depth].join("/")).or_insert(format);
                *known = format.min(*known);
            }
        }
    }
    tables
}

pub fn list(address: &str, reading: &Reading, listing: &mut Listing) -> Result<()> {
    if Service::of(address) == Some(Service::Web) {
        listing.files.push(find_on_web(address)?);
        return Ok(());
    }
    let (bucket, key) = Bucket::of(address, reading)?;
    bucket.check_doubled_slash(key)?;
    let wanted = Wanted::new(&bucket, key)?;
    let prefix = wanted.parts[..wanted.literal].join("/");
    let is_glob = wanted.literal < wanted.parts.len();
    let may_be_object = !is_glob && !prefix.is_empty() && !key.ends_with('/');
    let objects = if may_be_object { bucket.objects_at(&prefix)? } else { bucket.objects_under(&prefix)? };
    let markers = if prefix.is_empty() { Vec::new() } else { bucket.markers_of(folders_of(&prefix))? };
    let tables = tables_among(objects.iter().chain(&markers));
    let objects = BTreeMap::from_iter(objects.into_iter().map(|object| (true_key(object.location.as_ref()), object)));

    let mut delta_roots = BTreeSet::new();
    for (key, object) in objects.iter().filter(|(key, _)| wanted.covers(key)) {
        let table = folders_of(key).rev().find_map(|folder| tables.get_key_value(folder));
        let is_stranger = *key == prefix && !tables::may_be_in_delta(key);
        match (wanted.clutter(key), table) {
            (Some(_), Some((_, TableFormat::Delta))) => {}
            (Some((name, reason)), _) => listing.pass_over(bucket.address(&name), reason),
            (None, Some((root, &format))) if !(is_stranger && format == TableFormat::Delta) => {
                format.check_readable(&bucket.address(root))?;
                delta_roots.insert(root);
            }
            (None, _) if key != object.location.as_ref() && object.size == 0 => {}
            (None, _) if key != object.location.as_ref() => return Err(bucket.odd_key(key)),
            // The console makes a folder as an empty object. A listing drops its final slash, so no object has that key.
            (None, _) if object.size == 0 && bucket.head(key)?.is_none() => {}
            (None, _) => listing.files.push(bucket.found(object.clone())),
        }
    }
    for root in delta_roots {
        let live = delta::remote(&bucket, root).map_err(|error| error.in_file(bucket.address(root)))?;
        let before = listing.files.len();
        for (key, in_table) in live.into_iter().filter(|(key, _)| wanted.covers(root) || wanted.covers(key)) {
            let object = match objects.get(&key) {
                Some(object) => object.clone(),
                None => bucket.head(&key)?.ok_or_else(|| {
                    Error::new(ErrorKind::Io, "its Delta table names this file, but it is gone")
                        .in_file(bucket.address(&key))
                })?,
            };
            listing.files.push(bucket.found(object).within(Arc::new(in_table)));
        }
        if listing.files.len() == before && !wanted.covers(root) && !is_glob {
            return Err(tables::not_live(&bucket.address(root)));
        }
    }
    Ok(())
}
