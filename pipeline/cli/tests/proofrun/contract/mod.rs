//! What every engine must do. A case that depends on the engine runs once in each lane.

mod builds;
mod caps;
mod checks;
mod files;
mod inspecting;
mod isolation;
mod language;
mod leaks;
mod processes;
mod services;
mod shell;
mod snapshots;
mod terminals;
