//! Keys, and the buckets that they belong to.

use super::Fields;
use cukiln_stamp::{Digest, Hasher};

/// A kind of entry. The first four are shared with a team, in this order, so that no entry goes out
/// before those that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Bucket {
    /// A file's bytes, under their digest.
    Blob,
    /// What an action made: the names and digests of its files, and its messages.
    Action,
    /// What a unit came to, for one state of all the files that it read.
    Result,
    /// The lists of files that a unit has read. It grows, and is merged instead of replaced.
    Manifests,
    /// What was learned about a toolchain.
    Toolchain,
    /// A large file's digest, under its path and times.
    FileDigest,
    /// The last build of a set, for `explain`.
    Report,
    /// How long steps took, and their peak memory.
    Timings,
    /// The text that a source had when it was last compiled, to compare an edit with.
    Earlier,
    /// The cache's own running size.
    Ledger,
    /// An artifact's compressed bytes, under its checksum.
    Packed,
}

impl Bucket {
    pub const SHARED: [Self; 4] = [Self::Blob, Self::Action, Self::Result, Self::Manifests];

    /// What sets this build of cukiln's entries apart from every other's. Our own code decides what a
    /// result holds, so a change to it must never meet an old entry. The rest mean the same to all.
    fn salt(self) -> &'static str {
        match self {
            Self::Action
            | Self::Result
            | Self::Manifests
            | Self::Toolchain
            | Self::Earlier
            | Self::Packed => env!("CUKILN_SOURCE_DIGEST"),
            Self::Blob | Self::FileDigest | Self::Report | Self::Timings | Self::Ledger => "",
        }
    }

    pub fn is_shared(self) -> bool {
        Self::SHARED.contains(&self)
    }

    /// The key of the entry that depends on exactly `fields`.
    pub fn key(self, fields: &Fields) -> Key {
        self.key_of(fields.digest())
    }

    /// The key of the entry that `subject` stands for.
    pub fn key_of(self, subject: Digest) -> Key {
        let mut hasher = Hasher::new("key");
        hasher
            .field([self as u8])
            .field(self.salt())
            .field(subject.0);
        Key {
            bucket: self,
            digest: hasher.finish(),
        }
    }
}

/// Where an entry stands in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub bucket: Bucket,
    pub digest: Digest,
}

impl Key {
    /// The length of a key's bytes.
    pub const SIZE: usize = 33;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [self.bucket as u8; Self::SIZE];
        bytes[1..].copy_from_slice(&self.digest.0);
        bytes
    }

    /// Reads the key of a shared entry. No other key is ever written down.
    pub fn from_bytes([bucket, digest @ ..]: &[u8; Self::SIZE]) -> Option<Self> {
        let bucket = *Bucket::SHARED.get(usize::from(*bucket))?;
        Some(Self {
            bucket,
            digest: Digest(*digest),
        })
    }

    pub fn encode_all(keys: &[Self]) -> Vec<u8> {
        keys.iter()
            .map(|key| key.to_bytes())
            .collect::<Vec<_>>()
            .concat()
    }

    pub fn decode_all(bytes: &[u8]) -> Option<Vec<Self>> {
        bytes.as_chunks().0.iter().map(Self::from_bytes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_never_share_a_key_and_keys_survive_their_bytes() {
        let keys = Bucket::SHARED.map(|bucket| bucket.key_of(Digest::of("subject")));
        let digests: std::collections::HashSet<_> = keys.iter().map(|key| key.digest).collect();
        assert_eq!(digests.len(), keys.len());
        assert_eq!(Key::decode_all(&Key::encode_all(&keys)).unwrap(), keys);
    }
}
