//! `bump-cache-version`.

use crate::Result;
use crate::shell::{cargo, read, root};
use cukiln_build::tool::{Part, bump_version, format_sample};
use std::{fs, path::Path};

pub fn run(arguments: &[&str]) -> Result {
    let (part, package) = match *arguments {
        [] => ("major", None),
        ["--package" | "-p", name] => ("major", Some(name)),
        [part] => (part, None),
        [part, "--package" | "-p", name] | ["--package" | "-p", name, part] => (part, Some(name)),
        _ => {
            return Err(
                "usage: cargo xtask bump-cache-version [major|minor|patch] [--package NAME]".into(),
            );
        }
    };
    let part: Part = part.parse()?;
    if let Some(name) = package {
        // `cargo tree` prints `name version (folder)`.
        let line = read(cargo("tree --depth 0 --package").arg(name))?;
        let folder = line
            .split_once(" (")
            .and_then(|(_, rest)| rest.lines().next()?.strip_suffix(')'))
            .ok_or("not a package of this workspace")?;
        let (old, new) = bump_version(&Path::new(folder).join("kernels.toml"), part)?;
        println!("{name}: {old} -> {new}");
        return Ok(());
    }
    let file = root().join("runtime/stamp/CACHE_VERSION");
    let old = fs::read_to_string(&file)?.parse()?;
    let new = part.bump(old);
    fs::write(file, format!("{new}\n"))?;
    fs::write(
        root().join("tests/fixtures/format-pin.txt"),
        format_sample(new),
    )?;
    println!("CACHE_VERSION: {old} -> {new}");
    if let Part::Major = part {
        println!(
            "Bundles of {old} are now refused, so this can only be released with a tested migration for them."
        );
    }
    Ok(())
}
