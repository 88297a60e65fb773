//! Real servers for the tests, on this machine only. Each ends when it is dropped, or when the test process dies.

use std::fs;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{free_port, wait_until};

pub struct Service {
    keeper: Child,
    folder: TempDir,
}

impl Service {
    /// A shell keeps the server for as long as its own input stays open.
    pub fn start(folder: TempDir, variables: &[(&str, &Path)], command: &[&str]) -> Service {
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
        let address = format!("127.0.0.1:{}", free_port());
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

/// SeaweedFS, with a bucket named `proofs`. curl signs the tests' own requests, so they share no code with proofrun's.
pub struct Bucket {
    pub endpoint: String,
    pub login: [String; 2],
    _service: Service,
}

impl Bucket {
    pub fn start() -> Bucket {
        let (folder, login) =
            (tempfile::tempdir().unwrap(), ["tester".to_owned(), format!("made-up-{}", std::process::id())]);
        let credentials = serde_json::json!([{ "accessKey": login[0], "secretKey": login[1] }]);
        let identity = serde_json::json!({ "name": "tester", "credentials": credentials, "actions": ["Admin"] });
        fs::write(folder.path().join("s3.json"), serde_json::json!({ "identities": [identity] }).to_string()).unwrap();
        let ports = ["s3", "master", "volume", "filer"].map(|part| (part, free_port(), free_port()));
        let flags = ports
            .iter()
            .flat_map(|(part, port, grpc)| [format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
        let flags: Vec<String> = flags.collect();
        let fixed = "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -master.telemetry=false -s3.port.iceberg=0 \
            -master.volumeSizeLimitMB=64 -volume.max=20 -volume.minFreeSpace=0";
        let command: Vec<&str> = fixed.split_whitespace().chain(flags.iter().map(String::as_str)).collect();
        let bucket = Bucket {
            endpoint: format!("http://127.0.0.1:{}", ports[0].1),
            login,
            _service: Service::start(folder, &[], &command),
        };
        wait_until("the bucket takes an object", || {
            bucket.curl("", &["-X", "PUT"]);
            bucket.curl("/ready", &["-X", "PUT", "--data", "x"]).is_some()
        });
        bucket
    }

    /// `None` where the request fails.
    pub fn curl(&self, path: &str, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            &self.login.join(":"),
        ]);
        let output = curl
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(arguments)
            .arg(format!("{}/proofs{path}", self.endpoint))
            .output()
            .unwrap();
        output.status.success().then_some(output.stdout)
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let listing = String::from_utf8(self.curl(&format!("?list-type=2&prefix={prefix}"), &[]).unwrap()).unwrap();
        let listing = roxmltree::Document::parse(&listing).unwrap();
        listing.descendants().filter(|node| node.has_tag_name("Key")).map(|key| key.text().unwrap().into()).collect()
    }

    pub fn download(&self, prefix: &str, folder: &Path) {
        let _ = fs::remove_dir_all(folder);
        fs::create_dir(folder).unwrap();
        for key in self.keys(prefix) {
            let encode = |byte: u8| {
                if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                    char::from(byte).to_string()
                } else {
                    format!("%{byte:02X}")
                }
            };
            let file = folder.join(&key[prefix.len() + 1..]);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, self.curl(&format!("/{}", key.bytes().map(encode).collect::<String>()), &[]).unwrap())
                .unwrap();
        }
    }
}
