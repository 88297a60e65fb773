//! `proofrun init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proofrun_config::{Starter, StarterFile};
use proofrun_model::{Doing, Exit};
use proofrun_source::Repository;

use crate::arguments::{Init, UNNAMED_ACTION};
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near, shown};

/// Writes a project's first files. It never replaces one that exists.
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
    // A project that is set up already has its own scenarios, and can only want the workflow.
    let is_set_up = exists(&starter.project.path);
    let article = if starter.kind == "npm" { "an" } else { "a" };
    let mut lines = vec![format!("found    {article} {} project", starter.kind)];
    let mut has_written = false;
    let mut offers = vec![(&starter.project, !is_set_up), (&starter.scenario, !is_set_up)];
    if let Some(workflow) = &starter.workflow {
        offers.push((workflow, true));
    }
    for (file, is_wanted) in offers {
        if exists(&file.path) {
            lines.push(format!("kept     {}, which is there already", shown(&file.path)));
        } else if is_wanted {
            create(file).doing("write", &file.path)?;
            lines.push(format!("wrote    {}", shown(&file.path)));
            has_written = true;
        }
    }
    if !has_written {
        let (file, help) = match &starter.workflow {
            Some(workflow) => (workflow, "remove it to get a new one"),
            None => (&starter.project, "run `proofrun run`"),
        };
        let message = format!("{} is there already, and nothing was written", shown(&file.path));
        return Err(Failure::new(Exit::Usage, message).with_help(help));
    }
    if workflow.as_deref() == Some(UNNAMED_ACTION) {
        lines.push(
            "edit     OWNER and COMMIT in the workflow: they name the repository that you got proofrun from".into(),
        );
    }
    lines.push("next     proofrun run".into());
    Terminal::new(&gate_near(Some(&folder))).line(&lines.join("\n"));
    Ok(Exit::Passed)
}

/// Whether anything is at `path`, even a broken link.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Writes a new file with its folders. A file that could not be written whole is removed.
fn create(StarterFile { path, text }: &StarterFile) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(path))
}
