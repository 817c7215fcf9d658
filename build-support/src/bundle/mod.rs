//! Stamps what the steps made, and writes it out as a bundle.

pub(crate) mod prebuilt;

use crate::base::scratch::{STAGED, children, update};
use crate::exec::{Images, Outputs, fatbin_file, image_file};
use crate::inputs::files::{Seen, State};
use crate::interface::Interface;
use crate::plan::{Identity, Module, Plan, Platform};
use crate::{Error, ErrorKind, Result, base::roots::Roots, nvcc::Toolchain, parallel};
use cukiln_stamp::manifest::{self, Artifact, Manifest};
use cukiln_stamp::text::{join, list};
use cukiln_stamp::{CACHE_VERSION, CudaVersion, Digest, Origin, Stamp, Target, elf, stamp};
use std::collections::{BTreeMap, HashSet};
use std::{fs, path::Path, sync::Arc};

/// A bundle in memory.
pub(crate) struct Bundle {
    pub manifest: Manifest,
    /// The bytes of each of the manifest's artifacts.
    pub contents: Vec<Vec<u8>>,
    /// The interface of each of the plan's modules.
    pub interfaces: Vec<Interface>,
}

/// What goes into every stamp and the manifest.
pub(crate) struct Maker<'a> {
    pub identity: &'a Identity,
    pub plan: &'a Plan,
    pub toolchain: &'a Toolchain,
    pub platform: &'a Platform,
    pub roots: &'a Roots,
    pub fast: bool,
    pub jobs: usize,
    pub notify: crate::store::Notify<'a>,
}

/// A file that has no stamp yet.
struct Unstamped {
    file: String,
    variant: String,
    name: String,
    target: Target,
    driver: CudaVersion,
    shares_front_end: bool,
    interface: Digest,
    inputs: Digest,
    bytes: Vec<u8>,
}

impl Maker<'_> {
    pub fn make(&self, outputs: Outputs, inputs: &BTreeMap<String, Arc<Seen>>) -> Result<Bundle> {
        let (mut files, mut interfaces) = (Vec::new(), Vec::new());
        for (module, variants) in self.plan.modules.iter().zip(outputs.modules) {
            let interface = self.interface(module, &variants)?;
            let digest = interface.digest();
            interfaces.push(interface);
            for (variant, Images { images, fatbin }) in module.variants.iter().zip(variants) {
                let member = |file, target, driver, inputs, bytes| {
                    let (variant, name) = (variant.name(), module.name.clone());
                    Unstamped {
                        file,
                        variant,
                        name,
                        target,
                        driver,
                        shares_front_end: module.share_front_end,
                        interface: digest,
                        inputs,
                        bytes,
                    }
                };
                let all_inputs = Digest::of(
                    images
                        .iter()
                        .flat_map(|image| image.inputs.0)
                        .collect::<Vec<_>>(),
                );
                let (target, driver) = (Target::Fatbin(module.archs.clone()), images[0].driver);
                files.extend(images.into_iter().map(|image| {
                    member(
                        image_file(&module.name, variant, image.arch),
                        Target::Gpu(image.arch),
                        image.driver,
                        image.inputs,
                        image.bytes,
                    )
                }));
                files.extend(fatbin.map(|bytes| {
                    member(
                        fatbin_file(&module.name, variant),
                        target,
                        driver,
                        all_inputs,
                        bytes,
                    )
                }));
            }
        }
        for (library, linked) in self.plan.libraries.iter().zip(outputs.libraries) {
            let triple = self.platform.target.clone();
            files.push(Unstamped {
                file: library.file(self.platform),
                variant: String::new(),
                name: library.name.clone(),
                target: if library.shared {
                    Target::Shared(triple)
                } else {
                    Target::Static(triple)
                },
                driver: CudaVersion::new(self.toolchain.version().major, 0),
                shares_front_end: false,
                interface: Digest::of(join(elf::exports(&linked.bytes).unwrap_or_default(), " ")),
                inputs: linked.inputs,
                bytes: linked.bytes,
            });
        }
        let origin = Origin {
            cache_version: CACHE_VERSION,
            set: self.identity.name.clone(),
            version: self.identity.version,
            toolchain: self.toolchain.summary(),
            fingerprint: self.toolchain.fingerprint(),
        };
        let (artifacts, contents) = parallel(files, self.jobs, |file| self.stamp(file, &origin))
            .into_iter()
            .collect::<Result<_>>()?;
        let project_files = inputs
            .values()
            .filter(|seen| matches!(seen.state, State::File(_) | State::Absent));
        let recipes = prebuilt::recipes(
            self.plan,
            self.platform,
            self.roots,
            &interfaces,
            project_files.map(|seen| &**seen),
        );
        let (toolkit, archs) = (self.toolchain.release().into(), join(&self.plan.archs, " "));
        Ok(Bundle {
            manifest: Manifest {
                origin,
                toolkit,
                archs,
                artifacts,
                recipes,
            },
            contents,
            interfaces,
        })
    }

    /// One interface for all of a module's archs and variants.
    fn interface(&self, module: &Module, variants: &[Images]) -> Result<Interface> {
        let mut first: Option<Interface> = None;
        for (variant, Images { images, .. }) in module.variants.iter().zip(variants) {
            let parts = images.iter().map(|image| {
                Ok(Interface::parse(image.interface.lines())?.built_for(&image.arch.to_string()))
            });
            let parts = parts
                .collect::<Result<_, String>>()
                .map_err(|why| Error::new(ErrorKind::Io, why, "run `cargo cukiln cache clear`"))?;
            let (mut interface, conflicts) = Interface::merge(parts);
            let Some(first) = &mut first else {
                if !conflicts.is_empty() {
                    let (source, kernels) = (&module.source, list(conflicts));
                    (self.notify)(&format!(
                        "in `{source}`, these kernels' parameters differ between archs, so they can only be launched by name: {kernels}"
                    ));
                }
                first = Some(interface);
                continue;
            };
            first.learn_from(&interface);
            interface.learn_from(first);
            let signature = |of: &Interface, symbol: &str| {
                of.kernels.get(symbol).map(|kernel| of.signature(kernel))
            };
            let mut kernels = first.kernels.iter().chain(&interface.kernels);
            if let Some((_, kernel)) = kernels
                .find(|(symbol, _)| signature(first, symbol) != signature(&interface, symbol))
            {
                let (one, other) = (module.variants[0].name(), variant.name());
                let what = format!(
                    "in `{}`, the signature of `{}` differs between the variants {one} and {other}",
                    module.source, kernel.name
                );
                let help = "variants share one launch signature: keep their macros out of kernels' parameters and template arguments";
                return Err(Error::new(ErrorKind::Interface, what, help));
            }
        }
        Ok(first.unwrap_or_default())
    }

    fn stamp(&self, unstamped: Unstamped, origin: &Origin) -> Result<(Artifact, Vec<u8>)> {
        let Unstamped {
            file,
            variant,
            name,
            target,
            driver,
            shares_front_end,
            interface,
            inputs,
            mut bytes,
        } = unstamped;
        let switches = join(
            [(self.fast, "fast"), (shares_front_end, "share_front_end")]
                .iter()
                .filter(|s| s.0)
                .map(|s| s.1),
            " ",
        );
        let code = Digest::of(&bytes);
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
        if matches!(stamp.target, Target::Gpu(arch) if arch.is_ptx()) {
            // Eight bytes, to keep the stamp aligned.
            bytes = [&b"//      "[..], &stamp::placeholder(), b"\n", &bytes].concat();
        }
        if !matches!(stamp.target, Target::Static(_)) {
            let failed = |why: &dyn ToString| {
                Error::new(
                    ErrorKind::Compile,
                    format!("cannot stamp `{file}`: {}", why.to_string()),
                    "remove that text from it, or shorten its name and archs",
                )
            };
            let offset = *stamp::placeholders(&bytes)
                .first()
                .ok_or_else(|| failed(&"it has no place for a stamp"))?;
            if stamp::is_stamped(&bytes[..offset]) {
                return Err(failed(&"it holds the text of another stamp"));
            }
            stamp
                .apply(&mut bytes, offset)
                .map_err(|why| failed(&why))?;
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

impl Bundle {
    /// Writes the bundle to `dir`, and removes the artifacts of any earlier one. Other files stay.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let path = dir.join(manifest::FILE);
        let current: HashSet<_> = self
            .manifest
            .artifacts
            .iter()
            .map(|artifact| artifact.file.as_str())
            .collect();
        // Read loosely, as it may be of any cache version, or damaged.
        let earlier = fs::read(&path).unwrap_or_default();
        let earlier = String::from_utf8_lossy(&earlier);
        if !earlier.is_empty() && !earlier.contains("cukiln") && !earlier.contains("cache_version")
        {
            let what = format!(
                "`{}` is not a bundle's manifest, and would be overwritten",
                path.display()
            );
            return Err(Error::new(
                ErrorKind::Io,
                what,
                "move it, or build into another folder",
            ));
        }
        let listed: HashSet<_> = earlier
            .lines()
            .filter_map(|line| line.strip_prefix("file = \"")?.strip_suffix('"'))
            .collect();
        for file in children(dir) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let stamped = || {
                let ours = [".cubin", ".ptx", ".fatbin", ".so", ".dll"]
                    .iter()
                    .any(|ending| name.ends_with(ending));
                ours && file.is_file()
                    && fs::read(&file).is_ok_and(|bytes| stamp::is_stamped(&bytes))
            };
            let age = || {
                file.metadata()
                    .and_then(|metadata| metadata.modified())
                    .ok()
                    .and_then(|time| time.elapsed().ok())
            };
            let abandoned = name.starts_with(STAGED) && age().is_some_and(|age| age.as_secs() > 60);
            if !current.contains(&*name) && (listed.contains(&*name) || abandoned || stamped()) {
                let _ = fs::remove_file(&file);
            }
        }
        for (artifact, bytes) in self.manifest.artifacts.iter().zip(&self.contents) {
            update(&dir.join(&artifact.file), bytes)?;
        }
        update(&path, self.manifest.to_string().as_bytes())
    }
}
