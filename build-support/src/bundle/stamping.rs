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
    pub is_partial: bool,
    pub jobs: usize,
    pub notify: Notify<'a>,
}

/// A file that has no stamp in it yet, and whose stamp lacks the file's digests.
type Unstamped = (Artifact, Blob);

impl Maker<'_> {
    /// `inputs` are the paths that the units read or looked for.
    pub fn make(&self, products: Products, inputs: &[&Seen]) -> Result<Bundle> {
        let plan = self.recipes.plan;
        let mut files = Vec::new();
        let mut apis = Vec::new();
        for (module, variants) in plan.modules.iter().zip(products.modules) {
            let api = interfaces::of_module(module, &variants, self.notify)?;
            let digests = [api.first.digest(), api.without_empty_members().digest()];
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
        let stamped = parallel(files, self.jobs, put_stamp);
        let (artifacts, contents) = stamped.into_iter().collect::<Result<_>>()?;
        let manifest = Manifest {
            origin: self.origin(),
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

    fn origin(&self) -> Origin {
        Origin {
            cache_version: CACHE_VERSION,
            set: self.identity.name.clone(),
            version: self.identity.version,
            toolchain: self.toolchain.summary(),
            fingerprint: self.toolchain.fingerprint(),
        }
    }

    /// What all the stamps of one entry share.
    fn stamp(&self, name: &str, archs: &Archs, target: Target, interface: Digest) -> Stamp {
        // The settings that can make other code than plain nvcc's, and one that released stamps name all the same.
        let switches = [
            self.fast.then_some("fast"),
            self.is_partial.then_some(cukiln_stamp::left_out::SWITCH),
            archs.share_front_end.then_some("share_front_end"),
            archs.virtual_arch.and(Some("virtual_arch")),
        ];
        let unknown = Digest::of("");
        Stamp {
            origin: self.origin(),
            name: name.into(),
            target,
            driver: CudaVersion::new(self.toolchain.version().major, 0),
            switches: join(switches.into_iter().flatten(), " "),
            interface,
            signatures: None,
            device_code: None,
            inputs: unknown,
            code: unknown,
            checksum: unknown,
        }
    }

    fn module_files(
        &self,
        module: &Module,
        variant: &Variant,
        Images { images, fatbin }: Images,
        [interface, signatures]: [Digest; 2],
    ) -> Vec<Unstamped> {
        let artifact = |file, target, driver, inputs| {
            let stamp = Stamp {
                driver,
                inputs,
                signatures: Some(signatures),
                ..self.stamp(&module.name, &module.archs, target, interface)
            };
            let variant = variant.name();
            Artifact {
                file,
                variant,
                stamp,
            }
        };
        let fatbin = fatbin.map(|bytes| {
            let inputs = frozen::fatbin_inputs(self.files, module, &images);
            let target = Target::Fatbin(module.archs.list.clone());
            let file = module.fatbin_file(variant);
            (artifact(file, target, images[0].driver, inputs), bytes)
        });
        let files = images.into_iter().map(|image| {
            let inputs = frozen::image_inputs(self.files, module, &image);
            let file = module.image_file(variant, image.arch);
            let target = Target::Gpu(image.arch);
            (artifact(file, target, image.driver, inputs), image.bytes)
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
            let target = target(platform.target.clone());
            let stamp = Stamp {
                signatures: plan.bindings.map(|_| api.exact.digest()),
                device_code: self.device_code(library),
                code: linked.plain.digest(),
                inputs: frozen::library_inputs(self.files, library, &linked.made_from),
                ..self.stamp(&library.name, &library.archs, target, interface)
            };
            let (file, variant) = (library.file(platform), String::new());
            (
                Artifact {
                    file,
                    variant,
                    stamp,
                },
                linked.bytes,
            )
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

fn put_stamp((mut artifact, bytes): Unstamped) -> Result<(Artifact, Vec<u8>)> {
    let Artifact { file, stamp, .. } = &mut artifact;
    stamp.checksum = bytes.digest();
    if !matches!(stamp.target, Target::Shared(_)) {
        stamp.code = bytes.digest();
    }
    let mut bytes = bytes.into_bytes();
    // In PTX the stamp is a comment. Eight bytes before it keep it aligned.
    if matches!(stamp.target, Target::Gpu(arch) if arch.is_ptx()) {
        bytes = [&b"//      "[..], &stamp::placeholder(), b"\n", &bytes].concat();
    }
    // A static library's stamp is only in the manifest.
    if !matches!(stamp.target, Target::Static(_)) {
        let help = "remove that text from it, or shorten its name and archs";
        apply(stamp, &mut bytes).map_err(|why| {
            let cause = format!("cannot stamp `{file}`: {why}");
            Error::new(ErrorKind::Compile, cause, help)
        })?;
    }
    Ok((artifact, bytes))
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
