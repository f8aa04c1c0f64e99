//! What the user may say about a file. Whatever is left out is inferred.

use std::str::FromStr;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// A label such as `windows-1252`. A byte-order mark overrules it.
    pub encoding: Option<String>,
    pub delimiter: Option<u8>,
    /// The line that names the columns, from 1; 0 if there is none.
    pub header_line: Option<u64>,
    /// Lines on which a row starts that is no data. Giving any list, even an empty one, ends the search for such rows.
    pub skipped_lines: Option<Vec<u64>>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    /// Spellings of a missing value, in place of the usual ones.
    pub nulls: Vec<String>,
    /// Types by field name.
    pub types: Vec<(String, FieldType)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldType {
    Long,
    Double,
    Boolean,
    Date,
    Keyword,
    Text,
}

impl FieldType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Long => "long",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Keyword => "keyword",
            Self::Text => "text",
        }
    }
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("expected point or comma"),
        }
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            "ymd" => Ok(Self::YearFirst),
            _ => Err("expected dmy, mdy or ymd"),
        }
    }
}

impl FromStr for FieldType {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Long, Self::Double, Self::Boolean, Self::Date, Self::Keyword, Self::Text]
            .into_iter()
            .find(|field_type| field_type.name() == text)
            .ok_or("expected long, double, boolean, date, keyword or text")
    }
}
