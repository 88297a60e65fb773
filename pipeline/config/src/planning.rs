//! Makes a plan. Every mistake in the files or the flags shows here, before anything has a side effect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proofrun_model::text::counted;
use proofrun_model::{Digester, Environment, InputRecord, LeftOut, Overrides, Pair, PathPattern, Problem, digest_in};
use proofrun_source::{Frozen, is_stray};

use crate::edits::Edits;
use crate::expectation::Expectation;
use crate::machines::Machines;
use crate::origin::{Origin, Source};
use crate::places::{Places, resolve};
use crate::plan::{ChangeUnderTest, Plan, Suite};
use crate::request::{RemotePlan, Request};
use crate::setup::Setup;
use crate::suggest::suggest;
use crate::{Error, PROJECT_FILE, Result, github, omissions, selection, shared, suite};

impl Plan {
    /// Makes the plan of a run in the project that the user works in.
    pub fn new(request: Request) -> Result<Plan> {
        let setup = Setup::read(request.start.as_deref(), request.out.clone())?;
        Plan::in_project(setup, request)
    }

    /// Makes the plan of `proofrun build --to FILE`. Its evidence goes beside the latest proof, which stays as it is.
    pub fn for_build(request: Request, file: &Path) -> Result<Plan> {
        let mut setup = Setup::read(request.start.as_deref(), None)?;
        require_subject(&setup)?;
        setup.places.write_beside_proof("build");
        setup.places.refuse_clash_with_bundle("--to", file)?;
        setup.places.prebuilt = Some(resolve(file)?);
        Plan::in_project(setup, request)
    }

    /// Makes the plan of `proofrun shell`, whose one pair runs here. Also returns the number of the step called `step`.
    pub fn for_shell(request: Request, step: &str) -> Result<(Plan, usize)> {
        let mut plan = Plan::new(request)?;
        let number = selection::step_of_only_pair(&mut plan.pairs, &plan.overrides, step)?;
        Ok((plan, number))
    }

    /// Makes the plan of a share of another machine's run, on the copy of the suite that it has sent.
    pub fn for_share(request: Request, remote: &RemotePlan) -> Result<Plan> {
        let mut setup = Setup::read_copy(request.start.as_deref(), request.out.clone(), true)?;
        setup.places.source.clone_from(&remote.source);
        let mut plan = read(&mut setup, request, |pairs, _, _| {
            for pair in pairs {
                pair.select_if(remote.pairs.contains(&pair.id), LeftOut::OtherShard);
                pair.host = None;
            }
            Ok(())
        })?;
        plan.host_variables = remote.variables.clone();
        Ok(plan)
    }

    fn in_project(mut setup: Setup, request: Request) -> Result<Plan> {
        check_subject_flags(&mut setup, &request)?;
        let mut plan = read(&mut setup, request, |pairs, overrides, machines| {
            selection::select(pairs, overrides)?;
            machines.assign(pairs, overrides)
        })?;
        plan.host_variables = host_variables(&plan);
        check_image_flags(&plan)?;
        if let Some(pattern) = unmatched_fetch_input(&plan) {
            let problem = format!("`fetch_inputs`: no file of the source matches `{}`", pattern.as_str());
            return Err(setup.document.whole_error_with_help(problem, "does git ignore it?"));
        }
        describe_change(&mut plan, &setup)?;
        Ok(plan)
    }
}

/// Freezes the project's files and reads the suite. `select` then says which pairs run, and where.
fn read(
    setup: &mut Setup,
    request: Request,
    select: impl FnOnce(&mut [Pair], &Overrides, &Machines) -> Result<()>,
) -> Result<Plan> {
    let Request { candidate, save_subject, built, mut overrides, .. } = request;
    let repository = setup.repository.take();
    let Setup { places, project, .. } = &*setup;
    let test_places = test_places(places);
    let test_places: Vec<&Path> = test_places.iter().map(PathBuf::as_path).collect();
    let all_places = [&[&*places.source], &test_places[..]].concat();
    let frozen = Frozen::with_suite(repository, &all_places, &test_places, &places.written())?;
    omissions::refuse_absent(&frozen, places, &test_places)?;

    let (mut suite, mut pairs) = read_suite(setup, &frozen, &overrides)?;
    // A session sees the whole working tree, also where the subject comes from a commit.
    let is_of_a_commit = overrides.rev.is_some() || overrides.from.is_some();
    if is_of_a_commit && frozen.commit.is_some() && pairs.iter().any(|pair| pair.scenario.sees_source()) {
        suite.record.dirty = Some(!frozen.differing(&all_places).is_empty());
    }
    select(&mut pairs, &overrides, &project.machines)?;
    let expectation = overrides.expect.as_deref().map(|text| Expectation::new(text, &pairs)).transpose()?;

    let working_tree = Source {
        tree: frozen.tree(&places.source),
        repository: frozen.repository.clone(),
        commit: frozen.commit.clone(),
        changed: frozen.differing(&all_places),
        absent_submodules: frozen.absent_submodules(&[&places.source]),
        start: places.project.strip_prefix(&places.source).unwrap_or(Path::new("")).into(),
    };
    let origin = Origin::new(&mut overrides, candidate.as_deref(), &working_tree, project.subject.is_some())?;
    let subject = match &project.quick_subject {
        Some(quick) if !overrides.is_fresh() && built.is_none() => Some(quick.clone()),
        _ => project.subject.clone(),
    };
    Ok(Plan {
        places: places.clone(),
        images: project.images.clone(),
        lock: setup.lock.clone(),
        subject,
        has_quick_table: project.quick_subject.is_some(),
        project_digest: setup.document.digest(),
        machines: project.machines.clone(),
        requirements: project.requirements.clone(),
        policy: crate::scan::with_scenario_entries(project.policy.clone(), &pairs),
        notes: Vec::from_iter(note_on_left_out(&frozen.left_out, places)),
        suite,
        pairs,
        working_tree,
        host_variables: Environment::new(),
        overrides,
        origin,
        built,
        save_subject,
        expectation,
        change: ChangeUnderTest::default(),
    })
}

/// The five places whose content makes up the suite's digest, in the order in which they are hashed.
fn suite_places(places: &Places) -> [PathBuf; 5] {
    [
        places.project_file(),
        places.lock_file(),
        places.scenarios.clone(),
        places.fixtures.clone(),
        places.snapshots.clone(),
    ]
}

/// The suite's places, and the usual folders of included steps and simulators.
fn test_places(places: &Places) -> Vec<PathBuf> {
    suite_places(places).into_iter().chain(shared::FOLDERS.map(|folder| places.project.join(folder))).collect()
}

/// Hashes the suite, and reads its scenarios into pairs.
fn read_suite(setup: &Setup, frozen: &Frozen, overrides: &Overrides) -> Result<(Suite, Vec<Pair>)> {
    let Setup { places, project, document, .. } = setup;
    let own_places = suite_places(places);
    let trees = own_places.each_ref().map(|place| frozen.tree(place));
    let mut digester = Digester::new("proofrun suite 1");
    for tree in &trees {
        digester.field(tree.digest());
    }
    let [project_file, lock_file, scenarios, fixtures, snapshots] = trees;

    let Some(entry) = project_file.entries().first() else {
        return Err(document
            .whole_error_with_help("a .gitignore beside it ignores it, so a clone would lack it", "change that rule"));
    };
    if !document.is_the_file(entry) {
        return Err(proofrun_source::Error::Changed(places.project_file()).into());
    }
    if frozen.left_out.contains(&places.lock_file()) {
        return Err(document.whole_error_with_help(
            "git ignores its proofrun.lock, so a clone would have no pins",
            "`git add --force` that file",
        ));
    }
    omissions::refuse_ignored_scenarios(frozen, places)?;

    let pairs = suite::pairs(project, places, &scenarios, &fixtures, frozen)?;
    let pairs = project.machines.multiply(pairs, project.image.as_deref(), overrides.update);
    suite::refuse_shared_folders(&pairs)?;
    let named = suite::named_files(&pairs);
    for digest in named.values() {
        digester.field(*digest);
    }

    let inputs: Vec<&Path> = own_places.iter().chain(named.keys()).map(PathBuf::as_path).collect();
    let dirty = if frozen.commit.is_some() { Some(!frozen.differing(&inputs).is_empty()) } else { None };
    let record = InputRecord { commit: frozen.commit.clone(), dirty, digest: Some(digester.finish()) };
    let mut definitions = vec![project_file, lock_file, scenarios, snapshots.clone()];
    definitions.extend(named.keys().map(|file| frozen.tree(file)));

    let mut all_places = test_places(places);
    all_places.extend(named.into_keys());
    // The project file and the lock file may be links.
    all_places.extend([places.project_file(), places.lock_file()].iter().filter_map(|file| file.canonicalize().ok()));
    all_places.extend(pairs.iter().flat_map(|pair| pair.scenario.mentioned_paths()).cloned());
    Ok((Suite { record, definitions, fixtures, snapshots, places: all_places }, pairs))
}

fn require_subject(setup: &Setup) -> Result<()> {
    if setup.project.subject.is_none() {
        return Err(setup.document.whole_error("there is no [subject] to build, save or take from elsewhere"));
    }
    Ok(())
}

/// Checks `--reproducible`, `--save-subject` and `--built`, and keeps the file of the last out of the inputs.
fn check_subject_flags(setup: &mut Setup, request: &Request) -> Result<()> {
    if request.overrides.reproducible || request.save_subject.is_some() || request.built.is_some() {
        require_subject(setup)?;
    }
    if let Some(folder) = &request.save_subject {
        setup.places.refuse_clash_with_bundle("--save-subject", folder)?;
        if folder.exists() && !folder.read_dir().is_ok_and(|mut all| all.next().is_none()) {
            let problem = Problem::new(format!("--save-subject: {} is not empty", folder.display()));
            return Err(Error::Invalid(problem.with_help("name a new folder")));
        }
    }
    if let Some(file) = &request.built {
        setup.places.prebuilt = Some(resolve(file)?);
    }
    Ok(())
}

/// Checks that each `--image` names a declared image and a valid reference.
fn check_image_flags(plan: &Plan) -> Result<()> {
    for (name, reference) in &plan.overrides.images {
        if !plan.images.contains_key(name) {
            let hint = suggest(name, plan.images.keys().map(String::as_str), "images");
            return Err(Error::Invalid(
                Problem::new(format!("--image: {PROJECT_FILE} has no image `{name}`")).with_help(hint),
            ));
        }
        digest_in(reference).map_err(|message| Error::Invalid(Problem::new(message).about("--image")))?;
    }
    Ok(())
}

/// Reads the variables that the selected pairs name. An empty one counts as not set.
fn host_variables(plan: &Plan) -> Environment {
    let mut variables = Environment::new();
    for name in plan.selected().flat_map(|pair| pair.scenario.host_variables()) {
        if let Ok(value) = std::env::var(name)
            && !value.is_empty()
        {
            variables.insert(name.clone(), value);
        }
    }
    variables
}

/// The first of `fetch_inputs` that matches no file. Another commit's files are not known yet.
fn unmatched_fetch_input(plan: &Plan) -> Option<&PathPattern> {
    if !matches!(plan.origin, Origin::WorkingTree) {
        return None;
    }
    plan.subject.as_ref()?.fetch_inputs.iter().find(|pattern| plan.working_tree.matching(pattern).next().is_none())
}

/// Fills in `plan.change`: the base, the pull request, whether a proof is required, and the suite's edits.
fn describe_change(plan: &mut Plan, setup: &Setup) -> Result<()> {
    if let Some(revision) = &plan.overrides.base {
        plan.working_tree.can_build_another("compare", plan.subject.is_some())?;
        plan.change.base = Some(Origin::Commit(plan.working_tree.commit_named("compare", revision)?));
    }
    plan.change.pull_request = github::pull_request_of(&plan.working_tree)?;
    if let Some(revision) = &plan.overrides.changed_since {
        match setup.project.changes.judge(plan, revision, &plan.suite.places)? {
            Ok(not_required) => plan.change.not_required = Some(not_required),
            Err(path) => {
                plan.notes.push(format!("a proof is required, because {} has changed", plan.places.shown(&path)))
            }
        }
    }
    match plan.overrides.base.clone().or(plan.overrides.changed_since.clone()) {
        Some(revision) => find_suite_edits(plan, &revision, setup.document.text()),
        None => Ok(()),
    }
}

/// Records in the plan how the suite has been edited since the branch left `revision`.
fn find_suite_edits(plan: &mut Plan, revision: &str, project_text: &str) -> Result<()> {
    let repository = plan.working_tree.repository_for("compare")?;
    let commit = plan.working_tree.commit_named("compare", revision)?;
    let branch_point = repository.branch_point(&commit)?;
    let edits_since =
        |commit: &String| Edits::since(plan, repository, commit.clone(), &plan.suite.places, project_text);
    let of_change = edits_since(&branch_point)?;
    let has_base_moved_on = branch_point != commit;
    // The pairs run on the base's subject, so what they expected there is what counts.
    let edited_pairs = match &plan.change.base {
        None => BTreeSet::new(),
        Some(_) if has_base_moved_on => edits_since(&commit)?.edited_pairs(),
        Some(_) => of_change.edited_pairs(),
    };
    plan.change.suite_edits = Some(of_change.record());
    plan.change.edited_pairs = edited_pairs;
    if plan.change.base.is_some() && has_base_moved_on {
        plan.notes.push(format!(
            "`{revision}` has commits that this branch lacks, so a pair may differ because of those. \
             To see only this change, compare with {branch_point:.12}"
        ));
    }
    Ok(())
}

/// Names the files that no sandbox gets. One that is left out of a fixture may explain a failure, even if it looks like
/// an editor's.
fn note_on_left_out(left_out: &[PathBuf], places: &Places) -> Option<String> {
    let is_worth_a_word = |file: &&PathBuf| !is_stray(file) || file.starts_with(&places.fixtures);
    let files: Vec<PathBuf> = left_out.iter().filter(is_worth_a_word).cloned().collect();
    if files.is_empty() {
        return None;
    }
    let count = counted(files.len(), "file");
    Some(format!(
        "left out {count} that git ignores or an editor left behind, as a fresh clone would: {}",
        places.listed(&files)
    ))
}
