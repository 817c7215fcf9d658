//! `publish`: checks the packaged crates as a downstream crate would meet them, and uploads them.

use crate::Result;
use crate::shell::{self, cargo, read, run, target};
use std::path::Path;
use std::{fs, process::Command};

const PACKAGES: [&str; 4] = ["cukiln-stamp", "cukiln", "cukiln-build", "cargo-cukiln"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn check_and_upload() -> Result {
    check()?;
    run(&mut for_packages("publish"))
}

fn for_packages(arguments: &str) -> Command {
    let mut command = cargo(arguments);
    command.args(PACKAGES.map(|name| format!("--package={name}")));
    command
}

/// Packages a new kernel crate against the packaged crates, and builds that with a toolkit and as docs.rs would.
pub fn check() -> Result {
    shell::toolchain()?;
    // Outside the checkout, so that Cargo finds nothing of ours by itself.
    let work = std::env::temp_dir().join(format!("cukiln-publish-{}", std::process::id()));
    fs::create_dir(&work)?;
    let checked = write_registry(&work).and_then(|()| check_downstream(&work));
    fs::remove_dir_all(work)?;
    checked.inspect(|()| println!("The packaged crates build a packaged kernel crate."))
}

/// Makes `work/registry` stand for crates.io, with our packages and their dependencies in it.
fn write_registry(work: &Path) -> Result {
    let registry = work.join("registry");
    run(&mut for_packages(
        "package --quiet --allow-dirty --no-verify",
    ))?;
    read(cargo("vendor --locked --respect-source-config").arg(&registry))?;
    for name in PACKAGES {
        let package = format!("{name}-{VERSION}");
        let file = target().join(format!("package/{package}.crate"));
        run(Command::new("tar")
            .arg("-xzf")
            .arg(file)
            .current_dir(&registry))?;
        fs::write(
            registry.join(package).join(".cargo-checksum.json"),
            r#"{"files": {}, "package": null}"#,
        )?;
    }
    fs::create_dir(work.join(".cargo"))?;
    let config = "[source.crates-io]\nreplace-with = 'packaged'\n[source.packaged]\ndirectory = 'registry'\n";
    Ok(fs::write(work.join(".cargo/config.toml"), config)?)
}

fn check_downstream(work: &Path) -> Result {
    let app = work.join("app");
    let cukiln = |arguments: &str, dir: &Path| {
        run(Command::new(target().join("debug/cargo-cukiln"))
            .args(arguments.split(' '))
            .current_dir(dir))
    };
    let cargo_in = |arguments: &str, dir: &Path| {
        let mut command = cargo(arguments);
        command
            .current_dir(dir)
            .env("CARGO_TARGET_DIR", work.join("target"));
        command
    };
    run(&mut cargo("build --quiet --package cargo-cukiln"))?;
    cukiln("init app", work)?;
    let manifest = format!(
        "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2024'\ndescription = 'A trial'\nlicense = 'MIT'\n\
         [dependencies]\ncukiln = '{VERSION}'\n[build-dependencies]\ncukiln-build = '{VERSION}'\n"
    );
    fs::write(app.join("Cargo.toml"), manifest)?;
    cukiln("interface", &app)?;
    run(&mut cargo_in(
        "package --quiet --allow-dirty --registry crates-io --no-verify",
        &app,
    ))?;
    run(Command::new("tar")
        .args(["-xzf", "target/package/app-1.0.0.crate"])
        .current_dir(work))?;
    let packaged = work.join("app-1.0.0");
    run(&mut cargo_in("run --quiet", &packaged))?;
    run(cargo_in("doc --quiet --no-deps", &packaged).env("DOCS_RS", "1"))
}
