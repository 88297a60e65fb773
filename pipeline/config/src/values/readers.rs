//! The functions from which the readers of values are put together. `Err` says what is wrong with the value.

use toml::Value;

pub(super) fn string(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        other => Err(format!("expected a string in quotes, not {}", article(other.type_str()))),
    }
}

fn article(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['a', 'i']) { "an" } else { "a" })
}

/// Reads a string that ends up in a command line, a variable or a path, and so cannot hold a NUL.
pub(super) fn word(value: Value) -> Result<String, String> {
    let text = string(value)?;
    if text.contains('\0') { Err("this cannot hold a NUL character".into()) } else { Ok(text) }
}

/// Reads one item, or a list of them.
pub(super) fn items<T>(value: Value, read: impl Fn(Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    match value {
        Value::Array(list) => list.into_iter().map(read).collect(),
        single => Ok(vec![read(single)?]),
    }
}

/// Reads like [`items`], but refuses an empty list, which would leave the key with no effect.
pub(super) fn some_items<T>(value: Value, read: impl Fn(Value) -> Result<T, String>) -> Result<Vec<T>, String> {
    let all = items(value, read)?;
    if all.is_empty() { Err("an empty list checks nothing; fill it, or remove the key".into()) } else { Ok(all) }
}

/// Reads the texts that a check searches for. None may be empty.
pub(super) fn needles(value: Value) -> Result<Vec<String>, String> {
    let needles = items(value, string)?;
    if needles.is_empty() || needles.iter().any(String::is_empty) {
        return Err("an empty string or list checks nothing; to expect no output, use `equals = \"\"`".into());
    }
    Ok(needles)
}

pub(super) fn size(value: Value) -> Result<u64, String> {
    let bytes = match value {
        Value::Integer(bytes) => u64::try_from(bytes).ok(),
        Value::String(text) => text.parse::<bytesize::ByteSize>().ok().map(|size| size.0),
        _ => None,
    };
    bytes.filter(|bytes| *bytes <= 1 << 50).ok_or_else(|| "expected a size, such as \"512MiB\" or \"2GiB\"".into())
}

pub(super) fn at_least(least: u64, bytes: u64) -> Result<u64, String> {
    if bytes < least {
        let least = proofrun_model::format_size(least);
        return Err(format!("this cap must be at least {least}; give a unit, as in \"512MiB\""));
    }
    Ok(bytes)
}

/// Checks that a path is relative and never leaves its folder. `.` parts and doubled slashes are dropped.
pub(super) fn inner_path(text: &str) -> Result<String, String> {
    let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if text.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
        return Err(format!("`{text}` must be a relative path that stays inside its folder"));
    }
    Ok(parts.join("/"))
}

pub(super) fn variable_name(name: String) -> Result<String, String> {
    let valid = !name.is_empty() && !name.contains(['=', '\0']) && !name.contains(char::is_whitespace);
    if valid { Ok(name) } else { Err(format!("`{name}` cannot be the name of a variable")) }
}

pub(super) fn table(value: Value) -> Result<toml::Table, String> {
    match value {
        Value::Table(table) => Ok(table),
        other => Err(format!("expected a table, such as {{ name = \"value\" }}, not {}", article(other.type_str()))),
    }
}

/// Checks a name that becomes the name of a file.
pub(super) fn plain_name(name: String) -> Result<String, String> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "._+-".contains(character));
    if is_plain { Ok(name) } else { Err(format!("`{name}` cannot be a name; use letters, digits and `-`")) }
}

/// Whether a name has only letters, digits and `_`, and does not start with a digit.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with(|first: char| first.is_ascii_digit())
}
