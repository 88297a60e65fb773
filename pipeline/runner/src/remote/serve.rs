//! `proofrun serve`: runs a share of another machine's plan, and hands back its bundle.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use proofrun_config::{Handover, Plan, Request};
use proofrun_evidence::Publishable;
use proofrun_image::Store;
use proofrun_model::{Doing, HostFacts, milliseconds};
use proofrun_scan::Gate;

use super::protocol::{self, Answer, GREETING, Hello, Order};
use crate::host_lock::HostLock;
use crate::{Halt, Run, checkup};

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
    let cache = proofrun_config::cache_folder()?;
    let store = Store::leased(&cache);
    let order = take_order(&store, &cache)?;
    let hung_up = Arc::new(AtomicBool::new(false));
    let flag = hung_up.clone();
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        flag.store(true, Ordering::Relaxed);
    });

    let asked = Instant::now();
    let waiting = |holder: &str| _ = answer(&Answer::Waiting { holder: holder.into() });
    let _lock =
        HostLock::take("host", "a share of another machine's run", &waiting, &|| hung_up.load(Ordering::Relaxed))?;
    let lock_wait_ms = milliseconds(asked.elapsed());

    // Beside the cache, because no input may lie in that. The next share removes what a killed one leaves.
    let folder = Store::at(&cache.with_added_extension("shares")).scratch()?;
    let (mut packed, secrets) = run(&store, order, folder.path(), &hung_up)?;
    let place = folder.path().to_owned();
    drop(folder);
    let size = packed.stream_position().and_then(|size| packed.rewind().map(|()| size)).doing("read", "the bundle")?;
    answer(&Answer::Done { secrets, size, lock_wait_ms, cleaned_up: !place.exists() })?;
    Ok(protocol::copy(&mut packed, &mut io::stdout(), size).doing("write to", CONNECTION)?)
}

/// Checks this machine first, so that nothing is sent to one that cannot run it.
fn take_order(store: &Store, cache: &Path) -> Result<Order, Halt> {
    let mut input = io::stdin().lock();
    let Hello { engine, mut blobs } = protocol::receive(&mut input).doing("read from", CONNECTION)?;
    blobs.retain(|(digest, size)| !store.blob(*digest).metadata().is_ok_and(|kept| kept.len() == *size));
    checkup::verdict_on([checkup::disk(
        "the cache",
        cache,
        SPARE_DISK + 2 * blobs.iter().map(|(_, size)| size).sum::<u64>(),
    )])?;
    let engine = proofrun_sandbox::open_engine(engine, store, &|_| {})?;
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
        if store.keep_blob(|out| protocol::copy(&mut input, out, size))?.0 != digest {
            return Err(Halt::Blocked(format!("the blob {digest} was damaged on its way; run again")));
        }
    }
    Ok(protocol::receive(&mut input).doing("read from", CONNECTION)?)
}

/// Gives the packed bundle, in a file that has no name, and the secrets that were found.
fn run(
    store: &Store,
    Order { trees, project, subject, handover, overrides }: Order,
    folder: &Path,
    interrupt: &AtomicBool,
) -> Result<(File, BTreeMap<String, String>), Halt> {
    let folder = folder.canonicalize().doing("enter", folder)?;
    for tree in trees {
        store.read_blob(tree, |tar| Ok(tar::Archive::new(tar).unpack(&folder).doing("unpack", "the suite")?))?;
    }
    let (source, out) = (folder.join(&handover.source), folder.join("proof"));
    fs::create_dir_all(&source).doing("create", &source)?;
    let run = Run::new(Plan::new(Request {
        start: Some(folder.join(project)),
        out: Some(out.clone()),
        candidate: subject.map(|subject| folder.join(subject)),
        handover: Some(Handover { source, ..handover }),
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
