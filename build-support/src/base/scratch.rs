//! Working folders that clean up after themselves, and after builds that were killed.

use super::error::is_disk_full;
use super::publish::unique_name;
use super::words::survives_option;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::children;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, ops::Deref};

/// The file whose lock a living build holds.
const LOCK: &str = "lock";
/// The file that shows that a build has worked in the folder.
const USED: &str = "used";

/// A folder that is removed on drop.
pub(crate) struct TempDir(PathBuf);

impl TempDir {
    /// Whether the disk has no room for even a small file here.
    ///
    /// ptxas and cicc report success when their last write fails, so this is asked after each tool.
    pub fn is_full(&self) -> bool {
        fs::write(self.0.join("room"), [1; 8192]).is_err_and(|error| is_disk_full(&error))
    }
}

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
    dir: PathBuf,
    lock: Option<File>,
}

/// The folder that holds one user's working folders. Users may share the place around it.
fn parent_name() -> String {
    #[cfg(unix)]
    // SAFETY: it takes no argument and can't fail.
    return format!(".cukiln-work-{}", unsafe { libc::geteuid() });
    #[cfg(not(unix))]
    format!(
        ".cukiln-work-{}",
        cukiln_stamp::Digest::of(std::env::var("USERNAME").unwrap_or_default()).short()
    )
}

/// Whether nvcc can keep its temporary files below `place`. On Windows it pastes their paths into commands without
/// quotes, and in the system's code page.
fn suits_nvcc(place: &str) -> bool {
    let is_plain = place.is_ascii() && !place.contains([' ', '&', '^', '(', ')', ';', '=']);
    survives_option(place) && (is_plain || !cfg!(windows))
}

/// The lock of the folder `dir`, unless a living build has it.
fn claim(dir: &Path) -> io::Result<Option<File>> {
    let lock = File::create(dir.join(LOCK))?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        _ => Ok(dir.join(LOCK).exists().then_some(lock)),
    }
}

/// Removes the folders in `parent` that killed builds left, apart from `own`.
fn remove_abandoned(parent: &Path, own: &Path) {
    for other in children(parent) {
        if other != own
            && other.join(USED).exists()
            && let Ok(Some(_lock)) = claim(&other)
        {
            let _ = fs::remove_dir_all(other);
        }
    }
}

impl Scratch {
    /// Makes a working folder in the first of `places` that will do.
    pub fn new(places: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut tried = Vec::new();
        // A user's name, with its spaces, is in all the others.
        let windows_own = std::env::var_os("SystemRoot").filter(|_| cfg!(windows));
        for place in places
            .into_iter()
            .chain(windows_own.map(|root| Path::new(&root).join("Temp")))
        {
            if !place.to_str().is_some_and(suits_nvcc) {
                tried.push(format!("`{}`: nvcc can't take this path", place.display()));
                continue;
            }
            match Self::within(&place.join(parent_name())) {
                Ok(scratch) => return Ok(scratch),
                Err(error) => tried.push(format!("`{}`: {error}", place.display())),
            }
        }
        let cause = format!("no folder to work in:\n  {}", tried.join("\n  "));
        let help = if cfg!(windows) {
            "set TMP to a writable folder with only plain letters and digits in its path"
        } else {
            "set TMPDIR to a writable folder without `$`, commas or quotes in its path"
        };
        Err(Error::new(ErrorKind::Io, cause, help))
    }

    /// Takes the lowest free number, so that paths repeat and a launcher's own cache can hit.
    fn within(parent: &Path) -> io::Result<Self> {
        let mut last_error = io::Error::other("too many builds at once");
        for number in 0..4096 {
            let dir = parent.join(number.to_string());
            let lock = match fs::create_dir_all(&dir).and_then(|()| claim(&dir)) {
                Ok(Some(lock)) => lock,
                Ok(None) => continue,
                // Another build has just removed the empty parent.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    last_error = error;
                    continue;
                }
                Err(error) => return Err(error),
            };
            remove_abandoned(parent, &dir);
            // The compilers of a build that was killed here may still write, so a used number is
            // left for later.
            if File::create_new(dir.join(USED)).is_ok() {
                return Ok(Self {
                    dir,
                    lock: Some(lock),
                });
            }
        }
        Err(last_error)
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
                Ok(()) => return Ok(TempDir(path)),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(Error::io("create", &path)(error)),
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Windows renames no folder with an open file in it, so there none is taken from a build that has its lock.
        if cfg!(windows) {
            self.lock = None;
        }
        // Renaming frees the number at once, so no other build claims a half-removed folder.
        let renamed = self.dir.with_extension(unique_name());
        if fs::rename(&self.dir, &renamed).is_ok() {
            let _ = fs::remove_dir_all(renamed);
        } else if self.lock.is_some() {
            let _ = fs::remove_dir_all(&self.dir);
        }
        if let Some(parent) = self.dir.parent() {
            let _ = fs::remove_dir(parent);
        }
    }
}
