//! Who runs proofrun, and on which engine.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::{Service, is_installed};

/// An id that no account has.
const ORDINARY_USER: u32 = 54_321;

#[derive(Clone)]
pub struct Lane {
    pub engine: &'static str,
    /// Whom to become.
    pub user: Option<u32>,
    pub env: Vec<(&'static str, String)>,
}

impl Lane {
    pub fn native() -> Lane {
        Lane { engine: "native", user: None, env: Vec::new() }
    }

    /// The lane of this name. If this machine cannot run it, the test ends as ignored.
    pub fn required(name: &str) -> Lane {
        Lane::named(name).unwrap_or_else(|missing| super::harness::ignore(missing))
    }

    /// `Err` names what is missing.
    pub fn named(name: &str) -> Result<Lane, &'static str> {
        match name {
            "native" => Ok(Lane::native()),
            "another_user" if rustix::process::geteuid().is_root() => {
                Ok(Lane { user: Some(ORDINARY_USER), ..Lane::native() })
            }
            "another_user" => Err("root, to become another user"),
            "docker" if has_docker() => Ok(Lane { engine: "docker", ..Lane::native() }),
            "nested" if has_docker() => Ok(Lane { engine: "nested", ..Lane::native() }),
            "docker" | "nested" => Err("a Docker daemon and its CLI"),
            "podman" if rustix::process::geteuid().is_root() && is_installed("podman") && is_installed("docker") => {
                static PODMAN: OnceLock<(Service, String)> = OnceLock::new();
                Ok(Lane {
                    engine: "docker",
                    user: None,
                    env: vec![("DOCKER_HOST", PODMAN.get_or_init(Service::podman).1.clone())],
                })
            }
            "podman" => Err("podman, root to run it, and the docker CLI"),
            other => panic!("there is no lane {other}"),
        }
    }

    pub fn uid(&self) -> u32 {
        self.user.unwrap_or(rustix::process::geteuid().as_raw())
    }

    /// Shared by all tests of this build, so that each image is made once.
    pub fn cache(&self) -> PathBuf {
        let cache = shared_folder().join(format!("cache-{}", self.uid()));
        fs::create_dir_all(&cache).unwrap();
        chown(&cache, self.user, self.user).unwrap();
        cache
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.stdin(Stdio::null()).envs(self.env.clone()).env("PROOFRUN_CACHE", self.cache());
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        // No test may reach the services of a job that it happens to run in.
        let is_of_a_service = |name: &String| ["GITHUB_", "GH_", "AWS_"].iter().any(|start| name.starts_with(start));
        std::env::vars().map(|(name, _)| name).filter(is_of_a_service).for_each(|name| _ = command.env_remove(name));
        if let Some(user) = self.user {
            command.uid(user).gid(user).env("HOME", self.cache());
        }
        command
    }

    /// The containers and volumes that the run with this process id has in the lane's daemon.
    pub fn left_in_daemon(&self, pid: u32) -> usize {
        let count = |arguments: &[&str]| {
            let listed = self
                .command("docker")
                .args(arguments)
                .args(["--quiet", "--filter", &format!("label=proofrun.pid={pid}")])
                .output()
                .unwrap();
            assert!(listed.status.success(), "{}", String::from_utf8_lossy(&listed.stderr));
            String::from_utf8_lossy(&listed.stdout).lines().count()
        };
        if self.engine != "native" { count(&["ps", "--all"]) + count(&["volume", "ls"]) } else { 0 }
    }

    pub fn proofrun(&self) -> Command {
        self.command(shared_folder().join("proofrun"))
    }
}

fn has_docker() -> bool {
    static ANSWERS: OnceLock<bool> = OnceLock::new();
    *ANSWERS.get_or_init(|| Command::new("docker").arg("version").output().is_ok_and(|output| output.status.success()))
}

/// Holds a copy of the binary where another user can reach it. What earlier builds left is removed.
fn shared_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let binary = env!("CARGO_BIN_EXE_proofrun");
        // Each checkout has its own, so that two can test at once.
        let checkout = proofrun_model::Digest::of(binary).hex();
        let parent =
            std::env::temp_dir().join(format!("proofrun-tests-{}-{checkout:.8}", rustix::process::geteuid().as_raw()));
        let folder = parent.join(fs::metadata(binary).unwrap().mtime().to_string());
        fs::create_dir_all(&folder).unwrap();
        let turn = fs::File::open(&parent).unwrap();
        turn.lock().unwrap();
        for earlier in fs::read_dir(&parent).unwrap().map(|entry| entry.unwrap().path()).filter(|path| *path != folder)
        {
            Command::new("chmod").args(["-R", "u+rwX"]).arg(&earlier).status().unwrap();
            fs::remove_dir_all(earlier).unwrap();
        }
        if !folder.join("proofrun").exists() {
            // By another process: a descriptor open for writing here would be inherited by other tests' children.
            assert!(Command::new("cp").arg(binary).arg(folder.join("proofrun")).status().unwrap().success());
        }
        for path in [&parent, &folder, &folder.join("proofrun")] {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        folder
    })
}
