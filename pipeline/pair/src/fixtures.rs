//! Fixtures, packed once before the first pair, so that an edit during the run cannot reach a sandbox.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use proofrun_cache::Cache;
use proofrun_model::{Doing, Layout, Pair, Problem, inside};
use proofrun_sandbox::Sandbox;
use proofrun_source::Tree;
use proofrun_step::{OrBlocked, StageError, restore_folders, spool};
use proofrun_system::TarWriter;

const BUFFER: usize = 256 << 10;

/// The files that each pair starts with.
#[derive(Default)]
pub struct Fixtures {
    /// One file that holds all the tars.
    spool: Option<File>,
    /// Where each tar is in that file.
    tars: HashMap<Content, Range<u64>>,
    /// The tar that each recipe left, by fixture and image.
    made: HashMap<(String, String), OrBlocked<PathBuf>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Content {
    Fixture(String),
    Source,
}

impl Content {
    fn of(pair: &Pair) -> Option<Content> {
        match &pair.fixture {
            Some(name) => Some(Content::Fixture(name.clone())),
            None if pair.scenario.sees_source() => Some(Content::Source),
            None => None,
        }
    }
}

fn recipe_key(pair: &Pair) -> (String, String) {
    (pair.fixture.clone().unwrap_or_default(), pair.scenario.image.clone())
}

impl Fixtures {
    /// Packs what `pairs` need of the fixture folder and of the source.
    pub fn pack(
        pairs: &[&Pair],
        fixtures: &Tree,
        source: &Tree,
        layout: &Layout,
        cache: &Cache,
    ) -> Result<Fixtures, StageError> {
        let contents: HashSet<Content> = pairs.iter().filter_map(|pair| Content::of(pair)).collect();
        if contents.is_empty() {
            return Ok(Fixtures::default());
        }
        let file = spool(cache)?;
        let mut out = BufWriter::with_capacity(BUFFER, &file);
        let mut append = |tree: &Tree, place: &str| {
            let start = out.stream_position()?;
            let mut tar = TarWriter::new(&mut out, inside::UID, inside::EPOCH);
            tree.write(&mut tar, Path::new(place), |_| inside::EPOCH)?;
            io::Result::Ok(start..tar.finish()?.stream_position()?)
        };
        let mut tars = HashMap::new();
        for content in contents {
            let range = match &content {
                Content::Fixture(name) => {
                    append(&fixtures.subtree(name), layout.work).doing("pack", format!("the fixture {name}"))?
                }
                Content::Source => append(source, layout.source).doing("pack", "the source")?,
            };
            tars.insert(content, range);
        }
        drop(out);
        Ok(Fixtures { spool: Some(file), tars, made: HashMap::new() })
    }

    /// Whether the pair has a recipe that has not been tried in its image yet.
    pub fn needs_making(&self, pair: &Pair) -> bool {
        pair.recipe.is_some() && !self.made.contains_key(&recipe_key(pair))
    }

    pub fn add_made(&mut self, pair: &Pair, made: OrBlocked<PathBuf>) {
        self.made.insert(recipe_key(pair), made);
    }

    /// Fills the sandbox with the pair's fixture, and its scenario's files on top.
    pub(crate) fn put(&self, sandbox: &mut dyn Sandbox, pair: &Pair) -> Result<(), StageError> {
        self.fill(sandbox, pair).map_err(|error| match error {
            StageError::DiskFull(message) => Problem::new(format!("the pair's files do not fit ({message})"))
                .with_help("raise `disk` or `memory`")
                .into(),
            other => other,
        })
    }

    fn fill(&self, sandbox: &mut dyn Sandbox, pair: &Pair) -> Result<(), StageError> {
        if pair.recipe.is_some() {
            let made = self.made[&recipe_key(pair)].as_ref().map_err(StageError::blocked)?;
            restore_folders(made, sandbox, None)?;
        } else if let (Some(content), Some(file)) = (Content::of(pair), &self.spool) {
            let range = &self.tars[&content];
            let mut buffer = vec![0; BUFFER.min((range.end - range.start) as usize)];
            sandbox.put(&mut |out| {
                for offset in range.clone().step_by(BUFFER) {
                    let chunk = &mut buffer[..BUFFER.min((range.end - offset) as usize)];
                    file.read_exact_at(chunk, offset)?;
                    out.write_all(chunk)?;
                }
                Ok(())
            })?;
        }
        if !pair.scenario.files.is_empty() {
            let work = sandbox.layout().work;
            sandbox.put_with(&mut |tar| {
                for (path, content) in &pair.scenario.files {
                    tar.bytes(inside::join(work, path), content)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
