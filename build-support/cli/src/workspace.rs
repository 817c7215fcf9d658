//! What Cargo knows of the packages around a folder.

use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

const BUILDER: &str = "cukiln-build";

/// The part of `cargo metadata` that the commands use.
#[derive(Deserialize)]
pub struct Metadata {
    pub packages: Vec<Package>,
    pub workspace_root: PathBuf,
    target_directory: PathBuf,
    build_directory: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
    pub features: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    features: Vec<String>,
}

impl Metadata {
    /// The workspace's own packages. `None` if `dir` is in no workspace that Cargo can read.
    pub fn of_members(dir: &Path) -> Option<Self> {
        Self::read(dir, &["--no-deps"])
    }

    /// Those, and all that they depend on.
    pub fn with_dependencies(dir: &Path) -> Option<Self> {
        // Other platforms' packages have not been downloaded, and --frozen leaves the project as it is.
        let arguments = [
            "--frozen",
            "--filter-platform",
            &cukiln_build::tool::host_target(),
        ];
        // Kernels are often behind a feature. But what another feature needs may not have been downloaded.
        Self::read(dir, &[&arguments[..], &["--all-features"]].concat())
            .or_else(|| Self::read(dir, &arguments))
    }

    fn read(dir: &Path, arguments: &[&str]) -> Option<Self> {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .args(["metadata", "--format-version=1"])
            .args(arguments)
            .current_dir(dir);
        serde_json::from_slice(&cargo.output().ok()?.stdout).ok()
    }

    /// The folders that hold build scripts' output.
    pub fn output_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = Vec::from_iter(
            self.build_directory
                .iter()
                .chain([&self.target_directory])
                .cloned(),
        );
        dirs.dedup();
        dirs
    }

    /// The innermost package that `dir` lies in.
    pub fn package_around(&self, dir: &Path) -> Option<&Package> {
        let dir = dir.canonicalize().ok()?;
        let is_around = |package: &&Package| {
            package
                .dir()
                .canonicalize()
                .is_ok_and(|top| dir.starts_with(top))
        };
        self.packages
            .iter()
            .filter(is_around)
            .max_by_key(|package| package.dir().components().count())
    }
}

impl Package {
    pub fn dir(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    pub fn uses_builder(&self) -> bool {
        self.dependencies
            .iter()
            .any(|dependency| dependency.name == BUILDER)
    }

    /// Whether it uses the builder, and has no way to turn on the feature that unpacks downloads.
    pub fn cannot_download(&self) -> bool {
        let builders = Vec::from_iter(
            self.dependencies
                .iter()
                .filter(|dependency| dependency.name == BUILDER),
        );
        let always = builders
            .iter()
            .flat_map(|builder| &builder.features)
            .map(String::as_str);
        let passed_on = self
            .features
            .values()
            .flatten()
            .filter_map(|item| Some(item.strip_prefix(BUILDER)?.split_once('/')?.1));
        !builders.is_empty()
            && !always
                .chain(passed_on)
                .any(|feature| ["download", "archives"].contains(&feature))
    }
}
