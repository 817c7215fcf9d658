//! Decides which of a unit's kernels `CUKILN_ONLY` leaves out.

use super::job::Job;
use super::outputs::Outputs;
use super::preprocess::{Preprocessed, SharedSources};
use super::route::{Route, route};
use super::step::Step;
use super::unit::{LeftOut, Unit};
use super::{caching, keys};
use crate::Result;
use crate::inputs::bodies::kernel_bodies;
use crate::nvcc::stages::Pass;
use crate::plan::Selection;
use crate::store::Fields;
use std::collections::BTreeSet;

/// The facts of the entry that lists a source's kernels.
const KERNEL: &str = "kernel";
const IS_UNKNOWN: &str = "unknown";
const IS_RELOCATABLE: &str = "relocatable";

/// `None` if the unit is wanted whole.
pub(super) fn choose(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    selection: &Selection,
    shared: &SharedSources,
) -> Result<Option<LeftOut>> {
    job.log.offered.sources.insert(unit.source.into());
    if !unit.is_cuda() || unit.is_ptx() {
        return Ok(None);
    }
    let item = selection.item_for(unit.source);
    if selection.is_none() {
        return Ok(Some(LeftOut {
            kept: BTreeSet::new(),
            item,
        }));
    }
    let listed = job.aside(|job| list_kernels(job, unit, shared))?.facts;
    let names: BTreeSet<_> = listed.all(KERNEL).map(String::from).collect();
    let kept: BTreeSet<_> = names
        .iter()
        .filter(|name| selection.keeps_kernel(name))
        .cloned()
        .collect();
    // A relocatable kernel may launch any other.
    let may_need_others = !kept.is_empty() && listed.get(IS_RELOCATABLE).is_some();
    let is_whole = selection.keeps_source(unit.source) || kept == names || may_need_others;
    job.log.offered.kernels.extend(names);
    job.log.offered.has_unknown |= listed.get(IS_UNKNOWN).is_some();
    Ok((!is_whole).then_some(LeftOut { kept, item }))
}

/// The list has an entry of its own, so that another pattern starts no process for a source that it doesn't change.
fn list_kernels(job: &mut Job<'_>, unit: &Unit<'_>, shared: &SharedSources) -> Result<Outputs> {
    let key = keys::unit(job.context, unit).with("wanted", "the names of its kernels");
    caching::look_up_or_make(
        job,
        &key,
        unit.given(job.context.files),
        Step::Preprocess,
        |job| {
            let mut facts = Fields::default();
            if let Route::Image(staged) | Route::Cuda(staged) = route(job, unit)? {
                let names = job.fan_out(staged.stages.passes().collect(), |job, pass: &Pass| {
                    let action =
                        staged
                            .plan
                            .action(job.context, Step::Preprocess, &pass.preprocess);
                    let source = Preprocessed::shared(job, unit, action, shared)?;
                    source.add_to(job);
                    Ok(kernel_bodies(source.read()?.bytes()))
                })?;
                let names: BTreeSet<_> =
                    names.into_iter().flatten().map(|body| body.name).collect();
                facts.add_all(KERNEL, names).add_all(
                    IS_RELOCATABLE,
                    staged.stages.is_relocatable().then_some(true),
                );
            } else {
                // What nvcc compiles as one command has no list, and needs none: it is always whole.
                facts.add(IS_UNKNOWN, true);
                job.log.incomplete = Some("its kernels can't be listed".into());
            }
            Ok(Outputs {
                facts,
                ..Outputs::default()
            })
        },
    )
}
