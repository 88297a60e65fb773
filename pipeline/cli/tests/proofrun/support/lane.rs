//! Who runs proofrun, and on which engine.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// An id that no account has.
const ORDINARY_USER: u32 = 54_321;

#[derive(Clone)]
pub struct Lane {
    pub engine: &'static str,
    /// Whom to become.
    pub user: Option<u32>,
    env: Vec<(&'static str, String)>,
}

impl Lane {
    pub fn native() -> Lane {
        Lane { engine: "native", user: None, env: Vec::new() }
    }

    /// `Err` names what is missing.
    pub fn named(name: &str) -> Result<Lane, &'static str> {
        match name {
            "native" => Ok(Lane::native()),
            "native_as_another_user" if rustix::process::geteuid().is_root() => {
                Ok(Lane { user: Some(ORDINARY_USER), ..Lane::native() })
            }
            "native_as_another_user" => Err("root, to become another user"),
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
        if let Some(user) = self.user {
            command.uid(user).gid(user).env("HOME", self.cache());
        }
        command
    }

    pub fn proofrun(&self) -> Command {
        self.command(shared_folder().join("proofrun"))
    }
}

/// Holds a copy of the binary where another user can reach it. What earlier builds left is removed.
fn shared_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let binary = env!("CARGO_BIN_EXE_proofrun");
        let parent = std::env::temp_dir().join(format!("proofrun-tests-{}", rustix::process::geteuid().as_raw()));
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
