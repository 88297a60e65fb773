//! `proofrun lock`: pins images to what their sources give now.

use std::collections::BTreeMap;

use proofrun_cache::Cache;
use proofrun_config::{Lock, Setup};
use proofrun_image::host_platform;
use proofrun_model::{Digest, Event};
use proofrun_scan::Gate;
use proofrun_system::Interrupt;

use crate::images::Resolver;

pub struct Pinned {
    pub name: String,
    pub before: Option<Digest>,
    /// `Err` says why the image could not be had. Its old pin then stays.
    pub after: Result<Digest, String>,
}

/// `names` must be declared images.
pub fn lock(
    setup: &Setup,
    names: &[&String],
    gate: &Gate,
    emit: &(dyn Fn(&Event) + Sync),
) -> Result<Vec<Pinned>, proofrun_config::Error> {
    let (declared, platform) = (setup.images(), host_platform());
    let mut kept = setup.lock.clone();
    names.iter().for_each(|name| kept.unpin(name));
    let mut resolver = Resolver {
        cache: &Cache::leased(&setup.places.cache, &Interrupt::default()),
        places: &setup.places,
        declared,
        instead: &BTreeMap::new(),
        lock: &kept,
        platform: platform.clone(),
        emit: Some(emit),
        interrupt: &Interrupt::default(),
        resolved: BTreeMap::new(),
    };
    let pin = |name: &&String| {
        let after = resolver.resolve(name).map(|resolved| resolved.expect("it may be made").pin());
        let before = setup.lock.pin(name, &declared[*name], &platform);
        Pinned { name: name.to_string(), before, after: after.map_err(|halt| halt.about_image(name).cause(gate)) }
    };
    let pins: Vec<Pinned> = names.iter().map(pin).collect();
    Lock::update(&setup.places.lock_file(), declared, |lock| {
        for (name, digest) in pins.iter().filter_map(|pin| Some((&pin.name, pin.after.as_ref().ok()?))) {
            lock.set(name, &declared[name], &platform, *digest);
        }
    })?;
    Ok(pins)
}
