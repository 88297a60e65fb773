//! `--keep`: a copy of the files that a failed pair has left.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use proofrun_config::Places;
use proofrun_image::Unpacker;
use proofrun_model::{Body, Doing, Pair};
use proofrun_sandbox::Sandbox;
use proofrun_step::{StageError, each_entry};

/// Copies the pair's work folder and home folder, and returns where they are. They do not pass the gate, so they go
/// beside the bundle, into a folder that only the user can enter.
pub(crate) fn save(sandbox: &mut dyn Sandbox, pair: &Pair, places: &Places) -> Result<PathBuf, StageError> {
    let parent = places.out_state.join("kept");
    DirBuilder::new().recursive(true).mode(0o700).create(&parent).doing("write to", &parent)?;
    let name: String = pair.id.replace('/', "-").chars().take(50).chain(['-']).collect();
    let folder = tempfile::Builder::new()
        .prefix(&name)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&parent)
        .doing("write to", &parent)?;
    let layout = sandbox.layout();
    let work = match pair.scenario.body {
        Body::Steps(_) => layout.work,
        Body::Session(_) => layout.session,
    };
    let mut unpacker = Unpacker::new(&folder.path().join("files"))?;
    for place in [work, layout.home] {
        // Each goes under its last name, because that is how hard links in the export name their targets.
        let above = Path::new(place).parent().unwrap_or(Path::new("/"));
        let copied = each_entry(sandbox, place, pair.scenario.limits.disk, |path, entry| {
            Ok(unpacker.entry(path.strip_prefix(above).unwrap_or(path), entry)?)
        })?;
        copied.map_err(StageError::blocked)?;
    }
    let files = unpacker.finish()?;
    let _ = folder.keep();
    Ok(files)
}
