//! Throw-away projects, the ways of running them, and what a run leaves.

#[macro_use]
pub mod harness;

mod browser;
mod github;
mod hosts;
mod lane;
mod outcome;
mod project;
mod services;

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub use browser::Browser;
pub use github::{Fault, Github};
pub use harness::require;
pub use hosts::Hosts;
pub use lane::Lane;
pub use outcome::{Outcome, files_in};
pub use project::{HOST_IMAGE, Project};
pub use services::{Bucket, Registry, Service};

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join(program).is_file())
}

/// Reads a file of this repository.
pub fn in_repository(path: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

/// A scenario of one step, followed by more of that step's keys.
pub fn step(run: &str, rest: &str) -> String {
    format!("[[step]]\nrun = {}\n{rest}\n", serde_json::Value::from(run))
}

/// A subject that is one shell script, `tool.sh`, installed as `tool`.
pub const SCRIPT_SUBJECT: &str = "[subject]\nbuild = 'sh -n tool.sh && mkdir $PREFIX/bin && cp tool.sh $PREFIX/bin/tool && chmod +x $PREFIX/bin/tool'\n";

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn http() -> reqwest::blocking::Client {
    proofrun_image::choose_tls_provider();
    reqwest::blocking::Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap()
}

/// Assembled here, so that no file of the project looks like a leak.
pub fn made_up_token() -> String {
    let (body, digits) =
        ("Zq3xW8rT5vB1nM7kJ2hG9fD4sA6pL0", b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
    let checksum = (0..6)
        .rev()
        .map(|place| char::from(digits[(crc32fast::hash(body.as_bytes()) / 62u32.pow(place) % 62) as usize]));
    format!("ghp_{body}{}", checksum.collect::<String>())
}

/// A `sleep` that no other process on the machine shares, so that it can be looked for.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Sleeper {
        let nanoseconds = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
        Sleeper(format!("60.{}{nanoseconds}", std::process::id()))
    }

    pub fn command(&self) -> String {
        format!("sleep {}", self.0)
    }

    fn process(&self) -> Option<Pid> {
        let wanted = format!("sleep\0{}\0", self.0).into_bytes();
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
        let found =
            processes.find(|process| std::fs::read(process.path().join("cmdline")).is_ok_and(|line| line == wanted))?;
        Pid::from_raw(found.file_name().to_str()?.parse().ok()?)
    }

    pub fn is_alive(&self) -> bool {
        self.process().is_some()
    }

    pub fn wake(&self) {
        kill_process(self.process().unwrap(), Signal::TERM).unwrap();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
