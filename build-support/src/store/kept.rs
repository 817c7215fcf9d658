//! A build's own results, kept beside its output.
//!
//! CI systems restore Cargo's `target` folder, and seldom the user's cache. Cargo then runs a build script again for a mere
//! change of times, as after the toolkit is installed anew. With these entries that run compiles nothing.
//!
//! The folder is laid out like the cache. Its entries are hard links where that is possible, and a file lists their keys.

use super::Key;
use super::folder::{ENTRY_ENDING, Folder};
use crate::base::publish::update;
use cukiln_stamp::files::read_limited;
use std::collections::BTreeSet;
use std::fs;

const LIST: &str = "keys";

pub(super) fn keys(kept: &Folder) -> Vec<Key> {
    let list = read_limited(&kept.root.join(LIST), 1 << 30).unwrap_or_default();
    Key::decode_all(&list).unwrap_or_default()
}

/// Makes `kept` hold the `wanted` entries of the `sources`, and no others.
pub(super) fn replace(kept: &Folder, wanted: &BTreeSet<Key>, sources: &[&Folder]) {
    for old in keys(kept).into_iter().filter(|key| !wanted.contains(key)) {
        let _ = kept.remove(old);
    }
    for &key in wanted {
        let to = kept.path(key, ENTRY_ENDING);
        // Only a list of manifests changes under its key.
        if key.bucket != super::Bucket::Manifests && to.exists() {
            continue;
        }
        let mut files = sources.iter().map(|source| source.path(key, ENTRY_ENDING));
        if let Some(from) = files.find(|file| file.exists()) {
            let _ = fs::remove_file(&to);
            let _ = kept.make_folder_of(&to).and_then(|()| {
                fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))
            });
        }
    }
    let _ = update(
        &kept.root.join(LIST),
        &Key::encode_all(&Vec::from_iter(wanted.iter().copied())),
    );
}
