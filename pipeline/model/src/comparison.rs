//! The same suite on the subject of another commit, and what that says of each pair.

use std::fmt;

use serde::Serialize;

use crate::{BuildRecord, PairEntry, RunRecord, Status, SubjectRecord};

/// The folder of a bundle that holds the base's `build`, `recipes` and `pairs`.
pub const BASE_FOLDER: &str = "base/";

/// How a pair's result differs from its result on the base. The variants are in the order in which a reviewer needs
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Broken,
    /// The pair would count as fixed, but the change has edited what it expects.
    ReRecorded,
    Fixed,
    StillFailing,
    NotCompared,
    Unchanged,
}

impl Change {
    /// Whether the pair passes on one side and fails on the other.
    pub fn is_flip(self) -> bool {
        matches!(self, Change::Broken | Change::ReRecorded | Change::Fixed)
    }

    /// Classifies two results of one pair. A pair that did not run on both sides is not compared.
    fn between(before: &PairEntry, after: &PairEntry) -> Change {
        match (before.status, after.status) {
            (Status::Fail, Status::Pass) if after.edited => Change::ReRecorded,
            (Status::Pass, Status::Fail) => Change::Broken,
            (Status::Fail, Status::Pass) => Change::Fixed,
            (Status::Fail, Status::Fail) => Change::StillFailing,
            (Status::Pass, Status::Pass) => Change::Unchanged,
            _ => Change::NotCompared,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Change::Broken => "broken",
            Change::Fixed => "fixed",
            Change::ReRecorded => "re-recorded",
            Change::StillFailing => "still failing",
            Change::NotCompared => "not compared",
            Change::Unchanged => "unchanged",
        })
    }
}

/// One pair's results on the base and on the commit under test.
#[derive(Debug, Serialize)]
pub struct Compared<'a> {
    pub change: Change,
    pub before: &'a PairEntry,
    pub after: &'a PairEntry,
}

impl RunRecord {
    /// Says what the change did to a pair. Where both sides have the same subject, a pair that differs is only flaky.
    pub fn change_between(&self, before: &PairEntry, after: &PairEntry) -> Change {
        match Change::between(before, after) {
            change if change.is_flip() && self.has_the_subject_of_its_base() => Change::NotCompared,
            change => change,
        }
    }

    fn has_the_subject_of_its_base(&self) -> bool {
        let digest = |subject: &Option<SubjectRecord>| subject.as_ref()?.digest;
        self.base
            .as_ref()
            .is_some_and(|base| digest(&base.subject).is_some() && digest(&base.subject) == digest(&self.subject))
    }

    /// Returns each pair beside its result on the base, sorted by kind of change. A pair that both sides skipped is
    /// left out.
    pub fn compared(&self) -> Vec<Compared<'_>> {
        let both = self.base.iter().flat_map(|base| &base.pairs).zip(&self.pairs);
        let mut all: Vec<Compared> = both
            .filter(|(before, after)| (before.status, after.status) != (Status::Skip, Status::Skip))
            .map(|(before, after)| Compared { change: self.change_between(before, after), before, after })
            .collect();
        all.sort_by_key(|pair| pair.change);
        all
    }

    /// Returns the reason why the comparison says nothing about the change, if there is one.
    pub fn comparison_gap(&self) -> Option<&'static str> {
        let base = self.base.as_ref()?;
        let has_failed = |build: &Option<BuildRecord>| build.as_ref().is_some_and(|build| build.status != Status::Pass);
        if has_failed(&base.build) {
            Some("the base does not build")
        } else if self.has_the_subject_of_its_base()
            && base.pairs.iter().zip(&self.pairs).any(|(before, after)| Change::between(before, after).is_flip())
        {
            Some("both commits build the same subject, so a pair that passes on only one of them is flaky")
        } else if self.compared().iter().all(|pair| pair.change == Change::NotCompared) {
            Some("no pair ran on both sides")
        } else if base.source.commit == self.source.commit && base.source.digest == self.source.digest {
            Some("the base is this very commit")
        } else {
            None
        }
    }
}

/// Counts the pairs by kind of change, as in `1 fixed, 0 broken, 4 unchanged`.
pub fn tally(compared: &[Compared]) -> String {
    use Change::*;
    let count = |change| (compared.iter().filter(|pair| pair.change == change).count(), change);
    let counts = [Fixed, Broken, ReRecorded, Unchanged, StillFailing, NotCompared].map(count).into_iter();
    let shown = counts.filter(|(count, change)| *count > 0 || matches!(change, Fixed | Broken));
    shown.map(|(count, change)| format!("{count} {change}")).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Base, Digest, SubjectMode};

    #[test]
    fn a_pair_is_fixed_only_by_another_subject() {
        let side = |subject: &str, status| RunRecord {
            subject: Some(SubjectRecord {
                digest: Some(Digest::of(subject)),
                files_digest: None,
                mode: SubjectMode::Built,
                commit: None,
                files: Vec::new(),
            }),
            pairs: vec![PairEntry::not_run("pair", status, "")],
            ..RunRecord::default()
        };
        let compared_with = |base: &str| {
            let RunRecord { source, subject, build, pairs, scan, .. } = side(base, Status::Fail);
            RunRecord { base: Some(Base { source, subject, build, pairs, scan }), ..side("new", Status::Pass) }
        };
        assert_eq!(compared_with("old").compared()[0].change, Change::Fixed);
        assert_eq!(compared_with("new").compared()[0].change, Change::NotCompared);
        assert!(compared_with("new").comparison_gap().unwrap().contains("flaky"));
    }
}
