//! Measuring a module's variants, and keeping the results in a file.
//!
//! The record is the only state. [`Tuner::best`] is the first of [`Tuner::top`], which orders the record by median time
//! and then by variant name.

mod file;
mod format;
mod record;

use crate::driver::Handle;
use crate::order::Interest;
use crate::remedy::is_fault;
use crate::{Bundle, Device, Error, ErrorKind, Result, Stream, Variant};
use cukiln_stamp::{Digest, Hasher, text::join};
use file::{Access, RecordFile};
use record::{Entry, Key, Outcome, Record};
use std::collections::{HashMap, HashSet};
use std::{fmt::Display, path::Path, time::Duration};

/// Why a variant has no time.
enum Failure {
    Variant(String),
    /// It says nothing about the variant.
    Mistake(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_callers_mistake() {
            Self::Mistake(error)
        } else {
            Self::Variant(error.to_string())
        }
    }
}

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
    /// the stream that it is given, where device events time it. With cudarc's slices, launch on their own stream
    /// instead: that is timed too.
    ///
    /// An error that no variant could have caused, such as a wrong argument, is returned at once and not recorded.
    pub fn tune(
        &mut self,
        problem: &str,
        mut run: impl FnMut(&V::Module, V, &Stream) -> Result<()>,
    ) -> Result<V> {
        let device = self.device.clone();
        let stream = Stream::new(&device)?;
        self.measure_missing(problem, |module, variant| {
            let start = stream.record()?;
            run(module, variant, &stream)?;
            // In case it has launched on another stream after all.
            let _entered = device.enter()?;
            device.work().follow_marks(Handle(stream.as_raw()))?;
            Ok(stream.record()?.since(&start)?)
        })
    }

    /// As [`tune`](Self::tune), with the caller's own measurement: `measure` runs one variant and returns its cost.
    pub fn tune_with<E: Display>(
        &mut self,
        problem: &str,
        mut measure: impl FnMut(&V::Module, V) -> Result<Duration, E>,
    ) -> Result<V> {
        self.measure_missing(problem, |module, variant| {
            measure(module, variant).map_err(|error| Failure::Variant(error.to_string()))
        })
    }

    fn measure_missing(
        &mut self,
        problem: &str,
        mut measure: impl FnMut(&V::Module, V) -> Result<Duration, Failure>,
    ) -> Result<V> {
        let key = self.key(problem);
        let _interest = Interest::new(&self.device);
        let mut missing = self.distinct.clone();
        missing.retain(|variant| self.record.get(&key, variant.name()).is_none());
        if missing.is_empty() && self.best(problem).is_none() {
            // What failed them all may have been mended since.
            missing = self.distinct.clone();
        }
        // Until one variant has worked, a failure may be the closure's, and stays out of the file.
        let mut unsaved = Record::default();
        for variant in missing {
            // Another process may have measured it meanwhile.
            if let Some(Outcome::Median(_)) = self.record.get(&key, variant.name()) {
                continue;
            }
            // After an earlier fault every call fails, and this variant must not be blamed.
            self.wait()?;
            let outcome = match self.median(variant, &mut measure) {
                Ok(median) => Outcome::Median(median),
                Err(Failure::Variant(why)) => Outcome::Failed(why),
                Err(Failure::Mistake(error)) => return Err(error),
            };
            let entry = Entry {
                key: &key,
                variant: variant.name(),
                outcome: &outcome,
            };
            if let Err(error) = self.wait() {
                if matches!(error.kind(), ErrorKind::Driver(code) if is_fault(code)) {
                    // So that the next process gets past it.
                    self.save(entry)?;
                }
                return Err(error);
            }
            unsaved.insert(entry);
            if matches!(outcome, Outcome::Median(_)) || self.best(problem).is_some() {
                for entry in std::mem::take(&mut unsaved).entries() {
                    self.save(entry)?;
                }
            }
        }
        self.learn(&unsaved);
        self.best(problem).ok_or_else(|| self.all_failed(problem))
    }

    fn save(&mut self, entry: Entry<'_>) -> Result<()> {
        let news = self.file.add(entry)?;
        self.learn(&news);
        Ok(())
    }

    /// Waits for the kernels that were launched, and reports their faults.
    fn wait(&self) -> Result<()> {
        let _entered = self.device.enter()?;
        self.device.work().settle()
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
        let help = "fix the cause: the next call measures them all again";
        Error::new(ErrorKind::NoVariant, what, help)
    }

    /// The median time of `variant` in nanoseconds, or why it failed.
    fn median(
        &self,
        variant: V,
        measure: &mut impl FnMut(&V::Module, V) -> Result<Duration, Failure>,
    ) -> Result<i64, Failure> {
        let module = variant.load(&self.bundle, &self.device)?;
        let mut times = Vec::new();
        for _ in 0..self.warm_up_runs.saturating_add(self.measured_runs) {
            times.push(measure(&module, variant)?);
        }
        self.wait()?;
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
