//! The `script` source: a host command that writes an archive to `$OUT`.

use std::path::Path;

use proofrun_model::{Command, Digest, Digester, Problem};
use proofrun_source::ImageInputs;
use proofrun_system::Stamp;

use crate::{Error, Image, ImageBuilder, Result, archive, on_host};

pub(crate) fn image(builder: &ImageBuilder, command: &Command, inputs: &ImageInputs) -> Result<Image> {
    if let Some(pattern) = inputs.unmatched_pattern() {
        return Err(Error::Unusable(Problem::new(format!("no file matches its input `{}`", pattern.as_str()))));
    }
    // A script may pack its inputs as they are, so every bit of their modes counts.
    let files = inputs.digest(Path::new("/"), 0o7777)?;
    let mut key = Digester::new("script 2");
    key.field(command.words().join("\0")).field(files.unwrap_or(Digest::ZERO));
    // `make image` is one thing here and another in the next project.
    key.field(builder.project.as_os_str().as_encoded_bytes());
    builder.remembered(key.finish(), || {
        let scratch = builder.cache.scratch()?;
        let argv = command.argv(&scratch.path().join("notes").to_string_lossy());
        let (out, mut command) = (scratch.path().join("image.tar"), std::process::Command::new(&argv[0]));
        command.args(&argv[1..]).current_dir(builder.project).env("OUT", &out);
        let std::process::Output { status, stdout, stderr } =
            on_host::run(&mut command, builder.cache, builder.interrupt)?;
        let problem = match () {
            () if !status.success() => format!("its script failed ({status})"),
            () if !out.exists() => "its script wrote nothing to $OUT".to_owned(),
            () => return Ok((archive::import(builder.cache, &out)?, Stamp::of([]))),
        };
        Err(Error::Command { problem, output: [stdout, stderr].concat() })
    })
}
