//! The check of a command's exit code.

use proofrun_model::{CheckKind, CheckRecord, ExpectedExit, GuardedSite, SiteKind, describe_exit, is_abnormal_exit};

use crate::record;

/// Judges an exit code.
pub fn check_exit(expected: ExpectedExit, code: i32) -> CheckRecord {
    let check = match expected {
        ExpectedExit::Code(expected) => {
            record("exit", code == i32::from(expected), expected.to_string(), describe_exit(code))
        }
        ExpectedExit::Nonzero if is_abnormal_exit(code) => {
            let seen = format!("{}\nIf that is meant, write `exit = {code}`.", describe_exit(code));
            record("exit", false, "a nonzero code of the command's own", seen)
        }
        ExpectedExit::Nonzero => record("exit", code != 0, "a nonzero code", code.to_string()),
    };
    check.of_kind(CheckKind::Exit(code))
}

/// Judges the exit code of a guarded script that failed, and names the command that caused it. `notes` is what the
/// script's guards wrote about `sites`.
pub fn check_script_exit(expected: ExpectedExit, code: i32, sites: &[GuardedSite], notes: &str) -> CheckRecord {
    let read = |line: &str| {
        let (site, code) = line.split_once(' ')?;
        Some((sites.get(site.parse::<usize>().ok()?)?, code.parse::<i32>().ok()?))
    };
    let failures: Vec<(&GuardedSite, i32)> = notes.lines().filter_map(read).collect();
    // In `missing | grep x`, the 1 that grep gives must not pass for the program's answer.
    let abnormal = failures.iter().find(|(_, code)| is_abnormal_exit(*code));
    let culprit = abnormal.or(failures.iter().rfind(|(_, own)| *own == code));
    let silent = sites.iter().find(|site| site.kind == SiteKind::GroupBeforeAnd).map(|site| (site, code));
    let Some((site, code)) = culprit.copied().or(silent) else { return check_exit(expected, code) };
    let mut check = check_exit(expected, code);
    if !check.passed {
        check.seen = format!("{}\n{}", describe_exit(code), explain(site));
    }
    check
}

/// Says which command failed, and how to write it if that is intended.
fn explain(GuardedSite { line, kind }: &GuardedSite) -> String {
    match kind {
        SiteKind::PipelineMember(number) => format!(
            "Command {number} of the pipeline on line {line} of the script failed. If it may fail, write it as `{{ COMMAND || true; }}`."
        ),
        SiteKind::NegatedCommand => format!(
            "The command after `!` on line {line} of the script crashed or never ran. To check that a program is absent, write `! command -v NAME`."
        ),
        SiteKind::GroupBeforeAnd => format!(
            "Every command within what stands before `&&` on line {line} of the script must succeed. If that is a condition, write `if A; then B; fi`."
        ),
        SiteKind::Negation => format!(
            "The command after `!` on line {line} of the script succeeded. If it may do either, write `COMMAND || true`."
        ),
        SiteKind::Assignment => format!(
            "A command whose output is assigned on line {line} of the script failed. If it may fail, write `$(COMMAND || true)`."
        ),
        SiteKind::Argument => format!(
            "A command whose output is used on line {line} of the script crashed or never ran. If that is meant, write `$(COMMAND || true)`."
        ),
        SiteKind::Condition => format!(
            "A command before `&&` on line {line} of the script crashed or never ran. If that is meant, write `if A; then B; fi`."
        ),
        SiteKind::Redirection => format!(
            "A command on line {line} of the script never ran, because the file after its `<` or the folder after its `>` does not exist. Correct the path."
        ),
        SiteKind::AndList => format!(
            "A command before `&&` on line {line} of the script failed. If it is a condition, write `if A; then B; fi`."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nonzero_accepts_a_refusal_but_no_crash_and_no_command_that_never_ran() {
        let passes = |code| check_exit(ExpectedExit::Nonzero, code).passed;
        assert_eq!([1, 2, 101, 128, 129, 130, 143, 255].map(passes), [true; 8]);
        assert_eq!([0, 126, 127, 132, 134, 135, 136, 137, 139, 159].map(passes), [false; 10]);
    }

    #[test]
    fn a_code_is_only_itself() {
        assert_eq!([0, 3, 139].map(|code| check_exit(ExpectedExit::Code(3), code).passed), [false, true, false]);
    }

    #[test]
    fn a_pipeline_whose_program_is_missing_does_not_pass_on_the_code_of_its_last_command() {
        let sites = [GuardedSite { line: 2, kind: SiteKind::PipelineMember(1) }];
        let check = |notes| check_script_exit(ExpectedExit::Code(1), 1, &sites, notes);
        assert!(check("").passed && check("0 1\n").passed && check("0 2\n").passed);
        assert!(!check("0 127\n").passed && check("0 127\n").seen.contains("pipeline on line 2"));
        assert!(!check_script_exit(ExpectedExit::Code(2), 1, &sites, "0 2\n").passed);
        assert!(check_script_exit(ExpectedExit::Code(1), 1, &sites, "handled 127\n").passed);
    }

    #[test]
    fn a_failure_that_left_no_note_points_to_a_group_before_and() {
        let sites =
            [GuardedSite { line: 1, kind: SiteKind::AndList }, GuardedSite { line: 3, kind: SiteKind::GroupBeforeAnd }];
        assert!(check_script_exit(ExpectedExit::Code(0), 1, &sites, "").seen.contains("before `&&` on line 3"));
    }
}
