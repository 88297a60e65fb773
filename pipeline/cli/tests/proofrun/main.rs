//! Drives the real binary against the real kernel.

#[macro_use]
extern crate macro_rules_attribute;

#[macro_use]
mod support;

mod attesting;
mod bundles;
mod changes;
mod checks;
mod comparing;
mod contract;
mod daemons;
mod daily;
mod doctor;
mod examples;
mod faults;
mod github;
mod hosts;
mod images;
mod inputs;
mod language;
mod large;
mod late_secrets;
mod live;
mod nix;
mod omissions;
mod origins;
mod page;
mod planning;
mod quick_builds;
mod registries;
mod reproducing;
mod reusing;
mod samples;
mod scanning;
mod shards;
mod shortcuts;
mod starting;
mod stores;
mod tutorial;
mod verbose;
mod visuals;

fn main() -> std::process::ExitCode {
    support::harness::run_all()
}
