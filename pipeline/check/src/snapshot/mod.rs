//! Snapshot files: a transcript that reads well in a diff and gives back the exact bytes.
//!
//! Every line of output has a prefix, so no output can imitate the structure. No line holds a carriage return or
//! ends in a space, so neither git nor an editor can change what it means.

use std::fmt::Write;

use proofrun_model::text::{counted, escape, is_invisible, one_line};
use proofrun_model::{CheckRecord, UNNAMED_STEP};

use crate::Mask;
use crate::diff::short_diff;

const NO_NEWLINE: &str = "\\ no newline";

/// The version of a snapshot file. The two formats have the same syntax, and differ in what a `"json"` or a `"tree"`
/// snapshot records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Numbers are rounded to `f64`, and files have no modes. It is still written where neither matters.
    First,
    Second,
}

impl Format {
    fn header(self) -> &'static str {
        match self {
            Format::First => "proofrun snapshot 1",
            Format::Second => "proofrun snapshot 2",
        }
    }

    /// Reads the format from a file's first line. It is `None` for a file that is not a snapshot of proofrun's.
    pub fn of(file: &[u8]) -> Option<Format> {
        let text = String::from_utf8_lossy(file);
        let first = lines(&text).next()?;
        [Format::First, Format::Second].into_iter().find(|format| format.header() == first)
    }
}

/// One step's result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    pub exit: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The screens of a step on a terminal, in order.
    pub screens: Vec<Vec<u8>>,
}

impl Section {
    /// Returns a copy with `change` applied to each screen and then to each stream. Placeholders are numbered in that
    /// order.
    pub fn map(&self, mut change: impl FnMut(&[u8]) -> Vec<u8>) -> Section {
        let screens = self.screens.iter().map(|screen| change(screen)).collect();
        Section { exit: self.exit, screens, stdout: change(&self.stdout), stderr: change(&self.stderr) }
    }
}

/// A line of a snapshot file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ParseError {
    line: usize,
    problem: &'static str,
}

/// Writes the text of a snapshot file. Each step's name and command are there for the reader, and are not compared.
pub fn render<'a>(format: Format, steps: impl IntoIterator<Item = (&'a str, String, &'a Section)>) -> String {
    let mut text = format!("{}\n", format.header());
    for (name, command, section) in steps {
        let mut line = |line: &str| writeln!(text, "{}", line.trim_end()).unwrap_or(());
        line("");
        line(&format!("step {}", one_line(if name == UNNAMED_STEP { "" } else { name })));
        for command_line in command.lines() {
            line(&format!("$ {}", one_line(command_line)));
        }
        line(&format!("exit {}", section.exit));
        for screen in &section.screens {
            line("screen");
            for row in screen.split_inclusive(|byte| *byte == b'\n') {
                line(&encode(row.trim_ascii_end()));
            }
        }
        for (stream, bytes) in [("stdout", &section.stdout), ("stderr", &section.stderr)] {
            if !bytes.is_empty() {
                line(stream);
                for output in bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|byte| *byte == b'\n') {
                    line(&encode(output));
                }
                if !bytes.ends_with(b"\n") {
                    line(NO_NEWLINE);
                }
            }
        }
    }
    text
}

/// Writes one line of output: `| ` and the line as it is or, where that would not survive, `~ ` and the line with
/// escapes.
fn encode(line: &[u8]) -> String {
    let hidden = |character| is_invisible(character) && character != '\t';
    let visible = match line.utf8_chunks().last() {
        Some(last) if last.invalid().is_empty() => line.len() - (last.valid().len() - last.valid().trim_end().len()),
        _ => line.len(),
    };
    match str::from_utf8(line) {
        Ok(text) if visible == line.len() && !text.contains(hidden) => format!("| {text}"),
        _ => {
            format!("~ {}{}", escape(&line[..visible], |c| hidden(c) || c == '\\'), escape(&line[visible..], |_| true))
        }
    }
}

/// Turns the escapes in a line back into bytes. An unknown escape gives `None`.
pub(crate) fn unescaped(mut text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((plain, rest)) = text.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let (byte, length) = match rest.as_bytes().first()? {
            b'\\' => (b'\\', 1),
            b'r' => (b'\r', 1),
            b't' => (b'\t', 1),
            b'x' => (u8::from_str_radix(rest.get(1..3)?, 16).ok()?, 3),
            _ => return None,
        };
        bytes.push(byte);
        text = &rest[length..];
    }
    bytes.extend_from_slice(text.as_bytes());
    Some(bytes)
}

/// The lines of a stored file, whatever line ends, trailing spaces or byte-order mark it was saved with.
fn lines(file: &str) -> impl Iterator<Item = &str> {
    file.strip_prefix('\u{feff}').unwrap_or(file).lines().map(str::trim_end)
}

/// Whether a stored file has the rendered text, apart from what an editor may have changed.
pub fn is_same_text(stored: &[u8], rendered: &str) -> bool {
    str::from_utf8(stored).is_ok_and(|stored| lines(stored).eq(lines(rendered)))
}

/// Reads a snapshot file into one section for each step.
pub fn parse(file: &[u8]) -> Result<(Format, Vec<Section>), ParseError> {
    let text = str::from_utf8(file).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &file[..error.valid_up_to()]).count();
        ParseError { line, problem: "it is not UTF-8" }
    })?;
    let format = Format::of(file).ok_or(ParseError { line: 1, problem: "expected `proofrun snapshot 1` or `2`" })?;
    let mut sections: Vec<Section> = Vec::new();
    let mut stream = "";
    for (text, line) in lines(text).zip(1..).skip(1) {
        let error = |problem| ParseError { line, problem };
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let bytes = sections.last_mut().and_then(|section| match stream {
            "stdout" => Some(&mut section.stdout),
            "stderr" => Some(&mut section.stderr),
            "screen" => section.screens.last_mut(),
            _ => None,
        });
        match (word, bytes) {
            ("" | "step" | "$", _) if !text.starts_with(' ') => {}
            ("exit", _) => {
                let exit = rest.parse().map_err(|_| error("expected a number after `exit`"))?;
                sections.push(Section { exit, ..Section::default() });
                stream = "";
            }
            ("stdout" | "stderr", _) => stream = word,
            ("screen", _) => {
                sections.last_mut().ok_or(error("it is not part of a snapshot"))?.screens.push(Vec::new());
                stream = word;
            }
            ("|", Some(bytes)) => bytes.extend(rest.bytes().chain([b'\n'])),
            ("~", Some(bytes)) => {
                bytes.extend(unescaped(rest).ok_or(error("it has an unknown escape"))?);
                bytes.push(b'\n');
            }
            (_, Some(bytes)) if text == NO_NEWLINE => drop(bytes.pop_if(|byte| *byte == b'\n')),
            _ => return Err(error("it is not part of a snapshot")),
        }
    }
    Ok((format, sections))
}

/// Judges a step's result against its snapshot. `stored` is `Err` with the reason where there is nothing to compare
/// with. `seen` is compared, and `shown` is drawn in the diff.
pub fn check(path: &str, stored: Result<&Section, &str>, seen: &Section, shown: &Section, mask: Mask) -> CheckRecord {
    let record = |passed, seen: String, diff| CheckRecord {
        check: "snapshot".into(),
        kind: proofrun_model::CheckKind::Snapshot,
        passed,
        expected: path.into(),
        seen,
        diff,
    };
    let stored = match stored {
        Ok(stored) if stored == seen => return record(true, "the same".into(), None),
        Ok(stored) => stored,
        Err(why) => return record(false, format!("{why}; record it with --update"), None),
    };
    let mut parts = Vec::new();
    let mut diff = String::new();
    if stored.exit != seen.exit {
        parts.push(format!("exit {} instead of {}", seen.exit, stored.exit));
    }
    let streams = [
        ("stdout", &stored.stdout, &seen.stdout, &shown.stdout),
        ("stderr", &stored.stderr, &seen.stderr, &shown.stderr),
    ];
    for (name, stored, seen, shown) in streams {
        if stored != seen {
            parts.push(format!("different {name}"));
            diff += &short_diff(&mask(stored), &mask(shown)).replacen("+++ seen", &format!("+++ {name}"), 1);
        }
    }
    if stored.screens.len() != seen.screens.len() {
        parts.push(format!("{} instead of {}", counted(seen.screens.len(), "screen"), stored.screens.len()));
    }
    for (((stored, seen), shown), number) in stored.screens.iter().zip(&seen.screens).zip(&shown.screens).zip(1..) {
        if stored == seen {
            continue;
        }
        parts.push(format!("a different screen {number}"));
        diff += &short_diff(&mask(stored), &mask(shown)).replacen("+++ seen", &format!("+++ screen {number}"), 1);
    }
    let diff = if diff.is_empty() { None } else { Some(diff) };
    record(false, format!("{}; if that is right, accept it with --update", parts.join(", ")), diff)
}

#[cfg(test)]
mod tests;
