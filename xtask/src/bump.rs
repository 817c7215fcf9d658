//! `bump-cache-version`.

use crate::Result;
use crate::shell::{cargo, read, root, target, toolchain};
use cukiln_build::tool::{Features, Part, Request, bump_version};
use cukiln_stamp::Version;
use std::{fs, path::Path};

const USAGE: &str = "usage: cargo xtask bump-cache-version [major|minor|patch] [--package NAME]";

pub fn run(arguments: &[&str]) -> Result {
    match *arguments {
        [] => bump_cache_version(Part::Major),
        [part] => bump_cache_version(part.parse()?),
        ["--package" | "-p", name] => bump_package(name, Part::Major),
        [part, "--package" | "-p", name] | ["--package" | "-p", name, part] => {
            bump_package(name, part.parse()?)
        }
        _ => Err(USAGE.into()),
    }
}

/// Bumps the version of a package's own kernel set.
fn bump_package(name: &str, part: Part) -> Result {
    // `cargo tree` prints `name version (folder)`.
    let line = read(cargo("tree --depth 0 --package").arg(name))?;
    let folder = line
        .split_once(" (")
        .and_then(|(_, rest)| rest.lines().next()?.strip_suffix(')'))
        .ok_or("not a package of this workspace")?;
    let (old, new) = bump_version(&Path::new(folder).join("kernels.toml"), part)?;
    println!("{name}: {old} -> {new}");
    Ok(())
}

fn bump_cache_version(part: Part) -> Result {
    let file = root().join("runtime/stamp/CACHE_VERSION");
    let old = fs::read_to_string(&file)?.parse()?;
    let new = part.bump(old);
    // The build comes first, so that its failure changes nothing.
    let pin = build_pin(new)?;
    fs::write(file, format!("{new}\n"))?;
    fs::write(root().join("tests/fixtures/format-pin.txt"), pin)?;
    println!("CACHE_VERSION: {old} -> {new}");
    if let Part::Major = part {
        println!(
            "Bundles of {old} are now refused, so this can only be released with a tested migration for them."
        );
    }
    Ok(())
}

/// Builds the sample set, and gives its layout as that of `version`.
fn build_pin(version: Version) -> Result<String> {
    toolchain()?;
    let request = Request {
        config: root().join("tests/fixtures/format/kernels.toml"),
        jobs: None,
        features: Features::All,
        target: None,
        verify: false,
        through_cargo: false,
        profile: "release".into(),
        on_event: &|_| (),
    };
    let out = target().join(format!("format-sample-{}", std::process::id()));
    request.build(&out)?;
    let pin = xtask::format_sample(&out, version)?;
    fs::remove_dir_all(&out)?;
    Ok(pin)
}
