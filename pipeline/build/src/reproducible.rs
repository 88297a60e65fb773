//! `--reproducible`: where the files of a second build differ from those of the first.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proofrun_model::Reason;
use proofrun_model::text::{counted, one_line, quoted};
use proofrun_scan::Gate;
use proofrun_source::Tree;
use proofrun_step::{StageError, StepRecorder};
use proofrun_system::{Interrupt, Interrupted};

const MAX_NAMED: usize = 20;
/// How many bytes to show on each side of the first difference.
const AROUND: usize = 30;
/// How far from an excerpt a secret may be before the excerpt could hold a part of it.
const SECRET_REACH: usize = 8 << 10;

/// Compares two builds, and records a failure if they differ. Returns whether they are the same.
pub(crate) fn compare_builds(
    first: &Tree,
    second: &Tree,
    recorder: &mut StepRecorder,
    gate: &Gate,
) -> Result<bool, StageError> {
    let identity = |tree: &Tree, path: &Path| tree.get(path).map(|entry| (entry.kind, entry.digest));
    let paths = first.entries().iter().chain(second.entries()).map(|entry| entry.path.as_path());
    let differing: BTreeSet<&Path> = paths.filter(|path| identity(first, path) != identity(second, path)).collect();
    if differing.is_empty() {
        return Ok(true);
    }
    let mut cause = format!("it is not reproducible: two builds differ in {}", counted(differing.len(), "file"));
    for path in differing.iter().take(MAX_NAMED) {
        let how = match (first.get(path), second.get(path)) {
            (Some(one), Some(other)) if one.digest == other.digest => "its mode differs".into(),
            (Some(one), Some(other)) => describe_difference(&first.read(one)?, &second.read(other)?, gate),
            (Some(_), None) => "only the first build has it".into(),
            (None, _) => "only the second build has it".into(),
        };
        cause += &format!("\n{}: {how}", one_line(path.as_os_str().as_encoded_bytes()));
    }
    cause += "\nFor a time, use SOURCE_DATE_EPOCH; sort what is listed, and seed what is random.";
    recorder.fail(Reason::Check, cause);
    Ok(false)
}

/// Says how much of two versions of a file differs, and shows the first place.
fn describe_difference(one: &[u8], other: &[u8], gate: &Gate) -> String {
    let at = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let extent = if one.len() == other.len() {
        let differing = one.iter().zip(other).filter(|(a, b)| a != b).count();
        format!("{} of {}", counted(differing, "byte"), one.len())
    } else {
        format!("the sizes, {} and {}", one.len(), other.len())
    };
    let mut place = format!("byte {at}");
    if str::from_utf8(one).is_ok() {
        place += &format!(", line {}", one[..at].split(|byte| *byte == b'\n').count());
    }
    // An excerpt could cut a secret, so it is shown only where its surroundings hold none.
    let excerpt = |bytes: &[u8]| {
        let around = |width: usize| &bytes[at.saturating_sub(width)..bytes.len().min(at + width)];
        if gate.mask(around(SECRET_REACH)).is_changed() {
            "(near a secret)".into()
        } else {
            quoted(around(AROUND), 2 * AROUND)
        }
    };
    format!("{extent}, from {place}\n  first   {}\n  second  {}", excerpt(one), excerpt(other))
}

/// Waits until the clock shows another second. Two quick builds could otherwise embed the same time by chance.
pub(crate) fn wait_for_another_second(interrupt: &Interrupt) -> Result<(), Interrupted> {
    let into_second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_millis();
    interrupt.sleep(Duration::from_millis((1020 - into_second).into()))
}
