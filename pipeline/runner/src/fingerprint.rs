//! What a pair's result, and a whole run, depend on. `--reuse`, recipes and `--watch` are keyed by these fingerprints.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use proofrun_build::{Built, ImageFingerprint, SourceFingerprint, SubjectFingerprint};
use proofrun_config::Plan;
use proofrun_model::{Digest, Digester, Pair, Scenario};
use proofrun_source::{ImageInputs, Tree};
use proofrun_system::Stamp;

proofrun_model::fingerprints! {
    /// All that a pair's result, or what a fixture's recipe leaves, depends on.
    PairFingerprint;
    /// All the user's files that a run depends on.
    InputsFingerprint;
}

/// Stands for this very program, because another one may judge differently.
static PROGRAM: LazyLock<Digest> = LazyLock::new(|| Stamp::of(std::env::current_exe()).digest());

/// Gives the fingerprints of a run's pairs, and works out only once what they share.
pub(crate) struct PairFingerprints<'a> {
    plan: &'a Plan,
    shared: Digest,
    /// The commit that a `receipt` check is held to.
    commit: Option<&'a str>,
    source: Option<Digest>,
    fixtures: HashMap<String, Digest>,
}

impl<'a> PairFingerprints<'a> {
    pub fn new(plan: &'a Plan, subject: Option<&Built>, commit: Option<&'a str>) -> PairFingerprints<'a> {
        let mut shared = Digester::new("pair");
        shared.field(*PROGRAM).field(plan.project_digest);
        shared.field(subject.map(SubjectFingerprint::of).map_or(Digest::ZERO, Digest::from));
        PairFingerprints { plan, shared: shared.finish(), commit, source: None, fixtures: HashMap::new() }
    }

    /// The fingerprint of the pair's fixture as its sandbox gets it, after any recipe has run.
    pub fn of_fixture(&mut self, pair: &Pair, image: ImageFingerprint) -> PairFingerprint {
        let mut digester = Digester::new("fixture");
        digester.field(self.shared).field(image);
        if let Some(name) = pair.fixture.as_deref() {
            let files = || Tree::digest_of(self.plan.suite.fixtures.below(name.as_ref()));
            digester.field(name).field(*self.fixtures.entry(name.into()).or_insert_with(files));
        }
        digester.field(pair.recipe.as_ref().map_or(Digest::ZERO, |recipe| self.of_definition(recipe)));
        PairFingerprint(digester.finish())
    }

    pub fn of_pair(&mut self, pair: &Pair, image: ImageFingerprint, engine: &str) -> PairFingerprint {
        let plan = self.plan;
        let mut digester = Digester::new("result");
        digester.field(self.of_fixture(pair, image)).field(engine).field(&pair.id);
        digester.field(self.of_definition(&pair.scenario));
        digester.field(Tree::digest_of(plan.suite.snapshots.get(pair.snapshot_file())));
        if pair.scenario.sees_source() {
            digester.field(*self.source.get_or_insert_with(|| plan.working_tree.tree.digest()));
        }
        PairFingerprint(digester.finish())
    }

    fn of_definition(&self, scenario: &Scenario) -> Digest {
        let has_receipt = scenario.steps().iter().any(|step| step.receipt.is_some());
        let mut digester = Digester::new("definition");
        digester.field(&scenario.file).field(scenario.origin.digest);
        digester.field(if has_receipt { self.commit.unwrap_or_default() } else { "" });
        for named in scenario.origin.named.values() {
            digester.field(named);
        }
        digester.finish()
    }
}

impl InputsFingerprint {
    /// Returns the fingerprint, and the paths of the inputs that the plan has not frozen: those of its images, and the file of `--built`.
    pub fn of(plan: &Plan) -> (InputsFingerprint, Vec<PathBuf>) {
        let written = plan.places.never_in_images();
        let mut digester = Digester::new("inputs");
        digester.field(SourceFingerprint::of(&plan.working_tree)).field(plan.project_digest);
        digester.field(plan.suite.record.digest.unwrap_or(Digest::ZERO));
        let mut others = Vec::from_iter(plan.built.clone());
        for image in plan.images.values() {
            // The run itself says why an image's inputs cannot be read.
            let inputs =
                ImageInputs::of(image, &plan.places.project, &written).and_then(|inputs| inputs.paths(plan.root()));
            others.extend(inputs.unwrap_or_default());
        }
        // An archive may be too large to read at each look, so these go by their times. A folder's time says too much.
        let (folders, files): (Vec<&PathBuf>, Vec<&PathBuf>) =
            others.iter().partition(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()));
        for folder in folders {
            digester.field(folder.as_os_str().as_encoded_bytes());
        }
        digester.field(Stamp::of(files.into_iter().cloned()).digest());
        (InputsFingerprint(digester.finish()), others)
    }
}
