//! Doing each piece of work once: taking its outputs from the cache, or making them while other builds wait.

use super::context::Context;
use super::job::Job;
use super::keys::Keys;
use super::outputs::Outputs;
use super::report::progress::Event;
use super::schedule::scheduler::Demand;
use super::step::Step;
use crate::base::process::is_suspended;
use crate::inputs::Discovered;
use crate::inputs::files::Inputs;
use crate::store::{Bucket, EntryLock, Fields, Key};
use crate::{Error, Result};
use cukiln_stamp::Digest;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After this long, a build that is suspended is no longer waited for.
const SHORT_WAIT: Duration = Duration::from_millis(200);
/// After this long, a wait for another build is announced.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// After this long, the other build is taken to be stuck.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const POLL: Duration = Duration::from_millis(10);

/// The entry under `key`, if it and all its files are there. It then counts as one that `job` has used.
pub(super) fn get(job: &mut Job<'_>, keys: impl Into<Keys>) -> Option<Outputs> {
    if !job.may_reuse {
        return None;
    }
    let cache = job.context.cache;
    let Keys {
        common,
        with_messages,
    } = keys.into();
    let load = |key| Some((key, Outputs::load(&cache.get(key)?, cache)?));
    // A build script may have put messages under the common key.
    let fits =
        |(_, outputs): &(Key, Outputs)| with_messages.is_none() || outputs.messages.is_empty();
    let (key, outputs) = load(common).filter(fits).or_else(|| load(with_messages?))?;
    job.log.reused = true;
    job.log.saved += outputs.cost;
    relate(job, key, &outputs);
    Some(outputs)
}

pub(super) fn put(job: &mut Job<'_>, keys: impl Into<Keys>, outputs: &Outputs) {
    let keys = keys.into();
    let key = keys
        .with_messages
        .filter(|_| !outputs.messages.is_empty())
        .unwrap_or(keys.common);
    if job.may_store {
        let cache = job.context.cache;
        cache.put(key, &outputs.store(cache));
        relate(job, key, outputs);
    }
}

fn relate(job: &mut Job<'_>, key: Key, outputs: &Outputs) {
    job.related.extend(outputs.blob_keys().chain([key]));
    job.related.extend(&outputs.related);
    // Such work is found by its own key in every build.
    if job.is_link()
        || job.log.incomplete.is_some()
        || job
            .discovered
            .iter()
            .any(|paths| paths.incomplete.is_some())
    {
        job.context.cache.hold(outputs.blob_keys().chain([key]));
    }
}

/// The entry under `key`, which `make` makes if no one has.
pub(super) fn get_or_make<'a>(
    job: &mut Job<'a>,
    keys: impl Into<Keys>,
    demand: Demand,
    make: impl FnOnce(&mut Job<'a>) -> Result<Outputs>,
) -> Result<Outputs> {
    let keys = keys.into();
    find_or_make(
        job,
        keys.common,
        demand,
        |job| get(job, keys),
        |job| {
            let earlier_cost = job.log.cost();
            let mut outputs = make(job)?;
            outputs.cost = job.log.cost() - earlier_cost;
            put(job, keys, &outputs);
            Ok(outputs)
        },
    )
}

/// The second form of the look-up key `digest`, if the job has one.
fn particular(job: &Job<'_>, digest: Digest) -> Option<Digest> {
    Some(job.particulars.clone()?.with("unit", digest).digest())
}

fn find_result(job: &mut Job<'_>, digest: Digest) -> Option<Outputs> {
    if !job.may_reuse {
        return None;
    }
    let Context { lookup, cache, .. } = job.context;
    let hit = lookup
        .find(digest)
        .or_else(|| lookup.find(particular(job, digest)?))?;
    let outputs = Outputs::load(&hit.payload, cache)?;
    cache.hold(outputs.blob_keys());
    job.log.reused = true;
    job.log.saved += outputs.cost;
    job.log.inputs.push(hit.inputs);
    job.log.warnings += &outputs.messages;
    Some(outputs)
}

/// As [`look_up_or_make`], but it makes nothing, and a miss leaves no trace.
pub(super) fn look_up(job: &mut Job<'_>, fields: &Fields, given: &Inputs) -> Option<Outputs> {
    let outputs = find_result(job, fields.digest())?;
    job.log.fields.append(fields);
    job.log.inputs.push(Arc::clone(given));
    Some(outputs)
}

/// What was stored for the look-up key `fields` and today's files, or else what `make` makes, starting with `step`.
/// The states of the `given` files are among the fields.
pub(super) fn look_up_or_make<'a>(
    job: &mut Job<'a>,
    fields: &Fields,
    given: Inputs,
    step: Step,
    make: impl FnOnce(&mut Job<'a>) -> Result<Outputs>,
) -> Result<Outputs> {
    let context = job.context;
    let digest = fields.digest();
    let particular = particular(job, digest);
    job.log.fields.append(fields);
    job.log.inputs.push(Arc::clone(&given));
    let make_and_store = |job: &mut Job<'a>| {
        let (_, moment) = context.new_dir("clock")?;
        let earlier_messages = job.log.warnings.len();
        let earlier_cost = job.log.cost();
        let mut outputs = make(job)?;

        let discovered = std::mem::take(&mut job.discovered);
        let inputs = log_inputs(job, &discovered);
        let is_current = context.files.unchanged(&given, moment)
            && discovered
                .iter()
                .all(|paths| paths.is_current(context.files));
        if job.may_store && job.log.incomplete.is_none() && is_current {
            outputs.messages = job.log.warnings[earlier_messages..].into();
            outputs.related = std::mem::take(&mut job.related);
            outputs.related.sort();
            outputs.related.dedup();
            outputs.cost = job.log.cost() - earlier_cost;
            let is_particular = job.is_named_by_path || !outputs.messages.is_empty();
            let digest = particular.filter(|_| is_particular).unwrap_or(digest);
            context.cache.hold(outputs.blob_keys());
            context
                .lookup
                .record(digest, &inputs, &outputs.store(context.cache));
        }
        Ok(outputs)
    };
    let (key, demand) = (Bucket::Manifests.key_of(digest), job.demand(step, 0));
    find_or_make(
        job,
        key,
        demand,
        |job| find_result(job, digest),
        make_and_store,
    )
}

/// Logs what was read, and returns each path of it once.
fn log_inputs(job: &mut Job<'_>, discovered: &[Arc<Discovered>]) -> Inputs {
    let mut by_name = BTreeMap::new();
    for paths in discovered {
        by_name.extend(paths.inputs.iter().map(|seen| (&seen.name, seen)));
        job.log.incomplete = job.log.incomplete.take().or(paths.incomplete.clone());
        job.log.folders.extend_from_slice(&paths.folders);
    }
    let inputs: Inputs = by_name.into_values().cloned().collect();
    job.log.inputs.push(Arc::clone(&inputs));
    inputs
}

/// Unless `find` has the outputs, takes a job token and then the lock of `key`, and makes them. In that order, two
/// builds of the same units share them out.
fn find_or_make<'a>(
    job: &mut Job<'a>,
    key: Key,
    demand: Demand,
    find: impl Fn(&mut Job<'a>) -> Option<Outputs>,
    make: impl FnOnce(&mut Job<'a>) -> Result<Outputs>,
) -> Result<Outputs> {
    if let Some(outputs) = find(job) {
        return Ok(outputs);
    }
    job.token.acquire(demand)?;
    let _lock = match job.context.cache.try_lock_entry(key) {
        Some(lock) => Some(lock),
        None => wait_for_lock(job, key, demand.step)?,
    };
    match find(job) {
        Some(outputs) => Ok(outputs),
        None => make(job),
    }
}

/// `None` if we gave up waiting for another build.
fn wait_for_lock(job: &mut Job<'_>, key: Key, step: Step) -> Result<Option<EntryLock>> {
    let context = job.context;
    job.token.release();
    let start = Instant::now();
    let mut has_said = false;
    while start.elapsed() < LONGEST_WAIT {
        if context.scheduler.is_cancelled() {
            return Err(Error::cancelled());
        }
        let holder = context.cache.lock_holder(key);
        if start.elapsed() > SHORT_WAIT && holder.is_some_and(is_suspended) {
            break;
        }
        if !has_said && start.elapsed() > LONG_WAIT && !context.cache.is_locked_by_this_process(key)
        {
            has_said = true;
            (context.on_event)(Event::Note(&format!(
                "waiting for another build{} that is working on `{}` ({})",
                holder
                    .map(|id| format!(", process {id},"))
                    .unwrap_or_default(),
                job.subject,
                step.name()
            )));
        }
        std::thread::sleep(POLL);
        if let Some(lock) = context.cache.try_lock_entry(key) {
            return Ok(Some(lock));
        }
    }
    Ok(None)
}
