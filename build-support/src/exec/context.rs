//! What all the units of one build share.

use super::invocation::DryRuns;
use super::progress::{Progress, Tally};
use super::schedule::Scheduler;
use super::step::Timings;
use crate::base::roots::{Roots, TOOLKIT, below};
use crate::base::scratch::Scratch;
use crate::config::Platform;
use crate::inputs::files::{Files, Inputs};
use crate::inputs::listing::Disk;
use crate::inputs::lookup::Lookup;
use crate::nvcc::Toolchain;
use crate::plan::links::Finder;
use crate::plan::{Options, extension};
use crate::store::{Cache, Fields};
use std::path::PathBuf;
use std::time::Instant;

/// Something to show while a build runs.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// How far it is. This comes several times a second.
    Progress(&'a Progress),
    /// What is being downloaded, and how far that is.
    Download(&'a str),
    /// A note of cukiln's own.
    Note(&'a str),
    /// A compiler's message.
    Warning(&'a str),
}

/// When an edited source is parsed, to see whether its device code has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parsing {
    Never,
    /// Where its last compile shows that this will pay.
    WhereRepaid,
    Always,
}

pub(crate) struct Context<'a> {
    /// The names of the set and of its package.
    pub set: &'a str,
    pub package: &'a str,
    pub roots: &'a Roots,
    pub files: &'a Files<'a>,
    pub cache: &'a Cache<'a>,
    pub lookup: Lookup<'a>,
    pub toolchain: &'a Toolchain,
    /// The toolchain for C sources, if `CC` names a compiler of its own.
    pub c_toolchain: Option<&'a Toolchain>,
    /// The folders that hold CUDA's libraries.
    pub library_dirs: &'a [PathBuf],
    pub platform: &'a Platform,
    pub scratch: &'a Scratch,
    pub scheduler: Scheduler,
    pub timings: Timings,
    pub tally: Tally,
    pub dry_runs: DryRuns,
    /// The program, with its arguments, that compilers are run through.
    pub launcher: Vec<String>,
    /// The linker's variables.
    pub link_env: Fields,
    pub parsing: Parsing,
    /// Whether the signatures of libraries' functions are wanted.
    pub typed: bool,
    pub verify: bool,
    pub started: Instant,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

impl<'a> Context<'a> {
    pub(super) fn toolchain_for(&self, source: &str, options: &Options) -> &'a Toolchain {
        let is_c = extension(source) == "c" && !options.is_cuda(source);
        self.c_toolchain.filter(|_| is_c).unwrap_or(self.toolchain)
    }

    pub(super) fn finder(&self) -> Finder<'_> {
        Finder {
            platform: self.platform,
            roots: self.roots,
            listing: &Disk,
            toolkit: self.library_dirs,
        }
    }

    /// The files that flags name.
    pub(super) fn named_files(&self, options: &Options) -> Inputs {
        options
            .named_files
            .iter()
            .map(|name| self.files.get(name))
            .collect()
    }

    /// Whether compiling `source` is told of the root `root`. Only such roots are in its keys.
    pub(super) fn uses_root(root: &str, source: &str, options: &Options) -> bool {
        root == TOOLKIT
            || options
                .paths()
                .chain([source])
                .any(|name| below(name, root).is_some())
    }

    /// The flags, the contents of the files that they name, and the paths that reach the output.
    /// A module's stamp holds a digest of these, so their labels and order are fixed.
    pub(super) fn flag_fields(&self, source: &str, options: &Options) -> Fields {
        let mut fields = options.compiler_fields();
        fields.add_all("host compiler flag", options.host_arguments());
        for seen in self.named_files(options).iter() {
            fields.add(Fields::file_label(&seen.name), seen.state);
        }
        if options.positional {
            let used = self
                .roots
                .named()
                .iter()
                .filter(|root| Self::uses_root(&root.name, source, options));
            fields
                .add("the project's path", self.roots.project.display())
                .add_all("a root's path", used.map(|root| &root.path));
        }
        fields
    }
}
