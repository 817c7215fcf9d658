//! Expands `variants` into every combination.

use crate::base::names::is_identifier;
use crate::config::{Axis, Entry, Spanned};
use crate::{Error, Result};
use std::collections::HashSet;

/// The most variants of one module.
const MAX_VARIANTS: usize = 256;
/// The most combinations before `exclude_variants`, and the most times that one is held against a rule.
const MAX_COMBINATIONS: usize = 1 << 16;
const MAX_COMPARISONS: usize = 1 << 26;
const MAX_NAME_LENGTH: usize = 100;

/// Macros and their values, sorted by macro. It is empty for a module without variants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Variant(pub Vec<(String, String)>);

impl Variant {
    pub fn defines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, value)| format!("{key}={value}"))
    }

    /// `TILE=8-UNROLL=1`.
    pub fn name(&self) -> String {
        self.defines().collect::<Vec<_>>().join("-")
    }

    /// `matmul-TILE=8-UNROLL=1`.
    pub fn of(&self, module: &str) -> String {
        if self.0.is_empty() {
            module.into()
        } else {
            format!("{module}-{}", self.name())
        }
    }
}

/// One value of one axis, by their indices.
#[derive(Clone, Copy)]
struct Choice {
    axis: usize,
    value: usize,
}

pub(super) fn expand(entry: &Entry) -> Result<Vec<Variant>> {
    let mut axes: Vec<_> = entry.variants.iter().collect();
    axes.sort_by_key(|axis| &axis.key.text);
    check_axes(&axes)?;
    let too_long = || {
        Error::config(
            &entry.place,
            format!("a variant's name is over {MAX_NAME_LENGTH} characters"),
            "shorten the macros' names",
        )
    };
    // Each axis adds at least `A=1` to the name.
    if axes.len() * 3 > MAX_NAME_LENGTH {
        return Err(too_long());
    }
    let too_many = |count: usize| {
        let cause =
            format!("`variants` makes {count} combinations, and the limit is {MAX_VARIANTS}");
        Error::config(
            &axes[0].key.place,
            cause,
            "list fewer values, or leave some out with `exclude_variants`",
        )
    };
    let count = axes.iter().fold(1usize, |count, axis| {
        count.saturating_mul(axis.values.len())
    });
    if count > MAX_COMBINATIONS || count * entry.exclude_variants.len() > MAX_COMPARISONS {
        return Err(too_many(count));
    }
    let rules = entry
        .exclude_variants
        .iter()
        .map(|rule| rule.iter().map(|pair| choice(&axes, pair)).collect());
    let rules: Vec<Vec<Choice>> = rules.collect::<Result<_>>()?;
    let is_excluded = |values: &Vec<usize>| {
        rules.iter().any(|rule| {
            rule.iter()
                .all(|choice| values[choice.axis] == choice.value)
        })
    };
    let kept: Vec<_> = (0..count)
        .map(|number| combination(&axes, number))
        .filter(|values| !is_excluded(values))
        .collect();
    if kept.is_empty() {
        return Err(Error::config(
            &entry.place,
            "`exclude_variants` leaves no variant",
            "exclude fewer",
        ));
    }
    if kept.len() > MAX_VARIANTS {
        return Err(too_many(kept.len()));
    }
    let mut variants = Vec::new();
    for values in kept {
        let pairs = axes
            .iter()
            .zip(values)
            .map(|(axis, value)| (axis.key.text.clone(), axis.values[value].clone()));
        let variant = Variant(pairs.collect());
        if variant.name().len() > MAX_NAME_LENGTH {
            return Err(too_long());
        }
        variants.push(variant);
    }
    Ok(variants)
}

/// The index of each axis's value in the combination `number`. The last axis changes fastest.
fn combination(axes: &[&Axis], mut number: usize) -> Vec<usize> {
    let mut values = vec![0; axes.len()];
    for (value, axis) in values.iter_mut().zip(axes).rev() {
        *value = number % axis.values.len();
        number /= axis.values.len();
    }
    values
}

/// What `KEY=VALUE` stands for.
fn choice(axes: &[&Axis], pair: &Spanned) -> Result<Choice> {
    let find = |(key, value): (&str, &str)| {
        let axis = axes.iter().position(|axis| axis.key.text == key)?;
        Some(Choice {
            axis,
            value: axes[axis].values.iter().position(|known| known == value)?,
        })
    };
    let unknown = || {
        Error::config(
            &pair.place,
            format!("no variant has `{}`", pair.text),
            "use the keys and values of `variants`",
        )
    };
    pair.text.split_once('=').and_then(find).ok_or_else(unknown)
}

fn check_axes(axes: &[&Axis]) -> Result<()> {
    let mut keys = HashSet::new();
    for Axis { key, values } in axes {
        if !is_identifier(&key.text) || !keys.insert(&key.text) || values.is_empty() {
            let cause = format!("`{}` can't be a variant's key", key.text);
            return Err(Error::config(
                &key.place,
                cause,
                "give each macro once, with at least one value",
            ));
        }
        let mut seen = HashSet::new();
        for value in values {
            let is_plain = value
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_.+-".contains(&b));
            if value.is_empty() || !is_plain || !seen.insert(value.to_ascii_lowercase()) {
                let help = "values become file names: give each once, in letters, digits, `_`, `.`, `+` and `-`";
                return Err(Error::config(
                    &key.place,
                    format!("`{value}` can't be a value of `{}`", key.text),
                    help,
                ));
            }
        }
    }
    Ok(())
}
