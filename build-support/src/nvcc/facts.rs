//! What a probe learns about a toolchain. There is no list of releases: each is asked what it has.

use super::Dialect;
use crate::store::Fields;
use cukiln_stamp::{Arch, Capability, CudaVersion};
use std::path::PathBuf;

/// What an nvcc can do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Abilities {
    /// Such as `13.0.88`.
    pub release: String,
    /// What it compiles for, ascending. Empty if it can't say.
    pub capabilities: Vec<Capability>,
    /// What it builds for `-arch=all` and `-arch=all-major`.
    pub all: Vec<Arch>,
    pub all_major: Vec<Arch>,
    /// The values that `-std` takes, such as `c++17`.
    pub standards: Vec<String>,
    /// Whether it has `--frandom-seed`, which makes the names that it invents repeatable.
    pub has_seed: bool,
    /// Whether it has `-Ofc`, which trades the code's speed for the compiler's.
    pub has_fast_compile: bool,
}

impl Abilities {
    pub fn version(&self) -> CudaVersion {
        self.release.parse().unwrap_or_default()
    }

    pub fn supports(&self, arch: Arch) -> bool {
        self.capabilities.is_empty()
            || self.capabilities.contains(&arch.capability())
                && self.version() >= arch.suffix_since()
    }
}

#[derive(Default)]
pub(super) struct ProbedFacts {
    pub abilities: Abilities,
    /// The toolkit's folder.
    pub root: PathBuf,
    /// The folders that nvcc puts before `PATH`.
    pub program_dirs: Vec<PathBuf>,
    /// Where its libraries may be, the stubs last.
    pub library_dirs: Vec<PathBuf>,
    /// The host compiler's family and version, such as `gcc 12.2.0`.
    pub host: String,
    /// The host compiler's own header folders.
    pub system_includes: Vec<String>,
    /// The arguments that make nvcc use that compiler.
    pub arguments: Vec<String>,
    /// `NAME=value` for each variable that the compiler needs.
    pub variables: Vec<String>,
}

impl ProbedFacts {
    pub fn dialect(&self) -> Dialect {
        if self.host.starts_with("msvc") {
            Dialect::Msvc
        } else {
            Dialect::Gnu
        }
    }

    pub fn to_fields(&self) -> Fields {
        let Self {
            abilities,
            root,
            program_dirs,
            library_dirs,
            host,
            system_includes,
            arguments,
            variables,
        } = self;
        let Abilities {
            release,
            capabilities,
            all,
            all_major,
            standards,
            has_seed,
            has_fast_compile,
        } = abilities;
        let mut fields = Fields::default();
        fields
            .add("release", release)
            .add_all("capability", capabilities)
            .add_all("all", all)
            .add_all("all-major", all_major)
            .add_all("standard", standards)
            .add("seed", has_seed)
            .add("fast", has_fast_compile)
            .add("root", root.display())
            .add_all("bin", program_dirs.iter().map(|dir| dir.display()))
            .add_all("lib", library_dirs.iter().map(|dir| dir.display()))
            .add("host", host)
            .add_all("include", system_includes)
            .add_all("argument", arguments)
            .add_all("variable", variables);
        fields
    }

    pub fn from_fields(fields: &Fields) -> Option<Self> {
        fn list<T: std::str::FromStr>(fields: &Fields, label: &str) -> Option<Vec<T>> {
            fields.all(label).map(|value| value.parse().ok()).collect()
        }
        let abilities = Abilities {
            release: fields.get("release")?.into(),
            capabilities: list(fields, "capability")?,
            all: list(fields, "all")?,
            all_major: list(fields, "all-major")?,
            standards: list(fields, "standard")?,
            has_seed: fields.get("seed")?.parse().ok()?,
            has_fast_compile: fields.get("fast")?.parse().ok()?,
        };
        Some(Self {
            abilities,
            root: fields.get("root")?.into(),
            program_dirs: list(fields, "bin")?,
            library_dirs: list(fields, "lib")?,
            host: fields.get("host")?.into(),
            system_includes: list(fields, "include")?,
            arguments: list(fields, "argument")?,
            variables: list(fields, "variable")?,
        })
    }
}
