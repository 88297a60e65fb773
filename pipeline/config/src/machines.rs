//! `[host.NAME]`, `[targets]` and `[kubernetes]`: where else pairs run.

use std::collections::{BTreeMap, HashMap};
use std::num::{NonZeroU16, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use proofrun_model::{Cluster, LOCAL, LeftOut, Overrides, Pair, Problem, Scenario, SshHost, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::document::{Document, Spanned};
use crate::suggest::suggest;

use crate::values::{AnyTable, Cpus, Engine, MemoryCap, Name, Size, Timeout, Word, Words};
use crate::{Error, PROJECT_FILE, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a name of its own, as in [host.NAME]")]
pub(crate) struct HostTable {
    /// What you would give to `ssh`: a name from its configuration, or USER@ADDRESS.
    ssh: Spanned<Word>,
    port: Option<NonZeroU16>,
    /// A proofrun that is installed there. By default this one is sent.
    proofrun: Option<Word>,
    engine: Option<Engine>,
    jobs: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct TargetsTable {
    hosts: Option<Spanned<Words>>,
    images: Option<Spanned<Words>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct KubernetesTable {
    /// What the pods run: a reference that the cluster can pull.
    image: Word,
    context: Option<Word>,
    namespace: Option<Word>,
    cpus: Option<Cpus>,
    memory: Option<MemoryCap>,
    disk: Option<Size>,
    timeout: Option<Timeout>,
    proofrun: Option<Word>,
    pod: Option<AnyTable>,
    container: Option<AnyTable>,
}

/// The other machines that a project declares, and the targets that each pair runs on.
#[derive(Clone, Default)]
pub struct Machines {
    pub hosts: BTreeMap<String, SshHost>,
    pub cluster: Option<Cluster>,
    target_hosts: Vec<String>,
    target_images: Vec<String>,
}

impl Machines {
    pub(crate) fn read(
        document: &Document,
        hosts: BTreeMap<String, HostTable>,
        targets: TargetsTable,
        cluster: Option<KubernetesTable>,
        images: Vec<&str>,
    ) -> Result<Machines> {
        let mut ssh_hosts = BTreeMap::new();
        for (name, table) in hosts {
            let host = table.into_host(&name, document)?;
            ssh_hosts.insert(name, host);
        }
        let host_names = ssh_hosts.keys().map(String::as_str).chain([LOCAL]).collect();
        Ok(Machines {
            target_hosts: read_targets(document, targets.hosts, host_names, "hosts")?,
            target_images: read_targets(document, targets.images, images, "images")?,
            cluster: cluster.map(KubernetesTable::into_cluster),
            hosts: ssh_hosts,
        })
    }

    /// Makes one pair for each target. An image stands in only for the default one.
    ///
    /// One snapshot serves them all, so `--update` runs the pair as it is written, and leaves its targets out.
    pub(crate) fn multiply(&self, pairs: Vec<Pair>, default_image: Option<&str>, is_updating: bool) -> Vec<Pair> {
        let mut moved: HashMap<(String, String), Arc<Scenario>> = HashMap::new();
        let mut all = Vec::new();
        for pair in pairs {
            let is_default = Some(pair.scenario.image.as_str()) == default_image;
            let has_targets = !self.target_hosts.is_empty() || is_default && !self.target_images.is_empty();
            let mut left_out = None;
            if is_updating && has_targets {
                all.push(pair.clone());
                left_out = Some(LeftOut::NotSelected);
            }
            for image in each_or_none(if is_default { &self.target_images } else { &[] }) {
                let scenario = image.clone().map_or(pair.scenario.clone(), |image| {
                    let in_image = || Arc::new(Scenario { image: image.clone(), ..(*pair.scenario).clone() });
                    moved.entry((pair.scenario.name.clone(), image.clone())).or_insert_with(in_image).clone()
                });
                for host in each_or_none(&self.target_hosts) {
                    let target: String = image.iter().chain(&host).map(|name| format!("#{name}")).collect();
                    all.push(Pair {
                        id: format!("{}{target}", pair.id),
                        scenario: scenario.clone(),
                        target,
                        host,
                        left_out,
                        ..pair.clone()
                    });
                }
            }
        }
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all
    }

    /// Returns the first image of `[targets]`, which is the default of a project that names none.
    pub(crate) fn first_image(&self) -> Option<String> {
        self.target_images.first().cloned()
    }

    /// Applies `--host`, which shares out the pairs or, where each has its own host already, selects among them.
    pub(crate) fn assign(&self, pairs: &mut [Pair], overrides: &Overrides) -> Result<()> {
        if let Some(name) = overrides.hosts.iter().find(|name| *name != LOCAL && !self.hosts.contains_key(*name)) {
            let hint = suggest(name, self.hosts.keys().map(String::as_str), "hosts");
            return Err(Error::Invalid(
                Problem::new(format!("--host: {PROJECT_FILE} has no [host.{name}]")).with_help(hint),
            ));
        }
        if overrides.kubernetes.is_some() && (self.cluster.is_none() || !self.target_hosts.is_empty()) {
            return Err(Error::Invalid(Problem::new(format!(
                "--kubernetes needs a [kubernetes] table in {PROJECT_FILE}, and no hosts under [targets]"
            ))));
        }
        if overrides.hosts.is_empty() {
            return Ok(());
        }
        let mut hosts = overrides.hosts.iter().cycle();
        for pair in pairs.iter_mut().filter(|pair| pair.is_selected()) {
            match &pair.host {
                Some(own) => pair.select_if(overrides.hosts.contains(own), LeftOut::NotSelected),
                None => pair.host = hosts.next().cloned(),
            }
        }
        Ok(())
    }
}

/// Reads one list of `[targets]`, in which each name must be among `declared`.
fn read_targets(
    document: &Document,
    list: Option<Spanned<Words>>,
    declared: Vec<&str>,
    plural: &str,
) -> Result<Vec<String>> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let span = list.span();
    let mut names = list.into_inner().0;
    names.sort();
    names.dedup();
    match names.iter().find(|name| !declared.contains(&name.as_str()) || name.contains('/')) {
        Some(name) => {
            Err(document.error(span, format!("`{name}` is not declared; {}", suggest(name, declared, plural))))
        }
        None => Ok(names),
    }
}

/// Returns each of the names, or a single `None` where there are none, so that a loop over them runs at least once.
fn each_or_none(names: &[String]) -> Vec<Option<String>> {
    if names.is_empty() { vec![None] } else { names.iter().cloned().map(Some).collect() }
}

impl HostTable {
    fn into_host(self, name: &str, document: &Document) -> Result<SshHost> {
        let span = self.ssh.span();
        let destination = self.ssh.into_inner().0;
        if name == LOCAL || Name::try_from(toml::Value::from(name)).is_err() {
            let message = format!("`{name}` cannot name a host; use letters, digits and `-`, and not `{LOCAL}`");
            return Err(document.error(span, message));
        }
        let has_password =
            destination.trim_start_matches("ssh://").rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
        if destination.is_empty()
            || destination.starts_with('-')
            || destination.contains(char::is_whitespace)
            || has_password
        {
            let message = "expected a host's name or USER@ADDRESS; keys and options belong in ~/.ssh/config";
            return Err(document.error(span, message));
        }
        let worker = Worker {
            proofrun: self.proofrun.map(|path| path.0),
            engine: self.engine.map(|engine| engine.0),
            jobs: self.jobs.map(usize::from),
        };
        Ok(SshHost { destination, port: self.port.map(u16::from), worker })
    }
}

impl KubernetesTable {
    fn into_cluster(self) -> Cluster {
        let cpus = self.cpus.map_or(2.0, |cpus| cpus.0);
        Cluster {
            image: self.image.0,
            context: self.context.map(|name| name.0),
            namespace: self.namespace.map(|name| name.0),
            cpus,
            memory: self.memory.map_or(5 << 30, |size| size.0),
            disk: self.disk.map_or(10 << 30, |size| size.0),
            timeout: self.timeout.map_or(Duration::from_secs(3600), |time| time.0),
            pod: self.pod.map_or(serde_json::json!({}), |table| table.0),
            container: self.container.map_or(serde_json::json!({}), |table| table.0),
            worker: Worker {
                proofrun: self.proofrun.map(|path| path.0),
                engine: None,
                jobs: Some(cpus.ceil() as usize),
            },
        }
    }
}
