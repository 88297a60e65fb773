//! Gives the daemon images from proofrun's cache, and builds Dockerfiles with it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use bollard::query_parameters::{
    BuildImageOptionsBuilder, ExportImageOptions, ImportImageOptionsBuilder, InspectImageOptions,
};
use futures_util::{StreamExt, TryStreamExt};
use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_image::{DockerfileBuilder, Image, Loadable};
use proofrun_model::{Digest, Doing, Problem};
use proofrun_system::Interrupt;

use super::api_error::{explain, is_missing};
use super::daemon::{Daemon, body_of, slow_call};
use crate::{Error, Result};

/// How long a daemon may take to load or write out a large image.
const SLOW_TIMEOUT: Duration = Duration::from_secs(3600);

impl Daemon {
    /// Loads an image, unless the daemon still has it from an earlier run, and returns its tag.
    pub fn load(&self, cache: &Cache, image: &Loadable, announce: &dyn Fn()) -> Result<String> {
        let tag = format!("localhost/proofrun-image:{}", image.digest.hex());
        if self.is_loaded(&tag, image)? {
            return Ok(tag);
        }
        let _lock = cache.lock(&Key::new(EntryKind::Load, image.digest)).map_err(proofrun_image::Error::from)?;
        if !self.is_loaded(&tag, image)? {
            announce();
            let archive = bollard::body_try_stream(body_of(image.write_archive(cache, &tag)?));
            let options = ImportImageOptionsBuilder::new().quiet(true).build();
            let load = self.api.import_image(options, archive, None).try_collect::<Vec<_>>();
            slow_call(SLOW_TIMEOUT, cache.interrupt(), load).map_err(|error| self.failure("load the image", &error))?;
        }
        if !self.is_loaded(&tag, image)? {
            return Err(Error::unavailable(format!("{} does not hold the layers that it was given", self.name)));
        }
        Ok(tag)
    }

    /// Whether `tag` stands for `image`. Anyone can move a tag, so the layers are compared.
    fn is_loaded(&self, tag: &str, image: &Loadable) -> Result<bool> {
        let wanted: Vec<String> = image.diff_ids.iter().map(Digest::to_string).collect();
        match self.try_call(self.api.inspect_image(tag, None::<InspectImageOptions>)) {
            Ok(found) => Ok(found.root_fs.and_then(|root| root.layers) == Some(wanted)),
            Err(error) if is_missing(&error) => Ok(false),
            Err(error) => Err(self.failure("look for the image", &error)),
        }
    }
}

/// Builds Dockerfiles with Docker or Podman. It connects only when there is something to build.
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

        let built = self.run_build(&daemon, context, dockerfile)?;
        let export = daemon
            .reader(daemon.api.export_image(&built, None::<ExportImageOptions>), SLOW_TIMEOUT, self.interrupt.clone())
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

impl DockerBuilder<'_> {
    /// Has the daemon build a Dockerfile, and returns the id of the image.
    fn run_build(&self, daemon: &Daemon, context: File, dockerfile: &str) -> proofrun_image::Result<String> {
        // The tag makes the daemon keep the layers as a cache for the next build.
        let tag = format!("localhost/proofrun-build:{}", Digest::of(dockerfile).hex());
        let options = BuildImageOptionsBuilder::new().dockerfile(dockerfile).t(&tag).rm(true).forcerm(true).build();
        let mut progress =
            Box::pin(daemon.api.build_image(options, None, Some(bollard::body_try_stream(body_of(context)))));
        let mut output = Vec::new();
        let mut built = None;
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
        match built {
            Some(id) if !self.interrupt.is_raised() => Ok(id),
            _ => Err(proofrun_image::Error::Command { problem: "its build did not finish".into(), output }),
        }
    }
}

fn unusable(error: Error) -> proofrun_image::Error {
    proofrun_image::Error::Unusable(error.into())
}
