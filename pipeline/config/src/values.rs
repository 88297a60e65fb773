//! The kinds of value that proofrun's files hold. Each checks itself as it is read, so its error has a place.

/// Declares a type that is read from any TOML value by the given function.
macro_rules! value {
    ($(#[$doc:meta])* $name:ident($inner:ty) = $read:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize)]
        #[serde(try_from = "toml::Value")]
        pub(crate) struct $name(pub $inner);

        impl TryFrom<toml::Value> for $name {
            type Error = String;

            fn try_from(value: toml::Value) -> Result<$name, String> {
                let read: fn(toml::Value) -> Result<$inner, String> = $read;
                read(value).map($name)
            }
        }
    };
}

mod checks;
mod general;
mod readers;
mod regexes;
mod terminal;

pub(crate) use self::checks::*;
pub(crate) use self::general::*;
pub(crate) use self::readers::is_identifier;
pub(crate) use self::regexes::regex;
pub(crate) use self::terminal::*;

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
