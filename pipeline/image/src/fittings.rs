//! The layer that proofrun lays over every image: mount points, the sandbox's user, and its host name.

use std::io;
use std::path::Path;

use proofrun_model::inside::{self, HOME, HOSTNAME, UID, USER};
use proofrun_model::{Digest, Digester};
use proofrun_system::TarWriter;

pub const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

/// The image's own [`ACCOUNT_FILES`], where it has them.
pub type Accounts = [Option<Vec<u8>>; 2];

/// Names an image with this layer on it. It changes whenever the layer does.
pub fn digest_with(image: Digest) -> Digest {
    Digester::new("fitted image").field(image).field(layer(&Accounts::default())).finish()
}

pub fn layer([passwd, group]: &Accounts) -> Vec<u8> {
    let with_user = |own: &Option<Vec<u8>>, default: &str, line: String| {
        let text = own.as_ref().map_or(default.to_owned(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        let is_other = |row: &&str| {
            let fields: Vec<&str> = row.split(':').collect();
            fields[0] != USER && fields.get(2) != Some(&UID.to_string().as_str())
        };
        text.lines().filter(is_other).chain([line.as_str(), ""]).collect::<Vec<_>>().join("\n")
    };
    let write = || -> io::Result<Vec<u8>> {
        let mut layer = TarWriter::new(Vec::new(), 0, inside::EPOCH);
        inside::MOUNT_POINTS.iter().try_for_each(|folder| layer.folder(Path::new(folder)))?;
        let passwd = with_user(passwd, "root:x:0:0::/root:/bin/sh", format!("{USER}:x:{UID}:{UID}::{HOME}:/bin/sh"));
        layer.bytes("etc/passwd", passwd)?;
        layer.bytes("etc/group", with_user(group, "root:x:0:", format!("{USER}:x:{UID}:")))?;
        layer.bytes("etc/hostname", format!("{HOSTNAME}\n"))?;
        layer.bytes("etc/hosts", inside::HOSTS)?;
        layer.bytes("etc/resolv.conf", "")?;
        layer.finish()
    };
    write().expect("writing to memory cannot fail")
}
