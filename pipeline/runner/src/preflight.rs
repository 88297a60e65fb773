//! What must hold before a run does anything costly. `doctor` shows all of it, and `run` is blocked by the problems.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proofrun_build::ImageResolver;
use proofrun_config::{Origin, Plan};
use proofrun_model::text::counted;
use proofrun_model::{Caps, EngineRecord, ImageSource, Problem, check_version, format_size};
use proofrun_step::StageError;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// A run can go on, but its proof is weaker. Under `--strict` it is a problem.
    Warning,
    Problem,
}

/// One line of `doctor`.
#[derive(Debug, Serialize)]
pub struct Check {
    pub topic: &'static str,
    pub level: Level,
    pub message: String,
    /// What to do about it.
    #[serde(rename = "cure")]
    pub help: Option<String>,
}

impl Check {
    pub(crate) fn ok(topic: &'static str, message: impl Into<String>) -> Check {
        Check { topic, level: Level::Ok, message: message.into(), help: None }
    }

    pub(crate) fn problem(topic: &'static str, message: impl Into<String>, help: impl Into<String>) -> Check {
        Check { topic, level: Level::Problem, message: message.into(), help: Some(help.into()) }
    }

    pub(crate) fn of(topic: &'static str, problem: Problem) -> Check {
        Check { topic, level: Level::Problem, message: problem.message, help: problem.help }
    }

    /// A warning, or under `--strict` a problem.
    fn unless_strict(strict: bool, topic: &'static str, message: impl Into<String>, help: &str) -> Check {
        Check { level: if strict { Level::Problem } else { Level::Warning }, ..Check::problem(topic, message, help) }
    }
}

pub(crate) fn project(plan: &Plan) -> Vec<Check> {
    let mut checks = vec![git_state(plan), forbidden_files(plan)];
    let folders = [("the cache", &plan.places.cache), ("the output folder", &plan.places.out_state)];
    checks.extend(folders.map(|(name, folder)| disk(name, folder, plan.requirements.free_disk)));
    checks.extend(plan.requirements.tools.iter().map(|(name, least)| tool(name, least)));
    checks
}

fn git_state(plan: &Plan) -> Check {
    let here = &plan.working_tree;
    let strict = plan.overrides.strict;
    // With --rev or --from, only the suite comes from the working tree.
    let is_clean = if matches!(plan.origin, Origin::WorkingTree) {
        here.is_clean()
    } else {
        plan.suite.record.dirty == Some(false)
    };
    match &here.commit {
        None => Check::unless_strict(
            strict,
            "git",
            "there is no commit, so a proof is bound to none",
            "commit the project to a git repository",
        ),
        Some(commit) if is_clean => Check::ok("git", format!("clean at commit {commit}")),
        Some(commit) if here.changed.is_empty() => {
            let message = format!(
                "the source lacks {} of commit {commit:.12}: {}",
                counted(here.absent_submodules.len(), "submodule"),
                plan.places.listed(&here.absent_submodules)
            );
            Check::unless_strict(strict, "git", message, "run `git submodule update --init --recursive`")
        }
        Some(commit) => {
            let message = format!(
                "{} changed since commit {commit:.12}: {}",
                counted(here.changed.len(), "file"),
                plan.places.listed(&here.changed)
            );
            Check::unless_strict(strict, "git", message, "commit or stash the changes, or have git ignore them")
        }
    }
}

fn forbidden_files(plan: &Plan) -> Check {
    let tree = &plan.working_tree.tree;
    let is_image = |path: &Path| {
        plan.images.values().any(|source| matches!(source, ImageSource::Archive(archive) if archive.canonicalize().is_ok_and(|archive| archive == path)))
    };
    let is_expected = |path: &PathBuf| {
        path.starts_with(&plan.places.fixtures) || is_image(path) || proofrun_evidence::is_packed_bundle(path)
    };
    let entries = tree
        .entries()
        .iter()
        .filter(|entry| matches!(plan.origin, Origin::WorkingTree) && plan.requirements.forbids(&entry.path));
    let found: Vec<PathBuf> =
        entries.map(|entry| tree.root().join(&entry.path)).filter(|path| !is_expected(path)).collect();
    if found.is_empty() {
        return Check::ok("source", format!("{}, and none is forbidden", counted(tree.entries().len(), "file")));
    }
    let message =
        format!("{} would enter the source: {}", counted(found.len(), "forbidden file"), plan.places.listed(&found));
    Check::problem("source", message, "remove or git-ignore each one, or list it in `allow` under [doctor]")
}

pub(crate) fn disk(name: &str, folder: &Path, least: u64) -> Check {
    let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
    let free = rustix::fs::statvfs(existing).map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    match rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).and(free) {
        Ok(free) if free >= least => Check::ok("disk", format!("{} free for {name}", format_size(free))),
        Ok(free) => {
            let message = format!("only {} free for {name}, and {} is required", format_size(free), format_size(least));
            Check::problem("disk", message, "free some space, or move it with PROOFRUN_CACHE or --out")
        }
        Err(error) => {
            let message = format!("cannot write to {} for {name}: {error}", existing.display());
            Check::problem("disk", message, "mend its permissions, or move it with PROOFRUN_CACHE or --out")
        }
    }
}

/// Checks a tool of this machine by what `NAME --version` prints.
pub(crate) fn tool(name: &str, least: &[u64]) -> Check {
    let output = Command::new(name).arg("--version").stdin(Stdio::null()).output().ok();
    let printed = output.map(|output| [output.stdout, output.stderr].concat());
    match check_version(name, least, "this machine", printed.as_deref()) {
        Ok(found) => Check::ok("tools", found),
        Err(problem) => Check::of("tools", problem),
    }
}

pub(crate) fn caps(engine: &EngineRecord, strict: bool) -> Check {
    match engine.caps {
        Caps::Cgroup => Check::ok("caps", "the kernel enforces them, through cgroups"),
        Caps::Watchdog => {
            let help = "run in a systemd session with cgroup v2, or as root, or with --engine docker";
            Check::unless_strict(strict, "caps", "a watchdog holds the caps, not the kernel", help)
        }
    }
}

pub(crate) fn pin(resolver: &ImageResolver, name: &str, strict: bool) -> Check {
    match resolver.pin(name) {
        Some(pin) => Check::ok("pins", format!("image `{name}` is pinned to {pin}")),
        None if resolver.source(name).is_pinned_by_flake() => {
            Check::ok("pins", format!("image `{name}` is pinned by flake.lock"))
        }
        None => {
            let help = if resolver.instead.contains_key(name) {
                "give --image a digest"
            } else {
                "run `proofrun lock`, and commit proofrun.lock"
            };
            Check::unless_strict(strict, "pins", format!("image `{name}` is not pinned"), help)
        }
    }
}

/// Blocks a run with all the problems among `checks`.
pub(crate) fn refuse_problems(checks: impl IntoIterator<Item = Check>) -> Result<(), StageError> {
    let problems = checks.into_iter().filter(|check| check.level == Level::Problem);
    let lines: Vec<String> =
        problems.map(|Check { message, help, .. }| Problem { message, help }.to_string()).collect();
    if lines.is_empty() { Ok(()) } else { Err(StageError::blocked(lines.join("\n"))) }
}
