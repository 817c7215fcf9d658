//! Keeping the cache under its size limit.
//!
//! Listing a large cache is slow, so a *ledger* keeps a running total. The cache is listed only when
//! that passes the limit, and once a week to count what killed builds never added to it.

use super::folder::{ENTRY_ENDING, Folder, LOCK_ENDING, Read};
use super::{Bucket, Fields, Key};
use cukiln_stamp::files::children;
use cukiln_stamp::{Digest, Version};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const RECOUNT_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);
/// A half-written file of this age has no living writer.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A number of entries and their size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// How many.
    pub entries: usize,
    /// Their bytes.
    pub bytes: u64,
}

impl Usage {
    pub(crate) fn add(&mut self, bytes: u64) {
        self.entries += 1;
        self.bytes += bytes;
    }
}

/// Ordered by last use.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StoredFile {
    used: SystemTime,
    size: u64,
    path: PathBuf,
}

struct Ledger {
    /// Never less than the cache's size, unless builds were killed.
    bytes: u64,
    /// When the cache was last listed, in seconds since 1970.
    counted: u64,
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Ledger {
    fn key() -> Key {
        Bucket::Ledger.key(&Fields::default())
    }

    fn read(folder: &Folder) -> Option<Self> {
        let Read::Found(payload) = folder.read(Self::key()) else {
            return None;
        };
        let [bytes, counted] = payload.as_chunks().0.try_into().ok()?;
        Some(Self {
            bytes: u64::from_le_bytes(bytes),
            counted: u64::from_le_bytes(counted),
        })
    }

    fn write(&self, folder: &Folder) {
        let payload = [self.bytes.to_le_bytes(), self.counted.to_le_bytes()];
        let _ = folder.write(Self::key(), payload.as_flattened());
    }

    fn proves_under(&self, limit: u64) -> bool {
        self.bytes <= limit && now().abs_diff(self.counted) < RECOUNT_AFTER.as_secs()
    }
}

/// Counts the bytes that a build `added`, and makes room if the cache may be over `limit`.
pub(super) fn settle(folder: &Folder, added: u64, limit: u64) {
    let _claim = match wait_for_ledger(folder, added) {
        Ok(claim) => claim,
        // Nothing can be removed from a cache in which nothing can be written.
        Err(_) => return,
    };
    let ledger = Ledger::read(folder).map(|old| Ledger {
        bytes: old.bytes + added,
        ..old
    });
    match ledger {
        Some(ledger) if ledger.proves_under(limit) => {
            if added > 0 {
                ledger.write(folder);
            }
        }
        _ => {
            // A tenth is left free, or a full cache would be listed after every build.
            let left = trim(&folder.root, limit, limit - limit / 10).left;
            let own_size = 64;
            Ledger {
                bytes: left + own_size,
                counted: now(),
            }
            .write(folder);
        }
    }
}

/// Keeps two builds from adding to the ledger at once. A build that added nothing needs no claim.
fn wait_for_ledger(folder: &Folder, added: u64) -> std::io::Result<Option<super::EntryLock>> {
    let attempts = if added == 0 { 0 } else { 500 };
    for _ in 0..attempts {
        if let Some(claim) = folder.try_lock_entry(Ledger::key())? {
            return Ok(Some(claim));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(None)
}

pub(crate) struct Trimmed {
    pub removed: Usage,
    /// The bytes that remain.
    pub left: u64,
}

/// If the entries take more than `limit` bytes, removes the least recently used ones until they
/// take `goal`. What killed builds left behind goes too.
pub(crate) fn trim(root: &Path, limit: u64, goal: u64) -> Trimmed {
    let files = files(root);
    for path in &files {
        remove_if_abandoned(path);
    }
    super::annex::remove_orphans(root);
    let mut entries = entries(files);
    let mut left: u64 = entries.iter().map(|entry| entry.size).sum();
    let mut removed = Usage::default();
    if left > limit || limit == 0 {
        entries.sort();
        for StoredFile { size, path, .. } in entries {
            if left <= goal && goal > 0 {
                break;
            }
            match fs::remove_file(&path) {
                Ok(()) => removed.add(size),
                Err(_) if path.exists() => continue,
                Err(_) => {}
            }
            left -= size;
        }
    }
    Trimmed { removed, left }
}

/// What the cache in `root` holds.
pub(crate) fn usage(root: &Path) -> Usage {
    let mut usage = Usage::default();
    for entry in entries(files(root)) {
        usage.add(entry.size);
    }
    usage
}

/// The folders that hold entries, of every layout. Links are not followed.
pub(crate) fn shards(root: &Path) -> Vec<PathBuf> {
    let is_folder = |path: &Path| fs::symlink_metadata(path).is_ok_and(|found| found.is_dir());
    let is_layout = |name: &str| {
        name.strip_prefix('v')
            .is_some_and(|v| v.parse::<Version>().is_ok())
    };
    let is_shard = |name: &str| name.len() == 2 && name.bytes().all(|b| b.is_ascii_hexdigit());
    let mut shards = Vec::new();
    for layout in children(root) {
        if is_layout(file_name(&layout)) && is_folder(&layout) {
            shards.extend(children(&layout));
        }
    }
    shards.retain(|shard| is_shard(file_name(shard)) && is_folder(shard));
    shards
}

fn files(root: &Path) -> Vec<PathBuf> {
    shards(root)
        .iter()
        .flat_map(|shard| children(shard))
        .collect()
}

fn entries(files: Vec<PathBuf>) -> Vec<StoredFile> {
    let entry = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path)
            .ok()
            .filter(fs::Metadata::is_file)?;
        let used = metadata.modified().unwrap_or(UNIX_EPOCH);
        Some(StoredFile {
            used,
            size: metadata.len(),
            path,
        })
    };
    files
        .into_iter()
        .filter(|path| is_named_by_key(path, ENTRY_ENDING))
        .filter_map(entry)
        .collect()
}

/// Removes a lock file that no one holds, or an old file that was never finished.
fn remove_if_abandoned(path: &Path) {
    if is_named_by_key(path, LOCK_ENDING) {
        if let Ok(lock) = fs::File::open(path)
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_file(path);
        }
    } else {
        crate::base::publish::remove_if_stale(path, ABANDONED_AFTER);
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

pub(super) fn is_named_by_key(path: &Path, ending: &str) -> bool {
    file_name(path)
        .strip_suffix(ending)
        .is_some_and(|key| key.parse::<Digest>().is_ok())
}
