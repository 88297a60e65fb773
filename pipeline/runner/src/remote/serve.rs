//! `proofrun serve`: runs a share of another machine's plan, and hands back its bundle.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::Instant;

use proofrun_cache::Cache;
use proofrun_config::{Plan, RemotePlan, Request};
use proofrun_evidence::Publishable;
use proofrun_model::{Doing, HostFacts, Problem, milliseconds};
use proofrun_scan::Gate;
use proofrun_system::{Interrupt, MachineLock};

use super::protocol::{self, Answer, GREETING, Hello, Order};
use crate::halt::Halt;
use crate::{Run, checkup};

const CONNECTION: &str = "the connection";
/// Beside what is still to be sent, which is also unpacked.
const SPARE_DISK: u64 = 256 << 20;

/// On stdin and stdout.
pub fn serve(gate: &Gate) -> io::Result<()> {
    writeln!(io::stdout(), "\n{GREETING}")?;
    work().or_else(|halt| protocol::send(&mut io::stdout(), &Answer::Refused(halt.cause(gate))))
}

fn answer(answer: &Answer) -> Result<(), Halt> {
    Ok(protocol::send(&mut io::stdout(), answer).doing("write to", CONNECTION)?)
}

fn work() -> Result<(), Halt> {
    let cache_root = proofrun_config::cache_folder()?;
    let hung_up = Interrupt::default();
    let cache = Cache::leased(&cache_root, &hung_up);
    let order = take_order(&cache, &cache_root)?;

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
    let (mut packed, secrets) = run(&cache, order, folder.path(), &hung_up)?;
    let place = folder.path().to_owned();
    drop(folder);
    let size = packed.stream_position().and_then(|size| packed.rewind().map(|()| size)).doing("read", "the bundle")?;
    answer(&Answer::Done { secrets, size, lock_wait_ms, cleaned_up: !place.exists() })?;
    Ok(protocol::copy(&mut packed, &mut io::stdout(), size).doing("write to", CONNECTION)?)
}

/// Checks this machine first, so that nothing is sent to one that cannot run it.
fn take_order(cache: &Cache, cache_root: &Path) -> Result<Order, Halt> {
    let mut input = io::stdin().lock();
    let Hello { engine, mut blobs } = protocol::receive(&mut input).doing("read from", CONNECTION)?;
    blobs.retain(|(digest, size)| !cache.blob(*digest).metadata().is_ok_and(|kept| kept.len() == *size));
    checkup::verdict_on([checkup::disk(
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
            return Err(Halt::Blocked(
                Problem::new(format!("the blob {digest} was damaged on its way")).with_help("run again"),
            ));
        }
    }
    Ok(protocol::receive(&mut input).doing("read from", CONNECTION)?)
}

/// Gives the packed bundle, in a file that has no name, and the secrets that were found.
fn run(
    cache: &Cache,
    Order { trees, project, subject, handover, overrides }: Order,
    folder: &Path,
    interrupt: &Interrupt,
) -> Result<(File, BTreeMap<String, String>), Halt> {
    let folder = folder.canonicalize().doing("enter", folder)?;
    for tree in trees {
        cache.read_blob(tree, |tar| tar::Archive::new(tar).unpack(&folder).doing("unpack", "the suite"))?;
    }
    let (source, out) = (folder.join(&handover.source), folder.join("proof"));
    fs::create_dir_all(&source).doing("create", &source)?;
    let run = Run::new(Plan::new(Request {
        start: Some(folder.join(project)),
        out: Some(out.clone()),
        candidate: subject.map(|subject| folder.join(subject)),
        handover: Some(RemotePlan { source, ..handover }),
        overrides,
        ..Request::default()
    })?)?;
    run.execute(&|_| {}, interrupt, None)?;
    let bundle = Publishable::check(&out, run.plan().policy.clone())?;
    Ok((
        proofrun_publish::pack(&bundle, tempfile::tempfile_in(&folder).doing("write to", &folder)?)?,
        run.gate().learnt(),
    ))
}
