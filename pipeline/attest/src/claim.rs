//! What a statement with a good signature says, whoever wrote it, and whether that is what the caller needs.

use proofrun_model::Digest;
use proofrun_model::text::counted;
use serde_json::Value;

use crate::statement::STATEMENT_TYPES;
use crate::{Kind, Statement};

/// A statement whose signature is valid, and which is of a known kind and reports no failure.
pub struct Claim {
    pub kind: Kind,
    statement: Statement,
}

impl Claim {
    /// Accepts a statement as a claim. It refuses a statement of another type, and a test result other than a pass,
    /// which may have skipped tests. `expected` is the kind that the file's name promises.
    pub fn of(statement: Statement, expected: Option<Kind>) -> Result<Claim, String> {
        let is_in_toto = STATEMENT_TYPES.contains(&&*statement.statement_type);
        let stated = Kind::ALL.into_iter().find(|kind| kind.predicate_type() == statement.predicate_type);
        let kind = match stated {
            Some(kind) if is_in_toto && expected.is_none_or(|expected| expected == kind) => kind,
            _ => {
                let wanted = expected.map_or("a test result or SLSA provenance v1", Kind::predicate_type);
                return Err(format!("it is a statement of another type: {}, not {wanted}", statement.predicate_type));
            }
        };
        let claim = Claim { kind, statement };
        if kind == Kind::Tests && !claim.is_pass() {
            return Err(format!(
                "its signature is valid, but what it reports is no pass: the result is {}, with {}",
                claim.statement.predicate["result"],
                counted(claim.list("/failedTests").len(), "failed test")
            ));
        }
        Ok(claim)
    }

    /// Whether a test result has no failure, and no warning other than for skipped tests.
    fn is_pass(&self) -> bool {
        let result = &self.statement.predicate["result"];
        let warned = self.list("/warnedTests");
        let skipped = self.conditions()["skippedTests"].as_array();
        let warns_only_of_skips = !warned.is_empty() && skipped.is_some_and(|skipped| skipped == warned);
        self.list("/failedTests").is_empty() && (result == "PASSED" || result == "WARNED" && warns_only_of_skips)
    }

    /// Returns the predicate's array at this JSON pointer, or nothing if there is none.
    fn list(&self, pointer: &str) -> &[Value] {
        self.statement.predicate.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn inputs(&self) -> &[Value] {
        self.list(if self.kind == Kind::Tests { "/configuration" } else { "/buildDefinition/resolvedDependencies" })
    }

    /// Returns the commit that the claim is about. It is `None` unless exactly one is named, because a second could be
    /// a mere dependency's.
    pub fn commit(&self) -> Option<&str> {
        let of_subjects =
            self.statement.subject.iter().filter_map(|subject| subject.digest.get("gitCommit").map(String::as_str));
        let mut commits =
            of_subjects.chain(self.inputs().iter().filter_map(|input| input["digest"]["gitCommit"].as_str()));
        commits.next().filter(|first| commits.all(|other| other == *first))
    }

    /// Returns the name under which the claim lists the file with this digest.
    pub fn name_of(&self, digest: Digest) -> Option<&str> {
        let mut subjects = self.statement.subject.iter();
        subjects
            .find(|subject| subject.digest.get("sha256") == Some(&digest.hex()))
            .map(|subject| subject.name.as_str())
    }

    /// Returns what the claim says about the conditions under which the run was made.
    fn conditions(&self) -> &Value {
        match self.kind {
            Kind::Tests => self
                .inputs()
                .iter()
                .find(|input| input["name"] == "evidence")
                .map_or(&Value::Null, |input| &input["annotations"]),
            Kind::Provenance => &self.statement.predicate["buildDefinition"]["internalParameters"],
        }
    }

    /// Puts the claim into plain words, as two lists: what it says, and what it leaves open.
    pub fn in_words(&self) -> [Vec<String>; 2] {
        let conditions = self.conditions();
        let mut said = vec![self.main_point()];
        let mut open: Vec<String> = Vec::new();
        if conditions["strict"] == true {
            said.push("the run was strict: pinned images, kernel-enforced caps and nothing cached".into());
        } else {
            open.push("that the run was strict".into());
        }
        if conditions["reproducible"] == true {
            said.push("two builds from nothing gave the same bytes".into());
        } else {
            open.push("that a second build gives the same bytes".into());
        }
        if self.commit().is_none() {
            open.push("which commit it is about".into());
        }
        let skipped = conditions["skippedTests"].as_array().map_or(0, Vec::len);
        if skipped > 0 {
            open.push(format!("the result of {}", counted(skipped, "skipped test")));
        }
        [said, open]
    }

    /// Says which tests passed, or what was built, and on which commit.
    fn main_point(&self) -> String {
        match self.kind {
            Kind::Tests => {
                format!("{} passed{}", counted(self.list("/passedTests").len(), "test"), self.commit_phrase("on"))
            }
            Kind::Provenance => {
                let images: String = self.inputs().iter().filter_map(image_phrase).collect();
                format!("its subjects were built{}{images}", self.commit_phrase("from"))
            }
        }
    }

    /// Returns words such as " on commit abc of REPOSITORY", or nothing if no commit is named.
    fn commit_phrase(&self, preposition: &str) -> String {
        let Some(commit) = self.commit() else { return String::new() };
        let uri =
            self.inputs().iter().filter(|input| input["name"] == "source").find_map(|input| input["uri"].as_str());
        match uri.and_then(|uri| uri.rsplit_once('@')) {
            Some((repository, _)) => format!(" {preposition} commit {commit} of {repository}"),
            None => format!(" {preposition} commit {commit}"),
        }
    }
}

/// Returns words such as ", in image rust (sha256:…)" if the input is an image.
fn image_phrase(input: &Value) -> Option<String> {
    let name = input["name"].as_str().filter(|name| name.starts_with("image "))?;
    Some(format!(", in {name} (sha256:{})", input["digest"]["sha256"].as_str()?))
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
