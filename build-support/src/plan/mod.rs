//! Turns a configuration into the exact list of what to build. It starts no process and writes nothing.

pub(crate) mod archs;
mod entries;
pub(crate) mod flags;
pub(crate) mod links;
pub(crate) mod names;
mod sources;
mod variants;

pub(crate) use flags::Options;
pub(crate) use variants::Variant;

use crate::base::process::survives_shell;
use crate::config::env::{Env, Features};
use crate::config::{Config, Typed};
use crate::{Error, Result, nvcc::Toolchain, store::key::Fields};
use cukiln_stamp::{Arch, CudaVersion, Version, text::join};
use std::{collections::BTreeSet, sync::Arc};

/// What is known about the build, beside its configuration.
pub(crate) struct Facts<'a> {
    pub env: &'a Env,
    pub features: &'a Features,
    pub platform: &'a Platform,
    /// The top-level archs.
    pub archs: Vec<Typed>,
    /// Absent when nothing will be compiled.
    pub toolchain: Option<&'a Toolchain>,
    /// Absent with declarations only, when every condition on the toolkit or the archs counts as met.
    pub toolkit: Option<CudaVersion>,
    pub fast: bool,
    /// Whether an entry whose `min_arch` leaves it no arch gets that one, where the toolkit has it.
    pub every_entry: bool,
}

/// Rust target names.
pub(crate) struct Platform {
    pub target: String,
    pub host: String,
}

impl Platform {
    pub fn is_msvc(&self) -> bool {
        self.target.ends_with("-msvc")
    }
}

/// A set's name and version.
pub(crate) struct Identity {
    pub name: String,
    pub version: Version,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub archs: Vec<Arch>,
    pub modules: Vec<Module>,
    pub libraries: Vec<Library>,
    /// The entries' own cfgs that are on, and all that could be.
    pub cfgs: BTreeSet<String>,
    pub known_cfgs: BTreeSet<String>,
    /// Whether a condition left anything out.
    pub partial: bool,
    /// Folders in which a new file would change the plan, and files that it was read from.
    pub folders: Vec<String>,
    pub files: Vec<String>,
}

pub(crate) struct Module {
    pub name: String,
    pub source: String,
    pub archs: Vec<Arch>,
    pub options: Arc<Options>,
    pub variants: Arc<[Variant]>,
    pub share_front_end: bool,
    pub fatbin: bool,
    /// The `when` tables of its entry that don't hold, counted from one.
    pub unmet: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cudart {
    Static,
    Shared,
    None,
}

pub(crate) struct Library {
    pub name: String,
    pub shared: bool,
    /// Each source, with the options for its language.
    pub sources: Vec<(String, Arc<Options>)>,
    pub archs: Vec<Arch>,
    pub options: Arc<Options>,
    pub cudart: Cudart,
    /// `NAME` or `static=NAME`.
    pub links: Vec<String>,
    pub link_search: Vec<String>,
}

pub(crate) fn extension(source: &str) -> &str {
    source
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}

impl Identity {
    pub fn new(config: &Config, default_name: &str) -> Result<Self> {
        Ok(Self {
            name: config
                .name
                .as_ref()
                .map_or_else(|| Ok(names::default_set_name(default_name)), names::checked)?,
            version: config.version()?,
        })
    }
}

impl Module {
    /// Everything that the configuration says about it.
    pub fn settings(&self) -> Fields {
        let mut fields = self
            .options
            .preprocessor_fields()
            .and(&self.options.compiler_fields());
        fields
            .add("source", &self.source)
            .add("archs", join(&self.archs, " "));
        fields.add_all(
            "variant",
            self.variants
                .iter()
                .map(Variant::name)
                .filter(|name| !name.is_empty()),
        );
        fields
            .with("share_front_end", self.share_front_end)
            .with("fatbin", self.fatbin)
    }
}

impl Library {
    /// Everything that the configuration says about it.
    pub fn settings(&self, platform: &Platform) -> Fields {
        let mut fields = self
            .options
            .preprocessor_fields()
            .and(&self.options.compiler_fields());
        fields
            .add_all("source", self.sources.iter().map(|(source, _)| source))
            .add("archs", join(&self.archs, " "));
        fields
            .add_all("link", &self.links)
            .add_all("link_search", &self.link_search)
            .add("target", &platform.target);
        fields
            .with("shared", self.shared)
            .with("cudart", format!("{:?}", self.cudart))
    }

    pub fn file(&self, platform: &Platform) -> String {
        match (platform.is_msvc(), self.shared) {
            (false, true) => format!("lib{}.so", self.name),
            (false, false) => format!("lib{}.a", self.name),
            (true, true) => format!("{}.dll", self.name),
            (true, false) => format!("{}.lib", self.name),
        }
    }
}

/// Refuses a path that nvcc's shell would change or run.
pub(crate) fn check_path(path: &str, place: &str) -> Result<()> {
    if survives_shell(path) {
        return Ok(());
    }
    let help = "nvcc runs its steps through a shell: move or rename it so that it has no `$`, backtick, `\"` or backslash";
    Err(Error::config(
        place,
        format!("nvcc can't take the path `{path}`"),
        help,
    ))
}
