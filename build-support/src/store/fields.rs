//! Labelled values. The same list makes a key, and explains why two keys differ.

use crate::base::frames;
use cukiln_stamp::Digest;
use std::collections::HashSet;

/// Labelled values, in order. A label may come several times.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(Vec<Field>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub label: String,
    pub value: String,
}

impl Fields {
    /// The label under which a file's state stands.
    pub fn file_label(name: &str) -> String {
        format!("`{name}`")
    }

    pub fn add(&mut self, label: impl Into<String>, value: impl ToString) -> &mut Self {
        self.0.push(Field {
            label: label.into(),
            value: value.to_string(),
        });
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
        for value in values {
            self.add(label, value);
        }
        self
    }

    pub fn with_all(
        mut self,
        label: &str,
        values: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        self.add_all(label, values);
        self
    }

    /// The fields that don't have this label.
    pub fn without(&self, label: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|field| field.label != label)
                .cloned()
                .collect(),
        )
    }

    pub fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &Field> {
        self.0.iter()
    }

    pub fn all<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a str> {
        let labelled = self.iter().filter(move |field| field.label == label);
        labelled.map(|field| field.value.as_str())
    }

    /// The first value of `label`.
    pub fn get<'a>(&'a self, label: &'a str) -> Option<&'a str> {
        self.all(label).next()
    }

    pub fn encode(&self) -> Vec<u8> {
        frames::encode(self.iter().flat_map(|field| [&field.label, &field.value]))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Self::default();
        for [label, value] in frames::texts(bytes)?.as_chunks().0 {
            fields.add(*label, value);
        }
        Some(fields)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(self.encode())
    }

    /// What differs from `old`, in words. It is empty exactly when the two give the same key.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        let mut compared = HashSet::new();
        for Field { label, .. } in self.iter().chain(old.iter()) {
            if compared.insert(label) {
                let before: Vec<_> = old.all(label).collect();
                let now: Vec<_> = self.all(label).collect();
                changes.extend(describe_change(label, &before, &now));
            }
        }
        if changes.is_empty() && self != old {
            changes.push("the order of the settings changed".into());
        }
        changes
    }
}

/// How the values of one label have changed.
fn describe_change(label: &str, before: &[&str], now: &[&str]) -> Vec<String> {
    let gone: Vec<_> = before.iter().filter(|value| !now.contains(value)).collect();
    let new: Vec<_> = now.iter().filter(|value| !before.contains(value)).collect();
    // A digest's digits tell a reader nothing.
    let are_digests = gone
        .iter()
        .chain(&new)
        .any(|value| value.parse::<Digest>().is_ok());
    let change = match (gone.as_slice(), new.as_slice()) {
        ([], []) if before == now => return Vec::new(),
        ([], []) => format!("the order or number of `{label}` values changed"),
        ([], _) if are_digests => format!("{label} was added"),
        (_, []) if are_digests => format!("{label} was removed"),
        _ if are_digests => format!("{label} changed"),
        ([gone], [new]) => format!("{label} changed from `{gone}` to `{new}`"),
        _ => {
            let removed = gone
                .iter()
                .map(|value| format!("{label} `{value}` was removed"));
            let added = new
                .iter()
                .map(|value| format!("{label} `{value}` was added"));
            return removed.chain(added).collect();
        }
    };
    vec![change]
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
            let old = random();
            let new = random();
            let is_explained = !new.changes_since(&old).is_empty();
            assert_eq!(
                is_explained,
                old.digest() != new.digest(),
                "{old:?} {new:?}"
            );
            assert_eq!(Fields::decode(&new.encode()), Some(new));
        }
    }

    #[test]
    fn each_kind_of_change_has_its_words() {
        let digest = Digest::of("").to_string();
        let cases: [(&[&str], &[&str], &str); 4] = [
            (&["A=1"], &["A=2"], "define changed from `A=1` to `A=2`"),
            (&["A"], &["A", "B"], "define `B` was added"),
            (
                &["A", "B"],
                &["B", "A"],
                "the order or number of `define` values changed",
            ),
            (&["absent"], &[&digest], "define changed"),
        ];
        for (before, now, words) in cases {
            assert_eq!(describe_change("define", before, now), [words]);
        }
    }
}
