//! Makes a shell script fail wherever one of its commands does.
//!
//! `sh -e` lets four kinds of failure pass: `a` in `a && b`, any `! a`, every member of a pipeline but the last, and a
//! command whose output is substituted into an argument. dash has no `pipefail`, and no shell has an option for the
//! others. So the script is parsed, and calls of the functions in `guard.sh` are inserted. Nothing of the user's text
//! is changed or moved to another line.

mod guard;
mod idioms;
mod spans;

use std::sync::LazyLock;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token};
use proofrun_model::{Command, GuardedScript, Script, Shell};
use regex::Regex;

/// Far above what people write, and low enough for the parser's recursion.
const MAX_NESTING: usize = 50;

/// `command`, to be run by `shell` if it is a script. `Err` says why the script cannot be read.
pub(crate) fn with_shell(command: Command, shell: &Shell) -> Result<Command, String> {
    let Command::Script(Script { text, .. }) = command else { return Ok(command) };
    let guarded = match shell {
        Shell::Posix(_) => guarded(&text)?,
        Shell::Other(_) => None,
    };
    Ok(Command::Script(Script { text, shell: shell.clone(), guarded }))
}

fn guarded(text: &str) -> Result<Option<GuardedScript>, String> {
    if !["|", "!", "&&", "$(", "`", "<("].iter().any(|sign| text.contains(sign)) {
        return Ok(None);
    }
    let (tokens, program) = parse(text).map_err(|problem| {
        format!(
            "this is not a valid shell script: {problem}. To run it unchecked, give it as an array, such as [\"sh\", \"-ec\", \"...\"]"
        )
    })?;
    Ok(guard::guard(text, &tokens, &program))
}

fn parser_options(text: &str) -> ParserOptions {
    ParserOptions { enable_extended_globbing: text.contains("extglob"), ..ParserOptions::default() }
}

/// The parser takes the `)` after a pattern of `case` for the end of a `$(` around it. POSIX allows a `(` before each
/// pattern, so a script that it refuses is tried again with those in place of blanks, which moves nothing.
fn parse(text: &str) -> Result<(Vec<Token>, Program), String> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\bin|;;)([ \t\n]*)[ \t\n]([^\s()][^\n()]*\))").expect("it is valid"));
    parse_as_it_is(text).or_else(|error| parse_as_it_is(&PATTERN.replace_all(text, "$1$2($3")).map_err(|_| error))
}

fn parse_as_it_is(text: &str) -> Result<(Vec<Token>, Program), String> {
    let too_deep = || format!("it nests more than {MAX_NESTING} deep");
    if deepest(text.matches(['(', ')']), &["("], &[")"]) > MAX_NESTING {
        return Err(too_deep());
    }
    let options = parser_options(text);
    let tokens =
        brush_parser::uncached_tokenize_str(text, &options.tokenizer_options()).map_err(|error| error.to_string())?;
    let words = tokens.iter().map(Token::to_str);
    if deepest(words, &["{", "then", "do", "case"], &["}", "fi", "elif", "done", "esac"]) > MAX_NESTING {
        return Err(too_deep());
    }
    let program = brush_parser::parse_tokens(&tokens, &options).map_err(|error| error.to_string())?;
    Ok((tokens, program))
}

fn deepest<'a>(words: impl Iterator<Item = &'a str>, opening: &[&str], closing: &[&str]) -> usize {
    let (mut depth, mut deepest) = (0usize, 0);
    for word in words {
        if opening.contains(&word) {
            depth += 1;
            deepest = deepest.max(depth);
        } else if closing.contains(&word) {
            depth = depth.saturating_sub(1);
        }
    }
    deepest
}

#[cfg(test)]
mod tests;
