//! Names for paths that don't depend on where things are.
//!
//! A name is relative to the project (`cuda/a.cu`), starts with a named root (`$OUT_DIR/gen.cu`,
//! `$toolkit/include/…`), or, failing both, is an absolute path.

use crate::{Error, Result};
use std::path::{Path, PathBuf};

pub(crate) const TOOLKIT: &str = "$toolkit";
pub(crate) const OUT_DIR: &str = "$OUT_DIR";

/// A folder that names can start with.
pub(crate) struct Root {
    /// Such as `$OUT_DIR`.
    pub name: String,
    pub path: String,
}

pub(crate) struct Roots {
    /// The folder of kernels.toml, where relative paths start.
    pub project: PathBuf,
    /// The longest path first, so that a root inside another wins.
    named: Vec<Root>,
}

/// `path` as text, with the separator that names use.
pub(crate) fn text(path: &Path) -> Result<String> {
    let Some(text) = path.to_str() else {
        return Err(Error::config(
            &path.display().to_string(),
            "not UTF-8",
            "rename it",
        ));
    };
    Ok(if cfg!(windows) {
        from_windows(text)
    } else {
        text.into()
    })
}

/// A Windows path with `/`, and without the `\\?\` that `canonicalize` adds and few tools take.
pub(crate) fn from_windows(path: &str) -> String {
    let plain = match path.strip_prefix(r"\\?\UNC\") {
        Some(share) => format!("//{share}"),
        None => path.trim_start_matches(r"\\?\").to_owned(),
    };
    plain.replace('\\', "/")
}

/// The path in what follows `file://`.
pub(crate) fn of_file_url(rest: &str) -> PathBuf {
    // `file:///C:/cache` has a slash before its drive.
    let path = match rest.strip_prefix('/') {
        Some(from_drive) if cfg!(windows) => from_drive,
        _ => rest,
    };
    #[cfg(any(feature = "remote", feature = "archives"))]
    let path = &*percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.into()
}

/// Whether `name` starts at the top of a file system or a Windows drive.
pub(crate) fn is_absolute(name: &str) -> bool {
    matches!(name.as_bytes(), [b'/', ..] | [b'A'..=b'Z' | b'a'..=b'z', b':', b'/', ..])
}

/// Whether `name` starts at the project's folder.
pub(crate) fn is_in_project(name: &str) -> bool {
    !is_absolute(name) && !name.starts_with('$')
}

/// `name` inside the folder `dir`, which may be empty.
pub(crate) fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() || is_absolute(name) {
        name.into()
    } else if dir.ends_with('/') {
        format!("{dir}{name}")
    } else {
        format!("{dir}/{name}")
    }
}

/// The folder of `name`, which is empty for a file in the project's own.
pub(crate) fn parent(name: &str) -> &str {
    name.rfind('/').map_or("", |at| &name[..at.max(1)])
}

/// The last part of `name`.
pub(crate) fn file_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// What follows `folder` in `path`, if that is the folder or lies below it: nothing, or `/…`.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let (start, rest) = path.split_at_checked(folder.len())?;
    // Windows tools spell one path in several cases.
    let on_drive = !folder.starts_with('/') && is_absolute(folder);
    let same = start == folder || on_drive && start.eq_ignore_ascii_case(folder);
    (same && (rest.is_empty() || rest.starts_with('/'))).then_some(rest)
}

impl Roots {
    pub fn new(project: PathBuf) -> Self {
        Self {
            project,
            named: Vec::new(),
        }
    }

    pub fn add(&mut self, name: &str, path: &Path) -> Result<()> {
        if self.named.iter().all(|root| root.name != name) {
            let path = text(&self.project.join(path))?
                .trim_end_matches('/')
                .to_owned();
            self.named.push(Root {
                name: name.into(),
                path,
            });
            self.named
                .sort_by_key(|root| std::cmp::Reverse(root.path.len()));
        }
        Ok(())
    }

    pub fn named(&self) -> &[Root] {
        &self.named
    }

    /// The name of a path as a tool printed it. Joined to the project's folder, or to its root, it
    /// is spelt as the tool spelt it.
    pub fn name(&self, path: &str) -> String {
        for root in &self.named {
            if let Some(rest) = below(path, &root.path) {
                return format!("{}{rest}", root.name);
            }
        }
        if path.starts_with('$') {
            format!("./{path}")
        } else {
            path.into()
        }
    }

    /// As [`name`](Self::name), but an absolute path inside the project becomes relative.
    pub fn shortest_name(&self, path: &str) -> String {
        let project = self.project.to_string_lossy();
        // A named root may lie inside the project, as OUT_DIR does, or around it.
        let holds_path =
            |root: &Root| root.path.len() > project.len() && below(path, &root.path).is_some();
        match below(path, &project) {
            Some(rest) if !self.named.iter().any(holds_path) => {
                self.name(rest.trim_start_matches('/'))
            }
            _ => self.name(path),
        }
    }

    /// The argument for a tool that runs in the project's folder. `None` for a root that this build
    /// lacks.
    pub fn try_arg(&self, name: &str) -> Option<String> {
        if !name.starts_with('$') {
            return Some(name.into());
        }
        let expand = |root: &Root| Some(format!("{}{}", root.path, below(name, &root.name)?));
        self.named.iter().find_map(expand)
    }

    pub fn arg(&self, name: &str) -> String {
        self.try_arg(name).unwrap_or_else(|| name.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.project.join(self.arg(name))
    }

    /// Puts root names for their paths, in text that is cached or is part of a key.
    pub fn contract(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for Root { name, path } in &self.named {
            if let Some(start) = text.strip_suffix(path) {
                text = format!("{start}{name}");
            }
            text = text.replace(&format!("{path}/"), &format!("{name}/"));
        }
        text
    }

    /// The reverse of `contract`, for a message that is shown.
    pub fn expand(&self, message: &str) -> String {
        let mut message = message.to_owned();
        for Root { name, path } in &self.named {
            message = message.replace(&format!("{name}/"), &format!("{path}/"));
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_get_the_name_of_their_innermost_root() {
        let mut roots = Roots::new("/app".into());
        roots.add(OUT_DIR, Path::new("/app/target/out")).unwrap();
        roots.add(TOOLKIT, Path::new("/cuda")).unwrap();
        let cases = [
            ("/app/cuda/a.cu", "cuda/a.cu"),
            ("/app/target/out/gen.cu", "$OUT_DIR/gen.cu"),
            ("/cuda/include/cuda.h", "$toolkit/include/cuda.h"),
            ("/cuda-12/cuda.h", "/cuda-12/cuda.h"),
            ("/app/$odd/a.cu", "./$odd/a.cu"),
        ];
        for (path, name) in cases {
            assert_eq!(roots.shortest_name(path), name);
        }
    }

    #[test]
    fn windows_paths_keep_their_share_and_ignore_case() {
        assert_eq!(from_windows(r"\\?\C:\app\a.cu"), "C:/app/a.cu");
        assert_eq!(
            from_windows(r"\\?\UNC\server\share\a.cu"),
            "//server/share/a.cu"
        );
        assert_eq!(below("c:/users/app/a.cu", "C:/Users/App"), Some("/a.cu"));
        assert_eq!(below("/users/app/a.cu", "/Users/App"), None);
        assert!(!is_in_project("C:/given.txt") && is_in_project("given.txt"));
    }
}
