//! Locks and parallel loops.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

/// Locks a mutex whose data is valid after any panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Values that several threads may need, each made once. Its maker holds the value's lock meanwhile.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K: Eq + Hash, V> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn cell(&self, key: K) -> Arc<Mutex<Option<V>>> {
        Arc::clone(lock(&self.0).entry(key).or_default())
    }
}

/// Maps `items` on at most `threads` threads. They start in order, and the results keep it.
pub(crate) fn parallel<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let threads = threads.min(items.len());
    let queue = Mutex::new(items.into_iter().enumerate());
    let done = Mutex::new(Vec::new());
    // A closure of its own, so that the queue is unlocked before the work starts.
    let next = || lock(&queue).next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            lock(&done).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // A thread that can't be started only costs speed.
            let _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
