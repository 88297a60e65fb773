//! `junit.xml`. A blocked pair is an error there, so that no CI page shows it as green.

use std::time::Duration;

use proofrun_model::text::{one_line, printable};
use proofrun_model::{Finding, Reason, Status, StepRecord};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::explain::explain;
use super::facts::QUICK_BUILD;
use super::model::ReportModel;

/// Renders a test case for each pair, and one each for a failed build and for the scan's findings.
pub(crate) fn junit(model: &ReportModel) -> String {
    let run = model.run;
    let time = |milliseconds: f64| Duration::from_secs_f64(milliseconds / 1000.0);
    let mut suite = TestSuite::new("proofrun");
    if run.has_quick_build() {
        suite.add_property(("build", "quick")).set_system_out(QUICK_BUILD);
    }
    if let Some(build) = run.build.as_ref().filter(|build| build.status != Status::Pass) {
        suite.add_test_case(TestCase::new(
            "(build)",
            status(build.status, build.reason, build.cause.as_deref(), &build.steps, &[]),
        ));
    }
    if !run.scan.findings.is_empty() {
        let failed = status(Status::Fail, Some(Reason::Leak), Some("the scan has findings"), &[], &run.scan.findings);
        suite.add_test_case(TestCase::new("(scan)", failed));
    }

    for pair in model.pairs().map(|row| row.entry) {
        let summary = if pair.status == Status::Pass { None } else { model.summary(pair) };
        let (steps, findings) = summary.as_ref().map(|pair| (&pair.steps[..], &pair.findings[..])).unwrap_or_default();
        let mut case =
            TestCase::new(one_line(&pair.id), status(pair.status, pair.reason, pair.cause.as_deref(), steps, findings));
        case.set_classname(one_line(pair.id.split('@').next().unwrap_or_default()));
        case.time = pair.duration_ms.map(time);
        suite.add_test_case(case);
    }
    let mut report = Report::new("proofrun");
    report.set_time(time(run.duration_ms)).add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail")
}

/// Converts a result to JUnit's, with the explanation of a failure as its description.
fn status(
    status: Status,
    reason: Option<Reason>,
    cause: Option<&str>,
    steps: &[StepRecord],
    findings: &[Finding],
) -> TestCaseStatus {
    let mut result = match status {
        Status::Pass => return TestCaseStatus::success(),
        Status::Skip => TestCaseStatus::skipped(),
        Status::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Blocked => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    result
        .set_type(reason.map_or(status.to_string(), |reason| reason.to_string()))
        .set_message(printable(cause.unwrap_or_default()));
    let explanation: String =
        explain(steps, findings).iter().map(|block| format!("{}:\n{}\n\n", block.label, block.text)).collect();
    if !explanation.is_empty() {
        result.set_description(explanation);
    }
    result
}
