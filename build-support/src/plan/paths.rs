//! The names of paths as users type them.

use crate::base::names::is_identifier;
use crate::base::roots::{self, Roots};
use crate::config::env::Env;
use crate::{Error, Result};
use std::path::Path;

/// The name of the path that was typed at `place`. A leading `$VARIABLE` becomes a root.
pub(super) fn name(typed: &str, place: &str, env: &Env, roots: &mut Roots) -> Result<String> {
    let path = typed.trim().replace('\\', "/");
    if path.contains(['\n', '\r', '\0']) {
        let cause = format!(
            "the path `{}` holds a line break or a NUL",
            path.escape_debug()
        );
        return Err(Error::config(place, cause, "rename it"));
    }
    let name = match path.strip_prefix('$') {
        Some(rest) => below_variable(rest, place, env, roots)?,
        None if roots::is_absolute(&path) => roots.shortest_name(&path),
        None => path,
    };
    Ok(tidy(&name))
}

/// `path` is `VARIABLE/…` or `{VARIABLE}/…`.
fn below_variable(path: &str, place: &str, env: &Env, roots: &mut Roots) -> Result<String> {
    let (variable, rest) = path.split_once('/').unwrap_or((path, ""));
    let variable = variable.trim_start_matches('{').trim_end_matches('}');
    let value = if is_identifier(variable) {
        env.var(variable)
    } else {
        None
    };
    let Some(value) = value else {
        let cause = format!("`${path}` needs the variable {variable}, which is not set");
        let help = "OUT_DIR exists only under Cargo, and DEP_* only for a direct dependency with `links`; \
                        write `./$…` for a folder whose name starts with `$`";
        return Err(Error::config(place, cause, help));
    };
    let root = format!("${variable}");
    roots.add(&root, Path::new(&value))?;
    Ok(format!("{root}/{rest}"))
}

/// Drops `.` and empty parts, but keeps a `./` where a name would read as a root or an option.
fn tidy(name: &str) -> String {
    let parts: Vec<_> = name
        .split('/')
        .filter(|part| !part.is_empty() && *part != ".")
        .collect();
    let clean = parts.join("/");
    match clean.as_bytes() {
        _ if cfg!(windows) && name.starts_with("//") => format!("//{clean}"),
        _ if name.starts_with('/') => format!("/{clean}"),
        [] => ".".into(),
        [b'$' | b'-' | b'@', ..] if !name.starts_with('$') => format!("./{clean}"),
        _ => clean,
    }
}
