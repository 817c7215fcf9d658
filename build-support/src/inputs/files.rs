//! What files hold. Each is hashed once per build.

use super::probes::Probes;
use crate::base::roots::Roots;
use crate::base::threads::lock;
use crate::store::{Bucket, Cache, Fields};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::{Digest, Hasher};
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, fs, path::Path};

/// Files from this size up have their digest memoised. Smaller ones cost less to hash than to look up.
const MEMOISED: u64 = 1 << 20;
/// The coarsest clock of any file system.
const COARSE: Duration = Duration::from_secs(2);

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Absent,
    Folder,
    /// A device, a pipe, or a file that can't be read. It never proves anything.
    Unreadable,
    File(Digest),
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("absent"),
            Self::Folder => f.write_str("folder"),
            Self::Unreadable => f.write_str("unreadable"),
            Self::File(digest) => digest.fmt(f),
        }
    }
}

/// Metadata that changes whenever a file's contents do, except within one tick of the file system's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Signature {
    identity: (u64, u64),
    size: u64,
    modified: Option<SystemTime>,
    /// The status change time, which no program can set.
    changed: Duration,
}

impl Signature {
    fn of(metadata: &fs::Metadata) -> Self {
        let modified = metadata.modified().ok();
        #[cfg(unix)]
        let (identity, changed) = {
            use std::os::unix::fs::MetadataExt;
            (
                (metadata.dev(), metadata.ino()),
                Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
            )
        };
        #[cfg(not(unix))]
        let (identity, changed) = (
            (0, 0),
            modified
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
                .unwrap_or_default(),
        );
        Self {
            identity,
            size: metadata.len(),
            modified,
            changed,
        }
    }

    fn older_than(self, moment: Moment) -> bool {
        let margin = if self.changed.subsec_nanos() == 0 {
            COARSE
        } else {
            Duration::ZERO
        };
        self.changed.saturating_add(margin) < moment.0
    }
}

/// A reading of the file system's clock, which may lag the system's by a tick.
#[derive(Clone, Copy)]
pub(crate) struct Moment(Duration);

impl Moment {
    /// When the file or folder at `path`, which was just made, was made.
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).map_or(Duration::ZERO, |metadata| Signature::of(&metadata).changed))
    }

    /// Whether the entry at `path`, or what it links to, has stood still since before this moment.
    pub fn is_after_change_of(self, path: &Path) -> bool {
        [fs::metadata(path), fs::symlink_metadata(path)]
            .iter()
            .flatten()
            .all(|m| Signature::of(m).older_than(self))
    }
}

/// Hashes whole blocks of one size, so that the digest doesn't depend on how reads are split.
fn hash_large(path: &Path) -> io::Result<Digest> {
    let mut file = fs::File::open(path)?;
    let mut hasher = Hasher::new("large file");
    let mut block = Vec::new();
    while file.by_ref().take(MEMOISED).read_to_end(&mut block)? > 0 {
        hasher.field(Digest::of(&block).0);
        block.clear();
    }
    Ok(hasher.finish())
}

/// A large file's digest, from the cache if the file's metadata is as it was.
fn memoised_digest(path: &Path, signature: Signature, cache: &Cache<'_>) -> Option<Digest> {
    let fields = Fields::default()
        .with("path", path.display())
        .with("metadata", format!("{signature:?}"));
    let key = Bucket::FileDigest.key(&fields);
    if let Some(bytes) = cache.get_local(key) {
        return bytes.try_into().ok().map(Digest);
    }
    // A file that changed just now could change again without its times showing it.
    let is_settled = signature.changed + COARSE < UNIX_EPOCH.elapsed().unwrap_or_default();
    let digest = hash_large(path).ok()?;
    if is_settled && fs::metadata(path).is_ok_and(|after| Signature::of(&after) == signature) {
        cache.put(key, &digest.0);
    }
    Some(digest)
}

fn observe(path: &Path, cache: &Cache<'_>) -> (State, Option<Signature>) {
    let metadata = match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => metadata,
        Ok(metadata) if metadata.is_dir() => return (State::Folder, None),
        Ok(_) => return (State::Unreadable, None),
        Err(_) => return (State::Absent, None),
    };
    let signature = Signature::of(&metadata);
    let digest = if signature.size < MEMOISED {
        read_small(path, signature.size).map(Digest::of).ok()
    } else {
        memoised_digest(path, signature, cache)
    };
    (
        digest.map_or(State::Unreadable, State::File),
        Some(signature),
    )
}

/// Reads a plain file of about `size` bytes. A warm build reads hundreds, so it asks for no
/// metadata again.
fn read_small(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size as usize + 1);
    fs::File::open(path)?
        .take(MEMOISED)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The state of a file outside any build's table.
pub(crate) fn state(path: &Path, cache: &Cache<'_>) -> State {
    observe(path, cache).0
}

/// A path, as this build first saw it.
pub(crate) struct Seen {
    pub name: String,
    pub state: State,
    signature: Option<Signature>,
    /// What the file asks the preprocessor about other files, once that has been needed.
    probes: OnceLock<Probes>,
}

impl Seen {
    pub fn is_file(&self) -> bool {
        matches!(self.state, State::File(_))
    }
}

/// The paths that some work read, or looked for and didn't find.
pub(crate) type Inputs = Arc<[Arc<Seen>]>;

/// One build's table of paths. Keys use its states, so all units agree on what a file holds.
pub(crate) struct Files<'a> {
    pub roots: &'a Roots,
    cache: &'a Cache<'a>,
    table: Mutex<HashMap<String, Arc<OnceLock<Arc<Seen>>>>>,
}

impl<'a> Files<'a> {
    pub fn new(roots: &'a Roots, cache: &'a Cache<'a>) -> Self {
        Self {
            roots,
            cache,
            table: Mutex::default(),
        }
    }

    pub fn get(&self, name: &str) -> Arc<Seen> {
        let cell = {
            let mut table = lock(&self.table);
            match table.get(name) {
                Some(cell) => match cell.get() {
                    Some(seen) => return Arc::clone(seen),
                    None => Arc::clone(cell),
                },
                None => Arc::clone(table.entry(name.into()).or_default()),
            }
        };
        Arc::clone(cell.get_or_init(|| {
            let (state, signature) = observe(&self.roots.path(name), self.cache);
            Arc::new(Seen {
                name: name.into(),
                state,
                signature,
                probes: OnceLock::new(),
            })
        }))
    }

    pub fn get_all(&self, names: &[String]) -> Inputs {
        names.iter().map(|name| self.get(name)).collect()
    }

    /// The state of each path, under its name.
    pub fn states(&self, names: &[String]) -> Fields {
        let mut fields = Fields::default();
        for name in names {
            fields.add(Fields::file_label(name), self.get(name).state);
        }
        fields
    }

    /// The `__has_include` tests of a file.
    pub(super) fn probes<'s>(&self, seen: &'s Seen) -> &'s Probes {
        const MAX_SOURCE_SIZE: u64 = 1 << 30;
        seen.probes.get_or_init(|| {
            match read_limited(&self.roots.path(&seen.name), MAX_SOURCE_SIZE) {
                Ok(bytes) => {
                    let is_toolkits = seen.name.starts_with(crate::base::roots::TOOLKIT);
                    let mut probes = Probes::scan(&String::from_utf8_lossy(&bytes), is_toolkits);
                    // The C++ library has such a macro, for `<tbb/tbb.h>`, and every source includes it.
                    let is_systems = is_toolkits || seen.name.contains("/c++/");
                    probes.computed |= probes.has_expandable_name && !is_systems;
                    probes
                }
                Err(_) => Probes {
                    names: Vec::new(),
                    has_expandable_name: false,
                    computed: true,
                },
            }
        })
    }

    /// Whether a tool that started at `start` must have found `inputs` as the table has them.
    pub fn unchanged(&self, inputs: &[Arc<Seen>], start: Moment) -> bool {
        inputs.iter().all(|seen| {
            let path = self.roots.path(&seen.name);
            match (seen.state, fs::metadata(&path)) {
                (State::Absent, now) => now.is_err(),
                (State::Folder, Ok(now)) => now.is_dir(),
                (State::File(_), Ok(now)) => {
                    seen.signature == Some(Signature::of(&now)) && start.is_after_change_of(&path)
                }
                _ => false,
            }
        })
    }
}
