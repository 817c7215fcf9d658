//! The only module that reads the environment or prints Cargo directives.

use crate::{Error, Result, lock};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

/// The variable that holds the team cache's token. Cargo stores the values of declared variables, so it is never one.
pub(crate) const TOKEN: &str = "CUKILN_REMOTE_TOKEN";

/// Which Cargo features count as enabled.
#[derive(Clone, Debug)]
pub enum Features {
    /// Those that Cargo enabled for the build script.
    Cargo,
    /// All of them.
    All,
    /// These, and those that they turn on.
    Only(Vec<String>),
}

/// The environment. It remembers which variables were inputs.
#[derive(Default)]
pub(crate) struct Env {
    inputs: Mutex<BTreeSet<String>>,
}

/// A variable that can't change the output, or that Cargo tracks itself. Empty counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.to_string_lossy().into_owned())
}

/// A switch's value, however it is spelt.
pub(crate) fn parse_switch(name: &str, value: Option<String>) -> Result<bool> {
    match value
        .as_deref()
        .unwrap_or("0")
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" | "" => Ok(false),
        other => Err(Error::config(
            name,
            format!("`{other}` is neither on nor off"),
            "set it to 1 or 0",
        )),
    }
}

/// The user's folder for `cache` or `data`, with ours inside it.
pub(crate) fn user_dir(xdg: &str, below_home: &str) -> Option<PathBuf> {
    let absolute = |name: &str| {
        setting(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let base = absolute(xdg).or_else(|| absolute("LOCALAPPDATA").filter(|_| cfg!(windows)));
    Some(
        base.or_else(|| Some(absolute("HOME")?.join(below_home)))?
            .join("cukiln"),
    )
}

/// The Rust target of the machine that builds.
pub(crate) fn host_triple() -> String {
    let system = match (cfg!(windows), cfg!(target_env = "musl")) {
        (true, _) => "pc-windows-msvc",
        (_, true) => "unknown-linux-musl",
        _ => "unknown-linux-gnu",
    };
    format!("{}-{system}", std::env::consts::ARCH)
}

/// The jobserver of Cargo or make, if one was handed down.
pub(crate) fn jobserver() -> Option<jobserver::Client> {
    static CLIENT: OnceLock<Option<jobserver::Client>> = OnceLock::new();
    // SAFETY: it is called once, and checks that the descriptors that it is told of are pipes.
    CLIENT
        .get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok())
        .clone()
}

impl Features {
    pub(crate) fn has(&self, feature: &str) -> bool {
        let spelt = |name: &str| name.to_uppercase().replace('-', "_");
        match self {
            Self::Cargo => setting(&format!("CARGO_FEATURE_{}", spelt(feature))).is_some(),
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| spelt(name) == spelt(feature)),
        }
    }
}

impl Env {
    /// A variable that is an input of the build.
    pub fn var(&self, name: &str) -> Option<String> {
        // Cargo reruns the script for those that it sets itself.
        if name != "OUT_DIR" && !name.starts_with("DEP_") && !name.starts_with("CARGO_") {
            lock(&self.inputs).insert(name.into());
        }
        setting(name)
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        parse_switch(name, self.var(name))
    }

    /// The folders of `PATH`.
    pub fn path(&self) -> Vec<PathBuf> {
        self.var("PATH")
            .map(|path| std::env::split_paths(&path).collect())
            .unwrap_or_default()
    }

    /// The set ones of the variables that `cc` reads for `base`, most specific first.
    pub fn per_target(&self, base: &str, target: &str, host: &str) -> Vec<(String, String)> {
        let kind = if target == host { "HOST" } else { "TARGET" };
        let names = [
            format!("{base}_{target}"),
            format!("{base}_{}", target.replace(['-', '.'], "_")),
            format!("{kind}_{base}"),
        ];
        names
            .into_iter()
            .chain([base.into()])
            .filter_map(|name| Some((name.clone(), self.var(&name)?)))
            .collect()
    }

    /// Asks Cargo to rerun the script when a variable that was read changes.
    pub fn declare(&self) {
        lock(&self.inputs)
            .iter()
            .for_each(|name| directive("rerun-if-env-changed", name));
    }
}

/// Prints a Cargo directive.
pub(crate) fn directive(name: &str, value: impl std::fmt::Display) {
    println!("cargo::{name}={value}");
}

/// Asks Cargo to rerun the script when `path` changes.
pub(crate) fn rerun_for(path: &Path) {
    // A line break would start another directive.
    if let Some(path) = path.to_str().filter(|path| !path.contains(['\n', '\r'])) {
        directive("rerun-if-changed", path);
    }
}

/// Shows `text` through Cargo.
pub(crate) fn warn(text: &str) {
    text.lines().for_each(|line| directive("warning", line));
}
