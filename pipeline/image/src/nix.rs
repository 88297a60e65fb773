//! The `nix` source, and subjects that Nix builds. A closure becomes a layer, so no other part of Nix's store is in
//! view.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_model::{Digest, Digester, Problem};
use proofrun_system::{Interrupt, TarWriter};
use serde::Deserialize;

use crate::on_host::HostError;
use crate::{Error, Image, ImageBuilder, Result, oci, on_host};

/// Runs the host's Nix.
pub struct Nix<'a> {
    pub cache: &'a Cache,
    /// Where a relative flake reference starts.
    pub folder: &'a Path,
    pub interrupt: &'a Interrupt,
}

/// The result of one `nix build`.
pub struct NixBuild {
    /// What was built, or `None` where the build failed.
    pub output: Option<NixOutput>,
    pub exit: i32,
    /// What Nix printed. It is raw, and must pass the gate before any of it is shown.
    pub log: Vec<u8>,
}

/// A built derivation, as `nix build --json` describes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NixOutput {
    drv_path: PathBuf,
    outputs: BTreeMap<String, PathBuf>,
}

impl NixOutput {
    /// Returns the store path of the output that has the programs.
    pub fn path(&self) -> &Path {
        let named = ["bin", "out"].iter().find_map(|name| self.outputs.get(*name));
        named.or(self.outputs.values().next()).unwrap_or(&self.drv_path)
    }
}

/// A store path with all that it needs, as the digest and size of a layer.
#[derive(Clone, Copy)]
pub struct Closure(pub (Digest, u64));

impl Closure {
    /// Returns `image` with the closure as its top layer.
    pub fn over(self, cache: &Cache, image: &Image) -> Result<Image> {
        Image::load(cache, oci::write_with_layer(cache, image, self.0)?)
    }
}

/// Builds a flake's output, and makes an image of its closure alone.
pub(crate) fn image(builder: &ImageBuilder, output: &str) -> Result<Image> {
    builder.announce.ok_or(Error::NotMade)?();
    let nix = Nix { cache: builder.cache, folder: builder.project, interrupt: builder.interrupt };
    let built = nix.build(output, &[])?;
    let problem = || Error::Command { problem: format!("Nix cannot build `{output}`"), output: built.log.clone() };
    let output = built.output.as_ref().ok_or_else(problem)?;
    let layer = nix.layer(output, &["bin", "usr/bin"])?;
    Image::load(builder.cache, oci::write_single_layer(builder.cache, layer, &nix.platform(output)?)?)
}

impl Nix<'_> {
    /// Builds a flake's output. A build that fails is a result, not an error.
    pub fn build(&self, output: &str, flags: &[&str]) -> Result<NixBuild> {
        let mut command = Command::new("nix");
        command.args([
            "--extra-experimental-features",
            "nix-command flakes",
            "build",
            "--json",
            "--no-link",
            "--no-update-lock-file",
        ]);
        command
            .args(["--log-format", "raw", "--option", "warn-dirty", "false"])
            .args(flags)
            .args(["--", output])
            .current_dir(self.folder);
        let ran = on_host::run(&mut command, self.cache, self.interrupt).map_err(|error| match error {
            HostError::NotStarted(failure) => {
                Error::Unusable(Problem::new(failure.to_string()).with_help("install Nix"))
            }
            other => other.into(),
        })?;
        if !ran.status.success() && rejects_flake_path(&ran.stderr) {
            let help = "upgrade Nix, or move the project";
            return Err(Error::Unusable(
                Problem::new("this Nix cannot use a flake whose path has spaces or accents").with_help(help),
            ));
        }
        let mut outputs: Vec<NixOutput> = serde_json::from_slice(&ran.stdout).unwrap_or_default();
        let output = if ran.status.success() { outputs.pop() } else { None };
        Ok(NixBuild { output, exit: ran.status.code().unwrap_or(1), log: ran.stderr })
    }

    /// Packs the output's closure as a layer, unless the cache has it.
    pub fn closure(&self, output: &NixOutput) -> Result<Closure> {
        self.layer(output, &[]).map(Closure)
    }

    fn query(&self, flags: &[&str], path: &Path) -> Result<String> {
        let ran =
            on_host::run(Command::new("nix-store").arg("--query").args(flags).arg(path), self.cache, self.interrupt)?;
        if !ran.status.success() {
            return Err(Error::Command { problem: "`nix-store --query` failed".into(), output: ran.stderr });
        }
        Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
    }

    fn platform(&self, output: &NixOutput) -> Result<String> {
        match self.query(&["--binding", "system"], &output.drv_path)?.trim() {
            "x86_64-linux" => Ok("linux/amd64".into()),
            "aarch64-linux" => Ok("linux/arm64".into()),
            other => Err(Error::Unusable(
                Problem::new(format!("it is built for {other}"))
                    .with_help("name a Linux output, such as .#packages.aarch64-linux.NAME"),
            )),
        }
    }

    /// Packs the output's closure as a layer, in which each of `links` leads to the output's `bin`.
    fn layer(&self, output: &NixOutput, links: &[&str]) -> Result<(Digest, u64)> {
        let mut key = Digester::new("nix closure 1");
        key.field(output.path().as_os_str().as_encoded_bytes())
            .field(self.query(&["--hash"], output.path())?)
            .field(links.join(" "));
        let key = Key::new(EntryKind::Closure, key.finish());
        let known = || self.cache.record::<(Digest, u64)>(&key).filter(|(layer, _)| self.cache.blob(*layer).exists());
        self.cache.find_or_make(&key, known, || {
            let mut paths: Vec<PathBuf> =
                self.query(&["--requisites"], output.path())?.lines().map(PathBuf::from).collect();
            paths.sort();
            let layer = self.cache.write_blob(|out| {
                let mut tar = TarWriter::new(out, 0, 1);
                for path in &paths {
                    add(&mut tar, path)?;
                }
                for link in links {
                    tar.link(Path::new(link), &output.path().join("bin"))?;
                }
                tar.finish().map(drop)
            })?;
            self.cache.write_record(&key, &layer)?;
            Ok(layer)
        })
    }
}

/// Whether Nix failed because it could not make a URL of the flake's path. Only its text tells this, because it has one
/// exit code for all such errors.
fn rejects_flake_path(stderr: &[u8]) -> bool {
    String::from_utf8_lossy(stderr).contains("is not a valid URL")
}

/// Adds a store path, with all that it holds, in order of name.
fn add(tar: &mut TarWriter<impl Write>, path: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(path).follow_root_links(false).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path();
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            tar.folder(path)?;
        } else if metadata.is_symlink() {
            tar.link(path, &fs::read_link(path)?)?;
        } else {
            tar.file(path, metadata.permissions().mode() & 0o100 != 0, metadata.len(), File::open(path)?)?;
        }
    }
    Ok(())
}
