//! The evidence of pairs that passed, kept in the cache under a digest of all that they could depend on.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use proofrun_build::ImageFingerprint;
use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_config::Plan;
use proofrun_evidence::BundlePart;
use proofrun_history::{Database, DatabaseError};
use proofrun_model::{
    Artifact, Digest, Digester, EngineRecord, Event, Events, Manifest, Pair, PairEntry, PairSummary, Status,
};
use proofrun_pair::Outcome;
use proofrun_step::BundleError;
use proofrun_system::{Interrupt, in_parallel};
use rusqlite::{Connection, OptionalExtension};
use tracing::debug;

use crate::fingerprint::PairFingerprints;
use crate::stages::Inputs;

/// A pair with more evidence always runs.
const MAX_KEPT: u64 = 1 << 20;
/// How many pairs' evidence is in memory at once.
const BATCH: usize = 100;
const TABLES: &str =
    "CREATE TABLE passed (pair TEXT PRIMARY KEY, inputs TEXT NOT NULL, digest TEXT NOT NULL, files BLOB NOT NULL)";

/// One project's passed pairs. Whatever goes wrong with its file only makes pairs run.
pub(crate) struct PassedPairs<'a> {
    plan: &'a Plan,
    cache: Cache,
    interrupt: Interrupt,
    /// The fingerprint of each pair of this run whose result could be reused, by id.
    fingerprints: HashMap<String, Digest>,
}

/// A pair's evidence as it is saved.
struct Saved {
    /// Covers the files and the fingerprint, so that damage shows.
    checksum: String,
    files: Vec<u8>,
}

impl<'a> PassedPairs<'a> {
    pub fn new(plan: &'a Plan, cache: &Cache, interrupt: &Interrupt) -> PassedPairs<'a> {
        PassedPairs { plan, cache: cache.clone(), interrupt: interrupt.clone(), fingerprints: HashMap::new() }
    }

    /// Works out the fingerprint of each pair. A live pair depends on the world outside, so it gets none.
    pub fn note_inputs(&mut self, pairs: &[&Pair], inputs: &Inputs, engine: &EngineRecord) {
        let mut fingerprints = PairFingerprints::new(self.plan, inputs.subject.as_ref(), inputs.commit.as_deref());
        let engine = engine.to_string();
        for pair in pairs.iter().filter(|pair| pair.scenario.live.is_none()) {
            if let Ok(image) = &inputs.images[&pair.scenario.image] {
                let fingerprint = fingerprints.of_pair(pair, ImageFingerprint::of(image), &engine);
                self.fingerprints.insert(pair.id.clone(), fingerprint.into());
            }
        }
    }

    /// Keeps this run's result of a pair from being saved.
    pub fn exclude(&mut self, id: &str) {
        self.fingerprints.remove(id);
    }

    /// Puts the evidence of each pair that has passed on the same inputs into the bundle, and takes it out of `pairs`.
    pub fn restore(
        &self,
        pairs: &mut Vec<&Pair>,
        bundle: BundlePart,
        events: Events,
    ) -> Result<Vec<Outcome>, BundleError> {
        let mut reused = Vec::new();
        for batch in std::mem::take(pairs).chunks(BATCH) {
            let saved = self.look_up(batch).unwrap_or_default();
            let restored = in_parallel(batch, |pair| match saved.get(&pair.id) {
                Some(saved) if checksum(self.fingerprints[&pair.id], &saved.files) == saved.checksum => {
                    restore_files(pair, &saved.files, bundle, events)
                }
                _ => Ok(None),
            });
            for (pair, outcome) in batch.iter().zip(restored) {
                if let Some(outcome) = outcome? {
                    debug!("cache: `{}` is reused, because it has passed on the same inputs", pair.id);
                    reused.push(outcome);
                } else {
                    debug!("cache: `{}` runs, because no pass on these inputs is saved", pair.id);
                    pairs.push(pair);
                }
            }
        }
        Ok(reused)
    }

    /// What is saved for these pairs with their present fingerprints, by id.
    fn look_up(&self, pairs: &[&Pair]) -> Result<HashMap<String, Saved>, DatabaseError> {
        self.transact(|connection| {
            let mut query = connection.prepare("SELECT digest, files FROM passed WHERE pair = ? AND inputs = ?")?;
            let mut found = HashMap::new();
            for pair in pairs {
                let wanted = (&pair.id, self.fingerprints.get(&pair.id).map(Digest::hex));
                let saved = query.query_row(wanted, |row| Ok(Saved { checksum: row.get(0)?, files: row.get(1)? }));
                if let Some(saved) = saved.optional()? {
                    found.insert(pair.id.clone(), saved);
                }
            }
            Ok(found)
        })
    }

    /// Saves the passed pairs of a sealed bundle. A pair that failed is forgotten, so that an earlier pass cannot stand for it.
    pub fn save(mut self, manifest: &Manifest) -> Result<(), DatabaseError> {
        // A failure must be forgotten even after an interrupt.
        self.interrupt = Interrupt::default();
        self.transact(|connection| {
            let mut is_saved = connection.prepare("SELECT 1 FROM passed WHERE pair = ? AND inputs = ?")?;
            let mut save = connection.prepare("INSERT OR REPLACE INTO passed VALUES (?, ?, ?, ?)")?;
            let mut forget = connection.prepare("DELETE FROM passed WHERE pair = ?")?;
            for pair in manifest.run.pairs.iter().filter(|pair| !pair.reused) {
                if pair.status == Status::Fail {
                    forget.execute([&pair.id])?;
                }
                let (Status::Pass, Some(inputs), Some(folder)) =
                    (pair.status, self.fingerprints.get(&pair.id), &pair.path)
                else {
                    continue;
                };
                // Under --reuse, whatever was saved for a pair that ran was of no use.
                if (self.plan.overrides.reuse || !is_saved.exists((&pair.id, inputs.hex()))?)
                    && let Some(files) = packed(&self.plan.places.out, &manifest.artifacts, folder)
                {
                    save.execute((&pair.id, inputs.hex(), checksum(*inputs, &files), &files))?;
                }
            }
            Ok(())
        })
    }

    fn transact<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, DatabaseError> {
        let key = Key::new(EntryKind::Results, Digest::of(self.plan.places.project.as_os_str().as_encoded_bytes()));
        let file = self.cache.path(&key).with_extension("sqlite");
        if !file.exists() {
            // Locking an entry makes its folder.
            drop(self.cache.lock(&key)?);
        }
        let database = Database { file: &file, tables: TABLES, is_durable: false, interrupt: &self.interrupt };
        database.transact(&|damaged| _ = fs::remove_file(damaged), work)
    }
}

fn checksum(inputs: Digest, files: &[u8]) -> String {
    Digester::new("kept").field(inputs).field(files).finish().hex()
}

/// Packs a pair's folder: each name and each content, after its length. It returns `None` where that is too much, or another run has replaced the bundle.
fn packed(bundle: &Path, sorted: &[Artifact], folder: &str) -> Option<Vec<u8>> {
    let prefix = format!("{folder}/");
    let rest = &sorted[sorted.partition_point(|file| file.path < prefix)..];
    let files = &rest[..rest.partition_point(|file| file.path.starts_with(&prefix))];
    if files.iter().map(|file| file.size).sum::<u64>() > MAX_KEPT {
        return None;
    }
    let mut packed = Vec::new();
    for file in files {
        let content =
            std::fs::read(bundle.join(&file.path)).ok().filter(|content| Digest::of(content).hex() == file.sha256)?;
        for field in [&file.path.as_bytes()[prefix.len()..], &content] {
            packed.extend((field.len() as u32).to_le_bytes().iter().chain(field));
        }
    }
    Some(packed)
}

/// Writes a packed folder into the bundle, and reports the pair. It returns `None` if today's gate would change a file.
fn restore_files(
    pair: &Pair,
    mut packed: &[u8],
    bundle: BundlePart,
    events: Events,
) -> Result<Option<Outcome>, BundleError> {
    let mut field = || {
        let (length, rest) = packed.split_first_chunk()?;
        let field;
        (field, packed) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(field)
    };
    let files: Vec<(&str, &[u8])> = std::iter::from_fn(|| Some((str::from_utf8(field()?).ok()?, field()?))).collect();
    let summary = files.iter().find(|(name, _)| *name == "summary.json");
    let Some(summary) = summary.and_then(|(_, bytes)| serde_json::from_slice::<PairSummary>(bytes).ok()) else {
        return Ok(None);
    };
    let writer = bundle.writer(&format!("pairs/{}", pair.folder()));
    if !writer.restore(&files)? {
        return Ok(None);
    }
    let entry = PairEntry { reused: true, ..PairEntry::of(&summary, writer.folder().into()) };
    events.emit(&Event::Pair { entry: &entry, summary: Some(&summary) });
    Ok(Some(Outcome::of(entry)))
}
