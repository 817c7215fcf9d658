//! Runs an action's tool: again if memory ran short, and with a clear error if it fails.

use super::action::Action;
use super::job::{Job, Span};
use super::made::{Blob, Made};
use super::step::{Step, Timing};
use super::whole;
use crate::base::process::{self, Finished};
use crate::base::roots;
use crate::base::scratch::TempDir;
use crate::inputs::files::Moment;
use crate::inputs::{SearchPath, diagnostics};
use crate::nvcc::Component;
use crate::{Error, ErrorKind, Result};
use cukiln_stamp::files::read_limited;
use cukiln_stamp::manifest::MAX_ARTIFACT_SIZE;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Longer than a tick of a file system's clock, so that a file that was written before the build
/// reads as older than it.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// A tool that has succeeded, and its working folder.
pub(super) struct Ran {
    pub finished: Finished,
    pub folder: PathBuf,
    /// When it started, by the file system's clock and by the system's.
    pub moment: Moment,
    pub started: SystemTime,
    pub time: Duration,
    pub dir: TempDir,
}

impl Ran {
    pub fn read(&self, name: &str) -> Result<Blob> {
        let path = self.folder.join(name);
        let bytes = read(&path)?;
        whole::check(name, &bytes).map_err(|why| {
            let cause =
                format!("a tool reported success, but its output `{name}` is cut short: {why}");
            Error::new(
                ErrorKind::Io,
                cause,
                "check that the disk is not full, and build again",
            )
        })?;
        Ok(Blob::new(bytes))
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    read_limited(path, MAX_ARTIFACT_SIZE).map_err(Error::io("read", path))
}

impl Job<'_> {
    /// A new folder, and the time of its making, which is later than any change before the build.
    pub fn new_dir(&self, name: &str) -> Result<(TempDir, Moment)> {
        std::thread::sleep(CLOCK_TICK.saturating_sub(self.context.started.elapsed()));
        let dir = self.context.scratch.dir(name)?;
        let moment = Moment::of(&dir);
        Ok((dir, moment))
    }

    /// What `action` makes, from the cache if it is there. Its messages are logged.
    pub fn perform_cached(&mut self, action: &Action<'_>) -> Result<Made> {
        self.perform_cached_as(action, Ok)
    }

    /// As `perform_cached`, with `keep` to turn the outputs into what is cached.
    pub fn perform_cached_as(
        &mut self,
        action: &Action<'_>,
        keep: impl FnOnce(Made) -> Result<Made>,
    ) -> Result<Made> {
        let demand = self.demand(action.step, action.input_size());
        let made = self.cached(action.key(self.context), demand, |job| {
            let ran = job.run(action)?;
            keep(job.collect(action, &ran)?)
        })?;
        self.log.warnings += &made.messages;
        Ok(made)
    }

    /// What `action` makes. Its messages are logged.
    pub fn perform(&mut self, action: &Action<'_>) -> Result<Made> {
        let ran = self.run(action)?;
        let made = self.collect(action, &ran)?;
        self.log.warnings += &made.messages;
        Ok(made)
    }

    /// The outputs and the messages of an action that has run.
    pub fn collect(&self, action: &Action<'_>, ran: &Ran) -> Result<Made> {
        let files = action
            .outputs
            .iter()
            .map(|name| Ok((name.clone(), ran.read(name)?)));
        Ok(Made {
            files: files.collect::<Result<_>>()?,
            messages: self.messages(action, ran),
            ..Made::default()
        })
    }

    /// What a tool printed, in words that hold wherever the project and the toolkit are.
    pub fn messages(&self, action: &Action<'_>, ran: &Ran) -> String {
        self.printed(action, &ran.finished, &ran.folder)
    }

    fn printed(&self, action: &Action<'_>, finished: &Finished, folder: &Path) -> String {
        let dialect = action.toolchain.dialect();
        // The linker's standard output is its list of files.
        let is_trace = action.tool == Component::LinkDriver && dialect.is_transparent();
        let output = if is_trace {
            finished.stderr.clone()
        } else {
            finished.output()
        };
        let output = output.replace(&format!("{}/", roots::text(folder).unwrap_or_default()), "");
        self.context
            .roots
            .contract(&dialect.without_echo(&output, &self.subject))
    }

    /// Runs the tool when its turn comes.
    pub fn run(&mut self, action: &Action<'_>) -> Result<Ran> {
        let mut demand = self.demand(action.step, action.input_size());
        loop {
            self.token.acquire(demand)?;
            let Attempt {
                ran,
                was_stopped,
                peak,
            } = self.attempt(action)?;
            if ran.dir.is_full() || ran.finished.lacked_space() {
                return Err(Error::disk_full(self.context.scratch.path()));
            }
            if ran.finished.status.success() {
                self.learn(action, &ran);
                // What it made can only be kept if it read what its key says.
                self.may_store &= [&action.reads, &action.copied]
                    .iter()
                    .all(|files| self.context.files.unchanged(files, ran.moment));
                return Ok(ran);
            }
            if was_stopped {
                demand.at_least = peak.max(demand.at_least);
            } else if ran.finished.was_killed() && demand.at_least < u64::MAX {
                // No other step fits beside one that needs everything.
                demand.at_least = u64::MAX;
            } else {
                return Err(self.failure(action, &ran));
            }
        }
    }

    fn attempt(&mut self, action: &Action<'_>) -> Result<Attempt> {
        let context = self.context;
        // Named by the key, so that paths repeat and a launcher's own cache can hit.
        let (dir, moment) = self.new_dir(&action.key(context).digest.short())?;
        let folder = action.prepare(context, &dir)?;
        let mut command = action.command(context, &folder)?;
        let started = SystemTime::now();
        let start = Instant::now();
        let handle = self.token.begin(&self.log.unit);
        let finished = process::run_with(&mut command, &dir, &handle);
        let seen_peak = self.token.end();
        let time = start.elapsed();
        let finished = finished.map_err(|error| {
            if crate::base::error::is_disk_full(&error) {
                return Error::disk_full(&dir);
            }
            let cause = format!("cannot run `{}`: {error}", command.get_program().display());
            Error::new(
                ErrorKind::Toolchain,
                cause,
                "check that it is installed, and CUKILN_LAUNCHER if that is set",
            )
        })?;
        let peak = finished.peak.max(seen_peak);
        self.log.spans.push(Span {
            step: action.step,
            start: start - context.started,
            time,
            peak,
        });
        context.tally.spend(&self.log.unit, time);
        Ok(Attempt {
            ran: Ran {
                finished,
                folder,
                moment,
                started,
                time,
                dir,
            },
            was_stopped: handle.was_stopped(),
            peak,
        })
    }

    fn learn(&self, action: &Action<'_>, ran: &Ran) {
        let timing = Timing {
            millis: ran.time.as_millis() as u64,
            peak: ran.finished.peak,
            input: action.input_size(),
        };
        self.context
            .timings
            .set(&self.log.unit, action.step, timing);
        self.context.scheduler.learn(action.step, timing);
    }

    fn failure(&self, action: &Action<'_>, ran: &Ran) -> Error {
        let (_, output) = SearchPath::extract(&self.printed(action, &ran.finished, &ran.folder));
        let mut output = self
            .context
            .roots
            .expand(&diagnostics::distinct([&*output]).join("\n"));
        for (name, _) in &action.inputs {
            if name.ends_with(".ptx") && !self.subject.ends_with(".ptx") {
                output = output.replace(name, &format!("{} (as PTX)", self.subject));
            } else if name.ends_with(".ptx") {
                output = output.replace(name, &self.subject);
            }
        }
        let output = output.replace(super::module::TEXT, &self.subject);
        let cause = format!(
            "cannot build `{}` (step `{}` of {}, {}):\n{output}",
            self.subject,
            action.step.name(),
            self.log.unit,
            ran.finished.status
        );
        if let Some(help) = action.toolchain.explain_clash(&output, &ran.dir) {
            return Error::new(ErrorKind::Toolchain, cause, help);
        }
        let help = if ran.finished.was_killed() && action.step != Step::Link {
            "the compiler was killed, most likely for lack of memory, even when it ran alone: \
             free some memory, or split the file. What finished stays cached"
        } else {
            "fix what the tool reports and build again; what finished stays cached"
        };
        Error::new(ErrorKind::Compile, cause, help)
    }
}

/// One start of a tool, however it ended.
struct Attempt {
    ran: Ran,
    /// Whether we stopped it, to free its memory.
    was_stopped: bool,
    peak: u64,
}
