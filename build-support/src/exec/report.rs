//! What happened to each unit of a build, and why. The last report of each set is kept in the cache.

use crate::exec::{Log, Step};
use crate::inputs::files::{Seen, State};
use crate::store::{Cache, Kind};
use crate::{Error, ErrorKind, Result, base::frames, store::key::Fields};
use cukiln_stamp::Digest;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{path::Path, sync::Arc};

/// How a unit came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// From the cache, without a process.
    Hit,
    /// From the cache, after preprocessing showed that its code was unchanged.
    Preprocessed,
    /// A compiler or the linker ran.
    Compiled,
}

impl Outcome {
    /// One word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Preprocessed => "preprocessed",
            Self::Compiled => "compiled",
        }
    }
}

/// One image, object or library.
#[derive(Clone, Debug)]
pub struct Unit {
    /// Its file's name.
    pub name: String,
    /// The steps that ran.
    pub steps: Vec<String>,
    /// What differed from the build before.
    pub causes: Vec<String>,
    fields: Vec<u8>,
}

impl Unit {
    /// How it came to be.
    pub fn outcome(&self) -> Outcome {
        match &self.steps[..] {
            [] => Outcome::Hit,
            [only] if only == Step::Preprocess.name() => Outcome::Preprocessed,
            _ => Outcome::Compiled,
        }
    }
}

/// One build of one set.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The set's name.
    pub set: String,
    /// Its units.
    pub units: Vec<Unit>,
    /// The state of each path that it depended on.
    files: Fields,
    /// The shareable cache entries that it used.
    pub(crate) entries: Vec<(Kind, Digest)>,
}

fn index_key(project: &Path) -> Digest {
    Fields::default()
        .with(
            "project",
            project
                .canonicalize()
                .unwrap_or_else(|_| project.into())
                .display(),
        )
        .key("sets")
}

fn report_key(project: &Path, set: &str) -> Digest {
    Fields::default()
        .with("project", index_key(project))
        .with("set", set)
        .key("report")
}

/// The last report of each set that was built in the folder `project`.
pub fn last_reports(project: &Path) -> Result<Vec<Report>> {
    let cache = Cache::local(&|_| ())?;
    let index = cache.get_local(index_key(project)).unwrap_or_default();
    let keys = index.as_chunks::<32>().0.iter().map(|key| Digest(*key));
    let reports: Vec<_> = keys
        .filter_map(|key| Report::decode(&cache.get_local(key)?))
        .collect();
    if reports.is_empty() {
        let what = format!(
            "the cache has no record of a build in `{}`",
            project.display()
        );
        return Err(Error::new(
            ErrorKind::Config,
            what,
            "build first, with the same CUKILN_CACHE_DIR, and run this in the crate's folder",
        ));
    }
    Ok(reports)
}

/// How the paths of `log` differ from `before`.
fn file_changes(log: &Log, before: &HashMap<&str, &str>, fields: &Fields) -> Vec<String> {
    let (mut changed, mut new) = (BTreeSet::new(), BTreeSet::new());
    // A file that is a field of the key has been compared already.
    for seen in log
        .inputs
        .iter()
        .flat_map(|inputs| inputs.iter())
        .filter(|seen| fields.all(&format!("`{}`", seen.name)).next().is_none())
    {
        let name = &seen.name;
        match (before.get(name.as_str()), seen.state) {
            (Some(old), state) if *old == state.to_string() => false,
            (Some(&"absent"), _) => changed.insert(format!("`{name}` appeared")),
            (Some(_), State::Absent) => changed.insert(format!("`{name}` was removed")),
            (Some(_), _) => changed.insert(format!("`{name}` changed")),
            (None, State::File(_)) => new.insert(format!("`{name}` is now used")),
            (None, _) => false,
        };
    }
    if changed.is_empty() {
        new.into_iter().take(3).collect()
    } else {
        changed.into_iter().collect()
    }
}

impl Report {
    /// The report of a build, explained against the one before it, and stored in its place.
    pub(crate) fn record(
        cache: &Cache<'_>,
        folders: [&Path; 2],
        set: &str,
        logs: &[Log],
        inputs: &BTreeMap<String, Arc<Seen>>,
    ) -> Self {
        let key = report_key(folders[0], set);
        let all_hits = logs.iter().all(|log| log.steps.is_empty());
        let previous = (!all_hits)
            .then(|| Self::decode(&cache.get_local(key)?))
            .flatten()
            .unwrap_or_default();
        let before: HashMap<_, _> = previous.files.iter().collect();
        let old_units: HashMap<_, _> = previous
            .units
            .iter()
            .map(|unit| (&unit.name, &unit.fields))
            .collect();
        let explain = |log: &Log| {
            let mut causes = match old_units
                .get(&log.unit)
                .and_then(|fields| Fields::decode(fields))
            {
                None if previous.units.is_empty() => {
                    vec!["no earlier build of this project is recorded".into()]
                }
                None => vec!["it was not part of the previous build".into()],
                Some(old) => {
                    let (settings, files) = (
                        log.fields.changes_since(&old),
                        file_changes(log, &before, &log.fields),
                    );
                    let files = files
                        .into_iter()
                        .filter(|change| settings.is_empty() || !change.ends_with("is now used"));
                    files.chain(settings.clone()).collect()
                }
            };
            causes.extend(
                log.doubt
                    .iter()
                    .map(|doubt| format!("it is never a plain hit, because {doubt}")),
            );
            if causes.is_empty() {
                causes.push(
                    "nothing changed, but its cache entry was missing, evicted or damaged".into(),
                );
            }
            causes
        };
        let unit = |log: &Log| Unit {
            name: log.unit.clone(),
            steps: log.steps.iter().map(|step| step.name().into()).collect(),
            causes: if log.steps.is_empty() {
                Vec::new()
            } else {
                explain(log)
            },
            fields: log.fields.encode(),
        };
        let files = inputs.values().fold(Fields::default(), |fields, seen| {
            fields.with(&seen.name, seen.state)
        });
        let report = Self {
            set: set.into(),
            units: logs.iter().map(unit).collect(),
            files,
            entries: cache.used(),
        };
        cache.put_local(key, &report.encode());
        for index_key in folders.map(index_key) {
            let index = cache.get_local(index_key).unwrap_or_default();
            if !index.as_chunks().0.contains(&key.0) {
                cache.put_local(index_key, &[&index[..], &key.0].concat());
            }
        }
        report
    }

    fn encode(&self) -> Vec<u8> {
        let unit = |Unit {
                        name,
                        steps,
                        causes,
                        fields,
                    }: &Unit| {
            frames::encode([
                name.as_bytes(),
                &frames::encode(steps),
                &frames::encode(causes),
                fields,
            ])
        };
        let entries: Vec<u8> = self
            .entries
            .iter()
            .flat_map(|(kind, key)| [*kind as u8].into_iter().chain(key.0))
            .collect();
        frames::encode([
            self.set.as_bytes(),
            &frames::encode(self.units.iter().map(unit)),
            &self.files.encode(),
            &entries,
        ])
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let strings = |bytes| {
            Some(
                frames::texts(bytes)?
                    .into_iter()
                    .map(String::from)
                    .collect(),
            )
        };
        let unit = |bytes| {
            let [name, steps, causes, fields] = frames::split(bytes)?;
            Some(Unit {
                name: str::from_utf8(name).ok()?.into(),
                steps: strings(steps)?,
                causes: strings(causes)?,
                fields: fields.into(),
            })
        };
        let entry = |[kind, key @ ..]: &[u8; 33]| Some((Kind::from_index(*kind)?, Digest(*key)));
        let [set, units, files, entries] = frames::split(bytes)?;
        Some(Self {
            set: str::from_utf8(set).ok()?.into(),
            units: frames::decode(units)?
                .into_iter()
                .map(unit)
                .collect::<Option<_>>()?,
            files: Fields::decode(files)?,
            entries: entries
                .as_chunks()
                .0
                .iter()
                .map(entry)
                .collect::<Option<_>>()?,
        })
    }
}
