//! A project in a temporary folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Lane, Outcome};

pub const HOST_IMAGE: &str = "[image.host]\ntools = [\"git\"]\n";

pub struct Project {
    pub lane: Lane,
    /// Holds the project, and whatever a test needs beside it.
    around: Arc<TempDir>,
    name: &'static str,
}

impl Project {
    /// The folder's name is as awkward as users' are.
    pub fn new(lane: &Lane) -> Project {
        Project::named(lane, "my prójèct")
    }

    pub fn named(lane: &Lane, name: &'static str) -> Project {
        let project = Project { lane: lane.clone(), around: Arc::new(tempfile::tempdir().unwrap()), name };
        project.write("proofrun.toml", HOST_IMAGE);
        project
    }

    /// With one scenario, named `case`.
    pub fn with(lane: &Lane, scenario: &str) -> Project {
        let project = Project::new(lane);
        project.scenario("case", scenario);
        project
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.beside(self.name).join(path)
    }

    pub fn beside(&self, path: &str) -> PathBuf {
        self.around.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Project {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn scenario(&self, name: &str, text: &str) -> &Project {
        self.write(&format!("scenarios/{name}.toml"), text)
    }

    /// Sets what follows the image in `proofrun.toml`.
    pub fn configure(&self, text: &str) -> &Project {
        self.write("proofrun.toml", format!("{HOST_IMAGE}{text}"))
    }

    pub fn chmod(&self, path: &str, mode: u32) -> &Project {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) -> &Project {
        let _ = fs::remove_file(self.path(path));
        symlink(target, self.path(path)).unwrap();
        self
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let identity =
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"];
        let output = self.inside(self.lane.command("git")).args(identity).args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits everything, and gives the commit.
    pub fn commit(&self) -> String {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.inside(self.lane.proofrun());
        command.args(arguments);
        command
    }

    pub fn run_command(&self, arguments: &[&str]) -> Command {
        self.command(&[&["run", "--engine", self.lane.engine], arguments].concat())
    }

    pub fn finish(&self, command: &mut Command) -> Outcome {
        self.wait_for(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        self.run_command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn wait_for(&self, child: Child) -> Outcome {
        Outcome::new(child.wait_with_output().unwrap(), self.path(".proofrun/proof"), self.around.clone())
    }

    pub fn proofrun(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.finish(&mut self.run_command(arguments))
    }

    fn inside(&self, mut command: Command) -> Command {
        if self.lane.user.is_some() {
            for entry in walkdir::WalkDir::new(self.around.path()).into_iter().flatten() {
                let _ = lchown(entry.path(), self.lane.user, self.lane.user);
            }
        }
        command.current_dir(self.path(""));
        command
    }
}
