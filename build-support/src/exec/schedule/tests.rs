//! The scheduler's choices, without processes.

use super::*;
use std::time::Duration;

fn gate(jobs: usize, memory: Option<u64>) -> Gate {
    Gate::new(Limits {
        jobs,
        jobserver: None,
        remote_jobs: None,
        memory,
        free_memory: || None,
    })
}

fn demand(remaining: u64, peak: Option<u64>) -> Demand {
    Demand {
        step: Step::FrontEnd,
        remaining,
        input: 1000,
        peak,
        at_least: 0,
    }
}

/// Holds a slot of 600 bytes until `blocked` of the `demands` wait and the rest have run. Gives
/// the order of starting, with 0 for the moment at which that slot was released.
fn order(gate: &Gate, demands: &[Demand], blocked: usize) -> Vec<u64> {
    let started = Mutex::new(Vec::new());
    let mut first = gate.slot();
    first.acquire(demand(0, Some(600))).unwrap();
    std::thread::scope(|scope| {
        for &demand in demands {
            let started = &started;
            scope.spawn(move || {
                let mut slot = gate.slot();
                slot.acquire(demand).unwrap();
                lock(started).push(demand.remaining);
            });
        }
        let deadline = Instant::now() + Duration::from_secs(20);
        while gate.state().waiting.len() != blocked
            || lock(&started).len() != demands.len() - blocked
        {
            assert!(Instant::now() < deadline, "{:?} started", lock(&started));
            std::thread::yield_now();
        }
        lock(&started).push(0);
        first.release();
    });
    started.into_inner().unwrap()
}

#[test]
fn the_longest_remaining_work_goes_first() {
    let demands = [2, 9, 5].map(|remaining| demand(remaining, None));
    assert_eq!(order(&gate(1, None), &demands, 3), [0, 9, 5, 2]);
}

#[test]
fn a_step_that_would_not_fit_in_memory_waits_and_then_runs_alone() {
    let demands = [demand(9, Some(5000)), demand(2, Some(200))];
    assert_eq!(order(&gate(4, Some(1000)), &demands, 1), [2, 0, 9]);
}

#[test]
fn a_peak_that_was_learned_serves_inputs_of_a_similar_size() {
    let gate = gate(4, Some(1000));
    gate.learn(
        Step::FrontEnd,
        Timing {
            millis: 1,
            peak: 500,
            input: 1100,
        },
    );
    let demands = [
        demand(9, None),
        Demand {
            input: 100,
            ..demand(2, None)
        },
    ];
    assert_eq!(order(&gate, &demands, 1), [2, 0, 9]);
}
