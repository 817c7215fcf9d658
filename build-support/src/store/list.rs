//! Entries that are lists. Two versions of one are merged, so that neither's items are lost.

use crate::base::frames;

/// How many items a list keeps.
const LENGTH: usize = 32;

pub(super) fn of_one(item: &[u8]) -> Vec<u8> {
    frames::encode([item])
}

/// The items of `first`, then those of `second` that it lacks.
pub(super) fn merge(first: &[u8], second: &[u8]) -> Vec<u8> {
    let mut items = frames::decode(first).unwrap_or_default();
    for item in frames::decode(second).unwrap_or_default() {
        if items.len() < LENGTH && !items.contains(&item) {
            items.push(item);
        }
    }
    frames::encode(items)
}
