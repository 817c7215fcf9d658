//! The fallback, for a plan that we can't run ourselves: nvcc, as one action. It is slower after an edit, and never
//! wrong.

use super::action::{Action, work};
use super::image::Ptx;
use super::invocation::Invocation;
use super::job::Job;
use super::layouts::KernelFiles;
use super::outputs::{Blob, Outputs, malformed};
use super::preprocess::{Preprocessed, TELLING, listed_files};
use super::run::{perform_cached, run};
use super::signatures::Signatures;
use super::step::Step;
use super::unit::{OBJECT, PTX, Product, Unit};
use super::{caching, keys};
use crate::Result;
use crate::base::roots::{self, file_name};
use crate::inputs::Discovered;
use crate::inputs::tokens::find;
use crate::plan::{Argument, Code};
use cukiln_stamp::files::children;
use cukiln_stamp::{Digest, Hasher};
use std::sync::Arc;

/// What can be learned of a source before nvcc compiles it.
struct Survey {
    headers: Arc<Discovered>,
    /// Stands for the preprocessed text, unless paths can reach the code that the text doesn't show.
    digest: Option<Digest>,
    /// The text itself, for a source that has only one pass.
    text: Blob,
    /// Whether the project's code may name a 128-bit integer.
    names_int128: bool,
}

/// `why` says what keeps us from running the plan.
pub(super) fn make(job: &mut Job<'_>, unit: &Unit<'_>, why: String) -> Result<Outputs> {
    job.log.opaque = Some(why);
    match unit.product {
        Product::DeviceFile { .. } => Err(malformed()),
        Product::Object { .. } => object(job, unit),
        Product::Image { .. } => {
            // The stamp's place goes in between the two.
            let ptx = if unit.is_ptx() {
                Ptx::given(job.context, unit)?
            } else {
                ptx(job, unit)?
            };
            let cubin = cubin(job, unit, &ptx)?;
            ptx.into_outputs(unit, &job.log.unit, cubin)
        }
    }
}

fn object(job: &mut Job<'_>, unit: &Unit<'_>) -> Result<Outputs> {
    let mut options = unit.options.clone();
    options
        .arguments
        .extend(options.host_level.take().map(Argument::Host));
    let unit = &Unit {
        options: &options,
        ..unit.clone()
    };
    let survey = Survey::run(job, unit)?;
    let mut nvcc = Invocation::of(unit).making_object();
    if unit.is_cuda() {
        let path = path_option(unit);
        nvcc = nvcc.with(&["-Xcicc", &path, "-Xcudafe", &path]);
    }
    if let Some(flag) = unit.toolchain.dialect().repeatable_flag() {
        nvcc = nvcc.with(&[&format!("-Xcompiler={flag}")]);
    }
    let host_code = format!("{OBJECT}.cudafe1.cpp");
    if unit.is_cuda() {
        nvcc = nvcc.keeping_files();
    }
    let mut action = survey.action(job, unit, &nvcc, Step::Compile)?;
    action.outputs.push(OBJECT.into());
    action
        .outputs
        .extend(unit.is_cuda().then(|| host_code.clone()));
    let outputs = perform_cached(job, &action, Ok)?;
    let object = Outputs::of(OBJECT, outputs.file(OBJECT)?);
    let host_code = if unit.is_cuda() {
        outputs.file(&host_code)?
    } else {
        survey.text
    };
    let signatures = Signatures {
        unit,
        // The files that were read, and the text that they came to.
        source: keys::action(job.context, &action).digest,
        arguments: &unit.options.for_host_compiler(),
        host_code,
    };
    signatures.add_to(job, object, None)
}

fn ptx(job: &mut Job<'_>, unit: &Unit<'_>) -> Result<Ptx> {
    let front = unit.codes[0].front;
    let unit = &Unit {
        codes: vec![Code { front, arch: front }],
        ..unit.clone()
    };
    let survey = Survey::run(job, unit)?;
    // nvcc names the files that it keeps after the source.
    let stem = file_name(unit.source).trim_end_matches(".cu");
    let files = KernelFiles {
        ptx: format!("{stem}.ptx"),
        stub: format!("{stem}.cudafe1.stub.c"),
        device: format!("{stem}.cudafe1.gpu"),
        names_int128: survey.names_int128,
    };
    let nvcc = Invocation::of(unit)
        .making_fatbin()
        .with(&["-Xcicc", &path_option(unit)]);
    let mut action = survey.action(job, unit, &nvcc, Step::FrontEnd)?;
    action.outputs = vec![files.ptx.clone(), files.stub.clone(), files.device.clone()];
    // cicc refuses a second `-g`, so where the flags give one the plain run serves.
    let debug_runs = [nvcc.clone().with(&["-Xcicc", "-g"]), nvcc]
        .iter()
        .map(|nvcc| survey.action(job, unit, nvcc, Step::Signatures))
        .collect::<Result<Vec<_>>>()?;
    let key = keys::front_end(job.context, unit, &action);
    let demand = job.demand(Step::FrontEnd, 0);
    let summary = caching::get_or_make(job, key, demand, |job| {
        let outputs = run(job, &action)?.outputs(&action)?;
        files.summarise(job, unit, &outputs, &debug_runs)
    })?;
    job.log.warnings += &summary.messages;
    Ptx::compiled(&summary, front)
}

fn cubin(job: &mut Job<'_>, unit: &Unit<'_>, ptx: &Ptx) -> Result<Option<Blob>> {
    const CUBIN: &str = "unit.cubin";
    if unit.codes[0].arch.is_ptx() {
        return Ok(None);
    }
    let nvcc = Invocation::new(unit.toolchain, unit.options.without_reports())
        .for_codes(&unit.codes)
        .with(&[&work(PTX), "-cubin", "-o", &work(CUBIN)]);
    let mut action = nvcc.action(job.context, Step::Ptxas)?;
    action.add_input(PTX, ptx.for_assembling(unit));
    action.outputs.push(CUBIN.into());
    perform_cached(job, &action, Ok)?.file(CUBIN).map(Some)
}

/// What keeps the source's path out of symbols' names.
fn path_option(unit: &Unit<'_>) -> String {
    format!("--orig_src_path_name,{}", unit.private_names.path)
}

/// The digest of cl's preprocessed `texts` without their `#line`s, which is the same in another checkout unless
/// `__FILE__` is not. `None` if the compiler itself may take a path from those lines.
fn digest_without_paths(texts: &[Blob]) -> Option<Digest> {
    let mut hasher = Hasher::new("preprocessed by cl");
    for text in texts {
        let lines = text.bytes().split_inclusive(|byte| *byte == b'\n');
        let code =
            Vec::from_iter(lines.filter(|line| !line.trim_ascii_start().starts_with(b"#line")))
                .concat();
        if find(&code, b"__builtin_FILE").is_some() {
            return None;
        }
        hasher.field(code);
    }
    (!texts.is_empty()).then(|| hasher.finish())
}

impl Survey {
    /// `-M` runs every pass of the preprocessor and lists the files. `--keep` keeps what the passes wrote.
    fn run(job: &mut Job<'_>, unit: &Unit<'_>) -> Result<Self> {
        const LIST: &str = "unit.d";
        let mut nvcc = Invocation::of(unit).with(&["-M", "-o", &work(LIST)]);
        nvcc.options = nvcc.options.without_reports();
        nvcc.options.instances.clear();
        nvcc = nvcc.keeping_files();
        if unit.toolchain.dialect().is_transparent() {
            nvcc = nvcc.with(&["-Xcompiler", &TELLING.join(",")]);
        }
        let action = nvcc.action(job.context, Step::Preprocess)?;
        let ran = run(job, &action)?;
        let mut kept = children(&ran.folder);
        kept.retain(|path| {
            path.extension()
                .is_some_and(|ending| ending == "ii" || ending == "i")
        });
        if !kept.is_empty() && unit.toolchain.dialect().is_transparent() {
            let source = Preprocessed::scan(job.context, unit, ran, &kept, true)?;
            match unit.product {
                Product::Image { .. } | Product::DeviceFile { .. } => source.add_to(job),
                Product::Object { .. } => source.add_as_host_code_to(job),
            }
            return Ok(Self {
                headers: Arc::clone(&source.headers),
                digest: Some(source.digest),
                text: source.read()?,
                names_int128: source.names_int128,
            });
        }

        // A new file could come before one of the listed ones, so the list is asked for at every build.
        let mut headers = listed_files(job, &ran, LIST)?;
        headers.incomplete =
            Some("the host compiler does not say where it looked for headers".into());
        let folders = headers
            .inputs
            .iter()
            .map(|seen| roots::parent(&seen.name).to_owned());
        headers.folders = folders.filter(|dir| !roots::is_absolute(dir)).collect();
        let headers = Arc::new(headers);
        job.discovered.push(Arc::clone(&headers));
        job.log.warnings += &ran.messages;
        let mut texts = kept
            .iter()
            .map(|path| Blob::read(path))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            headers,
            digest: digest_without_paths(&texts),
            names_int128: texts
                .iter()
                .any(|text| find(text.bytes(), b"__int128").is_some()),
            text: texts.pop().unwrap_or_else(|| Blob::new("")),
        })
    }

    /// The action in which `nvcc` compiles the surveyed source.
    fn action<'a>(
        &self,
        job: &Job<'_>,
        unit: &Unit<'_>,
        nvcc: &Invocation<'a>,
        step: Step,
    ) -> Result<Action<'a>> {
        let mut action = nvcc.action(job.context, step)?;
        action.read_source(job.context, unit, &self.headers, self.digest);
        Ok(action)
    }
}
