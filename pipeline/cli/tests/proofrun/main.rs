//! Drives the real binary against the real kernel.

#[macro_use]
mod support;

mod attesting;
mod bundles;
mod changes;
mod comparing;
mod contract;
mod daemons;
mod doctor;
mod github;
mod hosts;
mod images;
mod inputs;
mod language;
mod live;
mod nix;
mod origins;
mod page;
mod planning;
mod registries;
mod reproducing;
mod samples;
mod scanning;
mod shards;
mod stores;
mod visuals;
