//! The plan: everything that a run needs to know, read once.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proofrun_model::text::counted;
use proofrun_model::{Digester, Doing, ImageSource, InputRecord, Overrides, Pair, PathPattern, Subject, without_dots};
use proofrun_source::{Entry, Frozen, Repository, Tree};

use crate::document::Document;
use crate::places::{Places, STATE_FOLDER, find_project_file};
use crate::project::Project;
use crate::{Error, PROJECT_FILE, Result, selection, suite};

/// What the command line asked for.
#[derive(Default)]
pub struct Request {
    /// Where the search for `proofrun.toml` starts. Default: the current folder.
    pub start: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub overrides: Overrides,
}

pub struct Plan {
    pub places: Places,
    pub images: BTreeMap<String, ImageSource>,
    pub subject: Option<Subject>,
    /// Every pair of the suite, in order of id.
    pub pairs: Vec<Pair>,
    pub source: Source,
    pub suite: InputRecord,
    pub fixtures: Tree,
    pub snapshots: Tree,
    pub overrides: Overrides,
    /// What the user should know, though nothing is wrong.
    pub notes: Vec<String>,
}

pub struct Source {
    pub tree: Tree,
    pub record: InputRecord,
    pub repository: Option<Repository>,
    /// Where build commands start, relative to the tree: the project's folder, if the tree holds it.
    pub start: PathBuf,
}

impl Plan {
    pub fn new(request: Request) -> Result<Plan> {
        let file = find_project_file(request.start.as_deref().unwrap_or(Path::new(".")))?;
        let folder = file.parent().expect("a file has a folder");
        let size = fs::metadata(&file).doing("read", &file)?.len();
        let document = Document::new(PROJECT_FILE.into(), size, || Ok(fs::read(&file).doing("read", &file)?))?;
        let project = Project::read(&document, folder)?;
        let repository = Frozen::repository_of(&file)?;
        let places = Places::new(folder, &project.paths, repository.as_ref(), request.out)?;

        let suite_places = [&*file, &places.scenarios, &places.fixtures, &places.snapshots];
        let all_places = [&[&*places.source], &suite_places[..]].concat();
        let written = [folder.join(STATE_FOLDER), places.out.clone(), places.out_state.clone(), places.cache.clone()];
        if let Some(inside) =
            all_places.iter().find(|place| written[1..].iter().any(|written| place.starts_with(written)))
        {
            let problem = "is inside the output or cache folder; give those a folder of their own";
            return Err(Error::Invalid(format!("{} {problem}", inside.display())));
        }
        let frozen = Frozen::new(repository, &all_places, &written)?;
        let suite_trees = suite_places.map(|place| frozen.tree(place));
        if !suite_trees[0].entries().first().is_some_and(|entry| document.is_the_file(entry)) {
            return Err(proofrun_source::Error::Changed(file).into());
        }
        let mut suite_digest = Digester::new("proofrun suite 1");
        for tree in &suite_trees {
            suite_digest.field(tree.digest());
        }
        let [_, scenarios, fixtures, snapshots] = suite_trees;
        let mut pairs = suite::pairs(&project, &places, &scenarios, &fixtures)?;
        selection::select(&mut pairs, &request.overrides)?;

        let record = |within: &[&Path], digest| InputRecord {
            commit: frozen.commit.clone(),
            dirty: frozen.commit.as_ref().map(|_| !frozen.differing(within).is_empty()),
            digest,
        };
        let tree = frozen.tree(&places.source);
        let source = Source {
            record: record(&all_places, tree.digest()),
            tree,
            repository: frozen.repository.clone(),
            start: folder.strip_prefix(&places.source).unwrap_or(Path::new("")).into(),
        };
        for pattern in project.subject.iter().flat_map(|subject| &subject.fetch_inputs) {
            if source.matching(pattern).next().is_none() {
                let problem = format!(
                    "`fetch_inputs`: no file of the source matches `{}`; does git ignore it?",
                    pattern.as_str()
                );
                return Err(document.whole_error(problem));
            }
        }
        let notes = [
            listed(&places, "git ignores, left out as in a fresh clone", &frozen.ignored(&suite_places[1..])?),
            listed(&places, "is a submodule, left out because it is not checked out", &frozen.absent_submodules),
        ];
        Ok(Plan {
            suite: record(&suite_places, suite_digest.finish()),
            images: project.images,
            subject: project.subject,
            overrides: request.overrides,
            notes: notes.into_iter().flatten().collect(),
            places,
            pairs,
            source,
            fixtures,
            snapshots,
        })
    }

    pub fn selected(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.selected)
    }
}

impl Source {
    /// The files that a pattern covers, which is relative to where commands start.
    pub fn matching<'a>(&'a self, pattern: &'a PathPattern) -> impl Iterator<Item = &'a Entry> {
        let base = without_dots(&self.start.join(pattern.base()));
        let entries = self.tree.below(&base).iter();
        entries.filter(move |entry| entry.path.strip_prefix(&base).is_ok_and(|below| pattern.matches_below_base(below)))
    }
}

fn listed(places: &Places, why: &str, paths: &[PathBuf]) -> Option<String> {
    const SHOWN: usize = 5;
    let names: Vec<String> = paths.iter().take(SHOWN).map(|path| places.shown(path)).collect();
    let more = if paths.len() > SHOWN { ", …" } else { "" };
    (!paths.is_empty()).then(|| format!("{} that {why}: {}{more}", counted(paths.len(), "path"), names.join(", ")))
}
