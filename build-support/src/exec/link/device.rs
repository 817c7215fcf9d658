//! The *device link*, which resolves calls between the device code of several sources.

use super::Parts;
use crate::base::roots;
use crate::exec::action::{Action, Input, work};
use crate::exec::image::{Image, check_cubin};
use crate::exec::invocation::{Invocation, gencodes, keep_arguments};
use crate::exec::job::Job;
use crate::exec::made::{Blob, Made, malformed};

use crate::exec::{Context, Step};
use crate::inputs::files::{Inputs, State};
use crate::nvcc::stages::WORK;
use crate::nvcc::{Component, Role};
use crate::plan::links::Dependency;
use crate::plan::{Code, Module};
use crate::store::Fields;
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
    parts: &Parts<'_>,
    dependencies: &[Dependency],
) -> Result<Blob> {
    const LINKED: &str = "linked.o";
    let context = job.context;
    let options = parts.library.device_link_options.without_reports();
    let mut own = vec![
        "-dlink".into(),
        "-objtemp".into(),
        "-o".into(),
        work(LINKED),
    ];
    own.extend(gencodes(&parts.library.all_archs().codes()));
    let invocation = Invocation {
        toolchain: context.toolchain,
        options: &options,
        source: None,
        seed: None,
        own,
    };
    let mut action = invocation.opaque(context, Step::Link)?;
    let objects = parts.give_to(&mut action);
    action.arguments.extend(objects);
    for archive in dependencies
        .iter()
        .filter(|dependency| dependency.is_static)
        .filter_map(|dependency| dependency.file.as_deref())
    {
        job.log
            .inputs
            .push(give_copy(context, &mut action, archive)?);
    }
    action.arguments.push("-L.".into());
    action.outputs.push(LINKED.into());
    job.perform_cached(&action)?.file(LINKED)
}

/// One cubin from the relocatable `images` of a module's sources.
pub(in crate::exec) fn module(
    job: &mut Job<'_>,
    module: &Module,
    code: Code,
    images: Vec<Image>,
) -> Result<Image> {
    const LINKED: &str = "linked.cubin";
    let context = job.context;
    job.subject.clone_from(&module.name);
    let runtime = context.finder().device_runtime(&module.name)?;
    let runtime_file = context
        .files
        .get(&context.roots.name(&roots::text(&runtime)?));
    let mut fields = context.toolchain.states(Role::Fingerprint);
    fields
        .append(&context.flag_fields("", &module.options))
        .add("arch", code.gencode())
        .add("the device runtime", runtime_file.state);
    for (source, image) in module.sources.iter().zip(&images) {
        fields.add(format!("the cubin of `{source}`"), image.bytes.digest());
    }
    let interfaces: Vec<_> = images
        .iter()
        .flat_map(|image| image.interfaces.clone())
        .collect();
    let given = context
        .named_files(&module.options)
        .iter()
        .cloned()
        .chain([runtime_file])
        .collect();
    let made = job.recall_or(&fields, given, Step::Link, |job| {
        let mut action = nvlink(job, module, code)?;
        for (number, image) in images.iter().enumerate() {
            let name = format!("{number}.cubin");
            action.arguments.push(work(&name));
            action.add_input(&name, image.bytes.clone());
        }
        give_copy(context, &mut action, &runtime)?;
        action.arguments.extend(["-o".into(), work(LINKED)]);
        action.outputs.push(LINKED.into());
        let cubin = job.perform(&action)?.file(LINKED)?;
        check_cubin(&job.log.unit, cubin.bytes(), &interfaces)?;
        Ok(Made::of(LINKED, cubin))
    })?;
    let mut inputs = Fields::default();
    inputs.add_all("image", images.iter().map(|image| image.inputs));

    let first = images.into_iter().next().ok_or_else(malformed)?;
    Ok(Image {
        bytes: made.file(LINKED)?,
        inputs: inputs.digest(),
        interfaces,
        ..first
    })
}

/// nvlink with the options that nvcc would give it, and without its files.
fn nvlink<'a>(job: &mut Job<'a>, module: &Module, code: Code) -> Result<Action<'a>> {
    let context = job.context;
    let options = module.options.without_reports();
    let mut own: Vec<_> = gencodes(&[code]).chain(keep_arguments()).collect();
    own.extend([
        "-dlink".into(),
        "-cubin".into(),
        work("part.cubin"),
        "-o".into(),
        work("unit.cubin"),
    ]);
    let mut action = Action::with_options(
        context,
        Step::Link,
        context.toolchain,
        Component::Nvlink,
        &options,
    );
    if !context.toolchain.dialect().is_transparent() {
        action.arguments.push(format!("--arch={}", code.arch));
        return Ok(action);
    }
    let planned = Invocation {
        toolchain: context.toolchain,
        options: &options,
        source: None,
        seed: None,
        own,
    }
    .plan(job, Step::Link)?;
    let unknown = || {
        Error::new(
            ErrorKind::Toolchain,
            "nvcc did not say how it runs nvlink",
            "use a library with `rdc = true`, and report this",
        )
    };
    let mut words = planned
        .last_arguments("nvlink")
        .ok_or_else(unknown)?
        .into_iter();
    action.setup = planned.plan.variables.clone().into();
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
