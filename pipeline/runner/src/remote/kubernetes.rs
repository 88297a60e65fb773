//! Shares as the pods of an Indexed Job, through the user's own `kubectl`. Scheduling and retries are the cluster's.
//!
//! A pod only waits. Its share runs through `kubectl exec`, so no input, secret or output is in the cluster's objects or logs.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use proofrun_evidence::Publishable;
use proofrun_model::{Cluster, Doing, HostRecord, Pair, Problem, inside};
use serde_json::{Value, json};

use super::kit::Kit;
use super::session::{Session, Trouble};
use super::{Share, side_by_side};
use crate::{Context, Halt, Result};

const RETRIES: u32 = 2;
const POLL: Duration = Duration::from_millis(500);
/// For a pod to be placed and to pull its image.
const PATIENCE: Duration = Duration::from_secs(600);
/// An image need not set PATH.
const SHELL: &str = "/bin/sh";
/// Some troubles show only in events, so a pod that takes this long is mentioned anyway.
const SLOW: Duration = Duration::from_secs(20);
const DONE: &str = "/tmp/done";
const HOPELESS: [&str; 3] = ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

struct Job<'a> {
    cluster: &'a Cluster,
    name: String,
    /// The Job and its pods as last seen. All shares go by one look.
    seen: Mutex<Option<(Instant, Value)>>,
}

pub(super) fn run(context: &Context, kit: &Kit, pairs: &[&Pair], cluster: &Cluster, pods: usize) -> Result<Vec<Share>> {
    let pods = pods.min(pairs.len());
    let job = Job {
        cluster,
        name: format!("proofrun-{:010x}", getrandom::u64().expect("the system has random numbers") >> 24),
        seen: Mutex::default(),
    };
    context.working(&format!("submitting the Job {}", job.name));
    let submitted = context.needed(job.kubectl(&["create", "--filename", "-"], &job.manifest(pods).to_string()))?;
    let shares = side_by_side(0..pods, |index| {
        let (name, pairs) =
            (format!("pod-{index}"), pairs.iter().copied().skip(index).step_by(pods).collect::<Vec<_>>());
        let session = Session { context, kit, name: &name, worker: &cluster.worker, pairs: &pairs };
        session.into_share(|session, record| {
            submitted
                .clone()
                .map_err(|message| Halt::Blocked(Problem::new(message)))
                .and_then(|_| job.share(session, index, record))
        })
    });
    let removed = submitted
        .is_ok()
        .then(|| job.kubectl(&["delete", "job", &job.name, "--cascade=foreground", "--timeout=60s"], ""));
    let mut shares = shares?;
    if let Some(Err(halt)) = removed {
        context.note(&format!(
            "the Job {} was not removed, and ends by its deadline: {}",
            job.name,
            halt.cause(context.gate)
        ));
        shares.iter_mut().for_each(|share| share.host.cleaned_up = Some(false));
    }
    Ok(shares)
}

impl Job<'_> {
    fn manifest(&self, pods: usize) -> Value {
        let cluster = self.cluster;
        let resources = json!({ "cpu": cluster.cpus.to_string(), "memory": cluster.memory.to_string(), "ephemeral-storage": cluster.disk.to_string() });
        let mut container = json!({
            "name": "share",
            "image": cluster.image,
            "command": [SHELL, "-c", format!("trap 'exit 1' TERM; until [ -e {DONE} ]; do sleep 0.2; done")],
            "env": [{ "name": "HOME", "value": "/tmp" }],
            "resources": { "requests": resources, "limits": resources },
            "volumeMounts": [{ "name": "tmp", "mountPath": "/tmp" }],
            // A sandbox needs user namespaces and a whole /proc in view, but no privilege.
            "securityContext": {
                "runAsUser": inside::UID,
                "runAsGroup": inside::UID,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
                "procMount": "Unmasked",
                "seccompProfile": { "type": "Unconfined" },
                "appArmorProfile": { "type": "Unconfined" },
            },
        });
        lay_over(&mut container, &cluster.container);
        let mut pod = json!({
            "restartPolicy": "Never",
            "hostUsers": false,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "containers": [container],
            "volumes": [{ "name": "tmp", "emptyDir": {} }],
        });
        lay_over(&mut pod, &cluster.pod);
        let labels = json!({ "app.kubernetes.io/name": "proofrun", "app.kubernetes.io/instance": self.name });
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": self.name, "labels": labels },
            "spec": {
                "completionMode": "Indexed",
                "completions": pods,
                "parallelism": pods,
                "backoffLimitPerIndex": RETRIES,
                // Between them, these remove the Job of a proofrun that was killed.
                "activeDeadlineSeconds": cluster.timeout.as_secs().max(1),
                "ttlSecondsAfterFinished": 300,
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.args(self.cluster.context.iter().map(|name| format!("--context={name}")));
        kubectl.args(self.cluster.namespace.iter().map(|name| format!("--namespace={name}"))).args(arguments);
        kubectl
    }

    fn kubectl(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>, Halt> {
        let run = || {
            let mut child =
                self.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            // If it stops reading, its exit code says why.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
            child.wait_with_output()
        };
        let ran = run().doing("start", "kubectl")?;
        if ran.status.success() {
            Ok(ran.stdout)
        } else {
            Err(Halt::Command { problem: format!("`kubectl {}` failed", arguments[0]), output: ran.stderr })
        }
    }

    fn look(&self) -> Result<Value, Halt> {
        let mut seen = self.seen.lock().expect("looking does not panic");
        if seen.as_ref().is_none_or(|(when, _)| when.elapsed() >= POLL) {
            let selector = format!("--selector=app.kubernetes.io/instance={}", self.name);
            let listed = self.kubectl(&["get", "jobs,pods", &selector, "--output=json"], "")?;
            *seen =
                Some((Instant::now(), serde_json::from_slice::<Value>(&listed).unwrap_or_default()["items"].take()));
        }
        Ok(seen.as_ref().map(|(_, items)| items.clone()).unwrap_or_default())
    }

    fn share(&self, session: &Session, index: usize, record: &mut HostRecord) -> Result<Publishable, Halt> {
        let mut tried = Vec::new();
        loop {
            let pod = self.running_pod(session.context, index, &tried)?;
            let visited = session.visit(
                &mut self.command(&[
                    "exec",
                    "--stdin",
                    "--container=share",
                    &pod,
                    "--",
                    SHELL,
                    "-c",
                    &session.script()?,
                ]),
                record,
            );
            match visited {
                Err(Trouble::Lost(_)) if tried.len() < RETRIES as usize && !session.context.is_interrupted() => {
                    session.context.note(&format!("the pod {pod} was lost; waiting for the cluster to replace it"));
                    // One that has only lost its connection would wait for ever.
                    let _ = self.kubectl(&["delete", "pod", &pod, "--wait=false"], "");
                    tried.push(pod);
                }
                settled => {
                    // This frees its room for a pod that is still waiting.
                    let _ = self
                        .kubectl(&["exec", "--container=share", &pod, "--", SHELL, "-c", &format!(": >{DONE}")], "");
                    return Ok(settled?);
                }
            }
        }
    }

    fn running_pod(&self, context: &Context, index: usize, tried: &[String]) -> Result<String, Halt> {
        let (mut since, mut has_told) = (Instant::now(), String::new());
        while !context.is_interrupted() {
            let items = self.look()?;
            let of_kind =
                |kind: &'static str| items.as_array().into_iter().flatten().filter(move |item| item["kind"] == kind);
            let is_running =
                |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
            let is_ours = |pod: &&Value| {
                pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"].as_str()
                    == Some(&index.to_string())
                    && tried.iter().all(|name| pod["metadata"]["name"] != **name)
            };
            if let Some(name) =
                of_kind("Pod").filter(is_ours).find(is_running).and_then(|pod| pod["metadata"]["name"].as_str())
            {
                return Ok(name.into());
            }
            // A small cluster runs the pods one after another.
            since = if of_kind("Pod").any(|pod| is_running(&pod)) { Instant::now() } else { since };
            let why = of_kind("Pod").filter(is_ours).filter_map(trouble_of).next_back().unwrap_or_default();
            let has_ended = of_kind("Job").next().is_none_or(|job| has_given_up(&job["status"], index));
            if has_ended || since.elapsed() > PATIENCE || HOPELESS.iter().any(|reason| why.starts_with(reason)) {
                return Err(Halt::Command {
                    problem: "the cluster gave it no pod that runs; see `kubectl get events`".into(),
                    output: why.into(),
                });
            }
            let why =
                if why.is_empty() && since.elapsed() > SLOW { "see `kubectl get events` for why".into() } else { why };
            if !why.is_empty() && why != has_told {
                context.note(&format!("pod-{index} waits: {why}"));
                has_told = why;
            }
            std::thread::sleep(POLL);
        }
        Err(Halt::Interrupted)
    }
}

fn trouble_of(pod: &Value) -> Option<String> {
    let (status, state) = (&pod["status"], &pod["status"]["containerStatuses"][0]["state"]);
    let told = [&state["waiting"], &state["terminated"], status, &status["conditions"][0]]
        .into_iter()
        .find(|part| part["message"].is_string())?;
    Some(format!("{}: {}", told["reason"].as_str()?, told["message"].as_str()?))
}

/// Failed indexes are listed as in `1,3-5`.
fn has_given_up(status: &Value, index: usize) -> bool {
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).contains(&index))
    };
    let has_failed = |condition: &Value| condition["type"] == "Failed" && condition["status"] == "True";
    status["failedIndexes"].as_str().is_some_and(|list| list.split(',').any(holds))
        || status["conditions"].as_array().into_iter().flatten().any(has_failed)
}

/// Tables merge, and anything else replaces.
fn lay_over(base: &mut Value, top: &Value) {
    match top.as_object().filter(|_| base.is_object()) {
        Some(fields) => fields.iter().for_each(|(key, value)| lay_over(&mut base[key], value)),
        None => *base = top.clone(),
    }
}
