//! What every unit's work shares: the build's context, running a tool, and doing a step once.

use crate::base::process::{self, Finished};
use crate::base::scratch::{Scratch, TempDir};
use crate::exec::schedule::{Demand, Gate, Slot};
use crate::inputs::files::{Files, Inputs};
use crate::inputs::lookup::Lookup;
use crate::nvcc::{Role, Toolchain};
use crate::plan::{Options, Platform};
use crate::store::{Cache, Claim, Kind};
use crate::{
    Error, ErrorKind, Result, base::roots::Roots, inputs::diagnostics, lock, session::Event,
    store::key::Fields,
};
use cukiln_stamp::Digest;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, path::Path, process::Command, sync::Mutex};

/// After this long, a wait for another build is announced.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// After this long, the other build is taken to be stuck.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Preprocess,
    FrontEnd,
    Ptxas,
    Compile,
    Link,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::FrontEnd => "front end",
            Self::Ptxas => "ptxas",
            Self::Compile => "compile",
            Self::Link => "link",
        }
    }

    /// A guess at its milliseconds for an input of `size` bytes, until it has been timed.
    fn guess(self, size: u64) -> u64 {
        match self {
            // Far more than it takes: a short source can expand to a long compile, and only preprocessing shows that.
            Self::Preprocess => 5000,
            Self::Link => 150,
            Self::FrontEnd => 400 + size / 8,
            Self::Ptxas => 100 + size / 400,
            Self::Compile => 2000 + size / 5,
        }
    }
}

/// Each step's milliseconds and peak memory when it last ran, by unit and step.
#[derive(Default)]
pub(crate) struct Timings(Mutex<BTreeMap<String, (u64, u64)>>);

impl Timings {
    pub fn decode(bytes: &[u8]) -> Self {
        let timing = |line: &str| {
            let mut parts = line.splitn(3, ' ');
            let timing = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some((parts.next()?.to_owned(), timing))
        };
        Self(Mutex::new(
            String::from_utf8_lossy(bytes)
                .lines()
                .filter_map(timing)
                .collect(),
        ))
    }

    pub fn encode(&self) -> String {
        lock(&self.0)
            .iter()
            .map(|(step, (time, memory))| format!("{time} {memory} {step}\n"))
            .collect()
    }
}

pub(crate) struct Context<'a> {
    pub roots: &'a Roots,
    pub files: &'a Files<'a>,
    pub cache: &'a Cache<'a>,
    pub lookup: Lookup<'a>,
    pub toolchain: &'a Toolchain,
    pub platform: &'a Platform,
    pub scratch: &'a Scratch,
    pub gate: Gate,
    pub timings: Timings,
    /// The program, with its arguments, that compilers are run through.
    pub launcher: Vec<String>,
    /// The linker's variables.
    pub link_env: Fields,
    pub verify: bool,
    pub started: Instant,
    pub on_event: &'a (dyn Fn(Event<'_>) + Sync),
}

impl Context<'_> {
    /// The flags, and the contents of the files that they name.
    pub fn flag_fields(&self, options: &Options) -> Fields {
        let mut fields = options.compiler_fields();
        for name in &options.named_files {
            fields.add(format!("`{name}`"), self.files.get(name).state);
        }
        if options.positional {
            fields.add("the project's path", self.roots.project.display());
            fields.add_all("a root's path", self.roots.named().map(|(_, path)| path));
        }
        fields
    }

    /// All that a compiler's result depends on, apart from its input.
    pub fn compiler_fields(&self, options: &Options) -> Fields {
        self.toolchain
            .fields(Role::Fingerprint)
            .and(&self.flag_fields(options))
            .with("launcher", !self.launcher.is_empty())
    }
}

/// What happened to one unit.
#[derive(Default)]
pub(crate) struct Log {
    pub unit: String,
    /// The steps that ran.
    pub steps: Vec<Step>,
    /// The fields of its first key.
    pub fields: Fields,
    pub inputs: Vec<Inputs>,
    /// Why it can't be found from its files alone, and where an unknown input could appear.
    pub doubt: Option<String>,
    pub folders: Vec<String>,
    pub warnings: String,
    /// The digest of what it made, if that will be verified.
    pub result: Option<Digest>,
}

/// The work on one unit.
pub(super) struct Job<'a> {
    pub context: &'a Context<'a>,
    pub log: Log,
    /// Whether to take results from the cache, and to give them to it.
    pub reads: bool,
    pub writes: bool,
    subject: &'a str,
    /// The size of what its next step reads, as far as that is known: the source, its expanded text, or the PTX.
    pub size: u64,
    stages: &'static [Step],
    slot: Slot<'a>,
}

/// A step's result, and the key to keep it under, if it may be kept.
pub(super) type Made = (Vec<u8>, Option<Digest>);

impl<'a> Job<'a> {
    /// A job on `subject`, a source or a library, that may go through `stages`.
    pub fn new(
        context: &'a Context<'a>,
        unit: String,
        subject: &'a str,
        stages: &'static [Step],
        fresh: bool,
    ) -> Self {
        let size = fs::metadata(context.roots.path(subject)).map_or(0, |metadata| metadata.len());
        let log = Log {
            unit,
            ..Log::default()
        };
        Self {
            context,
            log,
            reads: !fresh,
            writes: true,
            subject,
            size,
            stages,
            slot: context.gate.slot(),
        }
    }

    /// Takes the unit out of the cache's hands.
    pub fn bypass_cache(&mut self, why: String) {
        (self.reads, self.writes, self.log.doubt) = (false, false, Some(why));
    }

    pub fn finish(self) -> Log {
        self.log
    }

    pub fn demand(&self, step: Step) -> Demand {
        let timings = lock(&self.context.timings.0);
        let timing = |step: &Step| {
            timings
                .get(&format!("{} {}", step.name(), self.log.unit))
                .copied()
        };
        let remaining = self.stages.iter().skip_while(|stage| **stage != step);
        let remaining = remaining
            .map(|stage| timing(stage).map_or(stage.guess(self.size), |(time, _)| time))
            .sum();
        Demand {
            remaining,
            memory: timing(&step).map_or(0, |(_, memory)| memory),
        }
    }

    /// Waits until `step` may start a process.
    pub fn take_slot(&mut self, step: Step) -> Result<()> {
        self.slot.acquire(self.demand(step))
    }

    pub fn get(&self, key: Digest, kind: Kind) -> Option<Vec<u8>> {
        self.reads
            .then(|| self.context.cache.get(key, kind))
            .flatten()
    }

    /// Takes a slot and the claim on `key`, unless `ready` gives the result first. No slot is held while another unit
    /// or build has the claim.
    pub fn claim<T>(
        &mut self,
        key: Digest,
        step: Step,
        ready: impl Fn(&Self) -> Option<T>,
    ) -> Result<Result<T, Option<Claim>>> {
        if let Some(result) = ready(self) {
            return Ok(Ok(result));
        }
        self.take_slot(step)?;
        let (cache, start, mut said) = (self.context.cache, Instant::now(), false);
        let mut claim = cache.try_claim(key);
        let waited = claim.is_none();
        while claim.is_none() && start.elapsed() < LONGEST_WAIT {
            self.slot.release();
            if self.context.gate.is_cancelled() {
                return Err(Error::cancelled());
            }
            if start.elapsed() > LONG_WAIT
                && !std::mem::replace(&mut said, true)
                && !cache.is_ours(key)
            {
                let note = format!(
                    "waiting for another build that is working on `{}` ({})",
                    self.subject,
                    step.name()
                );
                (self.context.on_event)(Event::Note(&note));
            }
            std::thread::sleep(Duration::from_millis(10));
            claim = cache.try_claim(key);
        }
        if let Some(result) = ready(self) {
            return Ok(Ok(result));
        }
        if waited {
            self.take_slot(step)?;
        }
        Ok(Err(claim))
    }

    /// The entry under `key`, which `make` makes if no one has.
    pub fn cached(
        &mut self,
        key: Digest,
        kind: Kind,
        step: Step,
        make: impl FnOnce(&mut Self) -> Result<Made>,
    ) -> Result<Vec<u8>> {
        self.claim(key, step, |job| job.get(key, kind))?
            .or_else(|_claim| {
                let (payload, key) = make(self)?;
                if let Some(key) = key.filter(|_| self.writes) {
                    self.context.cache.put(key, kind, &payload);
                }
                Ok(payload)
            })
    }

    /// A folder for a step whose key is `key`, with a copy of each project file that a flag names.
    pub fn work_dir(&self, key: Digest, options: &Options) -> Result<TempDir> {
        let dir = self.context.scratch.dir(&key.short())?;
        for name in options
            .named_files
            .iter()
            .filter(|name| !name.starts_with(['$', '/']) && !name.contains(".."))
        {
            let copy = dir.join(name);
            let copied = copy
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::copy(self.context.roots.path(name), &copy));
            copied.map_err(Error::io("copy to", &copy))?;
        }
        Ok(dir)
    }

    /// Runs a tool for `step`, with `dir` for its temporary files. The caller holds a slot.
    pub fn run(&mut self, step: Step, command: &mut Command, dir: &Path) -> Result<Finished> {
        let start = Instant::now();
        let finished = process::run(command, dir).map_err(|error| {
            let what = format!("cannot run `{}`: {error}", command.get_program().display());
            Error::new(
                ErrorKind::Toolchain,
                what,
                "check that it is installed, and CUKILN_LAUNCHER if that is set",
            )
        })?;
        let timing = (start.elapsed().as_millis() as u64, finished.peak);
        if finished.status.success() || finished.was_killed() {
            lock(&self.context.timings.0)
                .insert(format!("{} {}", step.name(), self.log.unit), timing);
        }
        if !self.log.steps.contains(&step) {
            self.log.steps.push(step);
        }
        if finished.status.success() {
            Ok(finished)
        } else {
            Err(self.failure(step, &finished))
        }
    }

    fn failure(&self, step: Step, finished: &Finished) -> Error {
        let (_, stderr) = crate::inputs::SearchPath::extract(&finished.stderr);
        // The linker's standard output is its list of files, and the front end's a version banner.
        let stdout =
            if matches!(step, Step::Link | Step::FrontEnd) && !self.context.platform.is_msvc() {
                ""
            } else {
                &finished.stdout
            };
        let output = self
            .context
            .roots
            .expand(&diagnostics::distinct([stdout, &stderr]).join("\n"));
        let ptx = format!(
            "{}{}",
            self.subject,
            if self.subject.ends_with(".ptx") {
                ""
            } else {
                " (as PTX)"
            }
        );
        let output = output
            .replace(super::preprocess::TEXT, self.subject)
            .replace("unit.ptx", &ptx);
        let what = format!(
            "cannot build `{}` (step `{}` of {}, {}):\n{output}",
            self.subject,
            step.name(),
            self.log.unit,
            finished.status
        );
        if let Some(help) = self.context.toolchain.host_compiler_help(&output) {
            return Error::new(ErrorKind::Toolchain, what, help);
        }
        let help = match finished.was_killed() {
            true => {
                "the compiler was killed, most likely for lack of memory: run fewer jobs with `-j` or CARGO_BUILD_JOBS, or split the file. What finished stays cached"
            }
            false => "fix what the tool reports and build again; what finished stays cached",
        };
        Error::new(ErrorKind::Compile, what, help)
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let limit = cukiln_stamp::manifest::MAX_ARTIFACT_SIZE;
    match fs::metadata(path)
        .map_err(Error::io("read the compiler's output", path))?
        .len()
    {
        size if size > limit => {
            let what = format!(
                "`{}` has {size} bytes, and the limit is {limit}",
                path.display()
            );
            Err(Error::new(
                ErrorKind::Compile,
                what,
                "split the source, or build fewer archs",
            ))
        }
        _ => fs::read(path).map_err(Error::io("read", path)),
    }
}

pub(super) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, bytes).map_err(Error::io("write", path))
}

/// An entry that passed its digest and still can't be read was written by something else.
pub(super) fn malformed() -> Error {
    Error::new(
        ErrorKind::Io,
        "a cache entry is not of the kind that its key promises",
        "run `cargo cukiln cache clear`",
    )
}
