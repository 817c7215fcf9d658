//! The object through which the runtime catches a library's C++ exceptions.

use super::inputs::{Linker, NamedObject};
use crate::Result;
use crate::exec::action::{Action, work};
use crate::exec::job::Job;
use crate::exec::outputs::Blob;
use crate::exec::run::{perform_cached, unless_refused};
use crate::exec::step::Step;
use crate::nvcc::{Component, Dialect};
use cukiln_stamp::elf;

const OBJECT: &str = "catcher.o";

/// Whether a static library has it. It is the last member, and small.
pub(crate) fn is_in_archive(archive: &[u8]) -> bool {
    let end = &archive[archive.len().saturating_sub(16 << 10)..];
    String::from_utf8_lossy(end).contains(&format!("{OBJECT}/ "))
}

/// It is compiled without the user's flags, which could turn exceptions off or warnings into errors. `None` if that
/// gives nothing that can be linked with `sample`, one of the library's objects.
pub(super) fn object(
    job: &mut Job<'_>,
    linker: &Linker<'_>,
    sample: &Blob,
) -> Result<Option<NamedObject>> {
    const SOURCE: &str = "catcher.cpp";
    if linker.toolchain.dialect() != Dialect::Gnu {
        return Ok(None);
    }
    let mut action = Action::new(Step::Link, linker.toolchain, Component::LinkDriver);
    action.add_input(SOURCE, Blob::new(include_str!("catcher.cpp")));
    action.arguments = ["-std=c++11", "-O1", "-fPIC", "-w", "-c"]
        .map(String::from)
        .into();
    action
        .arguments
        .extend([work(SOURCE), "-o".into(), work(OBJECT)]);
    action.outputs.push(OBJECT.into());
    let Some(outputs) = unless_refused(perform_cached(job, &action, Ok))? else {
        return Ok(None);
    };
    let bytes = outputs.file(OBJECT)?;
    if elf::machine(bytes.bytes()) != elf::machine(sample.bytes()) {
        return Ok(None);
    }
    Ok(Some(NamedObject {
        label: "the catcher of exceptions".into(),
        file: OBJECT.into(),
        bytes,
    }))
}
