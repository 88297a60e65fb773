//! Makes a container with the same inside and caps as a native sandbox, and removes it again.

use std::collections::HashMap;

use bollard::container::AttachContainerResults;
use bollard::models::{
    ContainerCreateBody, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig, Mount, MountType,
    ResourcesUlimits, VolumeCreateRequest,
};
use bollard::query_parameters::AttachContainerOptionsBuilder;
use futures_util::future::try_join_all;
use proofrun_model::{Limits, Problem, format_size, inside};

use super::daemon::{Daemon, unique_name};
use super::shell::{COMMAND, Facts};
use super::{DockerImage, leftovers};
use crate::{Error, Result, Spec};

/// Pid 1 and its guard.
pub(super) const OWN_PROCESSES: u32 = 2;
const CPU_PERIOD: f64 = 100_000.0;

/// What a container's first process is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A shell that runs the steps of one sandbox.
    Agent,
    /// proofrun, which makes native sandboxes.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has the nested engine"))]
    Relay,
}

impl Role {
    fn command(self) -> Vec<String> {
        match self {
            #[cfg(target_os = "linux")]
            Role::Relay => vec!["proofrun".into(), proofrun_jail::RELAY.into()],
            _ => COMMAND.map(String::from).into(),
        }
    }
}

/// A container and its volumes. Dropping it removes them.
pub(super) struct Container<'a> {
    pub daemon: &'a Daemon,
    pub id: String,
    pub warnings: Vec<String>,
    pub volumes: Vec<String>,
}

impl<'a> Container<'a> {
    pub fn empty(daemon: &'a Daemon) -> Container<'a> {
        Container { daemon, id: String::new(), warnings: Vec::new(), volumes: Vec::new() }
    }

    /// The archive calls cannot see a container's own tmpfs, but they can see a volume that is one.
    pub fn for_sandbox(image: &DockerImage<'a>, spec: &Spec, writable: &[&str], role: Role) -> Result<Container<'a>> {
        let engine = image.engine;
        let mut container = Container::empty(&engine.daemon);
        let Limits { memory, pids, disk, .. } = spec.limits;
        let tmpfs = |folder: &&str| {
            let (mode, uid) = (if *folder == inside::TMP { 1777 } else { 755 }, inside::UID);
            // Podman takes `size` for a quota of its own storage, and refuses it.
            let size = if engine.daemon.is_podman {
                format!("nr_blocks={}", disk.div_ceil(4096))
            } else {
                format!("size={disk}")
            };
            let options =
                format!("{size},nr_inodes={},mode={mode},uid={uid},gid={uid},nosuid,nodev", (disk / 1024).max(1024));
            [("type", "tmpfs"), ("device", "tmpfs"), ("o", &options)]
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .into()
        };
        let volumes = container.create_volumes(writable.iter().map(tmpfs).collect())?;
        let mut mounts: Vec<Mount> =
            volumes.iter().zip(writable).map(|(volume, folder)| mount(volume, folder, false)).collect();
        mounts.extend(image.subject.iter().map(|(volume, _)| mount(volume, inside::SUBJECT, true)));

        let ulimit =
            |name: &str, soft, hard| ResourcesUlimits { name: Some(name.into()), soft: Some(soft), hard: Some(hard) };
        let mut ulimits = vec![ulimit("core", 0, 0), ulimit("nofile", 4096, 16384), ulimit("stack", 8 << 20, 8 << 20)];
        // Left alone, Podman asks for millions, which some machines refuse even to root.
        ulimits.extend(engine.daemon.is_podman.then(|| ulimit("nproc", 16384, 16384)));
        let cpus = engine.cpus_to_cap(spec.limits);
        // The kernel lets a nested sandbox mount /proc only while a whole one is in view.
        let unmasked = (spec.userns || role == Role::Relay).then(Vec::new);
        let host_config = HostConfig {
            memory: Some(memory as i64),
            // Equal means no swap.
            memory_swap: Some(memory as i64),
            pids_limit: Some((pids + OWN_PROCESSES).into()),
            cpu_period: cpus.map(|_| CPU_PERIOD as i64),
            cpu_quota: cpus.map(|cpus| (cpus * CPU_PERIOD) as i64),
            ulimits: Some(ulimits),
            mounts: Some(mounts),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(engine.security_options(spec.userns, role)?),
            masked_paths: unmasked.clone(),
            readonly_paths: unmasked,
            cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
            network_mode: Some(if spec.network { "host" } else { "none" }.into()),
            extra_hosts: Some(vec![format!("{}:127.0.0.1", inside::HOSTNAME)]),
            sysctls: (!spec.network)
                .then(|| HashMap::from([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())])),
            // The daemon's log would keep output that has not passed the gate.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            // The agent must be pid 1, whatever the daemon's default.
            init: Some(false),
            ..HostConfig::default()
        };
        container.create(ContainerCreateBody {
            image: Some(image.tag.clone()),
            entrypoint: Some(role.command()),
            env: Some(vec![format!("PATH={}", image.path)]),
            hostname: Some(inside::HOSTNAME.into()),
            user: Some(format!("{0}:{0}", inside::UID)),
            working_dir: Some("/".into()),
            // If proofrun dies, the agent's input ends, and with it the container.
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            stop_timeout: Some(0),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        })?;
        Ok(container)
    }

    /// Attaches first, so that nothing that it prints is missed.
    pub fn start(&self) -> Result<AttachContainerResults> {
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true).build();
        let attached =
            self.daemon.call("attach to the container", self.daemon.api.attach_container(&self.id, Some(options)))?;
        self.daemon.call("start the container", self.daemon.api.start_container(&self.id, None)).map(|_| attached)
    }

    pub fn create_volumes(&mut self, options: Vec<HashMap<String, String>>) -> Result<Vec<String>> {
        let names: Vec<String> = options.iter().map(|_| unique_name("volume")).collect();
        self.volumes.extend(names.clone());
        let requests = names.iter().zip(options).map(|(name, options)| {
            let (name, labels) = (Some(name.clone()), Some(leftovers::labels()));
            self.daemon.api.create_volume(VolumeCreateRequest {
                name,
                labels,
                driver_opts: Some(options),
                ..VolumeCreateRequest::default()
            })
        });
        self.daemon.call("create a volume", try_join_all(requests))?;
        Ok(names)
    }

    /// Creates a container that is never started, and only lets the daemon copy to and from a volume at `folder`.
    pub fn create_idle(&mut self, image: &str, volume: &str, folder: &str) -> Result<()> {
        let mounts = Some(vec![mount(volume, folder, false)]);
        self.create(ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(vec!["none".into()]),
            host_config: Some(HostConfig { mounts, network_mode: Some("none".into()), ..HostConfig::default() }),
            ..ContainerCreateBody::default()
        })
    }

    fn create(&mut self, body: ContainerCreateBody) -> Result<()> {
        let body = ContainerCreateBody { labels: Some(leftovers::labels()), ..body };
        let created = self.daemon.call("create a container", self.daemon.api.create_container(None, body))?;
        (self.id, self.warnings) = (created.id, created.warnings);
        Ok(())
    }

    /// A daemon drops a cap that it cannot enforce, at most with a warning. So the caps are read from the inside.
    pub fn confirm_caps(&self, facts: &Facts, limits: Limits, cpus: Option<f64>) -> Result<()> {
        let at_most = |names: &[&str], most: u64| facts.number(names).is_some_and(|value| value <= most);
        let no_swap = at_most(&["memory.swap.max"], 0)
            || at_most(&["memory.memsw.limit_in_bytes"], limits.memory)
            || at_most(&["SwapTotal:"], 0);
        let quota =
            facts.number(&["cpu.max", "cpu.cfs_quota_us"]).zip(facts.numbers(&["cpu.max", "cpu.cfs_period_us"]).pop());
        let dropped = match () {
            () if !at_most(&["memory.max", "memory.limit_in_bytes"], limits.memory) => {
                format!("memory = {}", format_size(limits.memory))
            }
            () if !no_swap => "no swap".into(),
            () if !at_most(&["pids.max"], (limits.pids + OWN_PROCESSES).into()) => format!("pids = {}", limits.pids),
            () => match cpus
                .filter(|cpus| !quota.is_some_and(|(quota, period)| quota as f64 <= cpus * period as f64 + 1.0))
            {
                Some(cpus) => format!("cpus = {cpus}"),
                None => return Ok(()),
            },
        };
        let warnings: String = self.warnings.iter().map(|warning| format!(" It warned: {warning}")).collect();
        let cure = "a rootless daemon needs cgroup v2 with the memory, pids and cpu controllers delegated";
        Err(Error::Unavailable(
            Problem::new(format!("the cap `{dropped}` cannot be enforced: {} dropped it", self.daemon.name))
                .with_help(format!("{cure}.{warnings}")),
        ))
    }

    pub fn remove(&mut self) -> Result<()> {
        let (id, volumes, api) = (std::mem::take(&mut self.id), std::mem::take(&mut self.volumes), &self.daemon.api);
        if !id.is_empty() {
            self.daemon.call("remove the container", leftovers::remove_container(api, &id))?;
        }
        self.daemon
            .call("remove a volume", try_join_all(volumes.iter().map(|volume| leftovers::remove_volume(api, volume))))
            .map(drop)
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        // What stays is labelled, and a later run removes it.
        let _ = self.remove();
    }
}

fn mount(volume: &str, folder: &str, read_only: bool) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume.into()),
        target: Some(folder.into()),
        read_only: Some(read_only),
        // Otherwise the volume would start with what the image has in that folder.
        volume_options: Some(bollard::models::MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Mount::default()
    }
}
