//! An object, by the stages of nvcc's plan. A device file takes the same way, and ends sooner.

use super::action::Action;
use super::context::Context;
use super::device::{self, FrontEnd};
use super::dry_run::NvccPlan;
use super::job::Job;
use super::keys::Keys;
use super::outputs::Outputs;
use super::preprocess::{Preprocessed, SharedSources, with_opened};
use super::route::Staged;
use super::run::{perform, run};
use super::signatures::Signatures;
use super::step::Step;
use super::unit::{OBJECT, PrivateNames, Unit};
use super::{caching, guard, keys, left_out, module_id};
use crate::base::roots;
use crate::inputs::diagnostics::{anchor, locate};
use crate::nvcc::stages::{Call, Pass, Stages, WORK, without_arch};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::left_out::Notice;

/// The object or the device file of a CUDA source. Each arch's device code is cached and scheduled by itself.
pub(super) fn make(
    job: &mut Job<'_>,
    unit: &Unit<'_>,
    Staged { plan, stages }: &Staged<'_>,
    shared: &SharedSources,
) -> Result<Outputs> {
    let calls = stages
        .passes()
        .map(|pass| &pass.preprocess)
        .chain(&stages.only_for_rule);
    let sources = job.fan_out(calls.collect(), |job, call: &Call| {
        let action = plan.action(job.context, Step::Preprocess, call);
        Preprocessed::shared(job, unit, action, shared)?.stripped(job.context, unit)
    })?;
    let (for_host, for_devices) = sources.split_at(usize::from(stages.host.is_some()));
    for source in for_host {
        source.add_as_host_code_to(job);
    }
    for source in for_devices {
        source.add_to(job);
    }
    let unit = &with_private_names(job, unit, stages, &sources)?;
    let object = CudaObject { unit, plan, stages };

    // This entry serves every layout of the same tokens, so its messages are kept by token and not by line.
    let key = object.keys(job.context, &sources);
    let lines: Vec<_> = sources.iter().map(|source| &*source.lines).collect();
    let outputs = if let Some(outputs) = caching::get(job, key) {
        job.log.warnings += &locate(&outputs.messages, &lines);
        outputs
    } else {
        let (earlier_messages, earlier_cost) = (job.log.warnings.len(), job.log.cost());
        let mut outputs = object.make(job, for_host.first(), for_devices)?;
        outputs.messages = anchor(&job.log.warnings[earlier_messages..], &lines);
        outputs.related.clone_from(&job.related);
        outputs.cost = job.log.cost() - earlier_cost;
        caching::put(job, key, &outputs);
        outputs
    };
    Ok(with_opened(outputs, stages, &Vec::from_iter(&sources)))
}

/// nvcc names private symbols after the source's absolute path. A unit that is as typed keeps those names wherever
/// someone could meet them. Otherwise they come from the file's name alone, so that another checkout gets hits.
fn with_private_names<'a>(
    job: &mut Job<'_>,
    unit: &Unit<'a>,
    stages: &Stages,
    sources: &[Preprocessed],
) -> Result<Unit<'a>> {
    let mut unit = unit.clone();
    let shows_names = |source: &Preprocessed| source.has_unnamed_namespace || source.positional;
    if unit.options.as_typed && (stages.is_relocatable() || sources.iter().any(shows_names)) {
        let path = job.context.roots.path(unit.source);
        let real = path.canonicalize().map_err(Error::io("open", &path))?;
        unit.private_names = PrivateNames::of_path(&roots::text(&real)?);
        job.is_named_by_path = true;
    }
    Ok(unit)
}

/// Takes the folders of headers out of the host compiler's `call`. Its source is preprocessed already, and includes only
/// two of the toolkit's own headers, which are in every key.
fn without_header_folders(call: &Call) -> Call {
    let mut call = call.clone();
    let mut is_folder = false;
    call.arguments.retain(|word| {
        let was_folder = std::mem::replace(&mut is_folder, word == "-isystem");
        !(was_folder || is_folder || word.starts_with("-I"))
    });
    call
}

/// What goes on side by side once cudafe++ has run.
enum Task<'a> {
    DeviceCode(FrontEnd<'a>),
    Signatures(&'a Signatures<'a>),
}

struct CudaObject<'a> {
    unit: &'a Unit<'a>,
    plan: &'a NvccPlan<'a>,
    stages: &'a Stages,
}

impl<'a> CudaObject<'a> {
    fn keys(&self, context: &Context<'_>, sources: &[Preprocessed]) -> Keys {
        let Self { unit, stages, .. } = self;
        let mut calls: Vec<_> = stages
            .passes()
            .map(|pass| device::parser(unit, pass))
            .collect();
        calls.extend(stages.assemble.iter().chain(&stages.pack).cloned());
        calls.extend(stages.compile.iter().map(without_header_folders));
        let action = |call: &Call| self.plan.action(context, Step::Compile, call);
        let actions: Vec<_> = calls.iter().map(action).collect();
        let digests = sources.iter().map(|source| source.digest);
        let key = keys::preprocessed_object(context, unit, &actions, digests);
        let turns = calls.iter().map(|call| call.turn.to_string());
        let layouts = sources.iter().map(|source| source.layout.clone());
        keys::worded(context, unit, key, layouts.chain(turns))
    }

    /// Runs every stage after the preprocessor. The working files gather under the names that the plan has for them.
    fn make(
        &self,
        job: &mut Job<'_>,
        for_host: Option<&Preprocessed>,
        for_devices: &[Preprocessed],
    ) -> Result<Outputs> {
        let mut files = Outputs::default();
        let mut signatures = None;
        if let (Some(host), Some(source)) = (&self.stages.host, for_host) {
            files = self.split(job, host, source)?;
            let host_code = host.parse.file("--gen_c_file_name").unwrap_or_default();
            signatures = Some(Signatures {
                unit: self.unit,
                source: source.digest,
                arguments: &host.preprocess.arguments,
                host_code: files.file(host_code)?,
            });
        }
        let passes = self.stages.devices.iter().zip(for_devices);
        let device_code = |(pass, source)| {
            Task::DeviceCode(FrontEnd {
                unit: self.unit,
                plan: self.plan,
                pass,
                source,
                from_host: &files,
            })
        };
        let mut tasks: Vec<_> = passes.map(device_code).collect();
        // Where they are likely to be needed, they are read beside the other steps.
        let is_likely = for_host.is_some_and(|source| source.names_c_linkage);
        let expected = signatures
            .as_ref()
            .filter(|signatures| is_likely && signatures.are_wanted());
        tasks.extend(expected.map(Task::Signatures));
        let done = job.fan_out(tasks, |job, task| match task {
            Task::DeviceCode(front_end) => Ok((self.device_code(job, &front_end)?, None)),
            Task::Signatures(signatures) => Ok((Outputs::default(), Some(signatures.read(job)?))),
        })?;
        let mut functions = None;
        for (of_device, read) in done {
            files.files.extend(of_device.files);
            functions = functions.or(read);
        }

        // fatbinary packs every arch's code. For an object, it writes that out as C.
        if let Some(call) = &self.stages.pack {
            let pack = self.action(job.context, Step::Pack, call, &files)?;
            files.files.extend(perform(job, &pack)?.files);
        }
        let notices = self.notices(&files);
        if let (Some(host), Some(call)) = (&self.stages.host, &self.stages.compile) {
            files = self.compile_host_code(job, host, call, files, &notices)?;
        }
        let name = self.unit.product.file();
        let mut made = Outputs::of(&name, files.file(&name)?);
        made.facts.add(left_out::COUNT, notices.len());
        match signatures {
            Some(signatures) => signatures.add_to(job, made, functions),
            None => Ok(made),
        }
    }

    fn compile_host_code(
        &self,
        job: &mut Job<'_>,
        host: &Pass,
        call: &Call,
        mut files: Outputs,
        notices: &[Notice],
    ) -> Result<Outputs> {
        let mut compile = self.action(job.context, Step::Compile, call, &files)?;
        // cudafe++'s output includes a stub that cicc wrote, and that includes the fatbin.
        let stub = host.parse.value("--stub_file_name");
        let device = self.stages.devices.first();
        let fatbin = device.and_then(|pass| pass.parse.value("--include_file_name"));
        if let Some(name) = stub.filter(|_| !notices.is_empty()) {
            let guarded = guard::add_to_stub(
                &files.file(name)?,
                notices,
                self.unit.toolchain.version().major,
            );
            files = files.with_file(name, guarded);
        }
        for name in stub.into_iter().chain(fatbin) {
            compile.add_input(name, files.file(name)?);
        }
        // Keeps the working folder's path out of the debug information.
        if self.unit.options.positional {
            compile
                .arguments
                .push(format!("-fdebug-prefix-map={WORK}="));
        }
        if notices.is_empty() {
            return perform(job, &compile);
        }
        // What only the old bodies used is now unused. And the guard needs an object with ordinary symbols.
        compile
            .arguments
            .extend(["-w", "-fno-lto"].map(String::from));
        let object = guard::lead_calls(&perform(job, &compile)?.file(OBJECT)?);
        let unknown = || {
            Error::new(
                ErrorKind::Compile,
                "the object is not ELF",
                "compile it whole",
            )
        };
        Ok(Outputs::of(OBJECT, object.ok_or_else(unknown)?))
    }

    /// The kernels that any arch's PTX among the `files` has left out.
    fn notices(&self, files: &Outputs) -> Vec<Notice> {
        let texts = self
            .stages
            .devices
            .iter()
            .filter_map(|pass| files.file(pass.parse.file("-o")?).ok());
        let mut notices: Vec<_> = texts
            .flat_map(|ptx| left_out::notices(self.unit, ptx.bytes()))
            .collect();
        notices.sort_by(|one, other| one.symbol.cmp(&other.symbol));
        notices.dedup();
        notices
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
    fn split(&self, job: &mut Job<'_>, host: &Pass, source: &Preprocessed) -> Result<Outputs> {
        let call = device::parser(self.unit, host);
        let mut action = device::parsing(job, self.plan, Step::Split, &call, source);
        action
            .inputs
            .push((host.preprocess.outputs[0].clone(), source.as_input()));
        let outputs = perform(job, &action)?;
        let Some(name) = module_id::file_at_risk(self.unit, &call) else {
            return Ok(outputs);
        };
        if !module_id::is_random(outputs.file(name)?.bytes()) {
            return Ok(outputs);
        }
        if self.unit.options.as_typed && self.stages.is_relocatable() {
            // One program may link two compiles of this source, and only the id keeps their names apart.
            job.bypass_cache(
                "it is relocatable, and has no public symbol to be named after".into(),
            );
            return Ok(outputs);
        }
        let id = module_id::supply(self.unit, &mut action, name);
        Ok(run(job, &action)?.outputs(&action)?.with_file(name, id))
    }

    /// cicc, and then ptxas for each arch that is made from its PTX.
    fn device_code(&self, job: &mut Job<'_>, front_end: &FrontEnd<'_>) -> Result<Outputs> {
        let of_cicc = front_end.run(job)?;
        let mut files = Outputs::default();
        for name in &front_end.pass.parse.outputs {
            if let Ok(blob) = of_cicc.file(&without_arch(name)) {
                files.files.push((name.clone(), blob));
            }
        }
        let calls = self.stages.assemblers_of(front_end.pass);
        let cubins = job.fan_out(calls.collect(), |job, call: &Call| {
            let cubin = device::assemble(job, self.plan, call, files.file(&call.inputs[0])?)?;
            Ok(call.file("-o").map(String::from).zip(cubin))
        })?;
        files.files.extend(cubins.into_iter().flatten());
        Ok(files)
    }
}
