//! Labelled fields. The same list makes a cache key and explains why two keys differ.

use crate::base::frames;
use cukiln_stamp::{CACHE_VERSION, Digest, Hasher, Version};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn add(&mut self, label: impl Into<String>, value: impl ToString) -> &mut Self {
        self.0.push((label.into(), value.to_string()));
        self
    }

    pub fn with(mut self, label: impl Into<String>, value: impl ToString) -> Self {
        self.add(label, value);
        self
    }

    pub fn add_all(
        &mut self,
        label: &str,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> &mut Self {
        self.0.extend(
            values
                .into_iter()
                .map(|value| (label.into(), value.to_string())),
        );
        self
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(label, value)| (label.as_str(), value.as_str()))
    }

    pub fn all<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter()
            .filter(move |(name, _)| *name == label)
            .map(|(_, value)| value)
    }

    /// The first value of `label`, or nothing.
    pub fn get<'a>(&'a self, label: &'a str) -> &'a str {
        self.all(label).next().unwrap_or_default()
    }

    pub fn encode(&self) -> Vec<u8> {
        frames::encode(self.iter().flat_map(|(label, value)| [label, value]))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let parts = frames::texts(bytes)?;
        Some(Self(
            parts
                .as_chunks()
                .0
                .iter()
                .map(|&[label, value]| (label.into(), value.into()))
                .collect(),
        ))
    }

    /// The digest of the fields alone.
    pub fn digest(&self) -> Digest {
        Digest::of(self.encode())
    }

    /// The cache key of `step` for these fields.
    pub fn key(&self, step: &str) -> Digest {
        self.key_at(CACHE_VERSION, step)
    }

    pub fn key_at(&self, version: Version, step: &str) -> Digest {
        Hasher::new(step)
            .field(version.to_string())
            .field(self.encode())
            .finish()
    }

    /// What differs from `old`, in words. It is empty exactly when the two give the same keys.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let (mut changes, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (label, _) in self
            .iter()
            .chain(old.iter())
            .filter(|(label, _)| seen.insert(*label))
        {
            let (before, now): (Vec<_>, Vec<_>) =
                (old.all(label).collect(), self.all(label).collect());
            let gone: Vec<_> = before.iter().filter(|value| !now.contains(value)).collect();
            let new: Vec<_> = now.iter().filter(|value| !before.contains(value)).collect();
            let opaque = gone
                .iter()
                .chain(&new)
                .any(|value| value.parse::<Digest>().is_ok());
            match (gone.as_slice(), new.as_slice()) {
                ([], []) if before == now => {}
                ([], []) => {
                    changes.push(format!("the order or number of `{label}` values changed"))
                }
                ([], _) if opaque => changes.push(format!("{label} was added")),
                (_, []) if opaque => changes.push(format!("{label} was removed")),
                _ if opaque => changes.push(format!("{label} changed")),
                ([gone], [new]) => {
                    changes.push(format!("{label} changed from `{gone}` to `{new}`"))
                }
                _ => {
                    changes.extend(
                        gone.iter()
                            .map(|value| format!("{label} `{value}` was removed")),
                    );
                    changes.extend(
                        new.iter()
                            .map(|value| format!("{label} `{value}` was added")),
                    );
                }
            }
        }
        if changes.is_empty() && self != old {
            changes.push("the order of the settings changed".into());
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_explanation_exists_exactly_when_the_keys_differ() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut random = || {
            let mut fields = Fields::default();
            for _ in 0..rng.usize(..4) {
                fields.add(["a", "ab"][rng.usize(..2)], ["", "b", "bb"][rng.usize(..3)]);
            }
            fields
        };
        for _ in 0..5000 {
            let (old, new) = (random(), random());
            assert_eq!(
                new.changes_since(&old).is_empty(),
                old.key("s") == new.key("s"),
                "{old:?} {new:?}"
            );
            assert_eq!(Fields::decode(&new.encode()), Some(new));
        }
    }
}
