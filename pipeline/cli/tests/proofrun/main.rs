//! Drives the real binary against the real kernel.

#[macro_use]
mod support;

mod bundles;
mod contract;
mod images;
mod inputs;
mod planning;
mod samples;
