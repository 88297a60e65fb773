//! What every engine must do. Each case runs once in each lane.

/// Makes a module of tests from each function, with one test for each lane.
macro_rules! contract {
    ($(fn $name:ident($lane:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn case($lane: &$crate::support::Lane) $body

            lanes!(native, native_as_another_user, docker, podman, nested);
        }
    )*};
}

macro_rules! lanes {
    ($($lane:ident),*) => {$(
        #[test]
        fn $lane() {
            case(&lane!(stringify!($lane)));
        }
    )*};
}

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
