//! `proofrun publish`.

use std::path::PathBuf;

use proofrun_evidence::Publishable;
use proofrun_model::Exit;
use proofrun_model::text::counted;
use proofrun_publish::Target;

use crate::arguments::Publish;
use crate::failure::Failure;
use crate::terminal::{Terminal, gate_near};

pub fn publish(start: Option<PathBuf>, Publish { bundle, to, dry_run }: Publish) -> Result<Exit, Failure> {
    let (policy, _) = proofrun_config::policy_near(start.as_deref())?;
    let bundle = Publishable::check(&bundle, policy, &proofrun_config::this_host())?;
    if !dry_run {
        proofrun_publish::publish(&bundle, &to)?;
    }
    let (Target::Archive(path) | Target::Folder(path)) = &to;
    let (verb, files) = (if dry_run { "would publish" } else { "published" }, counted(bundle.files().count(), "file"));
    Terminal::new(&gate_near(start.as_deref())).line(&format!(
        "{verb} {files} to {}; the verdict is {}",
        path.display(),
        bundle.manifest().verdict
    ));
    Ok(Exit::Passed)
}
