//! Decides which step runs next, and which must stop when memory runs short.
//!
//! Each unit is straight-line code on a thread of its own, and asks for a *job token* before every
//! process. A free token goes to the step with the most work behind it whose memory fits. A unit
//! keeps its token between two processes, and then offers it to any step that is more urgent.

use super::limits::{Limits, Others};
use super::timings::Timing;
use crate::base::process::Handle;
use crate::base::threads::lock;
use crate::exec::step::Step;
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

/// What a step is expected to need.
#[derive(Clone, Copy, Debug)]
pub(in crate::exec) struct Demand {
    pub step: Step,
    /// Milliseconds for this step and those of its unit that follow it.
    pub remaining: u64,
    /// The size of its input, by which it is like other steps.
    pub input: u64,
    /// Its peak memory when it last ran to its end.
    pub peak: Option<u64>,
    /// The memory that it had reached when it was last stopped.
    pub at_least: u64,
}

/// What a build uses now.
#[derive(Default)]
pub(in crate::exec) struct Load {
    pub running: Vec<Running>,
    /// How much more memory it is expected to take.
    pub growth: u64,
}

pub(crate) struct Scheduler {
    shared: Arc<Shared>,
    limits: Limits,
    helper: OnceLock<Option<jobserver::HelperThread>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

/// A step that wants a token or has one.
struct Turn {
    ticket: u64,
    demand: Demand,
    is_remote: bool,
    process: Option<Process>,
}

/// A step's process.
struct Process {
    handle: Arc<Handle>,
    unit: String,
    started: Instant,
    resident: u64,
}

/// A step that is running, for the progress display.
pub(in crate::exec) struct Running {
    pub unit: String,
    pub step: Step,
    pub started: Instant,
    pub resident: u64,
}

#[derive(Default)]
struct State {
    /// In order of arrival, which breaks ties.
    waiting: Vec<Turn>,
    running: Vec<Turn>,
    tickets: u64,
    /// The memory that our steps may use together.
    budget: u64,
    others: Others,
    yields: bool,
    /// After a step was stopped, no more run than were left, until one of those ends.
    ceiling: Option<usize>,
    /// The highest peak of each step, for each class of input size.
    peaks: HashMap<(Step, i32), u64>,
    /// The jobserver's own tokens. The first step runs on the one that the build script was given.
    tokens: Vec<jobserver::Acquired>,
    requested: usize,
    cancelled: bool,
}

/// Sizes in neighbouring classes are within about a half of each other.
fn size_class(size: u64) -> i32 {
    (size.max(1) as f64).log(1.25) as i32
}

impl Turn {
    fn resident(&self) -> u64 {
        self.process.as_ref().map_or(0, |process| process.resident)
    }
}

impl State {
    /// A step that has not run before is taken to be like the largest of its kind and size.
    fn expected(&self, demand: &Demand) -> u64 {
        let class = size_class(demand.input);
        let similar = || {
            (class - 1..=class + 1)
                .filter_map(|class| self.peaks.get(&(demand.step, class)))
                .max()
                .copied()
        };
        demand
            .peak
            .or_else(similar)
            .unwrap_or(0)
            .max(demand.at_least)
    }

    fn running_here(&self) -> impl Iterator<Item = &Turn> {
        self.running.iter().filter(|step| !step.is_remote)
    }

    /// The waiting steps of this machine that memory allows to start. With nothing running, any may, unless
    /// another build goes first.
    fn eligible(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        let count = self.running_here().count();
        let needs = self
            .running_here()
            .map(|step| self.expected(&step.demand).max(step.resident()));
        let elsewhere = self.others.ahead.saturating_add(self.others.growth);
        let taken = needs.fold(elsewhere, u64::saturating_add);
        let is_first = count == 0 && !(self.yields && elsewhere > 0);
        let is_capped = self.ceiling.is_some_and(|ceiling| count >= ceiling);
        let fits = move |step: &Turn| {
            !is_capped && taken.saturating_add(self.expected(&step.demand)) <= self.budget
        };
        self.waiting
            .iter()
            .filter(move |step| !step.is_remote && (is_first || fits(step)))
    }

    /// A step that follows its unit's front end, if there is so much other work that the most urgent step can wait for
    /// it. Units then end in turn, and a build that is interrupted keeps them.
    fn finishing_step(&self, jobs: usize) -> Option<u64> {
        let remaining = |step: &Turn| step.demand.remaining;
        let late = self
            .eligible()
            .filter(|step| step.demand.step > Step::FrontEnd);
        let shortest = late.min_by_key(|step| remaining(step))?;
        let longest = self.waiting.iter().map(remaining).max()?;
        let for_each_job = self.waiting.iter().map(remaining).sum::<u64>() / jobs as u64;
        (remaining(shortest) + longest <= for_each_job).then_some(shortest.ticket)
    }

    /// Stops the youngest process if all together are over the budget. The oldest always runs on.
    fn relieve(&mut self) {
        let processes = self.running_here().filter_map(|step| step.process.as_ref());
        let alive: Vec<_> = processes
            .filter(|process| !process.handle.was_stopped())
            .collect();
        let used: u64 = alive.iter().map(|process| process.resident).sum();
        let youngest = alive.iter().max_by_key(|process| process.started);
        if let Some(youngest) = youngest
            && (alive.len() > 1 || self.others.ahead > 0)
            && used + self.others.ahead > self.budget
        {
            youngest.handle.stop();
            self.ceiling = Some(alive.len() - 1).filter(|left| *left > 0);
        }
    }

    /// How much more memory this build is expected to take.
    fn growth(&self) -> u64 {
        let growth = |step: &Turn| {
            self.expected(&step.demand)
                .min(self.budget)
                .saturating_sub(step.resident())
        };
        let of_running = self
            .running
            .iter()
            .filter(|step| step.process.is_some())
            .map(growth)
            .sum();
        if !self.yields || self.running.is_empty() && self.waiting.is_empty() {
            return of_running;
        }
        // Later builds must leave room for our largest step, before it starts.
        let waiting = self.waiting.iter().map(|step| self.expected(&step.demand));
        let largest = waiting
            .chain(self.peaks.values().copied())
            .max()
            .unwrap_or(0);
        let used = self.running.iter().map(Turn::resident).sum();
        largest
            .min(self.budget)
            .saturating_sub(used)
            .max(of_running)
    }
}

impl Scheduler {
    pub fn new(limits: Limits) -> Self {
        let shared = Arc::<Shared>::default();
        lock(&shared.state).yields = limits.yields;
        Self {
            shared,
            limits: Limits {
                jobs: limits.jobs.max(1),
                ..limits
            },
            helper: OnceLock::new(),
        }
    }

    /// The most steps that can run at once.
    pub fn jobs(&self) -> usize {
        self.limits.jobs + self.limits.remote_jobs.unwrap_or(0)
    }

    /// The ticket of the step that may start now, here or elsewhere.
    fn next(&self, state: &mut State, is_remote: bool) -> Option<u64> {
        let most_urgent = |steps: &mut dyn DoubleEndedIterator<Item = &Turn>| {
            steps
                .rev()
                .max_by_key(|step| step.demand.remaining)
                .map(|step| step.ticket)
        };
        let room = self.balance(state);
        let here = state.running_here().count();
        if is_remote {
            let has_room = Some(state.running.len() - here) < self.limits.remote_jobs;
            most_urgent(
                &mut state
                    .waiting
                    .iter()
                    .filter(|step| step.is_remote && has_room),
            )
        } else if here < room {
            state
                .finishing_step(self.limits.jobs)
                .or_else(|| most_urgent(&mut state.eligible()))
        } else {
            None
        }
    }

    pub(in crate::exec) fn token(&self) -> JobToken<'_> {
        JobToken {
            scheduler: self,
            ticket: None,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    /// Lets running steps finish, and starts no other.
    pub(in crate::exec) fn cancel(&self) {
        self.state().cancelled = true;
        self.shared.changed.notify_all();
    }

    pub(in crate::exec) fn is_cancelled(&self) -> bool {
        self.state().cancelled
    }

    /// Remembers a step's peak for others like it.
    pub(in crate::exec) fn learn(&self, step: Step, timing: Timing) {
        let mut state = self.state();
        let peak = state
            .peaks
            .entry((step, size_class(timing.input)))
            .or_default();
        *peak = timing.peak.max(*peak);
    }

    pub(in crate::exec) fn yields(&self) -> bool {
        self.limits.yields
    }

    /// The memory for our steps and those of the builds ahead, while ours are `using` this much.
    fn budget(&self, using: u64, others: Others) -> u64 {
        let free =
            (self.limits.free_memory)().map(|free| free + using + others.ahead + others.behind);
        let limit = free
            .into_iter()
            .chain(self.limits.memory)
            .min()
            .unwrap_or(u64::MAX);
        // A compiler goes on growing between two looks at it.
        limit / 10 * 9
    }

    /// Measures the running steps, and stops one if it must.
    pub(in crate::exec) fn watch(&self, others: Others) -> Load {
        let mut state = self.state();
        let mut processes: Vec<_> = state
            .running
            .iter_mut()
            .filter_map(|step| step.process.as_mut())
            .collect();
        if processes.is_empty() && !self.limits.yields {
            return Load::default();
        }
        let sizes = Handle::resident(processes.iter().map(|process| &*process.handle));
        for (process, size) in processes.iter_mut().zip(&sizes) {
            process.resident = process.resident.max(*size);
        }
        state.budget = self.budget(sizes.iter().sum(), others);
        state.others = others;
        state.relieve();
        self.shared.changed.notify_all();
        let describe = |step: &Turn| {
            let Process {
                unit,
                started,
                resident,
                ..
            } = step.process.as_ref()?;
            Some(Running {
                unit: unit.clone(),
                step: step.demand.step,
                started: *started,
                resident: *resident,
            })
        };
        Load {
            running: state.running.iter().filter_map(describe).collect(),
            growth: state.growth(),
        }
    }

    /// Asks for or returns tokens to match the demand, and gives the number of steps that may run.
    fn balance(&self, state: &mut State) -> usize {
        let Some(client) = &self.limits.jobserver else {
            return self.limits.jobs;
        };
        let wanted = (state.running_here().count() + state.eligible().count())
            .min(self.limits.jobs)
            .saturating_sub(1);
        state.tokens.truncate(wanted);
        while state.tokens.len() + state.requested < wanted {
            let Some(helper) = self.helper.get_or_init(|| self.start_helper(client)) else {
                break;
            };
            helper.request_token();
            state.requested += 1;
        }
        state.tokens.len() + 1
    }

    /// Starts the thread that waits for tokens.
    fn start_helper(&self, client: &jobserver::Client) -> Option<jobserver::HelperThread> {
        let shared = Arc::clone(&self.shared);
        let receive = move |token: std::io::Result<_>| {
            let mut state = lock(&shared.state);
            // After an error the request stays open, so that a broken jobserver isn't asked forever.
            if let Ok(token) = token {
                state.requested -= 1;
                if !state.waiting.is_empty() {
                    state.tokens.push(token);
                }
            }
            shared.changed.notify_all();
        };
        client.clone().into_helper_thread(receive).ok()
    }
}

/// The right to run one process at a time.
pub(in crate::exec) struct JobToken<'a> {
    scheduler: &'a Scheduler,
    /// While it is held.
    ticket: Option<u64>,
}

impl JobToken<'_> {
    /// Waits for this step's turn. A token that is held goes to a more urgent step first, if any.
    pub fn acquire(&mut self, demand: Demand) -> Result<()> {
        let scheduler = self.scheduler;
        let mut state = scheduler.state();
        self.give_up(&mut state);
        state.tickets += 1;
        let ticket = state.tickets;
        let is_remote = scheduler.limits.remote_jobs.is_some() && demand.step.is_compiling();
        state.waiting.push(Turn {
            ticket,
            demand,
            is_remote,
            process: None,
        });
        scheduler.shared.changed.notify_all();
        while scheduler.next(&mut state, is_remote) != Some(ticket) && !state.cancelled {
            state = scheduler
                .shared
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
        state.waiting.retain(|step| step.ticket != ticket);
        scheduler.shared.changed.notify_all();
        if state.cancelled {
            return Err(Error::cancelled());
        }
        if state.running_here().next().is_none() {
            state.budget = scheduler.budget(0, state.others);
            state.ceiling = None;
        }
        state.running.push(Turn {
            ticket,
            demand,
            is_remote,
            process: None,
        });
        self.ticket = Some(ticket);
        Ok(())
    }

    /// Says that the token's process, for `unit`, is about to start.
    pub fn begin(&self, unit: &str) -> Arc<Handle> {
        let handle = Arc::<Handle>::default();
        if let Some(step) = self
            .scheduler
            .state()
            .running
            .iter_mut()
            .find(|step| Some(step.ticket) == self.ticket)
        {
            step.process = Some(Process {
                handle: Arc::clone(&handle),
                unit: unit.into(),
                started: Instant::now(),
                resident: 0,
            });
        }
        handle
    }

    /// Says that the process has ended, and gives the most memory that it was seen to use.
    pub fn end(&self) -> u64 {
        let mut state = self.scheduler.state();
        let step = state
            .running
            .iter_mut()
            .find(|step| Some(step.ticket) == self.ticket);
        let Some(process) = step.and_then(|step| step.process.take()) else {
            return 0;
        };
        if !process.handle.was_stopped() {
            state.ceiling = None;
        }
        process.resident
    }

    pub fn release(&mut self) {
        if self.ticket.is_some() {
            let mut state = self.scheduler.state();
            self.give_up(&mut state);
            self.scheduler.balance(&mut state);
            self.scheduler.shared.changed.notify_all();
        }
    }

    fn give_up(&mut self, state: &mut State) {
        let ticket = self.ticket.take();
        state.running.retain(|step| Some(step.ticket) != ticket);
    }
}

impl Drop for JobToken<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
#[path = "tests.rs"]
mod tests;
