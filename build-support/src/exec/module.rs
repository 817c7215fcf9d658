//! One image of a module: its device code, with a place for the stamp and its kernels' signatures.

use super::device::{self, FrontEnd};
use super::image::Ptx;
use super::job::Job;
use super::outputs::Outputs;
use super::preprocess::{Preprocessed, SharedSources};
use super::route::Staged;
use super::step::Step;
use super::unit::Unit;
use crate::Result;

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

/// The PTX of the unit's virtual arch.
fn compile(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    staged: &Staged<'_>,
    shared: &SharedSources,
) -> Result<Ptx> {
    let pass = &staged.stages.devices[0];
    let action = staged
        .plan
        .action(job.context, Step::Preprocess, &pass.preprocess);
    let source = Preprocessed::shared(job, unit, action, shared)?.stripped(job.context, unit)?;
    source.add_to(job);
    let front_end = FrontEnd {
        unit,
        plan: &staged.plan,
        pass,
        source: &source,
        from_host: &Outputs::default(),
    };
    let summary = front_end.run(job)?;
    Ptx::compiled(&summary, unit.codes[0].front)
}
