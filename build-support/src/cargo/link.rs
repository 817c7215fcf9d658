//! Tells Cargo to link a set's static libraries into the program, with all that they need.

use super::directives::Directives;
use super::runtime_guard;
use crate::base::publish::update;
use crate::base::roots;
use crate::base::threads::lock;
use crate::config::cargo::has_build_dir;
use crate::config::flags::FOR_LINKER;
use crate::nvcc::Dialect;
use crate::plan::links::{self, Dependency, Finder};
use crate::plan::{Cudart, Library};
use crate::session::{Product, Session};
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The names of the static libraries that this build script has declared, in any set. rustc refuses
/// a name that comes twice with a modifier, and takes only the first file of one name.
static DECLARED: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Linker<'a> {
    session: &'a Session<'a>,
    product: &'a Product,
    finder: Finder<'a>,
    /// A folder of ours that is on the linker's search path, and on the loader's under `cargo run`.
    links: &'a Path,
    search: Vec<PathBuf>,
    /// What the static libraries need, in link order.
    needed: Vec<Dependency>,
    arguments: Vec<String>,
    /// Whether `links` has a library that the program needs as it runs.
    has_shared_runtime: bool,
    /// The files that Cargo must watch.
    files: Vec<PathBuf>,
}

/// `bundle` is the bundle's folder, and `links` one for our use. It returns the files to watch.
pub(super) fn declare(
    session: &Session<'_>,
    product: &Product,
    bundle: &Path,
    links: &Path,
    directives: &mut Directives,
) -> Result<Vec<PathBuf>> {
    let mut linker = Linker::new(session, product, links);
    let libraries = &product.plan.libraries;
    for library in libraries.iter().filter(|library| library.shared) {
        linker.add_shared(library)?;
    }
    // A library must come before those that it needs, so it comes before all that need fewer.
    let mut statics: Vec<_> = libraries.iter().filter(|library| !library.shared).collect();
    statics
        .sort_by_cached_key(|library| std::cmp::Reverse(links::siblings(libraries, library).len()));
    let mut names = Vec::new();
    for library in statics {
        linker.search.push(bundle.into());
        linker.add_static(library)?;
        let file = bundle.join(library.file(&session.platform));
        names.push(format!(
            "static={}",
            linker.unique_name(&library.name, Some(&file))?
        ));
    }
    names.extend(linker.add_runtime_guard()?);
    for dependency in std::mem::take(&mut linker.needed) {
        names.push(linker.spelling(&dependency)?);
    }

    // The stubs come last, so that they serve only for the driver.
    linker.search.sort_by_key(|dir| is_stubs(dir));
    let mut said = std::collections::HashSet::new();
    for dir in linker.search.iter().filter(|dir| said.insert(*dir)) {
        directives.add("rustc-link-search", format!("native={}", dir.display()))?;
    }
    for name in names {
        directives.add("rustc-link-lib", name)?;
    }
    // `cargo run` has the loader search only folders below `target`. The old kind of path also serves libraries that are opened.
    if linker.has_shared_runtime {
        directives.add("rerun-if-env-changed", "CARGO_BUILD_BUILD_DIR")?;
    }
    if linker.has_shared_runtime && has_build_dir() {
        let words = [
            "--disable-new-dtags".into(),
            format!("-rpath={}", links.display()),
        ];
        linker
            .arguments
            .extend(words.into_iter().flat_map(|word| ["-Xlinker".into(), word]));
    }
    for argument in &linker.arguments {
        directives.add("rustc-link-arg", argument)?;
    }
    Ok(linker.files)
}

/// Makes the toolkit's shared runtime findable, for a build script that links it by itself.
#[cfg(feature = "stand-in")]
pub(super) fn expose_runtime(
    session: &Session<'_>,
    product: &Product,
    links: &Path,
    directives: &mut Directives,
) -> Result<()> {
    let mut linker = Linker::new(session, product, links);
    linker.expose(&linker.finder.locate("cudart", false, &[]))?;
    linker.search.first().map_or(Ok(()), |dir| {
        directives.add("rustc-link-search", format!("native={}", dir.display()))
    })
}

/// The DLLs of a dependency whose import library is in `dir`, such as `cublas64_13.dll` and `cublasLt64_13.dll`. The
/// toolkit keeps them with its programs.
fn dlls(dependency: &Dependency, dir: &Path) -> Vec<PathBuf> {
    let is_wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        !dependency.is_static && name.starts_with(&dependency.name) && name.ends_with(".dll")
    };
    let roots = dir.ancestors().skip(1).take(2);
    let folders = roots.flat_map(|root| ["bin", "bin/x64", "bin/x86_64"].map(|bin| root.join(bin)));
    folders
        .flat_map(|folder| cukiln_stamp::files::children(&folder))
        .filter(is_wanted)
        .collect()
}

fn is_stubs(dir: &Path) -> bool {
    dir.ends_with("stubs")
}

impl<'a> Linker<'a> {
    fn new(session: &'a Session<'a>, product: &'a Product, links: &'a Path) -> Self {
        let _ = std::fs::remove_dir_all(links);
        let finder = product.finder(&session.platform);
        Self {
            session,
            product,
            finder,
            links,
            search: Vec::new(),
            needed: Vec::new(),
            arguments: Vec::new(),
            has_shared_runtime: false,
            files: Vec::new(),
        }
    }

    fn dialect(&self) -> Dialect {
        Dialect::of(&self.session.platform)
    }

    /// A shared library is linked already. Its toolkit libraries are made findable for `cargo run`.
    fn add_shared(&mut self, library: &Library) -> Result<()> {
        let dependencies = self.finder.dependencies(library).unwrap_or_default();
        for dependency in dependencies
            .iter()
            .filter(|dependency| !dependency.is_static)
        {
            self.expose(dependency)?;
        }
        Ok(())
    }

    fn add_static(&mut self, library: &Library) -> Result<()> {
        self.search.extend(
            library
                .link_search
                .iter()
                .map(|name| self.product.roots.path(name)),
        );
        // A sanitizer's runtime must be the first shared library of a program.
        for dependency in self
            .runtimes(library)
            .into_iter()
            .chain(self.finder.dependencies(library)?)
        {
            self.check_crt(library, &dependency)?;
            self.note_missing_driver(library, &dependency);
            self.expose(&dependency)?;
            self.needed
                .retain(|earlier| earlier.name != dependency.name);
            self.needed.push(dependency);
        }
        self.add_linker_flags(library);
        Ok(())
    }

    /// Writes the archive of [`runtime_guard`] if a static library uses the runtime, and returns its spelling.
    fn add_runtime_guard(&mut self) -> Result<Option<String>> {
        let Product { plan, bundle, .. } = self.product;
        let bytes_of = |library: &Library| {
            let mut files = bundle.manifest.artifacts.iter().zip(&bundle.contents);
            files
                .find(|(artifact, _)| artifact.file == library.file(&self.session.platform))
                .map(|(_, bytes)| bytes)
        };
        let candidates = plan
            .libraries
            .iter()
            .filter(|library| !library.shared && library.cudart != Cudart::None);
        let user = candidates
            .filter_map(|library| Some((library, bytes_of(library)?)))
            .find(|(library, bytes)| {
                // Host code alone is small, and names the functions that it calls.
                !library.served_archs().is_empty() || bytes.windows(5).any(|name| name == b"\0cuda")
            });
        let major = bundle
            .manifest
            .toolkit
            .parse::<cukiln_stamp::CudaVersion>()
            .unwrap_or_default()
            .major;
        let archive = user.and_then(|(_, bytes)| runtime_guard::archive(major, bytes));
        let (Some(archive), Dialect::Gnu) = (archive, self.dialect()) else {
            return Ok(None);
        };
        let package = self.session.package_name();
        let name = format!("{package}-needs-cuda-{major}");
        let mut declared = lock(&DECLARED);
        if declared.contains(&name) {
            return Ok(None);
        }
        update(
            &self.links.join(self.dialect().static_library(&name)),
            &archive,
        )?;
        self.search.push(self.links.into());
        declared.push(name.clone());
        Ok(Some(format!("static:+whole-archive={name}")))
    }

    /// The libraries that the library's flags for the host compiler call for.
    fn runtimes(&self, library: &Library) -> Vec<Dependency> {
        let is_clang = self
            .product
            .bundle
            .manifest
            .origin
            .toolchain
            .contains("clang");
        let mut runtimes = Vec::new();
        for flag in library
            .host_words()
            .iter()
            .filter(|flag| links::needs_runtime(flag))
        {
            let names = links::runtimes_for(flag, is_clang);
            if names.is_empty() {
                self.session.note(&format!(
                    "static library `{}` is compiled with `{flag}`, whose runtime rustc doesn't link: name it in `links`, or make the library shared",
                    library.name
                ));
            }
            runtimes.extend(names.into_iter().map(Dependency::of_system));
        }
        runtimes
    }

    fn add_linker_flags(&mut self, library: &Library) {
        let words = library.options.passed_by(FOR_LINKER);
        if words.is_empty() {
            return;
        }
        self.session.note(&format!(
            "the -Xlinker flags of static library `{}` reach this package's own programs and tests, but not those of a crate that depends on it",
            library.name
        ));
        for word in words {
            // Cargo links in the workspace's folder, and not in the project's.
            let named = library
                .options
                .named_files
                .iter()
                .find(|name| roots::is_in_project(name) && word.ends_with(*name));
            let word = match named {
                Some(name) => format!(
                    "{}{}",
                    &word[..word.len() - name.len()],
                    self.product.roots.path(name).display()
                ),
                None => word,
            };
            self.arguments
                .extend((self.dialect() == Dialect::Gnu).then(|| "-Xlinker".into()));
            self.arguments.push(word);
        }
    }

    /// Otherwise only the linker would speak, of `-lcuda`.
    fn note_missing_driver(&self, library: &Library, dependency: &Dependency) {
        let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let usual = [
            &multiarch,
            "/usr/lib64",
            "/usr/lib",
            "/usr/local/lib",
            "/usr/lib/wsl/lib",
        ];
        let is_installed = || {
            usual
                .iter()
                .any(|dir| Path::new(dir).join("libcuda.so").exists())
        };
        if dependency.name == "cuda"
            && dependency.file.is_none()
            && self.dialect() == Dialect::Gnu
            && !is_installed()
        {
            self.session.note(&format!(
                "library `{}` links the driver's libcuda.so, and neither a driver nor the toolkit's stub was found: \
                 run `cargo cukiln toolchain install --with stub`, or name its folder in LIBRARY_PATH",
                library.name
            ));
        }
    }

    /// Whether the program can have no shared library at all.
    fn is_all_static(&self) -> bool {
        self.session.platform.crt_static && self.dialect() == Dialect::Gnu
    }

    fn check_crt(&self, library: &Library, dependency: &Dependency) -> Result<()> {
        if self.is_all_static() && !dependency.is_static && dependency.file.is_some() {
            let cause = format!(
                "with crt-static, the program can't have the shared library `{}`",
                dependency.name
            );
            let help =
                "link a static one, as with cudart = \"static\", or build without crt-static";
            return Err(Error::config(
                &format!("library `{}`", library.name),
                cause,
                help,
            ));
        }
        Ok(())
    }

    /// As `rustc-link-lib` takes it.
    fn spelling(&mut self, dependency: &Dependency) -> Result<String> {
        if !dependency.is_static && !self.is_all_static() {
            return Ok(dependency.spelling());
        }
        // It is not copied into the crate's archive, so that a program gets one CUDA runtime.
        Ok(format!(
            "static:-bundle={}",
            self.unique_name(&dependency.name, dependency.file.as_deref())?
        ))
    }

    /// `name`, or another name for the same static library if an earlier set has declared that one.
    fn unique_name(&mut self, name: &str, file: Option<&Path>) -> Result<String> {
        let mut declared = lock(&DECLARED);
        let is_taken = declared.iter().any(|earlier| earlier == name);
        let alias = if is_taken {
            format!("{name}-cukiln{}", declared.len())
        } else {
            name.into()
        };
        declared.push(alias.clone());
        if is_taken {
            let path = self.links.join(self.dialect().static_library(&alias));
            match file {
                Some(file) => link_to(file, &path)?,
                // A linker reads a text file in a library's place as a script.
                None => update(
                    &path,
                    format!("INPUT(-l:{})\n", self.dialect().static_library(name)).as_bytes(),
                )?,
            }
            self.search.push(self.links.into());
        }
        Ok(alias)
    }

    /// Makes a library of the toolkit findable, by the name that the linker wants and by those that
    /// the loader does. The toolkit's own folder stays off the search path, where it could shadow
    /// the system's libraries.
    fn expose(&mut self, dependency: &Dependency) -> Result<()> {
        let Some(file) = &dependency.file else {
            return Ok(());
        };
        self.files.push(file.clone());
        let dir = file.parent().unwrap_or(file);
        if !dependency.in_toolkit {
            return Ok(());
        }
        // `cargo run` has the loader search every folder in the target folder that the linker does,
        // so a stub must not be reached through ours.
        if is_stubs(dir) || cfg!(not(unix)) {
            self.search.push(dir.into());
            for dll in dlls(dependency, dir) {
                link_to(&dll, &self.links.join(dll.file_name().unwrap_or_default()))?;
                self.search.push(self.links.into());
            }
            return Ok(());
        }
        let dialect = self.dialect();
        let plain = if dependency.is_static {
            dialect.static_library(&dependency.name)
        } else {
            dialect.import_library(&dependency.name)
        };
        link_to(file, &self.links.join(plain))?;
        self.has_shared_runtime |= !dependency.is_static;
        for version in self.finder.versions(file) {
            link_to(
                &version,
                &self.links.join(version.file_name().unwrap_or_default()),
            )?;
        }
        self.search.push(self.links.into());
        Ok(())
    }
}

fn link_to(file: &Path, link: &Path) -> Result<()> {
    let _ = std::fs::remove_file(link);
    std::fs::create_dir_all(link.parent().unwrap_or(link)).map_err(Error::io("create", link))?;
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(file, link);
    #[cfg(not(unix))]
    let linked = std::fs::hard_link(file, link).or_else(|_| std::fs::copy(file, link).map(drop));
    linked.map_err(Error::io("create", link))
}
