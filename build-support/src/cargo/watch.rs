//! Tells Cargo which paths to rerun the script for.
//!
//! Cargo reruns every time for a missing path, and scans a folder to any depth. So a path that must
//! stay missing is watched through a dangling link in a folder of ours: Cargo skips the link until
//! its target appears. One source has hundreds of such paths, so all but a few of the links are kept
//! in the cache, where tools that copy the target folder don't meet them.

use super::directives::Directives;
use crate::config::variables;
use crate::inputs::listing::{Disk, Listing};
use crate::session::Watch;
use crate::store::Cache;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// The most links in `OUT_DIR`. They go to the project's own paths first.
const NEAR_LINKS: usize = 16;

/// `links` is a folder of ours in `out_dir`. What the script itself writes there is left out, since
/// that is always newer than the script's start.
pub(super) fn declare(
    watch: &Watch,
    project: &Path,
    links: &Path,
    out_dir: &Path,
    directives: &mut Directives,
) {
    let real_out_dir = Disk.real(out_dir);
    let is_outside =
        |path: &&PathBuf| !path.starts_with(out_dir) && !path.starts_with(&real_out_dir);
    let mut missing: Vec<_> = watch
        .missing
        .iter()
        .filter(is_outside)
        .map(PathBuf::as_path)
        .collect();
    missing.sort_by_key(|path| !path.starts_with(project));
    let mut folders: BTreeSet<_> = watch
        .folders
        .iter()
        .filter(is_outside)
        .map(PathBuf::as_path)
        .collect();
    if link_missing(links, &missing).is_ok() {
        directives.rerun_for(links);
    } else {
        folders.extend(missing.iter().filter_map(|path| path.parent()));
    }
    for folder in folders
        .into_iter()
        .filter(|dir| dir.is_dir() && !Disk.holds_build_output(dir))
    {
        directives.rerun_for(folder);
    }
    for file in watch.files.iter().filter(is_outside) {
        directives.rerun_for(file);
    }
}

fn link_missing(links: &Path, missing: &[&Path]) -> io::Result<()> {
    std::fs::create_dir_all(links)?;
    let Some((near, far)) = missing.split_at_checked(NEAR_LINKS) else {
        return link_all(links, missing);
    };
    let annex = variables::cache()
        .ok()
        .and_then(|settings| Cache::new(settings, &|_| ()).annex(links));
    match annex.filter(|annex| link_all(annex, far).is_ok()) {
        Some(annex) => link_all(links, &[near, &[annex.as_path()]].concat()),
        None => link_all(links, missing),
    }
}

/// Makes `dir` hold a link to each of `targets`, and nothing that Cargo takes for a change.
#[cfg(unix)]
fn link_all(dir: &Path, targets: &[&Path]) -> io::Result<()> {
    // A link's name follows from its target, so that a rebuild only has to list the folder.
    let name =
        |target: &Path| cukiln_stamp::Digest::of(target.as_os_str().as_encoded_bytes()).short();
    let mut wanted: std::collections::HashMap<_, _> = targets
        .iter()
        .map(|target| (dir.join(name(target)), *target))
        .collect();
    for link in cukiln_stamp::files::children(dir) {
        if wanted.remove(&link).is_none() {
            std::fs::remove_file(link)?;
        }
    }
    for (link, target) in wanted {
        std::os::unix::fs::symlink(target, &link)?;
        // Cargo doesn't look at the time of a link that dangles.
        if target.is_dir() {
            make_old(&link)?;
        }
    }
    make_old(dir)
}

/// Dates `path` itself back, and not what it links to.
#[cfg(unix)]
fn make_old(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    let times = [libc::timeval {
        tv_sec: 1 << 29,
        tv_usec: 0,
    }; 2];
    // SAFETY: both pointers are valid, and there are the two times that it reads.
    match unsafe { libc::lutimes(path.as_ptr(), times.as_ptr()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Links need a privilege on Windows.
#[cfg(not(unix))]
fn link_all(_: &Path, _: &[&Path]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
