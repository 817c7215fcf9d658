//! Which packages a command is about.

use crate::Result;
use crate::args::BuildOptions;
use crate::workspace::{Metadata, Package};
use clap::Args;
use cukiln_stamp::text::list;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const FILE: &str = "kernels.toml";

#[derive(Args, Clone)]
pub struct Project {
    /// The configuration [default: the nearest kernels.toml, here or above]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["package", "workspace"])]
    config: Option<PathBuf>,
    /// Work on this package
    #[arg(short, long, value_name = "NAME")]
    pub package: Vec<String>,
    /// Work on every member that has kernels [default: at a workspace's top, if that has none itself]
    #[arg(long, conflicts_with = "package")]
    pub workspace: bool,
}

/// The packages that a command can serve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Serves {
    WithFile,
    /// Also those whose sets build.rs configures.
    WithBuilder,
}

fn nearest(names: &[&str]) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    here.ancestors()
        .find(|dir| names.iter().any(|name| dir.join(name).is_file()))
        .map(PathBuf::from)
}

impl Project {
    pub fn file(&self) -> PathBuf {
        match &self.config {
            Some(dir) if dir.is_dir() => dir.join(FILE),
            Some(file) => file.clone(),
            None => nearest(&[FILE, "Cargo.toml"])
                .unwrap_or_default()
                .join(FILE),
        }
    }

    pub fn dir(&self) -> std::io::Result<PathBuf> {
        Ok(std::path::absolute(self.file())?
            .parent()
            .map_or_else(PathBuf::new, Path::to_owned))
    }

    pub fn of(package: &Package) -> Self {
        Self {
            config: Some(package.dir().join(FILE)),
            package: Vec::new(),
            workspace: false,
        }
    }

    /// The workspace's members that it stands for. There are none if it is only about [`Self::file`].
    pub fn members(&self, serves: Serves) -> Result<Vec<Package>> {
        let is_asked = self.workspace || !self.package.is_empty();
        if !is_asked && (self.config.is_some() || self.file().exists()) {
            return Ok(Vec::new());
        }
        let dir = self.dir()?;
        let Some(Metadata {
            mut packages,
            workspace_root,
            ..
        }) = Metadata::of_members(&dir)
        else {
            let unknown = "Cargo finds no workspace here\n  help: run this in one, and make `cargo metadata` work";
            return if is_asked {
                Err(unknown.into())
            } else {
                Ok(Vec::new())
            };
        };
        let is_here = |other: &Path| other.canonicalize().ok() == dir.canonicalize().ok();
        let has_own_script = packages
            .iter()
            .any(|package| is_here(package.dir()) && package.uses_builder());
        if !is_asked && (has_own_script || !is_here(&workspace_root)) {
            return Ok(Vec::new());
        }
        packages.retain(|package| {
            package.dir().join(FILE).exists()
                || serves == Serves::WithBuilder && package.uses_builder()
        });
        let unknown = self
            .package
            .iter()
            .find(|name| packages.iter().all(|package| package.name != **name));
        if let Some(name) = unknown {
            let known = list(packages.iter().map(|package| &package.name));
            return Err(format!(
                "the workspace has no member `{name}` with a {FILE}\n  help: name one of: {known}"
            )
            .into());
        }
        packages.retain(|package| self.package.is_empty() || self.package.contains(&package.name));
        Ok(packages)
    }
}

impl BuildOptions {
    /// Does `work` for each package. If there are several, it also gets the package's name.
    pub fn for_each(&self, serves: Serves, work: impl Fn(&Self, Option<&str>) -> Result) -> Result {
        let members = self.project.members(serves)?;
        if members.is_empty() {
            return work(self, None);
        }
        let mut code = ExitCode::SUCCESS;
        for member in &members {
            let own = Self {
                project: Project::of(member),
                features: self.features_of(member, &members),
                ..self.clone()
            };
            if work(&own, (members.len() > 1).then_some(&member.name))? != ExitCode::SUCCESS {
                code = ExitCode::FAILURE;
            }
        }
        Ok(code)
    }

    /// As for Cargo, a feature goes to those of `all` that have it. One that none has stays, to be reported.
    fn features_of(&self, member: &Package, all: &[Package]) -> Vec<String> {
        let prefix = format!("{}/", member.name);
        let named = self
            .features
            .iter()
            .flat_map(|list| list.split_whitespace());
        let is_meant = |name: &&str| {
            member.features.contains_key(*name)
                || !all.iter().any(|other| {
                    other.features.contains_key(*name)
                        || name.starts_with(&format!("{}/", other.name))
                })
        };
        named
            .map(|name| name.strip_prefix(&prefix).unwrap_or(name))
            .filter(is_meant)
            .map(String::from)
            .collect()
    }
}
