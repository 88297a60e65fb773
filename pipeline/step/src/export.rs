//! Walks what a sandbox exports. Names are checked and sizes capped here, once for every engine.

use std::io::Read;
use std::path::{Component, Path};

use proofrun_model::format_size;
use proofrun_model::text::one_line;
use proofrun_sandbox::Sandbox;

use crate::error::StageError;

type ExportedEntry<'a, 'b> = tar::Entry<'a, &'b mut dyn Read>;

/// Visits `path` and all in it, each with its absolute path. The inner `Err` says which file took it past `limit`.
pub fn each_entry(
    sandbox: &mut dyn Sandbox,
    path: &str,
    limit: u64,
    mut visit: impl FnMut(&Path, &mut ExportedEntry) -> Result<(), StageError>,
) -> Result<Result<(), String>, StageError> {
    let unreadable = |error| StageError::blocked(format!("cannot copy {path} out of the sandbox: {error}"));
    let mut walk = |tar: &mut dyn Read| {
        let mut room = limit;
        for entry in tar::Archive::new(tar).entries().map_err(unreadable)? {
            let mut entry = entry.map_err(unreadable)?;
            let place = place_of(path, &entry.path().map_err(unreadable)?)?;
            let Some(left) = room.checked_sub(entry.size()) else {
                let name = one_line(place.as_os_str().as_encoded_bytes());
                let size = format_size(entry.size());
                return Ok(Err(format!(
                    "{name} has an apparent size of {size}, and the `disk` cap is {}",
                    format_size(limit)
                )));
            };
            room = left;
            visit(&place, &mut entry)?;
        }
        Ok(Ok(()))
    };
    let mut walked = Ok(Ok(()));
    let exported = sandbox.export(path, limit, &mut |tar| walked = walk(tar));
    walked.and_then(|walked| Ok(exported.map(|()| walked)?))
}

/// Where a name in the export of `path` is in the sandbox.
pub fn place_of(path: &str, name: &Path) -> Result<std::path::PathBuf, StageError> {
    // Podman names the top of a volume `/`.
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(StageError::blocked(format!("the engine gave a name that leads out of {path}")));
    }
    Ok(Path::new(path).components().chain(name.components().skip(1)).collect())
}
