//! What a plan may ask about the disk. It is a trait so that plans can be tested without one.

use crate::config::env::setting;
use cukiln_stamp::files::read_text_limited;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) trait Listing {
    fn is_file(&self, path: &Path) -> bool;
    fn is_folder(&self, path: &Path) -> bool;
    /// The names in a folder, sorted.
    fn names(&self, folder: &Path) -> io::Result<Vec<OsString>>;
    /// The path without links.
    fn real(&self, path: &Path) -> PathBuf;
    fn text(&self, path: &Path, limit: u64) -> io::Result<String>;
    /// Whether Cargo writes below `folder`, so that watching it would rerun the script every time.
    fn holds_build_output(&self, folder: &Path) -> bool;
}

/// The real file system.
pub(crate) struct Disk;

impl Listing for Disk {
    fn is_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
        let mut names = entries.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn real(&self, path: &Path) -> PathBuf {
        path.canonicalize().unwrap_or_else(|_| path.into())
    }

    fn text(&self, path: &Path, limit: u64) -> io::Result<String> {
        read_text_limited(path, limit)
    }

    fn holds_build_output(&self, folder: &Path) -> bool {
        let folder = self.real(folder);
        // With Cargo's `build-dir`, OUT_DIR is not in the target folder, and Cargo writes to both.
        let outputs = ["OUT_DIR", "CARGO_TARGET_DIR"]
            .into_iter()
            .filter_map(setting);
        let mut outputs = outputs.map(|dir| self.real(Path::new(&dir)));
        outputs.any(|dir| dir.starts_with(&folder)) || folder.join("target/CACHEDIR.TAG").exists()
    }
}
