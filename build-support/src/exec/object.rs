//! One object of a library, by the stages of nvcc's plan, or by nvcc itself where that is unknown.

use super::action::{Action, work};
use super::cuda_object::CudaObject;
use super::invocation::{Invocation, gencodes, needs_nvcc};
use super::job::Job;
use super::made::{Blob, Made};
use super::run::read;
use super::signatures::FUNCTIONS;
use super::text::{Source, Text, listed_files};
use super::{Context, Step};
use crate::base::frames;
use crate::inputs::diagnostics::{anchor, locate};
use crate::nvcc::stages::{Call, WORK};
use crate::nvcc::{Role, Toolchain};
use crate::plan::{Archs, Library, Member};
use crate::store::Fields;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::text::join;
use cukiln_stamp::{Digest, elf};
use std::collections::HashSet;

pub(super) const STEPS: &[Step] = &[
    Step::Preprocess,
    Step::Split,
    Step::FrontEnd,
    Step::Ptxas,
    Step::Pack,
    Step::Compile,
];
pub(super) const PLAIN_STEPS: &[Step] = &[Step::Preprocess, Step::Compile];
pub(super) const OBJECT: &str = "unit.o";

pub(super) struct Object {
    pub bytes: Blob,
    /// The lines of the API of its `extern "C"` functions.
    pub functions: String,
}

/// What to compile.
pub(super) struct ObjectUnit<'a> {
    pub archs: &'a Archs,
    pub source: Source<'a>,
    pub toolchain: &'a Toolchain,
    /// Stands in for the source's path in the names of private symbols.
    pub identity: String,
}

/// Relocatable code exports some of its private names, so they must differ from those of every
/// other library in the same program.
fn identity(context: &Context<'_>, library: &Library, source: &str) -> String {
    let scope = match (library.options.needs_device_link(), library.shared) {
        (false, _) => String::new(),
        (true, true) => library.name.clone(),
        (true, false) => format!("{} {} {}", context.package, context.set, library.name),
    };
    Digest::of(frames::encode([source, &scope])).short()
}

pub(super) fn build(job: &mut Job<'_>, library: &Library, member: &Member) -> Result<Object> {
    let context = job.context;
    let source = Source {
        name: &member.source,
        options: &member.options,
    };
    let toolchain = context.toolchain_for(source.name, source.options);
    let unit = ObjectUnit {
        archs: &member.archs,
        source,
        toolchain,
        identity: identity(context, library, source.name),
    };
    let made =
        job.recall_source_or(source, &unit.fields().with("typed", context.typed), |job| {
            unit.make(job)
        })?;
    let object = made.file(OBJECT)?;
    check_processor(object.bytes(), source.name, &context.platform.target)?;
    let functions = made.facts.get(FUNCTIONS).unwrap_or_default().into();
    Ok(Object {
        bytes: object,
        functions,
    })
}

impl ObjectUnit<'_> {
    pub fn is_cuda(&self) -> bool {
        self.source.options.is_cuda(self.source.name)
    }

    fn fields(&self) -> Fields {
        let archs = self.archs;
        let mut fields = self.toolchain.states(Role::Object);
        fields.add("identity", &self.identity);
        if self.is_cuda() {
            fields
                .add("arch", join(&archs.list, " "))
                .add_all("virtual arch", archs.virtual_arch)
                .add("share_front_end", archs.share_front_end);
        }
        fields
    }

    fn gencodes(&self) -> Vec<String> {
        let codes = if self.is_cuda() {
            self.archs.codes()
        } else {
            Vec::new()
        };
        // For link-time optimisation, a program that is not yet optimised stands in for each cubin.
        let code = if self.source.options.lto {
            "code=lto_"
        } else {
            "code=sm_"
        };
        gencodes(&codes)
            .map(|word| word.replace("code=sm_", code))
            .collect()
    }

    fn make(&self, job: &mut Job<'_>) -> Result<Made> {
        let options = self.source.options.without_lto();
        let seed = format!("x{}", self.identity);
        let invocation = Invocation {
            toolchain: self.toolchain,
            options: &options,
            source: Some(self.source.name),
            seed: self.is_cuda().then_some(&seed),
            own: self.gencodes(),
        };
        let why = match needs_nvcc(self.toolchain, self.source.options) {
            Some(why) => why,
            None => {
                let planned = self.compiling(&invocation).plan(job, Step::Preprocess)?;
                match planned.stages(&[]) {
                    Ok(stages) => match (&stages.host, &stages.pack, &stages.compile) {
                        (Some(host), Some(pack), Some(compile)) if self.is_cuda() => {
                            return CudaObject {
                                unit: self,
                                planned: &planned,
                                stages: &stages,
                                host,
                                pack,
                                compile,
                            }
                            .build(job);
                        }
                        (None, None, Some(compile)) if stages.devices.is_empty() => {
                            return self.plain(
                                job,
                                planned.action(job.context, Step::Compile, compile),
                                compile,
                            );
                        }
                        _ => "nvcc's plan lacks a stage that cukiln expects".into(),
                    },
                    Err(why) => why,
                }
            }
        };
        job.log.opaque = Some(why);
        self.opaque(job, &invocation)
    }

    /// `invocation`, with the arguments that make an object. `-objtemp` names the files in between
    /// after the object, and not after nvcc's process.
    fn compiling<'i>(&self, invocation: &Invocation<'i>) -> Invocation<'i> {
        let mut invocation = invocation.clone();
        invocation
            .own
            .extend(["-c".into(), "-objtemp".into(), "-o".into(), work(OBJECT)]);
        invocation
    }

    /// Keeps the working folder's path out of the debug information.
    pub fn hide_work_folder(&self, action: &mut Action<'_>) {
        if self.source.options.positional {
            action.arguments.push(format!("-fdebug-prefix-map={WORK}="));
        }
    }

    /// A C or C++ source. The compiler reads the files itself, so their exact contents are its key.
    fn plain(&self, job: &mut Job<'_>, mut action: Action<'_>, call: &Call) -> Result<Made> {
        const TEXT: &str = "unit.ii";
        const LIST: &str = "unit.d";
        let mut preprocess = call.clone();
        preprocess.set("-o", &work(TEXT));
        preprocess.outputs = vec![TEXT.into()];
        for argument in preprocess
            .arguments
            .iter_mut()
            .filter(|argument| *argument == "-c")
        {
            *argument = "-E".into();
        }
        let text = Text::new(
            job,
            Action {
                step: Step::Preprocess,
                ..action.clone()
            }
            .running(&preprocess),
            self.source,
        )?;
        job.use_host_text(&text);

        let context = job.context;
        action.read_source(context, self.source, &text);
        action
            .arguments
            .extend(["-MD".into(), "-MF".into(), work(LIST)]);
        let made = job.cached(action.key(context), job.demand(Step::Compile, 0), |job| {
            let ran = job.run(&action)?;
            // A `#pragma GCC target` changes macros for the compiler, but not for `-E`.
            let listed = listed_files(context, &ran, LIST)?;
            let real = |name: &str| context.roots.path(name).canonicalize().ok();
            let known: HashSet<_> = action.reads.iter().map(|seen| real(&seen.name)).collect();
            if let Some(extra) = listed
                .iter()
                .find(|seen| !known.contains(&real(&seen.name)))
            {
                job.bypass_cache(format!(
                    "the compiler reads `{}`, which the preprocessor alone does not",
                    extra.name
                ));
                job.log.inputs.push(listed);
            }
            job.collect(&action, &ran)
        })?;
        job.log.warnings += &made.messages;
        self.with_functions(job, made, &text, |_| {
            Ok(Some(self.compiling_text(&text, read(&text.file)?)))
        })
    }

    /// All of nvcc as one action. It is slower after an edit, and never wrong.
    fn opaque(&self, job: &mut Job<'_>, invocation: &Invocation<'_>) -> Result<Made> {
        let text = Text::through_nvcc(job, invocation, self.source)?;
        job.use_host_text(&text);
        let mut invocation = self.compiling(invocation);
        if self.is_cuda() {
            let name = format!("--orig_src_path_name,{}", self.identity);
            invocation
                .own
                .extend(["-Xcicc".into(), name.clone(), "-Xcudafe".into(), name]);
        }
        invocation.own.extend(
            self.toolchain
                .dialect()
                .repeatable_flag()
                .map(|flag| format!("-Xcompiler={flag}")),
        );
        let mut action = invocation.opaque(job.context, Step::Compile)?;
        action.outputs.push(OBJECT.into());
        action.read_source(job.context, self.source, &text);
        let made = job.perform_cached(&action)?;
        self.with_functions(job, made, &text, |_| Ok(None))
    }
}

impl Job<'_> {
    /// As `use_text`, for a text whose assembly will be assembled.
    pub fn use_host_text(&mut self, text: &Text) {
        self.use_text(text);
        if text.embeds {
            self.bypass_cache("its assembly reads a file".into());
        }
    }

    /// What `make` makes from `texts`, unless it is kept under `key`. The entry serves every layout
    /// of their tokens, so its messages are kept by token and not by line.
    pub fn cached_by_text(
        &mut self,
        key: crate::store::Key,
        texts: &[Text],
        make: impl FnOnce(&mut Self) -> Result<Made>,
    ) -> Result<Made> {
        let lines: Vec<_> = texts.iter().map(|text| &text.lines).collect();
        if let Some(made) = self.get(key) {
            self.reuse(key, &made);
            self.log.warnings += &locate(&made.messages, &lines);
            return Ok(made);
        }
        let earlier_messages = self.log.warnings.len();
        let mut made = make(self)?;
        made.messages = anchor(&self.log.warnings[earlier_messages..], &lines);
        made.related.clone_from(&self.related);
        self.put(key, &made);
        Ok(made)
    }
}

/// Refuses an object for another processor than the target's, which a chosen host compiler can make.
fn check_processor(object: &[u8], source: &str, target: &str) -> Result<()> {
    const MACHINES: [(&str, usize); 4] = [
        ("x86_64", 62),
        ("aarch64", 183),
        ("powerpc64", 21),
        ("riscv64", 243),
    ];
    match MACHINES
        .iter()
        .find(|(_, machine)| elf::machine(object) == Some(*machine))
    {
        Some((name, _)) if !target.starts_with(name) => {
            let cause = format!(
                "`{source}` was not compiled for {target}: the host compiler makes code for {name}"
            );
            let help = format!(
                "name a cross compiler in CXX_{}, and unset NVCC_CCBIN",
                target.replace(['-', '.'], "_")
            );
            Err(Error::new(ErrorKind::Toolchain, cause, help))
        }
        _ => Ok(()),
    }
}
