//! The output folder. A run locks it, moves the previous proof aside, stages the new one and renames once.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use proofrun_model::{Artifact, Doing, IoFailure, MANIFEST_FILE, Problem};
use proofrun_system::{Access, Interrupt, lock_announcing};

use crate::{Error, Result, Sealed};

/// A bundle that is being written.
pub struct Staging {
    pub(crate) folder: PathBuf,
    pub(crate) artifacts: Mutex<Vec<Artifact>>,
    out: PathBuf,
    /// The bundle before the previous one, on its way out.
    pub(crate) discarded: PathBuf,
    clearing: OnceLock<Option<JoinHandle<()>>>,
    _lock: Option<File>,
}

impl Staging {
    /// Locks the output folder `out`, and moves the proof in it aside. `state` is a folder beside it. If another run has
    /// the lock, `announce` is called and this waits. It returns `None` if that wait is interrupted.
    pub fn claim(out: &Path, state: &Path, interrupt: &Interrupt, announce: impl Fn()) -> Result<Option<Staging>> {
        let name = out.file_name().ok_or_else(|| refusal(out, "it is the root"))?;
        let beside = |suffix: &str| state.join(name).with_added_extension(suffix);
        let refuse_strangers = |folder: &Path| stranger_in(folder)?.map_or(Ok(()), |why| Err(refusal(folder, &why)));
        // Before anything is created beside it. With a state folder there, another run may be moving things.
        if !state.exists() {
            refuse_strangers(out).or_else(|refused| if state.exists() { Ok(()) } else { Err(refused) })?;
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

        let (folder, previous, discarded) = (beside("staging"), beside("previous"), beside("discarded"));
        let is_previous_ours = thread::scope(|scope| {
            let other = scope.spawn(|| refuse_strangers(&previous));
            refuse_strangers(out).map(|()| other.join().expect("a worker panicked"))
        })?;
        // What a killed run left.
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
        let (artifacts, clearing) = Default::default();
        Ok(Some(Staging { folder, artifacts, out: out.into(), discarded, clearing, _lock: Some(lock) }))
    }

    /// Begins to remove the oldest bundle, once nothing more is wanted of it. If that fails, the next run says why.
    pub fn start_clearing(&self) {
        let discarded = self.discarded.clone();
        self.clearing
            .get_or_init(|| discarded.exists().then(|| thread::spawn(move || drop(fs::remove_dir_all(discarded)))));
    }

    /// A place for evidence that may or may not be taken in. It is removed when it is dropped.
    pub fn draft(&self, number: usize) -> Staging {
        let folder = self.folder.join(format!(".draft-{number}"));
        let (artifacts, out, discarded, clearing) = Default::default();
        Staging { folder, artifacts, out, discarded, clearing, _lock: None }
    }

    pub(crate) fn put_in_place(self) -> Result<(), IoFailure> {
        proofrun_system::sync_file_system(&self.folder)?;
        fs::rename(&self.folder, &self.out).doing("create", &self.out)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
        self.start_clearing();
        self.clearing.take().flatten().map(JoinHandle::join);
    }
}

/// It ignores itself in git.
pub fn make_state_folder(state: &Path) -> Result<(), IoFailure> {
    fs::create_dir_all(state).doing("create", state)?;
    let ignore = state.join(".gitignore");
    // A full disk or a kill may have left it empty.
    if ignore.metadata().map_or(true, |file| file.len() == 0) {
        fs::write(ignore, "*\n").doing("write to", state)?;
    }
    Ok(())
}

fn refusal(out: &Path, why: &str) -> Error {
    Error::Refused(
        Problem::new(format!("will not replace {}: {why}. Nothing was deleted", out.display()))
            .with_help("move it away, or name a new or empty folder"),
    )
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Why `folder` is not proofrun's to replace. `None` where it is missing, empty, or a bundle with nothing added or
/// edited.
pub fn stranger_in(folder: &Path) -> Result<Option<String>, IoFailure> {
    match fs::symlink_metadata(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(metadata) if !metadata.is_dir() => return Ok(Some("it is not a folder".into())),
        other => other.doing("read", folder)?,
    };
    let manifest = folder.join(MANIFEST_FILE);
    let Some(sealed) = fs::read(&manifest).ok().and_then(|bytes| Sealed::from_manifest(&bytes)) else {
        let is_empty = fs::read_dir(folder).doing("list", folder)?.next().is_none();
        return Ok(
            (!is_empty).then(|| format!("proofrun did not make it, or its {MANIFEST_FILE} is damaged or edited"))
        );
    };
    let sealed_at = manifest.metadata().map(|file| (file.mtime(), file.mtime_nsec())).doing("read", &manifest)?;
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry.doing("list", folder)?;
        let path = entry.path().strip_prefix(folder).unwrap_or(entry.path()).to_string_lossy();
        // Finder writes .DS_Store into any folder that is looked at.
        if entry.file_type().is_dir() || path == MANIFEST_FILE || entry.file_name() == ".DS_Store" {
            continue;
        }
        let Some(size) = sealed.size_of(&path).filter(|_| entry.file_type().is_file()) else {
            return Ok(Some(format!("it holds {path}, which proofrun did not make")));
        };
        // The manifest is written last, so a file that has not been touched since need not be read.
        let file = entry.metadata().doing("read", entry.path())?;
        let is_untouched = (file.ctime(), file.ctime_nsec()) < sealed_at;
        let has_its_content =
            || File::open(entry.path()).and_then(|content| sealed.holds(&path, content)).doing("read", entry.path());
        if file.len() != size || !is_untouched && !has_its_content()? {
            return Ok(Some(format!("{path} in it was edited after proofrun wrote it")));
        }
    }
    Ok(None)
}

/// Removes a bundle's folder, unless something in it is not proofrun's.
pub fn remove_bundle(folder: &Path) -> Result<()> {
    match stranger_in(folder)? {
        Some(why) => Err(refusal(folder, &why)),
        None => Ok(unless_missing(fs::remove_dir_all(folder)).doing("remove", folder)?),
    }
}
