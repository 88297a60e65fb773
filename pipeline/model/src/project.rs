//! What `proofrun.toml` declares: images, the subject and the scan policy.

use std::path::PathBuf;

use crate::{Command, Digest, Environment, Limits, PathPattern};

/// Where an image comes from, as `[image.NAME]` declares it.
#[derive(Clone, Debug)]
pub enum ImageSource {
    /// A registry image.
    Reference(String),
    /// A Dockerfile that the Docker engine builds. With no `inputs`, its context is the folder that it is in.
    Dockerfile { path: PathBuf, inputs: Vec<PathPattern> },
    /// A flake output, with its closure.
    Nix {
        output: String,
        /// The folder of the flake, if it is in the project's repository.
        own_flake: Option<PathBuf>,
    },
    /// Host programs by name, and further host paths.
    Host { tools: Vec<String>, paths: Vec<PathBuf> },
    /// A root file system tar, an OCI layout or `docker save` output.
    Archive(PathBuf),
    /// A host command that writes such an archive to `$OUT`.
    Script { command: Command, inputs: Vec<PathPattern> },
}

impl ImageSource {
    /// Whether `flake.lock` pins this image. Nix is told to fail rather than change `flake.lock`, so a flake of the
    /// project's own is pinned by that.
    pub fn is_pinned_by_flake(&self) -> bool {
        matches!(self, ImageSource::Nix { own_flake: Some(_), .. })
    }
}

/// How to build the subject, which is the program under test.
#[derive(Clone, Debug)]
pub struct Subject {
    pub image: String,
    pub env: Environment,
    pub fetch: Option<Command>,
    /// The files that `fetch` depends on. An empty list stands for the whole source.
    pub fetch_inputs: Vec<PathPattern>,
    pub build: Command,
    /// A flake output that Nix builds on the host. `build` then only shows how.
    pub nix: Option<String>,
    /// Folders kept between builds, relative to where the commands start.
    pub cache: Vec<String>,
    pub receipt: Option<Receipt>,
    pub limits: Limits,
    pub userns: bool,
    /// The subject as a fresh build makes it. Only the subject of `[subject.quick]` has this.
    pub stands_in_for: Option<Box<Subject>>,
}

/// A command that makes the built subject identify itself, and the line that it must print.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub run: Command,
    pub pattern: LinePattern,
}

/// A regex that must match one whole line.
#[derive(Clone, Debug)]
pub struct LinePattern {
    pub text: String,
    pub anchored: regex::bytes::Regex,
}

impl LinePattern {
    pub fn new(text: &str) -> Result<LinePattern, regex::Error> {
        // Compiled alone first, so that an unbalanced pattern cannot break out of the anchors.
        regex::bytes::Regex::new(text)?;
        Ok(LinePattern { text: text.into(), anchored: regex::bytes::Regex::new(&format!(r"\A(?:{text})\z"))? })
    }
}

/// Checks an image reference, and returns the digest that it carries, if any.
pub fn digest_in(reference: &str) -> Result<Option<Digest>, String> {
    let parsed: oci_spec::distribution::Reference =
        reference.parse().map_err(|error| format!("`{reference}` is not an image reference: {error}"))?;
    parsed.digest().map(str::parse).transpose()
}
