//! Locks that hold across a whole machine, for every user and project. The kernel frees one when its holder dies.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::time::Duration;

use proofrun_model::text::one_line;
use proofrun_model::{Digest, Doing};
use rustix::fs::OFlags;

use crate::Halt;

/// Held until it is dropped.
pub(crate) struct HostLock(#[expect(dead_code, reason = "it is only held")] File);

impl HostLock {
    /// `purpose` is shown to whoever has to wait. `waiting` hears of the holder, once.
    pub fn take(
        name: &str,
        purpose: &str,
        waiting: &dyn Fn(&str),
        interrupted: &dyn Fn() -> bool,
    ) -> Result<HostLock, Halt> {
        // Not TMPDIR, which differs between users.
        let path = format!("/tmp/proofrun-{:.32}.lock", Digest::of(name).hex());
        let file = open(&path).doing("open the lock", &path)?;
        let (mut has_told, own) = (false, format!("process {} ", std::process::id()));
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => Err(error).doing("lock", &path)?,
                TryLockError::WouldBlock if interrupted() => return Err(Halt::Interrupted),
                TryLockError::WouldBlock => {}
            }
            let mut holder = [0; 300];
            let length = file.read_at(&mut holder, 0).unwrap_or(0);
            if !has_told && length > 0 && !holder.starts_with(own.as_bytes()) {
                waiting(&one_line(&holder[..length]));
                has_told = true;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let holder = format!("{own}of user {}, for {purpose}", rustix::process::geteuid().as_raw());
        file.set_len(0).and_then(|()| file.write_all_at(holder.as_bytes(), 0)).doing("write", &path)?;
        Ok(HostLock(file))
    }
}

/// Anyone may have made it, so it must be a plain file with no other name.
fn open(path: &str) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
    let file = match options.clone().create_new(true).open(path) {
        Ok(new) => new.set_permissions(Permissions::from_mode(0o666)).map(|()| new)?,
        Err(_) => options.open(path)?,
    };
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.nlink() == 1 {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file; remove it"))
    }
}
