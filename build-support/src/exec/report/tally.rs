//! Counts a build's work, to tell how much is left.
//!
//! A step is expected to take as long as it did last time. On a first build there is only a guess from the size of its
//! code, which can be far off. But it is off by about as much for all of one set, so the steps that have run correct it.
//! Units whose kernels are left out take a fraction of the others' time, so each group has corrections of its own.

use crate::base::threads::lock;
use crate::exec::schedule::scheduler::Running;
use crate::exec::step::Step;
use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

/// A step that has outrun what was expected is taken to need this much longer than it has had.
const OVERRUN: f64 = 0.5;

#[derive(Default)]
pub(crate) struct Tally(Mutex<Counts>);

/// One kind of step of one unit.
pub(in crate::exec) struct Planned {
    pub step: Step,
    /// How many runs of it have not ended.
    pub runs: usize,
    /// What one took in the last build.
    pub recorded: Option<Duration>,
}

/// How far a build is.
pub(in crate::exec) struct Estimate {
    pub done: usize,
    pub total: usize,
    pub remaining: Duration,
    pub percent: u64,
}

#[derive(Default)]
struct Counts {
    total: usize,
    /// The units that are not done.
    open: HashMap<String, OpenUnit>,
    /// The size of each unit's own code, once it is preprocessed.
    sizes: HashMap<String, u64>,
    /// The units that leave kernels out, or are expected to.
    partial: HashSet<String>,
    /// For each kind of work, the seconds of the steps that have ended: as they were, and as they were guessed.
    ended: HashMap<Kind, (f64, f64)>,
}

/// Work whose guesses are off by about the same factor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    step: Step,
    is_partial: bool,
}

struct OpenUnit {
    file_size: u64,
    steps: Vec<Planned>,
}

fn guessed_seconds(step: Step, size: u64) -> f64 {
    step.guess(size) as f64 / 1000.0
}

impl Tally {
    pub(in crate::exec) fn add(&self, unit: &str, file_size: u64, steps: Vec<Planned>) {
        let mut counts = lock(&self.0);
        counts.total += 1;
        counts
            .open
            .insert(unit.into(), OpenUnit { file_size, steps });
    }

    pub(in crate::exec) fn clear(&self) {
        *lock(&self.0) = Counts::default();
    }

    pub(in crate::exec) fn measure(&self, unit: &str, size: u64) {
        let mut counts = lock(&self.0);
        let known = counts.sizes.entry(unit.into()).or_default();
        *known = size.max(*known);
    }

    /// Says whether `unit` leaves kernels out.
    pub(in crate::exec) fn set_partial(&self, unit: &str, is_partial: bool) {
        let partial = &mut lock(&self.0).partial;
        if is_partial {
            partial.insert(unit.into());
        } else {
            partial.remove(unit);
        }
    }

    /// Counts one run of `step` as ended.
    pub(in crate::exec) fn spend(&self, unit: &str, step: Step, time: Duration) {
        let mut counts = lock(&self.0);
        let guess = guessed_seconds(step, counts.sizes.get(unit).copied().unwrap_or(0));
        let kind = counts.kind(unit, step);
        let (real, guessed) = counts.ended.entry(kind).or_default();
        *real += time.as_secs_f64();
        *guessed += guess;
        let steps = counts
            .open
            .get_mut(unit)
            .into_iter()
            .flat_map(|open| &mut open.steps);
        for planned in steps.filter(|planned| planned.step == step) {
            planned.runs = planned.runs.saturating_sub(1);
        }
    }

    pub(in crate::exec) fn finish(&self, unit: &str) {
        lock(&self.0).open.remove(unit);
    }

    /// With this many `jobs`.
    pub(in crate::exec) fn estimate(&self, running: &[Running], jobs: usize) -> Estimate {
        let counts = lock(&self.0);
        let mut factors = HashMap::new();
        let usual_size = counts.sizes.values().sum::<u64>() / counts.sizes.len().max(1) as u64;
        let (mut work, mut longest) = (0.0, 0.0_f64);
        for (name, unit) in &counts.open {
            let size = counts
                .sizes
                .get(name)
                .copied()
                .unwrap_or(usual_size.max(unit.file_size));
            // A unit's steps come one after another, and the runs of one step side by side.
            let mut chain = 0.0;
            for Planned {
                step,
                runs,
                recorded,
            } in &unit.steps
            {
                let kind = counts.kind(name, *step);
                let factor = *factors
                    .entry(kind)
                    .or_insert_with(|| counts.factor(kind, running));
                let expected = recorded.map_or(guessed_seconds(*step, size) * factor, |time| {
                    time.as_secs_f64()
                });
                let started = running
                    .iter()
                    .filter(|run| run.unit == *name && run.step == *step);
                let mut lefts = Vec::from_iter(started.map(|run| left_of(expected, run)));
                lefts.resize(lefts.len().max(*runs), expected);
                work += lefts.iter().sum::<f64>();
                chain += lefts.into_iter().fold(0.0, f64::max);
            }
            longest = longest.max(chain);
        }
        let in_flight = running
            .iter()
            .map(|run| run.started.elapsed().as_secs_f64());
        let spent: f64 = counts
            .ended
            .values()
            .map(|(real, _)| *real)
            .chain(in_flight)
            .sum();
        Estimate {
            done: counts.total.saturating_sub(counts.open.len()),
            total: counts.total,
            remaining: Duration::from_secs_f64(longest.max(work / jobs as f64)),
            percent: (100.0 * spent / (spent + work)) as u64,
        }
    }
}

fn left_of(expected: f64, run: &Running) -> f64 {
    let elapsed = run.started.elapsed().as_secs_f64();
    if elapsed < expected {
        expected - elapsed
    } else {
        elapsed * OVERRUN
    }
}

impl Counts {
    fn kind(&self, unit: &str, step: Step) -> Kind {
        let is_partial = self.partial.contains(unit);
        Kind { step, is_partial }
    }

    /// How many times longer than its guess this `kind` of work takes.
    fn factor(&self, kind: Kind, running: &[Running]) -> f64 {
        let (mut real, mut guessed) = self.ended.get(&kind).copied().unwrap_or_default();
        let so_far = if guessed > 0.0 { real / guessed } else { 1.0 };
        // Those that are late tell something too, before they end.
        let is_of_kind = |run: &&Running| self.kind(&run.unit, run.step) == kind;
        for run in running.iter().filter(is_of_kind) {
            let guess = guessed_seconds(run.step, self.sizes.get(&run.unit).copied().unwrap_or(0));
            let elapsed = run.started.elapsed().as_secs_f64();
            if elapsed > guess * so_far {
                real += elapsed * (1.0 + OVERRUN);
                guessed += guess;
            }
        }
        if guessed > 0.0 { real / guessed } else { 1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_that_have_ended_correct_the_guesses_for_the_rest() {
        let tally = Tally::default();
        for (unit, size) in [("large", 800_000), ("small", 80_000), ("other", 80_000)] {
            tally.add(
                unit,
                100,
                vec![Planned {
                    step: Step::FrontEnd,
                    runs: 2,
                    recorded: None,
                }],
            );
            tally.measure(unit, size);
        }
        // Its guess is 100 seconds.
        tally.spend("large", Step::FrontEnd, Duration::from_secs(300));
        let estimate = tally.estimate(&[], 1);
        assert_eq!((estimate.done, estimate.total), (0, 3));
        assert_eq!((estimate.remaining.as_secs(), estimate.percent), (424, 41));
        assert_eq!(
            tally.estimate(&[], 8).remaining.as_secs_f32().round(),
            300.0
        );
    }

    #[test]
    fn a_unit_that_was_kept_whole_says_nothing_about_those_that_are_left_out() {
        let tally = Tally::default();
        for unit in ["kept", "left out", "next"] {
            let planned = Planned {
                step: Step::FrontEnd,
                runs: 1,
                recorded: None,
            };
            tally.add(unit, 100, vec![planned]);
            tally.measure(unit, 800_000);
            tally.set_partial(unit, unit != "kept");
        }
        tally.spend("kept", Step::FrontEnd, Duration::from_secs(250));
        tally.spend("left out", Step::FrontEnd, Duration::from_secs(4));
        assert_eq!(tally.estimate(&[], 1).remaining.as_secs_f32().round(), 4.0);
    }
}
