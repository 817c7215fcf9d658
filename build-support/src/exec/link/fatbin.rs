//! Packs one variant's images into a fatbin.

use crate::Result;
use crate::exec::action::{Action, work};
use crate::exec::dry_run::NvccPlan;
use crate::exec::image::Image;
use crate::exec::invocation::Invocation;
use crate::exec::job::Job;
use crate::exec::outputs::Blob;
use crate::exec::run::perform;
use crate::exec::step::Step;
use crate::exec::unit::PTX;
use crate::exec::{caching, keys};
use crate::nvcc::stages::WORK;
use crate::nvcc::{Component, Toolchain};
use crate::plan::Module;

const FATBIN: &str = "unit.fatbin";

/// It is not compressed, so the first cubin's place for a stamp can be the fatbin's own.
pub(in crate::exec) fn pack(
    job: &mut Job<'_>,
    toolchain: &Toolchain,
    module: &Module,
    images: &[Image],
) -> Result<Blob> {
    let (context, options) = (job.context, &module.options);
    let key = keys::fatbin(context, toolchain, options, images);
    let given = context.files.get_all(&options.named_files);
    let outputs = caching::look_up_or_make(job, &key, given, Step::Link, |job| {
        let mut action = Action::with_options(
            context,
            Step::Link,
            toolchain,
            Component::Fatbinary,
            options,
        );
        action.arguments = vec![
            format!("--create={}", work(FATBIN)),
            "--compress=false".into(),
        ];
        action
            .arguments
            .extend(nvccs_options(job, toolchain, module)?);
        for image in images {
            let name = image.arch.to_string();
            let kind = if image.arch.is_ptx() { "ptx" } else { "elf" };
            let number = name.rsplit('_').next().unwrap_or_default();
            action.arguments.push(format!(
                "--image3=kind={kind},sm={number},file={}",
                work(&name)
            ));
            action.add_input(&name, image.bytes.clone());
        }
        action.outputs.push(FATBIN.into());
        perform(job, &action)
    })?;
    outputs.file(FATBIN)
}

/// What else nvcc would tell fatbinary, such as the ptxas options that the driver is to use.
fn nvccs_options(job: &mut Job<'_>, toolchain: &Toolchain, module: &Module) -> Result<Vec<String>> {
    let mut words = None;
    if toolchain.dialect().is_transparent() {
        let nvcc = Invocation::new(toolchain, module.options.without_reports())
            .for_codes(&module.archs.codes()[..1])
            .making_fatbin()
            .with(&[&work(PTX)]);
        words = NvccPlan::ask(job, nvcc, Step::Link)?.last_arguments("fatbinary");
    }
    let mut words = words.unwrap_or_else(|| vec!["-64".into()]);
    // A module's cubins are linked already, and it is stamped without them being compressed.
    words.retain(|word| {
        !word.contains(WORK)
            && word != "--device-c"
            && !word.trim_start_matches('-').starts_with("compress")
    });
    Ok(words)
}
