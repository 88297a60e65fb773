//! The settings that give a container the same inside and caps as a native sandbox, and the check that they hold.

use std::collections::HashMap;
use std::path::PathBuf;

use bollard::models::{
    ContainerCreateBody, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig, Mount, ResourcesUlimits,
};
use proofrun_model::{Doing, Limits, Problem, format_size, inside};
use proofrun_system::confinement::{CPU_PERIOD, RESOURCE_LIMITS, cpu_quota, inode_limit};

use super::container::{Container, mount};
use super::engine::{Docker, DockerImage};
use super::facts::Facts;
use super::role::Role;
use super::seccomp;
use super::shell::COMMAND;
use crate::{Error, Result, Spec};

/// How many processes a container needs for itself: pid 1 and its guard.
pub(super) const OWN_PROCESSES: u32 = 2;
/// The limit on a user's processes under Podman, which would otherwise ask for millions. Some machines refuse that even
/// to root.
const PODMAN_NPROC: u64 = 16384;

/// Creates a container for one sandbox, or for a relay.
///
/// Each `writable` folder is a volume that is a tmpfs, because the archive calls cannot see a container's own tmpfs.
pub(super) fn create_container<'a>(
    image: &DockerImage<'a>,
    spec: &Spec,
    writable: &[&str],
    role: Role,
) -> Result<Container<'a>> {
    let engine = image.engine;
    let mut container = Container::empty(&engine.daemon);
    let options = writable.iter().map(|folder| tmpfs_options(engine, folder, spec.limits.disk)).collect();
    let volumes = container.create_volumes(options)?;
    let mut mounts: Vec<Mount> =
        volumes.iter().zip(writable).map(|(volume, folder)| mount(volume, folder, false)).collect();
    if let Some((volume, _)) = &image.subject {
        mounts.push(mount(volume, inside::SUBJECT, true));
    }
    container.create(ContainerCreateBody {
        image: Some(image.tag.clone()),
        entrypoint: Some(command_of(role)),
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
        host_config: Some(host_config(engine, spec, role, mounts)?),
        ..ContainerCreateBody::default()
    })?;
    Ok(container)
}

fn command_of(role: Role) -> Vec<String> {
    match role {
        #[cfg(target_os = "linux")]
        Role::Relay => vec!["proofrun".into(), proofrun_jail::RELAY.into()],
        _ => COMMAND.map(String::from).into(),
    }
}

/// Returns the driver options of a volume that is a tmpfs of `disk` bytes.
fn tmpfs_options(engine: &Docker, folder: &str, disk: u64) -> HashMap<String, String> {
    let mode = if folder == inside::TMP { 1777 } else { 755 };
    let uid = inside::UID;
    // Podman takes `size` for a quota of its own storage, and refuses it.
    let size =
        if engine.daemon.is_podman { format!("nr_blocks={}", disk.div_ceil(4096)) } else { format!("size={disk}") };
    let options = format!("{size},nr_inodes={},mode={mode},uid={uid},gid={uid},nosuid,nodev", inode_limit(disk));
    HashMap::from([("type".into(), "tmpfs".into()), ("device".into(), "tmpfs".into()), ("o".into(), options)])
}

/// Returns a container's caps, mounts and confinement.
fn host_config(engine: &Docker, spec: &Spec, role: Role, mounts: Vec<Mount>) -> Result<HostConfig> {
    let Limits { memory, pids, .. } = spec.limits;
    let cpus = engine.cpus_to_cap(spec.limits);
    // The kernel lets a nested sandbox mount /proc only while a whole one is in view.
    let unmasked = if spec.userns || role == Role::Relay { Some(Vec::new()) } else { None };
    let sysctls = if spec.network {
        None
    } else {
        Some(HashMap::from([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())]))
    };
    Ok(HostConfig {
        memory: Some(memory as i64),
        // This caps memory and swap together, so an equal value means no swap.
        memory_swap: Some(memory as i64),
        pids_limit: Some((pids + OWN_PROCESSES).into()),
        cpu_period: cpus.map(|_| CPU_PERIOD as i64),
        cpu_quota: cpus.map(|cpus| cpu_quota(cpus) as i64),
        ulimits: Some(ulimits(engine)),
        mounts: Some(mounts),
        readonly_rootfs: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(security_options(engine, spec.userns, role)?),
        masked_paths: unmasked.clone(),
        readonly_paths: unmasked,
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::PRIVATE),
        network_mode: Some(if spec.network { "host" } else { "none" }.into()),
        extra_hosts: Some(vec![format!("{}:127.0.0.1", inside::HOSTNAME)]),
        sysctls,
        // The daemon's log would store output that has not passed the gate.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        // The agent must be pid 1, whatever the daemon's default.
        init: Some(false),
        ..HostConfig::default()
    })
}

fn ulimits(engine: &Docker) -> Vec<ResourcesUlimits> {
    let ulimit = |name: &str, soft: u64, hard: u64| ResourcesUlimits {
        name: Some(name.into()),
        soft: Some(soft as i64),
        hard: Some(hard as i64),
    };
    let mut ulimits: Vec<_> = RESOURCE_LIMITS.iter().map(|limit| ulimit(limit.name, limit.soft, limit.hard)).collect();
    if engine.daemon.is_podman {
        ulimits.push(ulimit("nproc", PODMAN_NPROC, PODMAN_NPROC));
    }
    ulimits
}

fn security_options(engine: &Docker, userns: bool, role: Role) -> Result<Vec<String>> {
    let mut options = vec!["no-new-privileges".to_owned()];
    if !engine.daemon.is_podman {
        options.push(format!("seccomp={}", seccomp::profile(userns, role)));
    } else if engine.daemon.is_local {
        // Podman takes a profile only as a file on its own machine. A remote one uses its default.
        options.push(format!("seccomp={}", write_profile(engine, userns, role)?.display()));
    }
    if userns || role == Role::Relay {
        // The daemons' AppArmor profiles refuse every mount, even in a namespace of one's own.
        if engine.has_apparmor {
            options.push("apparmor=unconfined".into());
        }
        if engine.daemon.is_podman {
            options.push("unmask=ALL".into());
        }
    }
    Ok(options)
}

/// Writes a seccomp profile to a file, and returns its path. The file is renamed into place, because the daemon may be
/// reading it for another container.
fn write_profile(engine: &Docker, userns: bool, role: Role) -> Result<PathBuf> {
    let file = engine.scratch.path().join(format!("seccomp-{userns}-{}.json", role.name()));
    let write = || {
        let staged = tempfile::NamedTempFile::new_in(engine.scratch.path())?;
        std::fs::write(&staged, seccomp::profile(userns, role))?;
        staged.persist(&file)?;
        std::io::Result::Ok(())
    };
    write().doing("write", &file).map_err(proofrun_image::Error::from)?;
    Ok(file)
}

/// Fails unless the caps that the agent has read inside the container are those that were asked for.
///
/// A daemon drops a cap that it cannot enforce, at most with a warning.
pub(super) fn confirm_caps(container: &Container, facts: &Facts, limits: Limits, cpus: Option<f64>) -> Result<()> {
    let Some(dropped) = dropped_cap(facts, limits, cpus) else { return Ok(()) };
    let mut message = format!("the cap `{dropped}` cannot be enforced: {} dropped it", container.daemon.name);
    if !container.warnings.is_empty() {
        message += &format!(" (it warned: {})", container.warnings.join(" "));
    }
    let help = "a rootless daemon needs cgroup v2 with the memory, pids and cpu controllers delegated";
    Err(Error::Unavailable(Problem::new(message).with_help(help)))
}

/// Returns the first cap that does not hold, in the words of the configuration.
fn dropped_cap(facts: &Facts, limits: Limits, cpus: Option<f64>) -> Option<String> {
    let at_most = |names: &[&str], most: u64| facts.number(names).is_some_and(|value| value <= most);
    if !at_most(&["memory.max", "memory.limit_in_bytes"], limits.memory) {
        return Some(format!("memory = {}", format_size(limits.memory)));
    }
    let has_no_swap = at_most(&["memory.swap.max"], 0)
        || at_most(&["memory.memsw.limit_in_bytes"], limits.memory)
        || at_most(&["SwapTotal:"], 0);
    if !has_no_swap {
        return Some("no swap".into());
    }
    if !at_most(&["pids.max"], (limits.pids + OWN_PROCESSES).into()) {
        return Some(format!("pids = {}", limits.pids));
    }
    let cpus = cpus?;
    let quota = facts.number(&["cpu.max", "cpu.cfs_quota_us"]);
    let period = facts.numbers(&["cpu.max", "cpu.cfs_period_us"]).pop();
    let holds = quota.zip(period).is_some_and(|(quota, period)| quota as f64 <= cpus * period as f64 + 1.0);
    if holds { None } else { Some(format!("cpus = {cpus}")) }
}
