//! Decides from nvcc's plan how a unit is compiled. This is the only place that chooses the fallback.

use super::action::work;
use super::dry_run::NvccPlan;
use super::invocation::Invocation;
use super::job::Job;
use super::step::Step;
use super::unit::{PTX, Product, Unit};
use crate::Result;
use crate::nvcc::stages::Stages;

pub(super) enum Route<'a> {
    /// One device pass, which a PTX source lacks, and at most one ptxas.
    Image(Staged<'a>),
    /// Every stage, or for a device file those up to the one that makes it.
    Cuda(Staged<'a>),
    /// The host compiler alone.
    PlainObject(Staged<'a>),
    /// nvcc must run as one command, for this reason.
    Opaque(String),
}

/// A plan whose commands we know.
pub(super) struct Staged<'a> {
    pub plan: NvccPlan<'a>,
    pub stages: Stages,
}

pub(super) fn route<'a>(job: &mut Job<'_>, unit: &Unit<'a>) -> Result<Route<'a>> {
    if !unit.toolchain.dialect().is_transparent() {
        return Ok(Route::Opaque("the host compiler is Microsoft's".into()));
    }
    if let Some(flag) = &unit.options.needs_nvcc {
        return Ok(Route::Opaque(format!("it has the flag `{flag}`")));
    }
    let (invocation, given): (_, &[&str]) = match unit.product {
        Product::Object { .. } if !unit.options.as_typed => {
            (Invocation::of(unit).making_object(), &[])
        }
        Product::Object { .. } | Product::DeviceFile { .. } => {
            (Invocation::of(unit).making(unit.product), &[])
        }
        // ptxas gets our own copy of the source, with a place for the stamp.
        Product::Image { .. } if unit.is_ptx() => {
            let nvcc = Invocation::new(unit.toolchain, unit.options.clone());
            (
                nvcc.for_codes(&unit.codes)
                    .with(&[&work(PTX)])
                    .making_fatbin(),
                &[PTX],
            )
        }
        Product::Image { .. } => (Invocation::of(unit).making_fatbin(), &[]),
    };
    let plan = NvccPlan::ask(job, invocation, Step::Preprocess)?;
    Ok(match plan.stages(given) {
        Ok(stages) => by_stages(unit, Staged { plan, stages }),
        Err(why) => Route::Opaque(why),
    })
}

fn by_stages<'a>(unit: &Unit<'_>, staged: Staged<'a>) -> Route<'a> {
    let Stages {
        host,
        devices,
        assemble,
        pack,
        compile,
        ..
    } = &staged.stages;
    let is_one_image =
        host.is_none() && devices.len() == usize::from(!unit.is_ptx()) && assemble.len() <= 1;
    match (unit.product, host, pack, compile) {
        (Product::Image { .. }, ..) if is_one_image => Route::Image(staged),
        (Product::Image { .. }, ..) => {
            Route::Opaque("nvcc's plan makes more than one image".into())
        }
        (Product::DeviceFile { .. }, None, _, None) if !devices.is_empty() => Route::Cuda(staged),
        (Product::Object { .. }, Some(_), Some(_), Some(_)) if unit.is_cuda() => {
            Route::Cuda(staged)
        }
        (Product::Object { .. }, None, None, Some(_)) if devices.is_empty() => {
            Route::PlainObject(staged)
        }
        _ => Route::Opaque("nvcc's plan lacks a stage that cukiln expects".into()),
    }
}
