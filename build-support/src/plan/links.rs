//! What a library must be linked with, in any toolkit's layout.

use super::{Cudart, Library, Link};
use crate::base::roots::Roots;
use crate::config::Platform;
use crate::inputs::listing::Listing;
use crate::nvcc::Dialect;
use crate::{Error, ErrorKind, Result};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// How the names of NVIDIA's libraries start. A toolkit in a system or conda prefix shares its
/// folders with other libraries, which are not ours to choose.
const NVIDIA: [&str; 4] = ["cu", "nv", "npp", "nccl"];

#[derive(Clone)]
pub(crate) struct Dependency {
    pub name: String,
    pub is_static: bool,
    /// Its file, if it is the toolkit's or in a `link_search` folder. Otherwise the linker finds it.
    pub file: Option<PathBuf>,
    pub in_toolkit: bool,
}

impl Dependency {
    /// One that the linker finds, from `NAME` or `static=NAME`.
    pub fn of_system(spelling: &str) -> Self {
        let name = spelling.trim_start_matches("static=");
        Self {
            name: name.into(),
            is_static: name != spelling,
            file: None,
            in_toolkit: false,
        }
    }

    /// As Cargo spells it.
    pub fn spelling(&self) -> String {
        format!(
            "{}={}",
            if self.is_static { "static" } else { "dylib" },
            self.name
        )
    }
}

/// The indices of the set's libraries that `library` links, directly or not, each before those that
/// it needs.
pub(crate) fn siblings(libraries: &[Library], library: &Library) -> Vec<usize> {
    let of = |library: &Library| {
        library
            .links
            .iter()
            .filter_map(|link| link.sibling)
            .collect::<Vec<_>>()
    };
    let mut seen = HashSet::new();
    let mut finished = Vec::new();
    // Each library on the way down, with the links that are still to be followed.
    let mut path = vec![(None, of(library))];
    while let Some((index, pending)) = path.last_mut() {
        match pending.pop() {
            Some(next) if seen.insert(next) => path.push((Some(next), of(&libraries[next]))),
            Some(_) => {}
            None => {
                finished.extend(*index);
                path.pop();
            }
        }
    }
    finished.reverse();
    finished
}

/// Finds libraries' files.
pub(crate) struct Finder<'a> {
    pub platform: &'a Platform,
    pub roots: &'a Roots,
    pub listing: &'a dyn Listing,
    /// The folders that hold CUDA's libraries.
    pub toolkit: &'a [PathBuf],
}

impl Finder<'_> {
    /// The libraries outside the set that `library` needs, in link order.
    pub fn dependencies(&self, library: &Library) -> Result<Vec<Dependency>> {
        let searched: Vec<_> = library
            .link_search
            .iter()
            .map(|name| self.roots.path(name))
            .collect();
        let others = library.links.iter().filter(|link| link.sibling.is_none());
        let mut dependencies: Vec<_> = others.map(|link| self.resolve(link, &searched)).collect();
        let device_runtime = library
            .options
            .needs_device_link()
            .then(|| self.locate("cudadevrt", true, &searched));
        let runtime = match library.cudart {
            Cudart::Static => Some(self.locate("cudart_static", true, &searched)),
            Cudart::Shared => Some(self.locate("cudart", false, &searched)),
            Cudart::None => None,
        };
        for dependency in device_runtime.into_iter().chain(runtime) {
            if dependency.file.is_none() {
                return Err(missing(
                    &format!("library `{}`", library.name),
                    &dependency.name,
                ));
            }
            dependencies.push(dependency);
        }
        dependencies.extend(library.cxx_runtime.as_deref().map(Dependency::of_system));
        let system = Dialect::of(self.platform).system_libraries();
        dependencies.extend(system.iter().copied().map(Dependency::of_system));
        Ok(dependencies)
    }

    /// The library of the functions that kernels call to launch other kernels.
    pub fn device_runtime(&self, module: &str) -> Result<PathBuf> {
        let file = self.locate("cudadevrt", true, &[]).file;
        file.ok_or_else(|| missing(&format!("module `{module}`"), "cudadevrt"))
    }

    /// A name without `static=` is a shared library, unless only a static one is found.
    fn resolve(&self, link: &Link, searched: &[PathBuf]) -> Dependency {
        let first = self.locate(&link.name, link.is_static, searched);
        if first.file.is_some() {
            return first;
        }
        Some(self.locate(&link.name, true, searched))
            .filter(|found| found.file.is_some())
            .unwrap_or(first)
    }

    pub fn locate(&self, name: &str, is_static: bool, searched: &[PathBuf]) -> Dependency {
        let dialect = Dialect::of(self.platform);
        let file_name = if is_static {
            dialect.static_library(name)
        } else {
            dialect.import_library(name)
        };
        let own = self.find(&file_name, searched);
        let is_nvidias = NVIDIA.iter().any(|start| name.starts_with(start));
        let in_toolkit = if own.is_none() && is_nvidias {
            self.find(&file_name, self.toolkit)
        } else {
            None
        };
        Dependency {
            name: name.into(),
            is_static,
            in_toolkit: in_toolkit.is_some(),
            file: own.or(in_toolkit),
        }
    }

    /// NVIDIA's wheels have only the name with a version.
    fn find(&self, file_name: &str, dirs: &[PathBuf]) -> Option<PathBuf> {
        let mut files = dirs.iter().map(|dir| dir.join(file_name));
        files.find_map(|file| {
            if self.listing.is_file(&file) {
                Some(file)
            } else {
                self.versions(&file).into_iter().next()
            }
        })
    }

    /// `libx.so.13` and its like, beside `file`.
    pub fn versions(&self, file: &Path) -> Vec<PathBuf> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let (Some((stem, _)), Some(dir)) = (name.split_once(".so"), file.parent()) else {
            return Vec::new();
        };
        let start = format!("{stem}.so.");
        let names = self.listing.names(dir).unwrap_or_default().into_iter();
        names
            .filter(|name| name.to_string_lossy().starts_with(&start))
            .map(|name| dir.join(name))
            .collect()
    }
}

fn missing(user: &str, name: &str) -> Error {
    let help = "install the toolkit's runtime package, or name its folder in `link_search` or LIBRARY_PATH. \
                A bundle from `cargo cukiln package` carries the static one";
    Error::new(
        ErrorKind::Toolchain,
        format!("{user} needs CUDA's `{name}`, which was not found"),
        help,
    )
}

/// The library that code needs once the host compiler has had `flag`. The compiler adds it when it
/// links, but a static library is linked by rustc, which has not seen the flag.
pub(crate) fn runtimes_for(flag: &str, is_clang: bool) -> Vec<&'static str> {
    let sanitizer = |name| match name {
        "address" => Some("asan"),
        "thread" => Some("tsan"),
        "leak" => Some("lsan"),
        "undefined" => Some("ubsan"),
        _ => None,
    };
    match flag.split_once('=').unwrap_or((flag, "")) {
        ("-fopenmp", "libgomp") => vec!["gomp"],
        ("-fopenmp", _) if is_clang => vec!["omp"],
        ("-fopenmp" | "-fopenacc", _) => vec!["gomp"],
        ("--coverage" | "-fprofile-arcs" | "-fprofile-generate", _) if !is_clang => {
            vec!["static=gcov"]
        }
        ("-fsanitize", names) if !is_clang => names.split(',').filter_map(sanitizer).collect(),
        _ => Vec::new(),
    }
}

/// Whether code needs a runtime once the host compiler has had `flag`.
pub(crate) fn needs_runtime(flag: &str) -> bool {
    flag.starts_with("-fsanitize=")
        || flag.starts_with("-fprofile-instr")
        || !runtimes_for(flag, false).is_empty()
}
