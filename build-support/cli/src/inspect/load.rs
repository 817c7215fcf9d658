//! Finds the artifacts in whatever `inspect` is given.

use crate::Result;
use cukiln_stamp::manifest::{self, Manifest};
use cukiln_stamp::text::list;
use cukiln_stamp::{Policy, Stamp, Target, check, files, image, packed, stamp};
use std::path::{Path, PathBuf};

/// One file, or a part of a program.
pub struct Loaded {
    pub file: String,
    /// The module with its variant, or the library.
    pub entry: String,
    /// A library that cukiln didn't build has none.
    pub stamp: Option<Stamp>,
    pub bytes: Vec<u8>,
    /// The lines of its typed interface, if a manifest came with it.
    pub interface: Vec<String>,
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    files::read_limited(path, limit).map_err(|error| {
        let help = "name a bundle's folder, or one of its files";
        format!("cannot read `{}`: {error}\n  help: {help}", path.display()).into()
    })
}

/// `dir`, or the one bundle that `cargo cukiln package` wrote below it.
pub fn locate(dir: &Path) -> Result<PathBuf> {
    if files::is_bundle(dir) {
        return Ok(dir.into());
    }
    let mut found = files::bundles_below(dir);
    if found.len() > 1 {
        let found = list(found.iter().map(|dir| dir.display()));
        let dir = dir.display();
        return Err(
            format!("`{dir}` holds several bundles: {found}\n  help: name one of them").into(),
        );
    }
    Ok(found.pop().unwrap_or_else(|| dir.into()))
}

pub fn read_manifest(dir: &Path) -> Result<Manifest> {
    let path = dir.join(manifest::FILE);
    let bytes = read(&path, manifest::MAX_SIZE)?;
    Ok(Manifest::parse(&path.display().to_string(), &bytes)?)
}

fn entry_name(name: &str, variant: &str) -> String {
    if variant.is_empty() {
        name.into()
    } else {
        format!("{name}-{variant}")
    }
}

/// The file at `path`, which `manifest` may list.
fn from_file(path: &Path, manifest: Option<&Manifest>) -> Result<Vec<Loaded>> {
    let file = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let bytes = packed::unpack(&file, read(path, manifest::MAX_ARTIFACT_SIZE)?)?;
    let listed = manifest.and_then(|manifest| {
        manifest
            .artifacts
            .iter()
            .find(|artifact| artifact.file == file)
    });
    let stamp = match listed.filter(|listed| matches!(listed.stamp.target, Target::Static(_))) {
        // Only the manifest has a static library's stamp.
        Some(listed) => check(&file, &bytes, &listed.stamp, Policy::Exact)?,
        None => match Stamp::read(&bytes) {
            Ok(stamp) => stamp,
            Err(why) => {
                return from_program(file.clone(), bytes.clone(), why.refusal(&file, bytes.len()));
            }
        },
    };
    let is_own = |entry: &str| match entry.split_once(' ') {
        Some(("library", name)) => {
            listed.is_some_and(|listed| listed.is_library())
                && (name == stamp.name || name.starts_with(&format!("{}.", stamp.name)))
        }
        Some((_, name)) => listed.is_some_and(|listed| !listed.is_library()) && name == stamp.name,
        None => false,
    };
    let recipe =
        manifest.and_then(|manifest| manifest.recipes.iter().find(|recipe| is_own(&recipe.entry)));
    Ok(vec![Loaded {
        entry: entry_name(&stamp.name, listed.map_or("", |listed| &listed.variant)),
        interface: recipe
            .map(|recipe| recipe.interface.clone())
            .unwrap_or_default(),
        file,
        stamp: Some(stamp),
        bytes,
    }])
}

/// The artifacts that a program or another project's library holds. `refusal` is why it is no artifact itself.
fn from_program(file: String, bytes: Vec<u8>, refusal: cukiln::Refusal) -> Result<Vec<Loaded>> {
    let mut found = Vec::new();
    let mut rest = bytes.clone();
    for embedded in cukiln_stamp::embedded::in_program(&bytes) {
        // What is left is then the program's own device code.
        rest[embedded.range].fill(0);
        found.push(Loaded {
            file: embedded.file,
            entry: embedded.entry,
            stamp: Some(embedded.stamp),
            bytes: embedded.bytes,
            interface: Vec::new(),
        });
    }
    let is_damaged_artifact = found.is_empty()
        && refusal.reason != cukiln::Reason::Unstamped
        && stamp::expected_by(&bytes).is_none();
    let is_image = bytes.starts_with(b"//") || cukiln_stamp::elf::machine(&bytes) == Some(190);
    if !is_damaged_artifact && !is_image && !image::images_in(&rest).is_empty() {
        found.push(Loaded {
            entry: file.clone(),
            file: file.clone(),
            stamp: None,
            bytes: rest,
            interface: Vec::new(),
        });
    }
    match stamp::expected_by(&bytes) {
        _ if !found.is_empty() => Ok(found),
        Some(origin) => {
            let what = format!(
                "`{file}` is a program or library that uses the kernel set {} {}, without embedding it",
                origin.set, origin.version
            );
            Err(format!("{what}\n  help: inspect the bundle that it opens").into())
        }
        None => Err(refusal.into()),
    }
}

fn from_bundle(dir: &Path) -> Result<Vec<Loaded>> {
    let manifest = read_manifest(dir)?;
    let mut all = Vec::new();
    for artifact in &manifest.artifacts {
        all.extend(from_file(&dir.join(&artifact.file), Some(&manifest))?);
    }
    Ok(all)
}

pub fn load(path: &Path) -> Result<Vec<Loaded>> {
    match path.parent() {
        Some(dir) if path.ends_with(manifest::FILE) => from_bundle(dir),
        _ if path.is_dir() => from_bundle(&locate(path)?),
        dir => from_file(path, dir.and_then(|dir| read_manifest(dir).ok()).as_ref()),
    }
}
