//! What happened to each unit of a build, and why. The last report of each set is kept in the cache.

use super::log::{Log, Span};
use super::progress::short_size;
use crate::base::frames;
use crate::exec::step::Step;
use crate::inputs::files::{Seen, State};
use crate::store::{Bucket, Cache, Fields, Key};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How many newly used files are named, when nothing else has changed.
const NAMED_NEW_FILES: usize = 3;

/// How a unit came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// From the cache, without a process.
    Hit,
    /// From the cache, after reading its source showed that its code was unchanged.
    Preprocessed,
    /// A compiler or the linker ran.
    Compiled,
}

impl Outcome {
    const ALL: [Self; 3] = [Self::Hit, Self::Preprocessed, Self::Compiled];

    /// One word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Preprocessed => "preprocessed",
            Self::Compiled => "compiled",
        }
    }

    fn of(log: &Log) -> Self {
        match (log.spans.is_empty(), log.was_compiled()) {
            (true, _) => Self::Hit,
            (false, false) => Self::Preprocessed,
            (false, true) => Self::Compiled,
        }
    }
}

/// One process of a unit.
#[derive(Clone, Debug)]
pub struct Run {
    /// The name of its step.
    pub step: String,
    /// When it started, since the start of the build.
    pub start: Duration,
    /// How long it took.
    pub time: Duration,
    /// Its peak memory in bytes.
    pub peak: u64,
}

/// One image, object or library.
#[derive(Clone, Debug)]
pub struct UnitReport {
    /// Its file's name.
    pub name: String,
    /// How it came to be.
    pub outcome: Outcome,
    /// Its processes.
    pub runs: Vec<Run>,
    /// What differed from the build before.
    pub causes: Vec<String>,
    fields: Fields,
}

impl UnitReport {
    /// The steps that ran, in their order.
    pub fn steps(&self) -> Vec<&'static str> {
        let has_run = |name: &&str| self.runs.iter().any(|run| run.step == *name);
        Vec::from_iter(Step::ALL.map(Step::name).into_iter().filter(has_run))
    }

    /// The time of all its processes together.
    pub fn time(&self) -> Duration {
        self.runs.iter().map(|run| run.time).sum()
    }

    /// The peak memory of its largest process, in bytes.
    pub fn peak(&self) -> u64 {
        self.runs.iter().map(|run| run.peak).max().unwrap_or(0)
    }

    fn encode(&self) -> Vec<u8> {
        let Self {
            name,
            outcome,
            runs,
            causes,
            fields,
        } = self;
        let run = |run: &Run| {
            format!(
                "{} {} {} {}",
                run.start.as_millis(),
                run.time.as_millis(),
                run.peak,
                run.step
            )
        };
        let mut own = Fields::default();
        own.add("name", name)
            .add("outcome", outcome.name())
            .add_all("run", runs.iter().map(run))
            .add_all("cause", causes);
        frames::encode([own.encode(), fields.encode()])
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let [own, fields] = frames::split(bytes)?;
        let own = Fields::decode(own)?;
        let run = |text: &str| {
            let mut words = text.splitn(4, ' ');
            let mut number = || words.next()?.parse().ok();
            let start = Duration::from_millis(number()?);
            let time = Duration::from_millis(number()?);
            Some(Run {
                start,
                time,
                peak: number()?,
                step: words.next()?.into(),
            })
        };
        Some(Self {
            name: own.get("name")?.into(),
            outcome: Outcome::ALL
                .into_iter()
                .find(|outcome| own.get("outcome") == Some(outcome.name()))?,
            runs: own.all("run").map(run).collect::<Option<_>>()?,
            causes: own.all("cause").map(String::from).collect(),
            fields: Fields::decode(fields)?,
        })
    }
}

impl fmt::Display for UnitReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, causes) = (&self.name, self.causes.join("; "));
        let cost = format!(
            "({:.1}s, {})",
            self.time().as_secs_f64(),
            short_size(self.peak())
        );
        match self.outcome {
            Outcome::Hit => write!(f, "{name}: hit"),
            Outcome::Preprocessed => write!(f, "{name}: hit after preprocessing: {causes} {cost}"),
            Outcome::Compiled => write!(
                f,
                "{name}: compiled: {causes} [{}] {cost}",
                self.steps().join(", ")
            ),
        }
    }
}

/// One build of one set.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The set's name.
    pub set: String,
    /// Its units.
    pub units: Vec<UnitReport>,
    /// The state of each path that it depended on.
    files: Fields,
    /// The shareable cache entries that it used.
    pub(crate) entries: Vec<Key>,
}

fn folder_fields(folder: &Path) -> Fields {
    Fields::default().with(
        "folder",
        folder
            .canonicalize()
            .unwrap_or_else(|_| folder.into())
            .display(),
    )
}

/// The key of the list of the sets that were built in `folder`.
fn index_key(folder: &Path) -> Key {
    Bucket::Report.key(&folder_fields(folder))
}

/// The build before, to explain this one against.
struct Previous<'a> {
    files: HashMap<&'a str, &'a str>,
    units: HashMap<&'a str, &'a Fields>,
}

impl<'a> Previous<'a> {
    fn new(report: &'a Report) -> Self {
        Self {
            files: report
                .files
                .iter()
                .map(|field| (field.label.as_str(), field.value.as_str()))
                .collect(),
            units: report
                .units
                .iter()
                .map(|unit| (unit.name.as_str(), &unit.fields))
                .collect(),
        }
    }

    fn causes(&self, log: &Log) -> Vec<String> {
        let mut causes = match self.units.get(log.unit.as_str()) {
            Some(fields) => self.changes(log, fields),
            None if self.units.is_empty() => {
                vec!["no earlier build of this project is recorded".into()]
            }
            None => vec!["it was not part of the previous build".into()],
        };
        causes.extend(
            log.incomplete
                .iter()
                .map(|incomplete| format!("it is never a plain hit, because {incomplete}")),
        );
        if causes.is_empty() {
            causes.push(
                "nothing changed, but its cache entry was missing, evicted or damaged".into(),
            );
        }
        causes.extend(
            log.opaque
                .iter()
                .map(|why| format!("nvcc runs as one opaque command, because {why}")),
        );
        causes
    }

    fn changes(&self, log: &Log, fields: &Fields) -> Vec<String> {
        let mut changed = BTreeSet::new();
        let mut new = BTreeSet::new();
        // A file that is a field of the key is compared with the other fields.
        let inputs = log.inputs.iter().flat_map(|inputs| inputs.iter());
        for seen in inputs.filter(|seen| log.fields.get(&Fields::file_label(&seen.name)).is_none())
        {
            let name = &seen.name;
            match (self.files.get(name.as_str()), seen.state) {
                (Some(old), state) if *old == state.to_string() => false,
                (Some(&"absent"), _) => changed.insert(format!("`{name}` appeared")),
                (Some(_), State::Absent) => changed.insert(format!("`{name}` was removed")),
                (Some(_), _) => changed.insert(format!("`{name}` changed")),
                (None, State::File(_)) => new.insert(format!("`{name}` is now used")),
                (None, _) => false,
            };
        }
        let changes: Vec<_> = changed
            .into_iter()
            .chain(log.fields.changes_since(fields))
            .collect();
        if changes.is_empty() {
            new.into_iter().take(NAMED_NEW_FILES).collect()
        } else {
            changes
        }
    }

    fn unit(&self, log: &Log) -> UnitReport {
        let run = |span: &Span| Run {
            step: span.step.name().into(),
            start: span.start,
            time: span.time,
            peak: span.peak,
        };
        UnitReport {
            name: log.unit.clone(),
            outcome: Outcome::of(log),
            runs: log.spans.iter().map(run).collect(),
            causes: if log.spans.is_empty() {
                Vec::new()
            } else {
                self.causes(log)
            },
            fields: log.fields.clone(),
        }
    }
}

impl Report {
    /// The report of a build in the folder `project`, explained against the one before it and stored
    /// in its place. It can also be found from the folder `package`.
    pub(crate) fn record(
        cache: &Cache<'_>,
        project: &Path,
        package: &Path,
        set: &str,
        logs: &[Log],
        inputs: &BTreeMap<String, Arc<Seen>>,
    ) -> Self {
        let subject = folder_fields(project).with("set", set).digest();
        let report = Self::replace(cache, Bucket::Report.key_of(subject), set, logs, inputs);
        for index_key in [project, package].map(index_key) {
            let index = cache.get_local(index_key).unwrap_or_default();
            if !index.as_chunks().0.contains(&subject.0) {
                cache.put(index_key, &[&index[..], &subject.0].concat());
            }
        }
        report
    }

    /// The report of `logs`, explained against the one under `key` and stored in its place.
    pub(super) fn replace(
        cache: &Cache<'_>,
        key: Key,
        set: &str,
        logs: &[Log],
        inputs: &BTreeMap<String, Arc<Seen>>,
    ) -> Self {
        let needs_explaining = logs.iter().any(|log| !log.spans.is_empty());
        let stored = cache.get_local(key).unwrap_or_default();
        let before = needs_explaining.then(|| Self::decode(&stored)).flatten();
        let before = before.unwrap_or_default();
        let previous = Previous::new(&before);
        let mut files = Fields::default();
        for seen in inputs.values() {
            files.add(&seen.name, seen.state);
        }
        let report = Self {
            set: set.into(),
            units: logs.iter().map(|log| previous.unit(log)).collect(),
            files,
            entries: cache.used(),
        };
        let bytes = report.encode();
        if bytes != stored {
            cache.put(key, &bytes);
        }
        report
    }

    pub(super) fn load(cache: &Cache<'_>, key: Key) -> Option<Self> {
        Self::decode(&cache.get_local(key)?)
    }

    /// The last report of each set that was built in `folder`.
    pub(crate) fn last_in(cache: &Cache<'_>, folder: &Path) -> Vec<Self> {
        let index = cache.get_local(index_key(folder)).unwrap_or_default();
        let load = |subject: &[u8; 32]| {
            Self::load(cache, Bucket::Report.key_of(cukiln_stamp::Digest(*subject)))
        };
        index.as_chunks().0.iter().filter_map(load).collect()
    }

    fn encode(&self) -> Vec<u8> {
        let units = frames::encode(self.units.iter().map(UnitReport::encode));
        frames::encode([
            self.set.clone().into(),
            units,
            self.files.encode(),
            Key::encode_all(&self.entries),
        ])
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let [set, units, files, entries] = frames::split(bytes)?;
        Some(Self {
            set: str::from_utf8(set).ok()?.into(),
            units: frames::decode(units)?
                .into_iter()
                .map(UnitReport::decode)
                .collect::<Option<_>>()?,
            files: Fields::decode(files)?,
            entries: Key::decode_all(entries)?,
        })
    }
}
