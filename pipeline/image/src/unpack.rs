//! Unpacks layers into a folder, so that no name or link in them can reach anything outside it.
//!
//! Everything ends up owned by the caller. Modes are rewritten to say what the sandbox's user may do, so a file
//! that only root can read is closed to it on every engine, whoever runs proofrun.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use proofrun_cache::remove_all;
use proofrun_model::{Doing, format_size, inside};
use tar::{EntryType, Header};

use crate::layer::damaged;
use crate::{Error, Result};

/// The most that an image may unpack to.
pub(crate) const MAX_BYTES: u64 = 64 << 30;
const MAX_ENTRIES: u64 = 5_000_000;
const MAX_LINKS: usize = 40;
/// The start of a name by which a layer removes a file of the layers below.
const WHITEOUT: &[u8] = b".wh.";
/// The name by which a layer removes all that the layers below have in a folder.
const OPAQUE: &[u8] = b".wh..wh..opq";

pub(crate) fn too_large() -> Error {
    Error::unusable(format!(
        "it unpacks to more than {} or {MAX_ENTRIES} files, which is the limit",
        format_size(MAX_BYTES)
    ))
}

/// Unpacks layers, or single entries, into one folder.
pub struct Unpacker {
    root: PathBuf,
    /// Folders that must end up closed. They stay open while there is something to put in them.
    closed: BTreeMap<PathBuf, u32>,
    /// The last folder that was resolved. Entries mostly come folder by folder.
    last_folder: Option<(PathBuf, PathBuf)>,
    /// What the current layer has written. Its own whiteouts do not remove that.
    written: HashSet<PathBuf>,
    bytes: u64,
    entries: u64,
}

impl Unpacker {
    /// Creates `root`, which must not exist yet.
    pub fn new(root: &Path) -> Result<Unpacker> {
        make_folder(root).doing("create", root)?;
        Ok(Unpacker {
            root: root.into(),
            closed: BTreeMap::new(),
            last_folder: None,
            written: HashSet::new(),
            bytes: 0,
            entries: 0,
        })
    }

    /// Applies a layer: whiteouts remove what lower ones left. Devices and FIFOs are passed over.
    pub fn layer(&mut self, tar: impl Read) -> Result<()> {
        self.written.clear();
        for entry in tar::Archive::new(tar).entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let name = entry.path_bytes().into_owned();
            let name = Path::new(OsStr::from_bytes(&name));
            match name.file_name().map(OsStr::as_bytes).filter(|file| file.starts_with(WHITEOUT)) {
                Some(marker) => self.white_out(name, marker).doing("apply", name)?,
                None => self.entry(name, &mut entry)?,
            }
        }
        Ok(())
    }

    /// Writes one entry under `name`.
    pub fn entry(&mut self, name: &Path, entry: &mut tar::Entry<impl Read>) -> Result<()> {
        if name.components().any(|part| part == Component::ParentDir) {
            return Err(Error::unusable(format!("the entry `{}` leads out of the archive", name.display())));
        }
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(entry.size());
        if self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
            return Err(too_large());
        }
        Ok(self.write(name, entry).doing("unpack", name)?)
    }

    fn write(&mut self, name: &Path, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let is_file = matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse);
        let wanted = is_file || matches!(kind, EntryType::Directory | EntryType::Symlink | EntryType::Link);
        if !wanted {
            return Ok(());
        }
        let Some(file_name) = name.file_name() else { return Ok(()) };
        let place = self.folder(name.parent().unwrap_or(name))?.join(file_name);
        for above in place.ancestors().take_while(|above| *above != self.root) {
            if !self.written.insert(above.to_owned()) {
                break;
            }
        }
        let mode = mode_for_user(entry.header());
        let target =
            entry.link_name_bytes().map(|target| PathBuf::from(OsStr::from_bytes(&target))).unwrap_or_default();
        match kind {
            EntryType::Directory => {
                if !place.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                    self.replacing(&place, make_folder)?;
                }
                if mode == 0o755 {
                    self.closed.remove(&place);
                } else {
                    self.closed.insert(place, mode);
                }
            }
            EntryType::Symlink => self.replacing(&place, |place| symlink(&target, place))?,
            EntryType::Link => {
                let original =
                    self.resolve(target.parent().unwrap_or(&target))?.join(target.file_name().unwrap_or_default());
                if original != place {
                    self.replacing(&place, |place| fs::hard_link(&original, place))?;
                }
            }
            _ => {
                let file = self.replacing(&place, |place| File::create_new(place))?;
                let mut out = io::BufWriter::with_capacity((entry.size() as usize).min(1 << 18), &file);
                if io::copy(entry, &mut out)? < entry.size() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                out.flush()?;
                file.set_permissions(Permissions::from_mode(mode))?;
                // Python, for one, trusts its compiled files only while their sources keep their times.
                file.set_modified(UNIX_EPOCH + Duration::from_secs(entry.header().mtime().unwrap_or(0).min(1 << 33)))?;
            }
        }
        Ok(())
    }

    /// Calls `create`, removing what is in its way. `create` must fail where something is in the way, and never follow
    /// it.
    fn replacing<T>(&mut self, place: &Path, create: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        match create(place) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.remove(place).and_then(|()| create(place))
            }
            other => other,
        }
    }

    fn remove(&mut self, place: &Path) -> io::Result<()> {
        self.last_folder = None;
        self.closed.retain(|folder, _| !folder.starts_with(place));
        remove_all(place)
    }

    /// Removes what the whiteout at `name` hides. `marker` is the last part of that name.
    fn white_out(&mut self, name: &Path, marker: &[u8]) -> io::Result<()> {
        let folder = self.resolve(name.parent().unwrap_or(name))?;
        let hidden = &marker[WHITEOUT.len()..];
        if matches!(hidden, b"" | b"." | b"..") {
            return Err(io::Error::other("it is not a valid whiteout"));
        }
        let mut doomed =
            if marker == OPAQUE { children(&folder)? } else { vec![folder.join(OsStr::from_bytes(hidden))] };
        while let Some(place) = doomed.pop() {
            if self.written.contains(&place) { doomed.extend(children(&place)?) } else { self.remove(&place)? }
        }
        Ok(())
    }

    /// Reads a file of the image, as the sandbox would find it.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        fs::read(self.resolve(Path::new(path)).ok()?).ok()
    }

    /// Gives the closed folders their modes, and returns the root.
    pub fn finish(self) -> Result<PathBuf> {
        for (folder, mode) in self.closed.iter().rev() {
            fs::set_permissions(folder, Permissions::from_mode(*mode)).doing("unpack", folder)?;
        }
        Ok(self.root)
    }

    /// Returns where the folder `name` is on the host, and makes it if it is missing.
    fn folder(&mut self, name: &Path) -> io::Result<PathBuf> {
        if let Some((_, place)) = self.last_folder.as_ref().filter(|(last, _)| last == name) {
            return Ok(place.clone());
        }
        let place = self.resolve(name)?;
        let missing: Vec<&Path> = place.ancestors().take_while(|above| above.symlink_metadata().is_err()).collect();
        for folder in missing.into_iter().rev() {
            make_folder(folder)?;
        }
        self.last_folder = Some((name.into(), place.clone()));
        Ok(place)
    }

    /// Follows links as if the root were `/`. No part of the result is a link.
    fn resolve(&self, name: &Path) -> io::Result<PathBuf> {
        let mut pending: VecDeque<OsString> = name.iter().map(OsStr::to_owned).collect();
        let mut place = self.root.clone();
        let mut links = 0;
        while let Some(part) = pending.pop_front() {
            match part.as_bytes() {
                b"/" => place.clone_from(&self.root),
                b"." => {}
                b".." => {
                    if place != self.root {
                        place.pop();
                    }
                }
                _ => match fs::read_link(place.join(&part)) {
                    Ok(_) if links == MAX_LINKS => return Err(io::Error::other("its links form a loop")),
                    Ok(target) => {
                        links += 1;
                        for part in target.iter().rev() {
                            pending.push_front(part.to_owned());
                        }
                    }
                    Err(_) => place.push(part),
                },
            }
        }
        Ok(place)
    }
}

/// Makes a folder with the mode 755, whatever the caller's umask.
fn make_folder(place: &Path) -> io::Result<()> {
    fs::create_dir(place).and_then(|()| fs::set_permissions(place, Permissions::from_mode(0o755)))
}

fn children(place: &Path) -> io::Result<Vec<PathBuf>> {
    if !place.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Ok(Vec::new());
    }
    fs::read_dir(place)?.map(|child| Ok(child?.path())).collect()
}

/// Returns a mode that gives everyone the read and execute bits which apply to the sandbox's user. The write bits do
/// not matter, because the mount is read-only.
fn mode_for_user(header: &Header) -> u32 {
    let is_user = |id: io::Result<u64>| id.is_ok_and(|id| id == u64::from(inside::UID));
    let shift = if is_user(header.uid()) {
        6
    } else if is_user(header.gid()) {
        3
    } else {
        0
    };
    0o200 | ((header.mode().unwrap_or(0o755) >> shift & 0o5) * 0o111)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// `NAME/` is a folder, `NAME->TARGET` a link, `NAME=>TARGET` a hard link, and anything else a file.
    fn layer_of(entries: &[impl AsRef<str>]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for entry in entries.iter().map(AsRef::as_ref) {
            let (kind, (name, target)) = match (entry.split_once("->"), entry.split_once("=>")) {
                (Some(parts), _) => (EntryType::Symlink, parts),
                (_, Some(parts)) => (EntryType::Link, parts),
                _ => (if entry.ends_with('/') { EntryType::Directory } else { EntryType::Regular }, (entry, "")),
            };
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    fn listing(root: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
        entries.map(|entry| entry.unwrap().path().strip_prefix(root).unwrap().display().to_string()).collect()
    }

    fn unpacked(layers: &[&[&str]]) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let mut unpacker = Unpacker::new(&folder.path().join("root"))?;
        for entries in layers {
            unpacker.layer(&layer_of(entries)[..])?;
        }
        Ok(listing(&unpacker.finish()?))
    }

    #[test]
    fn whiteouts_remove_what_lower_layers_left_and_spare_their_own_layer() {
        let lower: &[&str] = &["gone/deep/file", "kept", "opaque/old", "opaque/sub/old"];
        let upper: &[&str] = &[".wh.gone", "opaque/sub/new", "opaque/.wh..wh..opq", "own", ".wh.own"];
        assert_eq!(unpacked(&[lower, upper]).unwrap(), ["kept", "opaque", "opaque/sub", "opaque/sub/new", "own"]);
    }

    #[test]
    fn a_path_through_a_link_lands_inside_the_root() {
        let entries: &[&str] = &["usr/bin/", "bin->/usr/bin", "up->../../..", "bin/sh", "up/top"];
        assert_eq!(unpacked(&[entries]).unwrap(), ["bin", "top", "up", "usr", "usr/bin", "usr/bin/sh"]);
    }

    #[test]
    fn a_name_that_climbs_out_and_a_loop_are_refused() {
        assert!(unpacked(&[&["../out"]]).unwrap_err().to_string().contains("leads out"));
        assert!(unpacked(&[&["a->a", "a/file"]]).unwrap_err().to_string().contains("loop"));
        assert!(unpacked(&[&["a/", "a/.wh..."]]).unwrap_err().to_string().contains("whiteout"));
    }

    proptest! {
        #[test]
        fn nothing_outside_the_root_is_touched(
            entries in prop::collection::vec("([ab]/){0,2}(a|b|outside|\\.wh\\.(a|outside|\\.wh\\.\\.opq))(/|[-=]>(\\.\\./){0,3}(a|b|outside|OUT|OUT/outside|\\.\\.))?", 1..12),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let outside = folder.path().join("outside");
            fs::write(&outside, "host").unwrap();
            let mut unpacker = Unpacker::new(&folder.path().join("root")).unwrap();
            for entry in entries {
                let _ = unpacker.layer(&layer_of(&[entry.replace("OUT", folder.path().to_str().unwrap())])[..]);
            }
            prop_assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
            prop_assert_eq!(fs::read_to_string(&outside).unwrap(), "host");
            prop_assert_eq!(std::os::unix::fs::MetadataExt::nlink(&outside.metadata().unwrap()), 1);
        }
    }
}
