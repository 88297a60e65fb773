//! What a bundle really holds, whether it is a folder or a tar.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path};

use proofrun_model::text::one_line;
use proofrun_model::{Digest, Digesting, Doing, MANIFEST_FILE, PairEntry, PairSummary, Problem, format_size};

use crate::files::BUFFER;
use crate::{Error, Result};

/// The largest manifest or summary that is read into memory.
const MAX_RECORD: u64 = 512 << 20;
const MAX_FILE: u64 = 64 << 30;

/// A file's hash and size, as they were found by reading it.
pub(crate) struct Measured {
    pub digest: Digest,
    pub size: u64,
    pub content: Content,
}

/// What is remembered of a file's content, for the checks that need more than its hash.
pub(crate) enum Content {
    Other,
    Manifest(Vec<u8>),
    /// What the manifest should say of the pair whose summary this is.
    Summary(Box<PairEntry>),
}

/// Every file that a bundle really holds, whatever its manifest says.
pub(crate) struct Inventory {
    /// The files, by their paths within the bundle. An `Err` says why an entry is not a file that a bundle could hold.
    pub files: BTreeMap<String, Result<Measured, String>>,
    /// The folder of a tar that the bundle is in.
    pub prefix: String,
}

impl Inventory {
    /// Reads and hashes every file of a bundle's folder or tar.
    pub fn of(bundle: &Path) -> Result<Inventory> {
        let missing = |error| {
            Error::Refused(
                Problem::new(format!("cannot read {}: {error}", bundle.display()))
                    .with_help("name a bundle's folder or tar"),
            )
        };
        if bundle.metadata().map_err(missing)?.is_dir() {
            Inventory::of_folder(bundle)
        } else {
            Inventory::of_tar(bundle)
        }
    }

    fn of_folder(folder: &Path) -> Result<Inventory> {
        let entries: Vec<_> =
            walkdir::WalkDir::new(folder).min_depth(1).into_iter().collect::<Result<_, _>>().doing("list", folder)?;
        let entries: Vec<_> = entries.into_iter().filter(|entry| !entry.file_type().is_dir()).collect();
        let files = proofrun_system::in_parallel(&entries, |entry| {
            let name = name_of(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
            let measured = if entry.file_type().is_file() {
                File::open(entry.path()).and_then(|file| measure(&name, file.metadata()?.len(), file))
            } else {
                Err(io::Error::other("it is not a regular file"))
            };
            (name, measured.map_err(|error| error.to_string()))
        });
        Ok(Inventory { files: files.into_iter().collect(), prefix: String::new() })
    }

    fn of_tar(path: &Path) -> Result<Inventory> {
        let mut files = BTreeMap::new();
        let read = each_tar_entry(path, |name, size, content| {
            let measured = if files.contains_key(&name) {
                Err("the archive holds it twice".into())
            } else if let Some(content) = content {
                Ok(measure(&name, size, content)?)
            } else {
                Err("it is not a regular file".into())
            };
            files.insert(name, measured);
            Ok(())
        });
        read.map_err(|error| Error::Rejected(vec![format!("{}: {}", path.display(), one_line(error.to_string()))]))?;
        let prefixes = files
            .keys()
            .filter_map(|name| name.strip_suffix(MANIFEST_FILE))
            .filter(|at| at.is_empty() || at.ends_with('/'));
        let prefix = prefixes.min_by_key(|prefix| prefix.len()).unwrap_or_default().to_owned();
        let within = |name: String| name.strip_prefix(&prefix).map_or_else(|| format!("../{name}"), str::to_owned);
        Ok(Inventory { files: files.into_iter().map(|(name, file)| (within(name), file)).collect(), prefix })
    }
}

/// Whether the file looks like a bundle that `publish` has packed. Only the first entry is read, so that a large
/// archive of another kind costs nothing.
pub fn is_packed_bundle(path: &Path) -> bool {
    let mut first = String::new();
    let _ = each_tar_entry(path, |name, _, _| {
        first = name;
        Err(io::ErrorKind::Interrupted.into())
    });
    ["base/", "build/", "contact-sheet.svg", "index.html", "junit.xml"]
        .iter()
        .any(|start| first.starts_with(&format!("proof/{start}")))
}

/// Calls `visit` with the name, size and content of each entry of a tar, which may be gzipped. Folders are left out,
/// and the content is `None` for anything else that is not a regular file.
pub(crate) fn each_tar_entry(
    path: &Path,
    mut visit: impl FnMut(String, u64, Option<&mut dyn Read>) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let stream: Box<dyn Read> =
        if is_gzip { Box::new(flate2::bufread::MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut archive = tar::Archive::new(stream);
    // Some tools read on past an end marker, so a file hidden behind one must count.
    archive.set_ignore_zeros(true);
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|_| io::Error::other("it is not a tar, or is damaged or cut short"))?;
        let name = name_of(&entry.path()?);
        let size = entry.size();
        let kind = entry.header().entry_type();
        if !kind.is_dir() && !kind.is_pax_global_extensions() {
            visit(name, size, kind.is_file().then_some(&mut entry as &mut dyn Read))?;
        }
    }
    Ok(())
}

/// Returns a path as a manifest spells it, without any `./`.
fn name_of(path: &Path) -> String {
    let path: std::path::PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    path.to_string_lossy().into_owned()
}

/// Hashes a file, and keeps what the later checks need of a manifest or a pair's summary.
fn measure(name: &str, size: u64, mut content: impl Read) -> io::Result<Measured> {
    if size > MAX_FILE {
        return Err(io::Error::other(format!("{name} is larger than {}", format_size(MAX_FILE))));
    }
    let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
    if size > MAX_RECORD || !matches!(file, MANIFEST_FILE | "summary.json") {
        let mut digesting = Digesting::new(io::sink());
        io::copy(&mut BufReader::with_capacity((size as usize + 1).min(BUFFER), content), &mut digesting)?;
        let (digest, size) = digesting.finish();
        return Ok(Measured { digest, size, content: Content::Other });
    }
    let mut bytes = Vec::with_capacity(size as usize);
    content.read_to_end(&mut bytes)?;
    let digest = Digest::of(&bytes);
    let size = bytes.len() as u64;
    let content = match file {
        MANIFEST_FILE => Content::Manifest(bytes),
        _ => match serde_json::from_slice::<PairSummary>(&bytes) {
            Ok(summary) => Content::Summary(Box::new(PairEntry::of(&summary, folder.into()))),
            Err(_) => Content::Other,
        },
    };
    Ok(Measured { digest, size, content })
}
