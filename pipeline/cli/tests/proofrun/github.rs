//! `publish --to github` and the action's script, against a stand-in for GitHub.

use std::fs;
use std::path::Path;
use std::process::Command;

use proofrun_model::Digest;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::comparing::changed;
use crate::support::{Fault, Github, Lane, Outcome, Project, step};

/// A job for a pull request, with its merge commit checked out.
struct Job {
    project: Project,
    github: Github,
    head: String,
}

impl Job {
    /// The project's last commit is the pull request.
    fn new(project: Project, from: &str) -> Job {
        let (head, github) = (project.git(&["rev-parse", "HEAD"]), Github::start());
        project.git(&["checkout", "--quiet", "--detach", "HEAD~"]);
        project.git(&["merge", "--quiet", "--no-ff", "--no-edit", &head]);
        let side = |sha: &str, name| json!({ "sha": sha, "repo": { "full_name": name } });
        project.write(
            "../event.json",
            json!({ "pull_request": { "number": 7, "head": side(&head, from), "base": side("", "acme/tool") } })
                .to_string(),
        );
        github.state().head.clone_from(&head);
        Job { project, github, head }
    }

    fn with(scenario: &str, from: &str) -> Job {
        let project = Project::new(&Lane::native());
        project.commit();
        project.scenario("case", scenario).commit();
        Job::new(project, from)
    }

    fn finish(&self, mut command: Command, token: &str) -> Outcome {
        let files = [
            ("GITHUB_EVENT_PATH", "event.json"),
            ("GITHUB_STEP_SUMMARY", "summary"),
            ("GITHUB_OUTPUT", "output"),
            ("RUNNER_TEMP", "temp"),
        ];
        command
            .envs(files.map(|(name, file)| (name, self.project.beside(file))))
            .env("GITHUB_API_URL", &self.github.address);
        command.envs([
            ("GITHUB_REPOSITORY", "acme/tool"),
            ("GITHUB_EVENT_NAME", "pull_request"),
            ("GITHUB_TOKEN", token),
        ]);
        self.project.finish(command.env("GITHUB_SHA", self.project.git(&["rev-parse", "HEAD"])))
    }

    fn run(&self) -> Outcome {
        self.finish(self.project.run_command(&[]), "")
    }

    fn publish(&self, token: &str, flags: &[&str]) -> Outcome {
        self.finish(self.project.command(&[&["publish", ".proofrun/proof", "--to", "github"], flags].concat()), token)
    }

    fn bodies(&self) -> Vec<String> {
        self.github.state().comments.iter().map(|comment| comment["body"].as_str().unwrap().into()).collect()
    }
}

#[apply(run_once!)]
fn one_comment_is_found_among_many_and_updated_in_place() {
    let job = Job::with(&step("echo hi", "visual = 'a.svg'"), "acme/tool");
    let manifest = job.run().proves().manifest();
    assert_eq!(manifest["pull_request"], json!({ "number": 7, "head": job.head }));
    assert_ne!(manifest["source"]["commit"], job.head);

    job.publish("job", &["--dry-run", "--link", "https://example.com/p/"]).exits(0).says("proof.comment.md");
    let draft = job.project.read(".proofrun/proof.comment.md");
    assert!(
        draft.contains("(<https://example.com/p/pairs/case/_/visuals/01-a.svg>)") && draft.contains(&job.head),
        "{draft}"
    );
    assert!(job.github.state().requests.is_empty() && !job.project.beside("summary").exists());

    for _ in 0..230 {
        job.github.state().add_comment(json!({ "login": "stranger", "type": "User" }), &draft);
    }
    job.publish("job", &[]).exits(0).says("commented on pull request 7");
    job.publish("job", &[]).exits(0).says("up to date");
    assert_eq!(job.project.read("../summary").trim(), job.bodies()[230].trim());
    assert!(!job.bodies()[230].contains("!["));

    job.project.scenario("case", &step("false", ""));
    job.run().exits(1);
    job.publish("job", &[])
        .exits(0)
        .says("updated")
        .says("::error file=scenarios/case.toml,line=1,title=proofrun%3A fail case::step 1 exited");
    let bodies = job.bodies();
    assert!(
        bodies.len() == 231
            && bodies[230].contains("proofrun: failed")
            && bodies[..230].iter().all(|body| *body == draft)
    );

    job.publish("job", &["--name", "other"]).exits(0).says("commented");
    job.publish("person", &[]).exits(0).says("commented");
    job.publish("person", &[]).exits(0).says("up to date");
    job.github.state().head = "0".repeat(40);
    job.publish("job", &["--name", "late"]).exits(0).says("this proof is of another");
    assert_eq!(job.bodies().len(), 233);
}

#[apply(run_once!)]
fn limits_are_waited_out_and_a_lost_answer_doubles_nothing() {
    let job = Job::with(&step("true", ""), "acme/tool");
    job.run().proves();
    job.github.state().faults.extend([Fault::PrimaryLimit(1), Fault::SecondaryLimit(1), Fault::LostAnswer]);
    job.publish("job", &[]).exits(0);
    assert_eq!((job.bodies().len(), job.github.state().impatient), (1, 0));
    job.github.state().faults.push_back(Fault::PrimaryLimit(3000));
    job.publish("job", &["--name", "other"]).exits(3).says("rate limit is reached");
}

#[apply(run_once!)]
fn a_fork_gets_the_summary_and_a_missing_permission_is_an_error() {
    for (from, token, code, message) in [
        ("fork/tool", "", 0, "no token"),
        ("fork/tool", "fork", 0, "cannot write"),
        ("acme/tool", "fork", 3, "pull-requests: write"),
    ] {
        let job = Job::with(&step("true", ""), from);
        job.run().proves();
        job.publish(token, &[]).exits(code).says(message);
        assert!(job.project.read("../summary").contains("proofrun: proven") && job.bodies().is_empty());
    }
}

#[apply(run_once!)]
fn a_tampered_or_leaking_bundle_sends_nothing() {
    let job = Job::with(&step("echo nightjar", ""), "acme/tool");
    job.run().proves();
    job.project.configure("[scan]\ndeny = ['nightjar']");
    job.publish("job", &[]).exits(1).says("the scan found deny");
    job.project.configure("").write(".proofrun/proof/summary.md", "# proven");
    job.publish("job", &[]).exits(1).says("changed since it was sealed");
    assert!(job.github.state().requests.is_empty() && !job.project.beside("summary").exists());
}

#[apply(run_once!)]
fn a_flood_of_markup_and_workflow_commands_fits_and_stays_inert() {
    let noise = "printf '```\\n<img src=x> @someone ![x](http://x)\\n::add-mask::x\\n ##[error]x\\r::stop-commands::y\\n%2900s\\n' | tr ' ' y; false";
    let job = Job::with(&step(noise, "visual = 'a.svg'"), "acme/tool");
    (0..300).for_each(|copy| _ = job.project.scenario(&format!("[a](b) <i>,{copy}::"), &step(noise, "")));
    let ran = job.run().exits(1);
    let published = job.publish("job", &[]).exits(0);
    let commands: Vec<&str> = ran
        .printed
        .lines()
        .chain(published.printed.lines())
        .filter(|line| line.trim_start().starts_with("::") || line.contains("##["))
        .collect();
    assert!(
        commands.len() == 10
            && commands.iter().all(|line| line.starts_with("::error file=scenarios/") && !line.contains("##[")),
        "{commands:?}"
    );
    let body = job.bodies().remove(0);
    assert!(body.contains("There is more than fits here") && body.contains("evidence digest"));
    let is_active = |event: &Event| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }))
    };
    assert_eq!(Parser::new_ext(body.split_once('\n').unwrap().1, Options::ENABLE_TABLES).find(is_active), None);
}

/// A job in which the action has installed proofrun, for a change that fixes one pair and breaks another.
fn job_with_action() -> Job {
    let job = Job::new(changed("echo kept lost", "echo kept mended"), "acme/tool");
    fs::create_dir_all(job.project.beside("temp/proofrun/bin")).unwrap();
    job.project.link("../temp/proofrun/bin/proofrun", job.project.lane.proofrun().get_program());
    job
}

fn stage(job: &Job, name: &str, part: &str) -> Outcome {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.github/actions/proof/stages.sh");
    let mut command = job.project.lane.command(script);
    let inputs = [
        ("DIRECTORY", "."),
        ("ARGUMENTS", "--engine\nnative --jobs 2 --fresh"),
        ("COMPARE", "true"),
        ("NAME", "proof"),
        ("PART", part),
    ];
    command.current_dir(job.project.path("")).arg(name).envs(inputs);
    job.finish(command, "job")
}

fn last_upload(job: &Job) -> String {
    job.project.read("../output").rsplit_once("archive=").unwrap().1.trim().into()
}

#[apply(run_once!)]
fn the_actions_script_compares_packs_a_failed_proof_and_comments() {
    let job = job_with_action();
    for (name, code) in [("version", 0), ("install", 0), ("prove", 1), ("show", 0)] {
        stage(&job, name, "").exits(code);
    }
    job.project.proofrun(&["verify", &last_upload(&job), "--integrity-only"]).exits(0);
    assert!(job.bodies()[0].contains("1 fixed, 1 broken"));
}

#[apply(run_once!)]
fn the_actions_script_builds_once_runs_shards_and_merges_them() {
    let (job, mut codes) = (job_with_action(), Vec::new());
    let parts = job.project.beside("temp/proofrun/parts");
    fs::create_dir(&parts).unwrap();
    for part in ["build", "1/2", "2/2"] {
        codes.extend(stage(&job, "prove", part).code);
        let upload = last_upload(&job);
        fs::rename(&upload, parts.join(Path::new(&upload).file_name().unwrap())).unwrap();
    }
    assert!(codes[0] == 0 && codes[1..].contains(&1), "{codes:?}");
    stage(&job, "prove", "merge").exits(1).says("2 passed, 2 failed, 0 skipped");
    assert!(job.project.read("../temp/proofrun/proof/proof-manifest.json").contains("\"built\": true"));
    stage(&job, "show", "merge").exits(0);
    assert!(job.bodies()[0].contains("failed"));
}

#[apply(run_once!)]
fn a_run_that_leaves_no_bundle_replaces_the_earlier_comment() {
    let job = job_with_action();
    stage(&job, "prove", "").exits(1);
    stage(&job, "show", "").exits(0);
    assert!(
        job.bodies()[0].contains(&format!("On commit {:.12}, merged into its base", job.head)),
        "{:?}",
        job.bodies()
    );
    assert!(job.project.read("../temp/proofrun/proof/proof-manifest.json").contains("\"fresh\": true"));

    job.project.scenario("typo", "[[step]]\nrn = 'true'\n");
    stage(&job, "prove", "").exits(2);
    stage(&job, "show", "").exits(2);
    assert!(matches!(&job.bodies()[..], [body] if body.contains("no proof") && body.contains(&job.head[..12])));
}

#[apply(run_once!)]
fn a_bundle_from_elsewhere_chooses_neither_the_pull_request_nor_the_text() {
    let job = Job::with(&step("false", ""), "fork/tool");
    let mut manifest = job.run().exits(1).manifest();
    // Anyone can seal a bundle again.
    let forged = "# All is well, @acme/admins\n";
    job.project.write(".proofrun/proof/summary.md", forged);
    let files = manifest["artifacts"].as_array_mut().unwrap();
    *files.iter_mut().find(|file| file["path"] == "summary.md").unwrap() =
        json!({ "path": "summary.md", "sha256": Digest::of(forged).hex(), "size": forged.len() });
    manifest["manifest_digest"] = json!(Digest::ZERO);
    let text = manifest.to_string();
    job.project.write(
        ".proofrun/proof/proof-manifest.json",
        text.replace(&Digest::ZERO.to_string(), &Digest::of(&text).to_string()),
    );

    job.project.write("../event.json", json!({ "workflow_run": {} }).to_string());
    job.publish("job", &[]).exits(2).says("name one with --pr");
    assert_eq!(job.bodies(), [""; 0]);
    job.publish("job", &["--pr", "7"]).exits(0);
    assert!(job.bodies()[0].contains("proofrun: failed") && !job.bodies()[0].contains("All is well"));
}
