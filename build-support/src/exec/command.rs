//! Compiles the sources of a command line that was meant for nvcc. Each is an ordinary unit.

use super::compile::compile;
use super::context::Context;
use super::job::{Job, first_cause};
use super::outputs::Blob;
use super::preprocess::SharedSources;
use super::report::commands::SET;
use super::report::log::{Log, in_order};
use super::unit::{OPENED, PrivateNames, Product, Unit};
use crate::Result;
use crate::base::roots::file_name;
use crate::base::threads::parallel;
use crate::inputs::Opened;
use crate::nvcc::Toolchain;
use crate::plan::CommandLine;

/// What one source came to.
pub(crate) struct Compiled {
    pub bytes: Blob,
    /// The files that the preprocessor opened, if a rule for make is wanted.
    pub opened: Vec<Opened>,
    /// What nvcc would have printed.
    pub messages: String,
    pub log: Log,
}

/// Any error means that nvcc itself must run, which then says what is wrong in its own words.
pub(crate) fn compile_command_line(
    context: &Context<'_>,
    toolchain: &Toolchain,
    line: &CommandLine,
) -> Result<Vec<Compiled>> {
    let product = match line.ending {
        "o" => Product::Object {
            has_signatures: false,
        },
        ending => Product::DeviceFile { ending },
    };
    let unit = |source| Unit {
        toolchain,
        source,
        options: &line.options,
        codes: Vec::new(),
        private_names: PrivateNames::of_path(file_name(source)),
        product,
        left_out: None,
    };
    let units = line.compiles.iter().map(|compile| unit(&compile.source));
    let jobs = units.map(|unit| {
        let job = Job::counted(context, unit.source.into(), unit.source, unit.steps(), 1);
        (job, unit)
    });
    let work = |(mut job, unit): (Job<'_>, Unit<'_>)| {
        if line.has_native_arch {
            job.log.incomplete = Some("`-arch=native` asks which GPUs there are".into());
        }
        let outputs = compile(&mut job, &unit, &SharedSources::new())?;
        context.tally.finish(unit.source);
        Ok(Compiled {
            bytes: outputs.file(&product.file())?,
            opened: Opened::decode(outputs.file(OPENED).unwrap_or_default().bytes()),
            messages: context.roots.expand(&in_order(&job.log.warnings)),
            log: job.log,
        })
    };
    context.watch(SET, || {
        first_cause(parallel(jobs.collect(), context.scheduler.jobs(), work))
    })
}
