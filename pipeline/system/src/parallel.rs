//! Works on many files at once.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

/// With fewer items than this, starting threads costs more than it saves.
const FEW: usize = 8;

/// Calls `work` for each item, on every CPU, and returns the results in the order of the items.
///
/// `work` may wait for a lock, even one whose holder is itself in a call of this function. Two rules make that safe:
///
/// - Each call has a pool of its own. In a shared one, every thread could be waiting for the lock, and none would be
///   left for the holder's items.
/// - A call from within `work` stays on its thread. A rayon thread takes on other items while it waits, and one of
///   those could ask for the lock that this thread holds.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let is_nested = rayon::current_thread_index().is_some();
    if items.len() < FEW || is_nested {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    match ThreadPoolBuilder::new().num_threads(threads).build() {
        // Files differ widely in size, so the threads share them out one by one.
        Ok(pool) => pool.install(|| items.par_iter().with_max_len(1).map(&work).collect()),
        // The system has no threads to spare.
        Err(_) => items.iter().map(work).collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use super::*;

    #[test]
    fn results_are_in_order_even_when_the_work_waits_for_a_nested_call() {
        let items: Vec<u32> = (0..200).collect();
        let total = OnceLock::new();
        let sum = || in_parallel(&items, |item| *item).iter().sum::<u32>();
        let results = in_parallel(&items, |item| total.get_or_init(sum) + item);
        assert_eq!(results, (19_900..20_100).collect::<Vec<u32>>());
    }
}
