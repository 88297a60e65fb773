//! The two kinds of container that run sandboxes.

/// What a container's first process is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A shell that runs the steps of one sandbox.
    Agent,
    /// proofrun, which makes native sandboxes.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has the nested engine"))]
    Relay,
}

impl Role {
    /// Returns a word for the role, for use in a file's name.
    pub fn name(self) -> &'static str {
        match self {
            Role::Agent => "agent",
            Role::Relay => "relay",
        }
    }
}
