//! Working folders that clean up after themselves, and after builds that were killed.

use crate::{Error, ErrorKind, Result, base::process::survives_option};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ops::Deref};

const FOLDER: &str = ".cukiln-work";

/// A folder that is removed on drop.
pub(crate) struct TempDir(PathBuf);

impl Deref for TempDir {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// One build's working folder. Its path is one that nvcc can take.
pub(crate) struct Scratch {
    dir: TempDir,
    _lock: File,
}

/// The lock of the folder `dir`, unless a living build has it.
fn claim(dir: &Path) -> io::Result<Option<File>> {
    let lock = File::create(dir.join("lock"))?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        _ => Ok(dir.join("lock").exists().then_some(lock)),
    }
}

impl Scratch {
    /// Makes a working folder in the first of `places` that will do.
    pub fn new(places: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut tried = Vec::new();
        for place in places {
            match place
                .to_str()
                .is_some_and(survives_option)
                .then(|| Self::within(&place.join(FOLDER)))
            {
                Some(Ok(scratch)) => return Ok(scratch),
                Some(Err(error)) => tried.push(format!("`{}`: {error}", place.display())),
                None => tried.push(format!("`{}`: nvcc can't take this path", place.display())),
            }
        }
        let what = format!("no folder to work in:\n  {}", tried.join("\n  "));
        Err(Error::new(
            ErrorKind::Io,
            what,
            "set TMPDIR to a writable folder without `$`, commas or quotes in its path",
        ))
    }

    /// The lowest free number, so that a build's paths repeat and a launcher's own cache can hit.
    fn within(parent: &Path) -> io::Result<Self> {
        let mut last = io::Error::other("too many builds at once");
        for dir in (0..4096).map(|number| parent.join(number.to_string())) {
            match fs::create_dir_all(&dir).and_then(|()| claim(&dir)) {
                Ok(Some(lock)) => {
                    // What a killed build left, here or under another number.
                    let abandoned = |other: &PathBuf| *other != dir && other.join("used").exists();
                    for other in children(parent).filter(abandoned) {
                        if let Ok(Some(_lock)) = claim(&other) {
                            let _ = fs::remove_dir_all(other);
                        }
                    }
                    // Its compilers may still be writing, so that number is left for later.
                    if File::create_new(dir.join("used")).is_ok() {
                        return Ok(Self {
                            dir: TempDir(dir),
                            _lock: lock,
                        });
                    }
                }
                Ok(None) => {}
                // Another build has just removed the empty parent.
                Err(error) if error.kind() == io::ErrorKind::NotFound => last = error,
                Err(error) => return Err(error),
            }
        }
        Err(last)
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// A new, empty folder named after `name`.
    pub fn dir(&self, name: &str) -> Result<TempDir> {
        let mut attempt = 0;
        loop {
            let path = self.dir.join(format!("{name}-{attempt}"));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                made => {
                    return made
                        .map_err(Error::io("create", &path))
                        .map(|()| TempDir(path.clone()));
                }
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let dir = std::mem::take(&mut self.dir.0);
        // Renaming frees the number at once, so no other build claims a folder that is half removed.
        let doomed = dir.with_extension(unique());
        let _ = fs::remove_dir_all(if fs::rename(&dir, &doomed).is_ok() {
            &doomed
        } else {
            &dir
        });
        let _ = dir.parent().map(fs::remove_dir);
    }
}

/// The entries of a folder, or none if it can't be read.
pub(crate) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths.into_iter()
}

fn unique() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .subsec_nanos();
    format!(
        "{}-{now}-{}",
        std::process::id(),
        COUNT.fetch_add(1, Ordering::Relaxed)
    )
}

/// The start of the name of a file that is being written.
pub(crate) const STAGED: &str = ".cukiln-staged-";

/// Writes `parts` to `path` by rename, so that no reader sees half a file.
pub(crate) fn publish(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let staged = path.with_file_name(format!("{STAGED}{}", unique()));
    let write = || {
        let mut file = File::create_new(&staged).or_else(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(&staged)
        })?;
        parts
            .iter()
            .try_for_each(|part| io::Write::write_all(&mut file, part))?;
        drop(file);
        fs::rename(&staged, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staged)))
}

/// Publishes `bytes`, unless the file already holds them.
pub(crate) fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    let same = fs::metadata(path).is_ok_and(|old| old.len() == bytes.len() as u64)
        && fs::read(path).is_ok_and(|old| old == bytes);
    if same {
        Ok(())
    } else {
        publish(path, &[bytes]).map_err(Error::io("write", path))
    }
}
