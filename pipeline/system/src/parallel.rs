//! Work on many files at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Below this, starting threads costs more than it saves.
const FEW: usize = 8;

/// Maps `items` on every CPU, and keeps their order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() < FEW {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < items.len());
    let lane = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..thread::available_parallelism().map_or(1, usize::from).min(items.len()))
            .map(|_| scope.spawn(lane))
            .collect();
        let mut results = lane();
        results.extend(others.into_iter().flat_map(|other| other.join().expect("a worker panicked")));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
