//! The one way in which any unit is compiled.

use super::job::Job;
use super::module::{self, SharedSources};
use super::outputs::Outputs;
use super::route::{Route, route};
use super::step::Step;
use super::unit::Unit;
use super::{caching, keys, object, opaque};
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
    let given = [&unit.options.named_files[..], &[unit.source.into()]].concat();
    let key = keys::unit(context, unit);
    job.particulars = keys::particulars(context, unit);
    caching::look_up_or_make(
        job,
        &key,
        context.files.get_all(&given),
        Step::Preprocess,
        |job| match route(job, unit)? {
            Route::Image(staged) => module::make(job, unit, &staged, shared),
            Route::Cuda(staged) => object::make_cuda(job, unit, &staged),
            Route::PlainObject(staged) => object::make_plain(job, unit, &staged),
            Route::Opaque(why) if unit.options.as_typed => {
                Err(Error::new(ErrorKind::Toolchain, why, "run nvcc itself"))
            }
            Route::Opaque(why) => opaque::make(job, unit, why),
        },
    )
}
