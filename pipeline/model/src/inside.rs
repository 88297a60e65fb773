//! What a sandbox looks like from the inside, on every engine.

pub const USER: &str = "user";
pub const UID: u32 = 1000;
pub const HOSTNAME: &str = "proofrun";
pub const HOSTS: &str = "127.0.0.1\tlocalhost proofrun\n::1\tlocalhost\n";

pub const WORK: &str = "/work";
pub const HOME: &str = "/home/user";
pub const TMP: &str = "/tmp";
pub const SHM: &str = "/dev/shm";
pub const SUBJECT: &str = "/opt/subject";
pub const SOURCE: &str = "/src";
pub const DEPS: &str = "/deps";
/// The folder for proofrun's own files, such as stubs and the logs of services.
pub const OWN: &str = "/tmp/.proofrun";
/// The prefix of the files in which a guarded script notes failures. They exist only once something has failed, and are
/// not in `/tmp`, where a scenario may check that nothing is left.
pub const SHELL_NOTES: &str = "/dev/shm/.proofrun-shell";
/// The folder that holds a cram file's working folder.
pub const CRAM: &str = "/tmp/cram";

/// The folders that are empty and writable in every sandbox.
pub const WRITABLE: [&str; 4] = [WORK, HOME, TMP, SHM];

/// Folders of an image that a sandbox may mount something over.
pub const MOUNT_POINTS: [&str; 9] = [WORK, HOME, TMP, SUBJECT, SOURCE, DEPS, "/proc", "/dev", "/sys"];

/// The `PATH` for an image that sets none.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// 2000-01-01T00:00:00Z: the time of every fixture file and every git commit made inside.
pub const EPOCH: u64 = 946_684_800;

/// The variables of every sandbox. They override the image's, and declared variables override them.
pub const ENVIRONMENT: [(&str, &str); 12] = [
    ("USER", USER),
    ("TZ", "UTC"),
    ("LANG", "C.UTF-8"),
    ("GIT_AUTHOR_NAME", "proofrun"),
    ("GIT_AUTHOR_EMAIL", "proofrun@example.com"),
    ("GIT_AUTHOR_DATE", "2000-01-01T00:00:00Z"),
    ("GIT_COMMITTER_NAME", "proofrun"),
    ("GIT_COMMITTER_EMAIL", "proofrun@example.com"),
    ("GIT_COMMITTER_DATE", "2000-01-01T00:00:00Z"),
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "init.defaultBranch"),
    ("GIT_CONFIG_VALUE_0", "main"),
];

/// Joins `path` to `base` unless it is absolute. Links are left for the sandbox to resolve.
pub fn join(base: &str, path: &str) -> String {
    if matches!(path, "" | ".") {
        base.to_owned()
    } else if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("{}/{path}", base.trim_end_matches('/'))
    }
}
