//! Header libraries from git, which become cukiln's pinned headers.

use crate::{Error, Result, variable};
use cukiln_build::stand_in::Repository;
use std::path::{Path, PathBuf};

const CUTLASS: &str = "cutlass";
const CUTLASS_URL: &str = "https://github.com/NVIDIA/cutlass.git";
/// The commit that cudaforge 0.1 takes if a script names none.
const CUTLASS_COMMIT: &str = "7127592069c2fe01b041e174ba4345ef9b279671";

/// A commit of a repository, and the folders in it that are wanted.
#[derive(Debug, Clone)]
pub struct ExternalDependency {
    /// Its name. `CUKILN_HEADERS_<NAME>` can point at a local copy.
    pub name: String,
    /// Where it is cloned from.
    pub repo_url: String,
    /// The commit.
    pub commit: String,
    /// The folders to search for headers.
    pub include_paths: Vec<String>,
    /// Other folders to fetch.
    pub extra_paths: Vec<String>,
    /// Whether the submodules in those folders are fetched.
    pub recurse_submodules: bool,
}

fn owned(texts: Vec<&str>) -> Vec<String> {
    texts.into_iter().map(String::from).collect()
}

fn include_flag(dir: &Path) -> String {
    format!("-I{}", dir.display())
}

impl ExternalDependency {
    /// NVIDIA's CUTLASS.
    pub fn cutlass(commit: Option<&str>) -> Self {
        Self::git(
            CUTLASS,
            CUTLASS_URL,
            commit.unwrap_or(CUTLASS_COMMIT),
            vec!["include", "tools/util/include"],
            Vec::new(),
            true,
        )
    }

    /// Any repository.
    pub fn git(
        name: &str,
        repo_url: &str,
        commit: &str,
        include_paths: Vec<&str>,
        extra_paths: Vec<&str>,
        recurse_submodules: bool,
    ) -> Self {
        Self {
            name: name.into(),
            repo_url: repo_url.into(),
            commit: commit.into(),
            include_paths: owned(include_paths),
            extra_paths: owned(extra_paths),
            recurse_submodules,
        }
    }

    pub(crate) fn repository(&self) -> Repository {
        let home = variable("CUDAFORGE_HOME").map(PathBuf::from);
        Repository {
            name: self.name.clone(),
            url: self.repo_url.clone(),
            rev: self.commit.clone(),
            include: self.include_paths.clone(),
            extra: self.extra_paths.clone(),
            is_recursive: self.recurse_submodules,
            copy: home
                .clone()
                .or(std::env::home_dir().map(|home| home.join(".cudaforge")))
                .and_then(|home| self.checkout_in(&home)),
            home,
        }
    }

    /// The checkout that the real cudaforge has left in its `home`, if that is at this commit.
    fn checkout_in(&self, home: &Path) -> Option<PathBuf> {
        let dir =
            home.join("git/checkouts")
                .join(format!("{}-{}", self.name, self.commit.get(..16)?));
        let is_at_commit =
            std::fs::read_to_string(dir.join(".git/HEAD")).ok()?.trim() == self.commit;
        (is_at_commit
            && self
                .extra_paths
                .iter()
                .chain(self.include_paths.first())
                .all(|folder| dir.join(folder).exists()))
        .then_some(dir)
    }

    /// Its folder, after fetching it unless this machine has. `out_dir` is used if there is no cache.
    pub fn fetch(&self, out_dir: &Path) -> Result<PathBuf> {
        self.repository()
            .fetch(out_dir)
            .map_err(|error| Error::GitOperationFailed(error.to_string()))
    }

    /// The `-I` arguments for its copy in `base_dir`.
    pub fn include_args(&self, base_dir: &Path) -> Vec<String> {
        let inside = self
            .include_paths
            .iter()
            .map(|folder| base_dir.join(folder))
            .filter(|dir| dir.exists());
        [base_dir.to_owned()]
            .into_iter()
            .chain(inside)
            .map(|dir| include_flag(&dir))
            .collect()
    }
}

/// Repositories and local folders of headers.
#[derive(Debug, Clone, Default)]
pub struct DependencyManager {
    pub(crate) repositories: Vec<ExternalDependency>,
    folders: Vec<PathBuf>,
}

impl DependencyManager {
    /// With none.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds [CUTLASS](ExternalDependency::cutlass).
    pub fn with_cutlass(mut self, commit: Option<&str>) -> Self {
        self.repositories.push(ExternalDependency::cutlass(commit));
        self
    }

    /// Adds [a repository](ExternalDependency::git).
    pub fn with_git_dependency(
        mut self,
        name: &str,
        repo: &str,
        commit: &str,
        include_paths: Vec<&str>,
        extra_paths: Vec<&str>,
        recurse_submodules: bool,
    ) -> Self {
        self.repositories.push(ExternalDependency::git(
            name,
            repo,
            commit,
            include_paths,
            extra_paths,
            recurse_submodules,
        ));
        self
    }

    /// Adds a folder, which counts if it exists.
    pub fn with_local_include<P: Into<PathBuf>>(mut self, path: P) -> Self {
        self.folders.push(path.into());
        self
    }

    pub(crate) fn local_flags(&self) -> impl Iterator<Item = String> {
        self.folders
            .iter()
            .filter(|dir| dir.exists())
            .map(|dir| include_flag(dir))
    }

    /// Fetches every repository, and returns all the `-I` arguments.
    pub fn fetch_all(&self, out_dir: &Path) -> Result<Vec<String>> {
        let mut flags: Vec<_> = self.local_flags().collect();
        for repository in &self.repositories {
            flags.extend(repository.include_args(&repository.fetch(out_dir)?));
        }
        Ok(flags)
    }

    /// Fetches the repository with this name, and returns its folder.
    pub fn fetch_dependency(&self, name: &str, out_dir: &Path) -> Result<PathBuf> {
        match self
            .repositories
            .iter()
            .find(|repository| repository.name == name)
        {
            Some(repository) => repository.fetch(out_dir),
            None => Err(Error::GitOperationFailed(format!(
                "no dependency is named `{name}`"
            ))),
        }
    }

    /// Whether one is named `cutlass`.
    pub fn has_cutlass(&self) -> bool {
        self.repositories
            .iter()
            .any(|repository| repository.name == CUTLASS)
    }
}

/// A copy of CUTLASS among Cargo's git checkouts: inside candle-flash-attn's, or one of its own.
pub fn resolve_cutlass_from_cargo_checkouts() -> Option<PathBuf> {
    let cargo_home = variable("CARGO_HOME")
        .map(PathBuf::from)
        .or(std::env::home_dir().map(|home| home.join(".cargo")))?;
    let checkouts = glob::Pattern::escape(cargo_home.join("git/checkouts").to_str()?);
    let places = ["candle-flash-attn-*", "cutlass-*"]
        .into_iter()
        .flat_map(|repository| {
            ["/cutlass", "/*/cutlass", "", "/*"]
                .map(|inside| format!("{checkouts}/{repository}{inside}/include"))
        });
    let include = places
        .flat_map(|pattern| glob::glob(&pattern).into_iter().flatten().flatten())
        .next()?;
    include.parent().map(PathBuf::from)
}
