//! The chained builder. Each method has the meaning of the kernels.toml key of its name.

use super::script;
use crate::Error;
use crate::config::{self, Config, Kind, Typed};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A value, with the caller's line for error messages.
#[track_caller]
fn typed(value: impl Display) -> Typed {
    let caller = std::panic::Location::caller();
    Typed::new(
        value.to_string(),
        &format!("{}:{}", caller.file(), caller.line()),
    )
}

#[track_caller]
fn typed_all(values: impl IntoIterator<Item = impl Display>) -> Vec<Typed> {
    let place = typed("").place;
    values
        .into_iter()
        .map(|value| Typed::new(value.to_string(), &place))
        .collect()
}

/// One set of kernels.
///
/// Without an entry or a [`config`](Self::config), it builds `kernels.toml`. What is said here adds to the file.
///
/// ```no_run
/// use cukiln_build::{Build, Entry};
///
/// Build::new()
///     .archs(["sm_80", "compute_80"])
///     .define("TILE", 32)
///     .module("cuda/**/*.cu")
///     .entry(Entry::static_library("launchers").source("host/*.cu").flag("-O3"))
///     .compile();
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    file: Option<PathBuf>,
    config: Config,
}

/// What a build made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Built {
    /// The bundle's folder, inside `OUT_DIR`. There is none with declarations only, or if features turn every entry off.
    pub bundle: Option<PathBuf>,
    /// The set's top-level architectures, such as `sm_80`.
    pub archs: Vec<String>,
}

/// The methods that a set and an entry share.
macro_rules! settings {
    ($this:ident: $receiver:ty => $($path:ident).+) => {
        /// Sets the architectures: `sm_*` for a cubin, `compute_*` for PTX.
        #[track_caller]
        pub fn archs(#[allow(unused_mut)] mut $this: $receiver, archs: impl IntoIterator<Item = impl Display>) -> $receiver {
            $this.$($path).+.archs = typed_all(archs);
            $this
        }

        /// Adds a folder to search for headers.
        #[track_caller]
        pub fn include(#[allow(unused_mut)] mut $this: $receiver, dir: impl AsRef<Path>) -> $receiver {
            $this.$($path).+.include.push(typed(dir.as_ref().display()));
            $this
        }

        /// Adds a folder to search for another project's headers, whose warnings are not shown.
        #[track_caller]
        pub fn system_include(#[allow(unused_mut)] mut $this: $receiver, dir: impl AsRef<Path>) -> $receiver {
            $this.$($path).+.system_include.push(typed(dir.as_ref().display()));
            $this
        }

        /// Defines a macro.
        #[track_caller]
        pub fn define(#[allow(unused_mut)] mut $this: $receiver, name: &str, value: impl Display) -> $receiver {
            $this.$($path).+.defines.push(typed(format!("{name}={value}")));
            $this
        }

        /// Adds an argument for nvcc.
        #[track_caller]
        pub fn flag(#[allow(unused_mut)] mut $this: $receiver, flag: impl Display) -> $receiver {
            $this.$($path).+.flags.push(typed(flag));
            $this
        }

        /// Puts line information in device code, for profilers.
        pub fn lineinfo(#[allow(unused_mut)] mut $this: $receiver, on: bool) -> $receiver {
            $this.$($path).+.lineinfo = Some(on);
            $this
        }

        /// Compiles for the debugger, without optimisation.
        pub fn debug(#[allow(unused_mut)] mut $this: $receiver, on: bool) -> $receiver {
            $this.$($path).+.debug = Some(on);
            $this
        }

        /// Runs the front end once, for this arch, and assembles its PTX for each plain arch from it up.
        #[track_caller]
        pub fn virtual_arch(#[allow(unused_mut)] mut $this: $receiver, arch: impl Display) -> $receiver {
            $this.$($path).+.virtual_arch = Some(typed(arch));
            $this
        }

        /// Runs the front end once for plain archs whose preprocessed text is equal. It can change the code.
        pub fn share_front_end(#[allow(unused_mut)] mut $this: $receiver, on: bool) -> $receiver {
            $this.$($path).+.share_front_end = Some(on);
            $this
        }
    };
}

impl Build {
    /// A set with nothing said yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from this file. All relative paths then start at its folder.
    pub fn config(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.file = Some(path.as_ref().into());
        self
    }

    /// Names the set. The default is the package's name, so a second set in one build script needs its own.
    #[track_caller]
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.config.name = Some(typed(name));
        self
    }

    /// Sets the set's own version. The default is 1.0.0.
    #[track_caller]
    pub fn version(&mut self, version: &str) -> &mut Self {
        self.config.version = Some(typed(version));
        self
    }

    /// Names the folder of bundles to use where there is no toolkit. The default is `prebuilt`.
    #[track_caller]
    pub fn prebuilt(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.config.prebuilt = Some(typed(dir.as_ref().display()));
        self
    }

    settings!(self: &mut Self => config.settings);

    /// Adds one module for each file that `sources` matches.
    #[track_caller]
    pub fn module(&mut self, sources: impl AsRef<Path>) -> &mut Self {
        self.entry(Entry::module(sources))
    }

    /// Adds modules or a library.
    pub fn entry(&mut self, entry: Entry) -> &mut Self {
        self.config.entries.push(entry.entry);
        self
    }

    /// Builds the set. On failure it prints the error and exits.
    pub fn compile(&self) -> Built {
        self.try_compile().unwrap_or_else(|error| {
            eprintln!("error: {error}");
            std::process::exit(1)
        })
    }

    /// Builds the set.
    pub fn try_compile(&self) -> Result<Built, Error> {
        let default = self
            .config
            .entries
            .is_empty()
            .then_some(Path::new(config::FILE));
        script::build(self.file.as_deref().or(default), &self.config)
    }
}

/// Modules or a library, with settings that add to the set's.
#[derive(Clone, Debug)]
#[must_use]
pub struct Entry {
    entry: config::Entry,
}

impl Entry {
    #[track_caller]
    fn new(kind: Kind) -> Self {
        Self {
            entry: config::Entry {
                kind,
                place: typed("").place,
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
        self.entry.name = Some(typed(name));
        self
    }

    /// Adds the files that a path or glob matches.
    #[track_caller]
    pub fn source(mut self, sources: impl AsRef<Path>) -> Self {
        self.entry
            .own
            .sources
            .push(typed(sources.as_ref().display()));
        self
    }

    /// Leaves out the files that a path or glob matches.
    #[track_caller]
    pub fn exclude(mut self, sources: impl AsRef<Path>) -> Self {
        self.entry
            .own
            .exclude
            .push(typed(sources.as_ref().display()));
        self
    }

    settings!(self: Self => entry.own.settings);

    /// Leaves out lower archs, and the whole entry if none remains.
    #[track_caller]
    pub fn min_arch(mut self, arch: impl Display) -> Self {
        self.entry.own.min_arch = Some(typed(arch));
        self
    }

    /// Leaves the entry out with an older toolkit than this, such as `12.8`.
    #[track_caller]
    pub fn min_toolkit(mut self, version: &str) -> Self {
        self.entry.own.min_toolkit = Some(typed(version));
        self
    }

    /// Leaves the entry out unless this Cargo feature is on.
    #[track_caller]
    pub fn feature(mut self, feature: &str) -> Self {
        self.entry.own.features.push(typed(feature));
        self
    }

    /// Sets this `cfg` for the crate when the entry is built.
    #[track_caller]
    pub fn cfg(mut self, name: &str) -> Self {
        self.entry.own.cfgs.push(typed(name));
        self
    }

    /// Builds a module once for each value of the macro `name`, and for every combination with other such macros.
    #[track_caller]
    pub fn variants(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.entry.variants.push(config::Axis {
            key: typed(name),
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
        self.entry.cudart = Some(typed(linking));
        self
    }

    /// Links another library, written as `cublas` or `static=helper`.
    #[track_caller]
    pub fn link(mut self, library: &str) -> Self {
        self.entry.links.push(typed(library));
        self
    }

    /// Adds a folder to search for linked libraries.
    #[track_caller]
    pub fn link_search(mut self, dir: impl AsRef<Path>) -> Self {
        self.entry.link_search.push(typed(dir.as_ref().display()));
        self
    }
}
