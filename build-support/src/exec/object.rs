//! One object of a library, by the stages of nvcc's plan.

use super::action::{Action, work};
use super::context::Context;
use super::device::{self, FrontEnd};
use super::dry_run::NvccPlan;
use super::job::Job;
use super::outputs::{Outputs, malformed};
use super::preprocess::{Preprocessed, listed_files};
use super::route::Staged;
use super::run::{perform, run};
use super::signatures::Signatures;
use super::step::Step;
use super::unit::{OBJECT, Unit};
use super::{caching, keys, module_id};
use crate::Result;
use crate::inputs::diagnostics::{anchor, locate};
use crate::nvcc::stages::{Call, Pass, Stages, WORK, without_arch};
use crate::store::Key;
use std::collections::HashSet;

/// The object of a C or C++ source. The compiler reads the files itself, so their exact contents are its key.
pub(super) fn make_plain(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    plan: &NvccPlan<'_>,
    compile: &Call,
) -> Result<Outputs> {
    const PREPROCESSED: &str = "unit.ii";
    const LIST: &str = "unit.d";
    let context = job.context;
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
    let source = Preprocessed::run(
        job,
        unit,
        plan.action(context, Step::Preprocess, &preprocess),
    )?;
    source.add_as_host_code_to(job);

    let mut action = plan.action(context, Step::Compile, compile);
    action.read_source(context, unit, &source.headers, Some(source.digest));
    action
        .arguments
        .extend(["-MD".into(), "-MF".into(), work(LIST)]);
    let (key, demand) = (keys::action(context, &action), job.demand(Step::Compile, 0));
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
    job.log.warnings += &outputs.messages;
    let signatures = Signatures {
        unit,
        source: &source,
        arguments: &compile.arguments,
        host_code: source.read()?,
    };
    signatures.add_to(job, outputs, None)
}

/// The object of a CUDA source. Each arch's device code is cached and scheduled by itself.
pub(super) fn make_cuda(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    Staged { plan, stages }: &Staged<'_>,
) -> Result<Outputs> {
    let (Some(host), Some(pack), Some(compile)) = (&stages.host, &stages.pack, &stages.compile)
    else {
        return Err(malformed());
    };
    let object = CudaObject {
        unit,
        plan,
        stages,
        host,
        pack,
        compile,
    };
    let sources = job.fan_out(stages.passes().collect(), |job, pass: &Pass| {
        let action = plan.action(job.context, Step::Preprocess, &pass.preprocess);
        Preprocessed::run(job, unit, action)
    })?;
    sources[0].add_as_host_code_to(job);
    for source in &sources[1..] {
        source.add_to(job);
    }

    // This entry serves every layout of the same tokens, so its messages are kept by token and not by line.
    let key = object.key(job.context, &sources);
    let lines: Vec<_> = sources.iter().map(|source| &source.lines).collect();
    if let Some(outputs) = caching::get(job, key) {
        job.log.warnings += &locate(&outputs.messages, &lines);
        return Ok(outputs);
    }
    let earlier_messages = job.log.warnings.len();
    let mut outputs = object.make(job, &sources[0], &sources[1..])?;
    outputs.messages = anchor(&job.log.warnings[earlier_messages..], &lines);
    outputs.related.clone_from(&job.related);
    caching::put(job, key, &outputs);
    Ok(outputs)
}

struct CudaObject<'a> {
    unit: &'a Unit<'a>,
    plan: &'a NvccPlan<'a>,
    stages: &'a Stages,
    host: &'a Pass,
    pack: &'a Call,
    compile: &'a Call,
}

impl<'a> CudaObject<'a> {
    fn key(&self, context: &Context<'_>, sources: &[Preprocessed]) -> Key {
        let parsers = self
            .stages
            .passes()
            .map(|pass| device::parser(self.unit, pass));
        let later = self.stages.assemble.iter().chain([self.pack, self.compile]);
        let action = |call: Call| self.plan.action(context, Step::Compile, &call);
        let actions: Vec<_> = parsers.chain(later.cloned()).map(action).collect();
        keys::preprocessed_object(
            context,
            self.unit,
            &actions,
            sources.iter().map(|source| source.digest),
        )
    }

    /// Runs every stage after the preprocessor. The working files gather under the names that the plan has for them.
    fn make(
        &self,
        job: &mut Job<'_>,
        for_host: &Preprocessed,
        for_devices: &[Preprocessed],
    ) -> Result<Outputs> {
        let mut files = self.split(job, for_host)?;
        let signatures = Signatures {
            unit: self.unit,
            source: for_host,
            arguments: &self.host.preprocess.arguments,
            host_code: files.file(
                self.host
                    .parse
                    .file("--gen_c_file_name")
                    .unwrap_or_default(),
            )?,
        };
        // `None` stands for reading the signatures, which goes on beside the device code.
        let mut tasks: Vec<_> = self
            .front_ends(for_devices, &files)
            .into_iter()
            .map(Some)
            .collect();
        tasks.extend(signatures.are_expected().then_some(None));
        let done = job.fan_out(tasks, |job, task| match task {
            Some((front_end, passes)) => Ok((self.device_code(job, &front_end, &passes)?, None)),
            None => Ok((Outputs::default(), Some(signatures.read(job)?))),
        })?;
        let mut functions = None;
        for (of_device, read) in done {
            files.files.extend(of_device.files);
            functions = functions.or(read);
        }

        // fatbinary packs every arch's code, and writes it out as C.
        let pack = self.action(job.context, Step::Pack, self.pack, &files)?;
        files.files.extend(perform(job, &pack)?.files);

        let mut compile = self.action(job.context, Step::Compile, self.compile, &files)?;
        // cudafe++'s output includes a stub that cicc wrote, and that includes the fatbin.
        let stub = self.host.parse.value("--stub_file_name");
        let fatbin = self
            .stages
            .devices
            .first()
            .and_then(|pass| pass.parse.value("--include_file_name"));
        for name in stub.into_iter().chain(fatbin) {
            compile.add_input(name, files.file(name)?);
        }
        // Keeps the working folder's path out of the debug information.
        if self.unit.options.positional {
            compile
                .arguments
                .push(format!("-fdebug-prefix-map={WORK}="));
        }
        let object = Outputs::of(OBJECT, perform(job, &compile)?.file(OBJECT)?);
        signatures.add_to(job, object, functions)
    }

    fn action(
        &self,
        context: &Context<'_>,
        step: Step,
        call: &Call,
        files: &Outputs,
    ) -> Result<Action<'a>> {
        let mut action = self.plan.action(context, step, call);
        for name in &call.inputs {
            action.add_input(name, files.file(name)?);
        }
        Ok(action)
    }

    /// cudafe++ takes the device code out of the host's pass, and makes the module id.
    fn split(&self, job: &mut Job<'_>, source: &Preprocessed) -> Result<Outputs> {
        let call = device::parser(self.unit, self.host);
        let mut action = self.plan.action(job.context, Step::Split, &call);
        action
            .inputs
            .push((self.host.preprocess.outputs[0].clone(), source.as_input()));
        let outputs = perform(job, &action)?;
        match module_id::file_at_risk(self.unit, &call) {
            Some(name) if module_id::is_random(outputs.file(name)?.bytes()) => {
                let id = module_id::supply(self.unit, &mut action, name);
                Ok(perform(job, &action)?.with_file(name, id))
            }
            _ => Ok(outputs),
        }
    }

    /// The runs of cicc that are needed, each with the passes whose PTX it makes.
    fn front_ends<'s>(
        &'s self,
        sources: &'s [Preprocessed],
        from_host: &'s Outputs,
    ) -> Vec<(FrontEnd<'s>, Vec<&'s Pass>)> {
        let mut passes: Vec<_> = self.stages.devices.iter().zip(sources).collect();
        passes.sort_by_key(|(pass, _)| pass.arch());
        let mut runs: Vec<(FrontEnd<'s>, Vec<&Pass>)> = Vec::new();
        for (pass, source) in passes {
            let lower = Vec::from_iter(
                pass.arch()
                    .into_iter()
                    .flat_map(|own| device::lower_fronts(self.unit, own)),
            );
            let serves = |run: &FrontEnd<'_>| {
                run.pass.arch().is_some_and(|arch| lower.contains(&arch))
                    && run.source.digest == source.digest
            };
            match runs.iter_mut().find(|(run, _)| serves(run)) {
                Some((_, served)) => served.push(pass),
                None => {
                    let (unit, plan) = (self.unit, self.plan);
                    runs.push((
                        FrontEnd {
                            unit,
                            plan,
                            pass,
                            source,
                            from_host,
                        },
                        vec![pass],
                    ));
                }
            }
        }
        runs
    }

    /// cicc, and then ptxas for each arch that is made from its PTX.
    fn device_code(
        &self,
        job: &mut Job<'_>,
        front_end: &FrontEnd<'_>,
        passes: &[&Pass],
    ) -> Result<Outputs> {
        let of_cicc = front_end.run(job)?;
        let mut files = Outputs::default();
        for name in passes.iter().flat_map(|pass| &pass.parse.outputs) {
            if let Ok(blob) = of_cicc.file(&without_arch(name)) {
                files.files.push((name.clone(), blob));
            }
        }
        let calls = passes
            .iter()
            .flat_map(|pass| self.stages.assemblers_of(pass));
        let cubins = job.fan_out(calls.collect(), |job, call: &Call| {
            let cubin = device::assemble(job, self.plan, call, files.file(&call.inputs[0])?)?;
            Ok(call.file("-o").map(String::from).zip(cubin))
        })?;
        files.files.extend(cubins.into_iter().flatten());
        Ok(files)
    }
}
