//! The chained builder of an entry, and of its tables.

use super::api::{settings, source_settings, spanned, typed_all};
use crate::config::{self, Kind};
use std::fmt::Display;
use std::path::Path;

/// Modules or a library, with settings that add to the set's.
#[derive(Clone, Debug)]
#[must_use]
pub struct Entry {
    pub(super) entry: config::Entry,
}

impl Entry {
    #[track_caller]
    fn new(kind: Kind) -> Self {
        Self {
            entry: config::Entry {
                kind,
                place: spanned("").place,
                ..config::Entry::default()
            },
        }
    }

    /// One module for each `.cu` or `.ptx` file that the path or glob matches.
    #[track_caller]
    pub fn module(sources: impl AsRef<Path>) -> Self {
        Self::new(Kind::Module).source(sources)
    }

    /// A library that the program loads at run time.
    #[track_caller]
    pub fn shared_library(name: &str) -> Self {
        Self::new(Kind::Shared).name(name)
    }

    /// A library that is linked into the program.
    #[track_caller]
    pub fn static_library(name: &str) -> Self {
        Self::new(Kind::Static).name(name)
    }

    /// Names a module that has one source, or several with [`rdc`](Self::rdc).
    #[track_caller]
    pub fn name(mut self, name: &str) -> Self {
        self.entry.name = Some(spanned(name));
        self
    }

    /// Adds the files that a path or glob matches.
    #[track_caller]
    pub fn source(mut self, sources: impl AsRef<Path>) -> Self {
        self.entry
            .own
            .sources
            .push(spanned(sources.as_ref().display()));
        self
    }

    /// Leaves out the files that a path or glob matches.
    #[track_caller]
    pub fn exclude(mut self, sources: impl AsRef<Path>) -> Self {
        self.entry
            .own
            .exclude
            .push(spanned(sources.as_ref().display()));
        self
    }

    settings!(self: Self => entry.own.settings);

    /// Leaves out lower archs, and the whole entry if none remains.
    #[track_caller]
    pub fn min_arch(mut self, arch: impl Display) -> Self {
        self.entry.own.min_arch = Some(spanned(arch));
        self
    }

    /// Leaves out this arch and later ones, and the whole entry if none remains.
    #[track_caller]
    pub fn below_arch(mut self, arch: impl Display) -> Self {
        self.entry.own.below_arch = Some(spanned(arch));
        self
    }

    /// Leaves the entry out with an older toolkit than this, such as `12.8`.
    #[track_caller]
    pub fn min_toolkit(mut self, version: &str) -> Self {
        self.entry.own.min_toolkit = Some(spanned(version));
        self
    }

    /// Leaves the entry out unless this Cargo feature is on.
    #[track_caller]
    pub fn feature(mut self, feature: &str) -> Self {
        self.entry.own.features.push(spanned(feature));
        self
    }

    /// Sets this `cfg` for the crate when the entry is built.
    #[track_caller]
    pub fn cfg(mut self, name: &str) -> Self {
        self.entry.own.cfgs.push(spanned(name));
        self
    }

    /// Builds a module once for each value of the macro `name`, and for every combination with other such macros.
    #[track_caller]
    pub fn variants(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.entry.variants.push(config::Axis {
            key: spanned(name),
            values: values.into_iter().map(|value| value.to_string()).collect(),
        });
        self
    }

    /// Leaves out the variants that have all of these values, each written as `TILE=32`.
    #[track_caller]
    pub fn exclude_variants(mut self, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.entry.exclude_variants.push(typed_all(values));
        self
    }

    /// Also packs a module's images into a fatbin.
    pub fn fatbin(mut self, on: bool) -> Self {
        self.entry.fatbin = on;
        self
    }

    /// Compiles the sources as relocatable device code, and links that.
    pub fn rdc(mut self, on: bool) -> Self {
        self.entry.rdc = on;
        self
    }

    /// Whether a static library is position-independent. The default is true.
    pub fn pic(mut self, on: bool) -> Self {
        self.entry.no_pic = !on;
        self
    }

    /// How a library gets the CUDA runtime: `static` (the default), `shared` or `none`.
    #[track_caller]
    pub fn cudart(mut self, linking: &str) -> Self {
        self.entry.cudart = Some(spanned(linking));
        self
    }

    /// Links another library, written as `cublas` or `static=helper`.
    #[track_caller]
    pub fn link(mut self, library: &str) -> Self {
        self.entry.links.push(spanned(library));
        self
    }

    /// Adds a folder to search for linked libraries.
    #[track_caller]
    pub fn link_search(mut self, dir: impl AsRef<Path>) -> Self {
        self.entry.link_search.push(spanned(dir.as_ref().display()));
        self
    }

    /// Builds a shared library once for each arch, with the [`when`](Self::when) tables that hold for it.
    pub fn per_arch(mut self, on: bool) -> Self {
        self.entry.per_arch = on;
        self
    }

    /// Makes an instance of a template kernel, such as `attend<{float, __half}, 64>`.
    #[track_caller]
    pub fn instantiate(mut self, instance: &str) -> Self {
        self.entry.instantiate.push(spanned(instance));
        self
    }

    /// Adds what the entry has only on conditions.
    pub fn when(mut self, table: When) -> Self {
        self.entry.when.push(table.clause);
        self
    }

    /// Adds settings for some of its sources alone.
    pub fn file(mut self, table: File) -> Self {
        self.entry.files.push(table.file);
        self
    }
}

/// A `when` table: conditions that must all hold, and what they bring.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct When {
    clause: config::Clause,
}

impl When {
    /// A table that always holds, and brings nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Holds with this Cargo feature.
    #[track_caller]
    pub fn feature(mut self, feature: &str) -> Self {
        self.clause.features.push(spanned(feature));
        self
    }

    /// Holds from this arch up.
    #[track_caller]
    pub fn min_arch(mut self, arch: impl Display) -> Self {
        self.clause.min_arch = Some(spanned(arch));
        self
    }

    /// Adds line information for profilers.
    pub fn lineinfo(mut self, on: bool) -> Self {
        self.clause.settings.lineinfo = Some(on);
        self
    }

    /// Compiles for the debugger, without optimisation.
    pub fn debug(mut self, on: bool) -> Self {
        self.clause.settings.debug = Some(on);
        self
    }

    /// Holds below this arch.
    #[track_caller]
    pub fn below_arch(mut self, arch: impl Display) -> Self {
        self.clause.below_arch = Some(spanned(arch));
        self
    }

    /// Holds from this toolkit version up.
    #[track_caller]
    pub fn min_toolkit(mut self, version: &str) -> Self {
        self.clause.min_toolkit = Some(spanned(version));
        self
    }

    /// Holds below this toolkit version.
    #[track_caller]
    pub fn below_toolkit(mut self, version: &str) -> Self {
        self.clause.below_toolkit = Some(spanned(version));
        self
    }

    /// Holds in `debug` or in `release` builds.
    #[track_caller]
    pub fn profile(mut self, profile: &str) -> Self {
        self.clause.profile = Some(spanned(profile));
        self
    }

    /// Holds if the Rust target has this text in it.
    #[track_caller]
    pub fn target(mut self, part: &str) -> Self {
        self.clause.target = Some(spanned(part));
        self
    }

    /// Adds the files that a path or glob matches. With [`archs`](Self::archs), they are built for those alone.
    #[track_caller]
    pub fn source(mut self, sources: impl AsRef<Path>) -> Self {
        self.clause
            .sources
            .push(spanned(sources.as_ref().display()));
        self
    }

    /// Leaves out the files that a path or glob matches.
    #[track_caller]
    pub fn exclude(mut self, sources: impl AsRef<Path>) -> Self {
        self.clause
            .exclude
            .push(spanned(sources.as_ref().display()));
        self
    }

    /// Sets this `cfg` for the crate.
    #[track_caller]
    pub fn cfg(mut self, name: &str) -> Self {
        self.clause.cfgs.push(spanned(name));
        self
    }

    source_settings!(self: Self => clause.settings);
}

/// A `file` table: settings for some of an entry's sources alone.
#[derive(Clone, Debug)]
#[must_use]
pub struct File {
    file: config::FileSettings,
}

impl File {
    /// For the sources that a path or glob matches.
    #[track_caller]
    pub fn new(sources: impl AsRef<Path>) -> Self {
        Self {
            file: config::FileSettings {
                sources: vec![spanned(sources.as_ref().display())],
                ..config::FileSettings::default()
            },
        }
    }

    source_settings!(self: Self => file.settings);
}
