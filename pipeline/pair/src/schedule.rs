//! Runs pairs side by side, as far as the jobs allow and their memory caps fit into the host together.
//!
//! A pair needs its turn only while its steps run. A few more workers than jobs create the next sandboxes and destroy
//! the last ones meanwhile.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::thread;

use proofrun_model::Pair;
use proofrun_step::BundleError;

/// How much may run at once.
pub struct Capacity {
    /// How many pairs. By default it is one for each CPU.
    pub jobs: Option<usize>,
    /// How many more sandboxes may be created or destroyed meanwhile.
    pub lookahead: usize,
    /// The bytes that the memory caps of the running pairs may add up to.
    pub memory: Option<u64>,
}

struct Queue {
    next: usize,
    /// Pairs that a worker has, and that have not begun their turn.
    waiting: BTreeSet<usize>,
    running: usize,
    /// The sum of the running pairs' caps.
    promised: u64,
}

struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
    jobs: usize,
    memory: u64,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("nothing panics while it holds the queue")
    }
}

/// One pair's place in the queue. Dropping it ends the turn.
pub struct Turn<'a> {
    shared: &'a Shared,
    index: usize,
    memory: u64,
    is_running: bool,
}

impl Turn<'_> {
    /// Waits for the turn. Turns begin in the pairs' order. A pair whose cap is more than all the memory runs alone.
    pub fn begin(&mut self) {
        let shared = self.shared;
        let must_wait = |queue: &mut Queue| {
            let is_full =
                queue.running == shared.jobs || queue.running > 0 && queue.promised + self.memory > shared.memory;
            is_full || queue.waiting.first() != Some(&self.index)
        };
        let mut queue =
            shared.changed.wait_while(shared.lock(), must_wait).expect("nothing panics while it holds the queue");
        queue.waiting.remove(&self.index);
        queue.running += 1;
        queue.promised += self.memory;
        self.is_running = true;
        shared.changed.notify_all();
    }

    pub fn end(&mut self) {
        let mut queue = self.shared.lock();
        queue.waiting.remove(&self.index);
        if std::mem::take(&mut self.is_running) {
            queue.running -= 1;
            queue.promised -= self.memory;
        }
        self.shared.changed.notify_all();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// Calls `run` for each pair. The first error stops further starts.
pub fn run_side_by_side<T: Send>(
    pairs: &[&Pair],
    capacity: Capacity,
    run: impl Fn(&Pair, &mut Turn) -> Result<T, BundleError> + Sync,
) -> Result<Vec<T>, BundleError> {
    let jobs = capacity.jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    let queue = Mutex::new(Queue { next: 0, waiting: BTreeSet::new(), running: 0, promised: 0 });
    let shared = Shared { queue, changed: Condvar::new(), jobs, memory: capacity.memory.unwrap_or(u64::MAX) };
    let take = || {
        let mut queue = shared.lock();
        let index = queue.next;
        let pair = pairs.get(index)?;
        queue.next += 1;
        queue.waiting.insert(index);
        Some((pair, Turn { shared: &shared, index, memory: pair.scenario.limits.memory, is_running: false }))
    };
    let work = || {
        let results = std::iter::from_fn(take).map(|(pair, mut turn)| run(pair, &mut turn));
        results.collect::<Result<Vec<T>, BundleError>>().inspect_err(|_| shared.lock().next = pairs.len())
    };
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..jobs.saturating_add(capacity.lookahead).min(pairs.len())).map(|_| scope.spawn(work)).collect();
        let results = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        Ok(results.collect::<Result<Vec<Vec<T>>, BundleError>>()?.into_iter().flatten().collect())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use proofrun_model::{Limits, Scenario};

    use super::*;

    fn most_at_once(cap: u64, memory: u64) -> usize {
        let scenario = Scenario { limits: Limits { memory: cap, ..Limits::PAIR }, ..Scenario::default() };
        let pair = Pair::new(Arc::new(scenario), None);
        let running = AtomicUsize::new(0);
        let most = AtomicUsize::new(0);
        let results = run_side_by_side(
            &[&pair; 12],
            Capacity { jobs: Some(3), lookahead: 4, memory: Some(memory) },
            |_, turn| {
                turn.begin();
                most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                thread::sleep(Duration::from_millis(50));
                Ok(running.fetch_sub(1, SeqCst))
            },
        );
        assert_eq!(results.unwrap().len(), 12);
        most.into_inner()
    }

    #[test]
    fn running_pairs_stay_within_the_jobs_and_their_caps_within_the_memory() {
        assert_eq!([most_at_once(1, 100), most_at_once(40, 100), most_at_once(400, 100)], [3, 2, 1]);
    }
}
