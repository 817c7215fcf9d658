//! Tells Cargo which paths to rerun the script for.
//!
//! Cargo reruns every time for a missing path, and scans a folder to any depth. So a path that must stay missing is
//! watched through a dangling link in a folder of ours: Cargo skips the link until its target appears.

use crate::base::roots::Roots;
use crate::inputs::files::{Seen, State};
use crate::{base::scratch::children, config::env};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct Watch {
    pub files: BTreeSet<PathBuf>,
    pub missing: BTreeSet<PathBuf>,
    /// Folders in which any new file matters.
    pub folders: BTreeSet<PathBuf>,
}

/// Whether Cargo writes somewhere below `dir`, so that watching it would rerun the script every time.
pub(crate) fn holds_build_output(dir: &Path) -> bool {
    let out_dir = env::setting("OUT_DIR").and_then(|out| Path::new(&out).canonicalize().ok());
    let holds_ours = out_dir
        .zip(dir.canonicalize().ok())
        .is_some_and(|(out, dir)| out.starts_with(dir));
    holds_ours || dir.join("target/CACHEDIR.TAG").exists()
}

impl Watch {
    pub fn add_inputs<'a>(&mut self, inputs: impl IntoIterator<Item = &'a Seen>, roots: &Roots) {
        for seen in inputs {
            match seen.state {
                State::File(_) => self.files.insert(roots.path(&seen.name)),
                State::Absent => self.missing.insert(roots.path(&seen.name)),
                State::Folder | State::Unreadable => false,
            };
        }
    }

    /// Watches a file that may or may not exist.
    pub fn add_path(&mut self, path: PathBuf) {
        if path.exists() {
            &mut self.files
        } else {
            &mut self.missing
        }
        .insert(path);
    }

    /// Prints the directives, with `links` as the folder of links. What the script itself writes to `out_dir` is left
    /// out: it is always newer than the script's start.
    pub fn declare(&self, links: &Path, out_dir: &Path) {
        let real_out_dir = out_dir.canonicalize().unwrap_or_else(|_| out_dir.into());
        let outside =
            |path: &&PathBuf| !path.starts_with(out_dir) && !path.starts_with(&real_out_dir);
        let missing: Vec<_> = self.missing.iter().filter(outside).collect();
        let mut folders: BTreeSet<&Path> = self
            .folders
            .iter()
            .filter(outside)
            .map(PathBuf::as_path)
            .collect();
        if link_all(links, &missing).is_ok() {
            env::rerun_for(links);
        } else {
            folders.extend(missing.iter().filter_map(|path| path.parent()));
        }
        folders
            .into_iter()
            .filter(|dir| dir.is_dir() && !holds_build_output(dir))
            .for_each(env::rerun_for);
        self.files
            .iter()
            .filter(outside)
            .for_each(|path| env::rerun_for(path));
    }
}

fn link_all(dir: &Path, targets: &[&PathBuf]) -> std::io::Result<()> {
    std::fs::create_dir_all(dir)?;
    children(dir).try_for_each(std::fs::remove_file)?;
    #[cfg(unix)]
    targets.iter().enumerate().try_for_each(|(index, target)| {
        std::os::unix::fs::symlink(target, dir.join(index.to_string()))
    })?;
    if cfg!(not(unix)) && !targets.is_empty() {
        return Err(std::io::ErrorKind::Unsupported.into());
    }
    // The folder's own time must not look like a change.
    std::fs::File::open(dir)?
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 29))
}
