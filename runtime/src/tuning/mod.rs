//! Measuring a module's variants, and keeping the results in a file.
//!
//! The record is the only state. [`Tuner::best`] is the first of [`Tuner::top`], which orders the record by median time
//! and then by variant name.

mod file;
mod format;
mod record;

use crate::driver::Handle;
use crate::order::Interest;
use crate::{Bundle, Device, Error, ErrorKind, Result, Stream, Variant};
use cukiln_stamp::{Digest, Hasher, text::join};
use file::{Access, RecordFile};
use record::{Entry, Key, Outcome, Record};
use std::collections::{HashMap, HashSet};
use std::{fmt::Display, path::Path, time::Duration};

/// Tunes the module whose generated variant type is `V`, on one device.
#[derive(Debug)]
pub struct Tuner<V> {
    bundle: Bundle,
    device: Device,
    file: RecordFile,
    /// One variant for each distinct code: the first by name.
    distinct: Vec<V>,
    /// The digest of all variants' code.
    code: Digest,
    warm_up_runs: u32,
    measured_runs: u32,
    /// The results for this module, code and GPU.
    record: Record,
    /// The first of `top` for each problem.
    best: HashMap<String, V>,
}

impl<V: Variant> Tuner<V> {
    /// Opens the record at `path`, which need not exist yet. An unreadable one is reported on standard error and in
    /// [`warnings`](Self::warnings), and set aside.
    pub fn open(path: impl AsRef<Path>, bundle: &Bundle, device: &Device) -> Result<Self> {
        Self::new(path.as_ref(), bundle, device, Access::Writable)
    }

    /// Opens a shipped record, and never writes to it or beside it. What it lacks is tuned in memory.
    pub fn open_read_only(
        path: impl AsRef<Path>,
        bundle: &Bundle,
        device: &Device,
    ) -> Result<Self> {
        Self::new(path.as_ref(), bundle, device, Access::ReadOnly)
    }

    fn new(path: &Path, bundle: &Bundle, device: &Device, access: Access) -> Result<Self> {
        let mut variants = V::ALL.to_vec();
        variants.sort_by_key(|variant| variant.name());
        let mut distinct = Vec::new();
        let mut seen = HashSet::new();
        let mut code = Hasher::new("tuning");
        for variant in variants {
            let name = format!("{}-{}", V::MODULE, variant.name());
            let digest = bundle.image(&name, device.machine())?.stamp.code;
            code.field(variant.name()).field(digest.0);
            if seen.insert(digest) {
                distinct.push(variant);
            }
        }
        let mut tuner = Self {
            bundle: bundle.clone(),
            device: device.clone(),
            file: RecordFile::new(path, access)?,
            distinct,
            code: code.finish(),
            warm_up_runs: 2,
            measured_runs: 9,
            record: Record::default(),
            best: HashMap::new(),
        };
        let stored = tuner.file.load()?;
        tuner.learn(&stored);
        Ok(tuner)
    }

    /// Sets how often each variant runs unmeasured, and then measured. The defaults are 2 and 9.
    #[must_use]
    pub fn runs(self, warm_up: u32, measured: u32) -> Self {
        Self {
            warm_up_runs: warm_up,
            measured_runs: measured.max(1),
            ..self
        }
    }

    /// The fastest recorded variant for `problem`. It is one map look-up.
    pub fn best(&self, problem: &str) -> Option<V> {
        self.best.get(problem).copied()
    }

    /// The `count` fastest recorded variants for `problem`, with their median times.
    pub fn top(&self, problem: &str, count: usize) -> Vec<(V, Duration)> {
        let timed = self
            .results(problem)
            .filter_map(|(variant, outcome)| match outcome {
                Outcome::Median(nanoseconds) => {
                    Some((variant, Duration::from_nanos(nanoseconds.unsigned_abs())))
                }
                Outcome::Failed(_) => None,
            });
        timed.take(count).collect()
    }

    /// The variants that failed on `problem`, with their errors.
    pub fn failures(&self, problem: &str) -> Vec<(V, &str)> {
        let failed = self
            .results(problem)
            .filter_map(|(variant, outcome)| match outcome {
                Outcome::Failed(why) => Some((variant, why.as_str())),
                Outcome::Median(_) => None,
            });
        failed.collect()
    }

    /// What was said about unreadable records.
    pub fn warnings(&self) -> &[String] {
        self.file.warnings()
    }

    /// Measures the variants that the record lacks for `problem`, and returns the best. `run` launches one variant on
    /// the stream that it is given, where device events time it.
    pub fn tune(
        &mut self,
        problem: &str,
        mut run: impl FnMut(&V::Module, V, &Stream) -> Result<()>,
    ) -> Result<V> {
        let device = self.device.clone();
        let stream = Stream::new(&device)?;
        self.tune_with(problem, |module, variant| {
            let start = stream.record()?;
            run(module, variant, &stream)?;
            // In case it has launched on another stream after all.
            let _entered = device.enter()?;
            device.follow_marks(Handle(stream.as_raw()))?;
            stream.record()?.since(&start)
        })
    }

    /// As [`tune`](Self::tune), with the caller's own measurement: `measure` runs one variant and returns its cost.
    pub fn tune_with<E: Display>(
        &mut self,
        problem: &str,
        mut measure: impl FnMut(&V::Module, V) -> Result<Duration, E>,
    ) -> Result<V> {
        let key = self.key(problem);
        let _interest = Interest::new(&self.device);
        for variant in self.distinct.clone() {
            if self.record.get(&key, variant.name()).is_some() {
                continue;
            }
            // A fault poisons the context. The variants after it must not be blamed, so that is an error for the caller.
            self.wait()?;
            let outcome = self
                .median(variant, &mut measure)
                .map_or_else(Outcome::Failed, Outcome::Median);
            let news = self.file.add(Entry {
                key: &key,
                variant: variant.name(),
                outcome: &outcome,
            })?;
            self.learn(&news);
        }
        self.best(problem).ok_or_else(|| self.all_failed(problem))
    }

    /// Waits for the kernels that were launched, and reports their faults.
    fn wait(&self) -> Result<()> {
        let _entered = self.device.enter()?;
        self.device.settle()
    }

    fn all_failed(&self, problem: &str) -> Error {
        let failures = self
            .failures(problem)
            .into_iter()
            .map(|(variant, why)| format!("{}: {why}", variant.name()));
        let what = format!(
            "every variant of `{}` failed on `{problem}`:\n  {}",
            V::MODULE,
            join(failures, "\n  ")
        );
        let help = format!(
            "fix the cause, and delete them from `{}`",
            self.file.path().display()
        );
        Error::new(ErrorKind::NoVariant, what, help)
    }

    /// The median time of `variant` in nanoseconds, or why it failed.
    fn median<E: Display>(
        &self,
        variant: V,
        measure: &mut impl FnMut(&V::Module, V) -> Result<Duration, E>,
    ) -> Result<i64, String> {
        let module = variant
            .load(&self.bundle, &self.device)
            .map_err(|error| error.to_string())?;
        let mut times = Vec::new();
        for _ in 0..self.warm_up_runs.saturating_add(self.measured_runs) {
            times.push(measure(&module, variant).map_err(|error| error.to_string())?);
        }
        self.wait().map_err(|error| error.to_string())?;
        let measured = &mut times[self.warm_up_runs as usize..];
        measured.sort();
        Ok(measured[measured.len() / 2]
            .as_nanos()
            .try_into()
            .unwrap_or(i64::MAX))
    }

    fn key(&self, problem: &str) -> Key {
        Key {
            module: V::MODULE.into(),
            code: self.code,
            gpu: self.device.name().into(),
            problem: problem.into(),
        }
    }

    fn results(&self, problem: &str) -> impl Iterator<Item = (V, &Outcome)> {
        let ranked = self.record.ranked(&self.key(problem)).into_iter();
        ranked.filter_map(|entry| {
            let variant = V::ALL
                .iter()
                .find(|variant| variant.name() == entry.variant)?;
            Some((*variant, entry.outcome))
        })
    }

    /// Takes in those of `news` that are for this module, code and GPU, and updates `best` for their problems alone.
    fn learn(&mut self, news: &Record) {
        for key in news.keys() {
            if *key != self.key(&key.problem) {
                continue;
            }
            for entry in news.ranked(key) {
                self.record.insert(entry);
            }
            if let Some(&(best, _)) = self.top(&key.problem, 1).first() {
                self.best.insert(key.problem.clone(), best);
            }
        }
    }
}
