//! What must hold before a run does anything costly. `doctor` shows all of it, and `run` is blocked by the problems.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proofrun_config::{Origin, Plan};
use proofrun_model::Problem;
use proofrun_model::text::counted;
use proofrun_model::{Caps, EngineRecord, ImageSource, format_size};
use serde::Serialize;

use crate::images::Resolver;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// A run can go on, but its proof is weaker. Under `--strict` it is a problem.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub topic: &'static str,
    pub level: Level,
    pub message: String,
    pub cure: Option<String>,
}

impl Check {
    pub(crate) fn ok(topic: &'static str, message: impl Into<String>) -> Check {
        Check { topic, level: Level::Ok, message: message.into(), cure: None }
    }

    pub(crate) fn problem(topic: &'static str, message: impl Into<String>, cure: impl Into<String>) -> Check {
        Check { topic, level: Level::Problem, message: message.into(), cure: Some(cure.into()) }
    }

    fn unless_strict(strict: bool, topic: &'static str, message: impl Into<String>, cure: &str) -> Check {
        Check { level: if strict { Level::Problem } else { Level::Warning }, ..Check::problem(topic, message, cure) }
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
    let (here, strict) = (&plan.working_tree, plan.overrides.strict);
    // With --rev or --from, only the suite comes from the working tree.
    let is_clean =
        if matches!(plan.origin, Origin::WorkingTree) { here.is_clean() } else { plan.suite.dirty == Some(false) };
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

/// The version is the first dotted number that `NAME --version` prints.
pub(crate) fn tool(name: &str, least: &[u64]) -> Check {
    let output = Command::new(name).arg("--version").stdin(Stdio::null()).output().ok();
    version_of(name, least, "this machine", output.map(|output| [output.stdout, output.stderr].concat()).as_ref())
}

/// `output` is `None` where `place` has no such program.
pub(crate) fn version_of(name: &str, least: &[u64], place: &str, output: Option<&Vec<u8>>) -> Check {
    let dotted = |version: &[u64]| version.iter().map(u64::to_string).collect::<Vec<_>>().join(".");
    let wanted = if least.is_empty() { name.to_owned() } else { format!("{name} {} or later", dotted(least)) };
    let Some(output) = output else {
        return Check::problem("tools", format!("`{name}` is not on PATH"), format!("install {wanted}"));
    };
    let text = String::from_utf8_lossy(output);
    let words = text
        .split(|character: char| !character.is_ascii_digit() && character != '.')
        .map(|word| word.trim_matches('.'));
    let version: Vec<u64> = words
        .into_iter()
        .find(|word| word.contains('.'))
        .unwrap_or_default()
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect();
    let is_older = least
        .iter()
        .enumerate()
        .map(|(index, part)| version.get(index).unwrap_or(&0).cmp(part))
        .find(|order| order.is_ne())
        .is_some_and(|order| order.is_lt());
    let found = if version.is_empty() {
        format!("{name}, of no version that could be read")
    } else {
        format!("{name} {}", dotted(&version))
    };
    if is_older {
        Check::problem("tools", format!("{place} has {found}"), format!("install {wanted}"))
    } else {
        Check::ok("tools", found)
    }
}

pub(crate) fn caps(engine: &EngineRecord, strict: bool) -> Check {
    match engine.caps {
        Caps::Cgroup => Check::ok("caps", "the kernel enforces them, through cgroups"),
        Caps::Watchdog => {
            let cure = "run in a systemd session with cgroup v2, or as root, or with --engine docker";
            Check::unless_strict(strict, "caps", "a watchdog holds the caps, not the kernel", cure)
        }
    }
}

pub(crate) fn pin(resolver: &Resolver, name: &str, strict: bool) -> Check {
    match resolver.pin(name) {
        Some(pin) => Check::ok("pins", format!("image `{name}` is pinned to {pin}")),
        None if resolver.source(name).is_pinned_by_flake() => {
            Check::ok("pins", format!("image `{name}` is pinned by flake.lock"))
        }
        None => {
            let cure = if resolver.instead.contains_key(name) {
                "give --image a digest"
            } else {
                "run `proofrun lock`, and commit proofrun.lock"
            };
            Check::unless_strict(strict, "pins", format!("image `{name}` is not pinned"), cure)
        }
    }
}

/// The cause with which the problems among `checks` block a run.
pub(crate) fn verdict_on(checks: impl IntoIterator<Item = Check>) -> Result<(), crate::Halt> {
    let problems = checks.into_iter().filter(|check| check.level == Level::Problem);
    let problems: Vec<String> =
        problems.map(|check| format!("{}; {}", check.message, check.cure.unwrap_or_default())).collect();
    if problems.is_empty() { Ok(()) } else { Err(crate::Halt::Blocked(Problem::new(problems.join("\n")))) }
}
