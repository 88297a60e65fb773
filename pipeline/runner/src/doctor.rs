//! `proofrun doctor`: a run's own checks, and what else can be known without changing anything.

use proofrun_build::ImageResolver;
use proofrun_cache::Cache;
use proofrun_config::{Places, Plan};
use proofrun_evidence::stranger_in;
use proofrun_image::host_platform;
use proofrun_model::{EngineChoice, ImageSource, Problem};
use proofrun_sandbox::open_engine;
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

use crate::preflight::{self, Check, Level};

/// Checks this machine and, if there is a plan, its project.
pub fn doctor(plan: Option<&Plan>, choice: EngineChoice, gate: &Gate) -> Vec<Check> {
    let strict = plan.is_some_and(|plan| plan.overrides.strict);
    let mut engines = probe_engines(choice, strict);
    let mut checks = std::mem::take(&mut engines.checks);
    let Some(plan) = plan else { return checks };
    if plan.working_tree.repository.is_some() {
        checks.push(preflight::tool("git", &[]));
    }
    checks.extend(preflight::project(plan));
    checks.push(output_folder(&plan.places));
    checks.extend(images(plan, engines, gate));
    checks
}

fn output_folder(places: &Places) -> Check {
    let shown = places.shown(&places.out);
    match stranger_in(&places.out).unwrap_or_else(|failure| Some(failure.to_string())) {
        None => Check::ok("output", format!("{shown} can be written")),
        Some(why) => {
            Check::problem("output", format!("{shown} will not be replaced: {why}"), "move that away, or use --out")
        }
    }
}

fn images(plan: &Plan, engines: Engines, gate: &Gate) -> Vec<Check> {
    let cache = Cache::at(&plan.places.cache);
    let interrupt = Interrupt::default();
    let mut resolver = ImageResolver { platform: engines.platform, ..ImageResolver::new(plan, &cache, &interrupt) };
    let mut checks = Vec::new();
    for (name, source) in &plan.images {
        checks.push(match (resolver.resolve(name), source) {
            (Ok(Some(resolved)), _) => {
                Check::ok("images", format!("image `{name}` is in the cache, as {}", resolved.image.digest))
            }
            (Ok(None), ImageSource::Dockerfile { .. }) if !engines.has_daemon => Check::problem(
                "images",
                format!("image `{name}` has to be built, and there is no Docker or Podman"),
                "start a daemon",
            ),
            (Ok(None), ImageSource::Nix { .. }) => preflight::tool("nix", &[2, 8]),
            (Ok(None), _) => Check::ok("images", format!("image `{name}` is not in the cache; the next run gets it")),
            (Err(error), _) => {
                with_help("images", error.about("image", name).into_problem(gate), "check its source in proofrun.toml")
            }
        });
        checks.push(preflight::pin(&resolver, name, plan.overrides.strict));
    }
    checks
}

/// What trying the native engine and a daemon has shown.
struct Engines {
    checks: Vec<Check>,
    /// The platform of the engine that a run would use.
    platform: String,
    has_daemon: bool,
}

fn probe_engines(choice: EngineChoice, strict: bool) -> Engines {
    let mut engines = Engines { checks: Vec::new(), platform: host_platform(), has_daemon: false };
    // The probe needs an empty image, which must not be left in the user's cache.
    let folder = match tempfile::tempdir() {
        Ok(folder) => folder,
        Err(error) => {
            engines.checks.push(Check::problem(
                "engine",
                format!("cannot probe: {error}"),
                "set TMPDIR to a writable folder",
            ));
            return engines;
        }
    };
    let open = |engine| {
        open_engine(engine, &Cache::at(folder.path()), &|_| {}).map(|engine| (engine.record(), engine.platform()))
    };
    let daemon = if choice == EngineChoice::Nested { ("nested", choice) } else { ("docker", EngineChoice::Docker) };
    let probes = [("native", EngineChoice::Native), daemon].map(|(name, engine)| (name, engine, open(engine)));
    let is_wanted = |engine: EngineChoice| choice == EngineChoice::Auto || choice == engine;
    let used =
        probes.iter().find(|(_, engine, opened)| is_wanted(*engine) && opened.is_ok()).map(|(_, engine, _)| *engine);
    engines.has_daemon = probes[1].2.is_ok();

    let mut caps = None;
    for (name, engine, opened) in probes {
        engines.checks.push(match opened {
            Ok((record, platform)) if used == Some(engine) => {
                engines.platform = platform;
                caps = Some(preflight::caps(&record, strict));
                Check::ok("engine", format!("{record}; a run uses this one"))
            }
            Ok((record, _)) => Check::ok("engine", record.to_string()),
            Err(error) => {
                let level = if used.is_none() && is_wanted(engine) { Level::Problem } else { Level::Warning };
                Check { level, ..with_help("engine", Problem::from(error).about(name), "use the other engine") }
            }
        });
    }
    engines.checks.extend(caps);
    engines
}

/// The check for a problem, with the help `otherwise` if it has none of its own.
fn with_help(topic: &'static str, problem: Problem, otherwise: &str) -> Check {
    Check::problem(topic, problem.message, problem.help.unwrap_or(otherwise.into()))
}
