//! What an exit code says about how a process ended. Death by signal n is the code 128 + n.

/// Linux's signals that a scenario can send, by name and number.
pub const SIGNALS: [(&str, u8); 7] =
    [("TERM", 15), ("INT", 2), ("HUP", 1), ("KILL", 9), ("QUIT", 3), ("USR1", 10), ("USR2", 12)];

/// The signals that end a program which has gone wrong, as opposed to one that was asked to stop.
pub const CRASH_SIGNALS: [(&str, u8); 10] = [
    ("ILL", 4),
    ("TRAP", 5),
    ("ABRT", 6),
    ("BUS", 7),
    ("FPE", 8),
    ("KILL", 9),
    ("SEGV", 11),
    ("XCPU", 24),
    ("XFSZ", 25),
    ("SYS", 31),
];

/// A signal that a step sends to a service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    /// The signal's name, without `SIG`.
    pub name: &'static str,
    pub number: u8,
}

impl Signal {
    /// Returns the exit code of a process that this signal ends.
    pub fn exit_code(self) -> i32 {
        128 + i32::from(self.number)
    }
}

fn crash_signal(code: i32) -> Option<&'static str> {
    CRASH_SIGNALS.iter().find(|(_, number)| 128 + i32::from(*number) == code).map(|(name, _)| *name)
}

/// Whether the code is that of a command which crashed or never started, and so is no answer of the program's own.
pub fn is_abnormal_exit(code: i32) -> bool {
    matches!(code, 126 | 127) || crash_signal(code).is_some()
}

/// Formats the code, with its meaning where it is abnormal.
pub fn describe_exit(code: i32) -> String {
    match (code, crash_signal(code)) {
        (126, _) => "126 (the command could not be started)".into(),
        (127, _) => "127 (the command was not found)".into(),
        (_, Some(signal)) => format!("{code} (killed by SIG{signal})"),
        (_, None) => code.to_string(),
    }
}
