//! The object of a C or C++ source, which needs only the host compiler.

use super::action::work;
use super::job::Job;
use super::outputs::{Outputs, malformed};
use super::preprocess::{Preprocessed, listed_files, with_opened};
use super::route::Staged;
use super::run::run;
use super::signatures::Signatures;
use super::step::Step;
use super::unit::Unit;
use super::{caching, keys};
use crate::Result;
use std::collections::HashSet;

/// The compiler reads the files itself, so their exact contents are its key.
pub(super) fn make(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    Staged { plan, stages }: &Staged<'_>,
) -> Result<Outputs> {
    const PREPROCESSED: &str = "unit.ii";
    const LIST: &str = "unit.d";
    let context = job.context;
    let compile = stages.compile.as_ref().ok_or_else(malformed)?;
    let mut preprocess = compile.clone();
    preprocess.set("-o", &work(PREPROCESSED));
    preprocess.outputs = vec![PREPROCESSED.into()];
    for argument in preprocess
        .arguments
        .iter_mut()
        .filter(|argument| *argument == "-c")
    {
        *argument = "-E".into();
    }
    let mut source = Preprocessed::run(
        job,
        unit,
        plan.action(context, Step::Preprocess, &preprocess),
    )?;
    if !stages.writes_rule {
        // The compiler will say the same.
        source.messages.clear();
    }
    source.add_as_host_code_to(job);

    let mut action = plan.action(context, Step::Compile, compile);
    action.read_source(context, unit, &source.headers, Some(source.digest));
    action
        .arguments
        .extend(["-MD".into(), "-MF".into(), work(LIST)]);
    let key = keys::worded(
        context,
        unit,
        keys::action(context, &action),
        [&source.layout],
    );
    let demand = job.demand(Step::Compile, 0);
    let outputs = caching::get_or_make(job, key, demand, |job| {
        let ran = run(job, &action)?;
        // A `#pragma GCC target` changes macros for the compiler, but not for `-E`.
        let listed = listed_files(job, &ran, LIST)?.inputs;
        let real = |name: &str| context.roots.path(name).canonicalize().ok();
        let known: HashSet<_> = action.reads.iter().map(|seen| real(&seen.name)).collect();
        if let Some(extra) = listed
            .iter()
            .find(|seen| seen.is_file() && !known.contains(&real(&seen.name)))
        {
            job.bypass_cache(format!(
                "the compiler reads `{}`, which the preprocessor alone does not",
                extra.name
            ));
            job.log.inputs.push(listed);
        }
        ran.outputs(&action)
    })?;
    job.log.tell(action.turn, &outputs.messages);
    let outputs = with_opened(outputs, stages, &[&source]);
    let signatures = Signatures {
        unit,
        source: source.digest,
        arguments: &compile.arguments,
        host_code: source.read()?,
    };
    signatures.add_to(job, outputs, None)
}
