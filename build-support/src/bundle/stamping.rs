//! Puts a stamp in each file that a build made, and lists them in a manifest.

use super::recipes::Recipes;
use super::{Bundle, frozen, interfaces};
use crate::base::Notify;
use crate::base::threads::parallel;
use crate::exec::{Blob, Images, Linked, Products};
use crate::inputs::files::{Files, Seen};
use crate::interface::Api;
use crate::nvcc::Toolchain;
use crate::plan::{Archs, Identity, Library, Module, Variant, links};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::manifest::{Artifact, Manifest};
use cukiln_stamp::text::join;
use cukiln_stamp::{CACHE_VERSION, CudaVersion, DeviceCode, Digest, Origin, Stamp, Target, stamp};
use std::collections::BTreeSet;

/// What goes into every stamp and the manifest.
pub(crate) struct Maker<'a> {
    pub identity: &'a Identity,
    pub recipes: Recipes<'a>,
    pub toolchain: &'a Toolchain,
    pub files: &'a Files<'a>,
    pub fast: bool,
    pub jobs: usize,
    pub notify: Notify<'a>,
}

/// A file that has no stamp yet.
struct Unstamped {
    file: String,
    variant: String,
    name: String,
    target: Target,
    driver: CudaVersion,
    switches: String,
    interface: Digest,
    inputs: Digest,
    signatures: Option<Digest>,
    device_code: Option<DeviceCode>,
    bytes: Blob,
}

impl Maker<'_> {
    /// `inputs` are the paths that the units read or looked for.
    pub fn make(&self, products: Products, inputs: &[&Seen]) -> Result<Bundle> {
        let plan = self.recipes.plan;
        let mut files = Vec::new();
        let mut apis = Vec::new();
        for (module, variants) in plan.modules.iter().zip(products.modules) {
            let api = interfaces::of_module(module, &variants, self.notify)?;
            let digests = [api.first.digest(), api.exact.digest()];
            for (variant, images) in module.variants.iter().zip(variants) {
                files.extend(self.module_files(module, variant, images, digests));
            }
            apis.push(api);
        }
        let mut linked = products.libraries.into_iter();
        for builds in plan.library_entries() {
            let linked: Vec<_> = linked.by_ref().take(builds.len()).collect();
            let api = interfaces::of_library(builds, &linked)?;
            files.extend(self.library_files(builds, linked, &api));
            apis.push(api);
        }
        let origin = Origin {
            cache_version: CACHE_VERSION,
            set: self.identity.name.clone(),
            version: self.identity.version,
            toolchain: self.toolchain.summary(),
            fingerprint: self.toolchain.fingerprint(),
        };
        let stamped = parallel(files, self.jobs, |file| file.stamp(&origin));
        let (artifacts, contents) = stamped.into_iter().collect::<Result<_>>()?;
        let manifest = Manifest {
            origin,
            toolkit: self.toolchain.abilities().release.clone(),
            archs: join(&plan.archs, " "),
            artifacts,
            recipes: self
                .recipes
                .record(self.toolchain.abilities(), &apis, inputs),
        };
        Ok(Bundle {
            manifest,
            contents,
            apis,
        })
    }

    /// The settings that were on, of those that can make other code than plain nvcc's.
    fn switches(&self, archs: &Archs) -> String {
        let switches = [
            ("fast", self.fast),
            ("share_front_end", archs.share_front_end),
            ("virtual_arch", archs.virtual_arch.is_some()),
        ];
        join(
            switches
                .iter()
                .filter(|(_, is_on)| *is_on)
                .map(|(name, _)| name),
            " ",
        )
    }

    fn module_files(
        &self,
        module: &Module,
        variant: &Variant,
        Images { images, fatbin }: Images,
        [interface, signatures]: [Digest; 2],
    ) -> Vec<Unstamped> {
        let member = |file, target, driver, inputs, bytes| Unstamped {
            file,
            variant: variant.name(),
            name: module.name.clone(),
            target,
            driver,
            switches: self.switches(&module.archs),
            signatures: Some(signatures),
            device_code: None,
            interface,
            inputs,
            bytes,
        };
        let fatbin = fatbin.map(|bytes| {
            let inputs = frozen::fatbin_inputs(self.files, module, &images);
            member(
                module.fatbin_file(variant),
                Target::Fatbin(module.archs.list.clone()),
                images[0].driver,
                inputs,
                bytes,
            )
        });
        let files = images.into_iter().map(|image| {
            member(
                module.image_file(variant, image.arch),
                Target::Gpu(image.arch),
                image.driver,
                frozen::image_inputs(self.files, module, &image),
                image.bytes,
            )
        });
        files.chain(fatbin).collect()
    }

    /// The builds of a library share their interface, so that a bundle for other archs can stand in.
    fn library_files(&self, builds: &[Library], linked: Vec<Linked>, api: &Api) -> Vec<Unstamped> {
        let Recipes { platform, plan, .. } = self.recipes;
        let exports = linked
            .iter()
            .flat_map(|build| cukiln_stamp::exports(build.bytes.bytes()).unwrap_or_default());
        let interface = Digest::of(join(exports.collect::<BTreeSet<_>>(), " "));
        let file = |(library, linked): (&Library, Linked)| {
            let target = if library.shared {
                Target::Shared
            } else {
                Target::Static
            };
            Unstamped {
                file: library.file(platform),
                variant: String::new(),
                name: library.name.clone(),
                target: target(platform.target.clone()),
                driver: CudaVersion::new(self.toolchain.version().major, 0),
                switches: self.switches(&library.archs),
                interface,
                signatures: plan.bindings.map(|_| api.exact.digest()),
                device_code: self.device_code(library),
                inputs: frozen::library_inputs(self.files, library, &linked.made_from),
                bytes: linked.bytes,
            }
        };
        builds.iter().zip(linked).map(file).collect()
    }

    /// A library without device code of its own depends on the GPU as the first that it links does.
    fn device_code(&self, library: &Library) -> Option<DeviceCode> {
        let libraries = &self.recipes.plan.libraries;
        let linked = links::siblings(libraries, library)
            .into_iter()
            .map(|at| &libraries[at]);
        let archs = [library]
            .into_iter()
            .chain(linked)
            .map(Library::served_archs)
            .find(|archs| !archs.is_empty())?;
        Some(DeviceCode {
            toolkit: self.toolchain.version(),
            archs,
        })
    }
}

impl Unstamped {
    fn stamp(self, origin: &Origin) -> Result<(Artifact, Vec<u8>)> {
        let Self {
            file,
            variant,
            name,
            target,
            driver,
            switches,
            interface,
            signatures,
            device_code,
            inputs,
            bytes,
        } = self;
        let code = bytes.digest();
        let mut stamp = Stamp {
            origin: origin.clone(),
            name,
            target,
            driver,
            switches,
            interface,
            signatures,
            device_code,
            inputs,
            code,
            checksum: code,
        };
        let mut bytes = match stamp.target {
            // In PTX the stamp is a comment. Eight bytes before it keep it aligned.
            Target::Gpu(arch) if arch.is_ptx() => [
                &b"//      "[..],
                &stamp::placeholder(),
                b"\n",
                bytes.bytes(),
            ]
            .concat(),
            _ => bytes.into_bytes(),
        };
        // A static library's stamp is only in the manifest.
        if !matches!(stamp.target, Target::Static(_)) {
            let help = "remove that text from it, or shorten its name and archs";
            apply(&mut stamp, &mut bytes).map_err(|why| {
                Error::new(
                    ErrorKind::Compile,
                    format!("cannot stamp `{file}`: {why}"),
                    help,
                )
            })?;
        }
        Ok((
            Artifact {
                file,
                variant,
                stamp,
            },
            bytes,
        ))
    }
}

fn apply(stamp: &mut Stamp, bytes: &mut [u8]) -> Result<(), String> {
    let offset = *stamp::placeholders(bytes)
        .first()
        .ok_or("it has no place for a stamp")?;
    if stamp::is_stamped(&bytes[..offset]) {
        return Err("it holds the text of another stamp".into());
    }
    stamp.apply(bytes, offset).map_err(|why| why.to_string())
}
