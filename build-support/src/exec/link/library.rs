//! Makes a library from its objects.

use super::inputs::{LinkInputs, Linked, Linker, NamedObject, Objects, SharedLink};
use super::{aliases, catcher, device, shared};
use crate::base::names::identifier;
use crate::base::roots::file_name;
use crate::exec::action::Action;
use crate::exec::job::Job;
use crate::exec::outputs::{Blob, Outputs, malformed};
use crate::exec::run::perform_cached;
use crate::exec::signatures::FUNCTIONS;
use crate::exec::step::Step;
use crate::exec::unit::OBJECT;
use crate::exec::{guard, left_out, symbols};
use crate::nvcc::{Component, Dialect, Role};
use crate::plan::links::{self, Dependency};
use crate::plan::{Library, Plan};
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::elf;

/// Links the library with `index` in the plan, whose sources came to `compiled`. `linked` has at least the siblings
/// that it needs.
pub(in crate::exec) fn link(
    job: &mut Job<'_>,
    linker: &Linker<'_>,
    plan: &Plan,
    index: usize,
    compiled: &[Outputs],
    linked: &[Option<Linked>],
) -> Result<Linked> {
    let library = &plan.libraries[index];
    let finder = linker.finder(job.context.roots);
    let ending = linker.toolchain.dialect().object_ending();
    let mut made_from = LinkInputs::default();
    let mut objects = Objects::default();
    for (number, (member, outputs)) in library.members.iter().zip(compiled).enumerate() {
        let bytes = outputs.file(OBJECT)?;
        made_from.objects.push(bytes.digest());
        // Sources in different folders may have one name.
        let stem: String = identifier(file_name(&member.source))
            .chars()
            .take(64)
            .collect();
        objects.0.push(NamedObject {
            label: format!("the object of `{}`", member.source),
            file: format!("{number}-{stem}.{ending}"),
            bytes,
        });
    }
    let is_partial = |outputs: &Outputs| {
        outputs
            .fact::<usize>(left_out::COUNT)
            .is_ok_and(|count| count > 0)
    };
    let blobs = objects.0.iter_mut().map(|object| &mut object.bytes);
    guard::join(&mut Vec::from_iter(
        blobs.zip(compiled.iter().map(is_partial)),
    ));
    let own_dependencies = finder.dependencies(library)?;
    if library.options.needs_device_link() {
        let bytes = device::library(job, linker, library, &objects, &own_dependencies)?;
        made_from.device_link = Some(bytes.digest());
        objects.0.push(NamedObject {
            label: "the device link".into(),
            file: format!("device-link.{ending}"),
            bytes,
        });
    }
    let plain_objects = objects.clone();
    // Only generated methods use these two.
    if !library.shared && plan.bindings.is_some() {
        for object in objects.0.iter_mut().take(compiled.len()) {
            object.bytes = aliases::add(&object.bytes).unwrap_or_else(|| object.bytes.clone());
        }
    }
    if let (Some(first), Some(_)) = (objects.0.first(), plan.bindings) {
        let catcher = catcher::object(job, linker, &first.bytes)?;
        objects.0.extend(catcher);
    }
    let has_additions = plan.bindings.is_some() && linker.toolchain.dialect() == Dialect::Gnu;
    let mut all_links = plan.libraries.iter().flat_map(|other| &other.links);
    let is_linked_by_others = all_links.any(|link| link.sibling == Some(index));

    let (bytes, plain) = if library.shared {
        let mut link = SharedLink {
            linker,
            name: &library.name,
            options: &library.link_options,
            objects,
            siblings: Vec::new(),
            dependencies: Vec::new(),
            search: library.link_search.clone(),
            soname: is_linked_by_others.then(|| library.file(linker.platform)),
        };
        let mut plain_siblings = Vec::new();
        for at in links::siblings(&plan.libraries, library) {
            let sibling = &plan.libraries[at];
            let Linked { bytes, plain, .. } = linked[at].as_ref().ok_or_else(malformed)?;
            let file = sibling.file(linker.platform);
            made_from.siblings.push((file.clone(), plain.digest()));
            plain_siblings.push((file.clone(), plain.clone()));
            link.siblings.push((file, bytes.clone()));
            if !sibling.shared {
                link.dependencies.extend(finder.dependencies(sibling)?);
                link.search.extend_from_slice(&sibling.link_search);
            }
        }
        link.dependencies.extend(own_dependencies);
        made_from.dependencies = link.dependencies.iter().map(Dependency::spelling).collect();
        let bytes = shared::link(job, &link, &library.host_words())?;
        let plain = if has_additions {
            (link.objects, link.siblings) = (plain_objects, plain_siblings);
            job.aside(|job| shared::link(job, &link, &library.host_words()))?
        } else {
            bytes.clone()
        };
        let patched = symbols::without_unique(bytes.bytes()).filter(|file| file != bytes.bytes());
        (patched.map_or(bytes, Blob::new), plain)
    } else {
        let bytes = archive(job, linker, library, &objects)?;
        let plain = if has_additions && is_linked_by_others {
            job.aside(|job| archive(job, linker, library, &plain_objects))?
        } else {
            bytes.clone()
        };
        (bytes, plain)
    };
    let functions = |outputs: &Outputs| outputs.facts.get(FUNCTIONS).unwrap_or_default().to_owned();
    Ok(Linked {
        bytes,
        plain,
        made_from,
        functions: compiled.iter().map(functions).collect(),
    })
}

fn archive(
    job: &mut Job<'_>,
    linker: &Linker<'_>,
    library: &Library,
    objects: &Objects,
) -> Result<Blob> {
    const ARCHIVE: &str = "unit.a";
    let toolchain = linker.toolchain;
    job.log
        .fields
        .append(&toolchain.states(Role::Link))
        .append(&objects.digests());
    let mut action = Action::new(Step::Link, toolchain, Component::Archiver);
    let files = objects.give_to(&mut action);
    let own = toolchain.dialect().archiver_arguments(ARCHIVE);
    action.arguments = [library.archiver_flags.clone(), own, files].concat();
    action.outputs.push(ARCHIVE.into());
    perform_cached(job, &action, Ok)?.file(ARCHIVE)
}

/// Refuses an object for another processor than the target's, which a chosen host compiler can make.
pub(in crate::exec) fn check_processor(object: &[u8], source: &str, target: &str) -> Result<()> {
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
