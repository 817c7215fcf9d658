//! One image of a module: preprocess, cicc and ptxas.

use super::action::work;
use super::front_end::FrontEnd;
use super::image::{Image, Ptx, check_cubin};
use super::invocation::{Invocation, Planned, gencodes, keep_arguments, needs_nvcc};
use super::job::Job;
use super::made::{Blob, Made, malformed};
use super::run::read;
use super::text::{Source, Text};
use super::{Context, Step, link, module_id};
use crate::base::roots::file_name;
use crate::interface::{self, FrontEndOutput};
use crate::nvcc::Toolchain;
use crate::nvcc::stages::{MODULE_ID_FILE, Pass, Stages};
use crate::plan::{Code, Module, Options, Variant, extension};
use crate::store::Fields;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::{Arch, CudaVersion, Digest, image};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(super) const STEPS: &[Step] = &[Step::Preprocess, Step::FrontEnd, Step::Ptxas];

/// The name that cicc knows a module's source by. It is part of the names of private symbols.
pub(super) const TEXT: &str = "unit.cup";
const PTX: &str = "unit.ptx";
const CUBIN: &str = "unit.cubin";
/// The names of a [`Made`]'s file and of one of its facts.
const IMAGE: &str = "image";
const INTERFACE: &str = "interface";

type TextCell = Arc<Mutex<Option<Arc<Text>>>>;

/// One variant of a module. Its images share this, so that each text is made once.
pub(super) struct Family<'a> {
    module: &'a Module,
    options: Options,
    /// By source and virtual arch.
    texts: Mutex<HashMap<(String, Arch), TextCell>>,
}

impl<'a> Family<'a> {
    pub fn new(module: &'a Module, variant: &Variant) -> Self {
        Self {
            module,
            options: module.options.with_defines(variant.defines()),
            texts: Mutex::default(),
        }
    }

    pub fn build(&self, job: &mut Job<'_>, arch: Arch) -> Result<Image> {
        let code = self.module.archs.code(arch);
        let mut images = job.fan_out(
            self.module.sources.iter().collect(),
            |job, source: &String| {
                job.subject.clone_from(source);
                Part::new(self, source, job.context.toolchain).image(job, code)
            },
        )?;
        if self.options.rdc {
            return link::device::module(job, self.module, code, images);
        }
        images.pop().ok_or_else(malformed)
    }
}

/// One source of a family.
struct Part<'a> {
    family: &'a Family<'a>,
    toolchain: &'a Toolchain,
    source: Source<'a>,
    /// Stands in for the source's path in the names of private symbols.
    identity: String,
    seed: String,
}

/// How a step of an image is run.
enum Route<'a> {
    /// By the commands of nvcc's plan.
    Known(Planned<'a>, Box<Stages>),
    /// By nvcc itself.
    Opaque,
}

/// The names of the files that cicc's kernels are read from.
struct FrontEndFiles {
    ptx: String,
    stub: String,
    device: String,
}

impl<'a> Part<'a> {
    fn new(family: &'a Family<'a>, name: &'a str, toolchain: &'a Toolchain) -> Self {
        let source = Source {
            name,
            options: &family.options,
        };
        if !family.options.rdc {
            return Self {
                family,
                toolchain,
                source,
                identity: "unit.cu".into(),
                seed: "1".into(),
            };
        }
        // Sources that are linked together must not share the names of their private symbols.
        let identity = Digest::of(name).short();
        Self {
            family,
            toolchain,
            source,
            seed: format!("x{identity}"),
            identity,
        }
    }

    /// Of the cubins that are linked into one, only the first has a place for the stamp.
    fn has_placeholder(&self) -> bool {
        self.family.module.sources[0] == self.source.name
    }

    fn image(&self, job: &mut Job<'_>, code: Code) -> Result<Image> {
        let archs = &self.family.module.archs;
        let lower = archs.shareable_fronts(code);
        let mut own = Fields::default();
        own.add("arch", code.arch)
            .add("virtual arch", code.front)
            .add("share_front_end", archs.share_front_end)
            .add_all("shared arch", &lower)
            .add("stamped", self.has_placeholder());
        let made = job.recall_source_or(self.source, &own, |job| self.make(job, code, &lower))?;

        // Released stamps hold this digest, so its labels and their order are fixed.
        let mut inputs = job
            .context
            .flag_fields(self.source.name, self.source.options);
        inputs
            .add("ptx", made.fact::<Digest>("ptx")?)
            .add("from", made.fact::<Arch>("from")?)
            .add("arch", code.arch);
        let bytes = made.file(IMAGE)?;
        let toolkit = self.toolchain.version();
        let driver = if code.arch.is_ptx() {
            image::ptx_driver(bytes.bytes()).unwrap_or(toolkit)
        } else {
            CudaVersion::new(toolkit.major, 0)
        };
        Ok(Image {
            bytes,
            arch: code.arch,
            inputs: inputs.digest(),
            driver,
            interfaces: vec![made.fact(INTERFACE)?],
        })
    }

    fn make(&self, job: &mut Job<'_>, mut code: Code, lower: &[Arch]) -> Result<Made> {
        let ptx = if extension(self.source.name) == "ptx" {
            code.front = code.arch.to_ptx();
            Ptx::given(job.context, self.source.name, code.arch)?
        } else {
            code.front = self.lowest_front(job, code.front, lower)?;
            self.front_end(job, code.front)?
        };
        let cubin = self.assemble(job, code, &ptx)?;
        if let Some(cubin) = cubin.as_ref().filter(|_| !self.source.options.rdc) {
            check_cubin(
                &job.log.unit,
                cubin.bytes(),
                std::slice::from_ref(&ptx.interface),
            )?;
        }
        let facts = Fields::default()
            .with("ptx", ptx.text.digest())
            .with("from", code.front)
            .with(INTERFACE, ptx.interface);
        Ok(Made {
            facts,
            ..Made::of(IMAGE, cubin.unwrap_or(ptx.text))
        })
    }

    /// The first of the `lower` virtual archs whose text is that of `own`, or else `own`.
    fn lowest_front(&self, job: &mut Job<'_>, own: Arch, lower: &[Arch]) -> Result<Arch> {
        for &front in lower {
            let text = self.text(job, own)?;
            if text.is_known() && text.digest == self.text(job, front)?.digest {
                return Ok(front);
            }
        }
        Ok(own)
    }

    /// nvcc, for the source's PTX.
    fn source_invocation(&self, front: Arch) -> Invocation<'_> {
        Invocation {
            toolchain: self.toolchain,
            options: self.source.options,
            source: Some(self.source.name),
            seed: Some(&self.seed),
            own: gencodes(&[Code { front, arch: front }]).collect(),
        }
    }

    /// The source's text for one virtual arch. It counts as an input of the unit.
    fn text(&self, job: &mut Job<'_>, front: Arch) -> Result<Arc<Text>> {
        let cell = Arc::clone(
            job.lock(&self.family.texts)
                .entry((self.source.name.into(), front))
                .or_default(),
        );
        let mut known = job.lock(&cell);
        let text = match &*known {
            Some(text) => Arc::clone(text),
            None => Arc::new(self.preprocess(job, front)?),
        };
        job.use_text(known.insert(Arc::clone(&text)));
        Ok(text)
    }

    fn preprocess(&self, job: &mut Job<'_>, front: Arch) -> Result<Text> {
        let invocation = self.source_invocation(front);
        match route(job, invocation.clone())? {
            Route::Known(planned, stages) => {
                let action =
                    planned.action(job.context, Step::Preprocess, &stages.devices[0].preprocess);
                Text::new(job, action, self.source)
            }
            Route::Opaque if !self.source.options.instances.is_empty() => {
                let why = job.log.opaque.as_deref().unwrap_or_default();
                let cause = format!(
                    "`instantiate` can't be used, because nvcc must run as one command: {why}"
                );
                Err(Error::config(
                    self.source.name,
                    cause,
                    "instantiate the kernels in a .cu file",
                ))
            }
            Route::Opaque => Text::through_nvcc(job, &invocation, self.source),
        }
    }

    fn front_end(&self, job: &mut Job<'_>, front: Arch) -> Result<Ptx> {
        let text = self.text(job, front)?;
        let invocation = self.source_invocation(front);
        let made = match route(job, invocation.clone())? {
            Route::Known(planned, stages) => {
                self.run_cicc(job, &planned, &stages.devices[0], &text)?
            }
            Route::Opaque => self.run_nvcc(job, invocation, &text)?,
        };
        Ok(Ptx {
            text: made.file(PTX)?,
            interface: made.fact(INTERFACE)?,
        })
    }

    fn run_cicc(
        &self,
        job: &mut Job<'_>,
        planned: &Planned<'_>,
        pass: &Pass,
        text: &Text,
    ) -> Result<Made> {
        let mut call = pass.parse.clone();
        call.set("--orig_src_file_name", TEXT);
        call.set("--orig_src_path_name", &self.identity);
        let name = |option| call.file(option).unwrap_or_default().to_owned();
        let files = FrontEndFiles {
            ptx: name("-o"),
            stub: name("--stub_file_name"),
            device: name("--gen_device_file_name"),
        };
        let mut action = planned.action(job.context, Step::FrontEnd, &call);
        action.outputs = files.names();
        if let Some(file) = call
            .file(MODULE_ID_FILE)
            .filter(|_| !self.toolchain.abilities().has_seed)
        {
            module_id::fix(&mut action, file, &self.identity);
        }
        let context = job.context;
        let front_end = FrontEnd {
            action,
            call: &call,
            text,
            text_name: &pass.preprocess.outputs[0],
        };
        front_end.run(job, |made| files.summarise(context, &made, text))
    }

    fn run_nvcc(
        &self,
        job: &mut Job<'_>,
        mut invocation: Invocation<'_>,
        text: &Text,
    ) -> Result<Made> {
        invocation.own.extend(fatbin_arguments());
        invocation.own.extend([
            "-Xcicc".into(),
            format!("--orig_src_path_name,{}", self.identity),
        ]);
        // nvcc names the files that it keeps after the source.
        let stem = file_name(self.source.name).trim_end_matches(".cu");
        let name = |ending| format!("{stem}.{ending}");
        let files = FrontEndFiles {
            ptx: name("ptx"),
            stub: name("cudafe1.stub.c"),
            device: name("cudafe1.gpu"),
        };
        let mut action = invocation.opaque(job.context, Step::FrontEnd)?;
        action.outputs = files.names();
        action.read_source(job.context, self.source, text);
        let context = job.context;
        job.perform_cached_as(&action, |made| files.summarise(context, &made, text))
    }

    /// Makes the cubin. For an image that is PTX, nvcc at most has ptxas check it.
    fn assemble(&self, job: &mut Job<'_>, code: Code, ptx: &Ptx) -> Result<Option<Blob>> {
        let options = self.source.options.without_reports();
        let own = gencodes(&[code]).chain([work(PTX)]).collect();
        let mut invocation = Invocation {
            toolchain: self.toolchain,
            options: &options,
            source: None,
            seed: None,
            own,
        };
        let mut action = match route(job, invocation.clone())? {
            Route::Known(planned, stages) => match stages.assemble.first() {
                Some(call) => planned.action(job.context, Step::Ptxas, call),
                None => return Ok(None),
            },
            Route::Opaque if code.arch.is_ptx() => return Ok(None),
            Route::Opaque => {
                invocation
                    .own
                    .extend(["-cubin".into(), "-o".into(), work(CUBIN)]);
                let mut action = invocation.opaque(job.context, Step::Ptxas)?;
                action.outputs.push(CUBIN.into());
                action
            }
        };
        action.add_input(
            PTX,
            if self.has_placeholder() {
                ptx.with_placeholder()
            } else {
                ptx.text.clone()
            },
        );
        let made = job.perform_cached(&action)?;
        Ok(made.files.into_iter().next().map(|(_, cubin)| cubin))
    }
}

/// A fatbin's plan has every step of an image, and keeps the files that describe its kernels.
pub(super) fn fatbin_arguments() -> impl Iterator<Item = String> {
    keep_arguments()
        .into_iter()
        .chain(["-fatbin".into(), "-o".into(), work("unit.fatbin")])
}

/// How to make one image from the source, or without one from [`PTX`].
fn route<'a>(job: &mut Job<'_>, mut invocation: Invocation<'a>) -> Result<Route<'a>> {
    if let Some(why) = needs_nvcc(invocation.toolchain, invocation.options) {
        job.log.opaque = Some(why);
        return Ok(Route::Opaque);
    }
    let passes = usize::from(invocation.source.is_some());
    invocation.own.extend(fatbin_arguments());
    let planned = invocation.plan(job, Step::Preprocess)?;
    let is_one_image = |stages: &Stages| {
        stages.host.is_none() && stages.devices.len() == passes && stages.assemble.len() <= 1
    };
    job.log.opaque = Some(
        match planned.stages(if passes == 0 { &[PTX] } else { &[] }) {
            Ok(stages) if is_one_image(&stages) => {
                return Ok(Route::Known(planned, Box::new(stages)));
            }
            Ok(_) => "nvcc's plan makes more than one image".into(),
            Err(why) => why,
        },
    );
    Ok(Route::Opaque)
}

impl FrontEndFiles {
    fn names(&self) -> Vec<String> {
        vec![self.ptx.clone(), self.stub.clone(), self.device.clone()]
    }

    /// The PTX, and what the other two files say about its kernels.
    fn summarise(&self, context: &Context<'_>, made: &Made, text: &Text) -> Result<Made> {
        let ptx = made.file(&self.ptx)?;
        let kernels = image::kernels(ptx.bytes())
            .map_err(|why| Error::new(ErrorKind::Compile, why, "report this, with the source"))?;
        let stub = made.file(&self.stub)?;
        let device = made.file(&self.device)?;
        let source = if text.is_known() {
            read(&text.file)?
        } else {
            Vec::new()
        };
        let output = FrontEndOutput {
            text: &String::from_utf8_lossy(&source),
            stub_file: &String::from_utf8_lossy(stub.bytes()),
            device_file: &String::from_utf8_lossy(device.bytes()),
            names_int128: text.wide,
            is_msvc: context.toolchain.dialect().has_short_long(),
        };
        let interface = interface::recover(&kernels, output);
        let facts = Fields::default().with(INTERFACE, interface);
        Ok(Made {
            facts,
            messages: made.messages.clone(),
            ..Made::of(PTX, ptx.clone())
        })
    }
}
