//! Runs an action's tool: again if memory ran short, and with a clear error if it fails.

use super::action::Action;
use super::job::Job;
use super::outputs::{Blob, Outputs};
use super::report::log::Span;
use super::schedule::timings::Timing;
use super::step::Step;
use super::unit::MODULE_SOURCE_NAME;
use super::{caching, keys, whole};
use crate::base::error::is_disk_full;
use crate::base::process::{self, Finished};
use crate::base::roots;
use crate::base::scratch::TempDir;
use crate::inputs::files::Moment;
use crate::inputs::{SearchPath, diagnostics};
use crate::nvcc::{Component, Extra, TARGET_FILES_HELP};
use crate::{Error, ErrorKind, Result};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// A tool that has ended, and its working folder.
pub(super) struct Ran {
    pub finished: Finished,
    /// What it printed, in words that hold wherever the project and the toolkit are.
    pub messages: String,
    pub folder: PathBuf,
    /// When it started, by the file system's clock and by the system's.
    pub moment: Moment,
    pub started: SystemTime,
    pub time: Duration,
    pub dir: TempDir,
    /// The memory that it had reached, if we stopped it to free that.
    stopped_at: Option<u64>,
}

impl Ran {
    /// One of its files, which must be whole.
    pub fn read(&self, name: &str) -> Result<Blob> {
        let blob = Blob::read(&self.folder.join(name))?;
        whole::check(name, blob.bytes()).map_err(|why| {
            let cause =
                format!("a tool reported success, but its output `{name}` is cut short: {why}");
            Error::new(
                ErrorKind::Io,
                cause,
                "check that the disk is not full, and build again",
            )
        })?;
        Ok(blob)
    }

    pub fn outputs(&self, action: &Action<'_>) -> Result<Outputs> {
        let file = |name: &String| Ok((name.clone(), self.read(name)?));
        Ok(Outputs {
            files: action.outputs.iter().map(file).collect::<Result<_>>()?,
            messages: self.messages.clone(),
            ..Outputs::default()
        })
    }
}

/// What `action` makes. Its messages are logged.
pub(super) fn perform(job: &mut Job<'_>, action: &Action<'_>) -> Result<Outputs> {
    let outputs = run(job, action)?.outputs(action)?;
    job.log.tell(action.turn, &outputs.messages);
    Ok(outputs)
}

/// The same through the cache, which holds what `keep` makes of the outputs.
pub(super) fn perform_cached(
    job: &mut Job<'_>,
    action: &Action<'_>,
    keep: impl FnOnce(Outputs) -> Result<Outputs>,
) -> Result<Outputs> {
    let key = keys::action(job.context, action);
    let demand = job.demand(action.step, action.input_size());
    let outputs = caching::get_or_make(job, key, demand, |job| {
        keep(run(job, action)?.outputs(action)?)
    })?;
    job.log.tell(action.turn, &outputs.messages);
    Ok(outputs)
}

/// Runs the tool when its turn comes. It is an error unless the tool succeeds.
pub(super) fn run(job: &mut Job<'_>, action: &Action<'_>) -> Result<Ran> {
    let context = job.context;
    let mut demand = job.demand(action.step, action.input_size());
    loop {
        job.token.acquire(demand)?;
        let ran = attempt(job, action)?;
        if ran.dir.is_full() || ran.finished.lacked_space() {
            return Err(Error::disk_full(context.scratch.path()));
        }
        if action.turn.is_some() && !ran.finished.stdout.is_empty() {
            let cause = "a tool writes to standard output";
            return Err(Error::new(ErrorKind::Toolchain, cause, "run nvcc itself"));
        }
        if ran.finished.status.success() {
            let timing = Timing {
                millis: ran.time.as_millis() as u64,
                peak: ran.finished.peak,
                input: action.input_size(),
            };
            context.timings.record(&job.log.unit, action.step, timing);
            context.scheduler.learn(action.step, timing);
            // What it made can only be kept if it read what its key says.
            job.may_store &= context.files.unchanged(&action.reads, ran.moment)
                && context.files.unchanged(&action.copied, ran.moment);
            return Ok(ran);
        }
        if let Some(peak) = ran.stopped_at {
            demand.at_least = peak.max(demand.at_least);
        } else if ran.finished.was_killed() && demand.at_least < u64::MAX {
            // No other step fits beside one that needs everything.
            demand.at_least = u64::MAX;
        } else {
            return Err(failure(job, action, &ran));
        }
    }
}

/// One start of the tool, however it ends.
fn attempt(job: &mut Job<'_>, action: &Action<'_>) -> Result<Ran> {
    let context = job.context;
    // Named by the key, so that paths repeat and a launcher's own cache can hit.
    let (dir, moment) = context.new_dir(&keys::action(context, action).digest.short())?;
    let folder = action.prepare(context, &dir)?;
    let mut command = action.command(context, &folder)?;
    let started = SystemTime::now();
    let start = Instant::now();
    let handle = job.token.begin(&job.log.unit);
    let finished = process::run_compiler(&mut command, &dir, &handle);
    let seen_peak = job.token.end();
    let time = start.elapsed();
    let finished = finished.map_err(|error| {
        if is_disk_full(&error) {
            return Error::disk_full(&dir).caused_by(error);
        }
        let cause = format!("cannot run `{}`: {error}", command.get_program().display());
        let help = "check that it is installed, and CUKILN_LAUNCHER if that is set";
        Error::new(ErrorKind::Toolchain, cause, help).caused_by(error)
    })?;
    let peak = finished.peak.max(seen_peak);
    job.log.spans.push(Span {
        step: action.step,
        start: start - context.started,
        time,
        peak,
    });
    context.tally.spend(&job.log.unit, action.step, time);

    let dialect = action.toolchain.dialect();
    // The linker's standard output is its list of files.
    let printed = if action.tool == Component::LinkDriver && dialect.is_transparent() {
        finished.stderr.clone()
    } else {
        finished.output()
    };
    let printed = printed.replace(&format!("{}/", roots::text(&folder)?), "");
    let inputs = action.inputs.iter().map(|(name, _)| name.as_str());
    let sources = Vec::from_iter(inputs.chain([&*job.subject]));
    Ok(Ran {
        finished,
        messages: context
            .roots
            .contract(&dialect.without_echo(&printed, &sources)),
        folder,
        moment,
        started,
        time,
        dir,
        stopped_at: handle.was_stopped().then_some(peak),
    })
}

fn failure(job: &Job<'_>, action: &Action<'_>, ran: &Ran) -> Error {
    let subject = &job.subject;
    let (_, output) = SearchPath::extract(&ran.messages);
    let mut output = job
        .context
        .roots
        .expand(&diagnostics::distinct([&*output]).join("\n"));
    for (name, _) in action
        .inputs
        .iter()
        .filter(|(name, _)| name.ends_with(".ptx"))
    {
        let remark = if subject.ends_with(".ptx") {
            ""
        } else {
            " (as PTX)"
        };
        output = output.replace(name, &format!("{subject}{remark}"));
    }
    let output = output.replace(MODULE_SOURCE_NAME, subject);
    let cause = format!(
        "cannot build `{subject}` (step `{}` of {}, {}):\n{output}",
        action.step.name(),
        job.log.unit,
        ran.finished.status
    );
    if let Some(help) = action.toolchain.explain_clash(&output, &ran.dir) {
        return Error::new(ErrorKind::Toolchain, cause, help);
    }
    if let Some(extra) = Extra::missed_in(&output) {
        let help = format!(
            "this toolkit lacks a part: add it as you installed the toolkit, or {}",
            Extra::remedy(&[extra])
        );
        return Error::new(ErrorKind::Compile, cause, help);
    }
    let help = if ran.finished.was_killed() && action.step != Step::Link {
        "the compiler was killed, most likely for lack of memory, even when it ran alone: \
         free some memory, or split the file. What finished stays cached"
    } else if ran.finished.has_crashed() {
        "the compiler crashed. If plain nvcc does too, use another release of CUDA, \
         or write the code that sets it off in another way. What finished stays cached"
    } else if output.contains("<command-line>: fatal error: cuda_runtime.h") {
        TARGET_FILES_HELP
    } else if output.contains("Unresolved extern function") {
        "if another source defines that device function, set `rdc = true`, as `cc` does by itself for several files"
    } else if output.contains("-Wtemplate-body") {
        "gcc 15 checks templates that nobody uses. If this one is not yours to fix, as in an older CUTLASS, \
         add -Xcompiler=-Wno-template-body to the flags or to NVCC_APPEND_FLAGS"
    } else {
        "fix what the tool reports and build again; what finished stays cached"
    };
    Error::new(ErrorKind::Compile, cause, help)
}

/// For a run that may fail: `None` if the compiler refused the code.
pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Compile => Ok(None),
        result => result.map(Some),
    }
}
