//! What another machine needs for its share, as blobs named by content, so that only what it lacks is sent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use proofrun_build::Built;
use proofrun_cache::{Cache, Scratch};
use proofrun_config::{Plan, RemotePlan};
use proofrun_image::Image;
use proofrun_model::{Digest, Digesting, Doing, IoFailure, Pair, RunRecord, Worker, inside};
use proofrun_source::Tree;
use proofrun_step::{OrBlocked, ProjectNames, StageError};
use proofrun_system::TarWriter;

use crate::protocol::RemoteJob;

const PROJECT: &str = "files";
const SUBJECT: &str = "subject";

/// What the earlier stages have made for the pairs.
#[derive(Clone, Copy)]
pub struct RemoteInputs<'a> {
    pub subject: Option<&'a Built>,
    /// The images by name, each with what the subject needs in it.
    pub images: &'a BTreeMap<String, OrBlocked<Image>>,
    pub commit: Option<&'a str>,
    pub names: &'a ProjectNames<'a>,
}

pub(crate) struct Payload<'a> {
    plan: &'a Plan,
    inputs: RemoteInputs<'a>,
    cache: &'a Cache,
    /// The folder that holds all of the suite and the source. Nothing above it is named to the other machine.
    top: PathBuf,
    /// The tars of the suite, the source and the subject, each with its file.
    trees: Vec<(Digest, PathBuf)>,
    _scratch: Scratch,
}

impl<'a> Payload<'a> {
    pub fn pack(
        plan: &'a Plan,
        pairs: &[&Pair],
        inputs: RemoteInputs<'a>,
        cache: &'a Cache,
    ) -> Result<Payload<'a>, StageError> {
        let scratch = cache.scratch()?;
        let source = &plan.working_tree.tree;
        let holds_all = |top: &&Path| plan.suite.trees().chain([source]).all(|tree| tree.root().starts_with(top));
        let top = plan.places.project.ancestors().find(holds_all).unwrap_or(Path::new("/"));

        let mut trees = Vec::new();
        let mut pack = |group: &[Tree], place: &dyn Fn(&Tree) -> PathBuf| {
            let file = scratch.path().join(trees.len().to_string());
            let digest = write_tar(&file, group, place).doing("pack", "the suite")?;
            trees.push((digest, file));
            Ok::<_, IoFailure>(())
        };
        let in_project = |tree: &Tree| within(top, tree.root());
        pack(&plan.suite.definitions, &in_project)?;
        pack(std::slice::from_ref(&plan.suite.fixtures), &in_project)?;
        if pairs.iter().any(|pair| pair.scenario.sees_source()) {
            pack(std::slice::from_ref(source), &in_project)?;
        }
        if let Some(subject) = inputs.subject {
            pack(&[subject.tree()?], &|_| SUBJECT.into())?;
        }
        Ok(Payload { plan, inputs, cache, top: top.into(), trees, _scratch: scratch })
    }

    /// The images that these pairs run in, by name.
    fn images(&self, pairs: &[&Pair]) -> BTreeMap<String, &'a Image> {
        let names: BTreeSet<&String> = pairs.iter().map(|pair| &pair.scenario.image).collect();
        names.into_iter().filter_map(|name| Some((name.clone(), self.inputs.images[name].as_ref().ok()?))).collect()
    }

    /// The blobs that these pairs need, each with the file that holds it.
    pub fn blobs(&self, pairs: &[&Pair]) -> Result<BTreeMap<Digest, PathBuf>, StageError> {
        let mut blobs = BTreeMap::from_iter(self.trees.clone());
        for image in self.images(pairs).values() {
            blobs.extend(image.blobs(self.cache)?.into_iter().map(|digest| (digest, self.cache.blob(digest))));
        }
        Ok(blobs)
    }

    pub fn job(&self, pairs: &[&Pair], worker: &Worker) -> RemoteJob {
        let plan = self.plan;
        let variables = pairs.iter().flat_map(|pair| pair.scenario.host_variables());
        RemoteJob {
            trees: self.trees.iter().map(|(digest, _)| *digest).collect(),
            project: within(&self.top, &plan.places.project),
            subject: self.inputs.subject.map(|_| SUBJECT.into()),
            plan: RemotePlan {
                pairs: pairs.iter().map(|pair| pair.id.clone()).collect(),
                images: self.images(pairs).into_iter().map(|(name, image)| (name, image.digest)).collect(),
                source: within(&self.top, &plan.places.source),
                commit: self.inputs.commit.map(String::from),
                names: self.inputs.names.get().clone(),
                variables: variables.map(|name| (name.clone(), plan.host_variables[name].clone())).collect(),
            },
            engine: worker.engine,
            jobs: worker.jobs,
            expect: plan.overrides.expect.clone(),
            strict: plan.overrides.strict,
            repeat: plan.overrides.repeat,
        }
    }

    /// Whether the other machine has run no pair but these, and has measured the very inputs that it was sent for them.
    pub fn was_run_as_sent(&self, pairs: &[&Pair], run: &RunRecord) -> bool {
        let images = self.images(pairs);
        let has_source = run.source.digest == Some(self.plan.working_tree.tree.digest());
        let has_inputs = run.suite.digest == self.plan.suite.record.digest
            && run.subject.as_ref().and_then(|subject| subject.digest)
                == self.inputs.subject.map(|subject| subject.digest)
            && run.images.iter().all(|(name, image)| images.get(name).is_some_and(|sent| sent.digest == image.digest))
            && (has_source || !pairs.iter().any(|pair| pair.scenario.sees_source()));
        let sent: BTreeSet<&String> = pairs.iter().map(|pair| &pair.id).collect();
        run.pairs.iter().filter(|pair| pair.path.is_some()).all(|pair| has_inputs && sent.contains(&pair.id))
    }
}

/// Writes the trees to one tar, each where `place` says, and returns its digest.
fn write_tar(file: &Path, trees: &[Tree], place: &dyn Fn(&Tree) -> PathBuf) -> io::Result<Digest> {
    let mut tar = TarWriter::new(BufWriter::new(Digesting::new(File::create(file)?)), 0, inside::EPOCH);
    for tree in trees {
        tree.write(&mut tar, &place(tree), |_| inside::EPOCH)?;
    }
    Ok(tar.finish()?.into_inner().map_err(|error| error.into_error())?.finish().0)
}

/// Where a path below `top` is in the other machine's copy.
fn within(top: &Path, path: &Path) -> PathBuf {
    Path::new(PROJECT).iter().chain(path.strip_prefix(top).unwrap_or(path)).collect()
}
