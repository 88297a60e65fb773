//! The one async runtime. proofrun itself is synchronous, but the clients for Docker, registries and S3 are not.

use std::io;
use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};

use crate::interrupt::Interrupt;

/// Returns the runtime, which is started at its first use. Its one thread keeps connections going between calls. It is
/// never shut down, so whoever spawns a task on it must also end that task.
pub fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Waits for `work` on the [`runtime`]. It fails, and drops `work`, if the run is interrupted first.
pub fn block_on<T>(interrupt: &Interrupt, work: impl Future<Output = T>) -> io::Result<T> {
    let mut work = std::pin::pin!(work);
    runtime()?.block_on(async {
        loop {
            interrupt.check()?;
            if let Ok(value) = tokio::time::timeout(Interrupt::TICK, &mut work).await {
                return Ok(value);
            }
        }
    })
}
