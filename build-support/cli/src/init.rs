//! `init`: sets a crate up, and overwrites nothing of its author's.

use crate::Result;
use std::path::{Path, PathBuf};
use std::{fs, process::ExitCode};
use toml_edit::{DocumentMut, InlineTable, Item, Table, Value, value};

const BUILD_SCRIPT: &str = "fn main() {\n    cukiln_build::build();\n}\n";

/// Where a crate gets cukiln from.
enum Source {
    Registry,
    Git { url: String, rev: Option<String> },
    Checkout(PathBuf),
}

impl Source {
    /// Where this command came from, so that the crate gets the libraries that match it.
    fn own() -> Self {
        let installed = || {
            // `cargo install` lists each program's source beside its `bin` folder.
            let list = fs::read_to_string(
                std::env::current_exe()
                    .ok()?
                    .parent()?
                    .with_file_name(".crates.toml"),
            )
            .ok()?;
            let line = list
                .lines()
                .find(|line| line.starts_with("\"cargo-cukiln "))?;
            let (url, rev) = line
                .split_once("(git+")?
                .1
                .split_once(')')?
                .0
                .split_once('#')?;
            Some(Self::Git {
                url: url.split('?').next()?.into(),
                rev: Some(rev.into()),
            })
        };
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"))
            .ancestors()
            .nth(2)
            .filter(|root| root.join("runtime/stamp/CACHE_VERSION").is_file());
        installed()
            .or_else(|| checkout.map(|root| Self::Checkout(root.into())))
            .unwrap_or(Self::Registry)
    }

    fn dependency(&self, folder: &str) -> Item {
        let pairs = match self {
            Self::Registry => return value(env!("CARGO_PKG_VERSION")),
            Self::Git { url, rev } => vec![("git", Some(url.clone())), ("rev", rev.clone())],
            Self::Checkout(root) => vec![("path", Some(root.join(folder).display().to_string()))],
        };
        value(
            pairs
                .into_iter()
                .filter_map(|(key, text)| Some((key, Value::from(text?))))
                .collect::<InlineTable>(),
        )
    }
}

fn new_manifest(dir: &Path) -> Result<String> {
    let folder = std::path::absolute(dir)?
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let name: String = folder
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '_' {
                c
            } else {
                '-'
            }
        })
        .collect();
    let name = if name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name
    } else {
        format!("kernels-{name}")
    };
    Ok(format!(
        "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n"
    ))
}

/// The text of a file, or `None` if there is none.
fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text.map_err(|error| {
            format!("cannot read `{}`: {error}", path.display())
        })?)),
    }
}

/// The manifest of the workspace that Cargo will take a new crate in `dir` to be part of.
fn workspace_around(dir: &Path) -> Option<PathBuf> {
    let is_workspace = |text: String| {
        text.parse::<DocumentMut>()
            .is_ok_and(|manifest| manifest.contains_key("workspace"))
    };
    // The folder may not exist yet, and its path may go up before it goes down.
    let above = std::path::absolute(dir)
        .ok()?
        .ancestors()
        .find_map(|dir| dir.canonicalize().ok())?;
    above
        .ancestors()
        .map(|dir| dir.join("Cargo.toml"))
        .find(|file| fs::read_to_string(file).is_ok_and(is_workspace))
}

pub fn run(dir: &Path, git: Option<String>, checkout: Option<PathBuf>) -> Result {
    let source = match (git, checkout) {
        (Some(url), _) => Source::Git { url, rev: None },
        (_, Some(root)) => Source::Checkout(std::path::absolute(root)?),
        _ => Source::own(),
    };
    if let Some(taken) = ["kernels.toml", "cuda/axpy.cu"]
        .into_iter()
        .find(|file| dir.join(file).exists())
    {
        return Err(format!(
            "`{}` already exists, so nothing was changed\n  help: edit it, or move it away",
            dir.join(taken).display()
        )
        .into());
    }
    let manifest = read(&dir.join("Cargo.toml"))?;
    let workspace = manifest.is_none().then(|| workspace_around(dir)).flatten();
    let manifest = manifest.map_or_else(|| new_manifest(dir), Ok)?;
    let mut manifest: DocumentMut = manifest
        .parse()
        .map_err(|error| format!("cannot read Cargo.toml: {error}"))?;
    if !manifest.contains_key("package") {
        return Err(
            "this Cargo.toml has no [package]\n  help: run `cargo cukiln init` in one of the workspace's crates".into(),
        );
    }
    for (section, name, folder) in [
        ("dependencies", "cukiln", "runtime"),
        ("build-dependencies", "cukiln-build", "build-support"),
    ] {
        let table = manifest
            .entry(section)
            .or_insert(Item::Table(Table::new()))
            .as_table_like_mut();
        table
            .ok_or_else(|| format!("`{section}` in Cargo.toml is not a table"))?
            .entry(name)
            .or_insert(source.dependency(folder));
    }
    let hello = |text: &str| {
        text.split_whitespace().collect::<String>() == "fnmain(){println!(\"Hello,world!\");}"
    };
    let main_is_free = read(&dir.join("src/main.rs"))?
        .map_or(!dir.join("src/lib.rs").exists(), |text| hello(&text));
    let (program, command) = if main_is_free {
        ("src/main.rs", "cargo run")
    } else {
        ("examples/axpy.rs", "cargo run --example axpy")
    };
    let (own_script, manifest) = (read(&dir.join("build.rs"))?, manifest.to_string());
    let files = [
        ("Cargo.toml", Some(manifest.as_str())),
        ("build.rs", own_script.is_none().then_some(BUILD_SCRIPT)),
        ("cuda/axpy.cu", Some(include_str!("../template/axpy.cu"))),
        (
            program,
            (main_is_free || !dir.join(program).exists())
                .then_some(include_str!("../template/program.rs")),
        ),
        (
            "kernels.toml",
            Some(include_str!("../template/kernels.toml")),
        ),
    ];
    for (path, text) in files
        .into_iter()
        .filter_map(|(file, text)| Some((dir.join(file), text?)))
    {
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text));
        written.map_err(|error| format!("cannot write `{}`: {error}", path.display()))?;
        say!("wrote {}", path.display());
    }
    if own_script.is_some_and(|text| !text.contains("cukiln_build")) {
        say!("build.rs is yours, so it was left alone: add `cukiln_build::build();` to its `main`");
    }
    if let Some(file) = workspace {
        say!(
            "the crate is inside a workspace: make sure that `members` in {} covers it",
            file.display()
        );
    }
    say!("next: `{command}`, after `cargo cukiln toolchain install` if there is no CUDA toolkit");
    Ok(ExitCode::SUCCESS)
}
