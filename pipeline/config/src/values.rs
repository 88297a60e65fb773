//! The kinds of value that proofrun's files hold. Each checks itself as it is read, so its error has a place.

use std::collections::BTreeMap;
use std::time::Duration;

use proofrun_model::{Command, Environment, ExpectedExit, LinePattern, PathPattern, Script, Shell};
use regex::bytes::Regex;
use serde::Deserialize;
use toml::Value;

/// Declares a type that is read from any TOML value by the given function.
macro_rules! value {
    ($(#[$doc:meta])* $name:ident($inner:ty) = $read:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(try_from = "Value")]
        pub(crate) struct $name(pub $inner);

        impl TryFrom<Value> for $name {
            type Error = String;

            fn try_from(value: Value) -> Result<$name, String> {
                let read: fn(Value) -> Result<$inner, String> = $read;
                read(value).map($name)
            }
        }
    };
}

mod checks;
mod regexes;
mod terminal;

pub(crate) use self::checks::*;
pub(crate) use self::regexes::regex;
use self::regexes::{line_regex, regex_error, telling_regex};
pub(crate) use self::terminal::*;

const POSIX_SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];

fn string(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(format!("expected a string in quotes, not {}", article(other.type_str()))),
    }
}

fn article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'i']) { "an" } else { "a" })
}

/// For what ends up in a command line, a variable or a path.
fn word(value: Value) -> Result<String, String> {
    Some(string(value)?).filter(|text| !text.contains('\0')).ok_or_else(|| "this cannot hold a NUL character".into())
}

/// One item, or a list of them.
fn items<T>(value: Value, read: impl Fn(Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    match value {
        Value::Array(list) => list.into_iter().map(read).collect(),
        single => Ok(vec![read(single)?]),
    }
}

/// The same, where having none would leave the key with no effect.
fn some_items<T>(value: Value, read: impl Fn(Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    let all = items(value, read)?;
    if all.is_empty() { Err("an empty list checks nothing; fill it, or remove the key".into()) } else { Ok(all) }
}

fn needles(value: Value) -> Result<Vec<String>, String> {
    let needles = items(value, string)?;
    if needles.is_empty() || needles.iter().any(String::is_empty) {
        return Err("an empty string or list checks nothing; to expect no output, use `equals = \"\"`".into());
    }
    Ok(needles)
}

fn size(value: Value) -> Result<u64, String> {
    let bytes = match value {
        Value::Integer(bytes) => u64::try_from(bytes).ok(),
        Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
        _ => None,
    };
    bytes.filter(|bytes| *bytes <= 1 << 50).ok_or_else(|| "expected a size, such as \"512MiB\" or \"2GiB\"".into())
}

fn at_least(least: u64, bytes: u64) -> Result<u64, String> {
    let error =
        || format!("this cap must be at least {}; give a unit, as in \"512MiB\"", proofrun_model::format_size(least));
    Some(bytes).filter(|bytes| *bytes >= least).ok_or_else(error)
}

/// Relative, and never leaving its folder. `.` parts and doubled slashes are dropped.
fn inner_path(text: &str) -> Result<String, String> {
    let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if text.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
        return Err(format!("`{text}` must be a relative path that stays inside its folder"));
    }
    Ok(parts.join("/"))
}

fn variable_name(name: String) -> Result<String, String> {
    let valid = !name.is_empty() && !name.contains(['=', '\0']) && !name.contains(char::is_whitespace);
    if valid { Ok(name) } else { Err(format!("`{name}` cannot be the name of a variable")) }
}

fn table(value: Value) -> Result<toml::Table, String> {
    match value {
        Value::Table(table) => Ok(table),
        other => Err(format!("expected a table, such as {{ name = \"value\" }}, not {}", article(other.type_str()))),
    }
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

value!(Regexes(Vec<Regex>) = |value| needles(value)?.iter().map(|pattern| telling_regex(pattern)).collect());

value!(Reference(String) = |value| string(value).and_then(|text| proofrun_model::digest_in(&text).map(|_| text)));

value!(Version(Vec<u64>) = |value| match string(value)?.trim_start_matches(">=").trim() {
    "*" => Ok(Vec::new()),
    text => text.split('.').map(str::parse).collect::<Result<_, _>>().map_err(|_| "expected the least version, such as \"2.30\", or \"*\" for any".into()),
});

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

/// Declares a table that has the six caps beside its own keys. `#[serde(flatten)]` would lose the errors' places.
macro_rules! table_with_caps {
    ($name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty,)* }) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table")]
        pub(crate) struct $name {
            $($(#[$attribute])* $key: $kind,)*
            memory: Option<$crate::values::MemoryCap>,
            cpus: Option<$crate::values::Cpus>,
            pids: Option<$crate::values::Pids>,
            disk: Option<$crate::values::DiskCap>,
            output: Option<$crate::values::OutputCap>,
            timeout: Option<$crate::values::Timeout>,
        }

        impl $name {
            fn limits_over(&self, base: proofrun_model::Limits) -> proofrun_model::Limits {
                proofrun_model::Limits {
                    memory: self.memory.as_ref().map_or(base.memory, |cap| cap.0),
                    cpus: self.cpus.as_ref().map_or(base.cpus, |cap| Some(cap.0)),
                    pids: self.pids.as_ref().map_or(base.pids, |cap| cap.0),
                    disk: self.disk.as_ref().map_or(base.disk, |cap| cap.0),
                    output: self.output.as_ref().map_or(base.output, |cap| cap.0),
                    timeout: self.timeout.as_ref().map_or(base.timeout, |cap| cap.0),
                }
            }
        }
    };
}

pub(crate) use table_with_caps;
