//! The `tools` and `paths` source: an image assembled from programs of the host.

mod companions;
mod gather;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_model::{Digest, Digester, Doing, Problem};
use proofrun_system::Stamp;

use self::gather::Gathered;
use crate::{Error, Image, ImageBuilder, Result, oci};

/// Searched for the shell and the core utilities, so that those do not depend on the caller's `PATH`.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/run/current-system/sw/bin"];

/// Each is taken where the host has it.
const CORE: &str = "sh [ awk base32 base64 basename cat chmod cksum cmp comm cp cut date dd df diff dirname du echo env \
    expand expr false find fold grep gzip head hostname id install join kill ln ls md5sum mkdir mkfifo mktemp mv nice nl \
    nohup nproc od paste printenv printf pwd readlink realpath rm rmdir sed seq setsid sha1sum sha256sum sha512sum sleep \
    sort split stat stty tac tail tar tee test timeout touch tr true truncate tty uname uniq wc whoami xargs yes";

/// This very program with its libraries, on the usual `PATH`.
pub fn runner_image(cache: &Cache) -> Result<Image> {
    let program = std::env::current_exe().doing("find", "this program")?;
    let key = Digester::new("runner image 1").field(program.as_os_str().as_encoded_bytes()).finish();
    crate::remembered(cache, Some(&|| {}), key, || {
        let mut gathered = Gathered::default();

        gathered.add_command("proofrun", &program)?;
        gathered.add_libraries()?;
        gathered.into_image(cache)
    })
}

pub(crate) fn image(builder: &ImageBuilder, tools: &[String], paths: &[PathBuf]) -> Result<Image> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Unusable(
            Problem::new("`tools` and `paths` copy Linux programs from the host").with_help("here, use another source"),
        ));
    }
    let tools: Vec<(&str, PathBuf)> =
        tools.iter().map(|tool| find_tool(tool, builder.project)).collect::<Result<_>>()?;
    let mut key = Digester::new(concat!("host image ", env!("CARGO_PKG_VERSION")));
    for (name, path) in tools.iter().map(|(name, path)| (*name, path)).chain(paths.iter().map(|path| ("", path))) {
        key.field(name).field(path.as_os_str().as_encoded_bytes());
    }
    builder.remembered(key.finish(), || {
        let mut gathered = Gathered::default();
        for name in CORE.split_whitespace().filter(|core| tools.iter().all(|(name, _)| name != core)) {
            if let Some(program) = find_in(SYSTEM_FOLDERS.map(PathBuf::from), name).or_else(|| find_on_path(name)) {
                gathered.add_command(name, &program)?;
            }
        }
        // LANG is C.UTF-8, which glibc keeps in a file.
        gathered.add_if_present(Path::new("/usr/lib/locale/C.utf8"))?;
        for (name, program) in &tools {
            companions::add(&mut gathered, name, program)?;
            gathered.add_command(name, program)?;
        }
        paths.iter().try_for_each(|path| gathered.add(path))?;
        gathered.add_libraries()?;

        gathered.into_image(builder.cache)
    })
}

impl Gathered {
    fn into_image(self, cache: &Cache) -> Result<(Digest, Stamp)> {
        let stamp = Stamp::of(self.host_paths());
        let layer = cache.write_blob(|out| self.write(out))?;
        Ok((oci::keep_single_layer(cache, layer, &oci::host_platform())?, stamp))
    }
}

/// A tool is a name on `PATH`, or a path.
fn find_tool<'a>(tool: &'a str, project: &Path) -> Result<(&'a str, PathBuf)> {
    let Some((_, name)) = tool.rsplit_once('/') else {
        let missing = || {
            Error::Unusable(
                Problem::new(format!("`{tool}` is not on this machine's PATH"))
                    .with_help("install it, or take it out of `tools`"),
            )
        };
        return Ok((tool, companions::behind_shim(tool, find_on_path(tool).ok_or_else(missing)?, project)?));
    };
    Ok((name, project.join(tool).canonicalize().doing("find", tool)?))
}

fn find_on_path(name: &str) -> Option<PathBuf> {
    find_in(std::env::split_paths(&std::env::var_os("PATH")?), name)
}

fn find_in(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    // git puts its own helpers' folder on PATH for hooks.
    let found = folders
        .into_iter()
        .filter(|folder| folder.is_absolute() && !folder.ends_with("git-core"))
        .map(|folder| folder.join(name))
        .find(is_program)?;
    // `/bin` and `/usr/bin` may be one folder, and their order on PATH must not change the image.
    Some(found.parent()?.canonicalize().ok()?.join(name))
}
