//! What a command needs from Cargo.toml to build as Cargo would.

use cukiln_stamp::files::read_text_limited;
use cukiln_stamp::text::parse_toml;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml::de::{DeTable, DeValue};

const MAX_SIZE: u64 = 4 << 20;

/// The Cargo package that a kernel set belongs to.
pub(crate) struct Package {
    /// The folder of its Cargo.toml.
    pub dir: PathBuf,
    pub name: String,
    /// Each feature, with those that it turns on. A dependency may be optional, so its name counts.
    features: BTreeMap<String, Vec<String>>,
}

fn table<'a, 'i>(parent: &'a DeTable<'i>, key: &str) -> Option<&'a DeTable<'i>> {
    parent.get(key)?.get_ref().as_table()
}

impl Package {
    /// The package whose Cargo.toml is in `dir`. A file that can't be read is Cargo's to report.
    pub fn read(dir: &Path) -> Option<Self> {
        let text = read_text_limited(&dir.join("Cargo.toml"), MAX_SIZE).ok()?;
        let manifest = parse_toml(&text).ok()?;
        let name = table(&manifest, "package")?
            .get("name")?
            .get_ref()
            .as_str()?;
        Some(Self {
            dir: dir.into(),
            name: name.into(),
            features: features(&manifest),
        })
    }

    /// The nearest package at or above `dir`: the one whose build script would read a file there.
    pub fn around(dir: &Path) -> Option<Self> {
        Self::read(
            dir.ancestors()
                .find(|dir| dir.join("Cargo.toml").exists())?,
        )
    }

    /// The top of the workspace that it lies in, if that is a folder above it.
    pub fn workspace_above(&self) -> Option<PathBuf> {
        let is_top = |dir: &&Path| {
            let text = read_text_limited(&dir.join("Cargo.toml"), MAX_SIZE).unwrap_or_default();
            parse_toml(&text).is_ok_and(|manifest| table(&manifest, "workspace").is_some())
        };
        let own = self.dir.canonicalize().ok()?;
        let top = own.ancestors().find(is_top)?;
        (top != own).then(|| top.into())
    }

    /// Whether it came from a registry, so that whoever builds it doesn't edit it.
    pub fn is_published(&self) -> bool {
        self.dir.join("Cargo.toml.orig").exists()
    }

    pub fn feature_names(&self) -> impl Iterator<Item = &str> {
        self.features.keys().map(String::as_str)
    }

    /// Adds the features that those in `enabled` turn on.
    pub fn add_implied_features(&self, enabled: &mut Vec<String>) {
        let mut next = 0;
        while next < enabled.len() {
            for implied in self.features.get(&enabled[next]).into_iter().flatten() {
                if !enabled.contains(implied) {
                    enabled.push(implied.clone());
                }
            }
            next += 1;
        }
    }
}

fn features(manifest: &DeTable<'_>) -> BTreeMap<String, Vec<String>> {
    let mut features = BTreeMap::from([("default".to_owned(), Vec::new())]);
    let targets = table(manifest, "target").into_iter().flatten();
    let targets = targets.filter_map(|(_, target)| target.get_ref().as_table());
    for section in [manifest].into_iter().chain(targets) {
        for kind in ["dependencies", "build-dependencies"] {
            for (name, _) in table(section, kind).into_iter().flatten() {
                features.insert(name.get_ref().to_string(), Vec::new());
            }
        }
    }
    for (name, list) in table(manifest, "features").into_iter().flatten() {
        let items = list.get_ref().as_array().into_iter().flatten();
        let items = items.filter_map(|item| DeValue::as_str(item.get_ref()));
        // `name/feature` also turns on an optional dependency's own feature.
        let implied = items
            .filter_map(|item| item.split('/').next())
            .map(String::from);
        features.insert(name.get_ref().to_string(), implied.collect());
    }
    features
}
