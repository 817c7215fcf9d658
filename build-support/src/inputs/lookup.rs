//! Step 0: finding a result from the files that made it, without starting a process.
//!
//! A unit's key leads to a list of *shapes*. A shape names every path that one run read, or looked for and didn't find.
//! The present states of a shape's paths make a second key, and the result stands under that. So a record can only be
//! found by files that are as they were, and any number of states stand side by side.

use crate::inputs::files::{Files, Inputs, State};
use crate::store::{Cache, Kind};
use crate::{base::frames, lock};
use cukiln_stamp::{Digest, Hasher};
use std::{collections::HashMap, sync::Mutex};

pub(crate) struct Lookup<'a> {
    cache: &'a Cache<'a>,
    files: &'a Files<'a>,
    /// Each shape's inputs and the digest of their states. Many units share a shape.
    shapes: Mutex<HashMap<Digest, Option<(Inputs, Digest)>>>,
}

pub(crate) struct Found {
    pub payload: Vec<u8>,
    pub inputs: Inputs,
    /// The record's own key, which stands for the unit and the exact state of its files.
    pub key: Digest,
}

impl<'a> Lookup<'a> {
    pub fn new(cache: &'a Cache<'a>, files: &'a Files<'a>) -> Self {
        Self {
            cache,
            files,
            shapes: Mutex::default(),
        }
    }

    fn evaluate(&self, unit: Digest, shape: &[u8]) -> Option<(Inputs, Digest)> {
        let id = Digest::of(shape);
        let known = lock(&self.shapes).get(&id).cloned();
        let (inputs, states) = known.unwrap_or_else(|| {
            let evaluated = str::from_utf8(shape).ok().and_then(|shape| {
                // Each shape starts at a place of its own, so that threads share the hashing and don't queue at each file.
                let mut names: Vec<_> = shape.split_terminator('\n').collect();
                let start = names.len() * usize::from(id.0[0]) / 256;
                names.rotate_left(start);
                let mut inputs: Vec<_> =
                    names.into_iter().map(|name| self.files.get(name)).collect();
                inputs.rotate_right(start);
                let inputs = Inputs::from(inputs);
                let mut states = Vec::with_capacity(inputs.len() * 33);
                for seen in inputs.iter() {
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
                Some((inputs, Digest::of(states)))
            });
            lock(&self.shapes).insert(id, evaluated.clone());
            evaluated
        })?;
        Some((
            inputs,
            Hasher::new("record")
                .field(unit.0)
                .field(id.0)
                .field(states.0)
                .finish(),
        ))
    }

    pub fn find(&self, unit: Digest) -> Option<Found> {
        let search = |list: Vec<u8>| {
            frames::decode(&list)?.into_iter().find_map(|shape| {
                let (inputs, key) = self.evaluate(unit, shape)?;
                Some(Found {
                    payload: self.cache.get(key, Kind::Record)?,
                    inputs,
                    key,
                })
            })
        };
        let local = self
            .cache
            .get_local(unit)
            .and_then(search)
            .inspect(|_| self.cache.keep(unit, Kind::List));
        local.or_else(|| search(self.cache.fetch(unit, Kind::List)?))
    }

    /// Records that `unit` with these `inputs` gave `payload`, and returns the record's key.
    pub fn record(&self, unit: Digest, inputs: &Inputs, payload: &[u8]) -> Option<Digest> {
        if inputs.iter().any(|seen| seen.name.contains('\n')) {
            return None;
        }
        let shape: String = inputs
            .iter()
            .flat_map(|seen| [seen.name.as_str(), "\n"])
            .collect();
        let (_, key) = self.evaluate(unit, shape.as_bytes())?;
        self.cache.put(key, Kind::Record, payload);
        self.cache.add_to_list(unit, shape.as_bytes());
        Some(key)
    }
}
