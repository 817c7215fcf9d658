//! The tuning record in memory.

use cukiln_stamp::Digest;
use std::collections::BTreeMap;

/// What a result is valid for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub module: String,
    pub code: Digest,
    pub gpu: String,
    pub problem: String,
}

/// Ordered from best to worst. Whole nanoseconds, so that writing and reading change no comparison.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Median(i64),
    Failed(String),
}

/// The outcome of each variant, by its name, for each key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record(BTreeMap<Key, BTreeMap<String, Outcome>>);

/// One result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    pub key: &'a Key,
    pub variant: &'a str,
    pub outcome: &'a Outcome,
}

impl Record {
    /// Whether `entry` is for a variant that has no result, or a worse one.
    pub fn would_take(&self, entry: Entry<'_>) -> bool {
        self.get(entry.key, entry.variant)
            .is_none_or(|kept| entry.outcome < kept)
    }

    /// Adds a result. Of two for one variant the better stays, so merging gives the same record in any order.
    pub fn insert(&mut self, entry: Entry<'_>) {
        if self.would_take(entry) {
            let results = self.0.entry(entry.key.clone()).or_default();
            results.insert(entry.variant.into(), entry.outcome.clone());
        }
    }

    pub fn get(&self, key: &Key, variant: &str) -> Option<&Outcome> {
        self.0.get(key)?.get(variant)
    }

    /// The results for `key` in the one total order: by outcome, then by variant name.
    pub fn ranked(&self, key: &Key) -> Vec<Entry<'_>> {
        let Some((key, results)) = self.0.get_key_value(key) else {
            return Vec::new();
        };
        let mut ranked: Vec<_> = results
            .iter()
            .map(|(variant, outcome)| Entry {
                key,
                variant,
                outcome,
            })
            .collect();
        ranked.sort_by_key(|entry| (entry.outcome, entry.variant));
        ranked
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    /// All results, ranked for each key.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.keys().flat_map(|key| self.ranked(key))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn key(problem: &str) -> Key {
        Key {
            module: "m".into(),
            code: Digest::of("code"),
            gpu: "A \"GPU\"".into(),
            problem: problem.into(),
        }
    }

    /// Few distinct times, so most results tie.
    pub fn random(rng: &mut fastrand::Rng) -> Record {
        let mut record = Record::default();
        for _ in 0..rng.usize(..40) {
            let outcome = match rng.i64(0..4) {
                0 => Outcome::Failed(format!("why\n\\{}", rng.u8(..2))),
                time => Outcome::Median(time),
            };
            record.insert(Entry {
                key: &key(["1x1", "é\t"][rng.usize(..2)]),
                variant: &format!("T={}", rng.u8(..12)),
                outcome: &outcome,
            });
        }
        record
    }

    #[test]
    fn the_order_is_median_then_name_with_failures_last() {
        for seed in 0..300 {
            let record = random(&mut fastrand::Rng::with_seed(seed));
            for pair in record.ranked(&key("1x1")).windows(2) {
                match (pair[0].outcome, pair[1].outcome) {
                    (Outcome::Median(a), Outcome::Median(b)) => {
                        assert!(a < b || a == b && pair[0].variant < pair[1].variant);
                    }
                    (_, later) => assert!(matches!(later, Outcome::Failed(_)), "seed {seed}"),
                }
            }
        }
    }

    #[test]
    fn merging_is_independent_of_order_and_loses_no_variant() {
        let merged = |parts: &[&Record]| {
            let mut all = Record::default();
            for entry in parts.iter().flat_map(|part| part.entries()) {
                all.insert(entry);
            }
            all
        };
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let [a, b, c] = [(); 3].map(|()| random(rng));
            let all = merged(&[&a, &b, &c]);
            assert_eq!(all, merged(&[&merged(&[&c, &b]), &a, &a]), "seed {seed}");
            for entry in b.entries() {
                assert!(
                    all.get(entry.key, entry.variant).unwrap() <= entry.outcome,
                    "seed {seed}"
                );
            }
        }
    }
}
