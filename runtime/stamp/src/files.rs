//! The file reading that the builder, the runtime and the command share. It is this crate's only I/O.

use crate::manifest;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Opens a plain file of at most `limit` bytes, and gives its length.
///
/// A device or a pipe is refused before it is opened, because opening or reading one may never end. That error, and the
/// one for a larger file, are of the kind [`io::ErrorKind::InvalidData`].
pub fn open_limited(path: &Path, limit: u64) -> io::Result<(File, u64)> {
    let refuse = |why: String| Err(io::Error::new(io::ErrorKind::InvalidData, why));
    if !fs::metadata(path)?.is_file() {
        return refuse("it is not a plain file".into());
    }
    let file = File::open(path)?;
    // The length is that of the file that was opened, in case another has just been renamed over it.
    let length = file.metadata()?.len();
    if length > limit {
        return refuse(format!("it has {length} bytes, and the limit is {limit}"));
    }
    Ok((file, length))
}

/// Reads a plain file of at most `limit` bytes. Its errors are those of [`open_limited`].
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, length) = open_limited(path, limit)?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// As [`read_limited`], for UTF-8 text.
pub fn read_text_limited(path: &Path, limit: u64) -> io::Result<String> {
    String::from_utf8(read_limited(path, limit)?)
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// The entries of a folder, sorted. There are none if it can't be read.
pub fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether `dir` holds a bundle's manifest.
pub fn is_bundle(dir: &Path) -> bool {
    dir.join(manifest::FILE).is_file()
}

/// The bundles one or two folders below `dir`, which is where `cargo cukiln package` puts them, sorted.
pub fn bundles_below(dir: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for child in children(dir) {
        folders.extend(children(&child));
        folders.push(child);
    }
    folders.retain(|folder| is_bundle(folder));
    folders.sort();
    folders
}
