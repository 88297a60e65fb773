//! `[subject]` and `[subject.quick]`.

use std::ops::Range;

use proofrun_model::{Command, Environment, Limits, Receipt, Subject};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::document::{Document, Spanned};

use crate::values::{InnerPaths, Patterns, ShRun, Variables, WholeLine, Word, table_with_caps};

table_with_caps!(SubjectTable {
    image: Option<Spanned<String>>,
    env: Option<Variables>,
    fetch: Option<ShRun>,
    fetch_inputs: Option<Patterns>,
    build: Option<ShRun>,
    nix: Option<Word>,
    cache: Option<InnerPaths>,
    receipt: Option<ReceiptTable>,
    userns: Option<bool>,
    /// Its keys replace these for a quick build, which a plain `run` makes.
    quick: Option<Box<Spanned<SubjectTable>>>,
});

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `run` and `pattern`")]
struct ReceiptTable {
    run: ShRun,
    pattern: WholeLine,
}

/// Returns the subject as a fresh build makes it, and as `[subject.quick]` does. `image_named` resolves an `image` key,
/// or its absence.
pub(crate) fn read(
    document: &Document,
    table: Spanned<SubjectTable>,
    image_named: impl Fn(Option<Spanned<String>>) -> Result<Option<String>>,
) -> Result<(Subject, Option<Subject>)> {
    let (span, mut table) = table.into_parts();
    let quick = table.quick.take();
    if table.build.is_none() && table.nix.is_none() {
        return Err(document.error(span, "missing key `build`"));
    }
    let Some(image) = image_named(table.image.take())? else {
        return Err(document.error(span, "there are several images; name the one to build in with `image = \"NAME\"`"));
    };
    let defaults = Subject {
        image,
        env: Environment::new(),
        fetch: None,
        fetch_inputs: Vec::new(),
        build: Command::Argv(Vec::new()),
        nix: None,
        cache: Vec::new(),
        receipt: None,
        limits: Limits::BUILD,
        userns: false,
        stands_in_for: None,
    };
    let fresh = table.laid_over(defaults, document, span)?;
    let Some(quick) = quick else { return Ok((fresh, None)) };

    let (span, mut table) = quick.into_parts();
    if table.quick.is_some() {
        return Err(document.error(span, "[subject.quick] cannot have a `quick` table of its own"));
    }
    let mut base = Subject { stands_in_for: Some(Box::new(fresh.clone())), ..fresh.clone() };
    if let Some(name) = table.image.take() {
        base.image = image_named(Some(name))?.unwrap_or(base.image);
    }
    Ok((fresh, Some(table.laid_over(base, document, span)?)))
}

impl SubjectTable {
    /// Returns `base` with each key replaced that this table has.
    fn laid_over(self, base: Subject, document: &Document, span: Range<usize>) -> Result<Subject> {
        let limits = self.limits_over(base.limits);
        let (build, nix) = match (self.build, self.nix) {
            (Some(_), Some(_)) => return Err(document.error(span, "a subject has either `build` or `nix`")),
            (Some(build), None) => (build.0, None),
            (None, Some(Word(output))) => {
                (Command::Argv(vec!["nix".into(), "build".into(), output.clone()]), Some(output))
            }
            (None, None) => (base.build, base.nix),
        };
        let has_fetch_inputs = self.fetch_inputs.is_some();
        let subject = Subject {
            build,
            nix,
            limits,
            env: self.env.map_or(base.env, |env| env.0),
            fetch: self.fetch.map(|fetch| fetch.0).or(base.fetch),
            fetch_inputs: self.fetch_inputs.map_or(base.fetch_inputs, |inputs| inputs.0),
            cache: self.cache.map_or(base.cache, |cache| cache.0),
            receipt: self
                .receipt
                .map(|receipt| Receipt { run: receipt.run.0, pattern: receipt.pattern.0 })
                .or(base.receipt),
            userns: self.userns.unwrap_or(base.userns),
            ..base
        };
        if has_fetch_inputs && subject.fetch.is_none() {
            return Err(document.error(span, "`fetch_inputs` needs a `fetch` command"));
        }
        if subject.nix.is_some() && (subject.fetch.is_some() || !subject.cache.is_empty() || !subject.env.is_empty()) {
            return Err(document.error(span, "a subject that Nix builds takes no `fetch`, `cache` or `env`"));
        }
        Ok(subject)
    }
}
