//! The commands and their stages, on a fake engine.

mod fake_engine;

use std::fs;
use std::path::PathBuf;

use proofrun_config::{Plan, Request};
use proofrun_model::{Events, Exit, MANIFEST_FILE, Manifest, Overrides, Problem, Reason, ScreenSize, Status, Verdict};
use proofrun_sandbox::{Process, Sandbox};
use proofrun_step::BundleError;
use proofrun_system::TarWriter;
use tempfile::TempDir;

use self::fake_engine::FakeEngine;
use crate::{Caller, Run, ShellHandler};

const IMAGE: &str = "[image.plain]\narchive = '../image.tar'\n";
const SUBJECT: &str = "[subject]\nbuild = ['install']\n";

struct Project {
    around: TempDir,
    engine: FakeEngine,
}

impl Project {
    /// `configuration` follows the image in `proofrun.toml`. Each scenario is a name and its text.
    fn new(configuration: &str, scenarios: &[(&str, &str)]) -> Project {
        let project = Project { around: tempfile::tempdir().unwrap(), engine: FakeEngine::default() };
        let mut image = TarWriter::new(Vec::new(), 0, 0);
        image.bytes("marker", "").unwrap();
        project.write("../image.tar", image.finish().unwrap());
        project.write("proofrun.toml", format!("{IMAGE}{configuration}"));
        project.write("tool", "first");
        for (name, text) in scenarios {
            project.write(&format!("scenarios/{name}.toml"), text);
        }
        project
    }

    fn path(&self, path: &str) -> PathBuf {
        self.around.path().join("project").join(path)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn request(&self, overrides: Overrides) -> Request {
        Request {
            start: Some(self.path("")),
            overrides: Overrides { jobs: Some(1), ..overrides },
            ..Request::default()
        }
    }

    fn call(&self, mut plan: Plan, command: impl FnOnce(&Run, Caller) -> Result<Exit, BundleError>) -> Exit {
        plan.places.cache = self.around.path().join("cache");
        let caller = Caller {
            open_engine: &|_, _, _| Ok(Box::new(self.engine.clone())),
            ..Caller::new(Events(&|_| {}), &self.engine.interrupt)
        };
        command(&Run::new(plan).unwrap(), caller).unwrap()
    }

    fn run(&self, overrides: Overrides) -> Manifest {
        self.call(Plan::new(self.request(overrides)).unwrap(), crate::run);
        self.manifest()
    }

    fn manifest(&self) -> Manifest {
        serde_json::from_slice(&fs::read(self.path(".proofrun/proof").join(MANIFEST_FILE)).unwrap()).unwrap()
    }
}

fn statuses(manifest: &Manifest) -> Vec<Status> {
    manifest.run.pairs.iter().map(|pair| pair.status).collect()
}

#[test]
fn a_pair_gets_its_fixture_its_files_and_the_subject_where_the_engine_has_them() {
    let scenario = "fixtures = 'made'\nfiles.inline = 'b'\nartifacts = 'inline'
        [[step]]\nrun = ['show', 'given']\nstdout.equals = 'a'\nfile.inline.equals = 'b'
        [[step]]\nrun = ['show', '/fake/prefix/bin/tool']\nstdout.equals = 'first'";
    let project = Project::new(SUBJECT, &[("case", scenario)]);
    project.write("fixtures/made/given", "a");
    project.write("fixtures/made.toml", "[[step]]\nrun = ['print', 'recipe']");
    let manifest = project.run(Overrides::default());
    assert_eq!(manifest.verdict, Verdict::Proven, "{:?}", manifest.run.pairs);
    assert!(manifest.artifacts.iter().any(|file| file.path == "pairs/case/made/artifacts/inline"));
    assert_eq!(project.engine.take_commands(), ["install", "print recipe", "show given", "show /fake/prefix/bin/tool"]);
}

#[test]
fn a_failed_step_ends_its_own_pair_only() {
    let failing = "[[step]]\nrun = ['exit', '3']\n[[step]]\nrun = ['print', 'never']";
    let project = Project::new("", &[("a", failing), ("b", "[[step]]\nrun = ['print', 'b']")]);
    let manifest = project.run(Overrides::default());
    assert_eq!(statuses(&manifest), [Status::Fail, Status::Pass]);
    assert_eq!(manifest.run.pairs[0].reason, Some(Reason::Exit));
    assert_eq!(project.engine.take_commands(), ["exit 3", "print b"]);
}

#[test]
fn a_failed_build_blocks_the_pairs_and_fails_the_run() {
    let project = Project::new("[subject]\nbuild = ['exit', '2']", &[("case", "[[step]]\nrun = ['print', 'a']")]);
    let manifest = project.run(Overrides::default());
    assert_eq!((manifest.verdict, statuses(&manifest)), (Verdict::Failed, vec![Status::Blocked]));
    assert_eq!(project.engine.take_commands(), ["exit 2"]);
}

#[test]
fn the_build_and_a_reused_pair_run_again_only_when_their_inputs_change() {
    let project = Project::new(SUBJECT, &[("case", "[[step]]\nrun = ['print', 'a']")]);
    let commands_of = |reuse| {
        assert_eq!(project.run(Overrides { reuse, ..Overrides::default() }).verdict, Verdict::Proven);
        project.engine.take_commands()
    };
    assert_eq!(commands_of(true), ["install", "print a"]);
    assert_eq!(commands_of(false), ["print a"]);
    assert_eq!(commands_of(true), [""; 0]);
    project.write("tool", "second");
    assert_eq!(commands_of(true), ["install", "print a"]);
}

#[test]
fn build_runs_no_pair_and_a_run_of_its_file_builds_nothing() {
    let project = Project::new(SUBJECT, &[("case", "[[step]]\nrun = ['print', 'a']")]);
    let file = project.path("../subject.tar");
    let plan = Plan::for_build(project.request(Overrides { fresh: true, ..Overrides::default() }), &file).unwrap();
    assert_eq!(project.call(plan, |run, caller| crate::build(run, caller, &file)), Exit::Passed);
    assert_eq!(project.engine.take_commands(), ["install"]);

    let plan = Plan::new(Request { built: Some(file), ..project.request(Overrides::default()) }).unwrap();
    assert_eq!(project.call(plan, crate::run), Exit::Passed);
    assert_eq!(project.engine.take_commands(), ["print a"]);
}

#[test]
fn an_engine_that_cannot_be_opened_blocks_every_pair_with_its_help() {
    let project = Project::new("", &[("case", "[[step]]\nrun = ['print', 'a']")]);
    let refusal = || proofrun_sandbox::Error::Unavailable(Problem::new("it is off").with_help("turn it on"));
    let plan = Plan::new(project.request(Overrides::default())).unwrap();
    let exit =
        project.call(plan, |run, caller| crate::run(run, Caller { open_engine: &|_, _, _| Err(refusal()), ..caller }));
    assert_eq!(exit, Exit::Blocked);
    assert_eq!(project.manifest().run.pairs[0].cause.as_deref(), Some("it is off; turn it on"));
}

#[test]
fn an_interrupt_blocks_what_is_left_and_still_seals_a_bundle() {
    let step = |command: &str| format!("[[step]]\nrun = {command}");
    let project =
        Project::new("", &[("a", &step("['print', 'a']")), ("b", &step("['hang']")), ("c", &step("['print', 'c']"))]);
    let manifest = project.run(Overrides::default());
    assert!(manifest.run.interrupted && manifest.verdict == Verdict::Unproven);
    assert_eq!(statuses(&manifest), [Status::Pass, Status::Blocked, Status::Blocked]);
    assert_eq!(project.engine.take_commands(), ["print a", "hang"]);
}

#[test]
fn a_sandbox_that_cannot_be_destroyed_fails_a_pair_whose_steps_passed() {
    let manifest = Project::new("", &[("case", "[[step]]\nrun = ['jam']")]).run(Overrides::default());
    assert_eq!(manifest.run.pairs[0].reason, Some(Reason::Cleanup));
}

#[test]
fn a_shell_opens_after_the_earlier_steps_and_in_place_of_the_rest() {
    struct Handler;

    impl ShellHandler for Handler {
        fn screen(&self) -> Option<ScreenSize> {
            None
        }

        fn run_shell(&self, sandbox: &mut dyn Sandbox, shell: Process) -> proofrun_sandbox::Result<()> {
            sandbox.start(Process { argv: vec!["shell in".into(), shell.cwd.clone()], ..shell })
        }
    }

    let project =
        Project::new("", &[("case", "[[step]]\nrun = ['print', 'a']\n[[step]]\nrun = ['print', 'b']\ncwd = 'sub'")]);
    let (plan, number) = Plan::for_shell(project.request(Overrides::default()), "2").unwrap();
    project.call(plan, |run, caller| crate::shell(run, caller, number, &Handler));
    assert_eq!(project.engine.take_commands(), ["print a", "shell in /fake/work/sub"]);
}
