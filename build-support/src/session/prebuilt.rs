//! Chooses between a prebuilt bundle and compiling, and among several bundles.

use super::{Product, Session};
use crate::base::roots::Roots;
use crate::bundle::covering::{self, Cover, Fit};
use crate::bundle::downloads;
use crate::bundle::prebuilt::{Prebuilt, Taken};
use crate::bundle::recipes::{self, Recipes};
use crate::config::Spanned;
use crate::exec::report::explain::Report;
use crate::inputs::files::{Files, Seen};
use crate::nvcc::find::{self, FoundNvcc};
use crate::nvcc::gpus;
use crate::plan::archs::{self, ArchChoice};
use crate::plan::{Offered, Plan};
use crate::store::Cache;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::list;
use cukiln_stamp::{Arch, CudaVersion, Target};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

const PLACE: &str = "the prebuilt bundle";

/// What the build would do without a bundle.
#[derive(Clone, Copy)]
enum Otherwise {
    Fail,
    /// With a toolkit of this version, if that is known.
    Compile(Option<CudaVersion>),
}

/// A plan that a bundle can stand in for.
pub(super) struct Matched {
    pub plan: Plan,
    roots: Roots,
    /// The project's files that the bundle stands for.
    inputs: Vec<Arc<Seen>>,
}

fn toolkit_version(prebuilt: &Prebuilt) -> CudaVersion {
    prebuilt.manifest.toolkit.parse().unwrap_or_default()
}

/// The archs that a plan is made for, to compare it with a bundle.
pub(super) enum PlanFor {
    WantedArchs,
    BundlesArchs,
}

impl Session<'_> {
    pub(super) fn reuse_or_compile(&self, work: &Path, cache: &mut Cache<'_>) -> Result<Product> {
        let named = self
            .env
            .var("CUKILN_PREBUILT")
            .map(|dir| self.package_dir().join(dir));
        let shipped = Some(self.shipped()).filter(|dir| dir.is_dir());
        let nvcc = match (find::nvcc(&self.env), named.as_ref().or(shipped.as_ref())) {
            (Ok(nvcc), _) => nvcc,
            (Err(missing), None) => return Err(missing),
            (Err(missing), Some(place)) => {
                if missing.kind() != ErrorKind::NoToolkit && named.is_none() {
                    self.note(&format!(
                        "trying the crate's prebuilt bundle, because {}",
                        missing.cause()
                    ));
                }
                return self.reuse(place, Otherwise::Fail, work, cache);
            }
        };
        let preferred = match (&named, &shipped) {
            (Some(named), _) => Some((named, Otherwise::Compile(None))),
            (None, Some(shipped)) if self.prefers_prebuilt(shipped)? => Some((
                shipped,
                Otherwise::Compile(self.version_of(&nvcc, work, cache)),
            )),
            _ => None,
        };
        if let Some((place, otherwise)) = preferred {
            match self.reuse(place, otherwise, work, cache) {
                Ok(product) => return Ok(product),
                Err(refusal) => self.note(&format!("compiling, because {}", refusal.cause())),
            }
        } else if shipped.is_some() && self.is_published() {
            self.note("compiling, because there is a toolkit: CUKILN_PREFER_PREBUILT=1 would try the crate's prebuilt bundle first");
        }
        self.compile_with(&nvcc, work, cache).or_else(|error| {
            // A toolkit that lacks an arch, or clashes with the host compiler, must not be worse than none.
            let is_toolkits_fault = matches!(
                error.kind(),
                ErrorKind::Config | ErrorKind::Toolchain | ErrorKind::Fetch
            );
            if !is_toolkits_fault {
                return Err(error);
            }
            let product =
                shipped.and_then(|place| self.reuse(&place, Otherwise::Fail, work, cache).ok());
            let product = product.ok_or(error.clone())?;
            self.note(&format!(
                "it was not compiled here, because {}",
                error.cause()
            ));
            Ok(product)
        })
    }

    /// Whether the bundles below `shipped` come before a toolkit. By default only those do that are downloaded.
    fn prefers_prebuilt(&self, shipped: &Path) -> Result<bool> {
        const VARIABLE: &str = "CUKILN_PREFER_PREBUILT";
        if self.env.var(VARIABLE).is_some() {
            return self.env.switch(VARIABLE);
        }
        // Whoever names their own headers wants those compiled.
        let has_own_headers = self
            .headers
            .iter()
            .any(|pin| self.env.var(&pin.variable()).is_some());
        let dirs = Prebuilt::find(shipped, &self.identity).unwrap_or_default();
        let is_downloaded = dirs.iter().any(|dir| dir.join(downloads::FILE).exists());
        Ok(
            !has_own_headers
                && !self.verify
                && self.config.prefer_prebuilt.unwrap_or(is_downloaded),
        )
    }

    fn version_of(&self, nvcc: &FoundNvcc, work: &Path, cache: &Cache<'_>) -> Option<CudaVersion> {
        let toolchain = self.toolchain(
            nvcc,
            self.host_compiler().ok()?,
            cache,
            &self.scratch(work, cache).ok()?,
        );
        Some(toolchain.ok()?.version())
    }

    /// The set's bundles below `place`, the most suitable first.
    fn candidates(&self, place: &Path, otherwise: Otherwise) -> Result<Vec<Prebuilt>> {
        let opened = Prebuilt::find(place, &self.identity)?
            .into_iter()
            .map(|dir| Prebuilt::open(dir, &self.identity));
        let (opened, unreadable): (Vec<_>, Vec<_>) = opened.partition(Result::is_ok);
        let mut bundles: Vec<_> = if opened.is_empty() {
            unreadable
        } else {
            opened
        }
        .into_iter()
        .collect::<Result<_>>()?;
        let driver = (bundles.len() > 1 && self.platform.is_native())
            .then(gpus::driver_version)
            .flatten();
        bundles.sort_by_key(|bundle| {
            let major = toolkit_version(bundle).major;
            let is_for_other_host = bundle
                .manifest
                .host_target()
                .is_some_and(|target| target != self.platform.target);
            let is_not_toolkits =
                matches!(otherwise, Otherwise::Compile(Some(version)) if version.major != major);
            // The newest that the driver takes. Without a driver, the oldest runs on most.
            let distance = driver.map_or(Some(major), |driver| driver.major.checked_sub(major));
            (
                is_for_other_host,
                distance.is_none(),
                is_not_toolkits,
                distance,
            )
        });
        Ok(bundles)
    }

    fn reuse(
        &self,
        place: &Path,
        otherwise: Otherwise,
        work: &Path,
        cache: &Cache<'_>,
    ) -> Result<Product> {
        let mut first_refusal = None;
        for prebuilt in self.candidates(place, otherwise)? {
            let matched = self.suiting(&prebuilt, otherwise, cache);
            match matched.and_then(|matched| self.take(prebuilt, matched, otherwise, work)) {
                Ok(product) => return Ok(product),
                Err(refusal) => drop(first_refusal.get_or_insert(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(Error::cancelled))
    }

    fn suiting(
        &self,
        prebuilt: &Prebuilt,
        otherwise: Otherwise,
        cache: &Cache<'_>,
    ) -> Result<Matched> {
        let Otherwise::Compile(toolkit) = otherwise else {
            // With no toolkit, a build for all of the bundle's archs is as near as one can get to a build for some.
            return self
                .matched(prebuilt, PlanFor::WantedArchs, Fit::Runs, cache)
                .or_else(|refusal| {
                    let whole = self
                        .matched(prebuilt, PlanFor::BundlesArchs, Fit::Same, cache)
                        .ok();
                    whole
                        .filter(|whole| self.serves_wanted_archs(&whole.plan.archs))
                        .ok_or(refusal)
                });
        };
        let matched = self.matched(prebuilt, PlanFor::WantedArchs, Fit::Same, cache)?;
        let major = toolkit_version(prebuilt).major;
        let mut differences = BTreeSet::new();
        if let Some(toolkit) = toolkit.filter(|toolkit| toolkit.major != major)
            && matched.plan.libraries.iter().any(|library| !library.shared)
        {
            differences.insert(format!("its static libraries need CUDA {major}, and the program's other crates will use the toolkit's {toolkit}"));
        }
        if toolkit.is_some() && self.platform.is_native() {
            differences.extend(self.unserved_machine(prebuilt, major));
        }
        if differences.is_empty() {
            Ok(matched)
        } else {
            Err(prebuilt.refusal(differences))
        }
    }

    fn serves_wanted_archs(&self, built: &[Arch]) -> bool {
        let ArchChoice::These(wanted) = archs::requested(&self.config.settings.archs, &self.env)
        else {
            return true;
        };
        let wanted: Result<Vec<_>, _> = wanted
            .iter()
            .map(|spanned| Arch::parse_list(&spanned.text))
            .collect();
        wanted.is_ok_and(|wanted| covering::serving(built, &wanted.concat(), Fit::Runs).is_ok())
    }

    /// Why a bundle won't run here, if the build is for this machine's GPUs.
    fn unserved_machine(&self, prebuilt: &Prebuilt, major: u32) -> Option<String> {
        if matches!(
            archs::requested(&self.config.settings.archs, &self.env),
            ArchChoice::These(_)
        ) {
            return None;
        }
        if let Some(driver) = gpus::driver_version().filter(|driver| driver.major < major) {
            return Some(format!(
                "it needs a driver for CUDA {major}, and this machine's is for {driver}"
            ));
        }
        let mut built = BTreeSet::<&Arch>::new();
        for stamp in prebuilt
            .manifest
            .artifacts
            .iter()
            .map(|artifact| &artifact.stamp)
        {
            built.extend(stamp.device_code.iter().flat_map(|code| &code.archs));
            built.extend(if let Target::Gpu(arch) = &stamp.target {
                Some(arch)
            } else {
                None
            });
        }
        let gpu = gpus::capabilities(&self.env)
            .into_iter()
            .find(|gpu| !built.is_empty() && !built.iter().any(|arch| arch.runs_on(*gpu)))?;
        Some(format!(
            "its archs are {}, and this machine has a GPU of {gpu}",
            list(built)
        ))
    }

    /// The plan that `prebuilt` stands in for.
    pub(super) fn matched(
        &self,
        prebuilt: &Prebuilt,
        archs: PlanFor,
        fit: Fit,
        cache: &Cache<'_>,
    ) -> Result<Matched> {
        let manifest = &prebuilt.manifest;
        Spanned::new(&manifest.toolkit, PLACE).parse::<CudaVersion>()?;
        let toolkit = recipes::toolkit_of(manifest);
        let own_archs = vec![Spanned::new(&manifest.archs, PLACE)];
        let mut facts = self.facts(Some(&toolkit), |_| own_archs.clone())?;
        facts.specialises = !prebuilt.is_of_first_release();
        if let PlanFor::BundlesArchs = archs {
            facts.archs = own_archs;
        }
        let mut roots = self.roots()?;
        let mut plan = Plan::new(&self.config, &facts, &mut roots)?;
        let cover = Cover::find(
            manifest,
            Recipes {
                plan: &plan,
                platform: &self.platform,
                roots: &roots,
            },
            fit,
        );
        let mut differences = cover.as_ref().err().cloned().unwrap_or_default();
        let inputs = prebuilt.compare_files(&Files::new(&roots, cache), &mut differences)?;
        match cover {
            Ok(cover) if differences.is_empty() => cover.apply(&mut plan),
            _ => return Err(prebuilt.refusal(differences)),
        }
        Ok(Matched {
            plan,
            roots,
            inputs,
        })
    }

    fn take(
        &self,
        prebuilt: Prebuilt,
        Matched {
            plan,
            roots,
            inputs,
        }: Matched,
        otherwise: Otherwise,
        work: &Path,
    ) -> Result<Product> {
        let dir = prebuilt.dir.clone();
        let how = if prebuilt.downloads.archives.is_empty() {
            "in"
        } else {
            "that is listed in"
        };
        let Taken { bundle, link_dir } = self.with_fetcher(work, |fetcher| {
            prebuilt.take(&plan, &self.platform, fetcher)
        })?;
        if self.platform.is_native()
            && let Some(why) = bundle.unmet_by_this_system()
        {
            let cause = format!(
                "the prebuilt bundle in `{}` won't load here: {why}",
                dir.display()
            );
            match otherwise {
                // The program may be meant for another machine.
                Otherwise::Fail => self.note(&cause),
                Otherwise::Compile(_) => {
                    return Err(Error::new(ErrorKind::Prebuilt, cause, "compile it here"));
                }
            }
        }
        self.note(&format!(
            "using the prebuilt bundle {how} `{}`, from nvcc {}",
            dir.display(),
            bundle.manifest.toolkit
        ));
        let mut watch = self.watch(&plan, &roots, inputs.iter().map(|seen| &**seen));
        watch.folders.insert(dir);
        Ok(Product {
            // A bundle is whole, whatever is asked for.
            offered: Offered {
                has_unknown: true,
                ..Offered::default()
            },
            plan,
            roots,
            bundle,
            library_dirs: vec![link_dir],
            watch,
            report: Report::default(),
        })
    }
}
