//! Pairs on other machines. Wherever that is, proofrun runs there on a share of the plan, and its bundle is merged.

mod kit;
mod kubernetes;
mod protocol;
mod serve;
mod session;

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use proofrun_evidence::Publishable;
use proofrun_model::{Event, HostRecord, Pair, PairEntry, ScanRecord, SshHost, shell_words};

use self::kit::Kit;
pub use self::serve::serve;
use self::session::Session;
use crate::pair::Outcome;
use crate::stages::{Inputs, blocked};
use crate::{Context, Halt, Result};

/// What came of one machine's pairs.
#[derive(Default)]
pub(crate) struct Share {
    pub name: Option<String>,
    pub host: HostRecord,
    pub outcomes: Vec<Outcome>,
    pub scan: ScanRecord,
    bundle: Option<Publishable>,
}

impl Share {
    /// Copies its evidence into the bundle. The recipes that ran here must have written theirs by then.
    pub fn adopt(&self, context: &Context) -> Result<()> {
        self.bundle.iter().try_for_each(|bundle| context.staging.adopt(bundle, &["pairs", "recipes"], context.folder()))
    }
}

pub(crate) fn run(context: &Context, pairs: &[&Pair], inputs: &Inputs) -> Result<Vec<Share>> {
    let (mut stuck, mut sendable) = (Share::default(), Vec::new());
    let kit = context.needed(Kit::new(context, pairs, inputs))?;
    for pair in pairs {
        match kit.as_ref().and(inputs.images[&pair.scenario.image].as_ref()) {
            Ok(_) => sendable.push(*pair),
            Err(cause) => stuck.outcomes.push(blocked(context, pair, cause)),
        }
    }
    let (Ok(kit), false) = (&kit, sendable.is_empty()) else { return Ok(vec![stuck]) };
    let machines = &context.plan.machines;
    let mut shares = match context.plan.overrides.kubernetes.zip(machines.cluster.as_ref()) {
        Some((pods, cluster)) => kubernetes::run(context, kit, &sendable, cluster, pods)?,
        None => {
            let mut by_host: BTreeMap<&str, Vec<&Pair>> = BTreeMap::new();
            sendable
                .iter()
                .for_each(|pair| by_host.entry(pair.host.as_deref().unwrap_or_default()).or_default().push(pair));
            side_by_side(by_host, |(name, pairs)| {
                let host = &machines.hosts[name];
                let session = Session { context, kit, name, worker: &host.worker, pairs: &pairs };
                session.into_share(|session, record| Ok(session.visit(&mut ssh(host, &session.script()?), record)?))
            })?
        }
    };
    shares.push(stuck);
    Ok(shares)
}

fn side_by_side<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<Share> + Sync,
) -> Result<Vec<Share>> {
    std::thread::scope(|scope| {
        let workers: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect()
    })
}

/// The user's own ssh, which never asks, forwards nothing, and notices a silent host within 20 s.
fn ssh(host: &SshHost, script: &str) -> Command {
    let options = [
        "BatchMode=yes",
        "ConnectTimeout=15",
        "ServerAliveInterval=5",
        "ServerAliveCountMax=3",
        "ForwardAgent=no",
        "ClearAllForwardings=yes",
    ];
    let mut ssh = Command::new("ssh");
    ssh.arg("-T")
        .args(options.iter().flat_map(|option| ["-o", option]))
        .args(host.port.map(|port| format!("-p{port}")));
    // Through `sh`, whatever the account's own shell is.
    ssh.args(["--", &host.destination, &shell_words(&["sh", "-c", script])]);
    ssh
}

impl Session<'_> {
    /// Takes the results from the bundle that `fetch` gives. If there is none, the share's pairs are blocked.
    fn into_share(self, fetch: impl FnOnce(&Session, &mut HostRecord) -> Result<Publishable, Halt>) -> Result<Share> {
        let (context, mut share) = (self.context, Share { name: Some(self.name.into()), ..Share::default() });
        let bundle =
            match context.needed(fetch(&self, &mut share.host).map_err(|halt| halt.about("host", self.name)))? {
                Ok(bundle) => bundle,
                Err(cause) => {
                    share.outcomes = self.pairs.iter().map(|pair| blocked(context, pair, &cause)).collect();
                    share.host.problem = Some(cause);
                    return Ok(share);
                }
            };

        let run = &bundle.manifest().run;
        let entries: HashMap<&str, &PairEntry> = run.pairs.iter().map(|entry| (&*entry.id, entry)).collect();
        for pair in self.pairs {
            let Some(mut entry) =
                entries.get(&*pair.id).map(|entry| PairEntry { host: share.name.clone(), ..(*entry).clone() })
            else {
                share.outcomes.push(blocked(context, pair, "its host has no such pair"));
                continue;
            };
            let summary = bundle.summary_of(&entry)?;
            entry.path.iter_mut().for_each(|path| path.insert_str(0, context.folder()));
            (context.emit)(&Event::Pair { entry: &entry, summary: summary.as_ref() });
            share.outcomes.push(Outcome::of(entry));
        }
        let mut scan = run.scan.clone();
        let paths = scan.findings.iter_mut().map(|finding| &mut finding.path).chain(&mut scan.withheld);
        paths.filter(|path| !path.starts_with('/')).for_each(|path| path.insert_str(0, context.folder()));
        Ok(Share { scan, bundle: Some(bundle), ..share })
    }
}
