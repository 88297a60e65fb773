//! `proofrun gc`.

use proofrun_model::{Exit, format_size};

use crate::arguments::Gc;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

/// Shrinks the cache, and says how much that freed.
pub fn gc(Gc { max_size, dry_run }: Gc) -> Result<Exit, Failure> {
    let cache = proofrun_config::cache_folder()?;
    let collected = proofrun_cache::collect_garbage(&cache, max_size.0, dry_run)?;
    let [freed, left, in_use] = [collected.freed, collected.left, collected.in_use].map(format_size);
    let verb = if dry_run { "would free" } else { "freed" };
    let spared = if collected.in_use > 0 { format!(", of which {in_use} is in use") } else { String::new() };
    Terminal::new(&gate_near(None))
        .line(&format!("{verb} {freed} in {}, which leaves {left}{spared}", cache.display()));
    Ok(Exit::Passed)
}
