//! Repeats the preprocessor's searches, to list each path that it opened or would have opened first.

use super::discovered::Discovered;
use super::files::{Files, Moment, Seen, State};
use super::markers::Directive;
use super::text::{Include, Scanned};
use crate::base::roots::{join, parent};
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
    /// Splits what a preprocessor run with `-v` printed into its search path and its messages.
    pub fn extract(stderr: &str) -> (Option<Self>, String) {
        #[derive(Clone, Copy)]
        enum List {
            Quoted,
            Angled,
        }
        let mut first = None;
        let mut current = Self::default();
        let mut list = None;
        let mut messages = String::new();
        for line in stderr.lines() {
            if let Some(dir) = ignored_folder(line) {
                current.ignored.push(dir.into());
                continue;
            }
            match (line, list) {
                ("#include \"...\" search starts here:", _) => list = Some(List::Quoted),
                ("#include <...> search starts here:", _) => list = Some(List::Angled),
                ("End of search list.", _) => {
                    first.get_or_insert(std::mem::take(&mut current));
                    list = None;
                }
                (_, Some(List::Quoted)) => current.quoted.extend(line.get(1..).map(String::from)),
                (_, Some(List::Angled)) => current.angled.extend(line.get(1..).map(String::from)),
                _ if line.starts_with("  as it is a non-system directory") => {}
                _ if line.starts_with("clang -cc1 version") => {}
                _ => messages.extend([line, "\n"]),
            }
        }
        (first, messages)
    }

    fn folders(&self) -> impl Iterator<Item = &str> {
        self.quoted.iter().chain(&self.angled).map(String::as_str)
    }
}

fn ignored_folder(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("ignoring ")?;
    let quoted = rest
        .strip_prefix("nonexistent directory \"")
        .or(rest.strip_prefix("duplicate directory \""))?;
    quoted.strip_suffix('"')
}

struct IncludeResolver<'a> {
    files: &'a Files<'a>,
    search: &'a SearchPath,
    /// Ignored folders that exist, under a path that may one day lead elsewhere.
    aliases: Vec<&'a str>,
    inputs: BTreeMap<String, Arc<Seen>>,
    missed: Vec<String>,
    incomplete: Option<String>,
}

impl<'a> IncludeResolver<'a> {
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

    /// Repeats the search for `directive`, from the folder `beside` if it is quoted. It records each
    /// path on the way, and returns those that have the file.
    fn look(&mut self, directive: &Directive, beside: &str) -> Vec<String> {
        let search = self.search;
        let mut dirs = Vec::new();
        if directive.quoted {
            dirs.push(beside);
            dirs.extend(search.quoted.iter().map(String::as_str));
        }
        dirs.extend(search.angled.iter().map(String::as_str));
        let mut found = Vec::new();
        for path in dirs.into_iter().map(|dir| join(dir, &directive.name)) {
            if matches!(self.note(&path).state, State::File(_) | State::Unreadable) {
                found.push(path);
                // Where an `#include_next` starts is not known, so every folder counts.
                if !directive.next {
                    break;
                }
            }
        }
        for alias in self.aliases.clone() {
            self.note(&join(alias, &directive.name));
        }
        found
    }

    /// Records the file that was opened, and checks that it is among those that our search found.
    fn confirm(&mut self, entered: &str, found: &[String]) {
        let real = |path: &str| self.files.roots.project.join(path).canonicalize().ok();
        let agrees = found.iter().any(|path| path == entered)
            || found.iter().any(|path| real(path) == real(entered));
        if !(self.note(entered).is_file() && agrees) {
            self.incomplete = Some(format!(
                "the search that found `{entered}` could not be repeated"
            ));
        }
    }

    fn note_ignored_folders(&mut self) {
        let search = self.search;
        for dir in &search.ignored {
            if search.folders().all(|used| used != dir) && self.note(dir).state == State::Folder {
                self.aliases.push(dir);
            }
        }
    }

    fn follow_includes(&mut self, includes: &BTreeSet<Include>) {
        let mut searched = BTreeMap::new();
        for include in includes {
            match include {
                Include::Directive {
                    directive,
                    from,
                    entered,
                } => {
                    let beside = if directive.quoted { parent(from) } else { "" };
                    let found = searched
                        .entry((directive, beside))
                        .or_insert_with(|| self.look(directive, beside));
                    if found.is_empty() {
                        self.incomplete = Some(format!(
                            "`{}` was included but is no longer there",
                            directive.name
                        ));
                    }
                    if let Some(entered) = entered {
                        self.confirm(entered, found);
                    }
                }
                Include::Forced(path) => self.follow_forced(path),
            }
        }
    }

    /// The name that a forced file was asked for by is its path below one of the folders, or the
    /// whole path. Each is searched for.
    fn follow_forced(&mut self, path: &str) {
        let dirs = self.search.folders().chain(["."]);
        let names = dirs
            .filter_map(|dir| path.strip_prefix(dir)?.strip_prefix('/'))
            .chain([path]);
        let mut found = Vec::new();
        for name in names {
            found.extend(self.look(
                &Directive {
                    name: name.into(),
                    quoted: true,
                    next: false,
                },
                "",
            ));
        }
        self.confirm(path, &found);
    }

    /// Records where each `__has_include` of the files that were `read` may have looked.
    fn follow_probes(&mut self, read: &[Arc<Seen>]) {
        let everywhere = self.folders_of(read);
        for seen in read {
            let probes = self.files.probes(seen);
            if probes.computed {
                self.incomplete = Some(format!(
                    "`{}` gives __has_include a name that a macro computes",
                    seen.name
                ));
            }
            for probe in &probes.names {
                let own = self.folders_of(std::slice::from_ref(seen));
                let beside = if probe.in_macro { &everywhere } else { &own };
                for dir in beside
                    .iter()
                    .map(String::as_str)
                    .chain(self.search.folders())
                {
                    let seen = self.note(&join(dir, &probe.name));
                    if seen.state == State::Absent {
                        self.missed.push(seen.name.clone());
                    }
                }
            }
        }
    }

    fn folders_of(&self, files: &[Arc<Seen>]) -> BTreeSet<String> {
        files
            .iter()
            .map(|seen| parent(&self.files.roots.arg(&seen.name)).into())
            .collect()
    }

    /// For a compiler that doesn't say where it searches: the files that its text names.
    fn note_shown_files(&mut self, scanned: &Scanned) {
        self.incomplete = Some("the host compiler does not list its search path".into());
        for seen in scanned.lines.files().map(|name| self.files.get(name)) {
            if seen.is_file() {
                self.inputs.insert(seen.name.clone(), seen);
            }
        }
    }
}

/// Lists what the text of `source` depends on. `search` is the path that the preprocessor printed.
pub(crate) fn resolve(
    source: &Arc<Seen>,
    scanned: &Scanned,
    search: Option<&SearchPath>,
    files: &Files<'_>,
    moment: Moment,
) -> Discovered {
    let unknown = SearchPath::default();
    let mut resolver = IncludeResolver {
        files,
        search: search.unwrap_or(&unknown),
        aliases: Vec::new(),
        inputs: BTreeMap::new(),
        missed: Vec::new(),
        incomplete: scanned.incomplete.clone(),
    };
    resolver.note_ignored_folders();
    resolver.follow_includes(&scanned.includes);
    if search.is_none() {
        resolver.note_shown_files(scanned);
    }
    let all = resolver.inputs.values().chain([source]);
    let read: Vec<_> = all.filter(|seen| seen.is_file()).cloned().collect();
    resolver.follow_probes(&read);
    if let Some(seen) = resolver
        .inputs
        .values()
        .find(|seen| seen.state == State::Unreadable)
    {
        resolver.incomplete = Some(format!("`{}` is not a plain, readable file", seen.name));
    }
    let mut folders = Vec::new();
    if resolver.incomplete.is_some() {
        let beside = resolver.folders_of(&read);
        let dirs = beside
            .iter()
            .map(String::as_str)
            .chain(resolver.search.folders());
        folders.extend(dirs.map(|dir| files.roots.name(dir)));
    }
    let IncludeResolver {
        inputs,
        missed,
        incomplete,
        ..
    } = resolver;
    Discovered {
        moment,
        inputs: inputs.into_values().collect(),
        missed,
        incomplete,
        folders,
    }
}
