//! Collects and runs the tests. Unlike Rust's own harness, it lets a test find out that it cannot run here.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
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

/// The compiler drops a function with Rust's own attribute here, and says nothing.
#[apply(run_once!)]
fn no_test_is_marked_for_the_other_harness() {
    for file in super::files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests")) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(text.lines().all(|line| line.trim() != "#[test]"), "{}: use #[apply(run_once!)]", file.display());
    }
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
    let (arguments, filters) = arguments_and_filters();
    let mut trials: Vec<Trial> = inventory::iter::<Test>.into_iter().map(trial_of).collect();
    let matches = |name: &str, filter: &str| if arguments.exact { name == filter } else { name.contains(filter) };
    trials.retain(|trial| filters.is_empty() || filters.iter().any(|filter| matches(trial.name(), filter)));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// Takes the filters out of the command line. Rust's own harness accepts several, and libtest-mimic only one.
fn arguments_and_filters() -> (Arguments, Vec<String>) {
    const WITH_VALUE: [&str; 6] = ["--skip", "--test-threads", "--format", "--color", "--logfile", "-Z"];
    let mut others: Vec<String> = Vec::new();
    let mut filters = Vec::new();
    for word in std::env::args() {
        let is_program_or_value = others.last().is_none_or(|last| WITH_VALUE.contains(&last.as_str()));
        if is_program_or_value || word.starts_with('-') {
            others.push(word);
        } else {
            filters.push(word);
        }
    }
    (Arguments::from_iter(others), filters)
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
