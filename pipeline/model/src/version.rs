//! Whether a tool is there, and new enough.

use crate::Problem;

/// Checks what `NAME --version` printed against the least version. An empty `least` accepts any.
///
/// `output` is `None` where `place` has no such program. On success, this returns the name with the version found.
pub fn check_version(name: &str, least: &[u64], place: &str, output: Option<&[u8]>) -> Result<String, Problem> {
    let help =
        if least.is_empty() { format!("install {name}") } else { format!("install {name} {} or later", dotted(least)) };
    let Some(output) = output else {
        return Err(Problem::new(format!("`{name}` is not on PATH")).with_help(help));
    };
    let mut version = first_dotted_number(&String::from_utf8_lossy(output));
    let found = if version.is_empty() {
        format!("{name}, of no version that could be read")
    } else {
        format!("{name} {}", dotted(&version))
    };
    version.resize(least.len(), 0);
    if version[..] < *least {
        return Err(Problem::new(format!("{place} has {found}")).with_help(help));
    }
    Ok(found)
}

/// Returns the parts of the first number with a dot in it, such as `2.30.1`.
fn first_dotted_number(text: &str) -> Vec<u64> {
    let words = text.split(|character: char| !character.is_ascii_digit() && character != '.');
    let number = words.map(|word| word.trim_matches('.')).find(|word| word.contains('.')).unwrap_or_default();
    number.split('.').map_while(|part| part.parse().ok()).collect()
}

fn dotted(version: &[u64]) -> String {
    version.iter().map(u64::to_string).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn versions_are_compared_part_by_part_as_numbers() {
        let accepts =
            |least: &[u64], output: &str| check_version("tool", least, "here", Some(output.as_bytes())).is_ok();
        assert!(accepts(&[2, 9], "tool v2.10.1") && accepts(&[2, 9, 0], "2.9") && accepts(&[], "no number"));
        assert!(!accepts(&[2, 9, 1], "2.9") && !accepts(&[1], "no number") && !accepts(&[10], "build 11, version 9.9"));
    }
}
