//! Gives the daemon images from proofrun's store, and builds Dockerfiles with it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use bollard::query_parameters::{
    BuildImageOptionsBuilder, ExportImageOptions, ImportImageOptionsBuilder, InspectImageOptions,
};
use futures_util::{StreamExt, TryStreamExt};
use proofrun_cache::{Cache, EntryKind};
use proofrun_image::{DockerfileBuilder, Image, Loadable};
use proofrun_model::{Digest, Doing, Problem};
use proofrun_system::Interrupt;

use super::daemon::{ApiError, Daemon, body_of, explain, is_missing};
use crate::{Error, Result};

/// For a daemon to load or write out a large image, or to finish one instruction of a Dockerfile.
const SLOW: Duration = Duration::from_secs(3600);

impl Daemon {
    /// Gives the image's tag. The daemon keeps it for later runs.
    pub fn load(&self, cache: &Cache, image: &Loadable, announce: &dyn Fn()) -> Result<String> {
        let tag = format!("localhost/proofrun-image:{}", image.digest.hex());
        // Anyone can move a tag, so the layers that it stands for are compared.
        let is_loaded = || match self.try_call(self.api.inspect_image(&tag, None::<InspectImageOptions>)) {
            Ok(found) => Ok(found.root_fs.and_then(|root| root.layers)
                == Some(image.diff_ids.iter().map(Digest::to_string).collect())),
            Err(error) if is_missing(&error) => Ok(false),
            Err(error) => Err(self.failure("look for the image", &error)),
        };
        if is_loaded()? {
            return Ok(tag);
        }
        let _turn = cache
            .lock(&proofrun_cache::Key::new(EntryKind::Load, image.digest))
            .map_err(proofrun_image::Error::from)?;
        if !is_loaded()? {
            announce();
            let (archive, options) =
                (image.write_archive(cache, &tag)?, ImportImageOptionsBuilder::new().quiet(true).build());
            let load = self
                .api
                .import_image(options, bollard::body_try_stream(body_of(archive)), None)
                .try_collect::<Vec<_>>();
            self.within(SLOW, load)
                .unwrap_or(Err(ApiError::RequestTimeoutError))
                .map_err(|error| self.failure("load the image", &error))?;
        }
        if is_loaded()? {
            Ok(tag)
        } else {
            Err(Error::Unavailable(Problem::new(format!("{} does not hold the layers that it was given", self.name))))
        }
    }
}

/// Connects only when there is something to build.
pub struct DockerBuilder<'a> {
    pub cache: &'a Cache,
    pub interrupt: &'a Interrupt,
}

impl DockerfileBuilder for DockerBuilder<'_> {
    fn name_base(&self, image: &Image) -> proofrun_image::Result<String> {
        let load = || Daemon::connect()?.load(self.cache, &Loadable::as_it_is(self.cache, image)?, &|| {});
        load().map_err(unusable)
    }

    fn build(&self, context: File, dockerfile: &str, saved: &Path) -> proofrun_image::Result<()> {
        let daemon = Daemon::connect().map_err(unusable)?;
        // Tagged, so that the daemon keeps its layers as a cache for the next build.
        let tag = format!("localhost/proofrun-build:{}", Digest::of(dockerfile).hex());
        let options = BuildImageOptionsBuilder::new().dockerfile(dockerfile).t(&tag).rm(true).forcerm(true).build();
        let mut progress =
            Box::pin(daemon.api.build_image(options, None, Some(bollard::body_try_stream(body_of(context)))));
        let (mut output, mut built) = (Vec::new(), None);
        while !self.interrupt.is_raised() {
            let problem = match daemon.within(Interrupt::TICK, progress.next()) {
                None => continue,
                Some(None) => break,
                Some(Some(Err(error))) => explain(&error),
                Some(Some(Ok(info))) => {
                    output.extend(info.stream.unwrap_or_default().into_bytes());
                    built = info.aux.and_then(|aux| aux.id).or(built);
                    let Some(error) = info.error_detail else { continue };
                    error.message.unwrap_or_default()
                }
            };
            return Err(proofrun_image::Error::Command {
                problem: format!("its Dockerfile does not build: {problem}"),
                output,
            });
        }
        let built = built.filter(|_| !self.interrupt.is_raised());
        let built = built
            .ok_or_else(|| proofrun_image::Error::Command { problem: "its build did not finish".into(), output })?;
        let export = daemon
            .reader(daemon.api.export_image(&built, None::<ExportImageOptions>), SLOW)
            .map_err(|error| unusable(daemon.failure("export the image", &error)))?;
        let mut export = export.ok_or_else(|| {
            proofrun_image::Error::Unusable(Problem::new("the image was removed as soon as it was built"))
        })?;
        File::create(saved)
            .and_then(|file| io::copy(&mut export, &mut io::BufWriter::with_capacity(1 << 18, file)))
            .doing("write", saved)?;
        Ok(())
    }
}

fn unusable(error: Error) -> proofrun_image::Error {
    proofrun_image::Error::Unusable(error.into())
}
