//! Writing a file so that no reader ever sees half of it.

use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

/// The start of the name of a file that is being written.
const STAGED: &str = ".cukiln-staged-";

/// A name that no other thread or process makes.
pub(crate) fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    // Containers that share a folder can have the same process id.
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{}-{}-{count}", std::process::id(), now.subsec_nanos())
}

/// Writes `parts` under another name, and renames that to `path`. It creates missing folders.
pub(crate) fn publish(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let staged = path.with_file_name(format!("{STAGED}{}", unique_name()));
    let published = write_new(&staged, parts).and_then(|()| rename(&staged, path));
    if published.is_err() {
        let _ = fs::remove_file(&staged);
    }
    published
}

/// On Windows a rename fails while another program, such as a virus scanner, has the file open. That soon ends.
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const DENIED_OR_IN_USE: [i32; 2] = [5, 32];
    let is_held = |error: &io::Error| {
        cfg!(windows)
            && error
                .raw_os_error()
                .is_some_and(|code| DENIED_OR_IN_USE.contains(&code))
    };
    // Four seconds in all.
    for doublings in 0..12 {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) => {
                std::thread::sleep(std::time::Duration::from_millis(1 << doublings))
            }
            result => return result,
        }
    }
    fs::rename(from, to)
}

fn write_new(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = match (File::create_new(path), path.parent()) {
        (Err(_), Some(folder)) => {
            fs::create_dir_all(folder)?;
            File::create_new(path)?
        }
        (file, _) => file?,
    };
    parts.iter().try_for_each(|part| file.write_all(part))
}

/// Whether the file at `path` holds exactly `bytes`.
pub(crate) fn holds(path: &Path, bytes: &[u8]) -> bool {
    cukiln_stamp::files::read_limited(path, bytes.len() as u64).is_ok_and(|old| old == bytes)
}

/// Publishes `bytes`, unless the file already holds them.
pub(crate) fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    if holds(path, bytes) {
        return Ok(());
    }
    publish(path, &[bytes]).map_err(Error::io("write", path))
}

/// Removes `path` if it is a file that a killed writer began more than `age` ago.
pub(crate) fn remove_if_stale(path: &Path, age: std::time::Duration) {
    let name = path.file_name().unwrap_or_default();
    if name.to_string_lossy().starts_with(STAGED)
        && let Ok(modified) = fs::metadata(path).and_then(|metadata| metadata.modified())
        && modified.elapsed().is_ok_and(|elapsed| elapsed > age)
    {
        let _ = fs::remove_file(path);
    }
}
