//! The *device link*, which resolves calls between the device code of several sources.

use super::inputs::{Linker, Objects};
use crate::base::roots;
use crate::exec::action::{Action, Input, work};
use crate::exec::context::Context;
use crate::exec::dry_run::NvccPlan;
use crate::exec::image::{Image, check_cubin};
use crate::exec::invocation::Invocation;
use crate::exec::job::Job;
use crate::exec::outputs::{Blob, Outputs};
use crate::exec::run::{perform, perform_cached};
use crate::exec::step::Step;
use crate::exec::{caching, keys};
use crate::inputs::files::{Inputs, State};
use crate::nvcc::stages::WORK;
use crate::nvcc::{Component, Toolchain};
use crate::plan::links::Dependency;
use crate::plan::{Code, Library, Module};
use crate::{Error, ErrorKind, Result};
use std::path::Path;

/// Gives `action` a copy of an archive, which keeps its path out of the output and of nvcc's shell.
fn give_copy(context: &Context<'_>, action: &mut Action<'_>, archive: &Path) -> Result<Inputs> {
    let path = roots::text(archive)?;
    let seen = context.files.get(&context.roots.name(&path));
    let State::File(digest) = seen.state else {
        return Err(Error::new(
            ErrorKind::Io,
            format!("cannot read `{path}`"),
            "check the path and its permissions",
        ));
    };
    let name = roots::file_name(&path);
    action.inputs.push((
        name.into(),
        Input::Copy {
            file: archive.into(),
            digest,
        },
    ));
    action.copied.push(seen.clone());
    action.arguments.push(work(name));
    Ok([seen].into())
}

/// The object that holds a library's linked device code, and registers it when the program starts.
pub(super) fn library(
    job: &mut Job<'_>,
    linker: &Linker<'_>,
    library: &Library,
    objects: &Objects,
    dependencies: &[Dependency],
) -> Result<Blob> {
    const LINKED: &str = "linked.o";
    let context = job.context;
    let nvcc = Invocation::new(
        linker.toolchain,
        library.device_link_options.without_reports(),
    )
    .with(&["-dlink", "-objtemp", "-o", &work(LINKED)])
    .for_codes(&library.all_archs().codes());
    let mut action = nvcc.action(context, Step::Link)?;
    let files = objects.give_to(&mut action);
    action.arguments.extend(files);
    let archives = dependencies
        .iter()
        .filter(|dependency| dependency.is_static);
    for archive in archives.filter_map(|dependency| dependency.file.as_deref()) {
        job.log
            .inputs
            .push(give_copy(context, &mut action, archive)?);
    }
    action.arguments.push("-L.".into());
    action.outputs.push(LINKED.into());
    perform_cached(job, &action, Ok)?.file(LINKED)
}

/// One cubin from the relocatable `images` of a module's sources.
pub(in crate::exec) fn module(
    job: &mut Job<'_>,
    linker: &Linker<'_>,
    module: &Module,
    code: Code,
    images: Vec<Image>,
) -> Result<Image> {
    const LINKED: &str = "linked.cubin";
    let context = job.context;
    job.subject.clone_from(&module.name);
    let runtime = linker.finder(context.roots).device_runtime(&module.name)?;
    let runtime_name = context.roots.name(&roots::text(&runtime)?);
    let mut linked = Image {
        bytes: Blob::default(),
        made_from: images
            .iter()
            .flat_map(|image| image.made_from.clone())
            .collect(),
        interfaces: images
            .iter()
            .flat_map(|image| image.interfaces.clone())
            .collect(),
        ..images[0]
    };
    let parts: Vec<_> = module.sources.iter().zip(images).collect();
    let key = keys::linked_cubin(
        context,
        linker.toolchain,
        &module.options,
        code,
        &context.files.get(&runtime_name),
        &parts,
    );
    let given = [&module.options.named_files[..], &[runtime_name]].concat();
    let outputs = caching::look_up_or_make(
        job,
        &key,
        context.files.get_all(&given),
        Step::Link,
        |job| {
            let mut action = nvlink(job, linker.toolchain, module, code)?;
            for (number, (_, image)) in parts.iter().enumerate() {
                let name = format!("{number}.cubin");
                action.arguments.push(work(&name));
                action.add_input(&name, image.bytes.clone());
            }
            give_copy(context, &mut action, &runtime)?;
            action.arguments.extend(["-o".into(), work(LINKED)]);
            action.outputs.push(LINKED.into());
            let cubin = perform(job, &action)?.file(LINKED)?;
            check_cubin(&job.log.unit, cubin.bytes(), &linked.interfaces)?;
            Ok(Outputs::of(LINKED, cubin))
        },
    )?;
    linked.bytes = outputs.file(LINKED)?;
    Ok(linked)
}

/// nvlink with the options that nvcc would give it, and without its files.
fn nvlink<'a>(
    job: &mut Job<'_>,
    toolchain: &'a Toolchain,
    module: &Module,
    code: Code,
) -> Result<Action<'a>> {
    let options = module.options.without_reports();
    let mut action = Action::with_options(
        job.context,
        Step::Link,
        toolchain,
        Component::Nvlink,
        &options,
    );
    if !toolchain.dialect().is_transparent() {
        action.arguments.push(format!("--arch={}", code.arch));
        return Ok(action);
    }
    let nvcc = Invocation::new(toolchain, options)
        .for_codes(&[code])
        .keeping_files()
        .with(&[
            "-dlink",
            "-cubin",
            &work("part.cubin"),
            "-o",
            &work("unit.cubin"),
        ]);
    let plan = NvccPlan::ask(job, nvcc, Step::Link)?;
    let unknown = || {
        Error::new(
            ErrorKind::Toolchain,
            "nvcc did not say how it runs nvlink",
            "use a library with `rdc = true`, and report this",
        )
    };
    let mut words = plan
        .last_arguments("nvlink")
        .ok_or_else(unknown)?
        .into_iter();
    action.setup = plan.setup();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-o" | "--host-ccbin" => drop(words.next()),
            // The toolkit's folders would be recorded in the cubin.
            _ if word.starts_with(WORK) || word.starts_with("-L") || word == "-lcudadevrt" => {}
            _ => action.arguments.push(word),
        }
    }
    Ok(action)
}
