//! `proofrun lock`: pins images to what their sources give now.

use std::collections::BTreeMap;

use proofrun_build::ImageResolver;
use proofrun_cache::Cache;
use proofrun_config::{Lock, Setup};
use proofrun_image::host_platform;
use proofrun_model::{Digest, Events};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

/// What became of one image's pin.
pub struct Pinned {
    pub name: String,
    pub before: Option<Digest>,
    /// `Err` says why the image could not be had. Its old pin then stays.
    pub after: Result<Digest, String>,
}

/// Pins the images with these names, which must be declared.
pub fn lock(
    setup: &Setup,
    names: &[&String],
    gate: &Gate,
    events: Events,
) -> Result<Vec<Pinned>, proofrun_config::Error> {
    let declared = setup.images();
    let platform = host_platform();
    let mut kept = setup.lock.clone();
    for name in names {
        kept.unpin(name);
    }
    let mut resolver = ImageResolver {
        cache: &Cache::leased(&setup.places.cache, &Interrupt::default()),
        places: &setup.places,
        declared,
        instead: &BTreeMap::new(),
        lock: &kept,
        platform: platform.clone(),
        events: Some(events),
        interrupt: &Interrupt::default(),
        resolved: BTreeMap::new(),
    };
    let pin = |name: &&String| {
        let after = resolver.resolve(name).map(|resolved| resolved.expect("it may be made").pin());
        let before = setup.lock.pin(name, &declared[*name], &platform);
        Pinned {
            name: name.to_string(),
            before,
            after: after.map_err(|error| error.about("image", name).into_problem(gate).to_string()),
        }
    };
    let pins: Vec<Pinned> = names.iter().map(pin).collect();
    Lock::update(&setup.places.lock_file(), declared, |lock| {
        for (name, digest) in pins.iter().filter_map(|pin| Some((&pin.name, pin.after.as_ref().ok()?))) {
            lock.set(name, &declared[name], &platform, *digest);
        }
    })?;
    Ok(pins)
}
