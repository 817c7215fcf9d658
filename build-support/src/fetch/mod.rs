//! Gets what a crate has pinned, once for each machine: header libraries, and the archives of prebuilt bundles.
//!
//! Each becomes a folder in the cache's `downloads`, named by what pins it. It is made under another name and renamed,
//! so a folder that is there is whole and was checked.

pub(crate) mod archive;
mod git;
pub(crate) mod headers;
mod http;

use crate::base::publish::unique_name;
use crate::config::offline::why_offline;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::Digest;
use cukiln_stamp::files::children;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const FOLDER: &str = "downloads";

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

impl Subject<'_> {
    fn error(self, why: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Fetch,
            format!("cannot get {}: {why}", self.what),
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
    pub fn archive(&self, url: &str, sha256: &str, subject: Subject<'_>) -> Result<PathBuf> {
        self.once(
            Digest::of(format!("archive {sha256}")),
            subject,
            |work, contents| {
                let file = work.join("archive");
                http::download(url, &file, subject, self.show)?;
                let found = archive::sha256(&file).map_err(|why| subject.error(why))?;
                if found != sha256 {
                    let cause = format!(
                        "cannot get {}: `{url}` has the SHA-256 {found}, but {sha256} is pinned",
                        subject.what
                    );
                    return Err(Error::new(
                        ErrorKind::Fetch,
                        cause,
                        "check the URL. If the file was meant to change, pin its new digest",
                    ));
                }
                archive::unpack(&file, contents).map_err(|why| subject.error(why))
            },
        )
    }

    /// The folder for `key`. If it is not there, `fill` is given a folder to work in, and one to put the contents in.
    fn once(
        &self,
        key: Digest,
        subject: Subject<'_>,
        fill: impl FnOnce(&Path, &Path) -> Result<()>,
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
        let filled = fs::create_dir_all(&contents)
            .map_err(Error::io("create", &contents))
            .and_then(|()| fill(&work, &contents))
            .and_then(|()| check_links(&contents, &contents).map_err(|why| subject.error(why)))
            .and_then(|()| fs::rename(&contents, &folder).map_err(Error::io("create", &folder)));
        let _ = fs::remove_dir_all(work);
        filled
            .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(error) })
            .map(|()| folder)
    }
}

/// Refuses a link below `dir` that leads out of `top`.
fn check_links(top: &Path, dir: &Path) -> Result<(), String> {
    for path in children(dir) {
        if let Ok(target) = path.read_link() {
            let is_inside = match (path.canonicalize(), top.canonicalize()) {
                (Ok(real), Ok(top)) => real.starts_with(top) && target.is_relative(),
                // One that leads nowhere yet could lead anywhere later.
                _ => fs::remove_file(&path).is_ok() && target.is_relative(),
            };
            if !is_inside {
                let name = path.strip_prefix(top).unwrap_or(&path);
                return Err(format!(
                    "its link `{}` leads out of its folder",
                    name.display()
                ));
            }
        } else if path.is_dir() {
            check_links(top, &path)?;
        }
    }
    Ok(())
}

/// Removes all downloads from the cache in `root`.
pub(crate) fn clear(root: &Path) {
    for path in children(&root.join(FOLDER)) {
        let is_ours = path
            .file_stem()
            .and_then(|stem| stem.to_str())
            .is_some_and(|stem| stem.parse::<Digest>().is_ok());
        if is_ours {
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
        }
    }
    let _ = fs::remove_dir(root.join(FOLDER));
}
