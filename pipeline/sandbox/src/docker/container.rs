//! Creates, starts and removes a container and its volumes.

use std::collections::HashMap;

use bollard::container::AttachContainerResults;
use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType, VolumeCreateRequest};
use bollard::query_parameters::AttachContainerOptionsBuilder;
use futures_util::future::try_join_all;

use super::api_error::{ApiError, Cause};
use super::daemon::{Daemon, unique_name};
use super::leftovers;
use crate::{Error, Result};

/// Why a container did not start.
pub(super) struct StartError {
    pub cause: Cause,
    pub error: Error,
}

/// A container and its volumes. Dropping it removes them.
pub(super) struct Container<'a> {
    pub daemon: &'a Daemon,
    /// The daemon's id for it, which is empty until it is created.
    pub id: String,
    /// What the daemon warned of when it created the container.
    pub warnings: Vec<String>,
    pub volumes: Vec<String>,
}

impl<'a> Container<'a> {
    /// Returns a container that does not exist in the daemon yet, but can already own volumes.
    pub fn empty(daemon: &'a Daemon) -> Container<'a> {
        Container { daemon, id: String::new(), warnings: Vec::new(), volumes: Vec::new() }
    }

    /// Starts the container, and returns its streams. It attaches first, so that nothing that it prints is missed.
    pub fn start(&self) -> Result<AttachContainerResults, StartError> {
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true).build();
        let daemon = self.daemon;
        let failed = |operation: &str, error: ApiError| StartError {
            cause: Cause::of(&error),
            error: daemon.failure(operation, &error),
        };
        let attached = daemon
            .try_call(daemon.api.attach_container(&self.id, Some(options)))
            .map_err(|error| failed("attach to the container", error))?;
        daemon
            .try_call(daemon.api.start_container(&self.id, None))
            .map_err(|error| failed("start the container", error))?;
        Ok(attached)
    }

    /// Creates one volume for each set of driver options, and returns their names.
    pub fn create_volumes(&mut self, options: Vec<HashMap<String, String>>) -> Result<Vec<String>> {
        let names: Vec<String> = options.iter().map(|_| unique_name("volume")).collect();
        self.volumes.extend(names.clone());
        let requests = names.iter().zip(options).map(|(name, options)| {
            self.daemon.api.create_volume(VolumeCreateRequest {
                name: Some(name.clone()),
                labels: Some(leftovers::labels()),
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

    /// Creates the container, with the labels that say which run owns it.
    pub fn create(&mut self, body: ContainerCreateBody) -> Result<()> {
        let body = ContainerCreateBody { labels: Some(leftovers::labels()), ..body };
        let created = self.daemon.call("create a container", self.daemon.api.create_container(None, body))?;
        self.id = created.id;
        self.warnings = created.warnings;
        Ok(())
    }

    /// Removes the container and its volumes. A second call does nothing.
    pub fn remove(&mut self) -> Result<()> {
        let id = std::mem::take(&mut self.id);
        let volumes = std::mem::take(&mut self.volumes);
        let api = &self.daemon.api;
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

/// Describes the mount of a volume at `folder`.
pub(super) fn mount(volume: &str, folder: &str, read_only: bool) -> Mount {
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
