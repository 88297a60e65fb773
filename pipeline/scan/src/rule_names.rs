//! The names of the rules that the code itself refers to. All others are only in `rules/rules.toml`.

/// The rule of a finding that says only that something could not be searched.
pub const UNREADABLE: &str = "unreadable";

pub(crate) const HOME_PATH: &str = "home-path";
pub(crate) const PRIVATE_ENDPOINT: &str = "private-endpoint";

pub(crate) const DENIED: &str = "deny";
pub(crate) const HOST_NAME: &str = "host-name";
pub(crate) const USER_NAME: &str = "user-name";
pub(crate) const PASSWORD: &str = "password";
pub(crate) const ASSIGNED_SECRET: &str = "assigned-secret";
pub(crate) const BEARER_TOKEN: &str = "bearer-token";
pub(crate) const URL_PASSWORD: &str = "url-password";
