//! Looking after the cache: its size, and moving a project's entries as one file.

use super::{Cache, Kind, seal, unseal};
use crate::base::scratch::{STAGED, children, publish};
use crate::{Error, ErrorKind, Result, base::frames, exec::report};
use cukiln_stamp::{CACHE_VERSION, Digest, Version};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{collections::BTreeSet, fs};

const EXPORT_MAGIC: &[u8] = b"cukiln cache export\n";

/// A number of entries and their size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// How many.
    pub entries: usize,
    /// Their bytes.
    pub bytes: u64,
}

impl Usage {
    fn add(&mut self, bytes: u64) {
        self.entries += 1;
        self.bytes += bytes;
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The folders that hold entries, of every cache version. Links are not followed.
fn shards(root: &Path) -> impl Iterator<Item = PathBuf> {
    let real = |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
    let version = |path: &PathBuf| {
        file_name(path)
            .strip_prefix('v')
            .is_some_and(|name| name.parse::<Version>().is_ok())
    };
    let shard = |path: &PathBuf| {
        file_name(path).len() == 2 && file_name(path).bytes().all(|b| b.is_ascii_hexdigit())
    };
    children(root)
        .filter(version)
        .filter(real)
        .flat_map(|dir| children(&dir))
        .filter(shard)
        .filter(real)
}

/// Whether `path` is a key's file with this ending.
fn is_ours(path: &Path, ending: &str) -> bool {
    file_name(path)
        .strip_suffix(ending)
        .is_some_and(|key| key.parse::<Digest>().is_ok())
}

/// Every entry, with its last use and size. With `sweep`, what killed builds left behind is removed on the way.
fn entries(root: &Path, sweep: bool) -> Vec<(SystemTime, u64, PathBuf)> {
    let mut entries = Vec::new();
    for path in shards(root).flat_map(|shard| children(&shard)) {
        let Some(metadata) = fs::symlink_metadata(&path)
            .ok()
            .filter(fs::Metadata::is_file)
        else {
            continue;
        };
        let used = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let old = used
            .elapsed()
            .is_ok_and(|age| age > Duration::from_secs(3600));
        if is_ours(&path, ".ckn") {
            entries.push((used, metadata.len(), path));
        } else if sweep && old && file_name(&path).starts_with(STAGED) {
            let _ = fs::remove_file(path);
        } else if sweep && is_ours(&path, ".ckn-lock") {
            let _ =
                fs::File::open(&path).map(|lock| lock.try_lock().map(|()| fs::remove_file(&path)));
        }
    }
    entries
}

/// Removes the least recently used entries until the rest fit in `limit` bytes, and returns what went.
pub(super) fn trim(root: &Path, limit: u64) -> Usage {
    let mut entries = entries(root, true);
    let (mut total, mut removed) = (
        entries.iter().map(|(_, size, _)| size).sum::<u64>(),
        Usage::default(),
    );
    entries.sort();
    for (_, size, path) in entries {
        if total <= limit && limit > 0 {
            break;
        }
        match fs::remove_file(&path) {
            Ok(()) => removed.add(size),
            Err(_) if path.exists() => continue,
            Err(_) => {}
        }
        total -= size;
    }
    removed
}

/// The user's cache, for the `cache` commands.
pub struct CacheAdmin {
    cache: Cache<'static>,
    root: PathBuf,
}

impl CacheAdmin {
    /// Finds the cache as a build would.
    pub fn open() -> Result<Self> {
        let cache = Cache::local(&|note| eprintln!("note: {note}"))?;
        let nowhere = || {
            Error::new(
                ErrorKind::Io,
                "there is no cache, as there is no home folder",
                "set CUKILN_CACHE_DIR",
            )
        };
        Ok(Self {
            root: cache.root.clone().ok_or_else(nowhere)?,
            cache,
        })
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.root
    }

    /// Its size limit in bytes.
    pub fn limit(&self) -> u64 {
        self.cache.limit
    }

    /// Whether an entry can be written.
    pub fn check_writable(&self) -> Result<()> {
        let key = crate::store::key::Fields::default().key("writable");
        self.cache
            .write(key, &[])
            .map_err(Error::io("write to", &self.root))?;
        fs::remove_file(super::entry_path(&self.root, key))
            .map_err(Error::io("write to", &self.root))
    }

    /// What it holds.
    pub fn stats(&self) -> Usage {
        let entries = entries(&self.root, false);
        Usage {
            entries: entries.len(),
            bytes: entries.iter().map(|(_, size, _)| size).sum(),
        }
    }

    /// Brings it under its limit, and returns what was removed.
    pub fn gc(&self) -> Usage {
        trim(&self.root, self.cache.limit)
    }

    /// Removes every entry, and returns what was removed. A running build remakes the folders that it needs.
    pub fn clear(&self) -> Usage {
        let removed = trim(&self.root, 0);
        for shard in shards(&self.root) {
            let _ = fs::remove_dir(&shard).map(|()| shard.parent().map(fs::remove_dir));
        }
        removed
    }

    /// Writes the entries that the last build of the project in `project` used to `file`.
    pub fn export(&self, project: &Path, file: &Path) -> Result<Usage> {
        let keys: BTreeSet<_> = report::last_reports(project)?
            .into_iter()
            .flat_map(|report| report.entries)
            .collect();
        let (mut parts, mut usage) = (
            vec![CACHE_VERSION.to_string().into_bytes()],
            Usage::default(),
        );
        for (kind, key) in keys {
            if let Some(payload) = self.cache.get_local(key) {
                usage.add(payload.len() as u64);
                parts.push([&[kind as u8], &key.0[..], &payload, &seal(key, &payload)].concat());
            }
        }
        publish(
            file,
            &[EXPORT_MAGIC, &frames::encode([frames::encode(parts)])],
        )
        .map_err(Error::io("write", file))?;
        Ok(usage)
    }

    /// Adds the entries of an exported `file`: all of them, or none if it is damaged.
    pub fn import(&self, file: &Path) -> Result<Usage> {
        let bytes = fs::read(file).map_err(Error::io("read", file))?;
        let unusable = |why: &str| {
            Error::new(
                ErrorKind::Io,
                format!("`{}` {why}", file.display()),
                "make it again with `cargo cukiln cache export`",
            )
        };
        let body = bytes
            .strip_prefix(EXPORT_MAGIC)
            .ok_or_else(|| unusable("is not a cache export"))?;
        let parts = frames::split(body)
            .and_then(|[all]| frames::decode(all))
            .unwrap_or_default();
        let (version, parts) = parts
            .split_first()
            .ok_or_else(|| unusable("is cut short"))?;
        if *version != CACHE_VERSION.to_string().as_bytes() {
            return Err(unusable(&format!(
                "is of cache version {}, not {CACHE_VERSION}",
                String::from_utf8_lossy(version)
            )));
        }
        let entry = |part: &&[u8]| {
            let (kind, rest) = part.split_first()?;
            let (key, sealed) = rest.split_first_chunk()?;
            Some((
                Kind::from_index(*kind)?,
                Digest(*key),
                unseal(Digest(*key), sealed.to_vec())?,
            ))
        };
        let entries: Vec<_> = parts
            .iter()
            .map(entry)
            .collect::<Option<_>>()
            .ok_or_else(|| unusable("is damaged"))?;
        self.check_writable()?;
        let mut usage = Usage::default();
        for (kind, key, payload) in entries {
            usage.add(payload.len() as u64);
            self.cache.adopt(key, kind, payload);
        }
        self.gc();
        Ok(usage)
    }
}

impl Kind {
    pub(crate) fn from_index(index: u8) -> Option<Self> {
        Self::ALL.get(usize::from(index)).copied()
    }
}
