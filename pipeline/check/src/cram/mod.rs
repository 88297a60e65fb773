//! A cram session: the script that runs it, and its output beside what the file expects.

use std::fmt::Write;

use proofrun_model::{CheckRecord, ExpectedExit};

use crate::diff::short_diff;
use crate::{Mask, record};

const NO_EOL: &str = " (no-eol)";
const ESC: &str = " (esc)";
const SKIP: i32 = 80;

/// A parsed cram file.
#[derive(Debug)]
pub struct Cram {
    /// Its path within the project, for a patch.
    pub path: String,
    pub lines: Vec<String>,
    pub commands: Vec<CramCommand>,
}

#[derive(Debug)]
pub struct CramCommand {
    pub script: String,
    /// The indices of the file's lines that hold the command.
    pub lines: std::ops::Range<usize>,
    /// The indices of the lines that it should print.
    pub expected: Vec<usize>,
}

/// The session's script. A line with `mark` and the last exit code stands before and after each command.
pub fn script(cram: &Cram, mark: &str) -> String {
    let commands = cram.commands.iter().map(|command| command.script.as_str());
    commands.chain([""]).map(|command| format!("echo {mark} $?\n{command}")).collect()
}

/// What one command printed, and its exit code.
pub struct Reply<'a> {
    pub output: &'a [u8],
    exit: i32,
}

/// The last reply is that of the command which ended the shell or, if none did, what came after the last command.
pub fn replies<'a>(output: &'a [u8], mark: &str, shell_exit: i32) -> Vec<Reply<'a>> {
    let (mut replies, mut from) = (Vec::new(), None);
    for at in memchr::memmem::find_iter(output, mark) {
        let rest = &output[at + mark.len()..];
        let Some(end) = memchr::memchr(b'\n', rest) else { continue };
        // `set -x` and `set -v` repeat the command that prints the mark.
        let exit = str::from_utf8(&rest[..end]).ok().and_then(|code| code.trim().parse().ok());
        if let Some(exit) = exit
            && !output[..at].ends_with(b"echo ")
        {
            replies.extend(from.map(|from| Reply { output: &output[from..at], exit }));
            from = Some(at + mark.len() + end + 1);
        }
    }
    replies.push(Reply { output: &output[from.unwrap_or(0)..], exit: shell_exit });
    replies
}

/// Whether the session ended with the exit code 80.
pub fn asks_to_skip(replies: &[Reply]) -> bool {
    replies.last().is_some_and(|reply| reply.exit == SKIP)
}

impl Reply<'_> {
    fn lines(&self, output: &[u8]) -> Vec<Vec<u8>> {
        let line = |line: &[u8]| line.strip_suffix(b"\n").map_or_else(|| [line, NO_EOL.as_bytes()].concat(), Vec::from);
        let exit = (self.exit != 0).then(|| format!("[{}]", self.exit).into());
        output.split_inclusive(|byte| *byte == b'\n').map(line).chain(exit).collect()
    }
}

/// A check for each command that was reached, and the file as it would have to be.
pub fn judge(cram: &Cram, replies: &[Reply], tmpdir: &str, mask: Mask) -> (Vec<CheckRecord>, String) {
    let (mut checks, mut updated, mut copied) = (Vec::new(), Vec::new(), 0);
    let fits = |expected: &str, line: &[u8]| {
        matches(expected, line)
            || str::from_utf8(line).is_ok_and(|text| {
                text.contains(tmpdir) && matches(expected, text.replace(tmpdir, "$TMPDIR").as_bytes())
            })
    };
    // The command that asks to skip is not judged, but a mismatch before it stands.
    let skips_at = asks_to_skip(replies).then(|| replies.len() - 1);
    for (index, command) in cram.commands.iter().enumerate().take(skips_at.unwrap_or(usize::MAX)) {
        let (name, asked) =
            (format!("line {}", command.lines.start + 1), format!("what follows `{}`", command.script.trim_end()));
        let Some(reply) = replies.get(index) else {
            checks.push(record(name, false, asked, "the shell had ended before it"));
            break;
        };
        let expected: Vec<&str> = command.expected.iter().map(|line| &cram.lines[*line][2..]).collect();
        let lines = reply.lines(reply.output);
        if lines.len() == expected.len() && expected.iter().zip(&lines).all(|(expected, line)| fits(expected, line)) {
            checks.push(record(name, true, asked, "the same"));
            continue;
        }
        // A pattern that still fits is kept, so that neither the diff nor the patch touches it.
        let mut unused = &expected[..];
        let seen = reply.lines(&mask(reply.output)).into_iter().map(|line| {
            match unused.iter().take(8).position(|expected| fits(expected, &line)) {
                Some(at) => {
                    let kept = unused[at].to_owned();
                    unused = &unused[at + 1..];
                    kept
                }
                None => escaped(&line),
            }
        });
        let seen: Vec<String> = seen.collect();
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
    if let Some(Reply { exit: code @ 1.., .. }) = replies.get(cram.commands.len())
        && skips_at.is_none()
    {
        checks.push(crate::check_exit(ExpectedExit::Code(0), *code));
    }
    (checks, joined(&updated) + &joined(&cram.lines[copied..]))
}

fn joined(lines: &[impl AsRef<str>]) -> String {
    lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect()
}

/// For `git apply` or `patch -p1`. Empty where nothing differs.
pub fn patch(cram: &Cram, updated: &str) -> String {
    let (old, names) = (joined(&cram.lines), ["a", "b"].map(|side| format!("{side}/{}", cram.path)));
    similar::TextDiff::from_lines(old.as_str(), updated).unified_diff().header(&names[0], &names[1]).to_string()
}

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
            _ if is_plain(byte) => text.push(char::from(*byte)),
            _ => write!(text, "\\x{byte:02x}").unwrap_or(()),
        }
    }
    text + ESC
}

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

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// In Perl's syntax a backslash makes any punctuation literal, `<` and `>` included.
fn from_perl(pattern: &str) -> String {
    let (mut regex, mut rest) = (String::new(), pattern.chars());
    while let Some(character) = rest.next() {
        match (character == '\\').then(|| rest.next()).flatten() {
            Some(next) if next.is_ascii_alphanumeric() => regex.extend(['\\', next]),
            Some(next) => regex += &literal(next),
            None => regex.push(character),
        }
    }
    regex
}

fn from_glob(glob: &str) -> String {
    let (mut regex, mut rest) = (String::new(), glob.chars().peekable());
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
