//! `proofrun serve`: runs a share of another machine's plan, and hands back its bundle.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::Instant;

use proofrun_cache::Cache;
use proofrun_config::{Plan, RemotePlan, Request};
use proofrun_evidence::Publishable;
use proofrun_model::{Doing, Events, HostFacts, Overrides, Problem, milliseconds};
use proofrun_remote::protocol::{self, Answer, GREETING, Hello, RemoteJob};
use proofrun_scan::Gate;
use proofrun_step::StageError;
use proofrun_system::{Interrupt, MachineLock};

use crate::commands::run_share;
use crate::preflight;
use crate::run::{Caller, Run};

const CONNECTION: &str = "the connection";
/// The free space that a share needs beside its blobs, which take their size twice because they are also unpacked.
const SPARE_DISK: u64 = 256 << 20;

/// Serves one share on standard input and output.
pub fn serve(gate: &Gate) -> io::Result<()> {
    writeln!(io::stdout(), "\n{GREETING}")?;
    work().or_else(|error| protocol::send(&mut io::stdout(), &Answer::Refused(error.into_problem(gate).to_string())))
}

fn answer(answer: &Answer) -> Result<(), StageError> {
    Ok(protocol::send(&mut io::stdout(), answer).doing("write to", CONNECTION)?)
}

fn work() -> Result<(), StageError> {
    let cache_root = proofrun_config::cache_folder()?;
    let hung_up = Interrupt::default();
    let cache = Cache::leased(&cache_root, &hung_up);
    let job = receive_job(&cache, &cache_root)?;

    let flag = hung_up.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        flag.raise();
    });

    let asked = Instant::now();
    let waiting = |holder: &str| _ = answer(&Answer::Waiting { holder: holder.into() });
    let _lock = MachineLock::take("host", "a share of another machine's run", &hung_up, &waiting)?;
    let lock_wait_ms = milliseconds(asked.elapsed());

    // Beside the cache, because no input may lie in that. The next share removes what a killed one leaves.
    let folder = Cache::at(&cache_root.with_added_extension("shares")).scratch()?;
    let (mut packed, secrets) = run_job(&cache, job, folder.path(), &hung_up)?;
    let place = folder.path().to_owned();
    drop(folder);
    let size = packed.stream_position().and_then(|size| packed.rewind().map(|()| size)).doing("read", "the bundle")?;
    answer(&Answer::Done { secrets, size, lock_wait_ms, cleaned_up: !place.exists() })?;
    Ok(protocol::copy(&mut packed, &mut io::stdout(), size).doing("write to", CONNECTION)?)
}

/// Receives the blobs and the job. It checks this machine first, so that nothing is sent to one that cannot run it.
fn receive_job(cache: &Cache, cache_root: &Path) -> Result<RemoteJob, StageError> {
    let mut input = io::stdin().lock();
    let Hello { engine, mut blobs } = protocol::receive(&mut input).doing("read from", CONNECTION)?;
    blobs.retain(|(digest, size)| !cache.blob(*digest).metadata().is_ok_and(|kept| kept.len() == *size));
    preflight::refuse_problems([preflight::disk(
        "the cache",
        cache_root,
        SPARE_DISK + 2 * blobs.iter().map(|(_, size)| size).sum::<u64>(),
    )])?;
    let engine = proofrun_sandbox::open_engine(engine, cache, &|_| {})?;
    let facts = HostFacts {
        proofrun: env!("CARGO_PKG_VERSION").into(),
        platform: engine.platform(),
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        cpus: std::thread::available_parallelism().map_or(1, usize::from),
        engine: engine.record(),
    };
    drop(engine);
    answer(&Answer::Ready { facts, lacking: blobs.iter().map(|(digest, _)| *digest).collect() })?;
    for (digest, size) in blobs {
        if cache.write_blob(|out| protocol::copy(&mut input, out, size))?.0 != digest {
            return Err(StageError::Blocked(
                Problem::new(format!("the blob {digest} was damaged on its way")).with_help("run again"),
            ));
        }
    }
    Ok(protocol::receive(&mut input).doing("read from", CONNECTION)?)
}

/// Runs the job in `folder`. Returns the packed bundle, in a file that has no name, and the secrets that were found.
fn run_job(
    cache: &Cache,
    job: RemoteJob,
    folder: &Path,
    interrupt: &Interrupt,
) -> Result<(File, BTreeMap<String, String>), StageError> {
    let folder = folder.canonicalize().doing("enter", folder)?;
    for tree in job.trees {
        cache.read_blob(tree, |tar| tar::Archive::new(tar).unpack(&folder).doing("unpack", "the suite"))?;
    }
    let remote = RemotePlan { source: folder.join(&job.plan.source), ..job.plan };
    fs::create_dir_all(&remote.source).doing("create", &remote.source)?;
    let out = folder.join("proof");
    let RemoteJob { engine, jobs, expect, strict, repeat, .. } = job;
    let request = Request {
        start: Some(folder.join(job.project)),
        out: Some(out.clone()),
        candidate: job.subject.map(|subject| folder.join(subject)),
        overrides: Overrides { engine, jobs, expect, strict, repeat, ..Overrides::default() },
        ..Request::default()
    };
    let run = Run::new(Plan::for_share(request, &remote)?)?;
    run_share(&run, Caller::new(Events(&|_| {}), interrupt), &remote)?;
    let bundle = Publishable::check(&out, run.plan().policy.clone())?;
    let file = tempfile::tempfile_in(&folder).doing("write to", &folder)?;
    Ok((proofrun_publish::pack(&bundle, file)?, run.gate().learnt()))
}
