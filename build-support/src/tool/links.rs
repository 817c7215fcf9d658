//! Symbolic links, for the folders that stand for a toolkit.

use std::{io, path::Path};

#[cfg(unix)]
pub(super) fn make(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
pub(super) fn make(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
