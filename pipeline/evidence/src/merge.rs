//! Merges the bundles of a run's shards into one proof. The shards must have equal inputs, and hold each pair exactly
//! once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofrun_model::{BuildRecord, Caps, Overrides, Problem, RunRecord, Shard, Status};
use proofrun_scan::{Gate, Host, Policy, may_have_hidden_copies};

use crate::differences::input_differences;
use crate::{Absent, Error, Publishable, Result, Staging};

impl Staging {
    /// Copies in the evidence of each shard's bundle, one at a time, and returns the record of the whole run.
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
            let Some(shard) = run.overrides.shard else {
                let problem = Problem::new("it is no shard").with_help("make shards with `run --shard I/N`");
                return Err(named(vec![problem.to_string()]));
            };
            let differences = whole.as_ref().map(|whole| differences(whole, run)).unwrap_or_default();
            if !differences.is_empty() {
                let first = bundles[0].display();
                let explained = differences.iter().map(|line| format!("it does not belong with {first}: {line}"));
                return Err(named(explained.collect()));
            }
            if let Some(twin) = seen.insert(shard.index, path) {
                return Err(named(vec![format!("it is shard {shard}, and so is {}", twin.display())]));
            }
            if found_secret_unknown_to_others(run, policy) {
                finders.push(run.pairs.iter().filter_map(|pair| pair.path.clone()).collect());
            }
            let has_build = whole.as_ref().is_some_and(|whole| whole.build.is_some());
            let folders: &[&str] = if has_build { &["pairs", "recipes"] } else { &["pairs", "recipes", "build"] };
            self.adopt(&bundle, folders, "")?;
            whole = Some(match whole {
                Some(whole) => joined(whole, run).map_err(|problem| named(vec![problem]))?,
                None => run.clone(),
            });
        }

        let mut whole = whole.ok_or_else(|| Error::Refused(Problem::new("name the shards' bundles")))?;
        let count = whole.overrides.shard.take().map_or(0, |shard| shard.count);
        let missing: Vec<String> = (1..=count)
            .filter(|index| !seen.contains_key(index))
            .map(|index| format!("shard {} is missing", Shard { index, count }))
            .collect();
        if !missing.is_empty() {
            return Err(Error::Rejected(missing));
        }
        if let Some(pair) = whole.pairs.iter().find(|pair| pair.is_in_another_shard()) {
            return Err(Error::Rejected(vec![format!("no shard has `{}`", pair.id)]));
        }
        if !finders.is_empty() && count > 1 {
            // Only a shard that has seen every such secret has redacted all their copies.
            let safe = if finders.len() == 1 { finders.remove(0) } else { Vec::new() };
            self.withhold_output(&Gate::new(policy, &Host::default(), &[]), &mut whole, &safe)?;
        }
        Ok(RunRecord { shards: Some(count), ..whole })
    }
}

/// Whether a shard found a secret whose copies another shard could have stored without recognising them.
fn found_secret_unknown_to_others(shard: &RunRecord, policy: &Policy) -> bool {
    let is_own_rule = |rule: &str| policy.rules.iter().any(|own| own.name == rule);
    shard.scan.findings.iter().any(|finding| may_have_hidden_copies(&finding.rule) || is_own_rule(&finding.rule))
}

/// Describes each reason why `shard` cannot be part of the same run as `whole`.
fn differences(whole: &RunRecord, shard: &RunRecord) -> Vec<String> {
    // A shard makes only the images that its own pairs need, and one that is blocked may have no subject.
    let inputs = input_differences(whole, shard, Absent::Agrees);
    // A different image or source comes first, and explains a different subject by itself.
    let is_built_differently = inputs.first().is_some_and(|first| first.is_in_subject);
    let mut lines: Vec<String> = inputs.into_iter().map(|difference| difference.line).collect();
    let asked = |run: &RunRecord| Overrides {
        shard: run.overrides.shard.map(|shard| Shard { index: 0, ..shard }),
        engine: None,
        jobs: None,
        hosts: Vec::new(),
        built: false,
        fresh: false,
        ..run.overrides.clone()
    };
    if whole.source.commit != shard.source.commit || whole.source.dirty != shard.source.dirty {
        lines.push("it is of another commit".into());
    }
    if asked(whole) != asked(shard) {
        lines.push("it was run with other flags, or as one of another number of shards".into());
    }
    if !whole.pairs.iter().map(|pair| &pair.id).eq(shard.pairs.iter().map(|pair| &pair.id)) {
        lines.push("it has other pairs".into());
    }
    if is_built_differently {
        lines.push("build once with `proofrun build`, and give each shard that file with --built".into());
    }
    lines
}

/// Adds a shard's results to the record of the whole run. It fails if both have run the same pair.
fn joined(mut whole: RunRecord, shard: &RunRecord) -> Result<RunRecord, String> {
    for (own, other) in whole.pairs.iter_mut().zip(&shard.pairs).filter(|(_, other)| !other.is_in_another_shard()) {
        // What no shard was to run is skipped by them all.
        let is_skipped_by_both = [&*own, other].iter().all(|pair| pair.status == Status::Skip && pair.path.is_none());
        if own.is_in_another_shard() {
            *own = other.clone();
        } else if !is_skipped_by_both {
            return Err(format!("another shard has `{}` too", own.id));
        }
    }
    let has_failed = |build: &Option<BuildRecord>| build.as_ref().is_some_and(|build| build.status == Status::Fail);
    if whole.build.is_none() || has_failed(&shard.build) && !has_failed(&whole.build) {
        whole.build.clone_from(&shard.build);
    }
    if let Some(build) = &mut whole.build {
        build.quick |= shard.has_quick_build();
    }
    whole.subject = whole.subject.filter(|subject| subject.digest.is_some()).or(shard.subject.clone());
    // The whole run is recorded with the weakest caps of any shard.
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
