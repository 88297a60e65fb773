//! The `tools` and `paths` source: an image assembled from programs of the host.

mod gather;
mod search;
mod tool_dependencies;

use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_model::{Digest, Digester, Doing, Problem};
use proofrun_system::Stamp;

use self::gather::Gathered;
use self::search::{find_in, find_on_path};
use crate::builder::find_or_remake;
use crate::{Error, Image, ImageBuilder, Result, oci};

/// The folders in which the shell and the core utilities are looked for first, so that they do not depend on the
/// caller's `PATH`.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/bin", "/bin", "/run/current-system/sw/bin"];

/// The programs that every host image gets, where the host has them.
const CORE: &str = "sh [ awk base32 base64 basename cat chmod cksum cmp comm cp cut date dd df diff dirname du echo env \
    expand expr false find fold grep gzip head hostname id install join kill ln ls md5sum mkdir mkfifo mktemp mv nice nl \
    nohup nproc od paste printenv printf pwd readlink realpath rm rmdir sed seq setsid sha1sum sha256sum sha512sum sleep \
    sort split stat stty tac tail tar tee test timeout touch tr true truncate tty uname uniq wc whoami xargs yes";

/// Returns an image of the running proofrun binary with its libraries. The binary is on the image's usual `PATH`.
pub fn runner_image(cache: &Cache) -> Result<Image> {
    let program = std::env::current_exe().doing("find", "this program")?;
    let key = Digester::new("runner image 1").field(program.as_os_str().as_encoded_bytes()).finish();
    find_or_remake(cache, Some(&|| {}), key, || {
        let mut gathered = Gathered::default();
        gathered.add_command("proofrun", &program)?;
        gathered.add_libraries()?;
        gathered.into_image(cache)
    })
}

/// Assembles an image of the core programs, `tools` and `paths`, unless the cache has one of the same files.
pub(crate) fn image(builder: &ImageBuilder, tools: &[String], paths: &[PathBuf]) -> Result<Image> {
    if !cfg!(target_os = "linux") {
        return Err(Error::Unusable(
            Problem::new("`tools` and `paths` copy Linux programs from the host")
                .with_help("on this system, use another image source"),
        ));
    }
    let tools: Vec<(&str, PathBuf)> =
        tools.iter().map(|tool| find_tool(tool, builder.project)).collect::<Result<_>>()?;
    let mut key = Digester::new(concat!("host image ", env!("CARGO_PKG_VERSION")));
    for (name, path) in tools.iter().map(|(name, path)| (*name, path)).chain(paths.iter().map(|path| ("", path))) {
        key.field(name).field(path.as_os_str().as_encoded_bytes());
    }
    builder.find_or_remake(key.finish(), || {
        let mut gathered = Gathered::default();
        for name in CORE.split_whitespace().filter(|core| tools.iter().all(|(name, _)| name != core)) {
            if let Some(program) = find_in(SYSTEM_FOLDERS.map(PathBuf::from), name).or_else(|| find_on_path(name)) {
                gathered.add_command(name, &program)?;
            }
        }
        // LANG is C.UTF-8, which glibc reads from a file.
        gathered.add_if_present(Path::new("/usr/lib/locale/C.utf8"))?;
        for (name, program) in &tools {
            tool_dependencies::add(&mut gathered, name, program)?;
            gathered.add_command(name, program)?;
        }
        for path in paths {
            gathered.add(path)?;
        }
        gathered.add_libraries()?;

        gathered.into_image(builder.cache)
    })
}

impl Gathered {
    fn into_image(self, cache: &Cache) -> Result<(Digest, Stamp)> {
        let stamp = Stamp::of(self.host_paths());
        let layer = cache.write_blob(|out| self.write(out))?;
        Ok((oci::write_single_layer(cache, layer, &oci::host_platform())?, stamp))
    }
}

/// Returns the name and the place of a tool, which is given as a name on `PATH` or as a path.
fn find_tool<'a>(tool: &'a str, project: &Path) -> Result<(&'a str, PathBuf)> {
    let Some((_, name)) = tool.rsplit_once('/') else {
        let missing = || {
            Error::Unusable(
                Problem::new(format!("`{tool}` is not on this machine's PATH"))
                    .with_help("install it, or take it out of `tools`"),
            )
        };
        return Ok((tool, tool_dependencies::behind_shim(tool, find_on_path(tool).ok_or_else(missing)?, project)?));
    };
    Ok((name, project.join(tool).canonicalize().doing("find", tool)?))
}
