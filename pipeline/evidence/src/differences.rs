//! Why two runs have different evidence digests.

use std::collections::{BTreeMap, BTreeSet};

use proofrun_model::{Digest, PairEntry, RunRecord};

/// What to make of an input that only one of the two has.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    Differs,
    Agrees,
}

/// One line for each input that differs.
pub fn differing_inputs(was: &RunRecord, now: &RunRecord, absent: Absent) -> Vec<String> {
    let inputs = |run: &RunRecord| -> BTreeMap<String, Digest> {
        let subject = run.subject.as_ref().and_then(|subject| subject.digest);
        let own = [("the source", run.source.digest), ("the suite", run.suite.digest), ("the subject", subject)];
        let images = run.images.iter().map(|(name, image)| (format!("the image `{name}`"), image.digest));
        own.into_iter().filter_map(|(name, digest)| Some((name.into(), digest?))).chain(images).collect()
    };
    let files = |run: &RunRecord| -> BTreeMap<String, String> {
        let files = run.subject.iter().flat_map(|subject| &subject.files);
        files.map(|file| (format!("the subject's file {}", file.path), format!("sha256:{}", file.sha256))).collect()
    };
    let (mut old, mut new) = (inputs(was), inputs(now));
    if absent == Absent::Agrees {
        old.retain(|name, _| new.contains_key(name));
        new.retain(|name, _| old.contains_key(name));
    }
    let mut lines = differing(old, new);
    let (was, now) = (files(was), files(now));
    if !was.is_empty() && !now.is_empty() {
        lines.extend(differing(was, now));
    }
    lines
}

/// One line for each pair whose status or checks differ.
pub fn differing_pairs(was: &RunRecord, now: &RunRecord) -> Vec<String> {
    let result = |pair: &PairEntry| {
        let checks = pair.checks.map(|checks| format!(" (checks {:.12})", checks.hex())).unwrap_or_default();
        (format!("the pair `{}`", pair.id), format!("{}{checks}", pair.status))
    };
    differing(was.pairs.iter().map(result).collect(), now.pairs.iter().map(result).collect())
}

fn differing<T: PartialEq + ToString>(was: BTreeMap<String, T>, now: BTreeMap<String, T>) -> Vec<String> {
    let shown = |value: Option<&T>| value.map_or("absent".into(), T::to_string);
    let names: BTreeSet<&String> =
        was.keys().chain(now.keys()).filter(|name| was.get(*name) != now.get(*name)).collect();
    names
        .into_iter()
        .map(|name| format!("{name} was {}, and is {}", shown(was.get(name)), shown(now.get(name))))
        .collect()
}
