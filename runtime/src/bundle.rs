//! A set of kernels: finding its members, checking them, and loading each once.

use crate::catalog::{Catalog, Expected};
use crate::{
    Device, Error, ErrorKind, Image, Library, Machine, Module, Policy, Result, Version, lock,
};
use cukiln_stamp::{Target, check_host, manifest::Artifact, select};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::{env::consts, fmt, path::Path};

/// The modules and libraries of one kernel set, embedded in the program or in a folder.
///
/// Each member is checked and loaded on first use, once for each device. Clones share what is loaded.
#[derive(Clone)]
pub struct Bundle(Arc<Shared>);

/// A module's name, its variant, and the device's ordinal.
type ModuleKey = (String, String, usize);

struct Shared {
    catalog: Catalog,
    policy: Policy,
    /// A lock for each module, so that a slow PTX compilation holds up no other.
    modules: Mutex<HashMap<ModuleKey, Arc<Mutex<Option<Module>>>>>,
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
        self.0.catalog.set().0
    }

    /// The kernel set's version.
    pub fn version(&self) -> Version {
        self.0.catalog.set().1
    }

    /// Checks every artifact now, and returns how many there are. It needs no driver and loads nothing.
    pub fn verify(&self) -> Result<usize> {
        let mut count = 0;
        for name in self.0.catalog.names() {
            for artifact in self.0.catalog.named(name)? {
                // A program has linked its static libraries, so it neither embeds them nor needs their files.
                let linked = !matches!(self.0.catalog, Catalog::Listed(None, ..));
                if !(linked && matches!(artifact.stamp.target, Target::Static(_))) {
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
        self.checked(
            &self.members("fatbin", module, |target| {
                matches!(target, Target::Fatbin(_))
            })?[0],
        )
    }

    /// Checks a module and loads it on `device`, or returns the one already loaded. It is named as for
    /// [`image`](Self::image).
    pub fn module(&self, name: &str, device: &Device) -> Result<Module> {
        let artifact = self.choose(name, device.machine())?;
        let key = (
            artifact.stamp.name.clone(),
            artifact.variant.clone(),
            device.ordinal(),
        );
        let slot = Arc::clone(lock(&self.0.modules).entry(key).or_default());
        let mut slot = lock(&slot);
        match &*slot {
            Some(module) => Ok(module.clone()),
            None => Ok(slot
                .insert(Module::load(self.checked(&artifact)?, device)?)
                .clone()),
        }
    }

    /// Checks a shared library and loads it, or returns the one already loaded. It stays loaded until the process ends.
    ///
    /// # Safety
    /// Loading runs the library's constructors, which must be sound.
    pub unsafe fn library(&self, name: &str) -> Result<Library> {
        let mut libraries = lock(&self.0.libraries);
        if let Some(library) = libraries.get(name) {
            return Ok(library.clone());
        }
        let image = self.checked(
            &self.members("shared library", name, |t| matches!(t, Target::Shared(_)))?[0],
        )?;
        if let Target::Shared(triple) = &image.stamp.target {
            check_host(image.file(), triple, consts::ARCH, consts::OS)?;
        }
        // SAFETY: the caller vouches for the constructors.
        let library = unsafe { Library::load(&image)? };
        libraries.insert(name.into(), library.clone());
        Ok(library)
    }

    fn checked(&self, artifact: &Artifact) -> Result<Image> {
        Image::verify(artifact, self.0.catalog.bytes(artifact)?, self.0.policy)
    }

    fn choose(&self, module: &str, machine: Machine) -> Result<Artifact> {
        let mut artifacts =
            self.members("module", module, |target| matches!(target, Target::Gpu(_)))?;
        let image = |artifact: &Artifact| match artifact.stamp.target {
            Target::Gpu(arch) => Some((arch, artifact.stamp.driver)),
            _ => None,
        };
        let index = select(
            module,
            &artifacts.iter().filter_map(image).collect::<Vec<_>>(),
            machine,
        )?;
        Ok(artifacts.swap_remove(index))
    }

    /// The artifacts of one `kind` that `full_name` stands for: at least one.
    fn members(
        &self,
        kind: &str,
        full_name: &str,
        wanted: fn(&Target) -> bool,
    ) -> Result<Vec<Artifact>> {
        let catalog = &self.0.catalog;
        let (name, variant) = match full_name.split_once('-') {
            Some((name, variant)) if variant.contains('=') => (name, Some(variant)),
            _ => (full_name, None),
        };
        let (mut artifacts, others): (Vec<_>, _) = catalog
            .named(name)?
            .into_iter()
            .partition(|a| wanted(&a.stamp.target));
        let Some(first) = artifacts.first() else {
            if others
                .iter()
                .any(|other| matches!(other.stamp.target, Target::Static(_)))
            {
                let help =
                    "it is linked into the program: declare its functions in an `extern` block";
                return Err(Error::new(
                    ErrorKind::UnknownName,
                    format!("`{name}` is a static library"),
                    help,
                ));
            }
            let has = |name: &&str| {
                catalog
                    .named(name)
                    .is_ok_and(|all| all.iter().any(|a| wanted(&a.stamp.target)))
            };
            return Err(Error::unknown(
                kind,
                name,
                self.name(),
                catalog.names().into_iter().filter(has),
            ));
        };
        let variant = variant.unwrap_or(&first.variant).to_owned();
        if !artifacts.iter().any(|artifact| artifact.variant == variant) {
            let variants = artifacts
                .iter()
                .map(|a| a.variant.as_str())
                .filter(|variant| !variant.is_empty());
            return Err(Error::unknown("variant", &variant, name, variants));
        }
        artifacts.retain(|artifact| artifact.variant == variant);
        Ok(artifacts)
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
