//! Folders that the cache keeps on behalf of a folder elsewhere, for as long as that one exists.
//!
//! An annex is `annex/<digest>/`, and `annex/<digest>.owner` is a link to its owner.

use super::folder::Folder;
use super::limit::is_named_by_key;
use cukiln_stamp::files::children;
use std::path::{Path, PathBuf};
use std::{fs, io};

const FOLDER: &str = "annex";
const OWNER_ENDING: &str = ".owner";

/// Makes the annex of `owner`, unless it is there.
#[cfg(unix)]
pub(super) fn make(folder: &Folder, owner: &Path) -> io::Result<PathBuf> {
    let name = cukiln_stamp::Digest::of(owner.as_os_str().as_encoded_bytes());
    let link = folder.root.join(format!("{FOLDER}/{name}{OWNER_ENDING}"));
    let annex = link.with_extension("");
    folder.make_folder_of(&link)?;
    if !link.is_symlink() {
        std::os::unix::fs::symlink(owner, &link)?;
    }
    fs::create_dir_all(&annex)?;
    Ok(annex)
}

/// Links need a privilege on Windows.
#[cfg(not(unix))]
pub(super) fn make(_: &Folder, _: &Path) -> io::Result<PathBuf> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Removes each annex whose owner has gone.
pub(super) fn remove_orphans(root: &Path) {
    for link in children(&root.join(FOLDER)) {
        let is_orphan = matches!(link.try_exists(), Ok(false));
        if is_named_by_key(&link, OWNER_ENDING) && is_orphan {
            let _ = fs::remove_dir_all(link.with_extension(""));
            let _ = fs::remove_file(link);
        }
    }
}
