//! The overlay layer, which proofrun lays over every image: mount points, the sandbox's user, and its host name.

use std::io;
use std::path::Path;

use proofrun_model::inside::{self, HOME, HOSTNAME, UID, USER};
use proofrun_model::{Digest, Digester};
use proofrun_system::TarWriter;

/// The files of an image to which the sandbox's user is added.
pub const ACCOUNT_FILES: [&str; 2] = ["/etc/passwd", "/etc/group"];

/// The content of the image's own [`ACCOUNT_FILES`], where it has them.
pub type Accounts = [Option<Vec<u8>>; 2];

/// Returns the digest that names an image with this layer on it. It changes whenever the layer does.
pub fn digest_with(image: Digest) -> Digest {
    Digester::new("fitted image").field(image).field(layer(&Accounts::default())).finish()
}

/// Returns the layer's tar, for an image that has these accounts.
pub fn layer(accounts: &Accounts) -> Vec<u8> {
    write_layer(accounts).expect("writing to memory cannot fail")
}

fn write_layer(accounts: &Accounts) -> io::Result<Vec<u8>> {
    let [passwd, group] = accounts.each_ref().map(Option::as_deref);
    let passwd =
        with_user(passwd.unwrap_or(b"root:x:0:0::/root:/bin/sh"), &format!("{USER}:x:{UID}:{UID}::{HOME}:/bin/sh"));
    let group = with_user(group.unwrap_or(b"root:x:0:"), &format!("{USER}:x:{UID}:"));

    let mut layer = TarWriter::new(Vec::new(), 0, inside::EPOCH);
    for folder in inside::MOUNT_POINTS {
        layer.folder(Path::new(folder))?;
    }
    layer.bytes("etc/passwd", passwd)?;
    layer.bytes("etc/group", group)?;
    layer.bytes("etc/hostname", format!("{HOSTNAME}\n"))?;
    layer.bytes("etc/hosts", inside::HOSTS)?;
    layer.bytes("etc/resolv.conf", "")?;
    layer.finish()
}

/// Returns an account file that ends with `line`, in place of any row that has the name or id of the sandbox's user.
fn with_user(file: &[u8], line: &str) -> String {
    let is_other = |row: &&str| {
        let fields: Vec<&str> = row.split(':').collect();
        fields[0] != USER && fields.get(2) != Some(&UID.to_string().as_str())
    };
    String::from_utf8_lossy(file).lines().filter(is_other).chain([line, ""]).collect::<Vec<_>>().join("\n")
}
