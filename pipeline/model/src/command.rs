//! What a step or a build runs: a program with its arguments, or a script for an interpreter.

use std::collections::BTreeMap;
use std::fmt;

/// Environment variables, by name.
pub type Environment = BTreeMap<String, String>;

/// A command as a scenario or a build declares it.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Script(Script),
    Argv(Vec<String>),
}

/// A script, with the interpreter that runs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    /// The script as it was written.
    pub text: String,
    pub shell: Shell,
    /// The script with its guards added. It is `None` where the interpreter reports every failure by itself.
    pub guarded: Option<GuardedScript>,
}

/// The interpreter of a script.
#[derive(Clone, Debug, PartialEq)]
pub enum Shell {
    /// A program that speaks the POSIX shell language, such as `sh` or `bash`.
    Posix(String),
    /// Any other program with its arguments. The script is added as the last one.
    Other(Vec<String>),
}

impl Default for Shell {
    fn default() -> Shell {
        Shell::Posix("sh".into())
    }
}

/// A shell script with code added that notices the failures which `sh -e` lets pass.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardedScript {
    /// The script to run. It appends a line `SITE CODE` for each such failure to the file that `$__proofrun` names.
    pub text: String,
    /// The commands that are watched. `SITE` is an index into this list.
    pub sites: Vec<GuardedSite>,
}

/// A place in a script whose failure a guard watches for.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardedSite {
    /// The line within the script, counted from 1.
    pub line: usize,
    pub kind: SiteKind,
}

/// The shell construct that a guard watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SiteKind {
    /// A member of a pipeline other than the last, counted from 1.
    PipelineMember(usize),
    /// The command after `!`, which may fail but must run and not crash.
    NegatedCommand,
    /// A whole `! a`.
    Negation,
    /// A whole `a && b`.
    AndList,
    /// A loop, a group or a function before `&&`. A failure within it ends the script at once, and leaves no note.
    GroupBeforeAnd,
    /// A `$( )` in a command that only assigns, where another follows it.
    Assignment,
    /// A `$( )` or `<( )` anywhere else, which may fail but must run and not crash.
    Argument,
    /// An `a && b` that stands for an `if`, where `a` may fail but must run and not crash.
    Condition,
    /// A command whose input file, or the folder of whose output file, must exist for it to run at all.
    Redirection,
}

impl Command {
    /// Makes a script for `sh -ec`, exactly as it is given and with no guards.
    pub fn sh(text: impl Into<String>) -> Command {
        Command::Script(Script { text: text.into(), shell: Shell::default(), guarded: None })
    }

    /// Returns the program and its arguments as the user wrote them.
    pub fn words(&self) -> Vec<String> {
        match self {
            Command::Argv(argv) => argv.clone(),
            Command::Script(script) => script.shell.argv(script.text.clone()),
        }
    }

    /// Returns the program and the arguments to start. A guarded script notes failures in files whose names start with
    /// `notes`.
    pub fn argv(&self, notes: &str) -> Vec<String> {
        match self {
            Command::Script(Script { shell, guarded: Some(guarded), .. }) => {
                shell.argv(format!("__proofrun={}; {}", shell_words(&[notes]), guarded.text))
            }
            _ => self.words(),
        }
    }

    /// Returns the places that the guards watch. A command with no guards has none.
    pub fn guarded_sites(&self) -> &[GuardedSite] {
        match self {
            Command::Script(Script { guarded: Some(guarded), .. }) => &guarded.sites,
            _ => &[],
        }
    }
}

impl Shell {
    fn argv(&self, script: String) -> Vec<String> {
        match self {
            Shell::Posix(program) => vec![program.clone(), "-ec".into(), script],
            Shell::Other(argv) => [&argv[..], &[script]].concat(),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Command::Script(script) => f.write_str(script.text.trim_end()),
            Command::Argv(argv) => f.write_str(&shell_words(argv)),
        }
    }
}

/// Joins words into one line, quoted as a POSIX shell needs them.
pub fn shell_words(words: &[impl AsRef<str>]) -> String {
    // Only a NUL cannot be quoted, and no command line holds one.
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
