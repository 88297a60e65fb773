//! Shards into one proof: equal inputs, and each pair exactly once.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use proofrun_model::{Caps, Overrides, Problem, RunRecord, Shard, Status};
use proofrun_scan::{Gate, Host, Policy, may_have_hidden_copies};

use crate::{Absent, Error, Publishable, Result, Staging, differing_inputs};

impl Staging {
    /// Takes in one shard at a time, and gives the record of the whole.
    pub fn merge(&self, bundles: &[PathBuf], policy: &Policy) -> Result<RunRecord> {
        let mut whole: Option<RunRecord> = None;
        let mut seen: BTreeMap<usize, &Path> = BTreeMap::new();
        // For each shard that found a secret which the others could not have known for one, the folders of its pairs.
        let mut finders: Vec<Vec<String>> = Vec::new();
        for path in bundles {
            let named = |problems: Vec<String>| {
                Error::Rejected(problems.iter().map(|problem| format!("{}: {problem}", path.display())).collect())
            };
            let bundle = Publishable::check(path, policy.clone()).map_err(|error| match error {
                Error::Rejected(problems) => named(problems),
                other => other,
            })?;
            let run = &bundle.manifest().run;
            let shard = run
                .overrides
                .shard
                .ok_or_else(|| named(vec!["it is no shard; make shards with `run --shard I/N`".into()]))?;
            let differences = whole.as_ref().map(|whole| differences(whole, run)).unwrap_or_default();
            if !differences.is_empty() {
                return Err(named(
                    differences
                        .iter()
                        .map(|difference| format!("it does not belong with {}: {difference}", bundles[0].display()))
                        .collect(),
                ));
            }
            if let Some(twin) = seen.insert(shard.index, path) {
                return Err(named(vec![format!("it is shard {shard}, and so is {}", twin.display())]));
            }
            if run.scan.findings.iter().any(|finding| {
                may_have_hidden_copies(&finding.rule) || policy.rules.iter().any(|own| own.name == finding.rule)
            }) {
                finders.push(run.pairs.iter().filter_map(|pair| pair.path.clone()).collect());
            }
            let takes_build = whole.as_ref().is_none_or(|whole| whole.build.is_none());
            self.adopt(&bundle, &["pairs", "recipes", "build"][..if takes_build { 3 } else { 2 }], "")?;
            whole = Some(match whole {
                Some(whole) => joined(whole, run).map_err(|problem| named(vec![problem]))?,
                None => run.clone(),
            });
        }

        let mut whole = whole.ok_or_else(|| Error::Refused(Problem::new("name the shards' bundles")))?;
        let count = whole.overrides.shard.take().map_or(0, |shard| shard.count);
        let missing = (1..=count)
            .filter(|index| !seen.contains_key(index))
            .map(|index| format!("shard {} is missing", Shard { index, count }));
        let mut problems: Vec<String> = missing.collect();
        problems.extend(
            whole
                .pairs
                .iter()
                .find(|pair| pair.is_in_another_shard() && problems.is_empty())
                .map(|pair| format!("no shard has `{}`", pair.id)),
        );
        if !problems.is_empty() {
            return Err(Error::Rejected(problems));
        }
        if !finders.is_empty() && count > 1 {
            // Only a shard that has seen every such secret has redacted all their copies.
            let safe = if finders.len() == 1 { finders.remove(0) } else { Vec::new() };
            self.withhold_output(&Gate::new(policy, &Host::default(), &[]), &mut whole, &safe)?;
        }
        Ok(RunRecord { shards: Some(count), ..whole })
    }
}

fn differences(whole: &RunRecord, shard: &RunRecord) -> Vec<String> {
    // A shard makes only the images that its own pairs need, and one that is blocked may have no subject.
    let mut lines = differing_inputs(whole, shard, Absent::Agrees);
    let asked = |run: &RunRecord| Overrides {
        shard: run.overrides.shard.map(|shard| Shard { index: 0, ..shard }),
        engine: None,
        jobs: None,
        hosts: Vec::new(),
        built: false,
        fresh: false,
        ..run.overrides.clone()
    };
    let others = [
        (
            whole.source.commit != shard.source.commit || whole.source.dirty != shard.source.dirty,
            "it is of another commit",
        ),
        (asked(whole) != asked(shard), "it was run with other flags, or as one of another number of shards"),
        (!whole.pairs.iter().map(|pair| &pair.id).eq(shard.pairs.iter().map(|pair| &pair.id)), "it has other pairs"),
    ];
    lines.extend(others.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line.into()));
    if lines.first().is_some_and(|line| line.starts_with("the subject")) {
        lines.push("build once with `proofrun build`, and give each shard that file with --built".into());
    }
    lines
}

fn joined(mut whole: RunRecord, shard: &RunRecord) -> Result<RunRecord, String> {
    for (own, other) in whole.pairs.iter_mut().zip(&shard.pairs).filter(|(_, other)| !other.is_in_another_shard()) {
        match own.is_in_another_shard() {
            true => *own = other.clone(),
            // What no shard was to run is skipped by them all.
            false if [&*own, other].iter().all(|pair| pair.status == Status::Skip && pair.path.is_none()) => {}
            false => return Err(format!("another shard has `{}` too", own.id)),
        }
    }
    let has_failed =
        |build: &Option<proofrun_model::BuildRecord>| build.as_ref().is_some_and(|build| build.status == Status::Fail);
    if whole.build.is_none() || has_failed(&shard.build) && !has_failed(&whole.build) {
        whole.build.clone_from(&shard.build);
    }
    if let Some(build) = &mut whole.build {
        build.quick |= shard.has_quick_build();
    }
    whole.subject = whole.subject.filter(|subject| subject.digest.is_some()).or(shard.subject.clone());
    // The weakest caps are the whole's.
    whole.engine =
        shard.engine.clone().filter(|engine| engine.caps == Caps::Watchdog).or(whole.engine).or(shard.engine.clone());
    whole.images.extend(shard.images.clone());
    whole.hosts.extend(shard.hosts.clone());
    whole.interrupted |= shard.interrupted;
    whole.snapshots_changed.extend(shard.snapshots_changed.clone());
    whole.started_at = whole.started_at.min(shard.started_at);
    whole.duration_ms = whole.duration_ms.max(shard.duration_ms);
    whole.scan.absorb(shard.scan.clone());
    Ok(whole)
}
