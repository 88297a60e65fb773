//! Labels that say whose containers and volumes are whose, and the removal of what a killed run left.

use std::collections::HashMap;
use std::fs;

use bollard::Docker;
use bollard::query_parameters::{
    ListContainersOptionsBuilder, ListVolumesOptionsBuilder, RemoveContainerOptionsBuilder, RemoveVolumeOptions,
};
use proofrun_model::Digester;
use rustix::process::{Pid, test_kill_process};

use super::api_error::{ApiError, is_missing};

const HOST: &str = "proofrun.host";
const PID: &str = "proofrun.pid";

/// Returns the labels that name this process as the owner of a container or a volume.
pub(super) fn labels() -> HashMap<String, String> {
    HashMap::from([(HOST.into(), this_host()), (PID.into(), std::process::id().to_string())])
}

/// Names the place in which a process id means one process. A daemon may serve many such places.
fn this_host() -> String {
    let mut host = Digester::new("host");
    host.field(rustix::system::uname().nodename().to_bytes()).field(fs::read("/etc/machine-id").unwrap_or_default());
    host.field(fs::read_link("/proc/self/ns/pid").unwrap_or_default().as_os_str().as_encoded_bytes());
    host.finish().hex()[..16].to_owned()
}

/// Kills and removes a container. It is no error if that is gone already.
pub(super) async fn remove_container(api: &Docker, id: &str) -> Result<(), ApiError> {
    let options = RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    unless_missing(api.remove_container(id, Some(options)).await)
}

/// Removes a volume. It is no error if that is gone already.
pub(super) async fn remove_volume(api: &Docker, name: &str) -> Result<(), ApiError> {
    unless_missing(api.remove_volume(name, None::<RemoveVolumeOptions>).await)
}

fn unless_missing(removed: Result<(), ApiError>) -> Result<(), ApiError> {
    match removed {
        Err(error) if is_missing(&error) => Ok(()),
        other => other,
    }
}

/// Removes what belongs to processes of this host that are gone. What fails here, the next run tries again.
pub(super) async fn reap(api: Docker) {
    let filters = HashMap::from([("label", vec![format!("{HOST}={}", this_host())])]);

    let options = ListContainersOptionsBuilder::new().all(true).filters(&filters).build();
    for container in api.list_containers(Some(options)).await.unwrap_or_default() {
        if container.labels.as_ref().is_some_and(is_abandoned) {
            let _ = remove_container(&api, &container.id.unwrap_or_default()).await;
        }
    }
    let options = ListVolumesOptionsBuilder::new().filters(&filters).build();
    let Ok(listed) = api.list_volumes(Some(options)).await else { return };
    for volume in listed.volumes.unwrap_or_default() {
        if is_abandoned(&volume.labels) {
            let _ = remove_volume(&api, &volume.name).await;
        }
    }
}

/// Whether the process that the labels name as the owner is gone.
fn is_abandoned(labels: &HashMap<String, String>) -> bool {
    let owner = labels.get(PID).and_then(|pid| Pid::from_raw(pid.parse::<i32>().ok().filter(|pid| *pid > 0)?));
    owner.is_some_and(|owner| test_kill_process(owner) == Err(rustix::io::Errno::SRCH))
}
