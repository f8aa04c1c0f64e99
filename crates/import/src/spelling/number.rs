//! Numbers with either decimal mark, thousands separators, and currency or percent signs.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use super::{is_among, split_digits};
use crate::Decimal;

const UNITS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];
const NEUTRAL_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
/// A plus sign before this many digits starts a telephone number.
const TELEPHONE_DIGITS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Number<'a> {
    pub json: Cow<'a, str>,
    pub unit: Option<char>,
}

/// Ordered so that a field's kind is the greatest of its values'.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    #[default]
    Long,
    /// Whole, but beyond 64 bits: an identifier, which a double would round.
    Overlong,
    Fractional,
}

impl Decimal {
    pub(crate) const ALL: [Self; 2] = [Self::Point, Self::Comma];
}

impl Kind {
    pub fn of(json: &str) -> Self {
        if json.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
            Self::Fractional
        } else if json.len() < 19 || json.parse::<i64>().is_ok() {
            Self::Long
        } else {
            Self::Overlong
        }
    }
}

/// `None` for text that is no number, and for a code such as `007`.
pub fn parse(text: &str, decimal: Decimal) -> Option<Number<'_>> {
    if is_plain_whole(text) {
        return Some(Number { json: text.into(), unit: None });
    }
    if !text.is_ascii() && text.chars().any(|letter| narrow(letter) != letter) {
        let narrowed: String = text.chars().map(narrow).collect();
        return parse(&narrowed, decimal).map(|Number { json, unit }| Number { json: json.into_owned().into(), unit });
    }
    let (negative, unit, digits) = strip_signs(text);
    let (mark, separator) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (mantissa, exponent) = digits.find(['e', 'E']).map_or((digits, ""), |at| digits.split_at(at));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    if !(is_digits(whole) || is_grouped(whole, separator))
        || !is_digits(fraction)
        || (whole.is_empty() && fraction.is_empty())
        || has_leading_zero(whole)
        || (text.starts_with('+') && mantissa == whole && whole.len() >= TELEPHONE_DIGITS)
    {
        return None;
    }
    let mut json = String::from(if negative { "-" } else { "" });
    json.extend(if whole.is_empty() { "0" } else { whole }.chars().filter(char::is_ascii_digit));
    if !fraction.is_empty() {
        json.extend([".", fraction]);
    }
    json.push_str(exponent);
    json.parse::<f64>().is_ok_and(f64::is_finite).then(|| Number { json: json.into(), unit })
}

/// Digits that read the same under either decimal mark.
pub fn is_plain_whole(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && is_digits(digits) && !has_leading_zero(digits)
}

pub fn is_infinite(text: &str) -> bool {
    is_among(text.trim_start_matches(['+', '-']), &["inf", "infinity"])
}

/// Takes off `-`, `+`, an accountant's brackets or trailing minus, and a unit on either side of them.
fn strip_signs(text: &str) -> (bool, Option<char>, &str) {
    let (outer, text) = strip_unit(text);
    let negated = text
        .strip_prefix(['-', '−'])
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'))
        .or_else(|| text.strip_suffix('-'));
    let unsigned = negated.or_else(|| text.strip_prefix('+')).unwrap_or(text);
    let (unit, digits) = if outer.is_some() { (outer, unsigned) } else { strip_unit(unsigned) };
    (negated.is_some(), unit, digits)
}

fn strip_unit(text: &str) -> (Option<char>, &str) {
    let stripped = |sign| Some((Some(sign), text.strip_prefix(sign).or_else(|| text.strip_suffix(sign))?.trim()));
    UNITS.into_iter().find_map(stripped).unwrap_or((None, text))
}

/// `1,234,567`, or India's `12,34,567`.
fn is_grouped(whole: &str, separator: char) -> bool {
    let (first, rest) = split_digits(whole);
    let Some(used) = rest.chars().next().filter(|used| *used == separator || NEUTRAL_SEPARATORS.contains(used)) else {
        return false;
    };
    let mut groups = rest[used.len_utf8()..].split(used);
    (1..=3).contains(&first.len())
        && groups.next_back().is_some_and(|last| last.len() == 3 && is_digits(last))
        && groups.all(|group| is_digits(group) && (group.len() == 3 || (group.len() == 2 && used == ',')))
        && whole.parse::<Ipv4Addr>().is_err()
}

/// The ASCII twin of a full-width character, as East Asian keyboards type them.
fn narrow(letter: char) -> char {
    match letter {
        '！'..='～' => char::from((u32::from(letter) - u32::from('！')) as u8 + b'!'),
        _ => letter,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_leading_zero(whole: &str) -> bool {
    whole.len() > 1 && whole.starts_with('0')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(text: &str) -> [Option<String>; 2] {
        Decimal::ALL.map(|decimal| parse(text, decimal).map(|number| number.json.into_owned()))
    }

    #[test]
    fn each_mark_has_its_reading() {
        for (text, point, comma) in [
            ("-12", Some("-12"), Some("-12")),
            ("+5", Some("5"), Some("5")),
            ("1.5", Some("1.5"), None),
            ("-.5", Some("-0.5"), None),
            ("0,125", None, Some("0.125")),
            ("1,234", Some("1234"), Some("1.234")),
            ("1.234,50", None, Some("1234.50")),
            ("12,34,567.8", Some("1234567.8"), None),
            ("1\u{a0}234,5", None, Some("1234.5")),
            ("1'234.5", Some("1234.5"), None),
            ("1,5E-3", None, Some("1.5E-3")),
            ("($1,200.50)", Some("-1200.50"), None),
            ("12,5 %", None, Some("12.5")),
            ("－１２．５", Some("-12.5"), None),
            ("−3,5 €", None, Some("-3.5")),
        ] {
            assert_eq!(both(text), [point.map(String::from), comma.map(String::from)], "{text}");
        }
    }

    #[test]
    fn codes_are_not_numbers() {
        for text in ["007", "-01", "+4915112345678", "192.168.100.200", "1.2.3", "1e999", "9E", "e5", "-", "$", "1,2,3"]
        {
            assert_eq!(both(text), [None, None], "{text}");
        }
    }
}
