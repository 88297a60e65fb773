//! The values of a step on a terminal, and its pictures.

use proofrun_model::{Input, PictureFormat, ScreenSize, TextCheck, Visual};

use toml::Value;

use super::readers::{items, plain_name, some_items, string, table, word};
use super::regexes::nontrivial_regex;
use crate::suggest::suggest;

/// The most bytes that a step may type. More could fill the buffers between proofrun and a program that does not read.
const MAX_TYPED: usize = 64 << 10;
const KINDS: [&str; 5] = ["wait", "send", "key", "snapshot", "visual"];

fn visual(value: Value) -> Result<Visual, String> {
    let name = plain_name(string(value)?)?;
    match PictureFormat::of(&name).filter(|format| *format != PictureFormat::Jpeg) {
        Some(format) => Ok(Visual { name, format }),
        None => Err(format!("`{name}` must end with .svg, .png or .gif")),
    }
}

fn key(value: Value) -> Result<Input, String> {
    let name = string(value)?;
    let hint = || suggest(name.rsplit(['-', '+']).next().unwrap_or_default(), proofrun_screen::key_names(), "keys");
    proofrun_screen::key(&name).map(Input::Key).ok_or_else(|| format!("unknown key `{name}`; {}", hint()))
}

fn awaited(value: Value) -> Result<TextCheck, String> {
    match (value.as_str(), value.get("matches").and_then(Value::as_str)) {
        (Some(text), _) if !text.trim().is_empty() => Ok(TextCheck::Contains(text.into())),
        (_, Some(pattern)) if value.as_table().is_some_and(|table| table.len() == 1) => {
            nontrivial_regex(pattern).map(TextCheck::Matches)
        }
        _ => Err("`wait` takes a text that the screen will show, or { matches = 'REGEX' }".into()),
    }
}

/// Reads one item of `input`.
fn input(value: Value) -> Result<Vec<Input>, String> {
    // A table has no order, so two keys in one could mean either.
    let [(kind, value)] = <[_; 1]>::try_from(Vec::from_iter(table(value)?))
        .map_err(|_| "each item has one key, as in [{ wait = \"Name:\" }, { send = \"x\\r\" }]")?;
    match kind.as_str() {
        "wait" => Ok(vec![Input::Wait(awaited(value)?)]),
        "send" => Ok(vec![Input::Send(string(value)?)]),
        "key" => some_items(value, key),
        "snapshot" if value.as_bool() == Some(true) => Ok(vec![Input::Snapshot]),
        "snapshot" => Err("expected { snapshot = true }".into()),
        "visual" => some_items(value, |name| visual(name).map(Input::Visual)),
        "sleep" => {
            Err("there is no `sleep`, which would fail on a slow machine; `wait` for what the screen shows".into())
        }
        _ => Err(format!("unknown key `{kind}`; {}", suggest(&kind, KINDS, "keys"))),
    }
}

value!(Tty(Option<ScreenSize>) = |value| match value.as_bool() {
    Some(wanted) => Ok(if wanted { Some(ScreenSize::USUAL) } else { None }),
    None => Ok(Some(value.as_str().unwrap_or_default().parse()?)),
});

value!(Inputs(Vec<Input>) = |value| {
    let all = items(value, input)?.concat();
    let typed = |input: &Input| match input {
        Input::Send(text) => text.len(),
        Input::Key(key) => key.normal.len(),
        _ => 0,
    };
    let fits = all.iter().map(typed).sum::<usize>() <= MAX_TYPED;
    if fits { Ok(all) } else { Err("at most 64 KiB can be typed in a step; put the text in a file".into()) }
});

value!(Visuals(Vec<Visual>) = |value| some_items(value, visual));

value!(Screenshots(Vec<String>) = |value| some_items(value, |path| {
    let path = word(path)?;
    match PictureFormat::of(&path).filter(|format| *format != PictureFormat::Svg) {
        Some(_) => Ok(path),
        None => Err(format!("`{path}` must end with .png, .jpg or .gif; keep other files with `artifacts`")),
    }
}));
