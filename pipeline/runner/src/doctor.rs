//! `proofrun doctor`: a run's own checks, and what else can be known without changing anything.

use std::collections::BTreeMap;

use proofrun_cache::Cache;
use proofrun_config::Plan;
use proofrun_image::host_platform;
use proofrun_model::{EngineChoice, ImageSource};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

use crate::checkup::{self, Check, Level};
use crate::images::Resolver;

/// With no plan, only the machine is looked at.
pub fn doctor(plan: Option<&Plan>, choice: EngineChoice, gate: &Gate) -> Vec<Check> {
    let strict = plan.is_some_and(|plan| plan.overrides.strict);
    let (mut checks, platform, has_docker) = engines(choice, strict);
    let Some(plan) = plan else { return checks };
    checks.extend(plan.working_tree.repository.as_ref().map(|_| checkup::tool("git", &[])));
    checks.extend(checkup::project(plan));
    checks.push(
        match proofrun_evidence::stranger_in(&plan.places.out).unwrap_or_else(|failure| Some(failure.to_string())) {
            None => Check::ok("output", format!("{} can be written", plan.places.shown(&plan.places.out))),
            Some(why) => Check::problem(
                "output",
                format!("{} will not be replaced: {why}", plan.places.shown(&plan.places.out)),
                "move that away, or use --out",
            ),
        },
    );

    let mut resolver = Resolver {
        cache: &Cache::at(&plan.places.cache),
        places: &plan.places,
        declared: &plan.images,
        instead: &plan.overrides.images,
        lock: &plan.lock,
        platform,
        emit: None,
        interrupt: &Interrupt::default(),
        resolved: BTreeMap::new(),
    };
    for (name, source) in &plan.images {
        checks.push(match resolver.resolve(name) {
            Ok(Some(resolved)) => {
                Check::ok("images", format!("image `{name}` is in the cache, as {}", resolved.image.digest))
            }
            Ok(None) if matches!(source, ImageSource::Dockerfile { .. }) && !has_docker => Check::problem(
                "images",
                format!("image `{name}` has to be built, and there is no Docker or Podman"),
                "start a daemon",
            ),
            Ok(None) if matches!(source, ImageSource::Nix { .. }) => checkup::tool("nix", &[2, 8]),
            Ok(None) => Check::ok("images", format!("image `{name}` is not in the cache; the next run gets it")),
            Err(halt) => with_cure("images", &halt.about_image(name).cause(gate), "check its source in proofrun.toml"),
        });
        checks.push(checkup::pin(&resolver, name, strict));
    }
    checks
}

/// Also gives the platform of the engine that a run would use, and whether there is a daemon.
fn engines(choice: EngineChoice, strict: bool) -> (Vec<Check>, String, bool) {
    // The probe needs an empty image, which must not be left in the user's cache.
    let folder = match tempfile::tempdir() {
        Ok(folder) => folder,
        Err(error) => {
            return (
                vec![Check::problem("engine", format!("cannot probe: {error}"), "set TMPDIR to a writable folder")],
                host_platform(),
                false,
            );
        }
    };
    let open = |engine| {
        proofrun_sandbox::open_engine(engine, &Cache::at(folder.path()), &|_| {})
            .map(|engine| (engine.record(), engine.platform()))
    };
    let daemon = if choice == EngineChoice::Nested { ("nested", choice) } else { ("docker", EngineChoice::Docker) };
    let found = [("native", EngineChoice::Native), daemon].map(|(name, engine)| (name, engine, open(engine)));
    let is_wanted = |engine: EngineChoice| choice == EngineChoice::Auto || choice == engine;
    let used = found.iter().filter(|(_, engine, _)| is_wanted(*engine)).find_map(|(_, _, opened)| opened.as_ref().ok());

    let describe = |(name, engine, opened): &(&str, EngineChoice, Result<_, proofrun_sandbox::Error>)| match opened {
        Ok((record, _)) => Check::ok(
            "engine",
            format!(
                "{record}{}",
                if used.is_some_and(|used| std::ptr::eq(&used.0, record)) { "; a run uses this one" } else { "" }
            ),
        ),
        Err(error) => {
            let level = if used.is_none() && is_wanted(*engine) { Level::Problem } else { Level::Warning };
            Check { level, ..with_cure("engine", &format!("{name}: {error}"), "use the other engine") }
        }
    };
    let checks = found.iter().map(describe).chain(used.map(|(record, _)| checkup::caps(record, strict))).collect();
    (checks, used.map_or_else(host_platform, |(_, platform)| platform.clone()), found[1].2.is_ok())
}

/// proofrun's messages end with their cure, after a semicolon.
fn with_cure(topic: &'static str, message: &str, otherwise: &str) -> Check {
    let (message, cure) = message.rsplit_once("; ").unwrap_or((message, otherwise));
    Check::problem(topic, message, cure)
}
