//! `proofrun init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use proofrun_config::Starter;
use proofrun_model::{Doing, Exit};
use proofrun_source::Repository;

use crate::arguments::{Init, UNNAMED_ACTION};
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near, shown};

pub fn init(start: Option<PathBuf>, Init { image, workflow }: Init) -> Result<Exit, Failure> {
    let folder = start.as_deref().unwrap_or(Path::new("."));
    let folder = folder
        .canonicalize()
        .map_err(|error| Failure::new(Exit::Usage, format!("cannot enter {}: {error}", folder.display())))?;
    let mut starter = Starter::for_project(&folder, image)?;
    if let Some(action) = &workflow {
        let root = Repository::around(&folder).map_or(folder.clone(), |repository| repository.root);
        starter.add_workflow(action, &root, &proofrun_config::relative_to(&root, &folder))?;
    }
    let is_there = |path: &Path| path.symlink_metadata().is_ok();
    // A project that is set up already has its own scenarios, and can only want the workflow.
    let is_set_up = is_there(&starter.files[0].0);
    let (mut lines, mut has_written) =
        (vec![format!("found    a {} project", starter.kind).replace("a npm", "an npm")], false);
    for (index, (path, text)) in starter.files.iter().enumerate() {
        if is_there(path) {
            lines.push(format!("kept     {}, which is there already", shown(path)));
        } else if !is_set_up || index > 1 {
            let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(path));
            created
                .and_then(|mut file| file.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(path)))
                .doing("write", path)?;
            lines.push(format!("wrote    {}", shown(path)));
            has_written = true;
        }
    }
    if !has_written {
        return Err(Failure::new(
            Exit::Usage,
            format!("{} is there already, and nothing was written; run `proofrun run`", shown(&starter.files[0].0)),
        ));
    }
    if workflow.as_deref() == Some(UNNAMED_ACTION) {
        lines.push("edit     OWNER and COMMIT in the workflow: the repository that you have proofrun from".into());
    }
    lines.push("next     proofrun run".into());
    Terminal::new(&gate_near(Some(&folder))).line(&lines.join("\n"));
    Ok(Exit::Passed)
}
