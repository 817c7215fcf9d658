//! What a command needs from Cargo.toml to build as Cargo would.

use cukiln_stamp::manifest::array;
use cukiln_stamp::text::parse_toml;
use std::{fs, path::Path};
use toml::de::DeValue;

/// The name of the package whose Cargo.toml is in `dir`.
pub(crate) fn name(dir: &Path) -> Option<String> {
    let text = fs::read_to_string(dir.join("Cargo.toml")).ok()?;
    Some(
        parse_toml(&text)
            .ok()?
            .get("package")?
            .get_ref()
            .get("name")?
            .get_ref()
            .as_str()?
            .into(),
    )
}

/// Adds the features that those in `enabled` turn on, in the package in `dir`.
pub(crate) fn add_implied_features(dir: &Path, enabled: &mut Vec<String>) -> Option<()> {
    let text = fs::read_to_string(dir.join("Cargo.toml")).ok()?;
    let manifest = parse_toml(&text).ok()?;
    let (features, mut next) = (manifest.get("features")?.get_ref().as_table()?, 0);
    while let Some(feature) = enabled.get(next).cloned() {
        // `name/feature` also turns on an optional dependency's own feature.
        for implied in array(features, &feature, DeValue::as_str)
            .ok()?
            .into_iter()
            .filter_map(|item| item.split('/').next())
        {
            if !enabled.iter().any(|known| known == implied) {
                enabled.push(implied.into());
            }
        }
        next += 1;
    }
    Some(())
}

/// Every feature that the package in `dir` could have: those that it declares, and its dependencies' names.
pub(crate) fn possible_features(dir: &Path) -> Option<Vec<String>> {
    let text = fs::read_to_string(dir.join("Cargo.toml")).ok()?;
    let manifest = parse_toml(&text)
        .ok()
        .filter(|manifest| manifest.get("package").is_some())?;
    let targets = manifest
        .get("target")
        .and_then(|targets| targets.get_ref().as_table());
    let targets = targets
        .into_iter()
        .flatten()
        .filter_map(|(_, target)| target.get_ref().as_table());
    let lists = [&manifest].into_iter().chain(targets).flat_map(|table| {
        ["features", "dependencies", "build-dependencies"]
            .map(|key| table.get(key)?.get_ref().as_table())
    });
    Some(
        lists
            .flatten()
            .flatten()
            .map(|(name, _)| name.get_ref().to_string())
            .chain(["default".into()])
            .collect(),
    )
}
