//! Drives the real binary against the real kernel.

#[macro_use]
mod support;

mod bundles;
mod contract;
mod daemons;
mod doctor;
mod images;
mod inputs;
mod language;
mod origins;
mod planning;
mod registries;
mod samples;
mod scanning;
