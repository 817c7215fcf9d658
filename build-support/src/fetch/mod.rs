//! Gets what a crate has pinned, once for each machine: header libraries, and the archives of prebuilt bundles.
//!
//! Each becomes a folder in the cache's `downloads`, named by what pins it. It is made under another name and renamed,
//! so a folder that is there is whole and was checked.

pub(crate) mod archive;
mod download;
mod git;
pub(crate) mod headers;
pub(crate) mod tree;

pub(crate) use download::is_unreachable;

use crate::base::publish::unique_name;
use crate::base::secrets;
use crate::config::cargo::why_offline;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::children;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use tree::Tree;

pub(crate) const FOLDER: &str = "downloads";

pub(crate) struct Fetcher<'a> {
    /// Where the downloads may be kept. The first that can be written is used.
    pub places: Vec<PathBuf>,
    /// Shows a line that says how far a download is.
    pub show: &'a (dyn Fn(&str) + Sync),
}

/// Something to fetch, as messages speak of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub what: &'a str,
    /// How to go on without fetching it.
    pub remedy: &'a str,
}

/// What an archive is used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Bundle,
    HeadersInFolders,
    HeadersAtTop,
}

impl Subject<'_> {
    fn error(self, why: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Fetch,
            secrets::hidden(&format!("cannot get {}: {why}", self.what)),
            self.remedy,
        )
    }

    fn check_online(self) -> Result<()> {
        match why_offline()? {
            Some(why) => Err(self.error(format!("this machine has not fetched it yet, and {why}"))),
            None => Ok(()),
        }
    }
}

impl Fetcher<'_> {
    /// The contents of the archive at `url`, whose digest is `sha256`.
    pub fn archive(
        &self,
        url: &str,
        sha256: &str,
        layout: Layout,
        subject: Subject<'_>,
    ) -> Result<PathBuf> {
        let key = match layout {
            Layout::Bundle => format!("archive {sha256}"),
            _ => format!("{layout:?} {sha256}"),
        };
        self.once(Digest::of(key), subject, |work, tree| {
            let file = self.download(url, sha256, work, subject)?;
            archive::unpack(&file, tree).map_err(|why| subject.error(why))?;
            if layout == Layout::HeadersAtTop {
                tree.look_through_wrapper();
            }
            Ok(())
        })
    }

    fn say(&self, text: &str) {
        (self.show)(&secrets::hidden(text));
    }

    /// The folder for `key`. If it is not there, `fill` is given a folder to work in, and the tree to put the contents in.
    fn once(
        &self,
        key: Digest,
        subject: Subject<'_>,
        fill: impl FnOnce(&Path, &mut Tree) -> Result<()>,
    ) -> Result<PathBuf> {
        let folders: Vec<_> = self
            .places
            .iter()
            .map(|place| place.join(FOLDER).join(key.to_string()))
            .collect();
        if let Some(folder) = folders.iter().find(|folder| folder.is_dir()) {
            return Ok(folder.clone());
        }
        let lock_for = |folder: &PathBuf| {
            fs::create_dir_all(folder.parent()?).ok()?;
            Some((
                File::create(folder.with_extension("lock")).ok()?,
                folder.clone(),
            ))
        };
        let (lock, folder) = folders
            .iter()
            .find_map(lock_for)
            .ok_or_else(|| subject.error("there is no writable folder for it"))?;
        if lock.try_lock().is_err() {
            (self.show)(&format!(
                "waiting for another build that is fetching {}",
                subject.what
            ));
            // Where files can't be locked, both builds fetch it, and the first to finish wins.
            let _ = lock.lock();
        }
        if folder.is_dir() {
            return Ok(folder);
        }
        let leftovers = children(folder.parent().unwrap_or(&folder));
        for left in leftovers
            .iter()
            .filter(|path| path.is_dir() && path.file_stem() == folder.file_name())
        {
            let _ = fs::remove_dir_all(left);
        }
        let work = folder.with_extension(unique_name());
        let contents = work.join("contents");
        let mut tree = Tree::new(&contents);
        let filled = fs::create_dir_all(&contents)
            .map_err(Error::io("create", &contents))
            .and_then(|()| fill(&work, &mut tree))
            .and_then(|()| tree.finish().map_err(|why| subject.error(why)))
            .and_then(|()| {
                crate::base::publish::rename(&contents, &folder)
                    .map_err(Error::io("create", &folder))
            });
        let _ = fs::remove_dir_all(work);
        filled
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
            .map(|()| folder)
    }
}
