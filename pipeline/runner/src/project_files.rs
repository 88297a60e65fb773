//! What a run writes in the user's project: snapshots and pins. It comes last, because both are among the frozen inputs.

use proofrun_build::ImageResolver;
use proofrun_config::{Lock, Plan};
use proofrun_model::{Events, ImageSource, IoFailure, Pair, RunRecord, Status};
use proofrun_pair::{NewSnapshot, SnapshotFolder};
use proofrun_scan::Gate;

/// Writes the new snapshots and prunes the unused ones. An error is returned only after all have been tried.
pub(crate) fn update_snapshots(
    folder: SnapshotFolder,
    pairs: &[Pair],
    new: Vec<NewSnapshot>,
    record: &mut RunRecord,
    gate: &Gate,
    events: Events,
) -> Result<(), IoFailure> {
    let mut first_failure = None;
    for snapshot in new {
        let written = snapshot.write(gate, events);
        // One that is not written must keep the run from being proven too, unless a finding does so already.
        if !matches!(written, Ok(false)) || record.scan.findings.is_empty() {
            record.snapshots_changed.push(snapshot.shown);
        }
        first_failure = first_failure.or(written.err());
    }
    let have_all_passed = record.pairs.iter().all(|pair| pair.status == Status::Pass || pair.excused);
    record.snapshots_changed.extend(folder.prune(pairs, have_all_passed, events));
    folder.note_outdated(pairs, events);
    first_failure.map_or(Ok(()), Err)
}

/// Pins each registry image that this run has used without a pin.
pub(crate) fn pin_first_uses(plan: &Plan, resolver: &ImageResolver, events: Events) {
    for (name, resolved) in &resolver.resolved {
        let source = &plan.images[name];
        if resolved.pinned || resolver.instead.contains_key(name) || !matches!(source, ImageSource::Reference(_)) {
            continue;
        }
        let pin = |lock: &mut Lock| lock.set(name, source, &resolver.platform, resolved.pin());
        events.note(&match Lock::update(&plan.places.lock_file(), &plan.images, pin) {
            Ok(()) => format!("pinned the image `{name}` in proofrun.lock; commit that file"),
            Err(error) => format!("could not pin the image `{name}`: {error}"),
        });
    }
}
