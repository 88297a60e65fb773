//! The command line with its examples, which help, completions and the manual page share.

use clap::{Command, CommandFactory};

use crate::arguments::Arguments;

const EXIT_CODES: &str = "\
Exit codes:
  0    all that was selected passed
  1    something failed: a build, a pair, a scan, a verification
  2    wrong call or configuration
  3    something was blocked, or nothing ran
  130  interrupted";

/// Example calls, with what each is for. Each is shown with the command that is its first word.
const EXAMPLES: [(&str, &str); 26] = [
    ("init", "then: proofrun run"),
    ("init --image rust:1.95", "build in this image"),
    ("run", "all pairs"),
    ("run 'status@*' --update", "record these pairs' snapshots"),
    ("run --watch", "after each edit, run what it affects"),
    ("run --failed --keep", "what failed last time, and save its files"),
    ("run login --repeat 50", "is it flaky?"),
    ("run --strict --reproducible", "for a release"),
    ("shell status@tiny --before 2", "look around after step 1"),
    ("status", "exits 0 only if the commit is proven"),
    ("history status@tiny", "when did it begin to fail?"),
    ("compare main", "what this branch fixed and broke"),
    ("build --to subject.tar", "then: run --built subject.tar --shard 1/3"),
    ("merge shard-1 shard-2 --out proof", "one verdict for all"),
    ("list --tag slow", "what `run --tag slow` would run"),
    ("verify .proofrun/proof --commit HEAD", "is this commit proven?"),
    ("verify signed --key release.pub --subject mytool", "is this the binary?"),
    ("publish .proofrun/proof --to proof.tar.gz", "one file to hand on"),
    ("keygen release", "release.key and release.pub"),
    ("attest .proofrun/proof --key release.key --out signed", "for a release"),
    ("replay proof.tar.gz", "do I get the same?"),
    ("scan logs", "exits 1 on a secret"),
    ("lock rust", "follow this image's tag"),
    ("doctor --strict", "would a release run start?"),
    ("gc --max-size 2GiB", "remove what was used longest ago"),
    ("completions bash", "save it where your shell looks"),
];

/// Formats the examples whose call is `wanted`.
fn examples(wanted: impl Fn(&str) -> bool) -> String {
    let own = || EXAMPLES.iter().filter(|(call, _)| wanted(call));
    let width = own().map(|(call, _)| call.len()).max().unwrap_or(0);
    own().fold("Examples:".into(), |text, (call, purpose)| format!("{text}\n  proofrun {call:width$}  # {purpose}"))
}

/// Returns clap's description of the command line, with the examples added.
pub fn command() -> Command {
    let first = examples(|call| ["init", "run", "run --watch", "verify .proofrun/proof --commit HEAD"].contains(&call));
    Arguments::command().after_help(format!("{first}\n\n{EXIT_CODES}")).mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let is_own = |call: &str| call.split(' ').next() == Some(&name);
        if name == "run" {
            command.after_help(format!("{}\n\n{EXIT_CODES}", examples(is_own)))
        } else if EXAMPLES.iter().any(|(call, _)| is_own(call)) {
            command.after_help(examples(is_own))
        } else {
            command
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_example_is_a_valid_call() {
        for (call, _) in super::EXAMPLES {
            let parsed = super::command().try_get_matches_from(["proofrun"].into_iter().chain(call.split(' ')));
            assert!(parsed.is_ok(), "{call}: {parsed:?}");
        }
    }
}
