//! Packs one variant's images into a fatbin.

use crate::Result;
use crate::exec::Step;
use crate::exec::action::{Action, work};
use crate::exec::image::Image;
use crate::exec::invocation::{Invocation, gencodes};
use crate::exec::job::Job;
use crate::exec::made::Blob;
use crate::exec::module::fatbin_arguments;
use crate::nvcc::stages::WORK;
use crate::nvcc::{Component, Role};
use crate::plan::Module;

const FATBIN: &str = "unit.fatbin";

/// It is not compressed, so the first cubin's place for a stamp can be the fatbin's own.
pub(in crate::exec) fn pack(job: &mut Job<'_>, module: &Module, images: &[Image]) -> Result<Blob> {
    let context = job.context;
    let mut fields = context.toolchain.states(Role::Fingerprint);
    fields.append(&context.flag_fields("", &module.options));
    for image in images {
        fields.add(format!("the {} image", image.arch), image.bytes.digest());
    }
    let made = job.recall_or(
        &fields,
        context.named_files(&module.options),
        Step::Link,
        |job| {
            let mut action = Action::with_options(
                context,
                Step::Link,
                context.toolchain,
                Component::Fatbinary,
                &module.options,
            );
            action.arguments = vec![
                format!("--create={}", work(FATBIN)),
                "--compress=false".into(),
            ];
            action.arguments.extend(nvccs_options(job, module)?);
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
            job.perform(&action)
        },
    )?;
    made.file(FATBIN)
}

/// What else nvcc would tell fatbinary, such as the ptxas options that the driver is to use.
fn nvccs_options(job: &mut Job<'_>, module: &Module) -> Result<Vec<String>> {
    let toolchain = job.context.toolchain;
    let mut words = None;
    if toolchain.dialect().is_transparent() {
        let options = module.options.without_reports();
        let own = gencodes(&module.archs.codes()[..1])
            .chain(fatbin_arguments())
            .chain([work("unit.ptx")])
            .collect();
        let invocation = Invocation {
            toolchain,
            options: &options,
            source: None,
            seed: None,
            own,
        };
        words = invocation
            .plan(job, Step::Link)?
            .last_arguments("fatbinary");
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
