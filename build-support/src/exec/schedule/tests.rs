//! The scheduler's choices, without processes.

use super::*;
use std::time::Duration;

fn scheduler(jobs: usize, memory: Option<u64>) -> Scheduler {
    Scheduler::new(Limits {
        jobs,
        jobserver: None,
        remote_jobs: None,
        memory,
        yields: false,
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

/// Holds a token of 600 bytes until `blocked` of the `demands` wait and the rest have run. Gives
/// the order of starting, with 0 for the moment at which that token was released.
fn order(scheduler: &Scheduler, demands: &[Demand], blocked: usize) -> Vec<u64> {
    let started = Mutex::new(Vec::new());
    let mut first = scheduler.token();
    first.acquire(demand(0, Some(600))).unwrap();
    std::thread::scope(|scope| {
        for &demand in demands {
            let started = &started;
            scope.spawn(move || {
                let mut token = scheduler.token();
                token.acquire(demand).unwrap();
                lock(started).push(demand.remaining);
            });
        }
        let deadline = Instant::now() + Duration::from_secs(20);
        while scheduler.state().waiting.len() != blocked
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
    assert_eq!(order(&scheduler(1, None), &demands, 3), [0, 9, 5, 2]);
}

#[test]
fn a_unit_is_finished_first_if_no_long_one_has_to_wait_for_that() {
    let late = Demand {
        step: Step::Ptxas,
        ..demand(3, None)
    };
    let demands = [demand(9, None), late, demand(8, None)];
    assert_eq!(order(&scheduler(1, None), &demands, 3), [0, 3, 9, 8]);
    let state = State {
        waiting: Vec::from_iter(demands.map(|demand| Turn {
            ticket: 1,
            demand,
            is_remote: false,
            process: None,
        })),
        ..State::default()
    };
    assert_eq!(state.finishing_step(2), None);
}

#[test]
fn a_step_that_would_not_fit_in_memory_waits_and_then_runs_alone() {
    let demands = [demand(9, Some(5000)), demand(2, Some(200))];
    assert_eq!(order(&scheduler(4, Some(1000)), &demands, 1), [2, 0, 9]);
}

#[test]
fn a_peak_that_was_learned_serves_inputs_of_a_similar_size() {
    let scheduler = scheduler(4, Some(1000));
    scheduler.learn(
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
    assert_eq!(order(&scheduler, &demands, 1), [2, 0, 9]);
}
