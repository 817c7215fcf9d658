//! Decides which step runs next.
//!
//! Each unit is straight-line code on a thread of its own, and asks for a slot before every process. A free slot goes
//! to the step with the most work behind it whose memory fits.

use crate::{Error, Result, lock};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

/// What a step is expected to need.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Milliseconds for this step and those of its unit that follow it.
    pub remaining: u64,
    /// Its peak memory in bytes.
    pub memory: u64,
}

pub(crate) struct Gate {
    shared: Arc<Shared>,
    jobs: usize,
    jobserver: Option<jobserver::Client>,
    helper: OnceLock<Option<jobserver::HelperThread>>,
    free_memory: fn() -> Option<u64>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// In order of arrival, which breaks ties.
    waiting: Vec<(u64, Demand)>,
    tickets: u64,
    running: usize,
    /// The memory that was free when nothing of ours ran, and how much of it running steps are expected to take.
    budget: u64,
    reserved: u64,
    /// The jobserver's tokens. The first step runs on the one that the build script itself was given.
    tokens: Vec<jobserver::Acquired>,
    requested: usize,
    cancelled: bool,
}

impl State {
    fn eligible(&self) -> impl DoubleEndedIterator<Item = &(u64, Demand)> {
        self.waiting
            .iter()
            .filter(|(_, demand)| self.running == 0 || self.reserved + demand.memory <= self.budget)
    }
}

impl Gate {
    pub fn new(
        jobs: usize,
        jobserver: Option<jobserver::Client>,
        free_memory: fn() -> Option<u64>,
    ) -> Self {
        Self {
            shared: Arc::default(),
            jobs: jobs.max(1),
            jobserver,
            helper: OnceLock::new(),
            free_memory,
        }
    }

    pub fn slot(&self) -> Slot<'_> {
        Slot {
            gate: self,
            held: None,
        }
    }

    /// Lets running steps finish, and starts no other.
    pub fn cancel(&self) {
        lock(&self.shared.state).cancelled = true;
        self.shared.changed.notify_all();
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.shared.state).cancelled
    }

    /// Asks for or returns tokens to match the demand, and gives the number of steps that may run now.
    fn balance(&self, state: &mut State) -> usize {
        let Some(client) = &self.jobserver else {
            return self.jobs;
        };
        let wanted = (state.running + state.eligible().count())
            .min(self.jobs)
            .saturating_sub(1);
        state.tokens.truncate(wanted);
        while state.tokens.len() + state.requested < wanted {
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
            let Some(helper) = self
                .helper
                .get_or_init(|| client.clone().into_helper_thread(receive).ok())
            else {
                break;
            };
            helper.request_token();
            state.requested += 1;
        }
        state.tokens.len() + 1
    }
}

/// The right to run one process at a time.
pub(crate) struct Slot<'a> {
    gate: &'a Gate,
    /// The memory reserved, while it is held.
    held: Option<u64>,
}

impl Slot<'_> {
    /// Waits for this step's turn. A slot that is already held goes to a more urgent step first, if there is one.
    pub fn acquire(&mut self, demand: Demand) -> Result<()> {
        let shared = &self.gate.shared;
        let mut state = lock(&shared.state);
        self.give_up(&mut state);
        state.tickets += 1;
        let ticket = state.tickets;
        state.waiting.push((ticket, demand));
        shared.changed.notify_all();
        loop {
            let capacity = self.gate.balance(&mut state);
            let next = state
                .eligible()
                .rev()
                .max_by_key(|(_, demand)| demand.remaining)
                .map(|(ticket, _)| *ticket);
            if state.cancelled || state.running < capacity && next == Some(ticket) {
                break;
            }
            state = shared
                .changed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
        }
        state.waiting.retain(|(waiting, _)| *waiting != ticket);
        shared.changed.notify_all();
        if state.cancelled {
            return Err(Error::cancelled());
        }
        if state.running == 0 {
            state.budget = (self.gate.free_memory)().unwrap_or(u64::MAX);
        }
        state.running += 1;
        state.reserved += demand.memory;
        self.held = Some(demand.memory);
        Ok(())
    }

    pub fn release(&mut self) {
        if self.held.is_some() {
            let mut state = lock(&self.gate.shared.state);
            self.give_up(&mut state);
            self.gate.balance(&mut state);
            self.gate.shared.changed.notify_all();
        }
    }

    fn give_up(&mut self, state: &mut State) {
        if let Some(memory) = self.held.take() {
            state.running -= 1;
            state.reserved -= memory;
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds a slot of 60 bytes until `demands` all wait or have run, and gives the order of starting, with 0 for the
    /// moment at which that slot was released.
    fn order(gate: &Gate, demands: &[(u64, u64)], blocked: usize) -> Vec<u64> {
        let (started, mut first) = (Mutex::new(Vec::new()), gate.slot());
        first
            .acquire(Demand {
                remaining: 0,
                memory: 60,
            })
            .unwrap();
        std::thread::scope(|scope| {
            for &(remaining, memory) in demands {
                let started = &started;
                scope.spawn(move || {
                    let mut slot = gate.slot();
                    slot.acquire(Demand { remaining, memory }).unwrap();
                    lock(started).push(remaining);
                });
            }
            let deadline = std::time::Instant::now() + std::time::Duration::from_secs(20);
            while lock(&gate.shared.state).waiting.len() != blocked
                || lock(&started).len() != demands.len() - blocked
            {
                assert!(
                    std::time::Instant::now() < deadline,
                    "{:?} started",
                    lock(&started)
                );
                std::thread::yield_now();
            }
            lock(&started).push(0);
            first.release();
        });
        started.into_inner().unwrap()
    }

    #[test]
    fn the_longest_remaining_work_goes_first() {
        assert_eq!(
            order(&Gate::new(1, None, || None), &[(2, 0), (9, 0), (5, 0)], 3),
            [0, 9, 5, 2]
        );
    }

    #[test]
    fn a_step_that_would_not_fit_in_memory_waits_and_then_runs_alone() {
        assert_eq!(
            order(&Gate::new(4, None, || Some(100)), &[(9, 500), (2, 30)], 1),
            [2, 0, 9]
        );
    }
}
