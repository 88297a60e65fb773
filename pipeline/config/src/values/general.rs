//! The values that both the project file and scenarios hold.

use std::collections::BTreeMap;
use std::time::Duration;

use proofrun_model::{Command, Environment, ExpectedExit, LinePattern, PathPattern, Script, Shell};
use regex::bytes::Regex;
use toml::Value;

use super::readers::{at_least, inner_path, items, needles, size, string, table, variable_name, word};
use super::regexes::{nontrivial_regex, regex_error};

const POSIX_SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];

/// Reads the least version of a tool into its parts. `*` accepts any version, and has no parts.
fn least_version(value: Value) -> Result<Vec<u64>, String> {
    let text = string(value)?;
    let text = text.trim_start_matches(">=").trim();
    if text == "*" {
        return Ok(Vec::new());
    }
    let parts: Result<Vec<u64>, _> = text.split('.').map(str::parse).collect();
    parts.map_err(|_| "expected the least version, such as \"2.30\", or \"*\" for any".into())
}

value!(Word(String) = word);
value!(
    Engine(proofrun_model::EngineChoice) =
        |value| value.try_into().map_err(|_| "expected \"auto\", \"native\", \"docker\" or \"nested\"".into())
);
value!(Words(Vec<String>) = |value| items(value, word));
value!(Needles(Vec<String>) = needles);
value!(Size(u64) = size);
value!(InnerPath(String) = |value| inner_path(&word(value)?));
value!(MemoryCap(u64) = |value| at_least(8 << 20, size(value)?));
value!(DiskCap(u64) = |value| at_least(64 << 10, size(value)?));
value!(OutputCap(u64) = |value| at_least(1, size(value)?));
value!(VariableNames(Vec<String>) = |value| items(value, |name| variable_name(string(name)?)));
value!(InnerPaths(Vec<String>) = |value| items(value, |path| inner_path(&word(path)?)));
value!(Patterns(Vec<PathPattern>) = |value| items(value, |pattern| PathPattern::new(&word(pattern)?)));
value!(
    WholeLine(LinePattern) = |value| match string(value)?.as_str() {
        ".*" | "^.*$" => Err("this matches any text, even an empty one; say what the line must hold".into()),
        pattern => LinePattern::new(pattern).map_err(regex_error),
    }
);

value!(Regexes(Vec<Regex>) = |value| needles(value)?.iter().map(|pattern| nontrivial_regex(pattern)).collect());

value!(Reference(String) = |value| string(value).and_then(|text| proofrun_model::digest_in(&text).map(|_| text)));

value!(Version(Vec<u64>) = least_version);

value!(
    Cpus(f64) = |value| {
        let cpus = value.as_float().or(value.as_integer().map(|cpus| cpus as f64));
        cpus.filter(|cpus| (0.01..=4096.0).contains(cpus))
            .ok_or_else(|| "expected a number of CPUs, such as 2 or 0.5".into())
    }
);

value!(
    Pids(u32) = |value| {
        let pids = value.as_integer().filter(|pids| (1..=1 << 20).contains(pids));
        pids.map(|pids| pids as u32).ok_or_else(|| "expected a number of processes, from 1 to 1048576".into())
    }
);

value!(
    Timeout(Duration) = |value| {
        let duration = value.as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
        let sensible = |duration: &Duration| !duration.is_zero() && duration.as_secs() <= 7 * 24 * 3600;
        duration
            .filter(sensible)
            .ok_or_else(|| "expected a time of at most a week, such as \"500ms\", \"30s\" or \"5m\"".into())
    }
);

value!(
    Run(Command) = |value| match value {
        Value::Array(_) => match items(value, word)? {
            argv if argv.first().is_none_or(String::is_empty) => Err("the first item must name a program".into()),
            argv => Ok(Command::Argv(argv)),
        },
        _ => match word(value)? {
            script if script.trim().is_empty() => Err("the command is empty".into()),
            script if script.lines().all(|line| line.trim().is_empty() || line.trim_start().starts_with('#')) => {
                Err("the command holds only comments, so it would test nothing".into())
            }
            script => Ok(Command::sh(script)),
        },
    }
);

value!(
    /// A command that `sh` runs, if it is a string.
    ShRun(Command) = |value| crate::script::with_shell(Run::try_from(value)?.0, &Shell::default())
);

value!(
    Interpreter(Shell) = |value| match Run::try_from(value)?.0 {
        Command::Argv(argv) => Ok(Shell::Other(argv)),
        Command::Script(Script { text: program, .. }) if program.contains(char::is_whitespace) => {
            Err("give a program's name, or an array such as [\"pwsh\", \"-Command\"]".into())
        }
        Command::Script(Script { text: program, .. }) => {
            let name = program.rsplit('/').next().unwrap_or_default();
            Ok(if POSIX_SHELLS.contains(&name) {
                Shell::Posix(program)
            } else {
                Shell::Other(vec![program, "-c".into()])
            })
        }
    }
);

value!(
    Exit(ExpectedExit) = |value| match value {
        Value::Integer(code @ 0..=255) => Ok(ExpectedExit::Code(code as u8)),
        Value::String(text) if text == "nonzero" => Ok(ExpectedExit::Nonzero),
        _ => Err("expected an exit code from 0 to 255, or \"nonzero\"".into()),
    }
);

value!(
    Variables(Environment) = |value| {
        let read = |(name, value): (String, Value)| {
            let value = word(value).map_err(|problem| format!("`{name}`: {problem}"))?;
            Ok((variable_name(name)?, value))
        };
        table(value)?.into_iter().map(read).collect()
    }
);

value!(Files(BTreeMap<String, String>) = |value| {
    let read = |(path, content): (String, Value)| match content {
        Value::Table(_) => Err(format!("put the file name that starts with `{path}` in quotes, as in \"in.txt\"")),
        content => Ok((inner_path(&word(path.into())?)?, string(content)?)),
    };
    table(value)?.into_iter().map(read).collect()
});
