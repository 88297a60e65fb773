//! What another machine needs for its share, as blobs named by content, so that only what it lacks is sent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use proofrun_cache::Scratch;
use proofrun_config::RemotePlan;
use proofrun_model::{Digest, Digesting, Doing, Overrides, Pair, Worker, inside};
use proofrun_source::Tree;
use proofrun_system::TarWriter;

use super::protocol::Order;
use crate::stages::Inputs;
use crate::{Context, Halt};

const PROJECT: &str = "files";
const SUBJECT: &str = "subject";

pub(super) struct Kit<'a> {
    context: &'a Context<'a>,
    inputs: &'a Inputs,
    /// The folder that holds all of the suite and the source. Nothing above it is named to the other machine.
    top: PathBuf,
    trees: Vec<(Digest, PathBuf)>,
    _scratch: Scratch,
}

impl<'a> Kit<'a> {
    pub fn new(context: &'a Context<'a>, pairs: &[&Pair], inputs: &'a Inputs) -> Result<Kit<'a>, Halt> {
        let (plan, scratch) = (context.plan, context.cache.scratch()?);
        let source = [plan.working_tree.tree.clone()];
        let roots = || plan.suite_trees.iter().chain([&plan.fixtures]).chain(&source).map(Tree::root);
        let top = plan
            .places
            .project
            .ancestors()
            .find(|top| roots().all(|root| root.starts_with(top)))
            .unwrap_or(Path::new("/"));

        let mut trees = Vec::new();
        let mut pack = |group: &[Tree], place: &dyn Fn(&Tree) -> PathBuf| {
            let file = scratch.path().join(trees.len().to_string());
            let write = || {
                let mut tar = TarWriter::new(BufWriter::new(Digesting::new(File::create(&file)?)), 0, inside::EPOCH);
                group.iter().try_for_each(|tree| tree.write(&mut tar, &place(tree), |_| inside::EPOCH))?;
                io::Result::Ok(tar.finish()?.into_inner().map_err(|error| error.into_error())?.finish().0)
            };
            write().doing("pack", "the suite").map(|digest| trees.push((digest, file)))
        };
        let in_project = |tree: &Tree| within(top, tree.root());
        pack(&plan.suite_trees, &in_project)?;
        pack(std::slice::from_ref(&plan.fixtures), &in_project)?;
        if pairs.iter().any(|pair| pair.scenario.cram.is_some()) {
            pack(&source, &in_project)?;
        }
        if let Some(subject) = &inputs.subject {
            pack(&[subject.tree()?], &|_| SUBJECT.into())?;
        }
        Ok(Kit { context, inputs, top: top.into(), trees, _scratch: scratch })
    }

    fn images(&self, pairs: &[&Pair]) -> impl Iterator<Item = (&'a String, &'a proofrun_image::Image)> {
        let names: BTreeSet<&String> = pairs.iter().map(|pair| &pair.scenario.image).collect();
        self.inputs
            .images
            .iter()
            .filter(move |(name, _)| names.contains(name))
            .filter_map(|(name, image)| Some((name, image.as_ref().ok()?)))
    }

    /// Each with the file that holds it.
    pub fn blobs(&self, pairs: &[&Pair]) -> Result<BTreeMap<Digest, PathBuf>, Halt> {
        let (cache, mut blobs) = (&self.context.cache, BTreeMap::from_iter(self.trees.clone()));
        for (_, image) in self.images(pairs) {
            blobs.extend(image.blobs(cache)?.into_iter().map(|digest| (digest, cache.blob(digest))));
        }
        Ok(blobs)
    }

    pub fn order(&self, pairs: &[&Pair], worker: &Worker) -> Order {
        let plan = self.context.plan;
        let names = pairs.iter().flat_map(|pair| pair.scenario.host_variables());
        Order {
            trees: self.trees.iter().map(|(digest, _)| *digest).collect(),
            project: within(&self.top, &plan.places.project),
            subject: self.inputs.subject.as_ref().map(|_| SUBJECT.into()),
            handover: RemotePlan {
                pairs: pairs.iter().map(|pair| pair.id.clone()).collect(),
                images: self.images(pairs).map(|(name, image)| (name.clone(), image.digest)).collect(),
                source: within(&self.top, &plan.places.source),
                commit: self.inputs.commit.clone(),
                names: self.context.names.get(plan).clone(),
                variables: names.map(|name| (name.clone(), plan.host_variables[name].clone())).collect(),
            },
            overrides: Overrides {
                engine: worker.engine,
                jobs: worker.jobs,
                expect: plan.overrides.expect.clone(),
                strict: plan.overrides.strict,
                repeat: plan.overrides.repeat,
                ..Overrides::default()
            },
        }
    }

    pub fn subject(&self) -> Option<Digest> {
        self.inputs.subject.as_ref().map(|subject| subject.digest)
    }
}

fn within(top: &Path, path: &Path) -> PathBuf {
    Path::new(PROJECT).iter().chain(path.strip_prefix(top).unwrap_or(path)).collect()
}
