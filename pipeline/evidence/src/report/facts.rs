//! What every report says at its top: what the proof is bound to, and what it leaves open.

use std::collections::BTreeMap;

use proofrun_model::text::counted;
use proofrun_model::{Caps, EditGroup, InputRecord, RunRecord, Status, SubjectMode, SubjectRecord, tally};

use super::model::ReportModel;

const MAX_CAUSES: usize = 10;
const MAX_EDITS_NAMED: usize = 20;
const MAX_NAMED: usize = 5;

/// The warning for a subject that was not built from nothing.
pub(super) const QUICK_BUILD: &str =
    "The subject comes from a quick build, so a fresh one may differ. Run with --fresh to prove the commit.";

/// One thing that the proof is bound to, such as its source or an image.
pub(super) struct Binding {
    pub label: String,
    /// The commit or the digest that identifies it.
    pub name: Option<String>,
    pub remark: String,
}

impl ReportModel<'_> {
    /// Returns the verdict, or "not required" if nothing had to run.
    pub(super) fn headline(&self) -> String {
        if self.run.not_required.is_some() { "not required".into() } else { self.conclusion.verdict.to_string() }
    }

    /// Returns the sentence under the headline, which names the commit and counts the results.
    pub(super) fn gist(&self) -> String {
        if let Some(reason) = &self.run.not_required {
            let files = counted(reason.changed, "file");
            let head = self.run.pull_request.as_ref().map(|request| format!(" on commit {:.12}", request.head));
            return format!(
                "Nothing ran{}: {files} changed since commit {:.12}, and none requires a proof.",
                head.unwrap_or_default(),
                reason.since
            );
        }
        // A reviewer knows a pull request by its head, and not by the merge that was made to test it.
        let head = self.run.pull_request.as_ref().map(|request| &request.head);
        let place = match head.or(self.run.source.commit.as_ref()) {
            Some(commit) if self.run.source.dirty == Some(false) => format!("On commit {commit:.12}"),
            Some(commit) => format!("On commit {commit:.12} with changes"),
            None => "Bound to no commit".into(),
        };
        let merged = if head.is_some_and(|head| Some(head) != self.run.source.commit.as_ref()) {
            ", merged into its base"
        } else {
            ""
        };
        format!("{place}{merged}: {}.", self.conclusion.counts)
    }

    /// Says what the change did to the results. Returns `None` unless the run is a comparison.
    pub(super) fn effect(&self) -> Option<String> {
        let base = self.run.base.as_ref()?;
        let name = base.source.commit.as_ref().map_or("the base".into(), |commit| format!("commit {commit:.12}"));
        Some(match self.run.comparison_gap() {
            Some(why) => format!("Nothing was compared with {name}, because {why}."),
            None => format!("Against {name}: {}.", tally(&self.compared)),
        })
    }

    /// Returns a heading, and each kind of edit that the change made to the suite. Returns `None` if it made none.
    pub(super) fn suite_edits(&self) -> Option<(String, Vec<EditGroup<'_>>)> {
        let edits = self.run.suite_edits.as_ref().filter(|edits| !edits.edits.is_empty())?;
        Some((format!("How the suite was edited since commit {:.12}", edits.since), edits.groups(MAX_EDITS_NAMED)))
    }

    /// Lists why the run is not proven, and what weakens the proof even if it is.
    pub(super) fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if self.run.not_required.is_some() {
            return gaps;
        }
        if !self.conclusion.open.is_empty() {
            gaps.push(format!("Not proven, because {}.", self.conclusion.open.join(", ")));
        }
        gaps.extend(self.pairs_without_result());
        gaps.extend(flaky_pairs(self.run).take(MAX_CAUSES));
        gaps.extend(weaknesses(self.run));
        gaps
    }

    /// Names the pairs that were skipped, blocked or not compared, in one sentence for each cause.
    fn pairs_without_result(&self) -> Vec<String> {
        let mut by_cause: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
        for pair in self.pairs() {
            let (entry, what) = match (pair.entry.status, pair.before) {
                (Status::Skip, _) => (pair.entry, "Skipped"),
                (Status::Blocked, _) => (pair.entry, "Blocked"),
                (_, Some(before)) if matches!(before.status, Status::Skip | Status::Blocked) => {
                    (before, "Not compared with the base")
                }
                _ => continue,
            };
            let cause = entry.cause.as_deref().and_then(|cause| cause.lines().next()).unwrap_or_default();
            by_cause.entry((what, cause)).or_default().push(&entry.id);
        }
        let mut sentences = Vec::new();
        for ((what, cause), ids) in by_cause.into_iter().take(MAX_CAUSES) {
            let (named, unnamed) = ids.split_at(ids.len().min(MAX_NAMED));
            let more = if unnamed.is_empty() { String::new() } else { format!(" and {} more", unnamed.len()) };
            sentences.push(format!("{what} ({cause}): {}{more}.", named.join(", ")));
        }
        sentences
    }
}

/// Names each pair that both passed and failed when it was repeated.
fn flaky_pairs(run: &RunRecord) -> impl Iterator<Item = String> {
    run.pairs.iter().filter_map(|pair| {
        let repeats = pair.repeats.filter(|repeats| repeats.passed > 0 && repeats.failed > 0)?;
        Some(format!("Flaky: {} failed {} of {} runs.", pair.id, repeats.failed, repeats.runs))
    })
}

/// Describes what weakens a proof without changing its verdict.
fn weaknesses(run: &RunRecord) -> Vec<String> {
    let mut sentences = Vec::new();
    if run.has_quick_build() {
        sentences.push(QUICK_BUILD.into());
    }
    let reused = run.pairs.iter().filter(|pair| pair.reused).count();
    if reused > 0 {
        sentences.push(format!("The run reused {} from an earlier run on the same inputs.", counted(reused, "pair")));
    }
    if run.source.dirty == Some(true) || run.suite.dirty == Some(true) {
        sentences.push("The working tree had uncommitted changes.".into());
    }
    if run.subject.as_ref().is_some_and(|subject| subject.mode == SubjectMode::Candidate) {
        sentences.push("The subject was supplied already built, so it is bound to no commit.".into());
    }
    let unpinned: Vec<&str> = run.images.iter().filter(|(_, image)| !image.pinned).map(|(name, _)| &**name).collect();
    match unpinned[..] {
        [] => {}
        [name] => sentences.push(format!("The image \"{name}\" is not pinned.")),
        _ => sentences.push(format!("The images \"{}\" are not pinned.", unpinned.join("\", \""))),
    }
    let of_hosts = run.hosts.values().filter_map(|host| Some(&host.facts.as_ref()?.engine));
    if run.engine.iter().chain(of_hosts).any(|engine| engine.caps == Caps::Watchdog) {
        sentences.push("The caps were enforced by a watchdog, not by the kernel.".into());
    }
    if !run.scan.withheld.is_empty() {
        sentences.push(format!("The scan withheld {}.", counted(run.scan.withheld.len(), "file")));
    }
    sentences
}

impl Binding {
    fn new(label: &str, name: Option<String>, remark: &str) -> Binding {
        Binding { label: label.into(), name, remark: remark.into() }
    }

    fn of_input(label: &str, input: &InputRecord) -> Binding {
        match (&input.commit, input.digest) {
            (Some(commit), _) => {
                let remark = if input.dirty == Some(false) { "clean" } else { "with changes" };
                Binding::new(label, Some(commit.clone()), remark)
            }
            (None, Some(digest)) => Binding::new(label, Some(digest.into()), "no commit"),
            (None, None) => Binding::new(label, None, "not available"),
        }
    }

    fn of_subject(run: &RunRecord, subject: &SubjectRecord) -> Binding {
        let Some(digest) = subject.digest else { return Binding::new("subject", None, "not built") };
        let is_reproduced = run.build.as_ref().is_some_and(|build| build.reproducible == Some(true));
        let remark = match subject.mode {
            SubjectMode::Built if is_reproduced => "built twice, with the same bytes",
            SubjectMode::Built if run.has_quick_build() => "a quick build of the source",
            SubjectMode::Built => "built from the source",
            SubjectMode::Candidate => "a candidate, bound to no commit",
        };
        Binding::new("subject", Some(digest.into()), remark)
    }
}

/// Lists what the proof is bound to, in the order in which reports show it.
pub(super) fn bindings(run: &RunRecord) -> Vec<Binding> {
    let mut all = vec![Binding::of_input("source", &run.source)];
    if let Some(request) = &run.pull_request {
        let merged = if run.source.commit.as_ref() == Some(&request.head) { "" } else { ", merged for this run" };
        let remark = format!("of pull request {}{merged}", request.number);
        all.push(Binding::new("head", Some(request.head.clone()), &remark));
    }
    if let Some(base) = &run.base {
        all.push(Binding::of_input("base", &base.source));
    }
    if run.suite.commit != run.source.commit {
        all.push(Binding::of_input("suite", &run.suite));
    }
    if run.not_required.is_some() {
        return all;
    }
    if let Some(subject) = &run.subject {
        all.push(Binding::of_subject(run, subject));
    }
    for (name, image) in &run.images {
        let remark = format!("{}, {}", image.platform, if image.pinned { "pinned" } else { "not pinned" });
        all.push(Binding::new(&format!("image \"{name}\""), Some(image.digest.into()), &remark));
    }
    if let Some(engine) = &run.engine {
        let strict = if run.overrides.strict { ", strict" } else { "" };
        all.push(Binding::new("engine", None, &format!("{engine}{strict}")));
    }
    if let Some(count) = run.shards {
        all.push(Binding::new("merged from", None, &counted(count, "shard")));
    }
    for (name, host) in run.hosts.iter().take(MAX_CAUSES) {
        let remark = match &host.facts {
            Some(facts) => format!("{}, Linux {}, {}", facts.platform, facts.kernel, facts.engine),
            None => "not reached".into(),
        };
        all.push(Binding::new(&format!("host \"{name}\""), None, &remark));
    }
    let allowed: u64 = run.scan.allowed.iter().map(|entry| entry.count).sum();
    let findings = counted(run.scan.findings.len(), "finding");
    let withheld = run.scan.withheld.len();
    all.push(Binding::new("scan", None, &format!("{findings}, {allowed} allowed, {withheld} withheld")));
    all.push(Binding::new("evidence digest", Some(run.evidence_digest().into()), ""));
    all
}
