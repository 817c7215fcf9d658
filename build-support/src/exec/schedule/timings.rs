//! How long each step of each unit took when it last ran, and how much memory.

use crate::base::threads::lock;
use crate::exec::step::Step;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// One run of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timing {
    pub millis: u64,
    /// Its peak memory, and the size of its input, in bytes.
    pub peak: u64,
    pub input: u64,
}

type ByUnitAndStep = BTreeMap<(String, Step), Timing>;

/// The timings of one set.
#[derive(Default)]
pub(crate) struct Timings {
    earlier: ByUnitAndStep,
    this_build: Mutex<ByUnitAndStep>,
}

impl Timings {
    pub fn decode(bytes: &[u8]) -> Self {
        let entry = |line: &str| {
            let mut words = line.splitn(5, '\t');
            let name = words.next()?;
            let step = Step::ALL.into_iter().find(|step| step.name() == name)?;
            let mut number = || words.next()?.parse::<u64>().ok();
            let timing = Timing {
                millis: number()?,
                peak: number()?,
                input: number()?,
            };
            Some(((words.next()?.to_owned(), step), timing))
        };
        Self {
            earlier: String::from_utf8_lossy(bytes)
                .lines()
                .filter_map(entry)
                .collect(),
            this_build: Mutex::default(),
        }
    }

    /// What the next build will know.
    pub fn encode(&self) -> String {
        let mut all = self.earlier.clone();
        all.extend(lock(&self.this_build).clone());
        let mut text = String::new();
        for ((unit, step), timing) in all {
            let Timing {
                millis,
                peak,
                input,
            } = timing;
            text += &format!("{}\t{millis}\t{peak}\t{input}\t{unit}\n", step.name());
        }
        text
    }

    /// Whether this build has run anything.
    pub fn has_news(&self) -> bool {
        !lock(&self.this_build).is_empty()
    }

    /// What earlier builds measured.
    pub fn get(&self, unit: &str, step: Step) -> Option<Timing> {
        self.earlier.get(&(unit.to_owned(), step)).copied()
    }

    /// An object runs a step once for each arch. The next build must allow for the slowest and the largest.
    pub(in crate::exec) fn record(&self, unit: &str, step: Step, timing: Timing) {
        let mut timings = lock(&self.this_build);
        let known = timings.entry((unit.into(), step)).or_default();
        known.millis = known.millis.max(timing.millis);
        (known.peak, known.input) = (known.peak, known.input).max((timing.peak, timing.input));
    }

    pub(in crate::exec) fn all(&self) -> impl Iterator<Item = (Step, Timing)> {
        self.earlier
            .iter()
            .map(|((_, step), timing)| (*step, *timing))
    }

    /// The milliseconds of all of a unit's steps, if it has been compiled.
    pub fn total(&self, unit: &str) -> Option<u64> {
        let steps = Step::ALL.into_iter().filter(|step| *step != Step::Parse);
        let millis = steps.filter_map(|step| Some(self.get(unit, step)?.millis));
        millis.reduce(|sum, millis| sum + millis)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_peak_of_one_build_replaces_that_of_the_build_before() {
        let mut timings = Timings::default();
        for (peaks, remembered) in [([700, 900, 300], 900), ([200, 100, 100], 200)] {
            for peak in peaks {
                let timing = Timing {
                    peak,
                    ..Timing::default()
                };
                timings.record("a.o", Step::FrontEnd, timing);
            }
            timings = Timings::decode(timings.encode().as_bytes());
            assert_eq!(timings.get("a.o", Step::FrontEnd).unwrap().peak, remembered);
        }
    }
}
