//! The output folder. A run locks it, moves the previous proof aside, stages the new one and renames once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use proofrun_model::{Artifact, Doing, IoFailure, MANIFEST_FILE};
use proofrun_system::{Access, Interrupt, lock_announcing};

use crate::Result;
use crate::files::unless_missing;
use crate::stranger::{refusal, refuse_strangers};

/// A bundle that is being written. It lies in a folder of its own until it is sealed, and is removed if it never is.
pub struct Staging {
    pub(crate) folder: PathBuf,
    /// The files that have been stored so far.
    pub(crate) artifacts: Mutex<Vec<Artifact>>,
    /// The output folder, where the sealed bundle goes.
    out: PathBuf,
    /// The folder of the bundle before the previous one, which is about to be removed.
    pub(crate) discarded: PathBuf,
    /// The thread that removes `discarded`. It is set once, to `None` if there is nothing to remove.
    removal: OnceLock<Option<JoinHandle<()>>>,
    _lock: Option<File>,
}

impl Staging {
    /// Locks the output folder `out`, and moves the proof in it aside. `state` is a folder beside it. If another run has
    /// the lock, `announce` is called and this waits. It returns `None` if that wait is interrupted.
    pub fn claim(out: &Path, state: &Path, interrupt: &Interrupt, announce: impl Fn()) -> Result<Option<Staging>> {
        let name = out.file_name().ok_or_else(|| refusal(out, "it is the root"))?;
        let beside = |suffix: &str| state.join(name).with_added_extension(suffix);
        // This is checked before anything is created beside the folder. If there is a state folder, or one appears
        // meanwhile, another run may be moving things, so only the check under the lock counts.
        if !state.exists()
            && let Err(refused) = refuse_strangers(out)
            && !state.exists()
        {
            return Err(refused);
        }

        make_state_folder(state)?;
        let lock = File::create(beside("lock")).doing("write to", state)?;
        let announce_once = || {
            announce();
            true
        };
        match lock_announcing(&lock, Access::Exclusive, interrupt, announce_once) {
            Err(_) if interrupt.is_raised() => return Ok(None),
            locked => locked.doing("lock", out)?,
        }

        let folder = beside("staging");
        let previous = beside("previous");
        let discarded = beside("discarded");
        let is_previous_ours = thread::scope(|scope| {
            let other = scope.spawn(|| refuse_strangers(&previous));
            refuse_strangers(out).map(|()| other.join().expect("a worker panicked"))
        })?;
        // A run that was killed may have left these.
        for leftover in [&folder, &discarded] {
            unless_missing(fs::remove_dir_all(leftover)).doing("remove", leftover)?;
        }
        if out.join(MANIFEST_FILE).exists() {
            is_previous_ours?;
            unless_missing(fs::rename(&previous, &discarded)).doing("move", &previous)?;
            fs::rename(out, &previous).doing("move aside", out)?;
        } else if let Err(error) = unless_missing(fs::remove_dir(out)) {
            return Err(refusal(
                out,
                &format!("it cannot be replaced ({error}); if it is a mount point, name a folder in it"),
            ));
        }
        fs::create_dir(&folder).doing("create", &folder)?;
        Ok(Some(Staging {
            folder,
            artifacts: Mutex::default(),
            out: out.into(),
            discarded,
            removal: OnceLock::new(),
            _lock: Some(lock),
        }))
    }

    /// Begins to remove the discarded bundle in the background. Call it once no more files are to be recycled from it.
    /// If the removal fails, the next run says why.
    pub fn start_removal(&self) {
        self.removal.get_or_init(|| {
            if !self.discarded.exists() {
                return None;
            }
            let discarded = self.discarded.clone();
            Some(thread::spawn(move || drop(fs::remove_dir_all(discarded))))
        });
    }

    /// Makes a place for evidence that [`Staging::take_in`] may or may not accept later. It is removed when it is
    /// dropped.
    pub fn draft(&self, number: usize) -> Staging {
        Staging {
            folder: self.folder.join(format!(".draft-{number}")),
            artifacts: Mutex::default(),
            out: PathBuf::new(),
            discarded: PathBuf::new(),
            removal: OnceLock::new(),
            _lock: None,
        }
    }

    /// Flushes the staged files to the disk, and renames their folder to the output folder.
    pub(crate) fn put_in_place(self) -> Result<(), IoFailure> {
        proofrun_system::sync_file_system(&self.folder)?;
        fs::rename(&self.folder, &self.out).doing("create", &self.out)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
        self.start_removal();
        if let Some(thread) = self.removal.take().flatten() {
            let _ = thread.join();
        }
    }
}

/// Creates proofrun's state folder, with a `.gitignore` that hides all of it from git.
pub fn make_state_folder(state: &Path) -> Result<(), IoFailure> {
    fs::create_dir_all(state).doing("create", state)?;
    let ignore = state.join(".gitignore");
    // A full disk or a kill may have left it empty.
    if ignore.metadata().map_or(true, |file| file.len() == 0) {
        fs::write(ignore, "*\n").doing("write to", state)?;
    }
    Ok(())
}
