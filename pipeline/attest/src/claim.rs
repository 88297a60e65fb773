//! What a statement with a good signature says, whoever wrote it, and whether that is what the caller needs.

use proofrun_model::Digest;
use proofrun_model::text::counted;
use serde_json::Value;

use crate::statement::STATEMENT_TYPES;
use crate::{Kind, Statement};

pub struct Claim {
    pub kind: Kind,
    statement: Statement,
}

impl Claim {
    /// Refuses a statement of another type, and a test result other than a pass, with or without skipped tests.
    /// `expected` is what its file's name promises.
    pub fn of(statement: Statement, expected: Option<Kind>) -> Result<Claim, String> {
        let is_its = |kind: &Kind| {
            kind.predicate_type() == statement.predicate_type && expected.is_none_or(|expected| expected == *kind)
        };
        let is_in_toto = STATEMENT_TYPES.contains(&&*statement.statement_type);
        let kind = Kind::ALL.into_iter().find(|kind| is_in_toto && is_its(kind));
        let wanted = expected.map_or("a test result or SLSA provenance v1", Kind::predicate_type);
        let kind = kind
            .ok_or_else(|| format!("it is a statement of another type: {}, not {wanted}", statement.predicate_type))?;
        let claim = Claim { kind, statement };
        let (result, failed) = (&claim.statement.predicate["result"], claim.list("/failedTests").len());
        let (warned, skipped) = (claim.list("/warnedTests"), &claim.manner()["skippedTests"]);
        let warns_only_of_skips = !warned.is_empty() && skipped.as_array().is_some_and(|skipped| skipped == warned);
        let is_pass = failed == 0 && (result == "PASSED" || result == "WARNED" && warns_only_of_skips);
        if kind == Kind::Tests && !is_pass {
            return Err(format!(
                "its signature holds, but what it reports is no pass: the result is {result}, with {}",
                counted(failed, "failed test")
            ));
        }
        Ok(claim)
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.statement.predicate.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn inputs(&self) -> &[Value] {
        self.list(if self.kind == Kind::Tests { "/configuration" } else { "/buildDefinition/resolvedDependencies" })
    }

    /// `None` unless it names exactly one, because a second could be a mere dependency's.
    pub fn commit(&self) -> Option<&str> {
        let of_subjects =
            self.statement.subject.iter().filter_map(|subject| subject.digest.get("gitCommit").map(String::as_str));
        let mut commits =
            of_subjects.chain(self.inputs().iter().filter_map(|input| input["digest"]["gitCommit"].as_str()));
        commits.next().filter(|first| commits.all(|other| other == *first))
    }

    /// The name that it has for the file with this digest.
    pub fn name_of(&self, digest: Digest) -> Option<&str> {
        let mut subjects = self.statement.subject.iter();
        subjects
            .find(|subject| subject.digest.get("sha256") == Some(&digest.hex()))
            .map(|subject| subject.name.as_str())
    }

    /// What it says of how the run was made.
    fn manner(&self) -> &Value {
        match self.kind {
            Kind::Tests => self
                .inputs()
                .iter()
                .find(|input| input["name"] == "evidence")
                .map_or(&Value::Null, |input| &input["annotations"]),
            Kind::Provenance => &self.statement.predicate["buildDefinition"]["internalParameters"],
        }
    }

    /// In plain words: what it says, and what it leaves open.
    pub fn in_words(&self) -> [Vec<String>; 2] {
        let manner = self.manner();
        let uri =
            self.inputs().iter().filter(|input| input["name"] == "source").find_map(|input| input["uri"].as_str());
        let of = uri
            .and_then(|uri| uri.rsplit_once('@'))
            .map(|(repository, _)| format!(" of {repository}"))
            .unwrap_or_default();
        let at = self.commit().map(|commit| format!(" commit {commit}{of}"));
        let images = self.inputs().iter().filter_map(|input| {
            Some(format!(
                ", in {} (sha256:{})",
                input["name"].as_str().filter(|name| name.starts_with("image "))?,
                input["digest"]["sha256"].as_str()?
            ))
        });
        let main = match self.kind {
            Kind::Tests => format!(
                "{} passed{}",
                counted(self.list("/passedTests").len(), "test"),
                at.map(|at| format!(" on{at}")).unwrap_or_default()
            ),
            Kind::Provenance => format!(
                "its subjects were built{}{}",
                at.map(|at| format!(" from{at}")).unwrap_or_default(),
                images.collect::<String>()
            ),
        };
        let (mut said, mut open) = (vec![main], Vec::new());
        let mut sort =
            |holds: bool, yes: &str, no: &str| if holds { said.push(yes.into()) } else { open.push(no.to_owned()) };
        sort(
            manner["strict"] == true,
            "the run was strict: pinned images, kernel-enforced caps and nothing cached",
            "that the run was strict",
        );
        sort(
            manner["reproducible"] == true,
            "two builds from nothing gave the same bytes",
            "that a second build gives the same bytes",
        );
        open.extend(self.commit().is_none().then(|| "which commit it is about".into()));
        let skipped = manner["skippedTests"].as_array().map_or(0, Vec::len);
        open.extend((skipped > 0).then(|| format!("the result of {}", counted(skipped, "skipped test"))));
        [said, open]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::statement::Resource;

    fn of_tests(predicate: Value) -> Result<Claim, String> {
        Claim::of(Statement::new(Kind::Tests, Vec::new(), predicate), Some(Kind::Tests))
    }

    #[test]
    fn a_result_is_a_pass_only_with_no_failure_and_no_warning_other_than_a_skip() {
        let is_pass = |result: &str, failed: &[&str], warned: &[&str], skipped: &[&str]| {
            let evidence = json!({ "name": "evidence", "annotations": { "skippedTests": skipped } });
            let configuration = json!([{ "name": "source" }, evidence]);
            of_tests(json!({ "result": result, "failedTests": failed, "warnedTests": warned, "configuration": configuration })).is_ok()
        };
        assert!(is_pass("PASSED", &[], &[], &[]) && is_pass("WARNED", &[], &["a"], &["a"]));
        assert!(!is_pass("PASSED", &["a"], &[], &[]) && !is_pass("FAILED", &[], &["a"], &["a"]));
        assert!(!is_pass("WARNED", &[], &["a", "b"], &["a"]) && !is_pass("WARNED", &[], &[], &[]));
    }

    #[test]
    fn a_statement_must_be_of_the_kind_that_its_name_promises() {
        let provenance = || Statement::new(Kind::Provenance, Vec::new(), json!({ "result": "PASSED" }));
        assert!(Claim::of(provenance(), None).unwrap().kind == Kind::Provenance);
        assert!(Claim::of(provenance(), Some(Kind::Tests)).is_err());
        assert!(Claim::of(Statement { statement_type: "other".into(), ..provenance() }, None).is_err());
    }

    #[test]
    fn it_is_about_one_commit_and_only_the_files_that_it_lists() {
        let about = |commits: [&str; 2]| {
            let inputs = commits.map(|commit| json!({ "digest": { "gitCommit": commit } }));
            of_tests(json!({ "result": "PASSED", "configuration": inputs })).unwrap()
        };
        assert_eq!((about(["abc", "abc"]).commit(), about(["abc", "def"]).commit()), (Some("abc"), None));

        let file = Resource { name: "tool".into(), digest: [("sha256".into(), Digest::of("tool").hex())].into() };
        let claim = Claim::of(Statement::new(Kind::Provenance, vec![file], Value::Null), None).unwrap();
        assert_eq!((claim.name_of(Digest::of("tool")), claim.name_of(Digest::of("other"))), (Some("tool"), None));
    }
}
