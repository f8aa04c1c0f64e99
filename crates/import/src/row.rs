//! The one shape in which every format hands over its rows.

use std::borrow::Cow;
use std::fmt;

/// Where a row starts in its file, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Line(u64),
    /// For data without lines.
    Row(u64),
}

/// A row that was not loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    pub place: Place,
    pub cause: String,
}

/// Objects and arrays nest no deeper than this.
pub const MAX_DEPTH: usize = 20;

/// A row's fields, or why it is malformed.
pub type Row<'a> = Result<&'a [Member<'a>], String>;

pub type Member<'a> = (Cow<'a, str>, Datum<'a>);

#[derive(Debug)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    /// In JSON's notation, with all of its digits.
    Number(Cow<'a, str>),
    /// Text from a format that has types.
    Text(Cow<'a, str>),
    /// Trimmed text from a format that has none, so it may spell anything.
    Cell(&'a str),
    List(Vec<Datum<'a>>),
    Object(Vec<Member<'a>>),
}

impl Datum<'_> {
    /// How a single value is written.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Boolean(value) => Some(if *value { "true" } else { "false" }),
            Self::Number(text) | Self::Text(text) => Some(text),
            Self::Cell(text) => Some(text),
            Self::Null | Self::List(_) | Self::Object(_) => None,
        }
    }

    pub fn holds_object(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::holds_object),
            other => matches!(other, Self::Object(_)),
        }
    }
}

/// Makes a name one that a mapping accepts: no blank or too deep part between dots, and no metadata name at the top.
pub fn field_name(name: Cow<'_, str>, depth: usize) -> Cow<'_, str> {
    const METADATA: &str = "_id _index _source _routing _type _version _seq_no _primary_term _ignored _field_names \
                            _nested_path _data_stream_timestamp";
    if depth == 0 && name.starts_with('_') && METADATA.split(' ').any(|reserved| reserved == name) {
        format!("{name}_").into()
    } else if name.trim().is_empty() {
        "_".into()
    } else if (depth..).zip(name.split('.')).any(|(level, part)| level >= MAX_DEPTH || part.trim().is_empty()) {
        name.replace('.', "_").into()
    } else {
        name
    }
}

/// Runs `visit` with `name` added to the dotted `path`.
pub fn descend<T>(path: &mut String, name: &str, visit: impl FnOnce(&mut String) -> T) -> T {
    let parent = path.len();
    if parent > 0 {
        path.push('.');
    }
    path.push_str(name);
    let result = visit(path);
    path.truncate(parent);
    result
}

/// The start of a value, fit for a one-line message.
pub fn excerpt(text: &str) -> String {
    text.chars().take(60).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}
