//! SSH hosts: this machine's sshd, in containers that are published on loopback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use super::wait_until;

/// They are named `one`, `two` and so on in the configuration of the `ssh` that [`Self::search_path`] finds.
pub struct Hosts {
    folder: TempDir,
    image: String,
    containers: Vec<String>,
}

const SET_UP: &str = r#"
mkdir -p root/etc root/usr bin
for top in bin sbin lib lib64; do ln -s usr/$top root/$top; done
printf 'root:x:0:0::/:/bin/sh\ntester:x:4321:4321::/tmp:/bin/sh\n' >root/etc/passwd
for key in root/etc/host_key key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
cp key.pub root/etc/authorized
printf 'Port 2222\nHostKey /etc/host_key\nAuthorizedKeysFile /etc/authorized\nStrictModes no\nPidFile none\n' >root/etc/sshd
echo "host $(cat root/etc/host_key.pub)" >known
printf '#!/bin/sh\nexec %s -F %s/config "$@"\n' "$(command -v ssh)" "$PWD" >bin/ssh
tar -c -C root --owner 4321 --group 4321 . | docker import -
"#;

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Hosts {
    pub fn start(names: &[&str]) -> Hosts {
        let folder = tempfile::tempdir().unwrap();
        let image = output_of(Command::new("sh").args(["-ec", SET_UP]).current_dir(&folder));
        let place = folder.path().to_owned();
        let (mut hosts, mut config) = (Hosts { folder, image, containers: Vec::new() }, String::new());
        for name in names {
            // It ends in time even if the tests are killed. The native engine needs user namespaces and all of /proc.
            let flags = "run --detach --rm --user 4321:4321 --cap-drop ALL --publish 127.0.0.1::2222 --volume /usr:/usr:ro --tmpfs /tmp:exec \
                --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined";
            let sshd = "timeout 600 /usr/sbin/sshd -D -e -f /etc/sshd";
            hosts.containers.push(output_of(
                Command::new("docker").args(flags.split_whitespace()).arg(&hosts.image).args(sshd.split(' ')),
            ));
            let address = output_of(Command::new("docker").args(["port", hosts.containers.last().unwrap(), "2222"]));
            config += &format!("Host {name}\nPort {}\n", address.rsplit(':').next().unwrap());
        }
        let shown = place.display();
        config += &format!(
            "Host *\nHostName 127.0.0.1\nUser tester\nIdentityFile {shown}/key\nIdentityAgent none\nHostKeyAlias host\nUserKnownHostsFile {shown}/known\n"
        );
        fs::write(place.join("config"), config).unwrap();
        fs::set_permissions(place.join("bin/ssh"), fs::Permissions::from_mode(0o755)).unwrap();
        for name in names {
            wait_until("sshd answers", || hosts.shell(name, "true").output().unwrap().status.success());
        }
        hosts
    }

    pub fn search_path(&self) -> String {
        format!("{}/bin:{}", self.folder.path().display(), std::env::var("PATH").unwrap())
    }

    fn shell(&self, name: &str, script: &str) -> Command {
        let mut ssh = Command::new(self.folder.path().join("bin/ssh"));
        ssh.args(["-o", "BatchMode=yes", name, script]);
        ssh
    }

    pub fn output_on(&self, name: &str, script: &str) -> String {
        output_of(&mut self.shell(name, script))
    }

    pub fn lose(&self, index: usize) {
        output_of(Command::new("docker").args(["kill", &self.containers[index]]));
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rm", "--force"]).args(&self.containers).output();
        let _ = Command::new("docker").args(["rmi", "--force", &self.image]).output();
    }
}
