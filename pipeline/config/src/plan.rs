//! The plan: everything that a run needs to know, read once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proofrun_model::Problem;
use proofrun_model::text::counted;
use proofrun_model::{
    Digest, Digester, Environment, ImageSource, InputRecord, LeftOut, NotRequired, Overrides, Pair, PullRequest,
    Subject, SuiteEdits,
};
use proofrun_scan::Policy;
use proofrun_source::{Frozen, Tree, is_stray};

use crate::document::suggest;
use crate::edits::Edits;
use crate::shared;
use crate::{
    Error, Expectation, Lock, Machines, Origin, PROJECT_FILE, Places, Requirements, Result, Setup, Source, github,
    omissions, selection, suite,
};

/// What the command line asked for.
#[derive(Clone, Default)]
pub struct Request {
    /// Where the search for `proofrun.toml` starts. Default: the current folder.
    pub start: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub candidate: Option<PathBuf>,
    pub save_subject: Option<PathBuf>,
    /// What `proofrun build` wrote.
    pub built: Option<PathBuf>,
    /// Build, write the subject to this file, and run no pair.
    pub build_to: Option<PathBuf>,
    /// Open a shell in the one selected pair, before the step with this name or number.
    pub shell: Option<String>,
    pub handover: Option<RemotePlan>,
    pub overrides: Overrides,
}

/// What another proofrun has settled for this one, which runs a share of its plan on a copy of the suite.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct RemotePlan {
    pub pairs: BTreeSet<String>,
    /// They are in the cache.
    pub images: BTreeMap<String, Digest>,
    pub source: PathBuf,
    pub commit: Option<String>,
    pub variables: Environment,
    /// The private addresses and home paths in the source, which is not sent.
    pub names: BTreeSet<String>,
}

pub struct Plan {
    pub places: Places,
    /// As declared. `overrides` may name others to run instead.
    pub images: BTreeMap<String, ImageSource>,
    pub lock: Lock,
    /// As this run builds it: quickly, or fresh.
    pub subject: Option<Subject>,
    pub has_quick_table: bool,
    /// Of the bytes of `proofrun.toml`, also where that is a link.
    pub project_digest: Digest,
    pub origin: Origin,
    pub built: Option<PathBuf>,
    pub build_to: Option<PathBuf>,
    pub handover: Option<RemotePlan>,
    /// The number of the step before which a shell is opened.
    pub shell: Option<usize>,
    pub machines: Machines,
    /// Those that the selected pairs name, and the host has.
    pub host_variables: Environment,
    /// Each file and folder of the suite but the fixtures. The project file is the first.
    pub suite_trees: Vec<Tree>,
    /// A new folder for a copy of the subject.
    pub save_subject: Option<PathBuf>,
    /// What `compare` runs first.
    pub base: Option<Origin>,
    pub pull_request: Option<PullRequest>,
    pub not_required: Option<NotRequired>,
    /// What the change did to the suite, under `compare` or `--changed-since`.
    pub suite_edits: Option<SuiteEdits>,
    /// Under `compare`, the ids of the pairs that expect something else than they did on the base.
    pub edited_pairs: BTreeSet<String>,
    /// Every pair of the suite, in order of id.
    pub pairs: Vec<Pair>,
    /// Its `changed` also holds the suite's changes.
    pub working_tree: Source,
    pub suite: InputRecord,
    pub fixtures: Tree,
    pub snapshots: Tree,
    pub requirements: Requirements,
    pub policy: Policy,
    pub overrides: Overrides,
    pub expectation: Option<Expectation>,
    /// What the user should know, though nothing is wrong.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(
        Request { start, out, candidate, save_subject, built, build_to, shell, handover, mut overrides }: Request,
    ) -> Result<Plan> {
        let Setup { mut places, lock, project, document, repository } =
            Setup::read_copy(start.as_deref(), out, handover.is_some())?;
        handover.iter().for_each(|handover| places.source.clone_from(&handover.source));
        if build_to.is_some() {
            places.write_beside_proof("build");
        }
        for (flag, place) in [("--save-subject", &save_subject), ("--to", &build_to)] {
            place.iter().try_for_each(|place| places.refuse_clash_with_bundle(flag, place))?;
        }
        places.handed = built.as_deref().or(build_to.as_deref()).map(crate::resolve).transpose()?;
        let is_fresh = overrides.is_fresh() || built.is_some();
        let subject =
            if is_fresh { project.subject.clone() } else { project.quick_subject.clone().or(project.subject.clone()) };
        let (file, lock_file) = (places.project_file(), places.lock_file());
        let suite_places = [&*file, &lock_file, &places.scenarios, &places.fixtures, &places.snapshots];
        let shared_places = shared::FOLDERS.map(|folder| places.project.join(folder));
        let test_places = [&suite_places[..], &[&shared_places[0], &shared_places[1]]].concat();
        let all_places = [&[&*places.source], &test_places[..]].concat();
        let frozen = Frozen::with_suite(repository, &all_places, &test_places, &places.written())?;
        omissions::refuse_absent(&frozen, &places, &test_places)?;

        let suite_trees = suite_places.map(|place| frozen.tree(place));
        match suite_trees[0].entries().first() {
            None => {
                return Err(document
                    .whole_error("a .gitignore beside it ignores it, so a clone would lack it; change that rule"));
            }
            Some(entry) if !document.is_the_file(entry) => return Err(proofrun_source::Error::Changed(file).into()),
            Some(_) => {}
        }
        if frozen.left_out.contains(&lock_file) {
            return Err(document.whole_error(
                "git ignores its proofrun.lock, so a clone would have no pins; `git add --force` that file",
            ));
        }
        omissions::refuse_ignored_scenarios(&frozen, &places)?;
        let mut digest = Digester::new("proofrun suite 1");
        suite_trees.iter().for_each(|tree| _ = digest.field(tree.digest()));

        let [project_file, pins, scenarios, fixtures, snapshots] = suite_trees;

        let mut pairs = suite::pairs(&project, &places, &scenarios, &fixtures, &frozen)?;
        pairs = project.machines.multiply(pairs, &project, overrides.update);
        suite::refuse_shared_folders(&pairs)?;
        let shared = suite::named_files(&pairs);
        let suite_trees = [project_file, pins, scenarios, snapshots.clone()]
            .into_iter()
            .chain(shared.keys().map(|file| frozen.tree(file)))
            .collect();
        shared.values().for_each(|file| _ = digest.field(*file));
        let inputs: Vec<&Path> = suite_places.into_iter().chain(shared.keys().map(PathBuf::as_path)).collect();
        // A cram file sees the whole working tree, also where the subject comes from a commit.
        let is_of_a_commit = overrides.rev.is_some() || overrides.from.is_some();
        let sees_source = is_of_a_commit && pairs.iter().any(|pair| pair.scenario.cram.is_some());
        let dirty = frozen
            .commit
            .as_ref()
            .map(|_| !frozen.differing(if sees_source { &all_places } else { &inputs }).is_empty());
        let suite = InputRecord { commit: frozen.commit.clone(), dirty, digest: Some(digest.finish()) };
        let host_variables = match &handover {
            Some(handover) => {
                for pair in &mut pairs {
                    pair.select_if(handover.pairs.contains(&pair.id), LeftOut::OtherShard);
                    pair.host = None;
                }
                handover.variables.clone()
            }
            None => {
                selection::select(&mut pairs, &overrides)?;
                project.machines.assign(&mut pairs, &overrides)?;
                let names =
                    pairs.iter().filter(|pair| pair.is_selected()).flat_map(|pair| pair.scenario.host_variables());
                names
                    .filter_map(|name| {
                        Some((name.clone(), std::env::var(name).ok().filter(|value| !value.is_empty())?))
                    })
                    .collect()
            }
        };
        let expectation = overrides.expect.as_deref().map(|text| Expectation::new(text, &pairs)).transpose()?;

        let shell = shell.map(|step| selection::step_of_only_pair(&mut pairs, &overrides, &step)).transpose()?;

        let working_tree = Source {
            tree: frozen.tree(&places.source),
            repository: frozen.repository.clone(),
            commit: frozen.commit.clone(),
            changed: frozen.differing(&all_places),
            absent_submodules: frozen.absent(&[&places.source]),
            start: places.project.strip_prefix(&places.source).unwrap_or(Path::new("")).into(),
        };
        let origin = Origin::new(&mut overrides, candidate.as_deref(), &working_tree, project.subject.is_some())?;
        if project.subject.is_none()
            && (overrides.reproducible || [&save_subject, &built, &build_to].iter().any(|path| path.is_some()))
        {
            return Err(document.whole_error("there is no [subject] to build, save or take from elsewhere"));
        }
        if let Some(folder) = save_subject
            .as_ref()
            .filter(|folder| folder.exists() && !folder.read_dir().is_ok_and(|mut all| all.next().is_none()))
        {
            return Err(Error::Invalid(
                Problem::new(format!("--save-subject: {} is not empty", folder.display()))
                    .with_help("name a new folder"),
            ));
        }
        let base = overrides.base.as_deref().map(|revision| {
            working_tree.can_build_another("compare", project.subject.is_some())?;
            working_tree.commit_named("compare", revision).map(Origin::Commit)
        });
        let (base, pull_request) = (base.transpose()?, github::pull_request_of(&working_tree)?);
        let fetch_inputs =
            subject.iter().flat_map(|subject| &subject.fetch_inputs).filter(|_| matches!(origin, Origin::WorkingTree));
        if let Some(pattern) = fetch_inputs.into_iter().find(|pattern| working_tree.matching(pattern).next().is_none())
        {
            let problem =
                format!("`fetch_inputs`: no file of the source matches `{}`; does git ignore it?", pattern.as_str());
            return Err(document.whole_error(problem));
        }
        for (name, reference) in &overrides.images {
            if !project.images.contains_key(name) {
                let hint = suggest(name, project.images.keys().map(String::as_str), "images");
                return Err(Error::Invalid(
                    Problem::new(format!("--image: {PROJECT_FILE} has no image `{name}`")).with_help(hint),
                ));
            }
            proofrun_model::digest_in(reference)
                .map_err(|problem| Error::Invalid(Problem::new(format!("--image: {problem}"))))?;
        }

        let notes = Vec::from_iter(note_on_left_out(&frozen.left_out, &places));
        let policy = crate::scan::with_scenario_entries(project.policy, &pairs);
        let (images, requirements) = (project.images, project.requirements);

        let linked = [&file, &lock_file].into_iter().filter_map(|file| file.canonicalize().ok());
        let mentioned = pairs.iter().flat_map(|pair| crate::cram::mentioned_places(&pair.scenario));
        let suite_files: Vec<PathBuf> =
            inputs.into_iter().map(Into::into).chain(shared_places).chain(linked).chain(mentioned).collect();
        let mut plan = Plan {
            places,
            save_subject,
            built,
            build_to,
            handover,
            shell,
            host_variables,
            suite_trees,
            machines: project.machines,
            base,
            pull_request,
            not_required: None,
            suite_edits: None,
            edited_pairs: BTreeSet::new(),
            images,
            lock,
            subject,
            origin,
            project_digest: document.digest(),
            has_quick_table: project.quick_subject.is_some(),
            pairs,
            working_tree,
            suite,
            fixtures,
            snapshots,
            requirements,
            policy,
            overrides,
            expectation,
            notes,
        };
        if let Some(revision) = &plan.overrides.changed_since {
            match project.changes.judge(&plan, revision, &suite_files)? {
                Ok(not_required) => plan.not_required = Some(not_required),
                Err(path) => {
                    plan.notes.push(format!("a proof is required, because {} has changed", plan.places.shown(&path)))
                }
            }
        }
        plan.find_edits(&suite_files, document.text())?;
        Ok(plan)
    }

    fn find_edits(&mut self, suite: &[PathBuf], project_text: &str) -> Result<()> {
        let Some(revision) = &self.overrides.base.clone().or(self.overrides.changed_since.clone()) else {
            return Ok(());
        };
        let repository = self.working_tree.repository_for("compare")?;
        let commit = self.working_tree.commit_named("compare", revision)?;
        let since = |commit| Edits::since(self, repository, commit, suite, project_text);
        let branch_point = repository.branch_point(&commit)?;
        let of_change = since(branch_point.clone())?;
        // The base may have moved on since the change branched off, and its subject is what the pairs run on.
        let edited_pairs = match &self.base {
            None => BTreeSet::new(),
            Some(_) if branch_point == commit => of_change.edited_pairs(),
            Some(_) => since(commit.clone())?.edited_pairs(),
        };
        (self.suite_edits, self.edited_pairs) = (Some(of_change.record()), edited_pairs);
        if self.base.is_some() && branch_point != commit {
            self.notes.push(format!("`{revision}` has commits that this branch lacks, so a pair may differ because of those. To see only this change, compare with {branch_point:.12}"));
        }
        Ok(())
    }

    /// The folder that holds the project's own files: its repository, or else the project itself.
    pub fn root(&self) -> &Path {
        self.working_tree.repository.as_ref().map_or(&self.places.project, |repository| &repository.root)
    }

    /// The project's folder within its repository.
    pub fn folder_in_repository(&self) -> Option<String> {
        let root = &self.working_tree.repository.as_ref()?.root;
        Some(crate::relative_to(root, &self.places.project).to_string_lossy().into_owned())
    }

    /// Whether it is a run of the project that the user works in, and not of a copy or of the build alone.
    pub fn is_remembered(&self) -> bool {
        self.handover.is_none()
            && self.build_to.is_none()
            && self.shell.is_none()
            && !self.overrides.replay
            && self.not_required.is_none()
    }

    /// Every input file, and the folders that lead to it.
    pub fn input_paths(&self) -> BTreeSet<PathBuf> {
        let trees = self.suite_trees.iter().chain([&self.fixtures, &self.working_tree.tree]);
        let paths_of = |tree: &Tree| {
            let within: BTreeSet<&Path> =
                tree.entries().iter().flat_map(|entry| entry.path.ancestors()).chain([Path::new("")]).collect();
            within.into_iter().map(|path| tree.root().iter().chain(path).collect()).collect::<Vec<PathBuf>>()
        };
        trees.flat_map(paths_of).collect()
    }

    pub fn selected(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.is_selected())
    }
}

/// A file that is left out of a fixture may explain a failure, even if it looks like an editor's.
fn note_on_left_out(left_out: &[PathBuf], places: &Places) -> Option<String> {
    let is_worth_a_word = |file: &&PathBuf| !is_stray(file) || file.starts_with(&places.fixtures);
    let files: Vec<PathBuf> = left_out.iter().filter(is_worth_a_word).cloned().collect();
    (!files.is_empty()).then(|| {
        let count = counted(files.len(), "file");
        format!("left out, as in a fresh clone, {count} that git ignores or an editor left: {}", places.listed(&files))
    })
}
