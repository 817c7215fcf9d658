//! Expands an entry's globs.

use crate::base::roots::{self, Roots};
use crate::config::Typed;
use crate::{
    Error, Result, base::scratch::children, cargo::watch::holds_build_output, config::env::Env,
};
use glob::{MatchOptions, Pattern};
use std::collections::BTreeMap;

const MAX_DEPTH: usize = 64;
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub(crate) struct Source {
    pub name: String,
    /// Where, in `name`, the part below its glob's fixed folder starts.
    pub stem_at: usize,
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn pattern(text: &str, place: &str) -> Result<Pattern> {
    Pattern::new(text).map_err(|error| {
        Error::config(
            place,
            format!("`{text}` is not a glob: {}", error.msg),
            "write one like cuda/**/*.cu",
        )
    })
}

/// Collects the files below the folder `dir` that match `parts`.
fn walk(
    roots: &Roots,
    dir: &str,
    parts: &[Pattern],
    above: &mut Vec<std::path::PathBuf>,
    found: &mut Vec<String>,
) -> Result<()> {
    let Some((part, rest)) = parts.split_first() else {
        return Ok(());
    };
    let (path, any_depth) = (roots.path(dir), part.as_str() == "**");
    if any_depth {
        walk(roots, dir, rest, above, found)?;
    }
    // A link back up the tree would otherwise be followed for ever.
    above.push(path.canonicalize().unwrap_or_default());
    for child in children(&path) {
        let file_name = child.file_name().unwrap_or_default();
        if !part.matches_with(&file_name.to_string_lossy(), MATCHING) {
            continue;
        }
        let name = roots::text(file_name.as_ref())?;
        let name = if dir.is_empty() && name.starts_with(['$', '-', '@']) {
            format!("./{name}")
        } else {
            roots::join(dir, &name)
        };
        if !child.is_dir() {
            found.extend((rest.is_empty() && child.is_file()).then_some(name));
        } else if above.len() < MAX_DEPTH
            && !child.join("CACHEDIR.TAG").exists()
            && !above.contains(&child.canonicalize().unwrap_or_default())
        {
            walk(
                roots,
                &name,
                if any_depth { parts } else { rest },
                above,
                found,
            )?;
        }
    }
    above.pop();
    Ok(())
}

/// The files that `globs` match and `exclude` doesn't, sorted. Adds the folders that a new match could appear in to
/// `folders`.
pub(crate) fn expand(
    globs: &[Typed],
    exclude: &[Typed],
    roots: &mut Roots,
    env: &Env,
    folders: &mut Vec<String>,
) -> Result<Vec<Source>> {
    let mut sources = BTreeMap::new();
    for glob in globs {
        let name = roots.typed(&glob.text, &glob.place, env)?;
        let (mut found, mut base) = (Vec::new(), roots::parent(&name));
        if roots.path(&name).is_file() {
            found.push(name.clone());
        } else {
            // A folder's real name may look like a glob.
            while is_glob(base) && !roots.path(base).is_dir() {
                base = roots::parent(base);
            }
            let parts = name[base.len()..]
                .split('/')
                .filter(|part| !part.is_empty())
                .map(|part| pattern(part, &glob.place));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            walk(roots, base, &parts, &mut Vec::new(), &mut found)?;
            folders.push(base.into());
            // Where the base can't be watched, the folders of the matches still can.
            if holds_build_output(&roots.path(base)) {
                folders.extend(found.iter().map(|file| roots::parent(file).into()));
            }
        }
        if found.is_empty() {
            let help = match roots.path(&name).is_dir() {
                true => format!("that is a folder: write \"{name}/*.cu\""),
                false => format!(
                    "paths start at `{}`; `*` stays in one folder and `**` goes below it",
                    roots.project.display()
                ),
            };
            return Err(Error::config(
                &glob.place,
                format!("`{}` matches no file", glob.text),
                help,
            ));
        }
        let stem_at = if base.is_empty() {
            0
        } else {
            base.trim_end_matches('/').len() + 1
        };
        for file in found {
            sources.entry(file).or_insert(stem_at);
        }
    }
    for rule in exclude {
        let name = roots.typed(&rule.text, &rule.place, env)?;
        let pattern = pattern(&name, &rule.place)?;
        // A rule without a folder applies to file names anywhere, and a folder's name to all that is in it.
        let subject = |file: &str| {
            if name.contains('/') {
                0
            } else {
                file.rfind('/').map_or(0, |at| at + 1)
            }
        };
        let inside = format!("{name}/");
        sources.retain(|file, _| {
            !(*file == name
                || file.starts_with(&inside)
                || pattern.matches_with(&file[subject(file)..], MATCHING))
        });
    }
    Ok(sources
        .into_iter()
        .map(|(name, stem_at)| Source { name, stem_at })
        .collect())
}
