//! The build cache: a map from keys to bytes that never fails a build.
//!
//! An entry is the file `v<cache version>/<2 digits>/<64 digits>.ckn`. It holds its payload and then a digest of key
//! and payload together, so one that is damaged, or stands under another's name, reads as a miss. Entries are published
//! by rename and never changed in place. A file's modification time is its last use.

pub(crate) mod admin;
pub(crate) mod key;
#[cfg(feature = "remote")]
mod remote;

use crate::base::scratch::publish;
use crate::{Error, Result, base::frames, config::env, lock};
use cukiln_stamp::{CACHE_VERSION, Digest, Hasher, manifest::MAX_ARTIFACT_SIZE};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::SystemTime;

/// How many items a list keeps.
const LIST_LENGTH: usize = 32;

/// An entry's place in the order in which entries are shared: none goes out before those that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Compiled code.
    Blob,
    /// A step's summary, which names a blob.
    Step,
    /// What one state of a unit's files came to.
    Record,
    /// A list that grows, and is merged instead of replaced.
    List,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Blob, Self::Step, Self::Record, Self::List];
}

/// How an entry came into this build, from least to most need of being sent to the team cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Local,
    #[cfg(feature = "remote")]
    Remote,
    Made,
}

pub(crate) type Notify<'a> = &'a (dyn Fn(&str) + Sync);

pub(crate) struct Cache<'a> {
    /// The user's cache, if there is one.
    root: Option<PathBuf>,
    limit: u64,
    /// A folder for this build alone, used where the user's cache can't be written.
    fallback: OnceLock<PathBuf>,
    #[cfg(feature = "remote")]
    remote: Option<remote::Remote<'a>>,
    used: Mutex<BTreeMap<Digest, (Kind, Source)>>,
    notify: Notify<'a>,
    said_unwritable: AtomicBool,
    said_damaged: AtomicBool,
    grew: AtomicBool,
}

/// The right to make an entry. It only saves work: two builds that both make one do no harm.
pub(crate) struct Claim(Option<(File, PathBuf)>);

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.0 {
            lock(&CLAIMED).retain(|claimed| claimed != path);
            let _ = fs::remove_file(path);
        }
    }
}

/// The lock files that this process holds.
static CLAIMED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn claim_path(root: &Path, key: Digest) -> PathBuf {
    entry_path(root, key).with_extension("ckn-lock")
}

fn seal(key: Digest, payload: &[u8]) -> [u8; 32] {
    Hasher::new("entry")
        .field(key.0)
        .field(Digest::of(payload).0)
        .finish()
        .0
}

fn unseal(key: Digest, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (payload, digest) = bytes.split_last_chunk()?;
    let length = (seal(key, payload) == *digest).then_some(payload.len())?;
    bytes.truncate(length);
    Some(bytes)
}

/// The items of `first`, then those of `second` that it lacks.
fn merge_lists(first: &[u8], second: &[u8]) -> Vec<u8> {
    let mut items = frames::decode(first).unwrap_or_default();
    for item in frames::decode(second).unwrap_or_default() {
        if !items.contains(&item) {
            items.push(item);
        }
    }
    frames::encode(items.into_iter().take(LIST_LENGTH))
}

fn entry_path(root: &Path, key: Digest) -> PathBuf {
    let name = key.to_string();
    root.join(format!("v{CACHE_VERSION}/{}/{name}.ckn", &name[..2]))
}

/// Reads a size such as `10GiB`, `500 MB`, `1.5g` or `4096`.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace(['_', ' '], "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, rest) = unit
        .split_at_checked(1)
        .filter(|(prefix, _)| *prefix != "b")
        .unwrap_or(("", unit));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == prefix)?;
    let base: f64 = match rest {
        "b" => 1000.0,
        "" | "i" | "ib" => 1024.0,
        _ => return None,
    };
    number
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0)
        .map(|number| (number * base.powi(power as i32)) as u64)
}

impl<'a> Cache<'a> {
    /// The user's cache, without the team's. A relative `CUKILN_CACHE_DIR` starts at the working directory.
    pub fn local(notify: Notify<'a>) -> Result<Self> {
        let chosen = env::setting("CUKILN_CACHE_DIR").and_then(|dir| std::path::absolute(dir).ok());
        let limit = env::setting("CUKILN_CACHE_SIZE").map_or(Ok(10 << 30), |text| {
            let wrong = || {
                Error::config(
                    "CUKILN_CACHE_SIZE",
                    format!("`{text}` is not a size"),
                    "write one like 10GiB or 500MB",
                )
            };
            parse_size(&text).ok_or_else(wrong)
        })?;
        Ok(Self {
            root: chosen.or_else(|| env::user_dir("XDG_CACHE_HOME", ".cache")),
            limit,
            fallback: OnceLock::new(),
            #[cfg(feature = "remote")]
            remote: None,
            used: Mutex::default(),
            notify,
            said_unwritable: AtomicBool::new(false),
            said_damaged: AtomicBool::new(false),
            grew: AtomicBool::new(false),
        })
    }

    /// Adds the team cache at `url`.
    pub fn connect(&mut self, url: &str) {
        #[cfg(feature = "remote")]
        {
            self.remote = remote::Remote::new(url, self.notify);
        }
        #[cfg(not(feature = "remote"))]
        {
            let _ = url;
            (self.notify)(
                "CUKILN_REMOTE is set but not used: add `features = [\"remote\"]` to the cukiln-build dependency",
            );
        }
    }

    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    pub fn fall_back_to(&self, dir: PathBuf) {
        let _ = self.fallback.set(dir);
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.root
            .iter()
            .chain(self.fallback.get())
            .map(PathBuf::as_path)
    }

    /// An entry that is never shared.
    pub fn get_local(&self, key: Digest) -> Option<Vec<u8>> {
        self.roots().find_map(|root| {
            let path = entry_path(root, key);
            let size = fs::metadata(&path)
                .ok()
                .filter(fs::Metadata::is_file)?
                .len();
            let (mut file, mut bytes) = (File::open(&path).ok()?, Vec::new());
            if size <= MAX_ARTIFACT_SIZE {
                file.read_to_end(&mut bytes).ok()?;
            }
            let payload = unseal(key, bytes);
            if payload.is_some() {
                let _ = file.set_modified(SystemTime::now());
            } else {
                let _ = fs::remove_file(&path);
                if !self.said_damaged.swap(true, Relaxed) {
                    (self.notify)(&format!(
                        "the cache in `{}` held a damaged entry, which is being rebuilt",
                        root.display()
                    ));
                }
            }
            payload
        })
    }

    /// Stores an entry that is never shared, and says nothing if it can't.
    pub fn put_local(&self, key: Digest, payload: &[u8]) {
        let _ = self.write(key, payload);
    }

    fn write(&self, key: Digest, payload: &[u8]) -> io::Result<()> {
        let write = |root: &Path| publish(&entry_path(root, key), &[payload, &seal(key, payload)]);
        let written = self
            .root
            .as_deref()
            .map_or_else(|| Err(io::Error::other("there is no home folder")), write);
        written.inspect_err(|_| drop(self.fallback.get().map(|dir| write(dir))))
    }

    fn store(&self, key: Digest, payload: &[u8]) {
        self.grew.store(true, Relaxed);
        if let Err(error) = self.write(key, payload)
            && !self.said_unwritable.swap(true, Relaxed)
        {
            let place = self
                .root
                .as_ref()
                .map(|root| format!(" in `{}`", root.display()))
                .unwrap_or_default();
            (self.notify)(&format!(
                "cannot write to the cache{place} ({error}), so new results are not kept; set CUKILN_CACHE_DIR to a writable folder"
            ));
        }
    }

    fn mark(&self, key: Digest, kind: Kind, source: Source) {
        let mut used = lock(&self.used);
        let known = used.entry(key).or_insert((kind, source));
        known.1 = known.1.max(source);
    }

    /// An entry from the user's cache, else from the team's.
    pub fn get(&self, key: Digest, kind: Kind) -> Option<Vec<u8>> {
        self.get_local(key)
            .inspect(|_| self.mark(key, kind, Source::Local))
            .or_else(|| self.fetch(key, kind))
    }

    /// An entry from the team cache, which is also kept here. A list is merged with ours.
    #[cfg(feature = "remote")]
    pub fn fetch(&self, key: Digest, kind: Kind) -> Option<Vec<u8>> {
        let payload = self.remote.as_ref()?.get(key)?;
        self.mark(key, kind, Source::Remote);
        Some(self.adopt(key, kind, payload))
    }

    #[cfg(not(feature = "remote"))]
    pub fn fetch(&self, _: Digest, _: Kind) -> Option<Vec<u8>> {
        None
    }

    /// Stores an entry from elsewhere, and returns what is now kept.
    fn adopt(&self, key: Digest, kind: Kind, mut payload: Vec<u8>) -> Vec<u8> {
        if kind == Kind::List {
            payload = merge_lists(&payload, &self.get_local(key).unwrap_or_default());
        }
        self.store(key, &payload);
        payload
    }

    pub fn put(&self, key: Digest, kind: Kind, payload: &[u8]) {
        self.mark(key, kind, Source::Made);
        self.store(key, payload);
    }

    /// Puts `item` at the front of a list.
    pub fn add_to_list(&self, key: Digest, item: &[u8]) {
        self.mark(key, Kind::List, Source::Made);
        self.adopt(key, Kind::List, frames::encode([item]));
    }

    /// Counts an entry as used, without reading it.
    pub fn keep(&self, key: Digest, kind: Kind) {
        if let Some(file) = self
            .roots()
            .find_map(|root| File::open(entry_path(root, key)).ok())
        {
            let _ = file.set_modified(SystemTime::now());
            self.mark(key, kind, Source::Local);
        }
    }

    /// The shareable entries that this build has used.
    pub fn used(&self) -> Vec<(Kind, Digest)> {
        let mut used: Vec<_> = lock(&self.used)
            .iter()
            .map(|(key, (kind, _))| (*kind, *key))
            .collect();
        used.sort();
        used
    }

    /// Claims `key`, unless another thread or build has. The system ends a claim when its holder dies.
    pub fn try_claim(&self, key: Digest) -> Option<Claim> {
        for path in self.roots().map(|root| claim_path(root, key)) {
            let Ok(file) = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| File::create(&path))
            else {
                continue;
            };
            match file.try_lock() {
                // Its last holder removed it after we opened it, and the name is free again.
                Ok(()) if !same_file(&file, &path) => return None,
                Ok(()) => {
                    lock(&CLAIMED).push(path.clone());
                    return Some(Claim(Some((file, path))));
                }
                Err(fs::TryLockError::WouldBlock) => return None,
                Err(fs::TryLockError::Error(_)) => {}
            }
        }
        Some(Claim(None))
    }

    /// Whether the claim on `key` is this process's own.
    pub fn is_ours(&self, key: Digest) -> bool {
        self.roots()
            .any(|root| lock(&CLAIMED).contains(&claim_path(root, key)))
    }

    /// Shares what this build used, and brings the cache back under its limit.
    pub fn finish(&self) {
        #[cfg(feature = "remote")]
        if let Some(remote) = &self.remote {
            remote.send(&lock(&self.used).clone(), &|key| self.get_local(key));
        }
        // Walking the cache is only worth it when it grew, or the limit is new.
        let key = crate::store::key::Fields::default().key("limit");
        let new_limit = self
            .get_local(key)
            .is_none_or(|known| known != self.limit.to_le_bytes());
        if new_limit {
            self.put_local(key, &self.limit.to_le_bytes());
        }
        if let Some(root) = self
            .root
            .as_ref()
            .filter(|_| new_limit || self.grew.load(Relaxed))
        {
            admin::trim(root, self.limit);
        }
    }
}

fn same_file(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let identity = |metadata: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let identity = |metadata: fs::Metadata| metadata.created().ok();
    file.metadata().map(identity).ok() == fs::metadata(path).map(identity).ok()
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_parse_as_people_type_them() {
        let cases = [
            ("4096", 4096),
            ("10GiB", 10 << 30),
            ("10G", 10 << 30),
            ("500 MB", 500_000_000),
            ("1.5k", 1536),
            ("7B", 7),
        ];
        for (text, size) in cases {
            assert_eq!(parse_size(text), Some(size), "{text}");
        }
        for text in ["", "big", "-1G", "10 GX", "1é"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
