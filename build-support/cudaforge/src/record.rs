//! A record of what objects were built from, for a script that runs a compiler by itself. The builder doesn't use it.

use crate::Result;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

const FILE: &str = ".cudaforge-stand-in-record";

/// For each object, a hash of its source and its settings.
#[derive(Debug, Clone, Default)]
pub struct BuildCache {
    objects: BTreeMap<PathBuf, u64>,
}

fn hash(source: &Path, settings: [&str; 3]) -> std::io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    (source, std::fs::read(source)?, settings).hash(&mut hasher);
    Ok(hasher.finish())
}

impl BuildCache {
    /// The record in `build_dir`, or an empty one.
    pub fn load(build_dir: &Path) -> Self {
        let text = std::fs::read_to_string(build_dir.join(FILE)).unwrap_or_default();
        let entry = |line: &str| {
            line.split_once(' ')
                .and_then(|(hash, object)| Some((object.into(), hash.parse().ok()?)))
        };
        Self {
            objects: text.lines().filter_map(entry).collect(),
        }
    }

    /// Writes it to `build_dir`.
    pub fn save(&self, build_dir: &Path) -> Result<()> {
        let lines = self
            .objects
            .iter()
            .map(|(object, hash)| format!("{hash} {}\n", object.display()));
        Ok(std::fs::write(
            build_dir.join(FILE),
            lines.collect::<String>(),
        )?)
    }

    /// Whether the object is missing, or was recorded for another source or other settings.
    pub fn needs_rebuild(
        &self,
        source_path: &Path,
        object_path: &Path,
        gpu_arch: &str,
        args_hash: &str,
        watch_hash: &str,
    ) -> bool {
        let current = hash(source_path, [gpu_arch, args_hash, watch_hash]).ok();
        !object_path.exists()
            || current.is_none()
            || self.objects.get(object_path) != current.as_ref()
    }

    /// Records that the object has been built.
    pub fn update(
        &mut self,
        source_path: &Path,
        object_path: &Path,
        gpu_arch: &str,
        args_hash: &str,
        watch_hash: &str,
    ) -> Result<()> {
        self.objects.insert(
            object_path.into(),
            hash(source_path, [gpu_arch, args_hash, watch_hash])?,
        );
        Ok(())
    }

    /// Forgets the objects that are gone.
    pub fn cleanup(&mut self) {
        self.objects.retain(|object, _| object.exists());
    }
}
