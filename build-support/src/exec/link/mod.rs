//! Putting units together: objects into a library, and images into one.

mod coff;
pub(super) mod device;
pub(super) mod fatbin;
mod shared;

use super::Step;
use super::action::{Action, work};
use super::job::Job;
use super::made::Blob;
use super::object::Object;
use crate::Result;
use crate::base::names::identifier;
use crate::base::roots::file_name;
use crate::nvcc::{Component, Role};
use crate::plan::{Library, Plan};
use crate::store::Fields;
use cukiln_stamp::Digest;

pub(super) const STEPS: &[Step] = &[Step::Link];

/// A library, with a placeholder for its stamp if it is shared.
#[derive(Clone)]
pub(crate) struct Linked {
    pub bytes: Blob,
    /// The digest of what it was linked from.
    pub inputs: Digest,
    /// For each source, the lines of its functions' API.
    pub functions: Vec<String>,
}

/// What a library is made of.
struct Parts<'a> {
    library: &'a Library,
    /// Its objects, each under its file name.
    objects: Vec<(String, Blob)>,
    /// Their digests. Released stamps hold a digest of these fields, so their labels are fixed.
    fields: Fields,
}

impl Parts<'_> {
    /// Gives `action` the objects, and returns their arguments.
    fn give_to(&self, action: &mut Action<'_>) -> Vec<String> {
        for (name, object) in &self.objects {
            action.add_input(name, object.clone());
        }
        self.objects.iter().map(|(name, _)| work(name)).collect()
    }
}

/// Links the library with `index` in the plan. `linked` has at least the siblings that it needs.
pub(super) fn library(
    job: &mut Job<'_>,
    plan: &Plan,
    index: usize,
    objects: &[Object],
    linked: &[Option<Linked>],
) -> Result<Linked> {
    let context = job.context;
    let library = &plan.libraries[index];
    let ending = context.toolchain.dialect().object_ending();
    let mut parts = Parts {
        library,
        objects: Vec::new(),
        fields: Fields::default(),
    };
    for (number, (member, Object { bytes: object, .. })) in
        library.members.iter().zip(objects).enumerate()
    {
        parts.fields.add(
            format!("the object of `{}`", member.source),
            object.digest(),
        );
        // Sources in different folders may have one name.
        let stem: String = identifier(file_name(&member.source))
            .chars()
            .take(64)
            .collect();
        parts
            .objects
            .push((format!("{number}-{stem}.{ending}"), object.clone()));
    }
    let dependencies = context.finder().dependencies(library)?;
    if library.options.needs_device_link() {
        let object = device::library(job, &parts, &dependencies)?;
        parts.fields.add("the device link", object.digest());
        parts
            .objects
            .push((format!("device-link.{ending}"), object));
    }
    let (bytes, inputs) = if library.shared {
        shared::link(job, plan, index, parts, dependencies, linked)?
    } else {
        (archive(job, &parts)?, parts.fields.digest())
    };
    let functions = objects
        .iter()
        .map(|object| object.functions.clone())
        .collect();
    Ok(Linked {
        bytes,
        inputs,
        functions,
    })
}

fn archive(job: &mut Job<'_>, parts: &Parts<'_>) -> Result<Blob> {
    const ARCHIVE: &str = "unit.a";
    let toolchain = job.context.toolchain;
    job.log
        .fields
        .append(&toolchain.states(Role::Link))
        .append(&parts.fields);
    let mut action = Action::new(Step::Link, toolchain, Component::Archiver);
    let objects = parts.give_to(&mut action);
    action.arguments = [
        parts.library.archiver_flags.clone(),
        toolchain.dialect().archiver_arguments(ARCHIVE),
        objects,
    ]
    .concat();
    action.outputs.push(ARCHIVE.into());
    job.perform_cached(&action)?.file(ARCHIVE)
}
