//! Collects and runs the tests. Unlike Rust's own harness, it lets a test find out that it cannot run here.

use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

pub struct Test {
    /// Its module's path and its name, starting with the name of the crate.
    pub path: &'static str,
    pub run: fn(),
}

inventory::collect!(Test);

/// Makes a function a test.
macro_rules! run_once {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        $(#[$attribute])*
        fn $name() $body

        inventory::submit!($crate::support::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name)),
            run: $name
        });
    };
}

/// Makes one test for each lane from a function that takes a lane.
macro_rules! run_in_every_lane {
    ($(#[$attribute:meta])* fn $name:ident($($parameter:tt)*) $body:block) => {
        $(#[$attribute])*
        fn $name($($parameter)*) $body

        run_in_every_lane!($name in "native", "another_user", "docker", "podman", "nested");
    };
    ($name:ident in $($lane:literal),*) => {$(
        inventory::submit!($crate::support::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name), "::", $lane),
            run: || $name(&$crate::support::Lane::required($lane))
        });
    )*};
}

/// What a test needs and this machine lacks.
struct Missing(String);

/// Ends the test as ignored, because it needs `what`. In CI it fails instead.
pub fn ignore(what: &str) -> ! {
    assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
    panic::resume_unwind(Box::new(Missing(what.into())))
}

/// Ends the test as ignored unless `what` is available.
pub fn require(is_available: bool, what: &str) {
    if !is_available {
        ignore(what);
    }
}

pub fn run_all() -> ExitCode {
    let mut trials: Vec<Trial> = inventory::iter::<Test>.into_iter().map(trial_of).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial_of(test: &'static Test) -> Trial {
    let (_, name) = test.path.split_once("::").expect("a path starts with its crate");
    Trial::ignorable_test(name, || match panic::catch_unwind(AssertUnwindSafe(test.run)) {
        Ok(()) => Ok(Completion::Completed),
        Err(payload) => match payload.downcast::<Missing>() {
            Ok(missing) => Ok(Completion::ignored_with(format!("it needs {}", missing.0))),
            Err(failure) => panic::resume_unwind(failure),
        },
    })
}
