//! Shares as the pods of an Indexed Job, through the user's own `kubectl`. Scheduling and retries are the cluster's.
//!
//! A pod only waits. Its share runs through `kubectl exec`, so no input, secret or output is in the cluster's objects or logs.
//!
//! The Job is plain JSON, and not the types of k8s-openapi, because the user's own `pod` and `container` tables are laid over
//! it, and may hold fields of any version of Kubernetes.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use proofrun_evidence::Publishable;
use proofrun_model::{Cluster, Doing, HostRecord, Pair, Problem, inside};
use proofrun_step::{BundleError, StageError, or_blocked};
use proofrun_system::{Interrupt, wait_for_child};
use serde_json::{Value, json};

use crate::connection::{Connection, ConnectionError};
use crate::payload::Payload;
use crate::share::{Sender, Share, side_by_side};

const RETRIES: u32 = 2;
const POLL: Duration = Duration::from_millis(500);
/// How long a pod may take to be placed and to pull its image.
const POD_TIMEOUT: Duration = Duration::from_secs(600);
/// The full path is given, because an image need not set PATH.
const SHELL: &str = "/bin/sh";
/// Some troubles show only in events, so a pod that takes this long is mentioned anyway.
const SLOW: Duration = Duration::from_secs(20);
const DONE: &str = "/tmp/done";
/// The reasons for waiting that will never pass.
const HOPELESS: [&str; 3] = ["ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

struct Job<'a> {
    cluster: &'a Cluster,
    name: String,
    /// The Job and its pods as last seen. All shares go by one look.
    seen: Mutex<Option<(Instant, Value)>>,
}

/// Deals the pairs out among at most `pods` pods.
pub(crate) fn run(
    sender: Sender,
    payload: &Payload,
    pairs: &[&Pair],
    cluster: &Cluster,
    pods: usize,
) -> Result<Vec<Share>, BundleError> {
    let pods = pods.min(pairs.len());
    let job = Job {
        cluster,
        name: format!("proofrun-{:010x}", getrandom::u64().expect("the system has random numbers") >> 24),
        seen: Mutex::default(),
    };
    sender.events.working(&format!("submitting the Job {}", job.name));
    // A Job that may have been created must be removed again, so neither of those two calls is cut short.
    let never = Interrupt::default();
    let submitted = job.kubectl(&["create", "--filename", "-"], &job.manifest(pods).to_string(), &never);
    let submitted = or_blocked(submitted, sender.bundle.gate, sender.interrupt)?;
    let shares = side_by_side(0..pods, |index| {
        let name = format!("pod-{index}");
        let pairs: Vec<&Pair> = pairs.iter().copied().skip(index).step_by(pods).collect();
        let connection = Connection { sender, payload, name: &name, worker: &cluster.worker, pairs: &pairs };
        let mut record = HostRecord::default();
        let received = match &submitted {
            Ok(_) => job.run_share(&connection, index, &mut record),
            Err(cause) => Err(StageError::blocked(cause)),
        };
        Share::new(sender, &name, &pairs, record, received)
    });
    if submitted.is_err() {
        return shares;
    }
    let removed = job.kubectl(&["delete", "job", &job.name, "--cascade=foreground", "--timeout=60s"], "", &never);
    let mut shares = shares?;
    if let Err(error) = removed {
        let problem = error.into_problem(sender.bundle.gate);
        sender.events.note(&format!("the Job {} was not removed, and ends by its deadline: {problem}", job.name));
        for share in &mut shares {
            share.host.cleaned_up = Some(false);
        }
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

    /// Runs kubectl until it ends, or until `interrupt` is raised.
    fn kubectl(&self, arguments: &[&str], input: &str, interrupt: &Interrupt) -> Result<Vec<u8>, StageError> {
        let run = || {
            let mut child =
                self.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            // If it stops reading, its exit code says why.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
            wait_for_child(child, interrupt)
        };
        let ran = run().doing("start", "kubectl")?;
        if ran.status.success() {
            Ok(ran.stdout)
        } else {
            Err(StageError::Command {
                problem: Problem::new(format!("`kubectl {}` failed", arguments[0])),
                output: ran.stderr,
            })
        }
    }

    /// The Job and its pods, as they were at most one poll ago.
    fn look(&self, interrupt: &Interrupt) -> Result<Value, StageError> {
        let mut seen = self.seen.lock().expect("looking does not panic");
        if seen.as_ref().is_none_or(|(when, _)| when.elapsed() >= POLL) {
            let selector = format!("--selector=app.kubernetes.io/instance={}", self.name);
            let listed = self.kubectl(&["get", "jobs,pods", &selector, "--output=json"], "", interrupt)?;
            *seen =
                Some((Instant::now(), serde_json::from_slice::<Value>(&listed).unwrap_or_default()["items"].take()));
        }
        Ok(seen.as_ref().map(|(_, items)| items.clone()).unwrap_or_default())
    }

    /// Runs one share in the pod with this index, and again in its replacement if that pod is lost.
    fn run_share(
        &self,
        connection: &Connection,
        index: usize,
        record: &mut HostRecord,
    ) -> Result<Publishable, StageError> {
        let mut tried = Vec::new();
        loop {
            let pod = self.running_pod(connection.sender, index, &tried)?;
            let visited = connection.run(
                &mut self.command(&[
                    "exec",
                    "--stdin",
                    "--container=share",
                    &pod,
                    "--",
                    SHELL,
                    "-c",
                    &connection.script()?,
                ]),
                record,
            );
            match visited {
                Err(ConnectionError::Lost(_))
                    if tried.len() < RETRIES as usize && !connection.sender.interrupt.is_raised() =>
                {
                    connection
                        .sender
                        .events
                        .note(&format!("the pod {pod} was lost; waiting for the cluster to replace it"));
                    // One that has only lost its connection would wait for ever.
                    let _ = self.kubectl(&["delete", "pod", &pod, "--wait=false"], "", connection.sender.interrupt);
                    tried.push(pod);
                }
                settled => {
                    // This frees its room for a pod that is still waiting.
                    let _ = self.kubectl(
                        &["exec", "--container=share", &pod, "--", SHELL, "-c", &format!(": >{DONE}")],
                        "",
                        connection.sender.interrupt,
                    );
                    return Ok(settled?);
                }
            }
        }
    }

    /// Waits for a pod with this index that runs and has not been `tried`, and returns its name.
    fn running_pod(&self, sender: Sender, index: usize, tried: &[String]) -> Result<String, StageError> {
        let mut since = Instant::now();
        let mut last_note = String::new();
        loop {
            sender.interrupt.check()?;
            let items = self.look(sender.interrupt)?;
            let of_kind =
                |kind: &'static str| items.as_array().into_iter().flatten().filter(move |item| item["kind"] == kind);
            let is_running =
                |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
            let is_ours = |pod: &&Value| {
                pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"].as_str()
                    == Some(&index.to_string())
                    && tried.iter().all(|name| pod["metadata"]["name"] != **name)
            };
            let running = of_kind("Pod").filter(is_ours).find(|pod| is_running(pod));
            if let Some(name) = running.and_then(|pod| pod["metadata"]["name"].as_str()) {
                return Ok(name.into());
            }
            // A small cluster runs the pods one after another.
            if of_kind("Pod").any(is_running) {
                since = Instant::now();
            }
            let state = of_kind("Pod").filter(is_ours).filter_map(reason_and_message).next_back();
            let why = state.map(|(reason, message)| format!("{reason}: {message}"));
            let has_ended = of_kind("Job").next().is_none_or(|job| has_given_up(&job["status"], index));
            if has_ended || since.elapsed() > POD_TIMEOUT || state.is_some_and(|(reason, _)| HOPELESS.contains(&reason))
            {
                let problem =
                    Problem::new("the cluster gave it no pod that runs").with_help("see `kubectl get events`");
                return Err(StageError::Command { problem, output: why.unwrap_or_default().into() });
            }
            let note = match why {
                None if since.elapsed() > SLOW => Some("see `kubectl get events` for why".into()),
                why => why,
            };
            if let Some(note) = note
                && note != last_note
            {
                sender.events.note(&format!("pod-{index} waits: {note}"));
                last_note = note;
            }
            sender.interrupt.sleep(POLL)?;
        }
    }
}

/// Why a pod is not running, as a fixed word and as a sentence.
fn reason_and_message(pod: &Value) -> Option<(&str, &str)> {
    let status = &pod["status"];
    let state = &status["containerStatuses"][0]["state"];
    let parts = [&state["waiting"], &state["terminated"], status, &status["conditions"][0]];
    let part = parts.into_iter().find(|part| part["message"].is_string())?;
    Some((part["reason"].as_str()?, part["message"].as_str()?))
}

/// Whether the Job, or this index of it, has failed for good. Failed indexes are listed as in `1,3-5`.
fn has_given_up(status: &Value, index: usize) -> bool {
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().ok().zip(last.parse().ok()).is_some_and(|(first, last)| (first..=last).contains(&index))
    };
    let has_failed = |condition: &Value| condition["type"] == "Failed" && condition["status"] == "True";
    status["failedIndexes"].as_str().is_some_and(|list| list.split(',').any(holds))
        || status["conditions"].as_array().into_iter().flatten().any(has_failed)
}

/// Lays `top` over `base`. Tables merge, and anything else replaces.
fn lay_over(base: &mut Value, top: &Value) {
    if base.is_object()
        && let Some(fields) = top.as_object()
    {
        for (key, value) in fields {
            lay_over(&mut base[key], value);
        }
    } else {
        *base = top.clone();
    }
}
