//! Writes a bundle to a folder that may hold other files.
//!
//! A file is replaced only if a build of ours wrote it, and removed only if the last manifest lists
//! it and its checksum still holds.

use super::Bundle;
use crate::base::publish::{holds, publish, remove_if_stale, update};
use crate::base::threads::parallel;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::{children, read_limited, read_text_limited};
use cukiln_stamp::manifest::{self, Artifact, MAX_ARTIFACT_SIZE, Manifest};
use cukiln_stamp::text::join;
use cukiln_stamp::{Policy, Stamp, check, packed};
use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

/// Names the files that a build is about to write, so that the next one may replace them if this
/// one is killed before its manifest is written.
const PENDING: &str = ".cukiln-pending";
/// After this long, a half-written file's writer is taken to be dead.
const ABANDONED: Duration = Duration::from_secs(60);

/// Who else writes to a bundle's folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Folder {
    /// Nobody: it is our folder in `OUT_DIR`.
    Ours,
    Users,
}

/// What earlier builds left in a folder.
#[derive(Default)]
struct EarlierBundle {
    manifest: Vec<u8>,
    /// The names of the files that they wrote, or were about to.
    names: HashSet<String>,
}

fn in_the_way(path: &Path, what: &str) -> Error {
    let cause = format!(
        "`{}` is not {what}, and would be overwritten",
        path.display()
    );
    Error::new(
        ErrorKind::Io,
        cause,
        "move it, or build into another folder",
    )
}

impl EarlierBundle {
    fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(manifest::FILE);
        let manifest = match read_limited(&path, manifest::MAX_SIZE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::io("read", &path))?,
        };
        // It is read loosely, as it may be of any cache version, or damaged.
        let text = String::from_utf8_lossy(&manifest);
        if !text.is_empty()
            && !text.contains("written by cukiln")
            && !text.contains("cache_version")
        {
            return Err(in_the_way(&path, "a bundle's manifest"));
        }
        let listed = text
            .lines()
            .filter_map(|line| line.strip_prefix("file = \"")?.strip_suffix('"'));
        let pending = read_text_limited(&dir.join(PENDING), manifest::MAX_SIZE).unwrap_or_default();
        let names = listed.chain(pending.lines()).map(String::from).collect();
        Ok(Self { manifest, names })
    }

    /// Removes its artifacts that are not among `kept`, if they are as it wrote them.
    fn remove_others(&self, dir: &Path, kept: &HashSet<&str>) {
        if self.names.iter().all(|name| kept.contains(name.as_str())) {
            return;
        }
        let artifacts =
            Manifest::parse(manifest::FILE, &self.manifest).map(|manifest| manifest.artifacts);
        for Artifact { file, stamp, .. } in artifacts.unwrap_or_default() {
            let path = dir.join(&file);
            let is_as_written = |stored| {
                packed::unpack(&file, stored)
                    .and_then(|bytes| check(&file, &bytes, &stamp, Policy::Exact))
                    .is_ok()
            };
            if !kept.contains(file.as_str())
                && read_limited(&path, MAX_ARTIFACT_SIZE).is_ok_and(is_as_written)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Whether the file at `path` is another build of `artifact`, by its own stamp.
fn is_other_build(path: &Path, artifact: &Artifact) -> bool {
    let ours = &artifact.stamp;
    let found = read_limited(path, MAX_ARTIFACT_SIZE)
        .ok()
        .and_then(|stored| Stamp::read(&packed::unpack(&artifact.file, stored).ok()?).ok());
    found.is_some_and(|found| {
        (&found.origin.set, &found.name, &found.target)
            == (&ours.origin.set, &ours.name, &ours.target)
    })
}

impl Bundle {
    /// Writes only the manifest to a user's folder, for a bundle whose files are downloaded.
    pub fn write_manifest(&self, dir: &Path) -> Result<()> {
        EarlierBundle::read(dir)?.remove_others(dir, &HashSet::new());
        update(
            &dir.join(manifest::FILE),
            self.manifest.to_string().as_bytes(),
        )
    }

    /// Writes the bundle to `dir`, in place of any earlier one.
    pub fn write(&self, dir: &Path, folder: Folder, jobs: usize) -> Result<()> {
        let earlier = if folder == Folder::Users {
            EarlierBundle::read(dir)?
        } else {
            EarlierBundle::default()
        };
        let files: Vec<_> = self.manifest.artifacts.iter().zip(&self.contents).collect();
        let differs = |file: (&'_ Artifact, &'_ Vec<u8>)| !holds(&dir.join(&file.0.file), file.1);
        let changed: Vec<_> = files
            .iter()
            .zip(parallel(files.clone(), jobs, differs))
            .filter(|(_, differs)| *differs)
            .map(|(file, _)| *file)
            .collect();
        if folder == Folder::Users {
            announce(dir, &earlier, changed.iter().map(|(artifact, _)| *artifact))?;
        }
        let write = |(artifact, bytes): (&Artifact, &Vec<u8>)| {
            let path = dir.join(&artifact.file);
            publish(&path, &[bytes]).map_err(Error::io("write", &path))
        };
        parallel(changed, jobs, write)
            .into_iter()
            .collect::<Result<()>>()?;

        let kept: HashSet<_> = self
            .manifest
            .artifacts
            .iter()
            .map(|artifact| artifact.file.as_str())
            .collect();
        earlier.remove_others(dir, &kept);
        update(
            &dir.join(manifest::FILE),
            self.manifest.to_string().as_bytes(),
        )?;
        for path in children(dir) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name == PENDING
                || folder == Folder::Ours && name != manifest::FILE && !kept.contains(&*name)
            {
                let _ = fs::remove_file(&path);
            }
            remove_if_stale(&path, ABANDONED);
        }
        Ok(())
    }
}

/// Checks that no file of another's is in the way of the `changed` artifacts, and notes the new ones.
fn announce<'a>(
    dir: &Path,
    earlier: &EarlierBundle,
    changed: impl Iterator<Item = &'a Artifact>,
) -> Result<()> {
    let new: Vec<_> = changed
        .filter(|artifact| !earlier.names.contains(&artifact.file))
        .collect();
    for artifact in &new {
        let path = dir.join(&artifact.file);
        if path.symlink_metadata().is_ok() && !is_other_build(&path, artifact) {
            return Err(in_the_way(&path, "part of an earlier bundle"));
        }
    }
    if new.is_empty() {
        return Ok(());
    }
    let names = earlier
        .names
        .iter()
        .chain(new.iter().map(|artifact| &artifact.file));
    update(&dir.join(PENDING), join(names, "\n").as_bytes())
}
