//! Spellings of a missing value.

use super::is_among;
use crate::row::Datum;

/// Missing in any column of a delimited file. Letter case counts: `Null` and `Nan` are names.
const MARKERS: [&str; 10] = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"];

/// Missing among numbers, dates and booleans, but possibly meant among words.
const PLACEHOLDERS: [&str; 16] = [
    "none", "nil", "nat", "n.a.", "(null)", "-", "--", "–", "—", "?", ".", "..", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!",
];

/// The user's spellings, or else the usual ones.
#[derive(Debug, Clone)]
pub struct Missing(pub Vec<String>);

impl Missing {
    /// Whether a value is missing in a field of text. `na_is_code` keeps `NA`, unless the user listed it.
    pub fn among_words(&self, datum: &Datum, na_is_code: bool) -> bool {
        match datum {
            Datum::Cell("") => true,
            Datum::Cell(text) if self.0.is_empty() => MARKERS.contains(text) && !(na_is_code && *text == "NA"),
            _ => datum.text().is_some_and(|text| self.is_listed(text)),
        }
    }

    /// Whether trimmed text is missing in a field of any other type.
    pub fn among_values(&self, text: &str) -> bool {
        match text.as_bytes().last() {
            None => true,
            Some(_) if !self.0.is_empty() => self.is_listed(text),
            Some(last) if last.is_ascii_digit() => false,
            Some(_) => is_among(text, &MARKERS) || is_among(text, &PLACEHOLDERS),
        }
    }

    fn is_listed(&self, text: &str) -> bool {
        self.0.iter().any(|listed| listed == text)
    }
}
