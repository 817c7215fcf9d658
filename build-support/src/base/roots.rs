//! Names for paths that don't depend on where things are.
//!
//! A name is relative to the project (`cuda/a.cu`), starts with a named root (`$OUT_DIR/gen.cu`, `$toolkit/include/…`),
//! or, failing both, is an absolute path.

use crate::{Error, Result, config::env::Env};
use std::path::{Path, PathBuf};

pub(crate) const TOOLKIT: &str = "$toolkit";
pub(crate) const OUT_DIR: &str = "$OUT_DIR";

pub(crate) struct Roots {
    /// The folder of kernels.toml, which is nvcc's working directory.
    pub project: PathBuf,
    /// Each root's name and path, the longest path first.
    named: Vec<(String, String)>,
}

/// `path` as text, with the separator that names use.
pub(crate) fn text(path: &Path) -> Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| Error::config(&path.display().to_string(), "not UTF-8", "rename it"))?;
    Ok(if cfg!(windows) {
        text.trim_start_matches(r"\\?\").replace('\\', "/")
    } else {
        text.into()
    })
}

/// `name` inside the folder `dir`, which may be empty.
pub(crate) fn join(dir: &str, name: &str) -> String {
    match dir {
        _ if dir.is_empty() || Path::new(name).is_absolute() => name.into(),
        _ if dir.ends_with('/') => format!("{dir}{name}"),
        _ => format!("{dir}/{name}"),
    }
}

/// The folder of `name`, which is empty for a file in the project's own.
pub(crate) fn parent(name: &str) -> &str {
    name.rfind('/').map_or("", |at| &name[..at.max(1)])
}

fn below<'a>(path: &'a str, root: &str) -> Option<&'a str> {
    path.strip_prefix(root)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Roots {
    pub fn new(project: PathBuf) -> Self {
        Self {
            project,
            named: Vec::new(),
        }
    }

    pub fn add(&mut self, name: &str, path: &Path) -> Result<()> {
        if !self.named.iter().any(|(known, _)| known == name) {
            self.named.push((
                name.into(),
                text(&self.project.join(path))?.trim_end_matches('/').into(),
            ));
            self.named
                .sort_by_key(|(_, path)| std::cmp::Reverse(path.len()));
        }
        Ok(())
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        self.named
            .iter()
            .map(|(name, path)| (name.as_str(), path.as_str()))
    }

    /// The name of a path as a user typed it at `place`. A leading `$VARIABLE` becomes a root.
    pub fn typed(&mut self, path: &str, place: &str, env: &Env) -> Result<String> {
        let mut path = path.trim().replace('\\', "/");
        if let Some(rest) = path.strip_prefix('$') {
            let (variable, rest) = rest.split_once('/').unwrap_or((rest, ""));
            let variable = variable.trim_start_matches('{').trim_end_matches('}');
            let valid = !variable.is_empty()
                && variable
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let value = valid.then(|| env.var(variable)).flatten().ok_or_else(|| {
                let help = "OUT_DIR exists only under Cargo, and DEP_* only for a direct dependency with `links`; \
                            write `./$…` for a folder whose name starts with `$`";
                Error::config(place, format!("`{path}` needs the variable {variable}, which is not set"), help)
            })?;
            let root = format!("${variable}");
            self.add(&root, Path::new(&value))?;
            path = format!("{root}/{rest}");
        } else if Path::new(&path).is_absolute() {
            // A named root may lie inside the project, as OUT_DIR does, or around it.
            let project = text(&self.project)?;
            let longer = self
                .named()
                .any(|(_, root)| root.len() > project.len() && below(&path, root).is_some());
            path = match below(&path, &project) {
                Some(rest) if !longer => self.name(rest.trim_start_matches('/')),
                _ => self.name(&path),
            };
        }
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !part.is_empty() && *part != ".")
            .collect();
        let clean = parts.join("/");
        Ok(match clean.as_bytes() {
            _ if path.starts_with('/') => format!("/{clean}"),
            [] => ".".into(),
            [b'$' | b'-' | b'@', ..] if !path.starts_with('$') => format!("./{clean}"),
            _ => clean,
        })
    }

    /// The name of a path as a tool printed it, from the project's folder.
    pub fn name(&self, path: &str) -> String {
        let rooted = self
            .named()
            .find_map(|(name, root)| Some(format!("{name}{}", below(path, root)?)));
        rooted.unwrap_or_else(|| {
            if path.starts_with('$') {
                format!("./{path}")
            } else {
                path.into()
            }
        })
    }

    /// The argument for a tool that runs in the project's folder. `None` for a root that this build lacks.
    pub fn try_arg(&self, name: &str) -> Option<String> {
        match name.starts_with('$') {
            true => self
                .named()
                .find_map(|(root, path)| Some(format!("{path}{}", below(name, root)?))),
            false => Some(name.into()),
        }
    }

    pub fn arg(&self, name: &str) -> String {
        self.try_arg(name).unwrap_or_else(|| name.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.join(self.arg(name))
    }

    /// Puts paths for the root names in a tool's message.
    pub fn expand(&self, message: &str) -> String {
        self.named().fold(message.into(), |message, (name, path)| {
            message.replace(&format!("{name}/"), &format!("{path}/"))
        })
    }

    /// The reverse of `expand`, for a message that is cached.
    pub fn contract(&self, message: &str) -> String {
        self.named().fold(message.into(), |message, (name, path)| {
            message.replace(&format!("{path}/"), &format!("{name}/"))
        })
    }
}
