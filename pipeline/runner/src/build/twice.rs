//! `--reproducible`: a second build from nothing, and where its files differ from the first's.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proofrun_model::Reason;
use proofrun_model::text::{counted, one_line, quoted};
use proofrun_source::{Entry, Tree};

use super::{Build, Built};
use crate::Halt;

const MAX_NAMED: usize = 20;
/// Bytes to show on each side of the first difference.
const AROUND: usize = 30;

impl Build<'_> {
    pub(super) fn build_again(&mut self, first: &Built) -> Result<(), Halt> {
        wait_for_another_second();
        self.context.working("building the subject a second time");
        match self.build()? {
            Some(second) => self.hold_against(&first.tree()?, &second.tree()?),
            None => Ok(()),
        }
    }

    pub(super) fn hold_against(&mut self, first: &Tree, second: &Tree) -> Result<(), Halt> {
        let identity = |tree: &Tree, path: &Path| tree.get(path).map(|entry| (entry.kind, entry.digest));
        let paths = first.entries().iter().chain(second.entries()).map(|entry| entry.path.as_path());
        let differing: BTreeSet<&Path> = paths.filter(|path| identity(first, path) != identity(second, path)).collect();
        self.record.reproducible = Some(differing.is_empty());
        if differing.is_empty() {
            return Ok(());
        }
        let mut cause = format!("it is not reproducible: two builds differ in {}", counted(differing.len(), "file"));
        for path in differing.iter().take(MAX_NAMED) {
            let how = match (first.get(path), second.get(path)) {
                (Some(one), Some(other)) if one.digest == other.digest => "its mode differs".into(),
                (Some(one), Some(other)) => self.place_of_difference([(first, one), (second, other)])?,
                (one, _) => format!("only the {} build has it", if one.is_some() { "first" } else { "second" }),
            };
            cause += &format!("\n{}: {how}", one_line(path.as_os_str().as_encoded_bytes()));
        }
        self.journal.fail(
            Reason::Check,
            cause + "\nFor a time, use SOURCE_DATE_EPOCH; sort what is listed, and seed what is random.",
        );
        Ok(())
    }

    fn place_of_difference(&self, sides: [(&Tree, &Entry); 2]) -> Result<String, Halt> {
        let (one, other) = (sides[0].0.read(sides[0].1)?, sides[1].0.read(sides[1].1)?);
        let at = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let extent = match one.len() == other.len() {
            true => {
                format!("{} of {}", counted(one.iter().zip(&other).filter(|(a, b)| a != b).count(), "byte"), one.len())
            }
            false => format!("the sizes, {} and {}", one.len(), other.len()),
        };
        let line =
            str::from_utf8(&one).ok().map(|_| format!(", line {}", one[..at].split(|byte| *byte == b'\n').count()));
        // An excerpt could cut a secret, so it is shown only where its surroundings hold none.
        let excerpt = |bytes: &[u8]| {
            let around = |width: usize| &bytes[at.saturating_sub(width)..bytes.len().min(at + width)];
            if self.context.mask(around(8 << 10)) == around(8 << 10) {
                quoted(around(AROUND), 2 * AROUND)
            } else {
                "(near a secret)".into()
            }
        };
        Ok(format!(
            "{extent}, from byte {at}{}\n  first   {}\n  second  {}",
            line.unwrap_or_default(),
            excerpt(&one),
            excerpt(&other)
        ))
    }
}

/// Two quick builds could otherwise embed the same time by chance.
pub(super) fn wait_for_another_second() {
    let into_second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_millis();
    std::thread::sleep(Duration::from_millis((1020 - into_second).into()));
}
