//! Runs a plan's units through the cache, in parallel.
//!
//! A *unit* is one image, object, fatbin or library. They are built in three rounds: all that
//! is compiled, then the fatbins, then the libraries. One that compiles a source tries these in turn:
//!
//! 1. `recall`: its result, from the files that it read last time. This starts no process.
//! 2. `invocation` and `text`: nvcc's plan, and the preprocessor.
//! 3. `module`, `object` and `link`: the plan's other commands, each as an `action`. The costly ones
//!    have cache entries of their own.

mod action;
mod context;
mod cuda_object;
mod front_end;
mod image;
mod invocation;
mod job;
mod link;
mod made;
mod module;
mod module_id;
mod object;
pub(crate) mod progress;
mod recall;
pub(crate) mod report;
mod run;
mod schedule;
mod signatures;
mod step;
mod text;
mod whole;

pub use context::Event;
pub(crate) use context::{Context, Parsing};
pub(crate) use image::Image;
pub(crate) use job::Log;
pub(crate) use link::Linked;
pub(crate) use made::Blob;
pub(crate) use schedule::{Limits, Scheduler};
pub(crate) use step::{Step, Timings};

use crate::base::threads::parallel;
use crate::plan::{Library, Member, Module, Plan, Variant, links};
use crate::{Error, Result};
use cukiln_stamp::Arch;
use job::{Job, first_cause};
use module::Family;
use object::Object;
use std::sync::Arc;
use std::time::Duration;

/// One variant of one module.
pub(crate) struct Images {
    /// One for each of the module's archs.
    pub images: Vec<Image>,
    pub fatbin: Option<Blob>,
}

/// What a plan came to, in the plan's order.
pub(crate) struct Outputs {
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

/// A unit that compiles a source.
enum Compile<'a> {
    Image(Arc<Family<'a>>, Arch),
    Object(&'a Library, &'a Member),
}

enum Compiled {
    Image(Image),
    Object(Object),
}

/// Builds everything.
pub(crate) fn run<'a>(context: &'a Context<'a>, plan: &'a Plan, reuse: Reuse) -> Result<Outputs> {
    for (step, timing) in context.timings.all() {
        context.scheduler.learn(step, timing);
    }
    context.tally.clear();
    let mut runner = Runner {
        context,
        plan,
        reuse,
        logs: Vec::new(),
    };
    progress::monitored(context, || {
        let mut images = Vec::new();
        let mut objects = Vec::new();
        for compiled in runner.compile()? {
            match compiled {
                Compiled::Image(image) => images.push(image),
                Compiled::Object(object) => objects.push(object),
            }
        }
        let modules = runner.pack(images)?;
        let libraries = runner.link(objects)?;
        Ok(Outputs {
            modules,
            libraries,
            logs: std::mem::take(&mut runner.logs),
        })
    })
}

struct Runner<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan,
    reuse: Reuse,
    logs: Vec<Log>,
}

impl<'a> Runner<'a> {
    fn variants(&self) -> impl Iterator<Item = (&'a Module, &'a Variant)> + use<'a> {
        self.plan
            .modules
            .iter()
            .flat_map(|module| module.variants.iter().map(move |variant| (module, variant)))
    }

    /// A job on `subject`, a source or a library, that may go through `steps`.
    fn job(&self, unit: String, subject: &str, steps: &'static [Step]) -> Job<'a> {
        let mut job = Job::new(self.context, unit, subject.into(), steps);
        job.may_reuse = self.reuse == Reuse::FromCache;
        job.size = self
            .context
            .roots
            .path(subject)
            .metadata()
            .map_or(0, |metadata| metadata.len());
        let recorded = self
            .context
            .timings
            .total(&job.log.unit)
            .map(Duration::from_millis);
        self.context.tally.add(
            &job.log.unit,
            recorded,
            Duration::from_millis(job.remaining(Step::Split)),
        );
        job
    }

    /// The modules' images, and then the libraries' objects.
    fn compile(&mut self) -> Result<Vec<Compiled>> {
        let mut units = Vec::new();
        for (module, variant) in self.variants() {
            let family = Arc::new(Family::new(module, variant));
            for &arch in &module.archs.list {
                let job = self.job(
                    module.image_file(variant, arch),
                    &module.sources[0],
                    module::STEPS,
                );
                units.push((job, Compile::Image(Arc::clone(&family), arch)));
            }
        }
        for library in &self.plan.libraries {
            for member in &library.members {
                let unit = format!("{}({})", library.file(self.context.platform), member.source);
                let steps = if member.options.is_cuda(&member.source) {
                    object::STEPS
                } else {
                    object::PLAIN_STEPS
                };
                units.push((
                    self.job(unit, &member.source, steps),
                    Compile::Object(library, member),
                ));
            }
        }
        let work = |job: &mut Job<'a>, unit| match unit {
            Compile::Image(family, arch) => family.build(job, arch).map(Compiled::Image),
            Compile::Object(library, member) => {
                object::build(job, library, member).map(Compiled::Object)
            }
        };
        self.round(
            units,
            work,
            |(Compiled::Image(Image { bytes, .. }) | Compiled::Object(Object { bytes, .. }))| bytes,
        )
    }

    /// Sorts `images` by module and variant, and makes the fatbins.
    fn pack(&mut self, images: Vec<Image>) -> Result<Vec<Vec<Images>>> {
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
                self.job(module.fatbin_file(variant), &module.sources[0], link::STEPS),
                (module, images),
            ));
        }
        let fatbins = self.round(
            units,
            |job, (module, images)| link::fatbin::pack(job, module, images),
            |fatbin| fatbin,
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
    fn link(&mut self, objects: Vec<Object>) -> Result<Vec<Linked>> {
        let plan = self.plan;
        let mut objects = objects.into_iter();
        let objects: Vec<Vec<Object>> = plan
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
                    plan.libraries[at].file(self.context.platform),
                    &plan.libraries[at].name,
                    link::STEPS,
                )
            };
            let units = ready.iter().map(|&at| (job(at), at)).collect();
            let work =
                |job: &mut Job<'a>, at: usize| link::library(job, plan, at, &objects[at], &linked);
            let results = self.round(units, work, |library| &library.bytes)?;
            for (at, library) in ready.into_iter().zip(results) {
                linked[at] = Some(library);
            }
        }
    }

    /// Does `work` on independent units, the longest first, and gives the results in their order.
    /// After a failure, steps that are running finish and are cached.
    fn round<T: Send, U: Send>(
        &mut self,
        units: Vec<(Job<'a>, T)>,
        work: impl Fn(&mut Job<'a>, T) -> Result<U> + Sync,
        bytes_of: fn(&U) -> &Blob,
    ) -> Result<Vec<U>> {
        let context = self.context;
        let mut units: Vec<_> = units.into_iter().enumerate().collect();
        units
            .sort_by_cached_key(|(_, (job, _))| std::cmp::Reverse(job.remaining(Step::Preprocess)));
        // More threads than jobs, so that a free slot has steps to choose from and look-ups overlap.
        let threads = context.scheduler.jobs().saturating_mul(4).clamp(16, 512);
        let mut finished = parallel(units, threads, |(index, (mut job, unit))| {
            let result = if context.scheduler.is_cancelled() {
                Err(Error::cancelled())
            } else {
                work(&mut job, unit)
            };
            match &result {
                Ok(made) if context.verify => job.log.result = Some(bytes_of(made).digest()),
                Ok(_) => {}
                Err(_) => context.scheduler.cancel(),
            }
            context.tally.finish(&job.log.unit, job.log.was_compiled());
            (index, result, job.log)
        });
        finished.sort_by_key(|(index, ..)| *index);
        let (results, logs): (Vec<_>, Vec<_>) = finished
            .into_iter()
            .map(|(_, result, log)| (result, log))
            .unzip();
        self.logs.extend(logs);
        first_cause(results)
    }
}
