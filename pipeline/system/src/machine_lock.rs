//! Locks that hold across a whole machine, for every user and project. The kernel frees one when its holder dies.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};

use proofrun_model::text::one_line;
use proofrun_model::{Digest, Doing, IoFailure};
use rustix::fs::OFlags;

use crate::interrupt::Interrupt;
use crate::lock::{Access, lock_announcing};

/// A lock that is held until it is dropped.
pub struct MachineLock(#[expect(dead_code, reason = "it is only held")] File);

impl MachineLock {
    /// Takes the lock called `name`. `purpose` is shown to whoever has to wait for this holder. If another process
    /// holds the lock now, `announce` is called once with a description of that one.
    pub fn take(
        name: &str,
        purpose: &str,
        interrupt: &Interrupt,
        announce: &dyn Fn(&str),
    ) -> Result<MachineLock, IoFailure> {
        // Not TMPDIR, which differs between users.
        let path = format!("/tmp/proofrun-{:.32}.lock", Digest::of(name).hex());
        let file = open(&path).doing("open the lock", &path)?;
        let this_process = format!("process {} ", std::process::id());
        let announce_holder = || {
            let mut holder = [0; 300];
            let length = file.read_at(&mut holder, 0).unwrap_or(0);
            let is_another = length > 0 && !holder.starts_with(this_process.as_bytes());
            if is_another {
                announce(&one_line(&holder[..length]));
            }
            is_another
        };
        lock_announcing(&file, Access::Exclusive, interrupt, announce_holder).doing("lock", &path)?;
        let holder = format!("{this_process}of user {}, for {purpose}", rustix::process::geteuid().as_raw());
        file.set_len(0).and_then(|()| file.write_all_at(holder.as_bytes(), 0)).doing("write", &path)?;
        Ok(MachineLock(file))
    }
}

/// Opens or creates the lock's file. Anyone may have made it, so it must be a plain file with no other name.
fn open(path: &str) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
    let file = match options.clone().create_new(true).open(path) {
        Ok(new) => {
            new.set_permissions(Permissions::from_mode(0o666))?;
            new
        }
        Err(_) => options.open(path)?,
    };
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.nlink() == 1 {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file; remove it"))
    }
}
