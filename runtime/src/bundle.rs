//! A set of kernels: finding its members, checking them, and loading each once.

use crate::catalog::{Catalog, Expected};
use crate::library::{siblings, versions};
use crate::{
    Device, Error, ErrorKind, Image, Library, Machine, Module, Policy, Result, Version, lock,
};
use cukiln_stamp::{Target, check_host, manifest::Artifact, select, select_library};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{env::consts, fmt, path::Path};

/// The modules and libraries of one kernel set, embedded in the program or in a folder.
///
/// Each member is checked and loaded on first use, once for each device. Clones share what is loaded.
#[derive(Clone)]
pub struct Bundle(Arc<Shared>);

#[derive(PartialEq, Eq, Hash)]
struct ModuleKey {
    name: String,
    variant: String,
    device_ordinal: usize,
}

/// The kinds of artifact that a program asks for by name.
#[derive(Clone, Copy)]
enum Kind {
    Module,
    Fatbin,
    SharedLibrary,
}

impl Kind {
    fn includes(self, artifact: &Artifact) -> bool {
        matches!(
            (self, &artifact.stamp.target),
            (Self::Module, Target::Gpu(_))
                | (Self::Fatbin, Target::Fatbin(_))
                | (Self::SharedLibrary, Target::Shared(_))
        )
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Module => "module",
            Self::Fatbin => "fatbin",
            Self::SharedLibrary => "shared library",
        }
    }
}

fn is_static(artifact: &Artifact) -> bool {
    matches!(artifact.stamp.target, Target::Static(_))
}

struct Shared {
    catalog: Catalog,
    policy: Policy,
    /// A lock for each module, so that a slow PTX compilation holds up no other.
    modules: Mutex<HashMap<ModuleKey, Arc<Mutex<Option<Module>>>>>,
    /// By file.
    libraries: Mutex<HashMap<String, Library>>,
}

impl Bundle {
    fn new(catalog: Catalog, policy: Policy) -> Self {
        Self(Arc::new(Shared {
            catalog,
            policy,
            modules: Mutex::default(),
            libraries: Mutex::default(),
        }))
    }

    #[doc(hidden)]
    pub fn __embedded(
        expected: &'static Expected,
        images: &'static [&'static [u8]],
    ) -> Result<Self> {
        Ok(Self::new(
            Catalog::embedded(expected, images)?,
            Policy::Exact,
        ))
    }

    #[doc(hidden)]
    pub fn __open(expected: &'static Expected, dir: &Path, policy: Policy) -> Result<Self> {
        Ok(Self::new(
            Catalog::open(Some(expected), dir, policy)?,
            policy,
        ))
    }

    /// Opens a bundle that this program was not built with. Its artifacts are checked against its own manifest.
    ///
    /// For your own kernels use the generated `kernels::open`, which also checks that they fit the program.
    pub fn from_dir(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(
            Catalog::open(None, dir.as_ref(), Policy::Exact)?,
            Policy::Exact,
        ))
    }

    /// The kernel set's name.
    pub fn name(&self) -> &str {
        self.0.catalog.set_name()
    }

    /// The kernel set's version.
    pub fn version(&self) -> Version {
        self.0.catalog.set_version()
    }

    /// Checks every artifact now, and returns how many there are. It needs no driver and loads nothing.
    pub fn verify(&self) -> Result<usize> {
        let mut count = 0;
        for name in self.0.catalog.names() {
            for artifact in self.0.catalog.named(name)? {
                // A program has linked its static libraries, so it neither embeds them nor needs their files.
                if !(self.0.catalog.is_programs_own() && is_static(&artifact)) {
                    self.checked(&artifact)?;
                    count += 1;
                }
            }
        }
        Ok(count)
    }

    /// The checked bytes of the image of `module` that suits `machine`, for a loader of your own.
    ///
    /// A variant is named as its files are: `matmul-TILE=16`. Without one, a module is its first variant.
    pub fn image(&self, module: &str, machine: Machine) -> Result<Image> {
        self.checked(&self.choose(module, machine)?)
    }

    /// The checked bytes of a module's fatbin, which it has with `fatbin = true`.
    pub fn fatbin(&self, module: &str) -> Result<Image> {
        self.checked(&self.members(Kind::Fatbin, module)?[0])
    }

    /// Checks a module and loads it on `device`, or returns the one already loaded. It is named as for
    /// [`image`](Self::image).
    pub fn module(&self, name: &str, device: &Device) -> Result<Module> {
        let artifact = self.choose(name, device.machine())?;
        let key = ModuleKey {
            name: artifact.stamp.name.clone(),
            variant: artifact.variant.clone(),
            device_ordinal: device.ordinal(),
        };
        let slot = Arc::clone(lock(&self.0.modules).entry(key).or_default());
        let mut slot = lock(&slot);
        if let Some(module) = &*slot {
            return Ok(module.clone());
        }
        // The generated code keeps an embedded bundle, and so its modules, until the process ends.
        let is_permanent = matches!(self.0.catalog, Catalog::Embedded { .. });
        let module = Module::load(self.checked(&artifact)?, device, is_permanent)?;
        Ok(slot.insert(module).clone())
    }

    /// Checks a shared library and loads it, or returns the one already loaded. It stays loaded until the process ends.
    ///
    /// The bundle's other shared libraries that it links are checked and loaded first. No GPU is asked:
    /// [`library_for`](Self::library_for) does that too.
    ///
    /// # Safety
    /// Loading runs the constructors of all these libraries, which must be sound.
    pub unsafe fn library(&self, name: &str) -> Result<Library> {
        let [artifact] = &self.members(Kind::SharedLibrary, name)?[..] else {
            let what = format!("the library `{name}` has a build for each arch");
            let help =
                "say which GPU it is for, with `library_for` or the generated `Library::load`";
            return Err(Error::new(ErrorKind::InvalidArgument, what, help));
        };
        // SAFETY: the caller vouches for the constructors.
        unsafe { self.load_library(artifact) }
    }

    /// As [`library`](Self::library), for the build that suits `machine`. It is refused if it has no code for that GPU,
    /// or needs a newer driver.
    ///
    /// # Safety
    /// As for [`library`](Self::library).
    pub unsafe fn library_for(&self, name: &str, machine: Machine) -> Result<Library> {
        // SAFETY: the caller vouches for the constructors.
        unsafe { self.load_library(&self.choose_library(name, machine)?) }
    }

    pub(crate) fn choose_library(&self, name: &str, machine: Machine) -> Result<Artifact> {
        let mut builds = self.members(Kind::SharedLibrary, name)?;
        let stamps: Vec<_> = builds.iter().map(|build| &build.stamp).collect();
        let chosen = select_library(name, &stamps, machine)?;
        Ok(builds.swap_remove(chosen.index))
    }

    /// # Safety
    /// As for [`library`](Self::library).
    unsafe fn load_library(&self, artifact: &Artifact) -> Result<Library> {
        let mut libraries = lock(&self.0.libraries);
        if let Some(library) = libraries.get(&artifact.file) {
            return Ok(library.clone());
        }
        let image = self.checked_library(artifact)?;
        let siblings = siblings::in_load_order(&image, |soname| self.sibling(soname))?;
        // SAFETY: the caller vouches for the constructors.
        let library = unsafe { Library::load(&image, &siblings)? };
        libraries.insert(artifact.file.clone(), library.clone());
        Ok(library)
    }

    /// Checks that this process could load the shared library `artifact`, without loading it.
    #[doc(hidden)]
    pub fn __check_for_this_host(&self, artifact: &Artifact) -> Result<()> {
        Ok(versions::check(&self.checked_library(artifact)?)?)
    }

    /// The bundle's shared library whose file is called `soname`, if it has one.
    fn sibling(&self, soname: &str) -> Result<Option<Image>> {
        let name = soname
            .strip_prefix("lib")
            .and_then(|rest| rest.strip_suffix(".so"));
        let Some(name) = name else {
            return Ok(None);
        };
        let artifacts = self.0.catalog.named(name)?;
        let library = artifacts
            .iter()
            .find(|artifact| Kind::SharedLibrary.includes(artifact));
        library
            .map(|artifact| self.checked_library(artifact))
            .transpose()
    }

    fn checked(&self, artifact: &Artifact) -> Result<Image> {
        Image::verify(artifact, self.0.catalog.bytes(artifact)?, self.0.policy)
    }

    fn checked_library(&self, artifact: &Artifact) -> Result<Image> {
        let image = self.checked(artifact)?;
        if let Target::Shared(triple) = &image.stamp.target {
            check_host(image.file(), triple, consts::ARCH, consts::OS)?;
        }
        Ok(image)
    }

    fn choose(&self, module: &str, machine: Machine) -> Result<Artifact> {
        let mut artifacts = self.members(Kind::Module, module)?;
        let image = |artifact: &Artifact| match artifact.stamp.target {
            Target::Gpu(arch) => Some((arch, artifact.stamp.driver)),
            _ => None,
        };
        let images: Vec<_> = artifacts.iter().filter_map(image).collect();
        Ok(artifacts.swap_remove(select(module, &images, machine)?))
    }

    /// The artifacts of one `kind` that `full_name` stands for: at least one.
    fn members(&self, kind: Kind, full_name: &str) -> Result<Vec<Artifact>> {
        let (name, variant) = match full_name.split_once('-') {
            Some((name, variant)) if variant.contains('=') => (name, Some(variant)),
            _ => (full_name, None),
        };
        let mut artifacts = self.0.catalog.named(name)?;
        artifacts.retain(|artifact| kind.includes(artifact));
        let Some(first) = artifacts.first() else {
            return Err(self.unknown(kind, name));
        };
        let variant = variant.unwrap_or(&first.variant).to_owned();
        if !artifacts.iter().any(|artifact| artifact.variant == variant) {
            let variants = artifacts.iter().map(|artifact| artifact.variant.as_str());
            let variants = variants.filter(|variant| !variant.is_empty());
            return Err(Error::unknown("variant", &variant, name, variants));
        }
        artifacts.retain(|artifact| artifact.variant == variant);
        Ok(artifacts)
    }

    /// The error for a `name` that has no artifact of this `kind`.
    fn unknown(&self, kind: Kind, name: &str) -> Error {
        let artifacts = |name: &str| self.0.catalog.named(name).unwrap_or_default();
        if artifacts(name).iter().any(is_static) {
            let what = format!("`{name}` is a static library");
            let help = "it is linked into the program: call the functions in its generated module";
            return Error::new(ErrorKind::UnknownName, what, help);
        }
        let mut names = self.0.catalog.names();
        names.retain(|name| {
            artifacts(name)
                .iter()
                .any(|artifact| kind.includes(artifact))
        });
        Error::unknown(kind.noun(), name, self.name(), names)
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bundle")
            .field("name", &self.name())
            .field("version", &self.version())
            .finish()
    }
}
