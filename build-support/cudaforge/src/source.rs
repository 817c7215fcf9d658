//! Which files are compiled.

use crate::{Error, Result};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Files, folders and globs of sources, less those that are excluded. With none, it is `src/**/*.cu`.
#[derive(Debug, Clone, Default)]
pub struct SourceSelector {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    globs: Vec<String>,
    excluded: Vec<String>,
    watched: Vec<PathBuf>,
}

/// Whether a file's `name` is `pattern`, in which one `*` stands for any text. With more, cudaforge takes all but the
/// first or the last literally, so `*x*` matches nothing.
pub(crate) fn matches_name(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) if !end.contains('*') => name.starts_with(start) && name.ends_with(end),
        _ => name == pattern,
    }
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn matching(pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    glob::glob(pattern).into_iter().flatten().flatten()
}

/// The files below `dir`, without following links to folders.
fn files_below(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_below(&entry.path()));
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files
}

fn owned<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> impl Iterator<Item = PathBuf> {
    paths.into_iter().map(|path| path.as_ref().into())
}

impl SourceSelector {
    /// With nothing selected.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds every `.cu` file below `dir`.
    pub fn add_directory<P: AsRef<Path>>(mut self, dir: P) -> Self {
        self.folders.push(dir.as_ref().into());
        self
    }

    /// Adds these files.
    pub fn add_files<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, files: I) -> Self {
        self.files.extend(owned(files));
        self
    }

    /// Adds the `.cu` files that a glob matches.
    pub fn add_glob(mut self, pattern: &str) -> Self {
        self.globs.push(pattern.into());
        self
    }

    /// Leaves out files by their names, such as `moe_*.cu`, or by a folder that they are in, as `tests/*`.
    pub fn exclude(mut self, patterns: &[&str]) -> Self {
        self.excluded
            .extend(patterns.iter().copied().map(String::from));
        self
    }

    /// Has Cargo watch these paths too. cukiln finds the headers by itself.
    pub fn watch<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, paths: I) -> Self {
        self.watched.extend(owned(paths));
        self
    }

    /// The paths of [`watch`](Self::watch).
    pub fn watch_paths(&self) -> &[PathBuf] {
        &self.watched
    }

    /// The folders in which a new file could be a new source.
    pub(crate) fn searched_folders(&self) -> impl Iterator<Item = PathBuf> {
        let fixed_part = |pattern: &str| {
            Path::new(pattern)
                .iter()
                .take_while(|part| !part.to_string_lossy().contains(['*', '?', '[']))
                .collect::<PathBuf>()
        };
        let folders = self
            .patterns()
            .into_iter()
            .map(fixed_part)
            .chain(self.folders.clone());
        // The package's own folder may hold the target folder, which always changes.
        folders.filter(|folder| folder.is_dir() && !folder.join("Cargo.toml").exists())
    }

    fn patterns(&self) -> Vec<&str> {
        if self.files.is_empty() && self.folders.is_empty() && self.globs.is_empty() {
            return vec!["src/**/*.cu"];
        }
        self.globs.iter().map(String::as_str).collect()
    }

    /// The sources, sorted.
    pub fn resolve(&self) -> Result<Vec<PathBuf>> {
        if let Some(missing) = self
            .files
            .iter()
            .chain(&self.folders)
            .find(|path| !path.exists())
        {
            return Err(Error::SourcePathNotFound(missing.clone()));
        }
        let found = self
            .folders
            .iter()
            .flat_map(|dir| files_below(dir))
            .chain(self.patterns().into_iter().flat_map(matching));
        let sources = found
            .filter(|path| path.extension().is_some_and(|ending| ending == "cu"))
            .chain(self.files.clone());
        Ok(sources
            .filter(|path| !self.is_excluded(path))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.iter().any(|pattern| {
            match pattern
                .strip_suffix("/*")
                .filter(|folder| !folder.contains('/'))
            {
                // The path's first folder doesn't count.
                Some(folder) => path
                    .parent()
                    .is_some_and(|dir| dir.iter().skip(1).any(|part| part == folder)),
                None => matches_name(pattern, file_name(path)),
            }
        })
    }
}

/// The `.cuh` files below `dirs`, sorted.
pub fn collect_headers<P: AsRef<Path>>(dirs: &[P]) -> Vec<PathBuf> {
    let headers = dirs
        .iter()
        .flat_map(|dir| matching(&format!("{}/**/*.cuh", dir.as_ref().display())));
    headers.collect::<BTreeSet<_>>().into_iter().collect()
}
