//! The `script` source: a host command that writes an archive to `$OUT`.

use std::path::Path;

use proofrun_model::{Command, Digest, Digester};
use proofrun_source::ImageInputs;
use proofrun_system::Stamp;

use crate::{Error, Image, ImageBuilder, Result, archive, on_host};

/// Runs the script and imports what it wrote, unless the cache has the image for this command and these inputs.
pub(crate) fn image(builder: &ImageBuilder, command: &Command, inputs: &ImageInputs) -> Result<Image> {
    if let Some(pattern) = inputs.unmatched_pattern() {
        return Err(Error::unusable(format!("no file matches its input `{}`", pattern.as_str())));
    }
    // A script may pack its inputs as they are, so every bit of their modes counts.
    let files = inputs.digest(Path::new("/"), 0o7777)?;
    let mut key = Digester::new("script 2");
    key.field(command.words().join("\0")).field(files.unwrap_or(Digest::ZERO));
    // `make image` is one thing here and another in the next project.
    key.field(builder.project.as_os_str().as_encoded_bytes());
    builder.find_or_remake(key.finish(), || {
        let scratch = builder.cache.scratch()?;
        let argv = command.argv(&scratch.path().join("notes").to_string_lossy());
        let out = scratch.path().join("image.tar");
        let mut command = std::process::Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(builder.project).env("OUT", &out);
        let std::process::Output { status, stdout, stderr } =
            on_host::run(&mut command, builder.cache, builder.interrupt)?;
        if status.success() && out.exists() {
            return Ok((archive::import(builder.cache, &out)?, Stamp::of([])));
        }
        let problem = if status.success() {
            "its script wrote nothing to $OUT".to_owned()
        } else {
            format!("its script failed ({status})")
        };
        Err(Error::Command { problem, output: [stdout, stderr].concat() })
    })
}
