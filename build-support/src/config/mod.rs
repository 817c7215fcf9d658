//! What the user said: in kernels.toml, through the builder's methods, and in variables.
//!
//! Values are kept as they were typed, with their places. `plan` checks them and gives them meaning.

mod bump;
pub(crate) mod compiler;
pub(crate) mod env;
mod features;
pub(crate) mod flags;
pub(crate) mod offline;
mod package;
mod parse;
mod platform;
mod profile;
mod tables;
pub(crate) mod variables;

pub use bump::{Part, bump_version};
pub use features::Features;
pub(crate) use package::Package;
#[cfg(test)]
pub(crate) use parse::parse;
pub(crate) use parse::read;
pub(crate) use platform::Platform;
pub(crate) use profile::Profile;

use cukiln_stamp::Version;

/// The usual name of the configuration file.
pub(crate) const FILE: &str = "kernels.toml";

/// A value as it was typed, and where: `kernels.toml:7`, `build.rs:3` or a variable's name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Typed {
    pub text: String,
    pub place: String,
}

impl Typed {
    pub fn new(text: impl Into<String>, place: &str) -> Self {
        Self {
            text: text.into(),
            place: place.into(),
        }
    }

    /// Parses the text, with an error that points at its place.
    pub fn parse<T: std::str::FromStr<Err = cukiln_stamp::ParseError>>(&self) -> crate::Result<T> {
        self.text
            .parse()
            .map_err(|why| crate::Error::config(&self.place, why, "correct the value"))
    }
}

/// Something that a kernel uses, and a budget can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Registers,
    Spills,
    Stack,
    SharedMemory,
}

impl Resource {
    pub const ALL: [Self; 4] = [
        Self::Registers,
        Self::Spills,
        Self::Stack,
        Self::SharedMemory,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Spills => "spills",
            Self::Stack => "stack",
            Self::SharedMemory => "shared_memory",
        }
    }
}

/// The most that any kernel may use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget {
    /// Each resource's key and its limit. The last of one key counts.
    pub named: Vec<(Typed, Typed)>,
}

/// A `[[headers]]` table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    pub name: Typed,
    pub url: Option<Typed>,
    pub sha256: Option<Typed>,
    pub git: Option<Typed>,
    pub rev: Option<Typed>,
    pub include: Vec<Typed>,
}

/// What both a set and an entry may say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub include: Vec<Typed>,
    /// Folders of headers whose warnings are not shown.
    pub system_include: Vec<Typed>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<Typed>,
    pub flags: Vec<Typed>,
    pub archs: Vec<Typed>,
    pub lineinfo: Option<bool>,
    pub debug: Option<bool>,
    pub share_front_end: Option<bool>,
    pub virtual_arch: Option<Typed>,
    /// Which archs get PTX beside their cubins, or in place of them.
    pub ptx: Option<Typed>,
    /// A lower arch than this is an error.
    pub require_arch: Option<Typed>,
    pub budget: Budget,
}

impl Settings {
    /// Adds what `over` says. Its archs and switches replace ours, and its lists follow ours.
    pub fn overlay(&mut self, over: &Self) {
        let Self {
            include,
            system_include,
            defines,
            flags,
            archs,
            lineinfo,
            debug,
            share_front_end,
            virtual_arch,
            ptx,
            require_arch,
            budget,
        } = over;
        self.system_include.extend_from_slice(system_include);
        self.include.extend_from_slice(include);
        self.defines.extend_from_slice(defines);
        self.flags.extend_from_slice(flags);
        if !archs.is_empty() {
            self.archs.clone_from(archs);
        }
        self.lineinfo = lineinfo.or(self.lineinfo);
        self.debug = debug.or(self.debug);
        self.share_front_end = share_front_end.or(self.share_front_end);
        self.virtual_arch = virtual_arch.clone().or(self.virtual_arch.take());
        self.ptx = ptx.clone().or(self.ptx.take());
        self.require_arch = require_arch.clone().or(self.require_arch.take());
        self.budget.named.extend_from_slice(&budget.named);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Module,
    Shared,
    Static,
}

/// One macro of `variants`, and the values that it takes.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub key: Typed,
    pub values: Vec<String>,
}

/// A `[[module]]` or a `[[library]]`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub place: String,
    pub name: Option<Typed>,
    /// Its own conditions and contents. It is left out if they don't hold, and `min_arch` also drops lower archs.
    pub own: Clause,
    /// Contents that it has only on conditions.
    pub when: Vec<Clause>,
    /// Settings that only some of its sources have.
    pub files: Vec<FileSettings>,
    /// Whether a shared library is built once for each arch.
    pub per_arch: bool,
    pub variants: Vec<Axis>,
    /// Each is a list of `KEY=VALUE` that together rule a variant out.
    pub exclude_variants: Vec<Vec<Typed>>,
    /// The instances of template kernels to make.
    pub instantiate: Vec<Typed>,
    pub fatbin: bool,
    pub rdc: bool,
    pub no_pic: bool,
    pub cudart: Option<Typed>,
    pub links: Vec<Typed>,
    pub link_search: Vec<Typed>,
}

impl Entry {
    /// Its own clause, and then its `when` tables.
    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        [&self.own].into_iter().chain(&self.when)
    }
}

/// A `file` table: what is said about some of an entry's sources alone.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileSettings {
    pub sources: Vec<Typed>,
    pub settings: Settings,
}

/// Conditions, and what they bring.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clause {
    pub features: Vec<Typed>,
    pub min_arch: Option<Typed>,
    pub below_arch: Option<Typed>,
    pub min_toolkit: Option<Typed>,
    pub below_toolkit: Option<Typed>,
    pub profile: Option<Typed>,
    pub target: Option<Typed>,
    pub sources: Vec<Typed>,
    pub exclude: Vec<Typed>,
    pub cfgs: Vec<Typed>,
    pub settings: Settings,
}

impl Clause {
    /// Whether all the Cargo features that it asks for are on.
    pub fn is_enabled(&self, features: &Features) -> bool {
        self.features
            .iter()
            .all(|feature| features.has(&feature.text))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub name: Option<Typed>,
    pub version: Option<Typed>,
    pub prebuilt: Option<Typed>,
    /// The archs of a packaged bundle, if they are not the usual ones.
    pub package_archs: Vec<Typed>,
    /// Whether the crate builds without kernels where there is no toolkit.
    pub optional: Option<bool>,
    pub compress: Option<bool>,
    /// `false`, or the edition of the typed bindings.
    pub bindings: Option<Typed>,
    /// Whether a prebuilt bundle comes before a toolkit.
    pub prefer_prebuilt: Option<bool>,
    /// Whether a build keeps compile_commands.json current.
    pub compile_commands: Option<bool>,
    pub headers: Vec<Headers>,
    pub settings: Settings,
    pub entries: Vec<Entry>,
}

impl Config {
    /// Adds what a build script said to what the file said.
    pub fn overlay(&mut self, over: &Self) {
        let Self {
            name,
            version,
            prebuilt,
            package_archs,
            optional,
            compress,
            bindings,
            prefer_prebuilt,
            compile_commands,
            headers,
            settings,
            entries,
        } = over;
        self.name = name.clone().or(self.name.take());
        self.version = version.clone().or(self.version.take());
        self.prebuilt = prebuilt.clone().or(self.prebuilt.take());
        if !package_archs.is_empty() {
            self.package_archs.clone_from(package_archs);
        }
        self.optional = optional.or(self.optional);
        self.compress = compress.or(self.compress);
        self.bindings = bindings.clone().or(self.bindings.take());
        self.prefer_prebuilt = prefer_prebuilt.or(self.prefer_prebuilt);
        self.compile_commands = compile_commands.or(self.compile_commands);
        self.headers.extend_from_slice(headers);
        self.settings.overlay(settings);
        self.entries.extend_from_slice(entries);
    }

    /// The set's version, or the default.
    pub fn version(&self) -> crate::Result<Version> {
        self.version
            .as_ref()
            .map_or(Ok(Version::new(1, 0, 0)), Typed::parse)
    }

    /// Whether it has entries, and each needs a Cargo feature that is off.
    pub fn is_switched_off(&self, features: &Features) -> bool {
        !self.entries.is_empty()
            && !self
                .entries
                .iter()
                .any(|entry| entry.own.is_enabled(features))
    }

    /// Whether features leave any library to build.
    pub fn has_libraries(&self, features: &Features) -> bool {
        let is_built = |entry: &Entry| entry.kind != Kind::Module && entry.own.is_enabled(features);
        self.entries.iter().any(is_built)
    }

    /// The clauses of every entry.
    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.entries.iter().flat_map(Entry::clauses)
    }

    /// Every list of flags in it.
    pub fn flag_lists(&self) -> impl Iterator<Item = &[Typed]> {
        let files = self.entries.iter().flat_map(|entry| &entry.files);
        [&self.settings]
            .into_iter()
            .chain(self.clauses().map(|clause| &clause.settings))
            .chain(files.map(|file| &file.settings))
            .map(|settings| &settings.flags[..])
    }
}
