//! Fixtures, packed once before the first pair, so that an edit during the run cannot reach a sandbox.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use proofrun_model::{Doing, Pair, Problem, inside};
use proofrun_sandbox::Sandbox;
use proofrun_system::TarWriter;

use crate::{Context, Halt, stash};

const BUFFER: usize = 256 << 10;

pub(crate) struct Fixtures {
    spool: Option<File>,
    /// By fixture. `None` is the source, for cram files.
    tars: HashMap<Option<String>, Range<u64>>,
    /// By fixture and image, the tar that a recipe left, or why there is none.
    made: Mutex<HashMap<(Option<String>, String), Made>>,
}

type Made = Result<PathBuf, String>;

fn has_tree(pair: &Pair) -> bool {
    pair.fixture.is_some() || pair.scenario.cram.is_some()
}

impl Fixtures {
    pub fn freeze(context: &Context) -> Result<Fixtures, Halt> {
        let plan = context.plan;
        let names: BTreeSet<&Option<String>> =
            plan.selected().filter(|pair| has_tree(pair)).map(|pair| &pair.fixture).collect();
        let mut tars = HashMap::new();
        if names.is_empty() {
            return Ok(Fixtures { spool: None, tars, made: Mutex::default() });
        }
        let spool = crate::captured::spool(&context.cache)?;
        let mut out = BufWriter::with_capacity(BUFFER, &spool);
        for name in names {
            let mut pack = || {
                let start = out.stream_position()?;
                let mut tar = TarWriter::new(&mut out, inside::UID, inside::EPOCH);
                match name {
                    Some(name) => {
                        plan.fixtures.subtree(name).write(&mut tar, Path::new(inside::WORK), |_| inside::EPOCH)?
                    }
                    None => plan.working_tree.tree.write(&mut tar, Path::new(inside::SOURCE), |_| inside::EPOCH)?,
                }
                io::Result::Ok(start..tar.finish()?.stream_position()?)
            };
            tars.insert(
                name.clone(),
                pack()
                    .doing("pack", name.as_deref().map_or("the source".into(), |name| format!("the fixture {name}")))?,
            );
        }
        drop(out);
        Ok(Fixtures { spool: Some(spool), tars, made: Mutex::default() })
    }

    pub fn made(&self, pair: &Pair) -> Option<Made> {
        self.made
            .lock()
            .expect("reading does not panic")
            .get(&(pair.fixture.clone(), pair.scenario.image.clone()))
            .cloned()
    }

    pub fn keep_made(&self, pair: &Pair, made: Made) {
        self.made
            .lock()
            .expect("inserting does not panic")
            .insert((pair.fixture.clone(), pair.scenario.image.clone()), made);
    }

    /// Fills `/work` with the pair's fixture, and its scenario's files on top.
    pub fn put(&self, sandbox: &mut dyn Sandbox, pair: &Pair) -> Result<(), Halt> {
        self.fill(sandbox, pair).map_err(|halt| match halt {
            Halt::DiskFull(message) => Halt::Blocked(
                Problem::new(format!("the pair's files do not fit ({message})")).with_help("raise `disk` or `memory`"),
            ),
            other => other,
        })
    }

    fn fill(&self, sandbox: &mut dyn Sandbox, pair: &Pair) -> Result<(), Halt> {
        if let Some(made) = pair.recipe.as_ref().and_then(|_| self.made(pair)) {
            stash::put_back(&made.map_err(|message| Halt::Blocked(Problem::new(message)))?, sandbox, None)?;
        } else if let Some((spool, range)) =
            self.spool.as_ref().zip(self.tars.get(&pair.fixture).filter(|_| has_tree(pair)))
        {
            let mut buffer = vec![0; BUFFER.min((range.end - range.start) as usize)];
            sandbox.put(&mut |out| {
                range.clone().step_by(BUFFER).try_for_each(|offset| {
                    let chunk = &mut buffer[..BUFFER.min((range.end - offset) as usize)];
                    spool.read_exact_at(chunk, offset).and_then(|()| out.write_all(chunk))
                })
            })?;
        }
        if !pair.scenario.files.is_empty() {
            sandbox.put_with(&mut |tar| {
                pair.scenario
                    .files
                    .iter()
                    .try_for_each(|(path, content)| tar.bytes(inside::join(inside::WORK, path), content))
            })?;
        }
        Ok(())
    }
}
