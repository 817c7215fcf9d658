//! The tuning record in memory and as text.
//!
//! ```toml
//! format = "1"
//!
//! [[result]]
//! module = "matmul"
//! code = "3f9a…"          # the digest of all variants' code
//! gpu = "NVIDIA H100 PCIe"
//! problem = "512x512x512"
//! variant = "TILE=16"
//! median_ns = 41200       # or: failed = "why"
//! ```

use cukiln_stamp::manifest::{array, string};
use cukiln_stamp::text::{parse_toml, quote};
use cukiln_stamp::{Digest, ParseError};
use std::{collections::BTreeMap, fmt};
use toml::de::DeValue;

const FORMAT: &str = "1";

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record(BTreeMap<Key, BTreeMap<String, Outcome>>);

pub(super) enum Unreadable {
    /// A later release wrote it.
    Newer(String),
    Damaged(ParseError),
}

impl Record {
    /// Adds a result. Of two for one variant the better stays, so merging gives the same record in any order.
    pub fn insert(&mut self, key: Key, variant: String, outcome: Outcome) {
        let kept = self
            .0
            .entry(key)
            .or_default()
            .entry(variant)
            .or_insert_with(|| outcome.clone());
        *kept = outcome.min(kept.clone());
    }

    pub fn merge(&mut self, other: Self) {
        for (key, results) in other.0 {
            results
                .into_iter()
                .for_each(|(variant, outcome)| self.insert(key.clone(), variant, outcome));
        }
    }

    pub fn get(&self, key: &Key, variant: &str) -> Option<&Outcome> {
        self.0.get(key)?.get(variant)
    }

    /// The results for `key` in the one total order: by outcome, then by variant name.
    pub fn ranked(&self, key: &Key) -> Vec<(&Outcome, &str)> {
        let mut ranked: Vec<_> = self
            .0
            .get(key)
            .into_iter()
            .flatten()
            .map(|(name, o)| (o, name.as_str()))
            .collect();
        ranked.sort();
        ranked
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(bytes)
            .map_err(|_| Unreadable::Damaged(ParseError::new("it is not UTF-8 text")))?;
        let table = parse_toml(text).map_err(Unreadable::Damaged)?;
        match string(&table, "format").map_err(Unreadable::Damaged)? {
            FORMAT => Self::from_table(&table).map_err(Unreadable::Damaged),
            other => Err(Unreadable::Newer(other.into())),
        }
    }

    fn from_table(table: &toml::de::DeTable<'_>) -> Result<Self, ParseError> {
        let mut record = Self::default();
        for result in array(table, "result", DeValue::as_table)? {
            let get = |key| string(result, key).map(String::from);
            let median = result
                .get("median_ns")
                .and_then(|value| value.get_ref().as_integer());
            let outcome = match median.and_then(|n| i64::from_str_radix(n.as_str(), n.radix()).ok())
            {
                Some(nanoseconds @ 0..) => Outcome::Median(nanoseconds),
                _ => Outcome::Failed(
                    get("failed")
                        .map_err(|_| ParseError::new("a result has no valid `median_ns`"))?,
                ),
            };
            let key = Key {
                module: get("module")?,
                code: get("code")?.parse()?,
                gpu: get("gpu")?,
                problem: get("problem")?,
            };
            record.insert(key, get("variant")?, outcome);
        }
        Ok(record)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Kernel timings, written by cukiln. Delete a result to have it measured again."
        )?;
        writeln!(f, "format = \"{FORMAT}\"")?;
        for key @ Key {
            module,
            code,
            gpu,
            problem,
        } in self.keys()
        {
            let (module, gpu, problem) = (quote(module), quote(gpu), quote(problem));
            for (outcome, variant) in self.ranked(key) {
                writeln!(
                    f,
                    "\n[[result]]\nmodule = {module}\ncode = \"{code}\"\ngpu = {gpu}\nproblem = {problem}"
                )?;
                writeln!(f, "variant = {}", quote(variant))?;
                match outcome {
                    Outcome::Median(nanoseconds) => writeln!(f, "median_ns = {nanoseconds}")?,
                    Outcome::Failed(why) => writeln!(f, "failed = {}", quote(why))?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(problem: &str) -> Key {
        Key {
            module: "m".into(),
            code: Digest::of("code"),
            gpu: "A \"GPU\"".into(),
            problem: problem.into(),
        }
    }

    /// Few distinct times, so most results tie.
    fn random(rng: &mut fastrand::Rng) -> Record {
        let mut record = Record::default();
        for _ in 0..rng.usize(..40) {
            let outcome = match rng.i64(0..4) {
                0 => Outcome::Failed(format!("why\n\\{}", rng.u8(..2))),
                time => Outcome::Median(time),
            };
            record.insert(
                key(["1x1", "é\t"][rng.usize(..2)]),
                format!("T={}", rng.u8(..12)),
                outcome,
            );
        }
        record
    }

    #[test]
    fn the_order_is_median_then_name_before_and_after_reloading() {
        for seed in 0..300 {
            let record = random(&mut fastrand::Rng::with_seed(seed));
            let reloaded = Record::parse(record.to_string().as_bytes()).ok().unwrap();
            assert_eq!(reloaded, record, "seed {seed}");
            for pair in reloaded.ranked(&key("1x1")).windows(2) {
                match (pair[0], pair[1]) {
                    ((Outcome::Median(a), x), (Outcome::Median(b), y)) => {
                        assert!(a < b || a == b && x < y)
                    }
                    (_, (later, _)) => assert!(matches!(later, Outcome::Failed(_)), "seed {seed}"),
                }
            }
        }
    }

    #[test]
    fn merging_is_independent_of_order_and_loses_no_variant() {
        let merged = |parts: &[&Record]| {
            let mut all = Record::default();
            parts.iter().for_each(|&part| all.merge(part.clone()));
            all
        };
        for seed in 0..300 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (a, b, c) = (random(rng), random(rng), random(rng));
            let all = merged(&[&a, &b, &c]);
            assert_eq!(all, merged(&[&merged(&[&c, &b]), &a, &a]), "seed {seed}");
            for (outcome, variant) in b.ranked(&key("1x1")) {
                assert!(
                    all.get(&key("1x1"), variant).unwrap() <= outcome,
                    "seed {seed}"
                );
            }
        }
    }
}
