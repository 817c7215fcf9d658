//! What a library must be linked with, in any toolkit's layout: for our own link, and as Cargo directives.

use crate::base::scratch::children;
use crate::config::env::{self, Env};
use crate::plan::{Cudart, Library, Platform};
use crate::{Error, ErrorKind, Result, base::roots::Roots};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(crate) struct Dependency {
    pub name: String,
    pub is_static: bool,
    /// Its file, if it is the toolkit's or in a `link_search` folder. Otherwise the linker finds it.
    pub file: Option<PathBuf>,
    pub in_toolkit: bool,
}

/// The library's file in one of `dirs`. NVIDIA's wheels have only the name with a version.
fn find(name: &str, is_static: bool, msvc: bool, dirs: &[PathBuf]) -> Option<PathBuf> {
    let plain = if msvc {
        format!("{name}.lib")
    } else {
        format!("lib{name}.{}", if is_static { "a" } else { "so" })
    };
    dirs.iter().find_map(|dir| {
        Some(dir.join(&plain))
            .filter(|file| file.is_file())
            .or_else(|| versions(&dir.join(&plain)).next())
    })
}

/// `libx.so.13` and its like, beside `file`.
fn versions(file: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let start = name
        .split_once(".so")
        .map(|(stem, _)| format!("{stem}.so."));
    let matches = move |path: &PathBuf| {
        start.as_ref().is_some_and(|start| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .starts_with(start)
        })
    };
    children(file.parent().unwrap_or(file)).filter(matches)
}

/// The libraries that `library` needs, in link order. `toolkit` lists the folders that hold CUDA's.
pub(crate) fn dependencies(
    library: &Library,
    platform: &Platform,
    roots: &Roots,
    toolkit: &[PathBuf],
) -> Result<Vec<Dependency>> {
    let searched: Vec<_> = library
        .link_search
        .iter()
        .map(|name| roots.path(name))
        .collect();
    let locate = |name: &str, is_static: bool| {
        let own = find(name, is_static, platform.is_msvc(), &searched);
        // A toolkit in a system or conda prefix shares its folders with other libraries, which are not ours to choose.
        let nvidia = ["cu", "nv", "npp", "nccl"]
            .iter()
            .any(|start| name.starts_with(start));
        let file = own
            .clone()
            .or_else(|| find(name, is_static, platform.is_msvc(), toolkit).filter(|_| nvidia));
        Dependency {
            name: name.into(),
            is_static,
            in_toolkit: own.is_none() && file.is_some(),
            file,
        }
    };
    let link = |link: &String| match link.strip_prefix("static=") {
        Some(name) => locate(name, true),
        None => Some(locate(link, false))
            .filter(|found| found.file.is_some())
            .or_else(|| Some(locate(link, true)).filter(|found| found.file.is_some()))
            .unwrap_or_else(|| locate(link, false)),
    };
    let mut dependencies: Vec<_> = library.links.iter().map(link).collect();
    let runtime = match library.cudart {
        Cudart::Static => Some(locate("cudart_static", true)),
        Cudart::Shared => Some(locate("cudart", false)),
        Cudart::None => None,
    };
    for dependency in library
        .options
        .rdc
        .then(|| locate("cudadevrt", true))
        .into_iter()
        .chain(runtime)
    {
        if dependency.file.is_none() {
            let what = format!(
                "library `{}` needs CUDA's `{}`, which was not found",
                library.name, dependency.name
            );
            let help = "install the toolkit's runtime package, or name its folder in `link_search`. A bundle from `cargo cukiln package` carries the static one";
            return Err(Error::new(ErrorKind::Toolchain, what, help));
        }
        dependencies.push(dependency);
    }
    let system = ["stdc++", "m", "dl", "rt", "pthread"]
        .into_iter()
        .filter(|_| !platform.is_msvc());
    dependencies.extend(system.map(|name| Dependency {
        name: name.into(),
        is_static: false,
        file: None,
        in_toolkit: false,
    }));
    Ok(dependencies)
}

impl Dependency {
    /// As Cargo spells it.
    pub fn spelling(&self) -> String {
        format!(
            "{}={}",
            if self.is_static { "static" } else { "dylib" },
            self.name
        )
    }

    pub fn linker_arguments(&self, msvc: bool) -> Vec<OsString> {
        match &self.file {
            Some(file) if self.is_static || msvc => vec![file.into()],
            // By name, so that a library without a soname doesn't leave its path in ours.
            Some(file) => {
                let (dir, name) = (
                    file.parent().unwrap_or(file),
                    file.file_name().unwrap_or_default(),
                );
                vec![
                    format!("-L{}", dir.display()).into(),
                    format!("-l:{}", name.display()).into(),
                ]
            }
            None if msvc => vec![format!("{}.lib", self.name).into()],
            None if self.is_static => vec![format!("-l:lib{}.a", self.name).into()],
            None => vec![format!("-l{}", self.name).into()],
        }
    }

    /// Makes it findable through the folder `links`, under the name that the linker wants and those that the system's
    /// loader does. The toolkit's own folder stays off the search path, where it could shadow system libraries.
    #[cfg(unix)]
    fn expose(&self, file: &Path, links: &Path) -> Result<PathBuf> {
        let plain = format!(
            "lib{}.{}",
            self.name,
            if self.is_static { "a" } else { "so" }
        );
        let loadable =
            versions(file).filter(|_| !file.parent().is_some_and(|dir| dir.ends_with("stubs")));
        let named = loadable.map(|file| (links.join(file.file_name().unwrap_or_default()), file));
        for (link, file) in named.chain([(links.join(plain), file.into())]) {
            let _ = std::fs::remove_file(&link);
            std::fs::create_dir_all(links)
                .and_then(|()| std::os::unix::fs::symlink(file, &link))
                .map_err(Error::io("create", &link))?;
        }
        Ok(links.into())
    }

    #[cfg(not(unix))]
    fn expose(&self, file: &Path, _: &Path) -> Result<PathBuf> {
        Ok(file.parent().unwrap_or(file).into())
    }
}

/// Where the files that Cargo's linker needs are.
pub(crate) struct Places<'a> {
    pub bundle: &'a Path,
    pub links: &'a Path,
    pub toolkit: &'a [PathBuf],
}

/// Tells Cargo to link the static ones of `libraries`, and then what they need. For a shared one it only makes the
/// toolkit's libraries findable under `cargo run`. Returns the files that Cargo must watch.
pub(crate) fn declare(
    libraries: &[Library],
    places: &Places<'_>,
    platform: &Platform,
    roots: &Roots,
    env: &Env,
) -> Result<Vec<PathBuf>> {
    let (mut dirs, mut links, mut needed, mut files) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for library in libraries {
        let dependencies = match dependencies(library, platform, roots, places.toolkit) {
            Err(_) if library.shared => continue,
            dependencies => dependencies?,
        };
        for dependency in dependencies
            .iter()
            .filter(|dependency| !(library.shared && dependency.is_static))
        {
            if let Some(file) = dependency.file.as_deref() {
                dirs.extend(
                    dependency
                        .in_toolkit
                        .then(|| dependency.expose(file, places.links))
                        .transpose()?,
                );
                files.push(file.to_owned());
            }
        }
        if library.shared {
            continue;
        }
        dirs.extend(
            [places.bundle.to_owned()]
                .into_iter()
                .chain(library.link_search.iter().map(|name| roots.path(name))),
        );
        links.push(format!("static={}", library.name));
        for dependency in dependencies {
            let link = match dependency.name.as_str() {
                "stdc++" => env
                    .per_target("CXXSTDLIB", &platform.target, &platform.host)
                    .into_iter()
                    .next()
                    .map(|(_, name)| name),
                // Not copied into the crate's archive, so that a program gets one copy of the CUDA runtime.
                name => dependency
                    .is_static
                    .then(|| format!("static:-bundle={name}")),
            };
            let link = link.unwrap_or_else(|| dependency.spelling());
            needed.retain(|earlier| *earlier != link);
            needed.push(link);
        }
    }
    let mut seen = std::collections::HashSet::new();
    dirs.iter()
        .filter(|dir| seen.insert(*dir))
        .for_each(|dir| env::directive("rustc-link-search", format!("native={}", dir.display())));
    links
        .iter()
        .chain(&needed)
        .for_each(|link| env::directive("rustc-link-lib", link));
    Ok(files)
}
