//! Refuses the launch of a kernel that was left out of an object.
//!
//! Host code knows a kernel by the address of its *stub*, and may hand that to any of several functions of the CUDA
//! runtime. `guard.h` has a function in front of each, and is compiled into every object that lacks kernels. The objects'
//! calls are led to those by renaming symbols, so that a source which is kept whole needs no other compile.

use super::left_out::c_string;
use super::outputs::Blob;
use super::symbols::{self, Kind};
use cukiln_stamp::left_out::Notice;
use std::collections::HashSet;

const HEADER: &str = include_str!("guard/guard.h");
/// How `guard.h` names its own functions, and those of the CUDA runtime.
const OURS: &str = "cukiln_guard_";
const REAL: &str = "cukiln_real_";

/// cicc's `stub` file, which registers each kernel with the CUDA runtime, with the guard in it.
pub(super) fn add_to_stub(stub: &Blob, notices: &[Notice], cuda_major: u32) -> Blob {
    let row = |Notice { symbol, what, help }: &Notice| {
        format!(
            "{{{}, {}, 0, 0}},",
            c_string(symbol),
            c_string(&format!("error: {what}\n  help: {help}\n"))
        )
    };
    let rows: String = notices.iter().map(row).collect();
    let stub =
        String::from_utf8_lossy(stub.bytes()).replace("__cudaRegisterEntry(", "CUKILN_REGISTER(");
    Blob::new(format!(
        "#define CUKILN_CUDA_MAJOR {cuda_major}\n#define CUKILN_LEFT_OUT {rows}\n{HEADER}{stub}"
    ))
}

fn guarded_functions() -> HashSet<&'static str> {
    let rows = HEADER
        .lines()
        .filter_map(|line| line.strip_prefix("GUARD("));
    rows.filter_map(|row| row.split(',').next()).collect()
}

/// `object`, with its calls of the CUDA runtime going through the guard. `None` if it is not an ELF file of a kind that
/// we know.
pub(super) fn lead_calls(object: &Blob) -> Option<Blob> {
    let guarded = guarded_functions();
    let renamed = symbols::rename(object.bytes(), |name, kind| match name.strip_prefix(REAL) {
        _ if kind != Kind::Undefined => None,
        Some(real) => Some(real.into()),
        None => guarded.contains(name).then(|| format!("{OURS}{name}")),
    });
    renamed.map(Blob::new)
}

/// Prepares the objects of one library, of which those that are `partial` have the guard.
///
/// Of a template's instance that is in several objects, the linker keeps any one. If that were a partial object's, a source
/// that was kept would launch what was left out. So partial objects get private copies.
pub(super) fn join(objects: &mut [(&mut Blob, bool)]) {
    if objects.iter().all(|(_, is_partial)| !is_partial) {
        return;
    }
    let mut of_whole = HashSet::new();
    for (object, _) in objects.iter_mut().filter(|(_, is_partial)| !is_partial) {
        symbols::rename(object.bytes(), |name, kind| {
            of_whole.extend((kind == Kind::Mergeable).then(|| name.to_owned()));
            None
        });
        **object = lead_calls(object).unwrap_or_else(|| object.clone());
    }
    for (object, _) in objects.iter_mut().filter(|(_, is_partial)| *is_partial) {
        let private = |name: &str, kind| {
            (kind == Kind::Mergeable && of_whole.contains(name)).then(|| format!("{name}.left_out"))
        };
        **object =
            symbols::rename(object.bytes(), private).map_or_else(|| object.clone(), Blob::new);
    }
}
