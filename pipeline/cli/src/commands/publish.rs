//! `proofrun publish`.

use proofrun_evidence::Publishable;
use proofrun_model::Exit;
use proofrun_model::text::counted;
use proofrun_publish::Target;
use proofrun_scan::Gate;

use crate::arguments::Publish;
use crate::failure::Failure;
use crate::terminal::Terminal;

pub fn publish(Publish { bundle, to, dry_run }: Publish) -> Result<Exit, Failure> {
    let gate = Gate::default();
    let bundle = Publishable::check(&bundle, &gate)?;
    if !dry_run {
        proofrun_publish::publish(&bundle, &to)?;
    }
    let (Target::Archive(path) | Target::Folder(path)) = &to;
    let (verb, files) = (if dry_run { "would publish" } else { "published" }, counted(bundle.files().count(), "file"));
    Terminal::new(&gate).line(&format!(
        "{verb} {files} to {}; the verdict is {}",
        path.display(),
        bundle.manifest().verdict
    ));
    Ok(Exit::Passed)
}
