//! What a skip, `--strict` and `--expect` make of the way that a pair ended.

use proofrun_config::Expectation;
use proofrun_model::{Reason, Status, StepRecord};
use proofrun_step::Ending;

/// What the command line demands of each pair, beyond its own checks.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    /// Whether a skip counts as blocked.
    pub strict: bool,
    /// The failure that `--expect` asks for.
    pub expectation: Option<&'a Expectation>,
}

impl Demand<'_> {
    /// `skipped` says why the pair does not apply here, if it has said so.
    pub(crate) fn apply(self, ending: Ending, skipped: Option<&str>, steps: &[StepRecord]) -> Ending {
        if ending.status == Status::Pass
            && let Some(why) = skipped
        {
            if self.strict {
                return Ending {
                    status: Status::Blocked,
                    reason: None,
                    cause: Some(format!("{why}, and --strict allows no skip")),
                };
            }
            return Ending { status: Status::Skip, reason: None, cause: Some(why.into()) };
        }
        match self.expectation {
            Some(expectation) => against(expectation, ending, steps),
            None => ending,
        }
    }
}

/// Under `--expect`, the one failure that was asked for is the only pass.
fn against(expectation: &Expectation, ending: Ending, steps: &[StepRecord]) -> Ending {
    if ending.status == Status::Blocked || matches!(ending.reason, Some(Reason::Leak | Reason::Cleanup)) {
        return ending;
    }
    let happened = ending.cause.unwrap_or("every step passed".into());
    // The command is left out: it would match a text that it never printed.
    let is_as_expected = |step: &StepRecord| {
        let checks = step.checks.iter().filter(|check| !check.passed).map(|check| &check.seen);
        let mut texts = checks.chain(&step.stdout.tail).chain(&step.stderr.tail).chain([&happened]);
        step.stdout.tail.is_some()
            && expectation.is_of(&step.name, steps.len())
            && texts.any(|text| expectation.pattern.is_match(text.as_bytes()))
    };
    if steps.last().is_some_and(is_as_expected) {
        return Ending { status: Status::Pass, reason: None, cause: Some(format!("as expected, {happened}")) };
    }
    let cause =
        format!("--expect asked for step {} to fail with /{}/, but {happened}", expectation.step, expectation.pattern);
    Ending { status: Status::Fail, reason: ending.reason.or(Some(Reason::Check)), cause: Some(cause) }
}
