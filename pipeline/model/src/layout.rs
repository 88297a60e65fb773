//! Where things are in a sandbox. The stages ask the engine for this, and name no such path themselves.

use crate::inside;

/// The absolute paths of a sandbox's folders, as a program inside sees them.
#[derive(Debug)]
pub struct Layout {
    /// Where steps start, and where the fixture is.
    pub work: &'static str,
    pub home: &'static str,
    pub tmp: &'static str,
    /// Every folder that is empty and writable at the start, the three above included.
    pub writable: &'static [&'static str],
    /// The `$PREFIX` that the subject is installed in.
    pub subject: &'static str,
    /// The copy of the source that a build or a session gets.
    pub source: &'static str,
    /// Where `fetch` may leave files for the build.
    pub dependencies: &'static str,
    /// proofrun's own files, such as stubs and the logs of services.
    pub own: &'static str,
    /// The start of the names of the files in which a guarded script notes failures.
    pub shell_notes: &'static str,
    /// The parent of the folder in which a session, such as a cram file, starts.
    pub session: &'static str,
}

impl Layout {
    /// The layout of every engine that runs an image.
    pub const CONTAINER: Layout = Layout {
        work: inside::WORK,
        home: inside::HOME,
        tmp: inside::TMP,
        writable: &inside::WRITABLE,
        subject: inside::SUBJECT,
        source: inside::SOURCE,
        dependencies: inside::DEPS,
        own: inside::OWN,
        shell_notes: inside::SHELL_NOTES,
        session: inside::CRAM,
    };
}
