//! `proofrun scan`: the gate, on any files.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use proofrun_config::{Plan, Request};
use proofrun_evidence::{placed, report};
use proofrun_model::text::counted;
use proofrun_model::{Exit, Finding, IN_NAME, MANIFEST_FILE};
use proofrun_scan::{Gate, Place, UNREADABLE};
use serde_json::json;

use crate::arguments::Scan;
use crate::failure::Failure;
use crate::terminal::Terminal;

const STDIN: &str = "-";

/// One thing to scan.
struct Input {
    path: PathBuf,
    /// What allow entries are matched against.
    policy_path: String,
    /// Whether this machine's names count as findings. In a bundle they do not, because its run has judged the names of
    /// its own machine.
    sees_host: bool,
    /// The last part of the path, which is scanned too. What lies above the path that was named is not part of the
    /// input.
    own_name: PathBuf,
    kind: io::Result<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stdin,
    File,
    Link,
    /// A folder, a FIFO or a device, which has only its name.
    Other,
}

/// Scans the paths for secrets, and prints the findings.
pub fn scan(start: Option<PathBuf>, Scan { paths, json, sarif }: Scan) -> Result<Exit, Failure> {
    let (mut policy, project) = proofrun_config::policy_near(start.as_deref())?;
    // The entries of a bundle's scenarios are not in `proofrun.toml`.
    if project.is_some()
        && paths.iter().any(|path| path.join(MANIFEST_FILE).exists())
        && let Ok(plan) = Plan::new(Request { start, ..Request::default() })
    {
        policy = plan.policy;
    }
    let gate = Gate::new(&policy, &proofrun_config::this_host(), &[]);
    let mut inputs = Vec::new();
    for path in &paths {
        inputs.extend(inputs_in(path, project.as_deref())?);
    }
    let results = proofrun_system::in_parallel(&inputs, |input| search(&gate, input));
    let findings: Vec<&Finding> = results.iter().flatten().collect();
    let files = inputs.iter().filter(|input| !matches!(input.kind, Ok(Kind::Other))).count();

    let terminal = Terminal::new(&gate);
    let allowed: u64 = gate.allowed().map(|(_, count)| count).sum();
    if json {
        terminal.json(json!({ "findings": findings, "files": files, "allowed": allowed }));
    } else if sarif {
        terminal.json(report::sarif(&findings));
    } else {
        for (input, findings) in inputs.iter().zip(&results) {
            for finding in findings {
                let mut text = finding.to_string();
                if let Some(entry) =
                    report::allow_entry(&Finding { path: input.policy_path.clone(), ..finding.clone() })
                {
                    text += &format!("\n    if that is safe to show, add to `allow = [ ]` under [scan]:  {entry}");
                }
                terminal.line(&text);
            }
        }
        let allowed = if allowed > 0 { format!(", and {allowed} allowed") } else { String::new() };
        terminal.line(&format!("{} in {}{allowed}", counted(findings.len(), "finding"), counted(files, "file")));
    }
    Ok(match (findings.len(), files) {
        (1.., _) => Exit::Failed,
        (0, 0) => Exit::Blocked,
        (0, 1..) => Exit::Passed,
    })
}

/// Lists what to scan at and under `root`. A link is followed only where it is named itself.
fn inputs_in(root: &Path, project: Option<&Path>) -> Result<Vec<Input>, Failure> {
    if root == Path::new(STDIN) {
        return Ok(vec![Input {
            path: root.into(),
            policy_path: STDIN.into(),
            sees_host: true,
            own_name: PathBuf::new(),
            kind: Ok(Kind::Stdin),
        }]);
    }
    // Any other error is reported as a finding, when the input is read.
    if let Err(error) = root.symlink_metadata()
        && error.kind() == io::ErrorKind::NotFound
    {
        return Err(Failure::new(Exit::Usage, format!("cannot scan {}: {error}", root.display())));
    }
    // Allow entries name paths within a bundle, or else within the project.
    let in_project = project
        .zip(root.canonicalize().ok())
        .and_then(|(project, root)| Some(root.strip_prefix(project).ok()?.to_owned()));
    let is_bundle = root.join(MANIFEST_FILE).exists();
    let policy_root = if is_bundle { PathBuf::new() } else { in_project.unwrap_or(root.into()) };
    let input = |path: &Path, kind| {
        let below = path.strip_prefix(root).unwrap_or(path);
        let policy_path: PathBuf = policy_root.components().chain(below.components()).collect();
        Input {
            path: path.into(),
            policy_path: policy_path.to_string_lossy().into(),
            sees_host: !is_bundle,
            own_name: path.file_name().unwrap_or_default().into(),
            kind,
        }
    };
    if !root.is_dir() {
        return Ok(vec![input(root, Ok(if root.is_symlink() && !root.exists() { Kind::Link } else { Kind::File }))]);
    }
    let entries = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().map(|entry| match entry {
        Ok(entry) if entry.file_type().is_file() => input(entry.path(), Ok(Kind::File)),
        Ok(entry) => input(entry.path(), Ok(if entry.path_is_symlink() { Kind::Link } else { Kind::Other })),
        Err(error) => input(
            error.path().unwrap_or(root),
            Err(error.io_error().map_or(io::ErrorKind::Other, io::Error::kind).into()),
        ),
    });
    Ok(entries.collect())
}

/// Scans one input's name and content. An input that cannot be read is a finding.
fn search(gate: &Gate, Input { path, policy_path, own_name, sees_host, kind }: &Input) -> Vec<Finding> {
    let place = Place { sees_host: *sees_host, ..Place::output(policy_path) };
    let in_text = |text: &Path, detail: &str| -> Vec<proofrun_scan::Finding> {
        let found = gate.clear(place, text.as_os_str().as_encoded_bytes(), 0).findings;
        found
            .into_iter()
            .map(|found| proofrun_scan::Finding { line: None, detail: Some(detail.into()), ..found })
            .collect()
    };
    let content = match kind {
        Ok(Kind::Stdin) => Ok(gate.scan(place, &mut io::stdin().lock())),
        Ok(Kind::File) => File::open(path).map(|mut file| gate.scan(place, &mut file)),
        Ok(Kind::Link) => path.read_link().map(|target| in_text(&target, "the link's target")),
        Ok(Kind::Other) => Ok(Vec::new()),
        Err(error) => Err(error.kind().into()),
    };
    let unreadable = |error: io::Error| {
        vec![proofrun_scan::Finding {
            rule: UNREADABLE.into(),
            line: None,
            detail: Some(error.to_string()),
            is_known: false,
        }]
    };
    let found = [in_text(own_name, IN_NAME), content.unwrap_or_else(unreadable)].concat();
    if found.is_empty() {
        return Vec::new();
    }
    let shown = gate.mask_message(&path.to_string_lossy()).into_owned();
    found.into_iter().map(|found| placed(&shown, found)).collect()
}
