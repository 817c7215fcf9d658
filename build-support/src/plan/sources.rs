//! Expands an entry's globs. Every file that one matches is built, excluded or reported.

use super::Planner;
use crate::base::roots;
use crate::config::{Clause, Spanned};
use crate::{Error, Result};
use glob::{MatchOptions, Pattern};
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

const MAX_DEPTH: usize = 64;
/// The most times that one plan may match a name against a glob.
const MAX_MATCHES: usize = 5_000_000;
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub(super) struct Matched {
    pub name: String,
    /// Where, in `name`, the part below its glob's fixed folder starts.
    pub stem_at: usize,
}

/// What one item of `sources` stands for.
struct Matches {
    sources: Vec<Matched>,
    /// Whether it is a file's own path, and no glob.
    is_outright: bool,
}

/// One item of `exclude`.
struct Rule<'a> {
    spanned: &'a Spanned,
    /// The index of the clause that has it.
    clause: usize,
    name: String,
    pattern: Pattern,
}

impl Rule<'_> {
    /// A rule without a folder applies to file names anywhere, and a folder's name to all in it.
    fn excludes(&self, file: &str) -> bool {
        let has_folder = self
            .spanned
            .text
            .trim()
            .trim_end_matches(['/', '\\'])
            .contains(['/', '\\']);
        let subject = if has_folder {
            file
        } else {
            roots::file_name(file)
        };
        roots::below(file, &self.name).is_some() || self.pattern.matches_with(subject, MATCHING)
    }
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

/// One glob's walk through the folders.
struct Walk<'a> {
    glob: &'a Spanned,
    /// The real paths of the folders that it is in. A link back to one is not followed.
    above: Vec<PathBuf>,
    found: Vec<String>,
}

impl Planner<'_> {
    /// The sources of the `clauses` that hold, sorted.
    pub(super) fn sources(&mut self, clauses: &[&Clause]) -> Result<Vec<Matched>> {
        let rules = self.rules(clauses)?;
        let mut sources = BTreeMap::new();
        for (index, clause) in clauses.iter().enumerate() {
            for glob in &clause.sources {
                let matches = self.matches(glob)?;
                self.count_matches(matches.sources.len().saturating_mul(rules.len()), glob)?;
                for source in self.without_excluded(matches, glob, index, &rules) {
                    sources.entry(source.name).or_insert(source.stem_at);
                }
            }
        }
        Ok(sources
            .into_iter()
            .map(|(name, stem_at)| Matched { name, stem_at })
            .collect())
    }

    /// The names of the files that any of `globs` matches.
    pub(super) fn names_matching(&mut self, globs: &[Spanned]) -> Result<HashSet<String>> {
        let mut names = HashSet::new();
        for glob in globs {
            names.extend(
                self.matches(glob)?
                    .sources
                    .into_iter()
                    .map(|source| source.name),
            );
        }
        Ok(names)
    }

    fn rules<'c>(&mut self, clauses: &[&'c Clause]) -> Result<Vec<Rule<'c>>> {
        let mut rules = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            for spanned in &clause.exclude {
                let name = self.name(&spanned.text, &spanned.place)?;
                rules.push(Rule {
                    spanned,
                    clause: index,
                    pattern: pattern(&name, &spanned.place)?,
                    name,
                });
            }
        }
        Ok(rules)
    }

    /// What is left of the `matches` of a `glob` in the clause with index `clause`.
    fn without_excluded(
        &mut self,
        matches: Matches,
        glob: &Spanned,
        clause: usize,
        rules: &[Rule<'_>],
    ) -> Vec<Matched> {
        // A `when` table that names a file outright brings it back from an earlier `exclude`.
        let applies = |rule: &&Rule<'_>| !(matches.is_outright && rule.clause < clause);
        let mut kept = Vec::new();
        let mut surprise = None;
        for source in matches.sources {
            match rules
                .iter()
                .filter(applies)
                .rfind(|rule| rule.excludes(&source.name))
            {
                None => kept.push(source),
                // To take sources away is what a later table's `exclude` is for.
                Some(rule) if rule.clause > clause => {}
                Some(rule) => surprise = Some(rule),
            }
        }
        if kept.is_empty()
            && let Some(Rule { spanned, .. }) = surprise
        {
            let note = format!(
                "`{}` is not built, because `exclude` has `{}` ({})",
                glob.text, spanned.text, spanned.place
            );
            self.note(&glob.place, note);
        }
        kept
    }

    fn count_matches(&mut self, count: usize, glob: &Spanned) -> Result<()> {
        self.matches = self.matches.saturating_add(count);
        if self.matches > MAX_MATCHES {
            let cause = format!(
                "with `{}`, the globs try over {MAX_MATCHES} names",
                glob.text
            );
            return Err(Error::config(
                &glob.place,
                cause,
                "start them at the folders that hold the sources",
            ));
        }
        Ok(())
    }

    fn matches(&mut self, glob: &Spanned) -> Result<Matches> {
        let listing = self.facts.listing;
        let name = self.name(&glob.text, &glob.place)?;
        let is_outright = listing.is_file(&self.roots.path(&name));
        let mut base = roots::parent(&name);
        // A folder's real name may look like a glob.
        while base.contains(['*', '?', '[']) && !listing.is_folder(&self.roots.path(base)) {
            base = roots::parent(base);
        }
        let found = if is_outright {
            vec![name.clone()]
        } else {
            self.search(base, &name[base.len()..], glob)?
        };
        if found.is_empty() {
            let help = if listing.is_folder(&self.roots.path(&name)) {
                format!("that is a folder: write \"{name}/*.cu\"")
            } else {
                format!(
                    "paths start at `{}`; `*` stays in one folder and `**` goes below it",
                    self.roots.project.display()
                )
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
        let sources = found
            .into_iter()
            .map(|name| Matched { name, stem_at })
            .collect();
        Ok(Matches {
            sources,
            is_outright,
        })
    }

    /// The files below the folder `base` that match `rest`. It notes where a new one could appear.
    fn search(&mut self, base: &str, rest: &str, glob: &Spanned) -> Result<Vec<String>> {
        let listing = self.facts.listing;
        let mut parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        parts.dedup_by(|a, b| a == b && *a == "**");
        if parts.len() > MAX_DEPTH {
            return Err(too_deep(base, glob));
        }
        let parts = parts
            .iter()
            .map(|part| pattern(part, &glob.place))
            .collect::<Result<Vec<_>>>()?;
        let mut walk = Walk {
            glob,
            above: Vec::new(),
            found: Vec::new(),
        };
        if listing.is_folder(&self.roots.path(base)) {
            self.walk(base, &parts, &mut walk)?;
        }
        self.plan.folders.push(base.into());
        // Where the base can't be watched, the folders of the matches still can.
        if listing.holds_build_output(&self.roots.path(base)) {
            self.plan
                .folders
                .extend(walk.found.iter().map(|file| roots::parent(file).into()));
        }
        Ok(walk.found)
    }

    fn walk(&mut self, dir: &str, parts: &[Pattern], walk: &mut Walk<'_>) -> Result<()> {
        let Some((part, rest)) = parts.split_first() else {
            return Ok(());
        };
        let listing = self.facts.listing;
        let path = self.roots.path(dir);
        let is_any_depth = part.as_str() == "**";
        if is_any_depth {
            self.walk(dir, rest, walk)?;
        }
        let names = listing.names(&path).map_err(|error| {
            let cause = format!(
                "cannot look for `{}` in `{}`: {error}",
                walk.glob.text,
                path.display()
            );
            Error::config(
                &walk.glob.place,
                cause,
                "make the folder readable, or narrow the glob",
            )
            .caused_by(error)
        })?;
        // Opening a folder costs as much as many matches.
        self.count_matches(names.len() + 20, walk.glob)?;
        walk.above.push(listing.real(&path));
        for file_name in names
            .iter()
            .filter(|name| part.matches_with(&name.to_string_lossy(), MATCHING))
        {
            let child = path.join(file_name);
            let name = child_name(dir, &roots::text(file_name.as_ref())?);
            if listing.is_folder(&child) {
                let deeper = if is_any_depth { parts } else { rest };
                let is_output = listing.is_file(&child.join("CACHEDIR.TAG"));
                if deeper.is_empty() || is_output || walk.above.contains(&listing.real(&child)) {
                    continue;
                }
                if walk.above.len() >= MAX_DEPTH {
                    return Err(too_deep(&name, walk.glob));
                }
                self.walk(&name, deeper, walk)?;
            } else if rest.is_empty() && listing.is_file(&child) {
                walk.found.push(name);
            } else if rest.is_empty() {
                self.note(
                    &walk.glob.place,
                    format!("`{name}` is not built: it is a broken link, or not a plain file"),
                );
            }
        }
        walk.above.pop();
        Ok(())
    }
}

/// A `./` keeps a name from reading as a root or an option.
fn child_name(dir: &str, file_name: &str) -> String {
    if dir.is_empty() && file_name.starts_with(['$', '-', '@']) {
        format!("./{file_name}")
    } else {
        roots::join(dir, file_name)
    }
}

fn too_deep(folder: &str, glob: &Spanned) -> Error {
    let cause = format!(
        "`{}` goes over {MAX_DEPTH} folders deep, at `{folder}`",
        glob.text
    );
    Error::config(&glob.place, cause, "start the glob at a deeper folder")
}
