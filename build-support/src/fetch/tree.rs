//! The files of a download. Git and every kind of archive write through [`Tree`], so that they give the same folder.
//!
//! Files hold their bytes as they came, and are read-only. Folders exist only where they hold something. A link stays a
//! link, unless it leads nowhere or out of the tree.

use super::archive::MAX_SIZE;
use crate::base::roots;
use cukiln_stamp::Hasher;
use cukiln_stamp::files::{children, read_text_limited};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

const MAX_ENTRIES: usize = 200_000;
/// The longest target of a link.
pub(super) const MAX_LINK: u64 = 4096;
/// Our own files in a tree: its digest when it was fetched, and beside each link that was left out, a marker.
const SEAL: &str = ".cukiln-seal";
const LEFT_OUT: &str = ".cukiln-left-out";

/// A tree that is being written.
pub(crate) struct Tree {
    top: PathBuf,
    /// Each link's path and target. They are made last, so that nothing is ever written through one.
    links: Vec<(PathBuf, PathBuf)>,
    entries: usize,
    bytes: u64,
}

impl Tree {
    pub(super) fn new(top: &Path) -> Self {
        Self {
            top: top.into(),
            links: Vec::new(),
            entries: 0,
            bytes: 0,
        }
    }

    fn inside(&self, path: &Path) -> io::Result<PathBuf> {
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !path.components().all(is_plain) {
            return Err(io::Error::other(format!(
                "its path `{}` leads out of its folder",
                path.display()
            )));
        }
        Ok(self.top.join(path).components().collect())
    }

    /// Counts an entry of `size` bytes, and makes room for it.
    fn admit(&mut self, path: &Path, size: u64) -> io::Result<PathBuf> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(size);
        if self.entries > MAX_ENTRIES || self.bytes > MAX_SIZE {
            return Err(io::Error::other(format!(
                "it is over the limit of {MAX_ENTRIES} files and {MAX_SIZE} bytes"
            )));
        }
        let path = self.inside(path)?;
        fs::create_dir_all(path.parent().unwrap_or(&self.top))?;
        // An archive may name a path twice, and then the later one counts.
        let _ = fs::remove_file(&path);
        Ok(path)
    }

    pub(super) fn add_file(
        &mut self,
        path: &Path,
        size: u64,
        contents: impl Read,
    ) -> io::Result<()> {
        let mut file = File::create(self.admit(path, size)?)?;
        if io::copy(&mut contents.take(size + 1), &mut file)? != size {
            return Err(io::Error::other(format!(
                "`{}` is not of the size that it says",
                path.display()
            )));
        }
        let mut permissions = file.metadata()?.permissions();
        permissions.set_readonly(true);
        file.set_permissions(permissions)
    }

    /// Adds a file with the contents of an `earlier` one.
    pub(super) fn add_copy(&mut self, path: &Path, earlier: &Path) -> io::Result<()> {
        let earlier = File::open(self.inside(earlier)?)?;
        self.add_file(path, earlier.metadata()?.len(), earlier)
    }

    pub(super) fn add_link(&mut self, path: &Path, target: PathBuf) -> io::Result<()> {
        let path = self.admit(path, 0)?;
        self.links.push((path, target));
        Ok(())
    }

    /// A forge wraps a repository in one folder, such as `cub-2.1.0`. This shows what is in it at the top too. A folder with a
    /// plain name is left alone: it is part of the headers' names, as in `<cub/cub.cuh>`, and may hold a `math.h` of its own.
    pub(super) fn look_through_wrapper(&mut self) {
        let Some(wrapper) = only_folder(&self.top) else {
            return;
        };
        let name = PathBuf::from(wrapper.file_name().unwrap_or_default());
        if !name.to_string_lossy().contains('-') {
            return;
        }
        let links = self.links.iter().map(|(path, _)| path.clone());
        let links = Vec::from_iter(links.filter(|path| path.parent() == Some(&wrapper)));
        for path in children(&wrapper).into_iter().chain(links) {
            let inner = path.file_name().unwrap_or_default();
            if inner != name {
                self.links.push((self.top.join(inner), name.join(inner)));
            }
        }
    }

    /// Makes the links, and seals the tree.
    pub(super) fn finish(self) -> io::Result<()> {
        let top = self.top.canonicalize()?;
        let (relative, absolute): (Vec<_>, Vec<_>) = self
            .links
            .iter()
            .partition(|(_, target)| !target.has_root());
        make_links(&relative, &top)?;
        let leaves = |path: &Path| !path.canonicalize().is_ok_and(|real| real.starts_with(&top));
        let mut left_out = Vec::from_iter(relative.into_iter().filter(|(path, _)| leaves(path)));
        left_out.extend(absolute);
        for (path, _) in left_out {
            let _ = fs::remove_file(path);
            let mut marker = path.clone().into_os_string();
            marker.push(LEFT_OUT);
            // An archive may hold a link of the marker's own name, which this never writes through.
            let _ = File::create_new(marker);
        }
        let _ = fs::remove_file(top.join(SEAL));
        fs::write(top.join(SEAL), digest(&top)?)
    }
}

#[cfg(unix)]
fn make_links(links: &[&(PathBuf, PathBuf)], _: &Path) -> io::Result<()> {
    links
        .iter()
        .try_for_each(|(path, target)| std::os::unix::fs::symlink(target, path))
}

/// Few users of Windows may make links, so each becomes a copy. A second round serves those that lead through others.
#[cfg(not(unix))]
fn make_links(links: &[&(PathBuf, PathBuf)], top: &Path) -> io::Result<()> {
    for (path, target) in links.iter().chain(links) {
        let real = path.with_file_name("").join(target).canonicalize();
        let Some(real) = real
            .ok()
            .filter(|real| real.starts_with(top) && !path.exists())
        else {
            continue;
        };
        if real.is_file() {
            fs::copy(&real, path)?;
        }
        for name in files_below(&real) {
            fs::create_dir_all(path.join(&name).with_file_name(""))?;
            fs::copy(real.join(&name), path.join(&name))?;
        }
    }
    Ok(())
}

/// Every file and link below `dir`, by its path from there.
pub(crate) fn files_below(dir: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for path in children(dir) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() && !path.is_symlink() {
            files.extend(
                files_below(&path)
                    .iter()
                    .map(|inner| format!("{name}/{inner}")),
            );
        } else if name != SEAL {
            files.push(name.into());
        }
    }
    files
}

fn digest(top: &Path) -> io::Result<String> {
    let mut hasher = Hasher::new("tree");
    for name in files_below(top) {
        let path = top.join(&name);
        let contents = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            // A name that is not Unicode can't be opened this way, and no source could name it.
            Err(_) => fs::read(path).unwrap_or_default(),
        };
        hasher.field(name).field(contents);
    }
    Ok(hasher.finish().to_string())
}

/// Whether nobody has edited the tree at `top`.
pub(crate) fn is_as_fetched(top: &Path) -> bool {
    let sealed = read_text_limited(&top.join(SEAL), 1024);
    sealed.is_ok_and(|sealed| digest(top).is_ok_and(|now| now == sealed))
}

/// The folder in `top`, if there is nothing else.
pub(super) fn only_folder(top: &Path) -> Option<PathBuf> {
    let mut all = children(top);
    all.retain(|path| !path.ends_with(SEAL));
    all.pop().filter(|only| all.is_empty() && only.is_dir())
}

/// Whether `path` is `folder` or lies below it. An empty folder is the top.
pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

/// The paths of the submodules that the tree at `top` declares, and has no files of.
pub(super) fn empty_submodules(top: &Path) -> Vec<String> {
    let declared = read_text_limited(&top.join(".gitmodules"), 1 << 20).unwrap_or_default();
    let settings = declared.lines().filter_map(|line| line.split_once('='));
    let paths = settings
        .filter(|(key, _)| key.trim() == "path")
        .map(|(_, path)| path.trim().trim_matches('"'));
    paths
        .filter(|path| children(&top.join(path)).is_empty())
        .map(String::from)
        .collect()
}

/// The paths of the links that were left out of a `folder` of the tree at `top`.
pub(super) fn left_out_links(top: &Path, folder: &str) -> Vec<String> {
    let files = files_below(&top.join(folder));
    files
        .iter()
        .filter_map(|file| Some(roots::join(folder, file.strip_suffix(LEFT_OUT)?)))
        .collect()
}
