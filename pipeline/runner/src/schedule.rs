//! Runs pairs side by side, as far as the jobs allow and their memory caps fit into the host together.

use std::sync::{Condvar, Mutex};
use std::thread;

use proofrun_model::Pair;

use crate::Result;

struct Queue {
    next: usize,
    /// The sum of the running pairs' caps.
    promised: u64,
}

/// Pairs start in order. One whose cap is more than `memory` runs alone. The first error stops further starts.
pub(crate) fn run_all<T: Send>(
    pairs: &[&Pair],
    jobs: Option<usize>,
    memory: Option<u64>,
    run: impl Fn(&Pair) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let jobs = jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    let (queue, freed) = (Mutex::new(Queue { next: 0, promised: 0 }), Condvar::new());
    let lock = || queue.lock().expect("nothing panics while it holds the queue");
    let must_wait = |queue: &mut Queue| {
        let too_much = |pair: &&Pair| queue.promised + pair.scenario.limits.memory > memory.unwrap_or(u64::MAX);
        queue.promised > 0 && pairs.get(queue.next).is_some_and(too_much)
    };
    let work = || {
        let mut results = Vec::new();
        loop {
            let mut queue = freed.wait_while(lock(), must_wait).expect("nothing panics while it holds the queue");
            let Some(pair) = pairs.get(queue.next) else { return Ok(results) };
            queue.next += 1;
            queue.promised += pair.scenario.limits.memory;
            drop(queue);

            let result = run(pair);
            let mut queue = lock();
            queue.promised -= pair.scenario.limits.memory;
            queue.next = if result.is_err() { pairs.len() } else { queue.next };
            drop(queue);
            freed.notify_all();
            results.push(result?);
        }
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(pairs.len())).map(|_| scope.spawn(work)).collect();
        let results = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        Ok(results.collect::<Result<Vec<Vec<T>>>>()?.into_iter().flatten().collect())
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
        let scenario = Scenario {
            name: "a".into(),
            description: None,
            image: String::new(),
            limits: Limits { memory: cap, ..Limits::PAIR },
            env: Default::default(),
            files: Default::default(),
            canaries: vec![],
            artifacts: vec![],
            steps: vec![],
        };
        let pair = Pair::new(Arc::new(scenario), None);
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let results = run_all(&[&pair; 12], Some(6), Some(memory), |_| {
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            thread::sleep(Duration::from_millis(30));
            Ok(running.fetch_sub(1, SeqCst))
        });
        assert_eq!(results.unwrap().len(), 12);
        most.into_inner()
    }

    #[test]
    fn the_caps_of_running_pairs_fit_into_the_memory() {
        assert_eq!(most_at_once(40, 100), 2);
        assert_eq!(most_at_once(400, 100), 1);
    }
}
