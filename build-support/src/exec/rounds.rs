//! Builds a plan in three rounds: all that is compiled, then the fatbins, then the libraries.

use super::compile::compile;
use super::context::Context;
use super::image::Image;
use super::job::{Job, first_cause};
use super::link::inputs::{Linked, Linker};
use super::link::{device, fatbin, library};
use super::outputs::{Blob, Outputs, malformed};
use super::preprocess::SharedSources;
use super::report::log::Log;
use super::step::Step;
use super::unit::{OBJECT, PrivateNames, Product, Unit};
use crate::base::frames;
use crate::base::threads::parallel;
use crate::nvcc::Toolchain;
use crate::plan::{Library, Member, Module, Options, Plan, Variant, links};
use crate::{Error, Result};
use cukiln_stamp::{Arch, Digest};
use std::sync::Arc;

/// One variant of one module.
pub(crate) struct Images {
    /// One for each of the module's archs.
    pub images: Vec<Image>,
    pub fatbin: Option<Blob>,
}

/// What a plan came to, in the plan's order.
pub(crate) struct Products {
    /// For each module, its variants.
    pub modules: Vec<Vec<Images>>,
    pub libraries: Vec<Linked>,
    pub logs: Vec<Log>,
}

/// Where results may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    FromCache,
    Nothing,
}

/// One build of a plan.
pub(crate) struct Rounds<'a> {
    pub context: &'a Context<'a>,
    pub plan: &'a Plan,
    /// The names of the set and of its package.
    pub set: &'a str,
    pub package: &'a str,
    pub linker: &'a Linker<'a>,
    /// The toolchain for C sources, if `CC` names a compiler of its own.
    pub c_toolchain: Option<&'a Toolchain>,
    pub reuse: Reuse,
    /// Whether logs get the digest of what was made.
    pub verify: bool,
}

/// One variant of a module, with what its images share.
struct ModuleVariant<'a> {
    module: &'a Module,
    options: Options,
    sources: SharedSources,
}

/// What the first round makes.
enum Task<'a> {
    Image(Arc<ModuleVariant<'a>>, Arch),
    Object(Unit<'a>),
}

enum Compiled {
    Image(Image),
    Object(Outputs),
}

impl<'a> Rounds<'a> {
    pub fn run(&self) -> Result<Products> {
        let context = self.context;
        context.tally.clear();
        context.watch(self.set, || {
            let mut logs = Vec::new();
            let mut images = Vec::new();
            let mut objects = Vec::new();
            for compiled in self.compile(&mut logs)? {
                match compiled {
                    Compiled::Image(image) => images.push(image),
                    Compiled::Object(object) => objects.push(object),
                }
            }
            let modules = self.pack(images, &mut logs)?;
            let libraries = self.link(objects, &mut logs)?;
            Ok(Products {
                modules,
                libraries,
                logs,
            })
        })
    }

    fn image_unit<'u>(
        &'u self,
        variant: &'u ModuleVariant<'_>,
        source: &'u str,
        arch: Arch,
    ) -> Unit<'u> {
        let module = variant.module;
        Unit {
            toolchain: self.linker.toolchain,
            source,
            options: &variant.options,
            codes: vec![module.archs.code(arch)],
            private_names: if variant.options.rdc {
                PrivateNames::distinct(Digest::of(source))
            } else {
                PrivateNames::of_lone_module()
            },
            left_out: None,
            product: Product::Image {
                has_stamp: module.sources[0] == source,
                has_signatures: self.plan.bindings.is_some(),
            },
        }
    }

    fn object_unit(&self, library: &Library, member: &'a Member) -> Unit<'a> {
        let Member {
            source,
            options,
            archs,
            ..
        } = member;
        // Relocatable code exports some of its private names, so they must differ from those of every other library
        // in the same program.
        let scope = match (library.options.needs_device_link(), library.shared) {
            (false, _) => String::new(),
            (true, true) => library.name.clone(),
            (true, false) => format!("{} {} {}", self.package, self.set, library.name),
        };
        let codes = if options.is_cuda(source) {
            archs.codes()
        } else {
            Vec::new()
        };
        Unit {
            toolchain: match self.c_toolchain {
                Some(for_c) if options.is_c(source) => for_c,
                _ => self.linker.toolchain,
            },
            source,
            options,
            codes,
            private_names: PrivateNames::distinct(Digest::of(frames::encode([source, &scope]))),
            left_out: None,
            product: Product::Object {
                has_signatures: self.plan.bindings.is_some(),
            },
        }
    }

    fn variants(&self) -> impl Iterator<Item = (&'a Module, &'a Variant)> + use<'a> {
        self.plan
            .modules
            .iter()
            .flat_map(|module| module.variants.iter().map(move |variant| (module, variant)))
    }

    fn job(&self, unit: String, subject: &str, steps: &'static [Step], archs: usize) -> Job<'a> {
        let mut job = Job::counted(self.context, unit, subject, steps, archs);
        job.may_reuse = self.reuse == Reuse::FromCache;
        job
    }

    /// The modules' images, and then the libraries' objects.
    fn compile(&self, logs: &mut Vec<Log>) -> Result<Vec<Compiled>> {
        let mut tasks = Vec::new();
        for (module, variant) in self.variants() {
            let shared = Arc::new(ModuleVariant {
                module,
                options: module.options.with_defines(variant.defines()),
                sources: SharedSources::new(),
            });
            for &arch in &module.archs.list {
                let unit = self.image_unit(&shared, &module.sources[0], arch);
                let job = self.job(
                    module.image_file(variant, arch),
                    unit.source,
                    unit.steps(),
                    module.sources.len(),
                );
                tasks.push((job, Task::Image(Arc::clone(&shared), arch)));
            }
        }
        for library in &self.plan.libraries {
            for member in &library.members {
                let name = format!("{}({})", library.file(self.linker.platform), member.source);
                let unit = self.object_unit(library, member);
                tasks.push((
                    self.job(name, unit.source, unit.steps(), unit.codes.len()),
                    Task::Object(unit),
                ));
            }
        }
        let work = |job: &mut Job<'a>, task| match task {
            Task::Image(variant, arch) => self.image(job, &variant, arch).map(Compiled::Image),
            Task::Object(unit) => {
                let outputs = compile(job, &unit, &SharedSources::new())?;
                let target = &self.linker.platform.target;
                library::check_processor(outputs.file(OBJECT)?.bytes(), unit.source, target)?;
                Ok(Compiled::Object(outputs))
            }
        };
        let bytes = |compiled: &Compiled| match compiled {
            Compiled::Image(image) => image.bytes.clone(),
            Compiled::Object(outputs) => outputs.file(OBJECT).unwrap_or_default(),
        };
        self.round(tasks, work, bytes, logs)
    }

    /// One source's image, or that of several which are device-linked.
    fn image(&self, job: &mut Job<'_>, variant: &ModuleVariant<'_>, arch: Arch) -> Result<Image> {
        let module = variant.module;
        let mut images = job.fan_out(module.sources.iter().collect(), |job, source: &String| {
            job.subject.clone_from(source);
            let unit = self.image_unit(variant, source, arch);
            Image::new(&unit, &compile(job, &unit, &variant.sources)?)
        })?;
        if variant.options.rdc {
            return device::module(job, self.linker, module, module.archs.code(arch), images);
        }
        images.pop().ok_or_else(malformed)
    }

    /// Sorts `images` by module and variant, and makes the fatbins.
    fn pack(&self, images: Vec<Image>, logs: &mut Vec<Log>) -> Result<Vec<Vec<Images>>> {
        let mut images = images.into_iter();
        let take =
            |(module, _): (&Module, _)| images.by_ref().take(module.archs.list.len()).collect();
        let by_variant: Vec<Vec<Image>> = self.variants().map(take).collect();
        let mut units = Vec::new();
        for ((module, variant), images) in self
            .variants()
            .zip(&by_variant)
            .filter(|((module, _), _)| module.fatbin)
        {
            units.push((
                self.job(
                    module.fatbin_file(variant),
                    &module.sources[0],
                    &[Step::Link],
                    1,
                ),
                (module, images),
            ));
        }
        let fatbins = self.round(
            units,
            |job, (module, images)| fatbin::pack(job, self.linker.toolchain, module, images),
            Blob::clone,
            logs,
        )?;

        let mut by_variant = by_variant.into_iter();
        let mut fatbins = fatbins.into_iter();
        let mut modules = Vec::new();
        for module in &self.plan.modules {
            let variants = by_variant.by_ref().take(module.variants.len());
            let with_fatbin = |images| Images {
                images,
                fatbin: if module.fatbin { fatbins.next() } else { None },
            };
            modules.push(variants.map(with_fatbin).collect());
        }
        Ok(modules)
    }

    /// Links each library once the siblings that it needs are linked.
    fn link(&self, objects: Vec<Outputs>, logs: &mut Vec<Log>) -> Result<Vec<Linked>> {
        let plan = self.plan;
        let mut objects = objects.into_iter();
        let objects: Vec<Vec<Outputs>> = plan
            .libraries
            .iter()
            .map(|library| objects.by_ref().take(library.members.len()).collect())
            .collect();
        let mut linked: Vec<Option<Linked>> = vec![None; plan.libraries.len()];
        loop {
            let is_ready = |library: &Library| {
                !library.shared
                    || links::siblings(&plan.libraries, library)
                        .iter()
                        .all(|&at| linked[at].is_some())
            };
            let ready: Vec<_> = (0..linked.len())
                .filter(|&at| linked[at].is_none() && is_ready(&plan.libraries[at]))
                .collect();
            if ready.is_empty() {
                return Ok(linked.into_iter().flatten().collect());
            }
            let job = |at: usize| {
                self.job(
                    plan.libraries[at].file(self.linker.platform),
                    &plan.libraries[at].name,
                    &[Step::Link],
                    1,
                )
            };
            let units = ready.iter().map(|&at| (job(at), at)).collect();
            let work = |job: &mut Job<'a>, at: usize| {
                library::link(job, self.linker, plan, at, &objects[at], &linked)
            };
            let results = self.round(units, work, |library| library.bytes.clone(), logs)?;
            for (at, library) in ready.into_iter().zip(results) {
                linked[at] = Some(library);
            }
        }
    }

    /// Does `work` on independent units, the longest first, and gives the results in their order.
    /// After a failure, steps that are running finish and are cached.
    fn round<T: Send, U: Send>(
        &self,
        units: Vec<(Job<'a>, T)>,
        work: impl Fn(&mut Job<'a>, T) -> Result<U> + Sync,
        bytes_of: fn(&U) -> Blob,
        logs: &mut Vec<Log>,
    ) -> Result<Vec<U>> {
        let context = self.context;
        let mut units: Vec<_> = units.into_iter().enumerate().collect();
        units
            .sort_by_cached_key(|(_, (job, _))| std::cmp::Reverse(job.remaining(Step::Preprocess)));
        // More threads than jobs, so that a free token has steps to choose from and look-ups overlap.
        let threads = context.scheduler.jobs().saturating_mul(4).clamp(16, 512);
        let mut finished = parallel(units, threads, |(index, (mut job, unit))| {
            let result = if context.scheduler.is_cancelled() {
                Err(Error::cancelled())
            } else {
                work(&mut job, unit)
            };
            match &result {
                Ok(product) if self.verify => job.log.result = Some(bytes_of(product).digest()),
                Ok(_) => {}
                Err(_) => context.scheduler.cancel(),
            }
            context.tally.finish(&job.log.unit);
            (index, result, job.log)
        });
        finished.sort_by_key(|(index, ..)| *index);
        let (results, new_logs): (Vec<_>, Vec<_>) = finished
            .into_iter()
            .map(|(_, result, log)| (result, log))
            .unzip();
        logs.extend(new_logs);
        first_cause(results)
    }
}
