//! What the user said: in kernels.toml, through the builder's methods, and in variables.
//!
//! Values are kept as they were typed, with their places. `plan` checks them and gives them meaning.

mod bump;
pub(crate) mod cargo;
pub(crate) mod compiler;
pub(crate) mod debugging;
pub(crate) mod env;
mod features;
pub(crate) mod flags;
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
pub(crate) struct Spanned {
    pub text: String,
    pub place: String,
}

impl Spanned {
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
    pub named: Vec<(Spanned, Spanned)>,
}

/// A `[[headers]]` table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    pub name: Spanned,
    pub url: Option<Spanned>,
    pub sha256: Option<Spanned>,
    pub git: Option<Spanned>,
    pub rev: Option<Spanned>,
    pub include: Vec<Spanned>,
}

/// What both a set and an entry may say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub include: Vec<Spanned>,
    /// Folders of headers whose warnings are not shown.
    pub system_include: Vec<Spanned>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<Spanned>,
    pub flags: Vec<Spanned>,
    /// Whether each of those is one argument of a call of nvcc, which may be any that nvcc takes.
    pub are_arguments: bool,
    pub archs: Vec<Spanned>,
    pub lineinfo: Option<bool>,
    pub debug: Option<bool>,
    pub share_front_end: Option<bool>,
    pub virtual_arch: Option<Spanned>,
    /// Which archs get PTX beside their cubins, or in place of them.
    pub ptx: Option<Spanned>,
    /// A lower arch than this is an error.
    pub require_arch: Option<Spanned>,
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
            are_arguments,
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
        self.are_arguments |= are_arguments;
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
    pub key: Spanned,
    pub values: Vec<String>,
}

/// A `[[module]]` or a `[[library]]`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub kind: Kind,
    pub place: String,
    pub name: Option<Spanned>,
    /// Its own conditions and contents. It is left out if they don't hold, and `min_arch` and `below_arch` also drop archs.
    pub own: Clause,
    /// Contents that it has only on conditions.
    pub when: Vec<Clause>,
    /// Settings that only some of its sources have.
    pub files: Vec<FileSettings>,
    /// Whether a shared library is built once for each arch.
    pub per_arch: bool,
    pub variants: Vec<Axis>,
    /// Each is a list of `KEY=VALUE` that together rule a variant out.
    pub exclude_variants: Vec<Vec<Spanned>>,
    /// The instances of template kernels to make.
    pub instantiate: Vec<Spanned>,
    pub fatbin: bool,
    pub rdc: bool,
    pub no_pic: bool,
    pub cudart: Option<Spanned>,
    pub links: Vec<Spanned>,
    pub link_search: Vec<Spanned>,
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
    pub sources: Vec<Spanned>,
    pub settings: Settings,
}

/// Conditions, and what they bring.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clause {
    pub features: Vec<Spanned>,
    pub min_arch: Option<Spanned>,
    pub below_arch: Option<Spanned>,
    pub min_toolkit: Option<Spanned>,
    pub below_toolkit: Option<Spanned>,
    pub profile: Option<Spanned>,
    pub target: Option<Spanned>,
    pub sources: Vec<Spanned>,
    pub exclude: Vec<Spanned>,
    pub cfgs: Vec<Spanned>,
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
    pub name: Option<Spanned>,
    pub version: Option<Spanned>,
    pub prebuilt: Option<Spanned>,
    /// The archs of a packaged bundle, if they are not the usual ones.
    pub package_archs: Vec<Spanned>,
    /// Whether the crate builds without kernels where there is no toolkit.
    pub optional: Option<bool>,
    pub compress: Option<bool>,
    /// `false`, or the edition of the typed bindings.
    pub bindings: Option<Spanned>,
    /// Whether a prebuilt bundle comes before a toolkit.
    pub prefer_prebuilt: Option<bool>,
    /// Whether a build keeps compile_commands.json current.
    pub compile_commands: Option<bool>,
    pub headers: Vec<Headers>,
    /// The names of C++ types, each with the path of the Rust type to use for it.
    pub types: Vec<(Spanned, Spanned)>,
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
            types,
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
        self.types.extend_from_slice(types);
        self.settings.overlay(settings);
        self.entries.extend_from_slice(entries);
    }

    /// The set's version, or the default.
    pub fn version(&self) -> crate::Result<Version> {
        self.version
            .as_ref()
            .map_or(Ok(Version::new(1, 0, 0)), Spanned::parse)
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
    pub fn flag_lists(&self) -> impl Iterator<Item = &[Spanned]> {
        let files = self.entries.iter().flat_map(|entry| &entry.files);
        [&self.settings]
            .into_iter()
            .chain(self.clauses().map(|clause| &clause.settings))
            .chain(files.map(|file| &file.settings))
            .map(|settings| &settings.flags[..])
    }
}
