//! What a step or a build runs: a program with its arguments, or a script for an interpreter.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Script(Script),
    Argv(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    /// As it was written.
    pub text: String,
    pub shell: Shell,
    /// `None` where the interpreter reports every failure by itself.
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
    /// It appends a line `SITE CODE` for each such failure to the file that `$__proofrun` names.
    pub text: String,
    /// The commands that are watched. `SITE` is an index into this list.
    pub sites: Vec<GuardedSite>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardedSite {
    /// Within the script, counted from 1.
    pub line: usize,
    pub kind: SiteKind,
}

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
}

impl Command {
    /// A script for `sh -ec`, exactly as it is given.
    pub fn sh(text: impl Into<String>) -> Command {
        Command::Script(Script { text: text.into(), shell: Shell::default(), guarded: None })
    }

    /// The program and its arguments as the user wrote them.
    pub fn words(&self) -> Vec<String> {
        match self {
            Command::Argv(argv) => argv.clone(),
            Command::Script(script) => script.shell.argv(script.text.clone()),
        }
    }

    /// The program and the arguments to start. A guarded script notes failures in files whose names start with `notes`.
    pub fn argv(&self, notes: &str) -> Vec<String> {
        match self {
            Command::Script(Script { shell, guarded: Some(guarded), .. }) => {
                shell.argv(format!("__proofrun={}; {}", shell_words(&[notes]), guarded.text))
            }
            _ => self.words(),
        }
    }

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

/// Words as a POSIX shell would need them typed.
pub fn shell_words(words: &[impl AsRef<str>]) -> String {
    // Only a NUL cannot be quoted, and no command line holds one.
    shlex::Quoter::new().allow_nul(true).join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
