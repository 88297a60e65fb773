//! A cram session: the script that runs it, and its output beside what the file expects.

use std::fmt::Write;

use proofrun_model::{CheckRecord, ExpectedExit};

use crate::diff::short_diff;
use crate::{Mask, record};

const NO_EOL: &str = " (no-eol)";
const ESC: &str = " (esc)";
/// The exit code with which a cram file asks to be skipped.
const END: &str = " end";
const SKIP: i32 = 80;

/// A parsed cram file.
#[derive(Debug)]
pub struct Cram {
    /// Its path within the project, for a patch.
    pub path: String,
    pub lines: Vec<String>,
    pub commands: Vec<CramCommand>,
}

/// One command of a cram file.
#[derive(Debug)]
pub struct CramCommand {
    pub script: String,
    /// The indices of the file's lines that hold the command.
    pub lines: std::ops::Range<usize>,
    /// The indices of the lines that it should print.
    pub expected: Vec<usize>,
}

/// Returns the script that runs the file. A line with `mark` and the last exit code stands before and after each
/// command. The last of these lines ends with [`END`].
pub fn script(cram: &Cram, mark: &str) -> String {
    let commands = cram.commands.iter().map(|command| command.script.as_str());
    let script: String = commands.map(|command| format!("echo {mark} $?\n{command}")).collect();
    format!("{script}echo {mark} $?{END}\n")
}

/// What one command printed, and its exit code.
pub struct Reply<'a> {
    pub output: &'a [u8],
    exit: i32,
    /// Whether this is what came after the last mark of the script.
    is_after_end: bool,
}

/// Splits the shell's output at the marks, into one reply for each command. The last reply is that of the command which
/// ended the shell or, if none did, what came after the last command.
pub fn replies<'a>(output: &'a [u8], mark: &str, shell_exit: i32) -> Vec<Reply<'a>> {
    let mut replies = Vec::new();
    let mut from = None;
    let mut is_after_end = false;
    for at in memchr::memmem::find_iter(output, mark) {
        let rest = &output[at + mark.len()..];
        let Some(end) = memchr::memchr(b'\n', rest) else { continue };
        // `set -x` and `set -v` repeat the command that prints the mark.
        let text = str::from_utf8(&rest[..end]).unwrap_or_default().trim();
        let exit = text.trim_end_matches(END).parse().ok();
        if let Some(exit) = exit
            && !output[..at].ends_with(b"echo ")
        {
            if let Some(from) = from {
                replies.push(Reply { output: &output[from..at], exit, is_after_end: false });
            }
            is_after_end = text.ends_with(END);
            from = Some(at + mark.len() + end + 1);
        }
    }
    replies.push(Reply { output: &output[from.unwrap_or(0)..], exit: shell_exit, is_after_end });
    replies
}

/// Whether the session ended with the exit code 80.
pub fn asks_to_skip(replies: &[Reply]) -> bool {
    replies.last().is_some_and(|reply| reply.exit == SKIP)
}

impl Reply<'_> {
    /// Writes `output` and the reply's exit code as the lines that a cram file would expect.
    fn lines(&self, output: &[u8]) -> Vec<Vec<u8>> {
        let line = |line: &[u8]| line.strip_suffix(b"\n").map_or_else(|| [line, NO_EOL.as_bytes()].concat(), Vec::from);
        let mut lines: Vec<Vec<u8>> = output.split_inclusive(|byte| *byte == b'\n').map(line).collect();
        if self.exit != 0 {
            lines.push(format!("[{}]", self.exit).into());
        }
        lines
    }
}

/// Returns a check for each command that was reached, and the file as it would have to be for all to pass.
pub fn judge(cram: &Cram, replies: &[Reply], tmpdir: &str, mask: Mask) -> (Vec<CheckRecord>, String) {
    let mut checks = Vec::new();
    let mut updated = Vec::new();
    let mut copied = 0;
    // The command that asks to skip is not judged, but a mismatch before it stands.
    let is_skipped = asks_to_skip(replies);
    let judged = if is_skipped { replies.len() - 1 } else { cram.commands.len() };
    for (index, command) in cram.commands.iter().enumerate().take(judged) {
        let name = format!("line {}", command.lines.start + 1);
        let asked = format!("what follows `{}`", command.script.trim_end());
        let Some(reply) = replies.get(index) else {
            checks.push(record(name, false, asked, "the shell had ended before it"));
            break;
        };
        let expected: Vec<&str> = command.expected.iter().map(|line| &cram.lines[*line][2..]).collect();
        let lines = reply.lines(reply.output);
        if lines.len() == expected.len()
            && expected.iter().zip(&lines).all(|(expected, line)| fits(expected, line, tmpdir))
        {
            checks.push(record(name, true, asked, "the same"));
            continue;
        }
        let seen = updated_lines(&expected, reply.lines(&mask(reply.output)), tmpdir);
        let (old, new) = (joined(&expected), joined(&seen));
        checks.push(CheckRecord {
            diff: Some(short_diff(&mask(old.as_bytes()), new.as_bytes())),
            ..record(name, false, asked, "other output")
        });

        updated.extend_from_slice(&cram.lines[copied..command.lines.end]);
        updated.extend(seen.iter().map(|line| format!("  {line}")));
        copied = command.expected.last().map_or(command.lines.end, |last| last + 1);
        let comments = (command.lines.end..copied).filter(|line| command.expected.binary_search(line).is_err());
        updated.extend(comments.map(|line| cram.lines[line].clone()));
    }
    // A command that runs on into the next swallows or repeats a mark, and then no reply is surely its command's.
    if replies.last().is_some_and(|reply| reply.is_after_end) && replies.len() != cram.commands.len() + 1 {
        let seen = "one runs on into the next; start the further lines of a command with `> `";
        checks.push(record("commands", false, "each command ends on its own last line", seen));
    }
    if let Some(Reply { exit: code @ 1.., .. }) = replies.get(cram.commands.len())
        && !is_skipped
    {
        checks.push(crate::check_exit(ExpectedExit::Code(0), *code));
    }
    (checks, joined(&updated) + &joined(&cram.lines[copied..]))
}

/// Whether a line of output is the expected one, either as it is or with `$TMPDIR` in place of that folder's path.
fn fits(expected: &str, line: &[u8], tmpdir: &str) -> bool {
    if matches(expected, line) {
        return true;
    }
    str::from_utf8(line)
        .is_ok_and(|text| text.contains(tmpdir) && matches(expected, text.replace(tmpdir, "$TMPDIR").as_bytes()))
}

/// Returns the lines that the file would have to expect for a command that printed `printed`.
///
/// A pattern that still fits is kept, so that neither the diff nor the patch touches it.
fn updated_lines(mut expected: &[&str], printed: Vec<Vec<u8>>, tmpdir: &str) -> Vec<String> {
    const LOOK_AHEAD: usize = 8;
    let mut lines = Vec::new();
    for line in printed {
        match expected.iter().take(LOOK_AHEAD).position(|expected| fits(expected, &line, tmpdir)) {
            Some(at) => {
                lines.push(expected[at].to_owned());
                expected = &expected[at + 1..];
            }
            None => lines.push(escaped(&line)),
        }
    }
    lines
}

fn joined(lines: &[impl AsRef<str>]) -> String {
    lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect()
}

/// Returns a patch for `git apply` or `patch -p1`. It is empty where nothing differs.
pub fn patch(cram: &Cram, updated: &str) -> String {
    let old = joined(&cram.lines);
    let names = ["a", "b"].map(|side| format!("{side}/{}", cram.path));
    similar::TextDiff::from_lines(old.as_str(), updated).unified_diff().header(&names[0], &names[1]).to_string()
}

/// Writes a line of output as a cram file holds it, with `(esc)` unless it is plain ASCII.
fn escaped(line: &[u8]) -> String {
    let is_plain = |byte: &u8| (b' '..0x7f).contains(byte) || *byte == b'\t';
    if line.iter().all(is_plain) {
        return String::from_utf8_lossy(line).into_owned();
    }
    let mut text = String::new();
    for byte in line {
        match byte {
            b'\\' => text.push_str("\\\\"),
            b'\r' => text.push_str("\\r"),
            b'\t' => text.push_str("\\t"),
            b' '..0x7f => text.push(char::from(*byte)),
            _ => write!(text, "\\x{byte:02x}").unwrap_or(()),
        }
    }
    text + ESC
}

/// Whether `line` is the expected line, which may end in `(esc)`, `(re)` or `(glob)`.
fn matches(expected: &str, line: &[u8]) -> bool {
    let fits = |pattern: String| {
        let texts = [String::from_utf8_lossy(line).into_owned(), escaped(line)];
        fancy_regex::Regex::new(&format!(r"\A(?:{pattern})\z"))
            .is_ok_and(|regex| texts.iter().any(|text| regex.is_match(text.as_str()).unwrap_or(false)))
    };
    expected.as_bytes() == line
        || expected.strip_suffix(ESC).and_then(crate::snapshot::unescaped).is_some_and(|bytes| bytes == line)
        || expected.strip_suffix(" (re)").map(from_perl).is_some_and(fits)
        || expected.strip_suffix(" (glob)").map(from_glob).is_some_and(fits)
}

/// Returns a regex that matches only this character.
fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Translates the pattern of a `(re)` line. In Perl's syntax a backslash makes any punctuation literal, `<` and `>`
/// included.
fn from_perl(pattern: &str) -> String {
    let mut regex = String::new();
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let escaped = if character == '\\' { rest.next() } else { None };
        match escaped {
            Some(next) if next.is_ascii_alphanumeric() => regex.extend(['\\', next]),
            Some(next) => regex += &literal(next),
            None => regex.push(character),
        }
    }
    regex
}

/// Translates the pattern of a `(glob)` line into a regex.
fn from_glob(glob: &str) -> String {
    let mut regex = String::new();
    let mut rest = glob.chars().peekable();
    while let Some(character) = rest.next() {
        regex += &match character {
            '*' => ".*".into(),
            '?' => ".".into(),
            '\\' => literal(rest.next_if(|next| "*?\\".contains(*next)).unwrap_or('\\')),
            other => literal(other),
        };
    }
    regex
}

#[cfg(test)]
mod tests;
