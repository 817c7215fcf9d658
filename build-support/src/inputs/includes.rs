//! Repeats the preprocessor's searches, to list each path that it opened or would have opened first.

use super::Probes;
use super::text::{Include, Scanned};
use crate::base::roots::{TOOLKIT, join, parent};
use crate::inputs::files::{Files, Inputs, Seen, State};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The folders that the preprocessor said it searches.
#[derive(Debug, Default)]
pub(crate) struct SearchPath {
    pub quoted: Vec<String>,
    pub angled: Vec<String>,
    /// Folders that it left out, as missing or as the same as another. Their places in the order are not known.
    pub ignored: Vec<String>,
}

impl SearchPath {
    /// Splits what a preprocessor run with `-v` printed into its search path and the rest.
    pub fn extract(stderr: &str) -> (Option<Self>, String) {
        let (mut first, mut current, mut rest, mut list) =
            (None, Self::default(), String::new(), None);
        for line in stderr.lines() {
            let ignored = ["nonexistent", "duplicate"]
                .iter()
                .find_map(|why| line.strip_prefix(&format!("ignoring {why} directory \"")));
            match (line, list) {
                _ if ignored.is_some() => current.ignored.extend(
                    ignored
                        .and_then(|dir| dir.strip_suffix('"'))
                        .map(String::from),
                ),
                ("#include \"...\" search starts here:", _) => list = Some(true),
                ("#include <...> search starts here:", _) => list = Some(false),
                ("End of search list.", _) => {
                    (first, list) = (first.or(Some(std::mem::take(&mut current))), None)
                }
                (_, Some(true)) => current.quoted.extend(line.get(1..).map(String::from)),
                (_, Some(false)) => current.angled.extend(line.get(1..).map(String::from)),
                _ if line.starts_with("  as it is a non-system directory")
                    || line.starts_with("clang -cc1 version") => {}
                _ => rest.extend([line, "\n"]),
            }
        }
        (first, rest)
    }
}

pub(crate) struct Resolved {
    /// Sorted by name, and without the source itself.
    pub inputs: Inputs,
    /// The names of paths that a `__has_include` didn't find.
    pub missed: Vec<String>,
    /// Why `inputs` may not be all that the text depends on.
    pub doubt: Option<String>,
    /// Where an unknown input could appear, if there is doubt.
    pub folders: Vec<String>,
}

struct Resolver<'a> {
    files: &'a Files<'a>,
    search: &'a SearchPath,
    /// Ignored folders that exist, under a path that may one day lead elsewhere.
    aliases: Vec<&'a str>,
    inputs: BTreeMap<String, Arc<Seen>>,
}

impl<'a> Resolver<'a> {
    /// Records `path`. For a missing one that is its first missing folder, which stands for all below it.
    fn note(&mut self, path: &str) -> Arc<Seen> {
        let mut seen = self.files.get(&self.files.roots.name(path));
        while seen.state == State::Absent
            && !parent(&seen.name).is_empty()
            && parent(&seen.name) != seen.name
        {
            match self.files.get(parent(&seen.name)) {
                above if above.state == State::Absent => seen = above,
                _ => break,
            }
        }
        if !self.inputs.contains_key(&seen.name) {
            self.inputs.insert(seen.name.clone(), Arc::clone(&seen));
        }
        seen
    }

    /// Records `name` in each folder until it is found, or in all of them. Returns the paths that have it.
    fn look(&mut self, name: &str, beside: Option<&str>, all: bool) -> Vec<String> {
        let search = self.search;
        let quoted = beside.into_iter().chain(
            search
                .quoted
                .iter()
                .filter(|_| beside.is_some())
                .map(String::as_str),
        );
        let mut found = Vec::new();
        for path in quoted
            .chain(search.angled.iter().map(String::as_str))
            .map(|dir| join(dir, name))
        {
            if matches!(self.note(&path).state, State::File(_) | State::Unreadable) {
                found.push(path);
                if !all {
                    break;
                }
            }
        }
        for index in 0..self.aliases.len() {
            self.note(&join(self.aliases[index], name));
        }
        found
    }

    /// Records the file that was opened, and checks that it is among those that our search found.
    fn confirm(&mut self, entered: &str, found: &[String]) -> bool {
        let real = |path: &str| self.files.roots.project.join(path).canonicalize().ok();
        let agrees = found.iter().any(|path| path == entered)
            || found.iter().any(|path| real(path) == real(entered));
        matches!(self.note(entered).state, State::File(_)) && agrees
    }
}

pub(crate) fn resolve(
    source: &Arc<Seen>,
    scanned: &Scanned,
    search: Option<&SearchPath>,
    files: &Files<'_>,
) -> Resolved {
    let unknown = SearchPath::default();
    let mut doubt = scanned.doubt.clone();
    let mut resolver = Resolver {
        files,
        search: search.unwrap_or(&unknown),
        aliases: Vec::new(),
        inputs: BTreeMap::new(),
    };
    let (dirs, ignored) = (
        [&resolver.search.quoted[..], &resolver.search.angled].concat(),
        &resolver.search.ignored,
    );
    for dir in ignored.iter().filter(|dir| !dirs.contains(dir)) {
        if resolver.note(dir).state == State::Folder {
            resolver.aliases.push(dir);
        }
    }
    let mut searched = BTreeMap::new();
    for include in &scanned.includes {
        let (entered, found) = match include {
            Include::Directive {
                from,
                name,
                quoted,
                next,
                entered,
            } => {
                let beside = quoted.then(|| parent(from));
                let found = searched
                    .entry((name, beside, next))
                    .or_insert_with(|| resolver.look(name, beside, *next));
                if found.is_empty() {
                    doubt = Some(format!("`{name}` was included but is no longer there"));
                }
                (entered.as_ref(), found.clone())
            }
            // The name that it was asked for by is its path below one of the folders, or the whole path.
            Include::Forced(path) => {
                let below = dirs
                    .iter()
                    .map(String::as_str)
                    .chain(["."])
                    .filter_map(|dir| path.strip_prefix(dir)?.strip_prefix('/'));
                let names: Vec<_> = below.chain([path.as_str()]).collect();
                (
                    Some(path),
                    names
                        .into_iter()
                        .flat_map(|name| resolver.look(name, Some(""), false))
                        .collect(),
                )
            }
        };
        if let Some(entered) = entered.filter(|entered| !resolver.confirm(entered, &found)) {
            doubt = Some(format!(
                "the search that found `{entered}` could not be repeated"
            ));
        }
    }
    if search.is_none() {
        doubt = Some("the host compiler does not list its search path".into());
        let shown = scanned
            .lines
            .files()
            .map(|name| files.get(name))
            .filter(|seen| matches!(seen.state, State::File(_)));
        resolver
            .inputs
            .extend(shown.map(|seen| (seen.name.clone(), seen)));
    }

    let read: Vec<_> = resolver
        .inputs
        .values()
        .chain([source])
        .filter(|seen| matches!(seen.state, State::File(_)))
        .cloned()
        .collect();
    let beside = |seen: &Seen| parent(&files.roots.arg(&seen.name)).to_owned();
    let everywhere: BTreeSet<_> = read.iter().map(|seen| beside(seen)).collect();
    let mut missed = Vec::new();
    for seen in &read {
        let probes = seen.probes.get_or_init(|| {
            let bytes = std::fs::read(files.roots.path(&seen.name)).unwrap_or_default();
            Probes::scan(
                &String::from_utf8_lossy(&bytes),
                seen.name.starts_with(TOOLKIT),
            )
        });
        if probes.computed {
            doubt = Some(format!(
                "`{}` gives __has_include a name that a macro computes",
                seen.name
            ));
        }
        for probe in &probes.names {
            let own = BTreeSet::from([beside(seen)]);
            for dir in (if probe.in_macro { &everywhere } else { &own })
                .iter()
                .chain(&dirs)
            {
                let seen = resolver.note(&join(dir, &probe.name));
                missed.extend((seen.state == State::Absent).then(|| seen.name.clone()));
            }
        }
    }
    if let Some(seen) = resolver
        .inputs
        .values()
        .find(|seen| seen.state == State::Unreadable)
    {
        doubt = Some(format!("`{}` is not a plain, readable file", seen.name));
    }
    let folders = everywhere
        .iter()
        .chain(&dirs)
        .filter(|_| doubt.is_some())
        .map(|dir| files.roots.name(dir))
        .collect();
    Resolved {
        inputs: resolver.inputs.into_values().collect(),
        missed,
        doubt,
        folders,
    }
}
