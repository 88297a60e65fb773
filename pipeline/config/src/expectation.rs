//! `--expect STEP:REGEX`.

use proofrun_model::{Pair, Problem};
use regex::bytes::Regex;

use crate::{Error, Result, values};

/// The failure that `--expect` asks for: a step, and a regex that its failure or output must match.
pub struct Expectation {
    /// A step's name or number.
    pub step: String,
    pub pattern: Regex,
}

impl Expectation {
    pub(crate) fn new(text: &str, pairs: &[Pair]) -> Result<Expectation> {
        let invalid = |problem: String| Error::Invalid(Problem::new(format!("--expect: {problem}")));
        let parts = text.split_once(':').filter(|(_, pattern)| !pattern.is_empty());
        let (step, pattern) =
            parts.ok_or_else(|| invalid("give a step's name or number, a colon and a regex".into()))?;
        let pattern = values::regex(pattern).map_err(invalid)?;
        let expectation = Expectation { step: step.into(), pattern };
        let has_it = |pair: &Pair| {
            pair.scenario.step_names().into_iter().zip(1..).any(|(name, number)| expectation.is_of(name, number))
        };
        match pairs.iter().find(|pair| pair.is_selected() && !has_it(pair)) {
            Some(pair) => {
                let problem = Problem::new(format!("--expect: `{}` has no step `{step}`", pair.id));
                Err(Error::Invalid(problem.with_help("select only the pairs that should fail")))
            }
            None => Ok(expectation),
        }
    }

    /// Whether the step with this name and number is the one that should fail.
    pub fn is_of(&self, name: &str, number: usize) -> bool {
        self.step == name || self.step.parse() == Ok(number)
    }
}
