//! JSON numbers with all their digits.
//!
//! A `serde_json` number is a 64-bit integer or an `f64`. One that neither can hold is kept in a marked string.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

const MARK: &str = "\0number ";

/// A number's exact value, so that `1`, `1.0` and `10e-1` are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    is_negative: bool,
    /// The significant digits, with no zeros at either end.
    digits: String,
    exponent: i128,
}

impl Decimal {
    /// Reads a number as JSON or TOML writes it in base ten.
    pub fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = format!("{whole}{fraction}");
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = all.trim_matches('0');
        if digits.is_empty() {
            return Some(Decimal { is_negative: false, digits: String::new(), exponent: 0 });
        }
        let dropped_zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i128::from(exponent.parse::<i64>().ok()?) + dropped_zeros as i128 - fraction.len() as i128;
        Some(Decimal { is_negative: mantissa.starts_with('-'), digits: digits.into(), exponent })
    }

    /// Returns the exact value of a JSON number, marked or not. Any other value gives `None`.
    pub fn of(value: &Value) -> Option<Decimal> {
        match value {
            Value::Number(number) => Decimal::parse(&number.to_string()),
            Value::String(text) => Decimal::parse(text.strip_prefix(MARK)?),
            _ => None,
        }
    }
}

/// Returns the string that stands for the number `text`, or `None` where `serde_json` keeps all of its digits.
pub fn marked_number(text: &str) -> Option<String> {
    let is_short_integer = text.len() < 16 && text.bytes().all(|byte| byte.is_ascii_digit());
    if is_short_integer {
        return None;
    }
    let exact = Decimal::parse(text)?;
    let text = text.trim_start_matches('+');
    let kept = text.parse::<Number>().ok().and_then(|number| Decimal::of(&number.into()));
    if kept == Some(exact) { None } else { Some(format!("{MARK}{text}")) }
}

/// Turns each marked string in JSON text back into its number.
pub fn with_numbers_unmarked(json: &str) -> String {
    static MARKED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""\\u0000number ([-+.0-9eE]+)""#).expect("it is valid"));
    if json.contains("\\u0000") { MARKED.replace_all(json, "$1").into_owned() } else { json.into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_value_counts() {
        let same = |a, b| Decimal::parse(a).unwrap() == Decimal::parse(b).unwrap();
        assert!(
            same("1", "1.0") && same("1e2", "100") && same("0.010", "1E-2") && same("-0", "0.0") && same("+5", "5")
        );
        assert!(!same("1", "-1") && !same("10", "1") && !same("0.1", "0.01") && !same("101", "11"));
        assert!(!same("9007199254740993", "9007199254740992.0"));
        assert_eq!(["", "-", "1x"].map(Decimal::parse), [None, None, None]);
    }

    proptest! {
        #[test]
        fn a_number_comes_back_with_its_value(text in r"-?[1-9][0-9]{0,40}(\.[0-9]{1,30})?(e-?[0-9]{1,2})?") {
            let value = marked_number(&text).map_or_else(|| text.parse().unwrap(), Value::String);
            prop_assert_eq!(Decimal::of(&value), Decimal::parse(&text));
            prop_assert_eq!(Decimal::parse(&with_numbers_unmarked(&value.to_string())), Decimal::parse(&text));
        }
    }
}
