//! One image of a module: its device code, with a place for the stamp and its kernels' signatures.

use super::device::{self, FrontEnd};
use super::image::Ptx;
use super::job::Job;
use super::outputs::Outputs;
use super::preprocess::{Preprocessed, SharedSources};
use super::route::{Route, Staged, route};
use super::step::Step;
use super::unit::Unit;
use crate::Result;
use crate::plan::Code;

pub(super) fn make(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    staged: &Staged<'_>,
    shared: &SharedSources,
) -> Result<Outputs> {
    let ptx = if unit.is_ptx() {
        Ptx::given(job.context, unit)?
    } else {
        compile(job, unit, staged, shared)?.with_notices(unit)
    };
    let cubin = match staged.stages.assemble.first() {
        Some(call) => device::assemble(job, &staged.plan, call, ptx.for_assembling(unit))?,
        None => None,
    };
    ptx.into_outputs(unit, &job.log.unit, cubin)
}

/// The PTX of the unit's own virtual arch, or that of a lower one which serves as well.
fn compile(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    staged: &Staged<'_>,
    shared: &SharedSources,
) -> Result<Ptx> {
    let own = unit.codes[0];
    let source = preprocess(job, unit, staged, shared)?;
    for front in device::lower_fronts(unit, own.front) {
        let lower = Unit {
            codes: vec![Code { front, ..own }],
            ..unit.clone()
        };
        if let Route::Image(staged) = route(job, &lower)? {
            let lower_source = preprocess(job, &lower, &staged, shared)?;
            if lower_source.digest == source.digest {
                return front_end(job, &lower, &staged, &lower_source);
            }
        }
    }
    front_end(job, unit, staged, &source)
}

fn preprocess(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    staged: &Staged<'_>,
    shared: &SharedSources,
) -> Result<Preprocessed> {
    let call = &staged.stages.devices[0].preprocess;
    let action = staged.plan.action(job.context, Step::Preprocess, call);
    let source = Preprocessed::shared(job, unit, action, shared)?.stripped(job.context, unit)?;
    source.add_to(job);
    Ok(source)
}

fn front_end(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    staged: &Staged<'_>,
    source: &Preprocessed,
) -> Result<Ptx> {
    let front_end = FrontEnd {
        unit,
        plan: &staged.plan,
        pass: &staged.stages.devices[0],
        source,
        from_host: &Outputs::default(),
    };
    let summary = front_end.run(job)?;
    Ptx::compiled(&summary, unit.codes[0].front)
}
