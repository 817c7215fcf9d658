//! The work on one unit: its log, its turn to run, and doing each piece of it once.
//!
//! What a job may wait for comes in this order: its unit's claim, a text that units share, a dry run,
//! and an action's claim. It may hold any of those while it waits for a slot, and it gives up its
//! slot before it waits for any of them. So no two jobs can wait for each other.

use super::made::Made;
use super::schedule::{Demand, JobToken};
use super::step::Step;
use super::text::Reading;
use super::{Context, Event};
use crate::base::threads::{lock, parallel};
use crate::inputs::files::Inputs;
use crate::store::{EntryLock, Fields, Key};
use crate::{Error, Result};
use cukiln_stamp::Digest;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// After this long, a wait for another build is announced.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// After this long, the other build is taken to be stuck.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_millis(10);

/// One process that ran.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub step: Step,
    /// Since the start of the build.
    pub start: Duration,
    pub time: Duration,
    pub peak: u64,
}

/// What happened to one unit.
#[derive(Default)]
pub(crate) struct Log {
    pub unit: String,
    pub spans: Vec<Span>,
    /// The fields of its first key.
    pub fields: Fields,
    pub inputs: Vec<Inputs>,
    /// Why it can't be found from its files alone, and where an unknown input could appear.
    pub incomplete: Option<String>,
    pub folders: Vec<String>,
    /// Why nvcc ran as one command, if it did.
    pub opaque: Option<String>,
    /// Whether any of it came from the cache.
    pub reused: bool,
    pub warnings: String,
    /// The digest of what it made, if that will be verified.
    pub result: Option<Digest>,
}

impl Log {
    /// The steps that ran, in their order.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps: Vec<_> = self.spans.iter().map(|span| span.step).collect();
        steps.sort();
        steps.dedup();
        steps
    }

    /// Whether a tool did more than read the source.
    pub fn was_compiled(&self) -> bool {
        self.spans
            .iter()
            .any(|span| !matches!(span.step, Step::Preprocess | Step::Parse))
    }
}

pub(super) struct Job<'a> {
    pub context: &'a Context<'a>,
    pub log: Log,
    /// Whether to take results from the cache, and to give them to it.
    pub may_reuse: bool,
    pub may_store: bool,
    /// The source or the library that messages speak of.
    pub subject: String,
    /// The size of the project's own code in it, as far as that is known.
    pub size: u64,
    /// The entries that it has used, and what its preprocessor has read.
    pub related: Vec<Key>,
    pub readings: Vec<Arc<Reading>>,
    pub token: JobToken<'a>,
    /// The steps that it may go through.
    steps: &'static [Step],
}

/// How asking for a claim ended.
pub(super) enum Claimed<T> {
    /// The result is there, so there is nothing to do.
    Ready(T),
    /// The work is ours while this lives. It is `None` if we gave up waiting for another build.
    Ours(Option<EntryLock>),
}

impl<'a> Job<'a> {
    pub fn new(
        context: &'a Context<'a>,
        unit: String,
        subject: String,
        steps: &'static [Step],
    ) -> Self {
        Self {
            context,
            log: Log {
                unit,
                ..Log::default()
            },
            may_reuse: true,
            may_store: true,
            subject,
            size: 0,
            related: Vec::new(),
            readings: Vec::new(),
            token: context.scheduler.token(),
            steps,
        }
    }

    /// Takes the unit out of the cache's hands.
    pub fn bypass_cache(&mut self, why: String) {
        self.may_reuse = false;
        self.may_store = false;
        self.log.incomplete = Some(why);
    }

    /// Milliseconds for `step` and the unit's steps after it.
    pub fn remaining(&self, step: Step) -> u64 {
        let time = |&stage: &Step| match self.context.timings.get(&self.log.unit, stage) {
            Some(timing) => timing.millis,
            None => stage.guess(self.size),
        };
        self.steps
            .iter()
            .filter(|stage| **stage >= step)
            .map(time)
            .sum()
    }

    /// What `step` needs for an input of `input` bytes.
    pub fn demand(&self, step: Step, input: u64) -> Demand {
        let peak = self
            .context
            .timings
            .get(&self.log.unit, step)
            .map(|timing| timing.peak);
        Demand {
            step,
            remaining: self.remaining(step),
            input,
            peak,
            at_least: 0,
        }
    }

    /// Locks what units share. No slot is held while another unit has it, as that may need one.
    pub fn lock<'m, T>(&mut self, mutex: &'m Mutex<T>) -> MutexGuard<'m, T> {
        mutex.try_lock().unwrap_or_else(|_| {
            self.token.release();
            lock(mutex)
        })
    }

    /// Takes a slot and then the claim on `key`, unless `ready` gives the result first. In that
    /// order, two builds of the same units share them out.
    pub fn claim<T>(
        &mut self,
        key: Key,
        demand: Demand,
        ready: impl Fn(&Self) -> Option<T>,
    ) -> Result<Claimed<T>> {
        if let Some(result) = ready(self) {
            return Ok(Claimed::Ready(result));
        }
        self.token.acquire(demand)?;
        let claim = match self.context.cache.try_lock_entry(key) {
            Some(claim) => Some(claim),
            None => self.wait_for_claim(key, demand.step)?,
        };
        Ok(ready(self).map_or(Claimed::Ours(claim), Claimed::Ready))
    }

    fn wait_for_claim(&mut self, key: Key, step: Step) -> Result<Option<EntryLock>> {
        let Context {
            cache,
            scheduler,
            on_event,
            ..
        } = self.context;
        self.token.release();
        let start = Instant::now();
        let mut has_said = false;
        while start.elapsed() < LONGEST_WAIT {
            if scheduler.is_cancelled() {
                return Err(Error::cancelled());
            }
            if !has_said && start.elapsed() > LONG_WAIT && !cache.is_locked_by_this_process(key) {
                has_said = true;
                on_event(Event::Note(&format!(
                    "waiting for another build that is working on `{}` ({})",
                    self.subject,
                    step.name()
                )));
            }
            std::thread::sleep(POLL);
            if let Some(claim) = cache.try_lock_entry(key) {
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    /// The entry under `key`, if it and all its files are there.
    pub fn get(&self, key: Key) -> Option<Made> {
        let cache = self.context.cache;
        Made::load(&self.may_reuse.then(|| cache.get(key))??, cache)
    }

    /// Counts the entry under `key` as one that this unit took from the cache.
    pub fn reuse(&mut self, key: Key, made: &Made) {
        self.log.reused = true;
        self.relate(key, made);
    }

    pub fn put(&mut self, key: Key, made: &Made) {
        if self.may_store {
            self.context.cache.put(key, &made.store(self.context.cache));
            self.relate(key, made);
        }
    }

    fn relate(&mut self, key: Key, made: &Made) {
        self.related.extend(
            made.blob_keys()
                .chain([key])
                .chain(made.related.iter().copied()),
        );
    }

    /// The entry under `key`, which `make` makes if no one has.
    pub fn cached(
        &mut self,
        key: Key,
        demand: Demand,
        make: impl FnOnce(&mut Self) -> Result<Made>,
    ) -> Result<Made> {
        match self.claim(key, demand, |job| job.get(key))? {
            Claimed::Ready(made) => {
                self.reuse(key, &made);
                Ok(made)
            }
            Claimed::Ours(_claim) => {
                let made = make(self)?;
                self.put(key, &made);
                Ok(made)
            }
        }
    }

    /// Does `work` on each of `items` side by side, each with a turn of its own.
    pub fn fan_out<T: Send, U: Send>(
        &mut self,
        items: Vec<T>,
        work: impl Fn(&mut Self, T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        if items.len() <= 1 {
            return items.into_iter().map(|item| work(self, item)).collect();
        }
        let mut branches: Vec<_> = items
            .into_iter()
            .map(|item| (self.branch(), item))
            .collect();
        // The first goes on in our slot, so that a less urgent step doesn't slip in.
        std::mem::swap(&mut self.token, &mut branches[0].0.token);
        let finished = parallel(
            branches,
            self.context.scheduler.jobs(),
            |(mut branch, item)| {
                let result = work(&mut branch, item);
                if result.is_err() {
                    branch.context.scheduler.cancel();
                }
                branch.token.release();
                (branch, result)
            },
        );
        let mut results = Vec::new();
        for (branch, result) in finished {
            self.merge(branch);
            results.push(result);
        }
        first_cause(results)
    }

    fn branch(&self) -> Self {
        let fresh = Self::new(
            self.context,
            self.log.unit.clone(),
            self.subject.clone(),
            self.steps,
        );
        Self {
            may_reuse: self.may_reuse,
            may_store: self.may_store,
            size: self.size,
            ..fresh
        }
    }

    fn merge(&mut self, branch: Self) {
        let Log {
            unit: _,
            spans,
            fields,
            inputs,
            incomplete,
            folders,
            opaque,
            reused,
            warnings,
            result: _,
        } = branch.log;
        let log = &mut self.log;
        log.spans.extend(spans);
        log.fields.append(&fields);
        log.inputs.extend(inputs);
        log.incomplete = log.incomplete.take().or(incomplete);
        log.folders.extend(folders);
        log.opaque = log.opaque.take().or(opaque);
        log.reused |= reused;
        log.warnings += &warnings;
        self.may_reuse &= branch.may_reuse;
        self.may_store &= branch.may_store;
        self.size = self.size.max(branch.size);
        self.related.extend(branch.related);
        self.readings.extend(branch.readings);
    }
}

/// All the values, or the first error that is a cause and not the result of another.
pub(super) fn first_cause<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let cause = results
        .iter()
        .find_map(|result| result.as_ref().err().filter(|error| !error.is_cancelled()));
    match cause {
        Some(error) => Err(error.clone()),
        None => results.into_iter().collect(),
    }
}
