//! The build cache: a map from keys to bytes that never fails a build. It knows nothing of CUDA.
//!
//! [`Cache`] looks in the user's folder, and then in the team's cache if there is one. Any entry
//! may be missing at any time, and one that is returned is exactly what was put under its key.

mod annex;
mod fields;
mod folder;
mod kept;
mod key;
pub(crate) mod limit;
mod list;
#[cfg(feature = "remote")]
mod reason;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "s3")]
mod s3;
pub(crate) mod team;
pub(crate) mod transfer;
#[cfg(feature = "remote")]
mod transport;

pub(crate) use fields::Fields;
pub(crate) use folder::EntryLock;
pub(crate) use key::{Bucket, Key};
pub(crate) use team::TeamSettings;

use crate::base::Notify;
use crate::base::threads::lock;
use folder::{Folder, Read, SEAL_SIZE};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Where the user's cache is, and how large it may grow.
pub(crate) struct Settings {
    /// There is none without a home folder.
    pub dir: Option<PathBuf>,
    pub limit: u64,
}

/// How an entry came into this build. Of several ways, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Provenance {
    /// Another entry named it. It was not read, and may be gone.
    Mentioned,
    Local,
    #[cfg(feature = "remote")]
    Remote,
    Made,
}

pub(crate) struct Cache<'a> {
    user: Option<Folder>,
    /// A folder for this build alone, used where the user's can't be written.
    fallback: Option<Folder>,
    /// Folders of [`kept`] results, and the entries that this build would put in one.
    kept: Vec<Folder>,
    held: Mutex<BTreeSet<Key>>,
    #[cfg(feature = "remote")]
    remote: Option<remote::Remote<'a>>,
    limit: u64,
    /// The shared entries that this build has used.
    used: Mutex<BTreeMap<Key, Provenance>>,
    added_bytes: AtomicU64,
    notify: Notify<'a>,
    said_unwritable: AtomicBool,
    said_damaged: AtomicBool,
}

impl<'a> Cache<'a> {
    /// The user's cache, without the team's.
    pub fn new(settings: Settings, notify: Notify<'a>) -> Self {
        Self {
            user: settings.dir.map(|root| Folder { root }),
            fallback: None,
            kept: Vec::new(),
            held: Mutex::default(),
            #[cfg(feature = "remote")]
            remote: None,
            limit: settings.limit,
            used: Mutex::default(),
            added_bytes: AtomicU64::new(0),
            notify,
            said_unwritable: AtomicBool::new(false),
            said_damaged: AtomicBool::new(false),
        }
    }

    /// Adds a team's cache, or says why it can't be used.
    #[cfg(feature = "remote")]
    pub fn connect(&mut self, team: TeamSettings) -> Result<(), String> {
        self.remote = Some(remote::Remote::new(team, self.notify)?);
        Ok(())
    }

    #[cfg(not(feature = "remote"))]
    pub fn connect(&mut self, _: TeamSettings) -> Result<(), String> {
        Err("CUKILN_REMOTE needs `features = [\"remote\"]` on the cukiln-build dependency".into())
    }

    /// Asks the team's cache for an entry, and gives it one if it is writable.
    pub fn check_team(&self) -> Result<(), String> {
        #[cfg(feature = "remote")]
        if let Some(remote) = &self.remote {
            return remote.check();
        }
        Err("no team cache is connected".into())
    }

    pub fn fall_back_to(&mut self, root: PathBuf) {
        self.fallback = Some(Folder { root });
    }

    /// The folder of the user's cache.
    pub fn root(&self) -> Option<&Path> {
        self.user.as_ref().map(|folder| folder.root.as_path())
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.user.iter().chain(&self.fallback)
    }

    /// An entry from the user's cache, else from the team's.
    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        self.get_local(key).or_else(|| self.fetch(key))
    }

    /// An entry from the user's cache.
    pub fn get_local(&self, key: Key) -> Option<Vec<u8>> {
        for folder in self.folders() {
            match folder.read(key) {
                Read::Found(payload) => {
                    self.mark(key, Provenance::Local);
                    return Some(payload);
                }
                Read::Missing => {}
                Read::Damaged if self.said_damaged.swap(true, Relaxed) => {}
                Read::Damaged => (self.notify)(&format!(
                    "the cache in `{}` held a damaged entry, which is being rebuilt",
                    folder.root.display()
                )),
            }
        }
        self.restore(key)
    }

    /// An entry from a folder of kept results, which is then in the user's cache again.
    fn restore(&self, key: Key) -> Option<Vec<u8>> {
        let payload = self.kept.iter().find_map(|folder| match folder.read(key) {
            Read::Found(payload) => Some(payload),
            Read::Missing | Read::Damaged => None,
        })?;
        let _ = self.write(key, &payload);
        self.mark(key, Provenance::Local);
        Some(payload)
    }

    /// Also looks in the folder of kept results at `root`, and returns the keys of those.
    pub fn add_kept(&mut self, root: PathBuf) -> Vec<Key> {
        let folder = Folder { root };
        let keys = kept::keys(&folder);
        self.kept.push(folder);
        keys
    }

    /// Notes entries that the same build would need in order to start no compiler.
    pub fn hold(&self, keys: impl IntoIterator<Item = Key>) {
        lock(&self.held).extend(keys);
    }

    /// Puts those in the folder of kept results, if there is one.
    pub fn keep(&self) {
        if let Some(folder) = self.kept.first() {
            kept::replace(folder, &lock(&self.held), &Vec::from_iter(self.folders()));
        }
    }

    /// An entry from the team's cache, which is then kept in the user's too.
    #[cfg(feature = "remote")]
    pub fn fetch(&self, key: Key) -> Option<Vec<u8>> {
        if !key.bucket.is_shared() {
            return None;
        }
        let payload = self.adopt(key, self.remote.as_ref()?.get(key)?);
        self.mark(key, Provenance::Remote);
        Some(payload)
    }

    #[cfg(not(feature = "remote"))]
    pub fn fetch(&self, _: Key) -> Option<Vec<u8>> {
        None
    }

    pub fn put(&self, key: Key, payload: &[u8]) {
        // A blob's key is its digest, so one that this build has read or written is there already.
        let provenance = lock(&self.used).get(&key).copied();
        if key.bucket != Bucket::Blob || provenance <= Some(Provenance::Mentioned) {
            self.write_or_say(key, payload);
            self.mark(key, Provenance::Made);
        }
    }

    /// Puts `item` at the front of a list.
    pub fn add_to_list(&self, key: Key, item: &[u8]) {
        self.adopt(key, list::of_one(item));
        self.mark(key, Provenance::Made);
    }

    /// Stores an entry from elsewhere, and returns what is now kept. A list is merged with ours.
    fn adopt(&self, key: Key, mut payload: Vec<u8>) -> Vec<u8> {
        if key.bucket == Bucket::Manifests {
            payload = list::merge(&payload, &self.get_local(key).unwrap_or_default());
        }
        self.write_or_say(key, &payload);
        payload
    }

    /// Writes to the user's cache. If that fails, the entry still serves the rest of this build.
    fn write(&self, key: Key, payload: &[u8]) -> io::Result<()> {
        let written = match &self.user {
            Some(folder) => folder.write(key, payload),
            None => Err(io::Error::other("there is no home folder")),
        };
        if written.is_ok() {
            self.added_bytes
                .fetch_add((payload.len() + SEAL_SIZE) as u64, Relaxed);
        } else if let Some(fallback) = &self.fallback {
            let _ = fallback.write(key, payload);
        }
        written
    }

    fn write_or_say(&self, key: Key, payload: &[u8]) {
        // Only a lost result is worth a note. A read-only cache that serves every hit is fine.
        if let Err(error) = self.write(key, payload)
            && key.bucket.is_shared()
            && !self.said_unwritable.swap(true, Relaxed)
        {
            let place = self.root().map(|root| format!(" in `{}`", root.display()));
            (self.notify)(&format!(
                "cannot write to the cache{} ({error}), so new results are not kept; \
                 set CUKILN_CACHE_DIR to a writable folder",
                place.unwrap_or_default()
            ));
        }
    }

    /// Whether an entry can be written to the user's cache.
    pub fn check_writable(&self) -> io::Result<()> {
        let key = Bucket::Ledger.key(&Fields::default().with("writable", true));
        self.write(key, &[])?;
        self.folders().try_for_each(|folder| folder.remove(key))
    }

    fn mark(&self, key: Key, provenance: Provenance) {
        if key.bucket.is_shared() {
            let mut used = lock(&self.used);
            let known = used.entry(key).or_insert(provenance);
            *known = provenance.max(*known);
        }
    }

    /// Counts entries as part of this build, so that they are shared and exported with it.
    pub fn mention(&self, keys: &[Key]) {
        for &key in keys {
            self.mark(key, Provenance::Mentioned);
        }
    }

    /// The shared entries that this build has used, each after those that it names.
    pub fn used(&self) -> Vec<Key> {
        lock(&self.used).keys().copied().collect()
    }

    /// Locks `key`, unless another thread or build has.
    pub fn try_lock_entry(&self, key: Key) -> Option<EntryLock> {
        let first_that_locks = self
            .folders()
            .find_map(|folder| folder.try_lock_entry(key).ok());
        first_that_locks.unwrap_or(Some(EntryLock::UNLOCKED))
    }

    pub fn lock_holder(&self, key: Key) -> Option<u32> {
        self.folders().find_map(|folder| folder.lock_holder(key))
    }

    pub fn is_locked_by_this_process(&self, key: Key) -> bool {
        self.folders()
            .any(|folder| folder.is_locked_by_this_process(key))
    }

    /// A folder in the user's cache that lasts as long as the folder `owner` does.
    pub fn annex(&self, owner: &Path) -> Option<PathBuf> {
        annex::make(self.user.as_ref()?, owner).ok()
    }

    /// Gives the team's cache what this build has used.
    pub fn share(&self) {
        #[cfg(feature = "remote")]
        if let Some(remote) = &self.remote {
            let used = lock(&self.used).clone();
            remote.send(&used, &|key| self.get_local(key));
        }
    }

    /// Brings the cache back under its limit.
    pub fn finish(&self) {
        if let Some(folder) = &self.user {
            limit::settle(folder, self.added_bytes.swap(0, Relaxed), self.limit);
        }
    }
}
