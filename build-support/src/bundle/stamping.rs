//! Puts a stamp in each file that a build made, and lists them in a manifest.

use super::recipes::Recipes;
use super::{Bundle, interfaces};
use crate::base::Notify;
use crate::base::threads::parallel;
use crate::exec::{Blob, Images, Linked, Outputs};
use crate::inputs::files::Seen;
use crate::nvcc::Toolchain;
use crate::plan::{Archs, Identity, Library, Module, Variant};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::manifest::{Artifact, Manifest};
use cukiln_stamp::text::join;
use cukiln_stamp::{CACHE_VERSION, CudaVersion, Digest, Origin, Stamp, Target, stamp};

/// What goes into every stamp and the manifest.
pub(crate) struct Maker<'a> {
    pub identity: &'a Identity,
    pub recipes: Recipes<'a>,
    pub toolchain: &'a Toolchain,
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
    bytes: Blob,
}

impl Maker<'_> {
    /// `inputs` are the paths that the units read or looked for.
    pub fn make(&self, outputs: Outputs, inputs: &[&Seen]) -> Result<Bundle> {
        let plan = self.recipes.plan;
        let mut files = Vec::new();
        let mut interfaces = Vec::new();
        for (module, variants) in plan.modules.iter().zip(outputs.modules) {
            let interface = interfaces::of_module(module, &variants, self.notify)?;
            let digest = interface.digest();
            for (variant, images) in module.variants.iter().zip(variants) {
                files.extend(self.module_files(module, variant, images, digest));
            }
            interfaces.push(interface);
        }
        files.extend(
            plan.libraries
                .iter()
                .zip(outputs.libraries)
                .map(|(library, linked)| self.library_file(library, linked)),
        );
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
                .record(self.toolchain.abilities(), &interfaces, inputs),
        };
        Ok(Bundle {
            manifest,
            contents,
            interfaces,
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
        made: Images,
        interface: Digest,
    ) -> Vec<Unstamped> {
        let Images { images, fatbin } = made;
        let member = |file, target, driver, inputs, bytes| Unstamped {
            file,
            variant: variant.name(),
            name: module.name.clone(),
            target,
            driver,
            switches: self.switches(&module.archs),
            interface,
            inputs,
            bytes,
        };
        let fatbin = fatbin.map(|bytes| {
            let inputs = Digest::of(
                images
                    .iter()
                    .flat_map(|image| image.inputs.0)
                    .collect::<Vec<_>>(),
            );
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
                image.inputs,
                image.bytes,
            )
        });
        files.chain(fatbin).collect()
    }

    fn library_file(&self, library: &Library, linked: Linked) -> Unstamped {
        let platform = self.recipes.platform;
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
            interface: Digest::of(join(
                cukiln_stamp::exports(linked.bytes.bytes()).unwrap_or_default(),
                " ",
            )),
            inputs: linked.inputs,
            bytes: linked.bytes,
        }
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
