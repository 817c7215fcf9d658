//! A folder of entries on disk.
//!
//! An entry is the file `v1.0.0/<2 digits>/<64 digits>.ckn`. It holds its payload and then a *seal*:
//! a digest of key and payload together. So an entry that is damaged, or stands under another's
//! name, is never used. Entries are published by rename and never changed in place. A file's
//! modification time is its last use.

use super::Key;
use crate::base::publish::publish;
use crate::base::threads::lock;
use cukiln_stamp::files::read_limited;
use cukiln_stamp::{Digest, Hasher, manifest::MAX_ARTIFACT_SIZE};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Names this layout. What entries hold has versions of its own, one for each bucket.
const LAYOUT: &str = "v1.0.0";
pub(super) const ENTRY_ENDING: &str = ".ckn";
pub(super) const LOCK_ENDING: &str = ".ckn-lock";
pub(super) const SEAL_SIZE: usize = 32;

pub(super) fn seal(key: Key, payload: &[u8]) -> [u8; SEAL_SIZE] {
    let mut hasher = Hasher::new("entry");
    hasher.field(key.digest.0).field(Digest::of(payload).0);
    hasher.finish().0
}

/// The payload of an entry's bytes, if its seal holds.
pub(super) fn unseal(key: Key, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (payload, found) = bytes.split_last_chunk()?;
    if seal(key, payload) != *found {
        return None;
    }
    bytes.truncate(bytes.len() - SEAL_SIZE);
    Some(bytes)
}

pub(super) enum Read {
    Found(Vec<u8>),
    Missing,
    /// It was there but damaged, and has been removed.
    Damaged,
}

/// The right to make an entry. It only saves work: two builds that both make one do no harm.
pub(crate) struct EntryLock(Option<(File, PathBuf)>);

/// The lock files that this process holds.
static LOCKED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

impl EntryLock {
    /// A lock that keeps no one out, for a cache in which no lock can be made.
    pub(super) const UNLOCKED: Self = Self(None);
}

impl Drop for EntryLock {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.0 {
            lock(&LOCKED).retain(|locked| locked != path);
            let _ = fs::remove_file(path);
        }
    }
}

pub(super) struct Folder {
    pub root: PathBuf,
}

impl Folder {
    pub fn path(&self, key: Key, ending: &str) -> PathBuf {
        let name = key.digest.to_string();
        self.root
            .join(format!("{LAYOUT}/{}/{name}{ending}", &name[..2]))
    }

    pub fn read(&self, key: Key) -> Read {
        let path = self.path(key, ENTRY_ENDING);
        let Ok(bytes) = read_limited(&path, MAX_ARTIFACT_SIZE + SEAL_SIZE as u64) else {
            return Read::Missing;
        };
        match unseal(key, bytes) {
            Some(payload) => {
                touch(&path);
                Read::Found(payload)
            }
            None => {
                let _ = fs::remove_file(&path);
                Read::Damaged
            }
        }
    }

    pub fn write(&self, key: Key, payload: &[u8]) -> io::Result<()> {
        let path = self.path(key, ENTRY_ENDING);
        self.make_folder_of(&path)?;
        publish(&path, &[payload, &seal(key, payload)])?;
        self.share(&path);
        Ok(())
    }

    pub fn remove(&self, key: Key) -> io::Result<()> {
        fs::remove_file(self.path(key, ENTRY_ENDING))
    }

    /// Locks `key`, or gives `None` if another thread or build has it. The system ends a lock
    /// when its holder dies.
    pub fn try_lock_entry(&self, key: Key) -> io::Result<Option<EntryLock>> {
        let path = self.path(key, LOCK_ENDING);
        self.make_folder_of(&path)?;
        // Another user's lock file can be read, which is enough to lock it.
        let writable = File::options().append(true).create(true).open(&path);
        let mut file = writable.or_else(|_| File::open(&path))?;
        match file.try_lock() {
            // Its last holder removed it after we opened it, and the name is free again.
            Ok(()) if !is_same_file(&file, &path) => Ok(None),
            Ok(()) => {
                lock(&LOCKED).push(path.clone());
                let _ = file
                    .set_len(0)
                    .and_then(|()| write!(file, "{}", std::process::id()));
                Ok(Some(EntryLock(Some((file, path)))))
            }
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// The id of the process that has locked `key`.
    pub fn lock_holder(&self, key: Key) -> Option<u32> {
        fs::read_to_string(self.path(key, LOCK_ENDING))
            .ok()?
            .parse()
            .ok()
    }

    pub fn is_locked_by_this_process(&self, key: Key) -> bool {
        lock(&LOCKED).contains(&self.path(key, LOCK_ENDING))
    }

    /// Makes the folders that lead to `path`, each as open to other users as the cache itself.
    pub fn make_folder_of(&self, path: &Path) -> io::Result<()> {
        let Some(dir) = path.parent().filter(|dir| !dir.is_dir()) else {
            return Ok(());
        };
        fs::create_dir_all(dir)?;
        for made in dir.ancestors().take_while(|made| *made != self.root) {
            self.share(made);
        }
        Ok(())
    }

    /// Where other users may write to the cache, lets them use and replace `path`, whatever our
    /// umask is.
    #[cfg(unix)]
    fn share(&self, path: &Path) {
        use std::os::unix::fs::PermissionsExt;
        const OTHERS_WRITE: u32 = 0o022;
        let mode = fs::metadata(&self.root).map_or(0, |root| root.permissions().mode());
        if mode & OTHERS_WRITE != 0 {
            // The sticky bit is left out, or one user could not evict another's entries.
            let inherited = if path.is_dir() { 0o2777 } else { 0o666 };
            let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode & inherited));
        }
    }

    /// Files inherit their folder's access list.
    #[cfg(not(unix))]
    fn share(&self, _: &Path) {}
}

/// Sets a file's time to now. Unlike setting a chosen time, any user who may write it can.
#[cfg(unix)]
fn touch(path: &Path) {
    use std::os::unix::ffi::OsStrExt;
    if let Ok(path) = std::ffi::CString::new(path.as_os_str().as_bytes()) {
        // SAFETY: the path is a C string, and null times mean now.
        unsafe { libc::utimes(path.as_ptr(), std::ptr::null()) };
    }
}

/// Windows sets a time only through a handle that may write.
#[cfg(not(unix))]
fn touch(path: &Path) {
    if let Ok(file) = File::options().write(true).open(path) {
        let _ = file.set_modified(std::time::SystemTime::now());
    }
}

fn is_same_file(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let identity = |metadata: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let identity = |metadata: fs::Metadata| metadata.created().ok();
    file.metadata().map(identity).ok() == fs::metadata(path).map(identity).ok()
}
