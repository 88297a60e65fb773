//! Why two runs have different evidence digests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use proofrun_model::{Digest, PairEntry, RunRecord};

/// How to treat an input that only one of two runs has.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    Differs,
    Agrees,
}

/// Describes each input that differs between two runs, in one line each.
pub fn differing_inputs(was: &RunRecord, now: &RunRecord, absent: Absent) -> Vec<String> {
    input_differences(was, now, absent).into_iter().map(|difference| difference.line).collect()
}

/// One input that differs between two runs.
pub(crate) struct InputDifference {
    pub line: String,
    /// Whether the input is the subject, or one of its files.
    pub is_in_subject: bool,
}

/// Finds the inputs that differ: first the images, the source, the subject and the suite, and then the subject's files.
pub(crate) fn input_differences(was: &RunRecord, now: &RunRecord, absent: Absent) -> Vec<InputDifference> {
    let (mut old, mut new) = (inputs_of(was), inputs_of(now));
    if absent == Absent::Agrees {
        old.retain(|input, _| new.contains_key(input));
        new.retain(|input, _| old.contains_key(input));
    }
    let mut differences = Vec::new();
    for (input, line) in differing(&old, &new) {
        differences.push(InputDifference { line, is_in_subject: *input == Input::Subject });
    }
    let (old, new) = (subject_files_of(was), subject_files_of(now));
    if !old.is_empty() && !new.is_empty() {
        differences.extend(differing(&old, &new).map(|(_, line)| InputDifference { line, is_in_subject: true }));
    }
    differences
}

/// Something that a run's evidence digest covers. Differences are listed in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Input {
    /// An image, by its name in backticks.
    Image(String),
    Source,
    Subject,
    Suite,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input::Image(name) => write!(f, "the image {name}"),
            Input::Source => f.write_str("the source"),
            Input::Subject => f.write_str("the subject"),
            Input::Suite => f.write_str("the suite"),
        }
    }
}

fn inputs_of(run: &RunRecord) -> BTreeMap<Input, Digest> {
    let subject = run.subject.as_ref().and_then(|subject| subject.digest);
    let own = [(Input::Source, run.source.digest), (Input::Suite, run.suite.digest), (Input::Subject, subject)];
    let images = run.images.iter().map(|(name, image)| (Input::Image(format!("`{name}`")), image.digest));
    own.into_iter().filter_map(|(input, digest)| Some((input, digest?))).chain(images).collect()
}

fn subject_files_of(run: &RunRecord) -> BTreeMap<String, String> {
    let files = run.subject.iter().flat_map(|subject| &subject.files);
    files.map(|file| (format!("the subject's file {}", file.path), format!("sha256:{}", file.sha256))).collect()
}

/// Describes each pair whose status or checks differ between two runs, in one line each.
pub fn differing_pairs(was: &RunRecord, now: &RunRecord) -> Vec<String> {
    let result = |pair: &PairEntry| {
        let checks = pair.checks.map(|checks| format!(" (checks {:.12})", checks.hex())).unwrap_or_default();
        (format!("the pair `{}`", pair.id), format!("{}{checks}", pair.status))
    };
    let results = |run: &RunRecord| -> BTreeMap<String, String> { run.pairs.iter().map(result).collect() };
    differing(&results(was), &results(now)).map(|(_, line)| line).collect()
}

/// Yields each key whose value differs, with a line that says how.
fn differing<'a, K: Ord + fmt::Display, V: PartialEq + ToString>(
    was: &'a BTreeMap<K, V>,
    now: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, String)> {
    let shown = |value: Option<&V>| value.map_or("absent".into(), V::to_string);
    let keys: BTreeSet<&K> = was.keys().chain(now.keys()).filter(|key| was.get(key) != now.get(key)).collect();
    keys.into_iter().map(move |key| (key, format!("{key} was {}, and is {}", shown(was.get(key)), shown(now.get(key)))))
}
