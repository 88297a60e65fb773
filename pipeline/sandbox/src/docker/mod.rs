//! The docker engine: a fresh container for each sandbox, on Docker or Podman. It mounts no host path, and puts no
//! program of proofrun's into the container, so the daemon may be remote or of another architecture.

mod container;
mod daemon;
mod files;
mod images;
mod leftovers;
#[cfg(target_os = "linux")]
mod nested;
mod sandbox;
mod seccomp;
mod shell;
mod spawned;

use std::collections::HashMap;
use std::io::BufWriter;

use proofrun_cache::{Cache, Scratch};
use proofrun_image::{Image, Loadable};
use proofrun_model::{Caps, Doing, EngineRecord, Limits, Problem, inside};

use self::container::{Container, Role};
use self::daemon::{Daemon, PATIENCE};
pub use self::images::DockerBuilder;
#[cfg(target_os = "linux")]
pub(crate) use self::nested::Nested;
use self::sandbox::DockerSandbox;
use crate::{Engine, Error, Prepared, Result, Sandbox, Spec, Subject};

pub(crate) struct Docker {
    daemon: Daemon,
    cache: Cache,
    scratch: Scratch,
    cpus: f64,
    memory: Option<u64>,
    has_apparmor: bool,
    reaping: Option<tokio::task::JoinHandle<()>>,
}

impl Docker {
    pub fn connect(cache: &Cache) -> Result<Docker> {
        let daemon = Daemon::connect()?;
        let info = daemon.call("describe itself", daemon.api.info())?;
        if !daemon.platform.starts_with("linux/") {
            return Err(Error::Unavailable(
                Problem::new(format!("{} runs {} containers", daemon.name, daemon.platform))
                    .with_help("switch it to Linux ones"),
            ));
        }
        // Each container's caps are confirmed too. This only saves making an image first.
        if !daemon.is_podman && [info.memory_limit, info.pids_limit].contains(&Some(false)) {
            let cure = "a rootless daemon needs cgroup v2 with the memory and pids controllers delegated";
            return Err(Error::Unavailable(
                Problem::new(format!("{} cannot cap memory or processes", daemon.name)).with_help(cure),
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

    /// The hardware holds a cap of all its CPUs, and the daemon refuses one of more.
    fn cpus_to_cap(&self, limits: Limits) -> Option<f64> {
        limits.cpus.filter(|cpus| *cpus < self.cpus)
    }

    fn security_options(&self, userns: bool, role: Role) -> Result<Vec<String>> {
        let mut options = vec!["no-new-privileges".to_owned()];
        if !self.daemon.is_podman {
            options.push(format!("seccomp={}", seccomp::profile(userns, role)));
        } else if self.daemon.is_local {
            // Podman takes a profile only as a file on its own machine. A remote one keeps its default.
            let file = self.scratch.path().join(format!("seccomp-{userns}-{role:?}.json"));
            let write = || {
                let staged = tempfile::NamedTempFile::new_in(self.scratch.path())?;
                std::fs::write(&staged, seccomp::profile(userns, role))
                    .and_then(|()| Ok(staged.persist(&file).map(drop)?))
            };
            write().doing("write", &file).map_err(proofrun_image::Error::from)?;
            options.push(format!("seccomp={}", file.display()));
        }
        let userns = userns || role == Role::Relay;
        // The daemons' AppArmor profiles refuse every mount, even in a namespace of one's own.
        options.extend((userns && self.has_apparmor).then(|| "apparmor=unconfined".into()));
        options.extend((userns && self.daemon.is_podman).then(|| "unmask=ALL".into()));
        Ok(options)
    }

    /// A volume that holds the subject, and the container that filled it and owns it.
    fn volume_of(&self, subject: Subject, tag: &str) -> Result<(String, Container<'_>)> {
        let mut holder = Container::empty(&self.daemon);
        let volume = holder.create_volumes(vec![HashMap::new()])?.remove(0);
        holder.create_idle(tag, &volume, inside::SUBJECT)?;
        // Docker refuses a link that climbs out of the folder that it unpacks in. Podman fills a volume only from within.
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
        self.reaping = Some(self.daemon.spawn(leftovers::reap(self.daemon.api.clone())));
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
        self.reaping.take().map(|reaping| self.daemon.within(PATIENCE, reaping));
    }
}

struct DockerImage<'a> {
    engine: &'a Docker,
    tag: String,
    /// Where the agent looks for `sh` and `env`.
    path: String,
    platform: String,
    subject: Option<(String, Container<'a>)>,
}

impl Prepared for DockerImage<'_> {
    fn create(&self, spec: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        Ok(Box::new(DockerSandbox::create(self, spec)?))
    }
}
