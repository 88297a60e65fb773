//! The background tasks of one connection to a daemon.

use std::sync::Mutex;

use tokio::runtime::Runtime;
use tokio::task::JoinSet;

/// Tasks that end when this is dropped. The runtime is shared and never shut down, so it would not end them.
pub(super) struct Tasks {
    runtime: &'static Runtime,
    running: Mutex<JoinSet<()>>,
}

impl Tasks {
    pub fn on(runtime: &'static Runtime) -> Tasks {
        Tasks { runtime, running: Mutex::default() }
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut running = self.running.lock().expect("spawning does not panic");
        // A finished task stays in the set until it is collected.
        while running.try_join_next().is_some() {}
        running.spawn_on(work, self.runtime.handle());
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        let running = self.running.get_mut().expect("spawning does not panic");
        self.runtime.block_on(running.shutdown());
        // The HTTP library has a task for each connection, which ends once nothing uses it and so closes an ssh
        // session. Waiting for a task that yields lets those run first, in case the process is about to exit.
        let _ = self.runtime.block_on(self.runtime.spawn(tokio::task::yield_now()));
    }
}
