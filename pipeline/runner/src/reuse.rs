//! The evidence of pairs that passed, kept in the cache under a digest of all that they could depend on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use proofrun_cache::{Cache, EntryKind, Key};
use proofrun_config::Plan;
use proofrun_evidence::BundleWriter;
use proofrun_model::{Artifact, Digest, Digester, EngineRecord, Event, Manifest, Pair, PairEntry, PairSummary, Status};
use proofrun_system::in_parallel;
use rusqlite::{Connection, OptionalExtension};

use crate::Result;
use crate::context::Context;
use crate::database::Database;
use crate::fingerprint::{ImageFingerprint, PairFingerprints};
use crate::pair::Outcome;
use crate::stages::Inputs;

/// A pair with more evidence always runs.
const MAX_KEPT: u64 = 1 << 20;
/// Pairs whose evidence is in memory at once.
const BATCH: usize = 100;
const TABLES: &str =
    "CREATE TABLE passed (pair TEXT PRIMARY KEY, inputs TEXT NOT NULL, digest TEXT NOT NULL, files BLOB NOT NULL)";

/// By id, the fingerprint of each pair that ran here and could be reused.
#[derive(Default)]
pub(crate) struct Reusable(Mutex<HashMap<String, Digest>>);

/// Whatever goes wrong with the file only makes pairs run.
fn transact<T>(plan: &Plan, cache: &Cache, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, String> {
    let key = Key::new(EntryKind::Results, Digest::of(plan.places.project.as_os_str().as_encoded_bytes()));
    // This makes its folder.
    drop(cache.lock(&key).map_err(|failure| failure.to_string())?);
    let file = cache.path(&key).with_extension("sqlite");
    Database { file: &file, tables: TABLES, is_durable: false }.transact(&|aside| _ = std::fs::remove_file(aside), work)
}

impl Reusable {
    /// Gives the outcomes of the pairs that are reused, and the pairs that must run.
    pub fn take<'p>(
        &self,
        context: &Context,
        engine: &EngineRecord,
        pairs: &[&'p Pair],
        inputs: &Inputs,
    ) -> Result<(Vec<Outcome>, Vec<&'p Pair>)> {
        let asked = &context.plan.overrides;
        if context.is_base() || !context.plan.is_remembered() || asked.update || asked.expect.is_some() {
            return Ok((Vec::new(), pairs.into()));
        }
        let mut digests = self.0.lock().expect("hashing does not panic");
        *digests = fingerprints_of(context, engine, pairs, inputs);
        if !asked.reuse {
            return Ok((Vec::new(), pairs.into()));
        }
        let (digests, mut reused, mut left) = (&*digests, Vec::new(), Vec::new());
        for batch in pairs.chunks(BATCH) {
            let look_up = |connection: &Connection| {
                let mut query = connection.prepare("SELECT digest, files FROM passed WHERE pair = ? AND inputs = ?")?;
                let kept = |pair: &&'p Pair| {
                    let wanted = (&pair.id, digests.get(&pair.id).map(Digest::hex));
                    Ok((
                        *pair,
                        query
                            .query_row(wanted, |row| Ok((row.get::<_, String>(0)?, row.get::<_, Vec<u8>>(1)?)))
                            .optional()?,
                    ))
                };
                batch.iter().map(kept).collect::<rusqlite::Result<Vec<_>>>()
            };
            let found = transact(context.plan, &context.cache, look_up)
                .unwrap_or_else(|_| batch.iter().map(|pair| (*pair, None)).collect());
            let restore_one = |(pair, kept): &(&Pair, Option<(String, Vec<u8>)>)| {
                let whole = kept.as_ref().filter(|(digest, files)| sealed(digests[&pair.id], files) == *digest);
                whole.map_or(Ok(None), |(_, files)| restore(context, pair, files))
            };
            for (pair, restored) in batch.iter().zip(in_parallel(&found, restore_one)) {
                match restored? {
                    Some(outcome) => reused.push(outcome),
                    None => left.push(*pair),
                }
            }
        }
        Ok((reused, left))
    }

    /// For a pair whose result rests on more than its fingerprint covers.
    pub fn exclude(&self, id: &str) {
        self.0.lock().expect("hashing does not panic").remove(id);
    }

    /// After the seal. A pair that failed is forgotten, so that an earlier pass cannot stand for it.
    pub fn keep(&self, plan: &Plan, cache: &Cache, manifest: &Manifest) -> Result<(), String> {
        let (digests, run) = (self.0.lock().expect("hashing does not panic"), &manifest.run);
        transact(plan, cache, |connection| {
            let mut is_kept = connection.prepare("SELECT 1 FROM passed WHERE pair = ? AND inputs = ?")?;
            let mut keep = connection.prepare("INSERT OR REPLACE INTO passed VALUES (?, ?, ?, ?)")?;
            let mut forget = connection.prepare("DELETE FROM passed WHERE pair = ?")?;
            for pair in run.pairs.iter().filter(|pair| !pair.reused) {
                match (pair.status, digests.get(&pair.id).zip(pair.path.as_ref())) {
                    (Status::Fail, _) => _ = forget.execute([&pair.id])?,
                    // Under --reuse, what was kept for a pair that ran was of no use.
                    (Status::Pass, Some((inputs, folder)))
                        if run.overrides.reuse || !is_kept.exists((&pair.id, inputs.hex()))? =>
                    {
                        if let Some(files) = packed(&plan.places.out, &manifest.artifacts, folder) {
                            keep.execute((&pair.id, inputs.hex(), sealed(*inputs, &files), &files))?;
                        }
                    }
                    _ => {}
                }
            }
            Ok(())
        })
    }
}

/// A live pair depends on the world outside, so it has none.
fn fingerprints_of(
    context: &Context,
    engine: &EngineRecord,
    pairs: &[&Pair],
    inputs: &Inputs,
) -> HashMap<String, Digest> {
    let mut fingerprints = PairFingerprints::new(context.plan, inputs.subject.as_ref(), inputs.commit.as_deref());
    let (engine, mut by_id) = (engine.to_string(), HashMap::new());
    for pair in pairs.iter().filter(|pair| pair.scenario.live.is_none()) {
        if let Ok(image) = &inputs.images[&pair.scenario.image] {
            by_id.insert(pair.id.clone(), fingerprints.of_pair(pair, ImageFingerprint::of(image), &engine).into());
        }
    }
    by_id
}

fn sealed(inputs: Digest, files: &[u8]) -> String {
    Digester::new("kept").field(inputs).field(files).finish().hex()
}

/// Each name and content, after its length. `None` where it is too much, or another run has replaced the bundle.
fn packed(bundle: &Path, sorted: &[Artifact], folder: &str) -> Option<Vec<u8>> {
    let prefix = format!("{folder}/");
    let rest = &sorted[sorted.partition_point(|file| file.path < prefix)..];
    let files = &rest[..rest.partition_point(|file| file.path.starts_with(&prefix))];
    (files.iter().map(|file| file.size).sum::<u64>() <= MAX_KEPT).then_some(())?;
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

fn restore(context: &Context, pair: &Pair, mut packed: &[u8]) -> Result<Option<Outcome>> {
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
    let writer = BundleWriter::new(context.staging, context.gate, format!("pairs/{}", pair.folder()));
    Ok(writer.restore(&files)?.then(|| {
        let entry = PairEntry { reused: true, ..PairEntry::of(&summary, writer.folder().into()) };
        (context.emit)(&Event::Pair { entry: &entry, summary: Some(&summary) });
        Outcome::of(entry)
    }))
}
