//! What every report says at its top: what the proof is bound to, and what it leaves open.

use std::collections::BTreeMap;

use proofrun_model::text::counted;
use proofrun_model::{Caps, Digest, EditGroup, InputRecord, RunRecord, Status, SubjectMode, SubjectRecord, tally};

use super::ReportModel;

const MAX_CAUSES: usize = 10;
const MAX_EDITS_NAMED: usize = 20;
const MAX_NAMED: usize = 5;

pub(super) const QUICK_BUILD: &str =
    "The subject comes from a quick build, so a fresh one may differ. Run with --fresh to prove the commit.";

pub(super) struct Binding {
    pub label: String,
    /// A commit or a digest.
    pub name: Option<String>,
    pub remark: String,
}

impl ReportModel<'_> {
    pub(super) fn headline(&self) -> String {
        if self.run.not_required.is_some() { "not required".into() } else { self.conclusion.verdict.to_string() }
    }

    /// One sentence under the headline.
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

    /// What the change did.
    pub(super) fn effect(&self) -> Option<String> {
        let base = self.run.base.as_ref()?;
        let name = base.source.commit.as_ref().map_or("the base".into(), |commit| format!("commit {commit:.12}"));
        Some(match self.run.comparison_gap() {
            Some(why) => format!("Nothing was compared with {name}, because {why}."),
            None => format!("Against {name}: {}.", tally(&self.compared)),
        })
    }

    /// A heading, and each kind of edit that the change made to the suite. `None` where it made none.
    pub(super) fn suite_edits(&self) -> Option<(String, Vec<EditGroup<'_>>)> {
        let edits = self.run.suite_edits.as_ref().filter(|edits| !edits.edits.is_empty())?;
        Some((format!("How the suite was edited since commit {:.12}", edits.since), edits.groups(MAX_EDITS_NAMED)))
    }

    /// Why it is not proven, and what weakens it even if it is.
    pub(super) fn gaps(&self) -> Vec<String> {
        let run = self.run;
        if run.not_required.is_some() {
            return Vec::new();
        }
        let mut gaps = Vec::from_iter(
            (!self.conclusion.open.is_empty())
                .then(|| format!("Not proven, because {}.", self.conclusion.open.join(", "))),
        );
        let mut by_cause: BTreeMap<(String, &str), Vec<&str>> = BTreeMap::new();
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
            by_cause.entry((what.into(), cause)).or_default().push(&entry.id);
        }
        gaps.extend(by_cause.iter().take(MAX_CAUSES).map(|((what, cause), ids)| {
            let more =
                ids.len().checked_sub(MAX_NAMED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
            format!("{what} ({cause}): {}{more}.", ids[..ids.len().min(MAX_NAMED)].join(", "))
        }));
        let flaky = run.pairs.iter().filter_map(|pair| {
            Some((&pair.id, pair.repeats.filter(|repeats| repeats.passed > 0 && repeats.failed > 0)?))
        });
        gaps.extend(
            flaky
                .take(MAX_CAUSES)
                .map(|(id, repeats)| format!("Flaky: {id} failed {} of {} runs.", repeats.failed, repeats.runs)),
        );
        let unpinned: Vec<&str> =
            run.images.iter().filter(|(_, image)| !image.pinned).map(|(name, _)| &**name).collect();
        let mut engines =
            run.engine.iter().chain(run.hosts.values().filter_map(|host| Some(&host.facts.as_ref()?.engine)));
        let reused = run.pairs.iter().filter(|pair| pair.reused).count();
        let weaknesses = [
            (run.has_quick_build(), QUICK_BUILD.into()),
            (
                reused > 0,
                format!(
                    "Not run again, but reused from an earlier run on the same inputs: {}.",
                    counted(reused, "pair")
                ),
            ),
            (
                run.source.dirty == Some(true) || run.suite.dirty == Some(true),
                "The run had changes that no commit holds.".into(),
            ),
            (
                run.subject.as_ref().is_some_and(|subject| subject.mode == SubjectMode::Candidate),
                "The subject was handed over ready, and is bound to no commit.".into(),
            ),
            (!unpinned.is_empty(), format!("No pin vouches for the image \"{}\".", unpinned.join("\", \""))),
            (engines.any(|engine| engine.caps == Caps::Watchdog), "A watchdog held the caps, not the kernel.".into()),
            (!run.scan.withheld.is_empty(), format!("The scan withheld {}.", counted(run.scan.withheld.len(), "file"))),
        ];
        gaps.extend(weaknesses.into_iter().filter_map(|(applies, gap)| applies.then_some(gap)));
        gaps
    }
}

pub(super) fn bindings(run: &RunRecord) -> Vec<Binding> {
    let binding =
        |label: &str, name: Option<String>, remark: &str| Binding { label: label.into(), name, remark: remark.into() };
    let named = |digest: Option<Digest>| digest.map(String::from);
    let input = |label, input: &InputRecord| match (&input.commit, input.dirty) {
        (None, _) => {
            binding(label, named(input.digest), if input.digest.is_some() { "no commit" } else { "not available" })
        }
        (commit, dirty) => binding(label, commit.clone(), if dirty == Some(false) { "clean" } else { "with changes" }),
    };
    let is_reproduced = run.build.as_ref().is_some_and(|build| build.reproducible == Some(true));
    let subject = |subject: &SubjectRecord| match (subject.digest, subject.mode) {
        (None, _) => binding("subject", None, "not built"),
        (digest, SubjectMode::Built) if is_reproduced => {
            binding("subject", named(digest), "built twice, with the same bytes")
        }
        (digest, SubjectMode::Built) if run.has_quick_build() => {
            binding("subject", named(digest), "a quick build of the source")
        }
        (digest, SubjectMode::Built) => binding("subject", named(digest), "built from the source"),
        (digest, SubjectMode::Candidate) => binding("subject", named(digest), "a candidate, bound to no commit"),
    };

    let mut all = vec![input("source", &run.source)];
    all.extend(run.pull_request.iter().map(|request| {
        let is_merge = run.source.commit.as_ref() != Some(&request.head);
        let remark =
            format!("of pull request {}{}", request.number, if is_merge { ", merged for this run" } else { "" });
        binding("head", Some(request.head.clone()), &remark)
    }));
    all.extend(run.base.iter().map(|base| input("base", &base.source)));
    all.extend((run.suite.commit != run.source.commit).then(|| input("suite", &run.suite)));
    if run.not_required.is_some() {
        return all;
    }
    all.extend(run.subject.iter().map(subject));
    all.extend(run.images.iter().map(|(name, image)| {
        let remark = format!("{}, {}", image.platform, if image.pinned { "pinned" } else { "not pinned" });
        binding(&format!("image \"{name}\""), named(Some(image.digest)), &remark)
    }));
    let lane = if run.overrides.strict { ", strict" } else { "" };
    all.extend(run.engine.iter().map(|engine| binding("engine", None, &format!("{engine}{lane}"))));
    all.extend(run.shards.map(|count| binding("merged from", None, &counted(count, "shard"))));
    all.extend(run.hosts.iter().take(MAX_CAUSES).map(|(name, host)| {
        let remark = host.facts.as_ref().map_or("not reached".into(), |facts| {
            format!("{}, Linux {}, {}", facts.platform, facts.kernel, facts.engine)
        });
        binding(&format!("host \"{name}\""), None, &remark)
    }));
    let allowed: u64 = run.scan.allowed.iter().map(|entry| entry.count).sum();
    let (findings, withheld) = (counted(run.scan.findings.len(), "finding"), run.scan.withheld.len());
    all.push(binding("scan", None, &format!("{findings}, {allowed} allowed, {withheld} withheld")));
    all.push(binding("evidence digest", named(Some(run.evidence_digest())), ""));
    all
}
