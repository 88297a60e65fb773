//! Where data comes from and where it is going. That decides which of its findings count.

/// What the gate knows about some data, apart from its bytes.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    /// The path that allow entries are matched against. No entry covers the empty path.
    pub path: &'a str,
    pub role: Role,
    /// Whether the program that made the data could learn this machine's user and host names.
    pub sees_host: bool,
    pub examples: Option<&'a dyn Examples>,
}

/// What kind of data it is, which decides what the gate does with a secret in it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// What a program printed or wrote.
    #[default]
    Output,
    /// Another form of such output, such as a screen. No allow entry counts it twice.
    View,
    /// Text that repeats parts of output. All is masked, but only what cannot have been allowed or excused is a finding.
    Report,
    /// A file for the project's own repository, made of output that had no finding. It keeps what the project has written or
    /// allowed itself, and is refused rather than redacted.
    Snapshot,
}

impl<'a> Place<'a> {
    /// Makes the place for a program's output that goes to `path`.
    pub fn output(path: &'a str) -> Place<'a> {
        Place { path, ..Place::default() }
    }

    pub fn with_role(self, role: Role) -> Place<'a> {
        Place { role, ..self }
    }
}

/// What a project has written down itself. A value that is found there is an example, and not a leak.
pub trait Examples: Sync {
    /// Whether the value stands in the file that defines what is running.
    fn has_value(&self, value: &[u8]) -> bool;

    /// Whether the source or the suite has the name, as [`crate::names_in`] gives it.
    fn has_name(&self, name: &str) -> bool;

    /// Whether the image has this user's home folder.
    fn has_home(&self, user: &str) -> bool;
}
