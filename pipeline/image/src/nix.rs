//! The `nix` source, and subjects that Nix builds. A closure becomes a layer, so no other part of the store is in view.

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

use crate::{Error, Image, ImageBuilder, Result, oci, on_host};

pub struct Nix<'a> {
    pub cache: &'a Cache,
    /// Where a relative flake reference starts.
    pub folder: &'a Path,
    pub interrupt: &'a Interrupt,
}

pub struct NixBuild {
    /// `None` where the build failed.
    pub output: Option<NixOutput>,
    pub exit: i32,
    /// Raw.
    pub log: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NixOutput {
    drv_path: PathBuf,
    outputs: BTreeMap<String, PathBuf>,
}

impl NixOutput {
    /// The one with the programs.
    pub fn path(&self) -> &Path {
        let named = ["bin", "out"].iter().find_map(|name| self.outputs.get(*name));
        named.or(self.outputs.values().next()).unwrap_or(&self.drv_path)
    }
}

/// Files to lay over an image.
#[derive(Clone, Copy)]
pub struct Closure(pub (Digest, u64));

impl Closure {
    pub fn over(self, cache: &Cache, image: &Image) -> Result<Image> {
        Image::load(cache, oci::keep_with_layer(cache, image, self.0)?)
    }
}

pub(crate) fn image(builder: &ImageBuilder, output: &str) -> Result<Image> {
    builder.announce.ok_or(Error::NotMade)?();
    let nix = Nix { cache: builder.cache, folder: builder.project, interrupt: builder.interrupt };
    let built = nix.build(output, &[])?;
    let problem = || Error::Command { problem: format!("Nix cannot build `{output}`"), output: built.log.clone() };
    let output = built.output.as_ref().ok_or_else(problem)?;
    let layer = nix.layer(output, &["bin", "usr/bin"])?;
    Image::load(builder.cache, oci::keep_single_layer(builder.cache, layer, &nix.platform(output)?)?)
}

impl Nix<'_> {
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
            Error::Io(failure) if failure.operation == "start" => {
                Error::Unusable(Problem::new(failure.to_string()).with_help("install Nix"))
            }
            other => other,
        })?;
        if !ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains("is not a valid URL") {
            let cure = "upgrade Nix, or move the project";
            return Err(Error::Unusable(
                Problem::new("this Nix cannot use a flake whose path has spaces or accents").with_help(cure),
            ));
        }
        let output = serde_json::from_slice::<Vec<NixOutput>>(&ran.stdout)
            .unwrap_or_default()
            .pop()
            .filter(|_| ran.status.success());
        Ok(NixBuild { output, exit: ran.status.code().unwrap_or(1), log: ran.stderr })
    }

    pub fn closure(&self, output: &NixOutput) -> Result<Closure> {
        self.layer(output, &[]).map(Closure)
    }

    fn query(&self, flags: &[&str], path: &Path) -> Result<String> {
        let ran =
            on_host::run(Command::new("nix-store").arg("--query").args(flags).arg(path), self.cache, self.interrupt)?;
        match ran.status.success() {
            true => Ok(String::from_utf8_lossy(&ran.stdout).into_owned()),
            false => Err(Error::Command { problem: "`nix-store --query` failed".into(), output: ran.stderr }),
        }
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

    /// Each of `links` leads to the output's `bin`.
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
                paths.iter().try_for_each(|path| add(&mut tar, path))?;
                links.iter().try_for_each(|link| tar.link(Path::new(link), &output.path().join("bin")))?;
                tar.finish().map(drop)
            })?;
            self.cache.write_record(&key, &layer)?;
            Ok(layer)
        })
    }
}

fn add(tar: &mut TarWriter<impl Write>, path: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(path).follow_root_links(false).sort_by_file_name() {
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.metadata()?);
        match metadata.file_type() {
            kind if kind.is_dir() => tar.folder(path)?,
            kind if kind.is_symlink() => tar.link(path, &fs::read_link(path)?)?,
            _ => tar.file(path, metadata.permissions().mode() & 0o100 != 0, metadata.len(), File::open(path)?)?,
        }
    }
    Ok(())
}
