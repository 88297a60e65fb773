//! The `script` source: a host command that writes an archive to `$OUT`.

use proofrun_model::{Command, Digester, PathPattern};
use proofrun_source::{Stamp, Tree};

use crate::{Error, Image, Result, Workshop, archive, on_host};

pub(crate) fn image(workshop: &Workshop, command: &Command, inputs: &[PathPattern]) -> Result<Image> {
    let words = command.words();
    let mut key = Digester::new("script");
    key.field(words.join("\0"));
    for pattern in inputs {
        let tree = Tree::matching(workshop.project, pattern)?;
        if tree.entries().is_empty() {
            return Err(Error::Unusable(format!("no file matches its input `{}`", pattern.as_str())));
        }
        key.field(tree.digest());
    }
    // `./image.sh` is one thing here and another in the next project, and counts even where `inputs` forgets it.
    key.field(workshop.project.as_os_str().as_encoded_bytes());
    for word in words.iter().flat_map(|argument| argument.split_whitespace()) {
        if let Some(file) =
            workshop.project.join(word).canonicalize().ok().filter(|file| file.is_file() && !word.starts_with('/'))
        {
            key.field(Tree::of_folder(&file)?.digest());
        }
    }

    workshop.remembered(key.finish(), || {
        let scratch = workshop.store.scratch()?;
        let argv = command.argv(&scratch.path().join("notes").to_string_lossy());
        let (out, mut command) = (scratch.path().join("image.tar"), std::process::Command::new(&argv[0]));
        command.args(&argv[1..]).current_dir(workshop.project).env("OUT", &out);
        let std::process::Output { status, stdout, stderr } =
            on_host::run(&mut command, workshop.store, workshop.interrupted)?;
        let problem = match () {
            () if !status.success() => format!("its script failed ({status})"),
            () if !out.exists() => "its script wrote nothing to $OUT".to_owned(),
            () => return Ok((archive::import(workshop.store, &out)?, Stamp::of([]))),
        };
        Err(Error::Command { problem, output: [stdout, stderr].concat() })
    })
}
