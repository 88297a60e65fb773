//! What each thing that proofrun keeps or hands on depends on. Every shortcut is keyed by one of these fingerprints,
//! so no two shortcuts can disagree on whether an input has changed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use proofrun_config::{Plan, Source};
use proofrun_image::Image;
use proofrun_model::{Command, Digest, Digester, Limits, Pair, Scenario, Subject};
use proofrun_source::{ImageInputs, Tree};
use proofrun_system::Stamp;
use serde::{Deserialize, Serialize};

use crate::build::Built;

macro_rules! fingerprints {
    ($($(#[$comment:meta])* $name:ident;)*) => {$(
        $(#[$comment])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $name(Digest);

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }

        impl From<$name> for Digest {
            fn from(fingerprint: $name) -> Digest {
                fingerprint.0
            }
        }
    )*};
}

fingerprints! {
    /// All that a build finds at `/src`: each path, mode, content and link target, the commit, and where it starts.
    SourceFingerprint;
    /// An image's layers and settings.
    ImageFingerprint;
    /// A subject's files, modes, links and empty folders, and what it needs of the Nix store.
    SubjectFingerprint;
    /// How a subject is built, whatever the source: the commands, their variables and caps, and the image.
    MethodFingerprint;
    /// All that a fresh build depends on.
    BuildFingerprint;
    /// All that a pair's result, or what a fixture's recipe leaves, depends on.
    PairFingerprint;
    /// All the user's files that a run depends on.
    InputsFingerprint;
}

/// This very program. Another one may judge differently.
static PROGRAM: LazyLock<Digest> = LazyLock::new(|| Stamp::of(std::env::current_exe()).digest());

impl SourceFingerprint {
    pub(crate) fn of(Source { tree, commit, start, .. }: &Source) -> SourceFingerprint {
        let mut digester = Digester::new("source");
        digester.field(tree.digest()).field(commit.as_deref().unwrap_or_default());
        SourceFingerprint(digester.field(start.as_os_str().as_encoded_bytes()).finish())
    }
}

impl ImageFingerprint {
    pub(crate) fn of(image: &Image) -> ImageFingerprint {
        ImageFingerprint(image.digest)
    }
}

impl SubjectFingerprint {
    pub(crate) fn of(subject: &Built) -> SubjectFingerprint {
        SubjectFingerprint(Digester::new("subject").field(subject.digest).field(subject.closure_digest()).finish())
    }
}

impl MethodFingerprint {
    pub(crate) fn of_fetch(subject: &Subject, image: ImageFingerprint, source: &Source) -> MethodFingerprint {
        let Limits { memory, cpus, pids, disk, output, timeout } = subject.limits;
        let mut digester = Digester::new("fetch method");
        digester.field(env!("CARGO_PKG_VERSION")).field(image).field(source.start.as_os_str().as_encoded_bytes());
        digester.field(words_of(subject.fetch.as_ref())).field([u8::from(subject.userns)]);
        for cap in [memory, cpus.map_or(0, f64::to_bits), pids.into(), disk, output, timeout.as_millis() as u64] {
            digester.field(cap.to_le_bytes());
        }
        for (name, value) in &subject.env {
            digester.field(name).field(value);
        }
        MethodFingerprint(digester.finish())
    }

    pub(crate) fn of_build(subject: &Subject, image: ImageFingerprint, source: &Source) -> MethodFingerprint {
        let mut digester = Digester::new("build method");
        digester.field(MethodFingerprint::of_fetch(subject, image, source)).field(words_of(Some(&subject.build)));
        digester.field(subject.cache.join("\0")).field([u8::from(subject.stands_in_for.is_some())]);
        MethodFingerprint(digester.finish())
    }
}

fn words_of(command: Option<&Command>) -> String {
    command.map(|command| command.words().join("\0")).unwrap_or_default()
}

impl BuildFingerprint {
    pub(crate) fn of(subject: &Subject, image: ImageFingerprint, source: &Source) -> BuildFingerprint {
        let method = MethodFingerprint::of_build(subject, image, source);
        BuildFingerprint(Digester::new("build").field(method).field(SourceFingerprint::of(source)).finish())
    }
}

/// Gives the fingerprints of a run's pairs, and works out only once what they share.
pub(crate) struct PairFingerprints<'a> {
    plan: &'a Plan,
    shared: Digest,
    /// The commit that a `receipt` check is held to.
    commit: Option<&'a str>,
    source: Option<Digest>,
    fixtures: HashMap<&'a str, Digest>,
}

impl<'a> PairFingerprints<'a> {
    pub fn new(plan: &'a Plan, subject: Option<&Built>, commit: Option<&'a str>) -> PairFingerprints<'a> {
        let mut shared = Digester::new("pair");
        shared.field(*PROGRAM).field(plan.project_digest);
        shared.field(subject.map(SubjectFingerprint::of).map_or(Digest::ZERO, Digest::from));
        PairFingerprints { plan, shared: shared.finish(), commit, source: None, fixtures: HashMap::new() }
    }

    /// Of the pair's fixture as its sandbox gets it, after any recipe has run.
    pub fn of_fixture(&mut self, pair: &'a Pair, image: ImageFingerprint) -> PairFingerprint {
        let mut digester = Digester::new("fixture");
        digester.field(self.shared).field(image);
        if let Some(name) = pair.fixture.as_deref() {
            let files = || Tree::digest_of(self.plan.fixtures.below(name.as_ref()));
            digester.field(name).field(*self.fixtures.entry(name).or_insert_with(files));
        }
        digester.field(pair.recipe.as_ref().map_or(Digest::ZERO, |recipe| self.of_definition(recipe)));
        PairFingerprint(digester.finish())
    }

    pub fn of_pair(&mut self, pair: &'a Pair, image: ImageFingerprint, engine: &str) -> PairFingerprint {
        let plan = self.plan;
        let mut digester = Digester::new("result");
        digester.field(self.of_fixture(pair, image)).field(engine).field(&pair.id);
        digester.field(self.of_definition(&pair.scenario));
        digester.field(Tree::digest_of(plan.snapshots.get(pair.snapshot_file())));
        // A cram file sees the whole source.
        if pair.scenario.cram.is_some() {
            digester.field(*self.source.get_or_insert_with(|| plan.working_tree.tree.digest()));
        }
        PairFingerprint(digester.finish())
    }

    fn of_definition(&self, scenario: &Scenario) -> Digest {
        let has_receipt = scenario.steps.iter().any(|step| step.receipt.is_some());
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
    /// Also gives the inputs that the plan has not frozen: those of its images, and the file of `--built`.
    pub fn of(plan: &Plan) -> (InputsFingerprint, Vec<PathBuf>) {
        let written = plan.places.never_in_images();
        let mut digester = Digester::new("inputs");
        digester.field(SourceFingerprint::of(&plan.working_tree)).field(plan.project_digest);
        digester.field(plan.suite.digest.unwrap_or(Digest::ZERO));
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
