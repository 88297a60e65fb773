//! `proofrun.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proofrun_model::{Environment, ImageSource, Limits, Shell, Subject};
use proofrun_scan::Policy;
use proofrun_source::Repository;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::changes::ChangesTable;
use crate::document::{Document, Spanned};
use crate::flakes::own_flake;
use crate::machines::{HostTable, KubernetesTable, Machines, TargetsTable};
use crate::places::PathsTable;
use crate::requirements::{DoctorTable, Requirements};
use crate::scan::ScanTable;
use crate::subject::{self, SubjectTable};
use crate::suggest::suggest;
use crate::values::{Interpreter, Patterns, Reference, ShRun, Variables, Word, Words, table_with_caps};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectFile {
    #[serde(default)]
    image: BTreeMap<String, Spanned<ImageTable>>,
    subject: Option<Spanned<SubjectTable>>,
    run: Option<RunTable>,
    #[serde(default)]
    paths: PathsTable,
    #[serde(default)]
    doctor: DoctorTable,
    #[serde(default)]
    scan: ScanTable,
    #[serde(default)]
    changes: ChangesTable,
    #[serde(default)]
    host: BTreeMap<String, HostTable>,
    #[serde(default)]
    targets: TargetsTable,
    kubernetes: Option<KubernetesTable>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a name of its own, as in [image.NAME]")]
struct ImageTable {
    #[serde(rename = "ref")]
    reference: Option<Reference>,
    dockerfile: Option<Word>,
    nix: Option<Word>,
    tools: Option<Words>,
    paths: Option<Words>,
    archive: Option<Word>,
    script: Option<ShRun>,
    inputs: Option<Patterns>,
}

table_with_caps!(RunTable {
    shell: Option<Interpreter>,
    image: Option<Spanned<String>>,
    env: Option<Variables>,
    #[serde(default)]
    userns: bool,
});

/// The content of `proofrun.toml`, checked and with its defaults applied.
pub(crate) struct Project {
    pub images: BTreeMap<String, ImageSource>,
    pub subject: Option<Subject>,
    /// The subject as `[subject.quick]` builds it.
    pub quick_subject: Option<Subject>,
    pub paths: PathsTable,
    pub requirements: Requirements,
    pub policy: Policy,
    pub machines: Machines,
    pub changes: ChangesTable,
    /// The default image. This field and those below are what a scenario gets unless it says otherwise.
    pub image: Option<String>,
    pub limits: Limits,
    pub env: Environment,
    pub userns: bool,
    pub shell: Shell,
}

impl Project {
    pub fn read(document: &Document, folder: &Path) -> Result<Project> {
        let file: ProjectFile = document.parse()?;
        if file.image.is_empty() {
            let example = "add one, for example:\n\n    [image.host]\n    tools = [\"git\", \"jq\"]";
            return Err(document.whole_error_with_help("there is no image", example));
        }
        let images = file.image.into_iter().map(|(name, table)| Ok((name, image_source(document, table, folder)?)));
        let images: BTreeMap<String, ImageSource> = images.collect::<Result<_>>()?;
        let machines = Machines::read(
            document,
            file.host,
            file.targets,
            file.kubernetes,
            images.keys().map(String::as_str).collect(),
        )?;
        let image = if images.len() == 1 { images.keys().next().cloned() } else { machines.first_image() };
        let mut project = Project {
            images,
            subject: None,
            quick_subject: None,
            machines,
            paths: file.paths,
            changes: file.changes,
            image,
            limits: Limits::PAIR,
            env: Environment::new(),
            userns: false,
            shell: Shell::default(),
            requirements: Requirements::read(document, file.doctor)?,
            policy: file.scan.into_policy(document)?,
        };

        if let Some(table) = file.subject {
            let (subject, quick) = subject::read(document, table, |name| project.image_named(document, name))?;
            project.image = Some(subject.image.clone());
            project.subject = Some(subject);
            project.quick_subject = quick;
        }
        if let Some(run) = file.run {
            project.limits = run.limits_over(Limits::PAIR);
            project.image = project.image_named(document, run.image)?;
            project.userns = run.userns;
            project.shell = run.shell.map(|shell| shell.0).unwrap_or_default();
            project.env = run.env.map(|env| env.0).unwrap_or_default();
        }
        Ok(project)
    }

    /// Returns the named image, which must be declared, or else the default one.
    pub fn image_named(&self, document: &Document, name: Option<Spanned<String>>) -> Result<Option<String>> {
        let Some(name) = name else { return Ok(self.image.clone()) };
        if !self.images.contains_key(name.get_ref()) {
            let hint = suggest(name.get_ref(), self.images.keys().map(String::as_str), "images");
            return Err(document.error(name.span(), format!("unknown image `{}`; {hint}", name.get_ref())));
        }
        Ok(Some(name.into_inner()))
    }
}

/// Reads an `[image.NAME]` table, which must give exactly one source.
fn image_source(document: &Document, table: Spanned<ImageTable>, folder: &Path) -> Result<ImageSource> {
    let (span, table) = table.into_parts();
    if table.inputs.is_some() && table.script.is_none() && table.dockerfile.is_none() {
        return Err(document.error(span, "`inputs` belongs to a `script` or `dockerfile` image"));
    }
    let words = |words: Option<Words>| words.map(|words| words.0).unwrap_or_default();
    let inputs = table.inputs.map(|inputs| inputs.0).unwrap_or_default();
    let host = if table.tools.is_some() || table.paths.is_some() {
        let paths: Vec<PathBuf> = words(table.paths).iter().map(|path| folder.join(path)).collect();
        Some(ImageSource::Host { tools: words(table.tools), paths })
    } else {
        None
    };
    let nix = table.nix.map(|Word(output)| {
        let root = Repository::around(folder).map_or(folder.to_owned(), |repository| repository.root);
        ImageSource::Nix { own_flake: own_flake(&output, folder, &root), output }
    });
    let archive = table.archive.map(|archive| ImageSource::Archive(folder.join(archive.0)));
    let reference = table.reference.map(|reference| ImageSource::Reference(reference.0));
    let dockerfile =
        table.dockerfile.map(|path| ImageSource::Dockerfile { path: folder.join(path.0), inputs: inputs.clone() });
    let script = table.script.map(|script| ImageSource::Script { command: script.0, inputs });
    let sources: Vec<ImageSource> = [reference, nix, dockerfile, host, archive, script].into_iter().flatten().collect();
    match <[ImageSource; 1]>::try_from(sources) {
        Ok([source]) => Ok(source),
        Err(_) => Err(document.error(
            span,
            "an image needs exactly one source: `ref`, `nix`, `dockerfile`, `tools` (with `paths`), `archive` or `script`",
        )),
    }
}
