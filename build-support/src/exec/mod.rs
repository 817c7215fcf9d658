//! Runs a plan's units through the cache, in parallel.

mod job;
mod library;
mod module;
mod preprocess;
pub(crate) mod report;
pub(crate) mod schedule;

pub(crate) use job::{Context, Log, Step, Timings};
pub(crate) use library::Linked;
pub(crate) use module::Image;

use crate::plan::{Library, Module, Options, Plan, Variant};
use crate::{Error, Result, parallel, session::Event};
use cukiln_stamp::{Arch, Digest};
use job::Job;
use preprocess::Pass;
use std::{collections::BTreeMap, sync::Arc};

/// One variant of one module.
pub(crate) struct Images {
    /// One for each of the module's archs.
    pub images: Vec<Image>,
    pub fatbin: Option<Vec<u8>>,
}

/// What a plan came to, in the plan's order.
pub(crate) struct Outputs {
    /// For each module, its variants.
    pub modules: Vec<Vec<Images>>,
    pub libraries: Vec<Linked>,
    pub logs: Vec<Log>,
}

/// The file of one image.
pub(crate) fn image_file(module: &str, variant: &Variant, arch: Arch) -> String {
    format!(
        "{}.{arch}.{}",
        variant.of(module),
        if arch.is_ptx() { "ptx" } else { "cubin" }
    )
}

pub(crate) fn fatbin_file(module: &str, variant: &Variant) -> String {
    format!("{}.fatbin", variant.of(module))
}

enum Work<'a> {
    Image(&'a Module, Arch, Vec<Arc<Pass<'a>>>),
    Object(&'a Library, &'a str, &'a Options),
    Fatbin(&'a [Image]),
    Link(&'a Library, Vec<Vec<u8>>),
}

enum Product {
    Image(Image),
    Bytes(Vec<u8>),
    Linked(Linked),
}

impl Work<'_> {
    fn run(self, job: &mut Job<'_>) -> Result<Product> {
        let product = match self {
            Self::Image(module, arch, passes) => {
                Product::Image(module::build(job, module, arch, &passes)?)
            }
            Self::Object(library, source, options) => {
                Product::Bytes(library::object(job, library, source, options)?)
            }
            Self::Fatbin(images) => Product::Bytes(module::fatbin(job, images)?),
            Self::Link(library, objects) => Product::Linked(library::link(job, library, objects)?),
        };
        let (Product::Image(Image { bytes, .. })
        | Product::Bytes(bytes)
        | Product::Linked(Linked { bytes, .. })) = &product;
        job.log.result = job.context.verify.then(|| Digest::of(bytes));
        Ok(product)
    }
}

/// The products of one round, by kind, each in the order of the round's units.
#[derive(Default)]
struct Products {
    images: Vec<Image>,
    bytes: Vec<Vec<u8>>,
    linked: Vec<Linked>,
}

/// Runs independent units, the longest first. After a failure, steps that are running finish and are cached.
fn round(
    context: &Context<'_>,
    threads: usize,
    units: Vec<(Job<'_>, Work<'_>)>,
    logs: &mut Vec<Log>,
) -> Result<Products> {
    let mut units: Vec<_> = units.into_iter().enumerate().collect();
    units.sort_by_cached_key(|(_, (job, _))| {
        std::cmp::Reverse(job.demand(Step::Preprocess).remaining)
    });
    let mut results = parallel(units, threads, |(index, (mut job, work))| {
        let product = if context.gate.is_cancelled() {
            Err(Error::cancelled())
        } else {
            work.run(&mut job)
        };
        match &product {
            Ok(_) => (context.on_event)(Event::Finished(&job.log.unit)),
            Err(_) => context.gate.cancel(),
        }
        (index, product, job.finish())
    });
    results.sort_by_key(|(index, product, _)| {
        (
            !product.as_ref().is_err_and(|error| !error.is_cancelled()),
            *index,
        )
    });
    let mut products = Products::default();
    for (_, product, log) in results {
        match product? {
            Product::Image(image) => products.images.push(image),
            Product::Bytes(bytes) => products.bytes.push(bytes),
            Product::Linked(linked) => products.linked.push(linked),
        }
        logs.push(log);
    }
    Ok(products)
}

/// The work for each arch of one variant.
fn image_work<'a>(module: &'a Module, variant: &Variant) -> Vec<(Arch, Work<'a>)> {
    let mut passes = BTreeMap::new();
    let mut pass = |arch: Arch| {
        let new = || {
            Arc::new(Pass::new(
                &module.source,
                &module.options,
                variant.defines().collect(),
                vec![arch.to_ptx()],
                false,
            ))
        };
        Arc::clone(passes.entry(arch.to_ptx()).or_insert_with(new))
    };
    let shares = |arch: &Arch| module.share_front_end && arch.is_plain() && !arch.is_ptx();
    let work = |&arch: &Arch| {
        let lower = module
            .archs
            .iter()
            .copied()
            .filter(|other| shares(&arch) && shares(other) && *other < arch);
        let passes = lower
            .chain([arch])
            .filter(|_| !module::is_ptx(&module.source))
            .map(&mut pass)
            .collect();
        (arch, Work::Image(module, arch, passes))
    };
    module.archs.iter().map(work).collect()
}

/// Builds everything. With `fresh`, nothing is taken from the cache.
pub(crate) fn run<'a>(
    context: &'a Context<'a>,
    plan: &'a Plan,
    threads: usize,
    fresh: bool,
) -> Result<Outputs> {
    let variants = || {
        plan.modules
            .iter()
            .flat_map(|module| module.variants.iter().map(move |variant| (module, variant)))
    };
    let (mut units, mut logs) = (Vec::new(), Vec::new());
    for (module, variant) in variants() {
        for (arch, work) in image_work(module, variant) {
            units.push((
                Job::new(
                    context,
                    image_file(&module.name, variant, arch),
                    &module.source,
                    module::STAGES,
                    fresh,
                ),
                work,
            ));
        }
    }
    for library in &plan.libraries {
        for (source, options) in &library.sources {
            let unit = format!("{}({source})", library.file(context.platform));
            units.push((
                Job::new(context, unit, source, library::OBJECT_STAGES, fresh),
                Work::Object(library, source, options),
            ));
        }
    }
    (context.on_event)(Event::Planned(
        units.len() + plan.libraries.len() + variants().filter(|(module, _)| module.fatbin).count(),
    ));
    let compiled = round(context, threads, units, &mut logs)?;

    let (mut images, mut objects) = (compiled.images.into_iter(), compiled.bytes.into_iter());
    let images: Vec<Vec<_>> = variants()
        .map(|(module, _)| images.by_ref().take(module.archs.len()).collect())
        .collect();
    let mut units = Vec::new();
    for ((module, variant), images) in variants()
        .zip(&images)
        .filter(|((module, _), _)| module.fatbin)
    {
        let job = Job::new(
            context,
            fatbin_file(&module.name, variant),
            &module.source,
            library::LINK_STAGES,
            fresh,
        );
        units.push((job, Work::Fatbin(images)));
    }
    for library in &plan.libraries {
        let job = Job::new(
            context,
            library.file(context.platform),
            &library.name,
            library::LINK_STAGES,
            fresh,
        );
        units.push((
            job,
            Work::Link(
                library,
                objects.by_ref().take(library.sources.len()).collect(),
            ),
        ));
    }
    let packed = round(context, threads, units, &mut logs)?;

    let (mut images, mut fatbins) = (images.into_iter(), packed.bytes.into_iter());
    let mut next = |module: &Module| Images {
        images: images.next().unwrap_or_default(),
        fatbin: module.fatbin.then(|| fatbins.next()).flatten(),
    };
    let modules = plan
        .modules
        .iter()
        .map(|module| module.variants.iter().map(|_| next(module)).collect())
        .collect();
    Ok(Outputs {
        modules,
        libraries: packed.linked,
        logs,
    })
}
