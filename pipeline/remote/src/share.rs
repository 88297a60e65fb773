//! One machine's share of the pairs, and what came of it.

use std::collections::HashMap;

use proofrun_cache::Cache;
use proofrun_evidence::{BundlePart, Publishable};
use proofrun_model::{Event, Events, HostRecord, Pair, PairEntry, RunRecord, ScanRecord};
use proofrun_pair::Outcome;
use proofrun_scan::Policy;
use proofrun_step::{BundleError, StageError, or_blocked};
use proofrun_system::Interrupt;

/// This machine's side of a run on others.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub cache: &'a Cache,
    pub interrupt: &'a Interrupt,
    pub events: Events<'a>,
    pub bundle: BundlePart<'a>,
    /// What each share's bundle is scanned with again.
    pub policy: &'a Policy,
}

/// What came of one machine's pairs.
#[derive(Default)]
pub struct Share {
    /// The machine's name. It is `None` for the pairs that could not be sent anywhere.
    pub(crate) name: Option<String>,
    pub(crate) host: HostRecord,
    pub(crate) outcomes: Vec<Outcome>,
    scan: ScanRecord,
    bundle: Option<Publishable>,
}

impl Share {
    /// Reports `pairs` from the bundle that the machine called `name` has sent. If it has sent none, they are blocked.
    pub(crate) fn new(
        sender: Sender,
        name: &str,
        pairs: &[&Pair],
        host: HostRecord,
        received: Result<Publishable, StageError>,
    ) -> Result<Share, BundleError> {
        let Sender { events, bundle: BundlePart { gate, prefix, .. }, .. } = sender;
        let mut share = Share { name: Some(name.into()), host, ..Share::default() };
        let bundle = match or_blocked(received.map_err(|error| error.about("host", name)), gate, sender.interrupt)? {
            Ok(bundle) => bundle,
            Err(cause) => {
                share.outcomes = pairs.iter().map(|pair| Outcome::blocked(pair, &cause, events)).collect();
                share.host.problem = Some(cause);
                return Ok(share);
            }
        };

        let run = &bundle.manifest().run;
        let entries: HashMap<&str, &PairEntry> = run.pairs.iter().map(|entry| (&*entry.id, entry)).collect();
        for pair in pairs {
            let Some(&entry) = entries.get(&*pair.id) else {
                share.outcomes.push(Outcome::blocked(pair, "its host has no such pair", events));
                continue;
            };
            let summary = bundle.summary_of(entry)?;
            let path = entry.path.as_ref().map(|path| format!("{prefix}{path}"));
            let entry = PairEntry { host: Some(name.into()), path, ..entry.clone() };
            events.emit(&Event::Pair { entry: &entry, summary: summary.as_ref() });
            share.outcomes.push(Outcome::of(entry));
        }
        share.scan = run.scan.clone();
        for path in share.scan.findings.iter_mut().map(|finding| &mut finding.path).chain(&mut share.scan.withheld) {
            // An absolute path is one in the sandbox.
            if !path.starts_with('/') {
                path.insert_str(0, prefix);
            }
        }
        share.bundle = Some(bundle);
        Ok(share)
    }

    /// Copies its evidence into the bundle and its facts into `record`, and returns the outcomes of its pairs. The
    /// recipes that ran here must have written their own evidence by then.
    pub fn merge_into(self, part: BundlePart, record: &mut RunRecord) -> Result<Vec<Outcome>, BundleError> {
        if let Some(bundle) = &self.bundle {
            part.staging.adopt(bundle, &["pairs", "recipes"], part.prefix)?;
        }
        record.scan.absorb(self.scan);
        if let Some(name) = self.name {
            record.hosts.insert(name, self.host);
        }
        Ok(self.outcomes)
    }
}

/// Gives each item a thread of its own, since each mostly waits for another machine.
pub(crate) fn side_by_side<T: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<Share, BundleError> + Sync,
) -> Result<Vec<Share>, BundleError> {
    std::thread::scope(|scope| {
        let workers: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect()
    })
}
