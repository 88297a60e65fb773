//! Parses a script, within a limit on its nesting.

use std::sync::LazyLock;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token};
use regex::{Captures, Regex};

/// Far above what people write, and low enough for the parser's recursion.
const MAX_NESTING: usize = 50;

pub(super) fn parser_options(text: &str) -> ParserOptions {
    ParserOptions { enable_extended_globbing: text.contains("extglob"), ..ParserOptions::default() }
}

/// The parser takes the `)` after a pattern of `case` for the end of a `$(` around it. POSIX allows a `(` before each
/// pattern, so a script that it refuses is tried again with those in place of blanks, which moves nothing.
pub(super) fn parse(text: &str) -> Result<(Vec<Token>, Program), String> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\bin|;;)([ \t\n]*)[ \t\n]([^\s()][^\n()]*\))").expect("it is valid"));
    let with_opening = |found: &Captures| {
        if found[3].starts_with("esac") {
            found[0].to_owned()
        } else {
            format!("{}{}({}", &found[1], &found[2], &found[3])
        }
    };
    parse_as_it_is(text).or_else(|error| parse_as_it_is(&PATTERN.replace_all(text, with_opening)).map_err(|_| error))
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
    let mut depth = 0usize;
    let mut deepest = 0;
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
