//! The engine itself: what it knows of its daemon, and the images that it has prepared there.

use std::collections::HashMap;
use std::io::BufWriter;

use proofrun_cache::{Cache, Scratch};
use proofrun_image::{Image, Loadable};
use proofrun_model::{Caps, Doing, EngineRecord, Limits, Problem, inside};
use tokio::sync::oneshot;

use super::container::Container;
use super::daemon::{Daemon, TIMEOUT};
use super::leftovers;
use crate::{Engine, Error, Prepared, Result, Subject};

/// The docker engine.
pub(crate) struct Docker {
    pub(super) daemon: Daemon,
    pub(super) cache: Cache,
    pub(super) scratch: Scratch,
    /// How many CPUs the daemon's machine has.
    cpus: f64,
    memory: Option<u64>,
    pub(super) has_apparmor: bool,
    /// Says when the leftovers of killed runs are removed, if that has been started.
    reaping: Option<oneshot::Receiver<()>>,
}

impl Docker {
    /// Connects to the daemon, and fails if that cannot run capped Linux containers.
    pub fn connect(cache: &Cache) -> Result<Docker> {
        let daemon = Daemon::connect()?;
        let info = daemon.call("describe itself", daemon.api.info())?;
        if !daemon.platform.starts_with("linux/") {
            return Err(Error::Unavailable(
                Problem::new(format!("{} runs {} containers", daemon.name, daemon.platform))
                    .with_help("switch it to Linux containers"),
            ));
        }
        // Each container's caps are confirmed too. This only saves making an image first.
        if !daemon.is_podman && [info.memory_limit, info.pids_limit].contains(&Some(false)) {
            let help = "a rootless daemon needs cgroup v2 with the memory and pids controllers delegated";
            return Err(Error::Unavailable(
                Problem::new(format!("{} cannot cap memory or processes", daemon.name)).with_help(help),
            ));
        }
        Ok(Docker {
            cache: cache.clone(),
            scratch: cache.scratch().map_err(proofrun_image::Error::from)?,
            cpus: info.ncpu.map_or(f64::MAX, |cpus| cpus as f64),
            memory: info.mem_total.and_then(|bytes| bytes.try_into().ok()),
            has_apparmor: info.security_options.iter().flatten().any(|option| option.contains("apparmor")),
            reaping: None,
            daemon,
        })
    }

    /// Returns the CPU cap to ask the daemon for. The hardware already enforces a cap of all its CPUs, and the daemon
    /// refuses one of more.
    pub(super) fn cpus_to_cap(&self, limits: Limits) -> Option<f64> {
        limits.cpus.filter(|cpus| *cpus < self.cpus)
    }

    /// Copies the subject into a new volume. Returns the volume's name, and the container that filled it and owns it.
    pub(super) fn volume_of(&self, subject: Subject, tag: &str) -> Result<(String, Container<'_>)> {
        let mut holder = Container::empty(&self.daemon);
        let volume = holder.create_volumes(vec![HashMap::new()])?.remove(0);
        holder.create_idle(tag, &volume, inside::SUBJECT)?;
        // Docker refuses a link that climbs out of the folder that it unpacks in. Podman fills a volume only from
        // within.
        let (within, name) = if self.daemon.is_podman { (inside::SUBJECT, "") } else { ("/", &inside::SUBJECT[1..]) };
        let pack = || {
            let mut tar = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(self.scratch.path())?));
            tar.follow_symlinks(false);
            tar.sparse(false);
            tar.append_dir_all(name, subject.folder)?;
            std::io::Result::Ok(tar.into_inner()?.into_inner()?)
        };
        holder.upload(within, pack().doing("pack", subject.folder).map_err(proofrun_image::Error::from)?)?;
        Ok((volume, holder))
    }
}

impl Engine for Docker {
    fn record(&self) -> EngineRecord {
        EngineRecord { name: "docker".into(), caps: Caps::Cgroup, daemon: Some(self.daemon.name.clone()) }
    }

    fn platform(&self) -> String {
        self.daemon.platform.clone()
    }

    fn memory(&self) -> Option<u64> {
        self.memory
    }

    /// A container's creation and removal are mostly waiting.
    fn lookahead(&self) -> usize {
        4
    }

    fn reap_leftovers(&mut self) {
        let (finished, reaping) = oneshot::channel();
        let api = self.daemon.api.clone();
        self.daemon.spawn(async move {
            leftovers::reap(api).await;
            let _ = finished.send(());
        });
        self.reaping = Some(reaping);
    }

    fn prepare(&self, image: &Image, subject: Option<Subject>, announce: &dyn Fn()) -> Result<Box<dyn Prepared + '_>> {
        let tag = self.daemon.load(&self.cache, &Loadable::with_overlay(&self.cache, image)?, announce)?;
        let subject = subject.map(|subject| self.volume_of(subject, &tag)).transpose()?;
        let path = image
            .env
            .get("PATH")
            .map_or(inside::DEFAULT_PATH.into(), |path| format!("{path}:{}", inside::DEFAULT_PATH));
        Ok(Box::new(DockerImage { engine: self, tag, path, platform: image.platform.clone(), subject }))
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        if let Some(reaping) = self.reaping.take() {
            self.daemon.within(TIMEOUT, reaping);
        }
    }
}

/// An image that is loaded into the daemon.
pub(super) struct DockerImage<'a> {
    pub(super) engine: &'a Docker,
    pub(super) tag: String,
    /// Where the agent looks for `sh` and `env`.
    pub(super) path: String,
    pub(super) platform: String,
    /// The volume that holds the subject, and the container that owns the volume.
    pub(super) subject: Option<(String, Container<'a>)>,
}
