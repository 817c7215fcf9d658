//! What a piece of work made, and how that is kept in the cache.
//!
//! An entry holds no file, only the digest of each. The files are *blobs* under their digests, so
//! one that several entries name is stored once.

use crate::base::frames;
use crate::store::{Bucket, Cache, Fields, Key};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::read_limited;
use cukiln_stamp::manifest::MAX_ARTIFACT_SIZE;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A file's bytes. It is cheap to clone, and is hashed at most once.
#[derive(Clone, Default)]
pub(crate) struct Blob(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    bytes: Vec<u8>,
    digest: OnceLock<Digest>,
}

impl Blob {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Arc::new(Contents {
            bytes: bytes.into(),
            digest: OnceLock::new(),
        }))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, MAX_ARTIFACT_SIZE).map_err(Error::io("read", path))?;
        Ok(Self::new(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        Arc::unwrap_or_clone(self.0).bytes
    }

    pub fn digest(&self) -> Digest {
        *self.0.digest.get_or_init(|| Digest::of(self.bytes()))
    }

    fn key(&self) -> Key {
        Bucket::Blob.key_of(self.digest())
    }

    fn load(digest: Digest, cache: &Cache<'_>) -> Option<Self> {
        let bytes = cache.get(Bucket::Blob.key_of(digest))?;
        Some(Self(Arc::new(Contents {
            bytes,
            digest: digest.into(),
        })))
    }
}

/// The files that an action or a unit made.
#[derive(Clone, Default)]
pub(crate) struct Outputs {
    pub files: Vec<(String, Blob)>,
    /// What else is known about it.
    pub facts: Fields,
    /// What the tools printed.
    pub messages: String,
    /// The entries that it was made from. They go wherever it is shared or exported.
    pub related: Vec<Key>,
    /// How long its tools took.
    pub cost: Duration,
}

impl Outputs {
    pub fn of(name: &str, blob: Blob) -> Self {
        Self {
            files: vec![(name.into(), blob)],
            ..Self::default()
        }
    }

    pub fn file(&self, name: &str) -> Result<Blob> {
        let found = self.files.iter().find(|(known, _)| known == name);
        found.map(|(_, blob)| blob.clone()).ok_or_else(malformed)
    }

    pub fn with_file(mut self, name: &str, blob: Blob) -> Self {
        self.files.retain(|(known, _)| known != name);
        self.files.push((name.into(), blob));
        self
    }

    pub fn without_messages(mut self) -> Self {
        self.messages.clear();
        self
    }

    pub fn fact<T: std::str::FromStr>(&self, label: &str) -> Result<T> {
        self.facts
            .get(label)
            .and_then(|value| value.parse().ok())
            .ok_or_else(malformed)
    }

    pub fn blob_keys(&self) -> impl Iterator<Item = Key> {
        self.files.iter().map(|(_, blob)| blob.key())
    }

    /// Stores its files, and returns the entry that names them.
    pub fn store(&self, cache: &Cache<'_>) -> Vec<u8> {
        let mut digests = Fields::default();
        for (name, blob) in &self.files {
            cache.put(blob.key(), blob.bytes());
            digests.add(name, blob.digest());
        }
        frames::encode([
            digests.encode(),
            self.facts.encode(),
            self.messages.clone().into(),
            Key::encode_all(&self.related),
            (self.cost.as_millis() as u64).to_le_bytes().into(),
        ])
    }

    /// `None` if one of its files has been evicted.
    pub fn load(entry: &[u8], cache: &Cache<'_>) -> Option<Self> {
        let [digests, facts, messages, related, cost] = frames::split(entry)?;
        let mut files = Vec::new();
        for field in Fields::decode(digests)?.iter() {
            files.push((
                field.label.clone(),
                Blob::load(field.value.parse().ok()?, cache)?,
            ));
        }
        let related = Key::decode_all(related)?;
        cache.mention(&related);
        Some(Self {
            files,
            facts: Fields::decode(facts)?,
            messages: str::from_utf8(messages).ok()?.into(),
            related,
            cost: Duration::from_millis(u64::from_le_bytes(cost.try_into().ok()?)),
        })
    }
}

/// An entry that passed its digest and still can't be read was written by something else.
pub(super) fn malformed() -> Error {
    let cause = "a cache entry is not of the kind that its key promises";
    Error::new(ErrorKind::Io, cause, "run `cargo cukiln cache clear`")
}
