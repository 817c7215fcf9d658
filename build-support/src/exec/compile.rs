//! The one way in which any unit is compiled.

use super::job::Job;
use super::outputs::Outputs;
use super::preprocess::SharedSources;
use super::route::{Route, route};
use super::step::Step;
use super::unit::Unit;
use super::{caching, keys, left_out, module, object, only, opaque, plain};
use crate::{Error, ErrorKind, Result};

pub(super) fn compile(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    shared: &SharedSources,
) -> Result<Outputs> {
    let context = job.context;
    if let Some(flag) = &unit.options.uncacheable {
        job.bypass_cache(format!(
            "`{flag}` reads or writes something that can't be keyed"
        ));
    }
    job.particulars = keys::particulars(context, unit);
    let given = unit.given(context.files);
    let left_out = match &context.selection {
        Some(selection) => only::choose(job, unit, selection, shared)?,
        None => None,
    };
    context.tally.set_partial(&job.log.unit, left_out.is_some());
    if left_out.is_some()
        && let Some(whole) = caching::look_up(job, &keys::unit(context, unit), &given)
    {
        return Ok(whole);
    }
    let unit = &Unit {
        left_out,
        ..unit.clone()
    };
    let make = |job: &mut Job<'_>| match unit.left_out {
        Some(_) => make_partly(job, unit, shared),
        None => make(job, unit, shared),
    };
    let outputs = caching::look_up_or_make(
        job,
        &keys::unit(context, unit),
        given,
        Step::Preprocess,
        make,
    )?;
    if let Ok(count @ 1..) = outputs.fact::<usize>(left_out::COUNT) {
        job.log.left_out.insert(unit.source.into(), count);
    }
    Ok(outputs)
}

/// Where the source doesn't compile without its kernels' bodies, it is compiled whole.
fn make_partly(job: &mut Job<'_>, unit: &Unit<'_>, shared: &SharedSources) -> Result<Outputs> {
    match job.attempt(|job| make(job, unit, shared))? {
        Some(outputs) => Ok(outputs),
        None => make(job, &unit.whole(), shared),
    }
}

fn make(job: &mut Job<'_>, unit: &Unit<'_>, shared: &SharedSources) -> Result<Outputs> {
    match route(job, unit)? {
        Route::Image(staged) => module::make(job, unit, &staged, shared),
        Route::Cuda(staged) => object::make(job, unit, &staged, shared),
        Route::PlainObject(staged) => plain::make(job, unit, &staged),
        Route::Opaque(why) if unit.options.as_typed => {
            Err(Error::new(ErrorKind::Toolchain, why, "run nvcc itself"))
        }
        Route::Opaque(why) => opaque::make(job, &unit.whole(), why),
    }
}
