//! The *module id*: a word that NVIDIA's tools put in the names of a source's private symbols.
//!
//! It is made from the source's path and its first public symbol. For a source without such a
//! symbol it is random, unless the toolkit takes a seed. For the others we write the id ourselves.

use super::action::Action;
use super::outputs::Blob;
use super::unit::Unit;
use crate::nvcc::stages::{Call, MAKE_MODULE_ID, MODULE_ID_FILE};
use cukiln_stamp::Digest;

/// The working file in which `call` makes an id, if that could be a random one.
pub(super) fn file_at_risk<'c>(unit: &Unit<'_>, call: &'c Call) -> Option<&'c str> {
    let has_seed = unit.toolchain.abilities().has_seed && !unit.options.as_typed;
    if has_seed || !call.has(MAKE_MODULE_ID) {
        return None;
    }
    call.file(MODULE_ID_FILE)
}

/// Makes `action` read an id of ours from the working file `name`, and returns it.
pub(super) fn supply(unit: &Unit<'_>, action: &mut Action<'_>, name: &str) -> Blob {
    let digits = Digest::of(&unit.private_names.path).to_string();
    let id = Blob::new(format!("_{}_7_unit_cu_{}", &digits[..8], &digits[8..16]));
    action
        .arguments
        .retain(|argument| argument != MAKE_MODULE_ID);
    action.outputs.retain(|output| output != name);
    action.add_input(name, id.clone());
    id
}

/// Whether `id` ends in a time and a process's number.
pub(super) fn is_random(id: &[u8]) -> bool {
    let mut parts = id.trim_ascii_end().rsplit(|byte| *byte == b'_');
    let is_number = parts
        .next()
        .is_some_and(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit));
    is_number
        && parts
            .next()
            .is_some_and(|part| part.len() == 8 && part.iter().all(u8::is_ascii_hexdigit))
}

#[cfg(test)]
mod tests {
    use super::is_random;

    #[test]
    fn only_an_id_without_a_symbol_is_random() {
        assert!(is_random(b"_e7b57ff7_4_g_cu_01784428_18216"));
        assert!(!is_random(b"_e7b57ff7_4_g_cu_3a1f09bc"));
        assert!(!is_random(b"_e7b57ff7_4_g_cu_run_2"));
    }
}
