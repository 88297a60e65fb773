//! No shortcut may change a result. Random histories of edits are applied to a small project. After each edit, a random
//! mix of shortcuts must give what a run with an empty cache gives: the verdict, the subject, and each pair's status
//! and output.
//!
//! `SHORTCUT_HISTORIES` and `SHORTCUT_STEPS` say how much is tried, and `SHORTCUT_SEED` is the seed of the first history.

mod edits;
mod results;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::results::Results;
use crate::support::{Outcome, Project, is_installed, require};

/// An incremental build mostly waits for the clock, so more histories run at once than there are CPUs.
const AT_ONCE: usize = 4;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[apply(run_once!)]
fn every_mix_of_shortcuts_gives_what_an_empty_cache_gives() {
    require(is_installed("busybox"), "busybox");
    let first = setting("SHORTCUT_SEED", 0);
    let (next, end) = (AtomicU64::new(first), first + setting("SHORTCUT_HISTORIES", 4));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < end
        {
            let mut history = History::new(seed);
            for _ in 0..setting("SHORTCUT_STEPS", 15) {
                history.step();
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(work);
        }
    });
}

struct History {
    project: Project,
    random: Rng,
    /// What has been done, for the message of a failure.
    log: Vec<String>,
    /// For each commit, what an empty cache gave, and the empty folders that lay beside it.
    commits: HashMap<String, (Results, Vec<PathBuf>)>,
    watcher: Option<Child>,
}

impl History {
    fn new(seed: u64) -> History {
        let project = edits::project();
        let log = vec![format!("SHORTCUT_SEED={seed} SHORTCUT_HISTORIES=1")];
        let mut history =
            History { project, random: Rng::with_seed(seed), log, commits: HashMap::new(), watcher: None };
        let commit = history.project.commit();
        let results = history.with_empty_cache();
        history.commits.insert(commit, (results, Vec::new()));
        if seed % 4 == 3 {
            let mut command = history.project.run_command(&["--watch", "--out", "../watched"]);
            command.env("PROOFRUN_CACHE", history.project.beside("cache")).stdout(Stdio::null()).stderr(Stdio::null());
            history.watcher = Some(command.spawn().unwrap());
        }
        history
    }

    fn step(&mut self) {
        self.log.push(edits::apply_one(&self.project, &mut self.random));
        let commit = self.random.bool().then(|| self.project.commit());
        self.log.extend(commit.iter().map(|commit| format!("commit {commit}")));
        let expected = self.with_empty_cache();
        let folders = self.empty_folders();
        self.commits.extend(commit.map(|commit| (commit, (expected.clone(), folders))));

        self.wait_for_watcher(&expected);
        match self.random.u8(..10) {
            0 => self.compare(&expected),
            1 => self.save_subject(&expected),
            2 => self.shards(&expected),
            3 => self.earlier_build(&expected),
            4 | 5 => self.changed_since(&expected),
            _ => {
                let flags = self.flags();
                let outcome = self.call(&[&["run"], &flags[..]].concat());
                self.expect(&outcome, &expected);
            }
        }
    }

    /// A random mix of the flags that go with any run.
    fn flags(&mut self) -> Vec<&'static str> {
        let mut flags = Vec::from_iter((self.random.u8(..3) > 0).then_some("--reuse"));
        match self.random.u8(..8) {
            0 => flags.push("--fresh"),
            1 if self.call(&["build", "--to", "../subject.tar"]).code == Some(0) => {
                flags.extend(["--built", "../subject.tar"])
            }
            _ => {}
        }
        flags
    }

    fn compare(&mut self, expected: &Results) {
        let base = self.any_commit();
        let outcome = self.call(&["compare", &base]);
        self.expect(&outcome, expected);
    }

    fn save_subject(&mut self, expected: &Results) {
        let _ = fs::remove_dir_all(self.project.beside("saved"));
        let flags = self.flags();
        let outcome = self.call(&[&["run", "--save-subject", "../saved"], &flags[..]].concat());
        self.expect(&outcome, expected);
        if expected.has_subject() {
            let outcome = self.call(&["run", "--candidate", "../saved"]);
            self.expect(&outcome, expected);
        }
    }

    fn shards(&mut self, expected: &Results) {
        let flags = self.flags();
        for (shard, out) in [("1/2", "../first"), ("2/2", "../second")] {
            self.call(&[&["run", "--shard", shard, "--out", out], &flags[..]].concat());
        }
        // A suite with a mistake in it gives no shards.
        if expected.has_bundle() {
            let outcome = self.call(&["merge", "../first", "../second", "--out", ".proofrun/proof"]);
            self.expect(&outcome, expected);
        }
    }

    /// A file that `build` wrote some steps ago must be refused, unless it still gives the right result.
    fn earlier_build(&mut self, expected: &Results) {
        if self.project.beside("subject.tar").exists() {
            let outcome = self.call(&["run", "--built", "../subject.tar"]);
            if !outcome.printed.contains("run `proofrun build` again") {
                self.expect(&outcome, expected);
            }
        }
        self.call(&["build", "--to", "../subject.tar"]);
    }

    /// Where no proof is required, the result must be that of the earlier commit.
    fn changed_since(&mut self, expected: &Results) {
        let since = self.project.git(&["rev-parse", "HEAD"]);
        let since = if self.random.bool() { since } else { self.any_commit() };
        let outcome = self.call(&["run", "--changed-since", &since]);
        let (earlier, folders) = &self.commits[&since];
        if !outcome.printed.contains("not required") {
            self.expect(&outcome, expected);
        } else if *folders == self.empty_folders() {
            self.assert_same(earlier, expected);
        }
    }

    /// Those that the image's script packs. No commit can hold one, so it is no change since a commit.
    fn empty_folders(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.project.path("image")).sort_by_file_name().into_iter().flatten();
        let is_empty = |path: &PathBuf| path.read_dir().is_ok_and(|mut all| all.next().is_none());
        entries.map(walkdir::DirEntry::into_path).filter(is_empty).collect()
    }

    fn wait_for_watcher(&self, expected: &Results) {
        if self.watcher.is_none() || !expected.has_bundle() {
            return;
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut seen = None;
        while seen.as_ref() != Some(expected) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
            seen = Results::of_bundle(&self.project.beside("watched"));
        }
        self.assert_same(&seen.unwrap_or_default(), expected);
    }

    fn any_commit(&mut self) -> String {
        let commits = self.project.git(&["rev-list", "--max-count=3", "HEAD"]);
        self.random.choice(commits.lines().collect::<Vec<_>>()).unwrap().into()
    }

    fn call(&mut self, arguments: &[&str]) -> Outcome {
        self.log.push(format!("proofrun {}", arguments.join(" ")));
        self.project.finish(self.project.command(arguments).env("PROOFRUN_CACHE", self.project.beside("cache")))
    }

    fn with_empty_cache(&self) -> Results {
        let cache = tempfile::tempdir().unwrap();
        let outcome = self.project.finish(self.project.run_command(&[]).env("PROOFRUN_CACHE", cache.path()));
        Results::of(&outcome)
    }

    fn expect(&self, outcome: &Outcome, expected: &Results) {
        self.assert_same(&Results::of(outcome), expected);
    }

    fn assert_same(&self, seen: &Results, expected: &Results) {
        assert!(seen == expected, "{}\nseen: {seen:#?}\nwith an empty cache: {expected:#?}", self.log.join("\n"));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            let _ =
                rustix::process::kill_process(rustix::process::Pid::from_child(watcher), rustix::process::Signal::INT);
            let _ = watcher.wait();
        }
    }
}
