//! Reading variables, and remembering which ones were inputs of the build.

use crate::base::threads::lock;
use crate::config::{Platform, Spanned};
use crate::{Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

/// The starts of the names that Cargo sets for a build script, and tracks by itself.
const SET_BY_CARGO: [&str; 6] = [
    "OUT_DIR",
    "DEP_",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_CFG_",
    "CARGO_FEATURE_",
];

/// The variables that can change what is built.
#[derive(Default)]
pub(crate) struct Env {
    /// Stands in for the process's variables, in tests.
    given: Option<BTreeMap<String, String>>,
    /// What a way in has put in place of some variables. An empty value hides one.
    replaced: BTreeMap<String, String>,
    read: Mutex<BTreeSet<String>>,
}

/// A variable that can't change the output, or that Cargo tracks itself. Empty counts as unset.
pub(crate) fn setting(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// A switch's value, however it is spelt. `place` is where it was set.
pub(crate) fn parse_switch(place: &str, value: Option<String>) -> Result<bool> {
    match value
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" | "" => Ok(false),
        other => Err(Error::config(
            place,
            format!("`{other}` is neither on nor off"),
            "set it to 1 or 0",
        )),
    }
}

/// Our folder inside one of the user's: the one that the variable `xdg` names, or its default.
pub(crate) fn user_dir(xdg: &str, below_home: &str) -> Option<PathBuf> {
    let absolute = |name: &str| {
        setting(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let base = absolute(xdg)
        .or_else(|| {
            if cfg!(windows) {
                absolute("LOCALAPPDATA")
            } else {
                None
            }
        })
        .or_else(|| Some(absolute("HOME")?.join(below_home)))?;
    Some(base.join("cukiln"))
}

/// The jobserver of Cargo or make, if one was handed down.
pub(crate) fn jobserver() -> Option<jobserver::Client> {
    static CLIENT: OnceLock<Option<jobserver::Client>> = OnceLock::new();
    // SAFETY: it is called once, and checks that the descriptors that it is told of are pipes.
    CLIENT
        .get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok())
        .clone()
}

impl Env {
    #[cfg(test)]
    pub fn of(variables: &[(&str, &str)]) -> Self {
        let given = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        Self {
            given: Some(given.collect()),
            ..Self::default()
        }
    }

    /// Makes the build see `value` for the variable `name`, or nothing if that is empty.
    pub fn replace(&mut self, name: &str, value: &str) {
        self.replaced.insert(name.into(), value.into());
    }

    /// Counts `name` as an input, for a variable that a tool or the driver reads.
    pub fn depend_on(&self, name: &str) {
        if !SET_BY_CARGO.iter().any(|start| name.starts_with(start)) {
            lock(&self.read).insert(name.into());
        }
    }

    /// The names of the variables that were inputs.
    pub fn inputs(&self) -> BTreeSet<String> {
        lock(&self.read).clone()
    }

    /// A variable whose empty value has a meaning.
    fn var_or_empty(&self, name: &str) -> Option<String> {
        if let Some(value) = self.replaced.get(name) {
            return Some(value.clone()).filter(|value| !value.is_empty());
        }
        self.depend_on(name);
        match &self.given {
            Some(given) => given.get(name).cloned(),
            None => Some(std::env::var_os(name)?.to_string_lossy().into_owned()),
        }
    }

    /// A variable that is an input of the build. Empty counts as unset.
    pub fn var(&self, name: &str) -> Option<String> {
        self.var_or_empty(name).filter(|value| !value.is_empty())
    }

    /// As `var`, with the variable's name as its place.
    pub fn spanned(&self, name: &str) -> Option<Spanned> {
        Some(Spanned::new(self.var(name)?, name))
    }

    pub fn switch(&self, name: &str) -> Result<bool> {
        parse_switch(name, self.var(name))
    }

    /// The folders in a variable such as `LIBRARY_PATH`.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        self.var(name)
            .iter()
            .flat_map(std::env::split_paths)
            .collect()
    }

    /// The folders of `PATH`. This doesn't make it an input: an editor's differs from a shell's, and
    /// Cargo compiles a crate again whenever its script reruns. Whoever lets it choose nvcc or the
    /// host compiler calls [`depend_on`](Self::depend_on).
    pub fn path(&self) -> Vec<PathBuf> {
        setting("PATH")
            .iter()
            .flat_map(std::env::split_paths)
            .collect()
    }

    /// The forms of `base` that the `cc` crate reads and that are set, even to nothing. The most
    /// specific is first.
    pub fn per_target_or_empty(&self, base: &str, platform: &Platform) -> Vec<Spanned> {
        let target = &platform.target;
        let kind = if platform.is_native() {
            "HOST"
        } else {
            "TARGET"
        };
        let names = [
            format!("{base}_{target}"),
            format!("{base}_{}", target.replace(['-', '.'], "_")),
            format!("{kind}_{base}"),
            base.into(),
        ];
        let spanned = |name: &String| Some(Spanned::new(self.var_or_empty(name)?, name));
        names.iter().filter_map(spanned).collect()
    }

    /// As `per_target_or_empty`, without the empty ones.
    pub fn per_target(&self, base: &str, platform: &Platform) -> Vec<Spanned> {
        let mut values = self.per_target_or_empty(base, platform);
        values.retain(|value| !value.text.trim().is_empty());
        values
    }
}
