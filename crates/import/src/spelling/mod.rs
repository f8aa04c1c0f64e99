//! How people write values as text.

pub mod count;
pub mod date;
pub mod missing;
pub mod number;

use crate::{DateOrder, Decimal};

pub fn boolean(text: &str) -> Option<bool> {
    boolean_among(text, &["true"], &["false"])
}

/// For a field that is known to be boolean. Elsewhere `NO` may be Norway and `F` a sex.
pub fn loose_boolean(text: &str) -> Option<bool> {
    boolean_among(text, &["true", "t", "yes", "y", "1"], &["false", "f", "no", "n", "0"])
}

pub fn is_number_or_date(text: &str) -> bool {
    Decimal::ALL.into_iter().any(|decimal| number::parse(text, decimal).is_some())
        || date::Written::parse(text).is_some_and(|date| DateOrder::ALL.iter().any(|&order| date.read(order).is_some()))
}

pub fn is_total_label(text: &str) -> bool {
    is_among(
        text.trim_end_matches(':'),
        &["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "suma"],
    )
}

fn boolean_among(text: &str, yes: &[&str], no: &[&str]) -> Option<bool> {
    is_among(text, yes).then_some(true).or_else(|| is_among(text, no).then_some(false))
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
