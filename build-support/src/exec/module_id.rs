//! The *module id*: a word that NVIDIA's tools put in the names of a source's private symbols.
//!
//! It is made from the source's path and its first public symbol. For a source without such a
//! symbol it is random, unless the toolkit takes a seed. For the others we write the id ourselves.

use super::action::Action;
use super::made::Blob;
use crate::nvcc::stages::MAKE_MODULE_ID;
use cukiln_stamp::Digest;

/// Makes `action` read an id that follows from `identity` alone, from the working file `name`.
pub(super) fn fix(action: &mut Action<'_>, name: &str, identity: &str) -> Blob {
    let digits = Digest::of(identity).to_string();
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
