//! The `.git` that a build sees: one commit, and no remote, hook or credential.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use proofrun_model::Doing;

use crate::{Repository, Result};

/// The file that tells git where else to look for objects.
const BORROWED: &str = "objects/info/alternates";

impl Repository {
    /// Writes `into/.git`, as if `source`, a folder of this repository, were all that `commit` holds.
    /// Writes nothing where the commit has no such folder.
    pub fn write_one_commit(&self, commit: &str, source: &Path, into: &Path) -> Result<()> {
        let Some(folder) = source.strip_prefix(&self.root).ok().and_then(Path::to_str) else { return Ok(()) };
        let tree_of = |folder: &str| self.answer(&["rev-parse", "--verify", "--quiet", &format!("{commit}:{folder}")]);
        let (Some(root_tree), Some(tree)) = (tree_of("")?, tree_of(folder)?) else { return Ok(()) };

        let dot_git = into.join(".git");
        for folder in ["objects/info", "objects/pack", "refs/heads", "refs/replace"] {
            fs::create_dir_all(dot_git.join(folder)).doing("create", &dot_git)?;
        }
        let write =
            |name: &str, text: &str| fs::write(dot_git.join(name), format!("{text}\n")).doing("write", &dot_git);
        let format = if commit.len() == 40 {
            "repositoryformatversion = 0"
        } else {
            "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256"
        };
        write("config", &format!("[core]\nbare = false\n{format}"))?;
        write("HEAD", "ref: refs/heads/main")?;
        write("refs/heads/main", commit)?;
        write("shallow", commit)?;
        if tree != root_tree {
            // The commit keeps its name, and git shows the subfolder as its tree.
            write(&format!("refs/replace/{root_tree}"), &tree)?;
        }

        // In a partial clone, a missing object must not be fetched: the files are here already.
        let mut objects = format!("{commit}\n{root_tree}\n").into_bytes();
        objects.extend(self.run(&["rev-list", "--objects", "--missing=allow-any", &tree], &[])?);
        let mut pack = ["pack-objects", "--quiet", "--window=0", "--compression=1"].map(OsString::from).to_vec();
        pack.push(dot_git.join("objects/pack/pack").into());
        // git stages a pack in the repository that it runs in, and could not move it to another file system.
        let own = self.beside(into);
        write(BORROWED, &self.git_path("objects")?.to_string_lossy())?;
        own.run(&pack, &objects)?;
        fs::remove_file(dot_git.join(BORROWED)).doing("write", &dot_git)?;
        let index =
            ["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "index.version=2", "read-tree", &tree];
        own.run(&index, &[])?;
        Ok(())
    }
}
