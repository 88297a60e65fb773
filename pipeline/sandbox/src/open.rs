//! Opens the engine that the user has chosen.

use proofrun_cache::Cache;
use proofrun_model::EngineChoice;

#[cfg(target_os = "linux")]
use crate::native;
use crate::{Engine, Error, Result, docker};

/// Becomes an engine's helper, and never returns, if this process was started as one. Call it first in `main`.
pub fn run_helper_if_asked() {
    #[cfg(target_os = "linux")]
    proofrun_jail::run_helper_if_asked();
}

/// Opens an engine, and fails if it cannot be used on this machine. `note` is told what the user should know about the
/// choice.
pub fn open_engine(choice: EngineChoice, cache: &Cache, note: &dyn Fn(&str)) -> Result<Box<dyn Engine>> {
    match choice {
        #[cfg(target_os = "linux")]
        EngineChoice::Native => Ok(Box::new(native::Native::probe(cache, note)?)),
        #[cfg(not(target_os = "linux"))]
        EngineChoice::Native | EngineChoice::Nested => Err(Error::unavailable("it needs Linux")),
        #[cfg(target_os = "linux")]
        EngineChoice::Nested => Ok(Box::new(docker::Nested::connect(cache)?)),
        EngineChoice::Docker => Ok(Box::new(docker::Docker::connect(cache)?)),
        EngineChoice::Auto => open_any_engine(cache, note),
    }
}

/// Opens the native engine or, where that is not available, the docker engine.
fn open_any_engine(cache: &Cache, note: &dyn Fn(&str)) -> Result<Box<dyn Engine>> {
    let native = match open_engine(EngineChoice::Native, cache, note) {
        Ok(engine) => return Ok(engine),
        Err(error) => error,
    };
    let engine = open_engine(EngineChoice::Docker, cache, note)
        .map_err(|docker| Error::unavailable(format!("there is no engine.\nnative: {native}\ndocker: {docker}")))?;
    note(&format!("using the docker engine, because the native one is not available: {native}"));
    Ok(engine)
}
