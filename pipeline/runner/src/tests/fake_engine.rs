//! An engine that starts no process. Its sandboxes are maps of files, and it knows a few commands by name.
//!
//! | command | does |
//! |---|---|
//! | `print TEXT` | prints the text |
//! | `exit CODE` | exits with that code |
//! | `show PATH` | prints the file, or exits with 1 |
//! | `install` | copies the source's file `tool` to `$PREFIX/bin/tool` |
//! | `hang` | never ends, and raises the interrupt |
//! | `jam` | succeeds, but its sandbox then cannot be destroyed |

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proofrun_image::{Image, host_platform};
use proofrun_model::{Caps, EngineRecord, Found, Layout, Problem, Signal, inside};
use proofrun_sandbox::{
    Counters, Engine, Error, Handle, OutputSink, Prepared, Process, Result, Sandbox, Spec, Stream, Subject,
};
use proofrun_system::{Interrupt, TarWriter};

/// It differs from a real engine's in every path, so a stage that names a path of its own fails.
const LAYOUT: Layout = Layout {
    work: "/fake/work",
    home: "/fake/home",
    tmp: "/fake/tmp",
    writable: &["/fake/work", "/fake/home", "/fake/tmp"],
    subject: "/fake/prefix",
    source: "/fake/source",
    dependencies: "/fake/dependencies",
    own: "/fake/tmp/own",
    shell_notes: "/fake/tmp/notes",
    session: "/fake/tmp/session",
};

#[derive(Clone, Default)]
pub struct FakeEngine {
    /// The command line of each process that was started.
    commands: Arc<Mutex<Vec<String>>>,
    pub interrupt: Interrupt,
    /// The files that each of its sandboxes starts with.
    files: Files,
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

impl FakeEngine {
    /// The commands that have been started since this was last asked.
    pub fn take_commands(&self) -> Vec<String> {
        std::mem::take(&mut self.commands.lock().unwrap())
    }
}

impl Engine for FakeEngine {
    fn record(&self) -> EngineRecord {
        EngineRecord { name: "fake".into(), caps: Caps::Cgroup, daemon: None }
    }

    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn platform(&self) -> String {
        host_platform()
    }

    fn memory(&self) -> Option<u64> {
        None
    }

    fn lookahead(&self) -> usize {
        0
    }

    fn prepare(&self, _: &Image, subject: Option<Subject>, _: &dyn Fn()) -> Result<Box<dyn Prepared + '_>> {
        let mut prepared = self.clone();
        if let Some(subject) = subject {
            prepared
                .files
                .insert(Path::new(LAYOUT.subject).join("bin/tool"), fs::read(subject.folder.join("bin/tool")).unwrap());
        }
        Ok(Box::new(prepared))
    }
}

impl Prepared for FakeEngine {
    fn create(&self, _: &Spec) -> Result<Box<dyn Sandbox + '_>> {
        Ok(Box::new(FakeSandbox {
            engine: self,
            files: self.files.clone(),
            output: Vec::new(),
            exit: None,
            is_jammed: false,
        }))
    }
}

struct FakeSandbox<'a> {
    engine: &'a FakeEngine,
    files: Files,
    output: Vec<u8>,
    exit: Option<i32>,
    is_jammed: bool,
}

fn unsupported<T>() -> Result<T> {
    Err(Error::Unavailable(Problem::new("the fake engine has no services and no terminal")))
}

impl Sandbox for FakeSandbox<'_> {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn put(&mut self, write: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut tar = Vec::new();
        write(&mut tar).unwrap();
        for entry in tar::Archive::new(&tar[..]).entries().unwrap() {
            let mut entry = entry.unwrap();
            if entry.header().entry_type().is_file() {
                let path = Path::new("/").join(entry.path().unwrap());
                entry.read_to_end(self.files.entry(path).insert_entry(Vec::new()).into_mut()).unwrap();
            }
        }
        Ok(())
    }

    fn start(&mut self, process: Process) -> Result<()> {
        self.engine.commands.lock().unwrap().push(process.argv.join(" "));
        let file = |path: &str| self.files.get(&Path::new(&process.cwd).join(path)).cloned();
        self.exit = Some(0);
        match process.argv.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["print", text] => self.output = text.into(),
            ["exit", code] => self.exit = code.parse().ok(),
            ["show", path] => match file(path) {
                Some(content) => self.output = content,
                None => self.exit = Some(1),
            },
            ["install"] => {
                _ = self.files.insert(Path::new(&process.env["PREFIX"]).join("bin/tool"), file("tool").unwrap())
            }
            ["hang"] => {
                self.exit = None;
                self.engine.interrupt.raise();
            }
            ["jam"] => self.is_jammed = true,
            _ => self.exit = Some(127),
        }
        Ok(())
    }

    fn wait(&mut self, _: Duration, output: OutputSink) -> Result<Option<i32>> {
        output(Stream::Stdout, &std::mem::take(&mut self.output));
        Ok(self.exit)
    }

    fn spawn(&mut self, _: Process, _: &str) -> Result<Handle> {
        unsupported()
    }

    fn exit_of(&mut self, _: Handle) -> Result<Option<i32>> {
        unsupported()
    }

    fn signal(&mut self, _: Handle, _: Signal) -> Result<()> {
        unsupported()
    }

    fn type_in(&mut self, _: &str) -> Result<()> {
        unsupported()
    }

    fn stop(&mut self, _: OutputSink) -> Result<Option<u32>> {
        Ok(Some(0))
    }

    fn counters(&mut self) -> Result<Counters> {
        Ok(Counters::default())
    }

    fn read(&mut self, path: &str, _: u64) -> Result<Found> {
        let found = |content: &Vec<u8>| Found::File { size: content.len() as u64, content: Some(content.clone()) };
        Ok(self.files.get(Path::new(path)).map_or(Found::Nothing, found))
    }

    fn export(&mut self, folder: &str, _: u64, read: &mut dyn FnMut(&mut dyn Read)) -> Result<()> {
        let above = Path::new(folder).parent().unwrap();
        let mut tar = TarWriter::new(Vec::new(), inside::UID, inside::EPOCH);
        for (path, content) in self.files.iter().filter(|(path, _)| path.starts_with(folder)) {
            tar.file(path.strip_prefix(above).unwrap(), true, content.len() as u64, &content[..]).unwrap();
        }
        read(&mut &tar.finish().unwrap()[..]);
        Ok(())
    }

    fn destroy(self: Box<Self>) -> Result<()> {
        if self.is_jammed { Err(Error::Unavailable(Problem::new("it is jammed"))) } else { Ok(()) }
    }
}
