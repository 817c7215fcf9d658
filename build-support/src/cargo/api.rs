//! The chained builder. Each method has the meaning of the kernels.toml key of its name.

use super::built::{Built, Toolkit};
use super::entry::Entry;
use super::script::with_script;
use crate::Error;
use crate::config::{self, Config, Spanned};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A value, with the caller's line for error messages.
#[track_caller]
pub(super) fn spanned(value: impl Display) -> Spanned {
    let caller = std::panic::Location::caller();
    Spanned::new(
        value.to_string(),
        &format!("{}:{}", caller.file(), caller.line()),
    )
}

#[track_caller]
pub(super) fn typed_all(values: impl IntoIterator<Item = impl Display>) -> Vec<Spanned> {
    let place = spanned("").place;
    values
        .into_iter()
        .map(|value| Spanned::new(value.to_string(), &place))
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

/// The methods that a set, an entry and a table share.
macro_rules! source_settings {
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
            $this.$($path).+.include.push(spanned(dir.as_ref().display()));
            $this
        }

        /// Adds a folder to search for another project's headers, whose warnings are not shown.
        #[track_caller]
        pub fn system_include(#[allow(unused_mut)] mut $this: $receiver, dir: impl AsRef<Path>) -> $receiver {
            $this.$($path).+.system_include.push(spanned(dir.as_ref().display()));
            $this
        }

        /// Defines a macro.
        #[track_caller]
        pub fn define(#[allow(unused_mut)] mut $this: $receiver, name: &str, value: impl Display) -> $receiver {
            $this.$($path).+.defines.push(spanned(format!("{name}={value}")));
            $this
        }

        /// Adds an argument for nvcc.
        #[track_caller]
        pub fn flag(#[allow(unused_mut)] mut $this: $receiver, flag: impl Display) -> $receiver {
            $this.$($path).+.flags.push(spanned(flag));
            $this
        }
    };
}

/// Those, and the ones that only a set and an entry have.
macro_rules! settings {
    ($this:ident: $receiver:ty => $($path:ident).+) => {
        source_settings!($this: $receiver => $($path).+);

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
            $this.$($path).+.virtual_arch = Some(spanned(arch));
            $this
        }

        /// Has no effect on the code. `virtual_arch` is the way to run the front end once for several archs.
        pub fn share_front_end(#[allow(unused_mut)] mut $this: $receiver, on: bool) -> $receiver {
            $this.$($path).+.share_front_end = Some(on);
            $this
        }

        /// Adds PTX for the `highest` arch or for `each`, or builds `only` PTX.
        #[track_caller]
        pub fn ptx(#[allow(unused_mut)] mut $this: $receiver, which: &str) -> $receiver {
            $this.$($path).+.ptx = Some(spanned(which));
            $this
        }

        /// Makes a lower arch than this an error.
        #[track_caller]
        pub fn require_arch(#[allow(unused_mut)] mut $this: $receiver, arch: impl Display) -> $receiver {
            $this.$($path).+.require_arch = Some(spanned(arch));
            $this
        }

        /// Limits what any kernel may use: `registers`, `spills`, `stack` or `shared_memory`.
        #[track_caller]
        pub fn budget(#[allow(unused_mut)] mut $this: $receiver, resource: &str, most: u64) -> $receiver {
            $this.$($path).+.budget.named.push((spanned(resource), spanned(most)));
            $this
        }
    };
}

pub(super) use {settings, source_settings};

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
        self.config.name = Some(spanned(name));
        self
    }

    /// Sets the set's own version. The default is 1.0.0.
    #[track_caller]
    pub fn version(&mut self, version: &str) -> &mut Self {
        self.config.version = Some(spanned(version));
        self
    }

    /// Names the folder of bundles to use where there is no toolkit. The default is `prebuilt`.
    #[track_caller]
    pub fn prebuilt(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.config.prebuilt = Some(spanned(dir.as_ref().display()));
        self
    }

    /// Sets the architectures of `cargo cukiln package`, where they are not the usual ones.
    #[track_caller]
    pub fn package_archs(&mut self, archs: impl IntoIterator<Item = impl Display>) -> &mut Self {
        self.config.package_archs = typed_all(archs);
        self
    }

    /// Whether a prebuilt bundle that fits is taken even where there is a toolkit.
    pub fn prefer_prebuilt(&mut self, on: bool) -> &mut Self {
        self.config.prefer_prebuilt = Some(on);
        self
    }

    /// Lets the crate build without kernels where there is no toolkit.
    pub fn optional(&mut self, on: bool) -> &mut Self {
        self.config.optional = Some(on);
        self
    }

    /// Compresses the set's images. It needs the `compress` feature, here and in `cukiln`.
    pub fn compress(&mut self, on: bool) -> &mut Self {
        self.config.compress = Some(on);
        self
    }

    /// Chooses the typed bindings: `false` for none, or the edition `1` or `2`.
    #[track_caller]
    pub fn bindings(&mut self, edition: impl Display) -> &mut Self {
        self.config.bindings = Some(spanned(edition));
        self
    }

    /// Has each build keep `compile_commands.json` current.
    pub fn compile_commands(&mut self, on: bool) -> &mut Self {
        self.config.compile_commands = Some(on);
        self
    }

    /// Has the bindings use the Rust type at `path`, such as `crate::Point`, for the C++ type `name`. Its layout is checked.
    #[track_caller]
    pub fn rust_type(&mut self, name: &str, path: &str) -> &mut Self {
        self.config.types.push((spanned(name), spanned(path)));
        self
    }

    /// Puts a pinned header library on every entry's include path.
    pub fn headers(&mut self, headers: Headers) -> &mut Self {
        self.config.headers.push(headers.0);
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
        with_script(self.file.as_deref().or(default), &self.config, |script| {
            script.build()
        })
    }

    /// The toolkit and the architectures that a build would use now, without compiling. `None` if there is no toolkit.
    pub fn probe(&self) -> Result<Option<Toolkit>, Error> {
        let default = Some(Path::new(config::FILE))
            .filter(|file| self.config.entries.is_empty() && file.exists());
        with_script(self.file.as_deref().or(default), &self.config, |script| {
            script.probe()
        })
    }
}

/// A header library, pinned so that every build gets the same files.
#[derive(Clone, Debug)]
#[must_use]
pub struct Headers(config::Headers);

impl Headers {
    /// The `.tar.gz`, `.zip` or `.whl` file at `url`. It needs the `download` feature.
    #[track_caller]
    pub fn archive(name: &str, url: &str, sha256: &str) -> Self {
        Self(config::Headers {
            name: spanned(name),
            url: Some(spanned(url)),
            sha256: Some(spanned(sha256)),
            ..config::Headers::default()
        })
    }

    /// A commit of a git repository.
    #[track_caller]
    pub fn git(name: &str, url: &str, rev: &str) -> Self {
        Self(config::Headers {
            name: spanned(name),
            git: Some(spanned(url)),
            rev: Some(spanned(rev)),
            ..config::Headers::default()
        })
    }

    /// Adds a folder inside it to search. The default is its top.
    #[track_caller]
    pub fn include(mut self, folder: &str) -> Self {
        self.0.include.push(spanned(folder));
        self
    }
}
