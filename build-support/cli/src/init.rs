//! `init`: sets a crate up, and overwrites nothing of its author's.

use crate::Result;
use cukiln_stamp::files;
use std::path::{Path, PathBuf};
use std::{fs, io, process::ExitCode};
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

const BUILD_SCRIPT: &str = "fn main() {\n    cukiln_build::build();\n}\n";
const CONFIG_FILE: &str = "kernels.toml";
const KERNEL_FILE: &str = "cuda/axpy.cu";
/// Cargo's output, and the folder that the manual builds bundles into.
const IGNORED: &str = "/target\n/dist\n";
/// The largest manifest or source file that is read.
const MAX_TEXT_SIZE: u64 = 16 << 20;

/// Where a crate gets cukiln from.
enum Source {
    Registry,
    Git { url: String, rev: Option<String> },
    Checkout(PathBuf),
}

impl Source {
    /// Where this command came from, so that the crate gets the libraries that match it.
    fn own() -> Self {
        Self::installed_from_git()
            .or_else(Self::built_in_checkout)
            .unwrap_or(Self::Registry)
    }

    /// `cargo install` lists each program beside its `bin` folder, as `"cargo-cukiln 0.1.0 (git+URL?QUERY#REV)"`.
    fn installed_from_git() -> Option<Self> {
        let program = std::env::current_exe().ok()?;
        let list = read(&program.parent()?.with_file_name(".crates.toml")).ok()??;
        let line = list
            .lines()
            .find(|line| line.starts_with("\"cargo-cukiln "))?;
        let (_, source) = line.split_once("(git+")?;
        let (source, _) = source.split_once(')')?;
        let (url, rev) = source.split_once('#')?;
        Some(Self::Git {
            url: url.split('?').next()?.into(),
            rev: Some(rev.into()),
        })
    }

    fn built_in_checkout() -> Option<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2)?;
        let is_checkout = root.join("runtime/stamp/CACHE_VERSION").is_file();
        is_checkout.then(|| Self::Checkout(root.into()))
    }

    /// The dependency on the package that is in `folder` of a checkout.
    fn dependency(&self, folder: &str) -> Item {
        const VERSION: &str = env!("CARGO_PKG_VERSION");
        let mut table = InlineTable::new();
        match self {
            Self::Registry => return value(VERSION),
            Self::Git { url, rev } => {
                table.insert("git", url.into());
                if let Some(rev) = rev {
                    table.insert("rev", rev.into());
                }
            }
            Self::Checkout(root) => {
                table.insert("path", root.join(folder).display().to_string().into());
            }
        }
        // Cargo refuses to package a crate whose dependency has only a path or a git URL.
        table.insert("version", VERSION.into());
        value(table)
    }
}

/// Where the sample program goes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    Main,
    Example,
}

impl Program {
    /// The crate's `main` if it has no code yet, or only what `cargo new` writes.
    fn choose(dir: &Path) -> Result<Self> {
        const HELLO: &str = "fnmain(){println!(\"Hello,world!\");}";
        let main_is_free = match read(&dir.join(Self::Main.file()))? {
            Some(text) => text.split_whitespace().collect::<String>() == HELLO,
            None => !dir.join("src/lib.rs").exists(),
        };
        Ok(if main_is_free {
            Self::Main
        } else {
            Self::Example
        })
    }

    fn file(self) -> &'static str {
        match self {
            Self::Main => "src/main.rs",
            Self::Example => "examples/axpy.rs",
        }
    }

    fn command(self) -> &'static str {
        match self {
            Self::Main => "cargo run",
            Self::Example => "cargo run --example axpy",
        }
    }
}

/// The text of a file, or `None` if there is none.
fn read(path: &Path) -> Result<Option<String>> {
    match files::read_text_limited(path, MAX_TEXT_SIZE) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => {
            let path = path.display();
            Err(
                format!("cannot read `{path}`: {error}\n  help: check the file, or move it away")
                    .into(),
            )
        }
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let failed = |error| format!("cannot write `{}`: {error}", path.display());
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).map_err(failed)?;
    }
    fs::write(path, text).map_err(failed)?;
    say!("wrote {}", path.display());
    Ok(())
}

/// The Cargo.toml of a new crate that is named after its folder.
fn new_manifest(dir: &Path) -> Result<String> {
    let dir = std::path::absolute(dir)?;
    let folder = dir.file_name().unwrap_or_default().to_string_lossy();
    let mut name = folder.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "kernels-");
    }
    Ok(format!(
        "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\nexclude = [\"/dist\"]\n"
    ))
}

/// A Cargo.toml with the dependencies on cukiln that it lacked.
fn with_dependencies(manifest: &str, source: &Source) -> Result<String> {
    let mut manifest: DocumentMut = manifest
        .parse()
        .map_err(|error| format!("cannot read Cargo.toml: {error}"))?;
    if !manifest.contains_key("package") {
        let help = "run `cargo cukiln init` in one of the workspace's crates";
        return Err(format!("this Cargo.toml has no [package]\n  help: {help}").into());
    }
    for (section, name, folder) in [
        ("dependencies", "cukiln", "runtime"),
        ("build-dependencies", "cukiln-build", "build-support"),
    ] {
        let table = manifest.entry(section).or_insert(Item::Table(Table::new()));
        table
            .as_table_like_mut()
            .ok_or_else(|| format!("`{section}` in Cargo.toml is not a table"))?
            .entry(name)
            .or_insert(source.dependency(folder));
    }
    Ok(manifest.to_string())
}

/// The manifest of the workspace that Cargo will take a new crate in `dir` to be part of.
fn workspace_around(dir: &Path) -> Option<PathBuf> {
    let is_workspace = |file: &PathBuf| {
        let text = read(file).ok().flatten().unwrap_or_default();
        text.parse::<DocumentMut>()
            .is_ok_and(|manifest| manifest.contains_key("workspace"))
    };
    // The folder may not exist yet, and its path may go up before it goes down.
    let dir = std::path::absolute(dir).ok()?;
    let above = dir.ancestors().find_map(|dir| dir.canonicalize().ok())?;
    above
        .ancestors()
        .map(|dir| dir.join("Cargo.toml"))
        .find(is_workspace)
}

pub fn run(dir: &Path, git: Option<String>, checkout: Option<PathBuf>) -> Result {
    let source = match (git, checkout) {
        (Some(url), _) => Source::Git { url, rev: None },
        (_, Some(root)) => Source::Checkout(std::path::absolute(root)?),
        _ => Source::own(),
    };

    // Everything is read and checked before anything is written.
    for file in [CONFIG_FILE, KERNEL_FILE].map(|file| dir.join(file)) {
        if file.exists() {
            let what = format!(
                "`{}` already exists, so nothing was changed",
                file.display()
            );
            return Err(format!("{what}\n  help: edit it, or move it away").into());
        }
    }
    let own_manifest = read(&dir.join("Cargo.toml"))?;
    let is_new = own_manifest.is_none();
    let workspace = is_new.then(|| workspace_around(dir)).flatten();
    let manifest = own_manifest.map_or_else(|| new_manifest(dir), Ok)?;
    let manifest = with_dependencies(&manifest, &source)?;
    let program = Program::choose(dir)?;
    let own_script = read(&dir.join("build.rs"))?;

    write(&dir.join("Cargo.toml"), &manifest)?;
    let ignore_file = dir.join(".gitignore");
    if is_new && ignore_file.symlink_metadata().is_err() {
        write(&ignore_file, IGNORED)?;
    }
    if own_script.is_none() {
        write(&dir.join("build.rs"), BUILD_SCRIPT)?;
    }
    write(&dir.join(KERNEL_FILE), include_str!("../template/axpy.cu"))?;
    if program == Program::Main || !dir.join(program.file()).exists() {
        write(
            &dir.join(program.file()),
            include_str!("../template/program.rs"),
        )?;
    }
    write(
        &dir.join(CONFIG_FILE),
        include_str!("../template/kernels.toml"),
    )?;

    if own_script.is_some_and(|text| !text.contains("cukiln_build")) {
        say!("build.rs is yours, so it was left alone: add `cukiln_build::build();` to its `main`");
    }
    if let Some(file) = workspace {
        say!(
            "the crate is inside a workspace: make sure that `members` in {} covers it",
            file.display()
        );
    }
    say!(
        "next: `{}`, after `cargo cukiln toolchain install` if there is no CUDA toolkit",
        program.command()
    );
    Ok(ExitCode::SUCCESS)
}
