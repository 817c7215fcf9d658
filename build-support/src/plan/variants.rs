//! Expands `variants` into every combination.

use super::names::is_identifier;
use crate::config::Entry;
use crate::{Error, Result};

/// The most variants of one module.
const MAX_VARIANTS: usize = 256;
/// The most combinations before `exclude_variants`.
const MAX_COMBINATIONS: usize = 1 << 16;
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

pub(super) fn expand(entry: &Entry) -> Result<Vec<Variant>> {
    let mut axes: Vec<_> = entry.variants.iter().collect();
    axes.sort_by_key(|(key, _)| &key.text);
    let mut variants = vec![Variant::default()];
    let too_many = |count: usize, limit: usize| {
        let what = format!("`variants` makes {count} combinations, and the limit is {limit}");
        Error::config(
            &entry.variants[0].0.place,
            what,
            "list fewer values, or leave some out with `exclude_variants`",
        )
    };
    for (index, (key, values)) in axes.iter().enumerate() {
        let wrong = |what: String, help| Err(Error::config(&key.place, what, help));
        if !is_identifier(&key.text)
            || index > 0 && axes[index - 1].0.text == key.text
            || values.is_empty()
        {
            return wrong(
                format!("`{}` can't be a variant's key", key.text),
                "give each macro once, with at least one value",
            );
        }
        if variants.len() * values.len() > MAX_COMBINATIONS {
            return Err(too_many(variants.len() * values.len(), MAX_VARIANTS));
        }
        let mut seen = std::collections::HashSet::new();
        let plain = |value: &str| {
            !value.is_empty()
                && value
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"_.+-".contains(&b))
        };
        if let Some(value) = values
            .iter()
            .find(|value| !plain(value) || !seen.insert(value.to_ascii_lowercase()))
        {
            let help = "values become file names: give each once, in letters, digits, `_`, `.`, `+` and `-`";
            return wrong(
                format!("`{value}` can't be a value of `{}`", key.text),
                help,
            );
        }
        let extend = |variant: &Variant, value: &String| {
            Variant([&variant.0[..], &[(key.text.clone(), value.clone())]].concat())
        };
        variants = variants
            .iter()
            .flat_map(|variant| values.iter().map(|value| extend(variant, value)))
            .collect();
    }
    for rule in &entry.exclude_variants {
        let listed = |pair: &str| {
            axes.iter().any(|(key, values)| {
                values
                    .iter()
                    .any(|value| pair == format!("{}={value}", key.text))
            })
        };
        if let Some(pair) = rule.iter().find(|pair| !listed(&pair.text)) {
            return Err(Error::config(
                &pair.place,
                format!("no variant has `{}`", pair.text),
                "use the keys and values of `variants`",
            ));
        }
        variants.retain(|variant| {
            !rule
                .iter()
                .all(|pair| variant.defines().any(|define| define == pair.text))
        });
    }
    match variants.len() {
        0 => Err(Error::config(
            &entry.place,
            "`exclude_variants` leaves no variant",
            "exclude fewer",
        )),
        count if count > MAX_VARIANTS => Err(too_many(count, MAX_VARIANTS)),
        _ if variants
            .iter()
            .any(|variant| variant.name().len() > MAX_NAME_LENGTH) =>
        {
            Err(Error::config(
                &entry.place,
                format!("a variant's name is over {MAX_NAME_LENGTH} characters"),
                "shorten the macros' names",
            ))
        }
        _ => Ok(variants),
    }
}
