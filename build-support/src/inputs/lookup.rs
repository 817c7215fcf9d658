//! Finding a result from the files that made it, without starting a process.
//!
//! As in ccache, a unit's key leads to *manifests*. Each names every path that one run read, or looked
//! for and didn't find. The present states of a manifest's paths make a second key, and the result
//! stands under that. So a result can only be found by files that are as they were, and any number
//! of states stand side by side.

use super::files::{Files, Inputs, State};
use crate::base::frames;
use crate::base::threads::lock;
use crate::store::{Bucket, Cache, Key};
use cukiln_stamp::{Digest, Hasher};
use std::collections::HashMap;
use std::sync::Mutex;

pub(crate) struct Lookup<'a> {
    cache: &'a Cache<'a>,
    files: &'a Files<'a>,
    /// By the digest of their text. Many units share one.
    manifests: Mutex<HashMap<Digest, Option<InputManifest>>>,
}

/// A manifest's paths as they are now.
#[derive(Clone)]
struct InputManifest {
    inputs: Inputs,
    /// Stands for the names and the states together.
    digest: Digest,
}

pub(crate) struct Hit {
    pub payload: Vec<u8>,
    pub inputs: Inputs,
}

impl InputManifest {
    /// `None` if a path is in a state that proves nothing.
    fn observe(text: &[u8], files: &Files<'_>) -> Option<Self> {
        let id = Digest::of(text);
        let mut names: Vec<_> = str::from_utf8(text).ok()?.split_terminator('\n').collect();
        // Each manifest starts at a place of its own, so that threads share the hashing and don't
        // queue at each file.
        let start = names.len() * usize::from(id.0[0]) / 256;
        names.rotate_left(start);
        let mut inputs: Vec<_> = names.into_iter().map(|name| files.get(name)).collect();
        inputs.rotate_right(start);

        let mut states = Vec::with_capacity(inputs.len() * 33);
        for seen in &inputs {
            match seen.state {
                State::Absent => states.push(0),
                State::Folder => states.push(1),
                State::File(digest) => {
                    states.push(2);
                    states.extend_from_slice(&digest.0);
                }
                State::Unreadable => return None,
            }
        }
        let digest = Hasher::new("manifest").field(id.0).field(states).finish();
        Some(Self {
            inputs: inputs.into(),
            digest,
        })
    }

    fn result_key(&self, unit: Digest) -> Key {
        Bucket::Result.key_of(
            Hasher::new("result")
                .field(unit.0)
                .field(self.digest.0)
                .finish(),
        )
    }
}

impl<'a> Lookup<'a> {
    pub fn new(cache: &'a Cache<'a>, files: &'a Files<'a>) -> Self {
        Self {
            cache,
            files,
            manifests: Mutex::default(),
        }
    }

    fn manifest(&self, text: &[u8]) -> Option<InputManifest> {
        let id = Digest::of(text);
        if let Some(known) = lock(&self.manifests).get(&id) {
            return known.clone();
        }
        let manifest = InputManifest::observe(text, self.files);
        lock(&self.manifests).insert(id, manifest.clone());
        manifest
    }

    /// The result for today's files. `unit` stands for all that is known before any file is read.
    pub fn find(&self, unit: Digest) -> Option<Hit> {
        let search = |list: Vec<u8>| {
            frames::decode(&list)?.into_iter().find_map(|text| {
                let manifest = self.manifest(text)?;
                let payload = self.cache.get(manifest.result_key(unit))?;
                self.hold(&manifest, unit);
                Some(Hit {
                    payload,
                    inputs: manifest.inputs,
                })
            })
        };
        let key = Bucket::Manifests.key_of(unit);
        // The team may know a manifest that we don't.
        self.cache
            .get_local(key)
            .and_then(search)
            .or_else(|| search(self.cache.fetch(key)?))
    }

    fn hold(&self, manifest: &InputManifest, unit: Digest) {
        self.cache
            .hold([manifest.result_key(unit), Bucket::Manifests.key_of(unit)]);
    }

    /// Records that `unit` with these `inputs` gave `payload`.
    pub fn record(&self, unit: Digest, inputs: &Inputs, payload: &[u8]) {
        if inputs.iter().any(|seen| seen.name.contains('\n')) {
            return;
        }
        let text: String = inputs
            .iter()
            .flat_map(|seen| [seen.name.as_str(), "\n"])
            .collect();
        if let Some(manifest) = self.manifest(text.as_bytes()) {
            self.cache.put(manifest.result_key(unit), payload);
            self.hold(&manifest, unit);
            self.cache
                .add_to_list(Bucket::Manifests.key_of(unit), text.as_bytes());
        }
    }
}
