//! The work on one unit or link: its log, and its turn to run.
//!
//! What a job may wait for comes in this order: the lock of its look-up key, a preprocessed source that units share, a
//! dry run, and the lock of an action's key. It may hold any of those while it waits for a
//! job token, and it gives up its token before it waits for any of them. So no two jobs can wait for each other.

use super::context::Context;
use super::report::log::Log;
use super::report::tally::Planned;
use super::schedule::scheduler::{Demand, JobToken};
use super::step::Step;
use crate::base::threads::{Memo, lock, parallel};
use crate::inputs::Discovered;
use crate::store::{Fields, Key};
use crate::{ErrorKind, Result};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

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
    /// The cache entries that it has used, and the files that its tools have read.
    pub related: Vec<Key>,
    pub discovered: Vec<Arc<Discovered>>,
    /// What its look-up key also needs if there are messages, or if symbols are named after the source's path.
    pub particulars: Option<Fields>,
    pub is_named_by_path: bool,
    pub token: JobToken<'a>,
    /// Whether its failure has a remedy, and so must not stop the build.
    is_tentative: bool,
    /// The steps that it may go through.
    steps: &'static [Step],
}

impl<'a> Job<'a> {
    fn new(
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
            discovered: Vec::new(),
            particulars: None,
            is_named_by_path: false,
            is_tentative: false,
            token: context.scheduler.token(),
            steps,
        }
    }

    /// A job on `subject`, a source or a library, that may go through `steps` for some `archs`. The progress display counts it.
    pub fn counted(
        context: &'a Context<'a>,
        unit: String,
        subject: &str,
        steps: &'static [Step],
        archs: usize,
    ) -> Self {
        let mut job = Self::new(context, unit, subject.into(), steps);
        let metadata = context.roots.path(subject).metadata();
        job.size = metadata.map_or(0, |metadata| metadata.len());
        let planned = |&step: &Step| Planned {
            step,
            runs: if matches!(step, Step::Preprocess | Step::FrontEnd | Step::Ptxas) {
                archs.max(1)
            } else {
                1
            },
            recorded: context
                .timings
                .get(&job.log.unit, step)
                .map(|timing| Duration::from_millis(timing.millis)),
        };
        context
            .tally
            .add(&job.log.unit, job.size, steps.iter().map(planned).collect());
        if let Some(selection) = &context.selection {
            // Until its kernels are listed, only its name can tell.
            let is_partial = !selection.keeps_source(subject);
            context.tally.set_partial(&job.log.unit, is_partial);
        }
        job
    }

    pub fn is_link(&self) -> bool {
        self.steps == [Step::Link]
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
            // Far more than it takes, so that it goes first: a short source can expand to a long compile, and only
            // preprocessing shows that.
            None if stage == Step::Preprocess => 5000,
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

    /// The value that units share under `key`, which `make` makes if none has.
    pub fn once<K: Eq + Hash, V: Clone>(
        &mut self,
        memo: &Memo<K, V>,
        key: K,
        make: impl FnOnce(&mut Self) -> Result<V>,
    ) -> Result<V> {
        let cell = memo.cell(key);
        // The unit that is making it may need our token.
        let mut known = cell.try_lock().unwrap_or_else(|_| {
            self.token.release();
            lock(&cell)
        });
        match &*known {
            Some(value) => Ok(value.clone()),
            None => Ok(known.insert(make(self)?).clone()),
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
        // The first goes on in our token, so that a less urgent step doesn't slip in.
        std::mem::swap(&mut self.token, &mut branches[0].0.token);
        let finished = parallel(
            branches,
            self.context.scheduler.jobs(),
            |(mut branch, item)| {
                let result = work(&mut branch, item);
                if result.is_err() && !branch.is_tentative {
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

    /// Does `work` that is no part of the unit's result. Only its processes are logged.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (branch, result) = self.on_branch(work);
        self.log.spans.extend(branch.log.spans);
        result
    }

    /// Does `work` that a compiler may refuse. It then gives `None`, and leaves no trace but its processes.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        let (branch, result) = self.on_branch(|branch| {
            branch.is_tentative = true;
            work(branch)
        });
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Compile)
        {
            self.log.spans.extend(branch.log.spans);
            return Ok(None);
        }
        self.merge(branch);
        result.map(Some)
    }

    fn on_branch<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (Self, T) {
        let mut branch = self.branch();
        std::mem::swap(&mut self.token, &mut branch.token);
        let result = work(&mut branch);
        std::mem::swap(&mut self.token, &mut branch.token);
        (branch, result)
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
            is_tentative: self.is_tentative,
            ..fresh
        }
    }

    fn merge(&mut self, branch: Self) {
        self.log.merge(branch.log);
        self.may_reuse &= branch.may_reuse;
        self.may_store &= branch.may_store;
        self.size = self.size.max(branch.size);
        self.is_named_by_path |= branch.is_named_by_path;
        self.related.extend(branch.related);
        self.discovered.extend(branch.discovered);
    }
}

/// All the values, or the first error that is a cause and not the result of another.
pub(super) fn first_cause<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let cause = results.iter().find_map(|result| {
        result
            .as_ref()
            .err()
            .filter(|error| error.kind() != ErrorKind::Cancelled)
    });
    match cause {
        Some(error) => Err(error.clone()),
        None => results.into_iter().collect(),
    }
}
