//! Real servers for the tests, on this machine only. Each ends when it is dropped, or when the test process dies.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::wait_until;

pub struct Service {
    keeper: Child,
    folder: TempDir,
}

impl Service {
    /// A shell keeps the server for as long as its own input stays open.
    fn start(folder: TempDir, variables: &[(&str, &Path)], command: &[&str]) -> Service {
        let mut keeper = Command::new("sh");
        keeper
            .args(["-c", "\"$@\" & read -r _; kill -9 $!; wait; rm -rf \"$PWD\"", "sh"])
            .args(command)
            .envs(variables.iter().copied());
        let keeper = keeper
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Service { keeper, folder }
    }

    /// Gives its `DOCKER_HOST` too.
    pub fn podman() -> (Service, String) {
        let folder = tempfile::tempdir().unwrap();
        let (socket, settings) = (folder.path().join("podman.sock"), folder.path().join("containers.conf"));
        // Podman's own defaults are above what some machines allow even root, and crun refuses hybrid cgroups.
        let limits = "default_ulimits = [\"nofile=4096:4096\", \"nproc=8192:8192\"]";
        fs::write(
            &settings,
            format!("[containers]\n{limits}\n[engine]\nruntime = \"runc\"\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"file\"\n"),
        )
        .unwrap();
        let host = format!("unix://{}", socket.display());
        let service = Service::start(
            folder,
            &[("CONTAINERS_CONF", &settings)],
            &["podman", "system", "service", "--time=0", &host],
        );
        wait_until("podman listens", || UnixStream::connect(&socket).is_ok());
        (service, host)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub address: String,
    /// `USER:PASSWORD`.
    pub login: Option<String>,
    service: Service,
}

impl Registry {
    pub fn start(with_password: bool) -> Registry {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut settings =
            format!("version: 0.1\nstorage:\n  filesystem:\n    rootdirectory: data\nhttp:\n  addr: {address}\n");
        let password = format!("made-up-{}", std::process::id());
        if with_password {
            let made = Command::new("htpasswd")
                .args(["-Bbc", "users", "tester", &password])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(made.status.success());
            settings += "auth:\n  htpasswd:\n    realm: tests\n    path: users\n";
        }
        fs::write(folder.path().join("config.yml"), settings).unwrap();
        let service = Service::start(folder, &[], &["docker-registry", "serve", "config.yml"]);
        wait_until("the registry listens", || TcpStream::connect(&address).is_ok());
        Registry { address, login: with_password.then(|| format!("tester:{password}")), service }
    }

    /// Pushes an OCI layout with skopeo, and gives the reference.
    pub fn push(&self, layout: &Path, name: &str, flags: &[&str]) -> String {
        let reference = format!("{}/{name}", self.address);
        let mut skopeo = Command::new("skopeo");
        skopeo.args(["--insecure-policy", "copy", "--all", "--dest-tls-verify=false"]).args(flags);
        skopeo.args(self.login.iter().map(|login| format!("--dest-creds={login}")));
        let pushed =
            skopeo.arg(format!("oci:{}", layout.display())).arg(format!("docker://{reference}")).output().unwrap();
        assert!(pushed.status.success(), "{}", String::from_utf8_lossy(&pushed.stderr));
        reference
    }

    pub fn storage(&self) -> PathBuf {
        self.service.folder.path().join("data/docker/registry/v2")
    }
}
