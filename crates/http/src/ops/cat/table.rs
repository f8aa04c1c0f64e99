//! The table behind every `_cat` page: choosing columns, sorting, units, and text or JSON.

use std::cmp::Ordering;
use std::fmt::Write;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use itertools::Itertools;
use serde_json::{Map, Value};
use shardfold_model::json::choose;
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, Result};

use crate::answer::{Answer, Failure, ok};
use crate::params::Params;

type Units = [(&'static str, u64)];

const BYTE_UNITS: &Units =
    &[("b", 1), ("kb", 1 << 10), ("mb", 1 << 20), ("gb", 1 << 30), ("tb", 1 << 40), ("pb", 1 << 50)];
const SHORT_BYTE_UNITS: &Units = &[("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40), ("p", 1 << 50)];
const SECOND: u64 = 1_000_000_000;
const TIME_UNITS: &Units = &[
    ("nanos", 1),
    ("micros", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
    ("d", 86_400 * SECOND),
];

/// A request for a page: the options that every page takes, and the remaining parameters.
pub(crate) struct Page(pub View, pub Params);

pub(crate) struct View {
    columns: Option<Vec<String>>,
    sort: Vec<String>,
    with_header: bool,
    as_json: bool,
    wants_help: bool,
    byte_unit: Option<u64>,
    time_unit: Option<u64>,
    sibling_prefix: Option<&'static str>,
}

pub(super) struct Table<'a, R> {
    rows: &'a [R],
    columns: Vec<Column>,
}

/// Sorts by value, however it is shown.
#[derive(PartialEq, PartialOrd)]
pub(super) enum Cell {
    Missing,
    Whole(i128),
    Decimal(f64),
    Percent(f64),
    Bytes(u64),
    Nanos(u64),
    Text(String),
}

struct Column {
    name: String,
    aliases: Vec<String>,
    help: &'static str,
    is_default: bool,
    cells: Vec<Cell>,
}

impl<S: Send + Sync> FromRequestParts<S> for Page {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let mut params = Params::from_request_parts(parts, state).await?;
        let accepted = parts.headers.get(ACCEPT).and_then(|types| types.to_str().ok()?.split([',', ';']).next());
        let format = params.choice("format", &[("json", true), ("text", false), ("txt", false)])?;
        let view = View {
            columns: params.list("h"),
            sort: params.list("s").unwrap_or_default(),
            with_header: params.flag("v")?,
            as_json: format.unwrap_or(accepted.is_some_and(|media_type| media_type.ends_with("json"))),
            wants_help: params.flag("help")?,
            byte_unit: params.choice("bytes", &[BYTE_UNITS, SHORT_BYTE_UNITS].concat())?,
            time_unit: params.choice("time", TIME_UNITS)?,
            sibling_prefix: None,
        };
        Ok(Self(view, params))
    }
}

impl View {
    /// Whether `h` spells out this column.
    pub(super) fn names(&self, column: &str) -> bool {
        self.columns.iter().flatten().any(|name| name == column)
    }

    /// Follows each column that `h` names with the one of this prefix, where there is one.
    pub(super) fn with_siblings(self, prefix: &'static str) -> Self {
        Self { sibling_prefix: Some(prefix), ..self }
    }
}

impl<'a, R> Table<'a, R> {
    pub(super) fn new(rows: &'a [R]) -> Self {
        Self { rows, columns: Vec::new() }
    }

    /// `names` is the column's name and its aliases, separated by commas.
    pub(super) fn column<C: Into<Cell>>(self, names: &str, help: &'static str, cell: impl Fn(&'a R) -> C) -> Self {
        self.column_if(true, names, help, cell)
    }

    /// A column that is shown only when `h` asks for it.
    pub(super) fn extra<C: Into<Cell>>(self, names: &str, help: &'static str, cell: impl Fn(&'a R) -> C) -> Self {
        self.column_if(false, names, help, cell)
    }

    /// The column `error`, which is shown unasked if any row has one.
    pub(super) fn errors(self, error: impl Fn(&'a R) -> Option<&'a Error>) -> Self {
        let has_any = self.rows.iter().any(|row| error(row).is_some());
        self.column_if(has_any, "error", "why figures are missing", |row| error(row).map(|error| &error.reason))
    }

    pub(super) fn column_if<C: Into<Cell>>(
        mut self,
        is_default: bool,
        names: &str,
        help: &'static str,
        cell: impl Fn(&'a R) -> C,
    ) -> Self {
        let mut names = names.split(',').map(str::to_owned);
        let (name, cells) = (names.next().unwrap_or_default(), self.rows.iter().map(|row| cell(row).into()).collect());
        self.columns.push(Column { name, aliases: names.collect(), help, is_default, cells });
        self
    }

    pub(super) fn show(&self, view: &View) -> Answer {
        if view.wants_help {
            let line =
                |it: &Column| vec![it.name.clone(), format!("| {}", it.aliases.join(",")), format!("| {}", it.help)];
            return Ok(align(&self.columns.iter().map(line).collect::<Vec<_>>(), &[false; 3]).into_response());
        }
        let (shown, rows) = (self.shown(view)?, self.sorted(&view.sort)?);
        let texts = |row: usize| shown.iter().map(move |(title, column)| (*title, column.cells[row].text(view)));
        if view.as_json {
            let object = |row| texts(row).map(|(title, text)| (title.to_owned(), Value::from(text))).collect();
            return ok(&rows.into_iter().map(object).collect::<Vec<Map<_, _>>>());
        }
        let header = view.with_header.then(|| shown.iter().map(|(title, _)| (*title).to_owned()).collect());
        let one_line = |text: Option<String>| text.unwrap_or_default().replace(char::is_control, " ");
        let lines = rows.into_iter().map(|row| texts(row).map(|(_, text)| one_line(text)).collect());
        let to_the_right: Vec<_> = shown.iter().map(|(_, column)| column.cells.iter().any(Cell::is_number)).collect();
        Ok(align(&header.into_iter().chain(lines).collect::<Vec<_>>(), &to_the_right).into_response())
    }

    /// Each column once, under the name by which it was asked for.
    fn shown<'b>(&'b self, view: &'b View) -> Result<Vec<(&'b str, &'b Column)>> {
        let titled = |column: &'b Column| (column.name.as_str(), column);
        let Some(names) = &view.columns else {
            return Ok(self.columns.iter().filter(|column| column.is_default).map(titled).collect());
        };
        let mut shown = Vec::new();
        for name in names {
            match name.contains('*') {
                true => shown.extend(self.columns.iter().filter(|column| glob_matches(name, &column.name)).map(titled)),
                false => shown.push((name, self.find(name)?)),
            }
        }
        let sibling = |column: &Column| self.find(&format!("{}{}", view.sibling_prefix?, column.name)).ok().map(titled);
        let shown = shown.into_iter().flat_map(|(title, column)| [Some((title, column)), sibling(column)]).flatten();
        Ok(shown.unique_by(|(title, _)| *title).collect())
    }

    fn sorted(&self, keys: &[String]) -> Result<Vec<usize>> {
        let mut rows: Vec<usize> = (0..self.rows.len()).collect();
        for key in keys.iter().rev() {
            let (name, direction) = key.split_once(':').unwrap_or((key, "asc"));
            let (cells, descending) = (&self.find(name)?.cells, choose(direction, &[("asc", false), ("desc", true)])?);
            rows.sort_by(|&a, &b| {
                let (a, b) = if descending { (b, a) } else { (a, b) };
                cells[a].partial_cmp(&cells[b]).unwrap_or(Ordering::Equal)
            });
        }
        Ok(rows)
    }

    fn find(&self, name: &str) -> Result<&Column> {
        let is_called = |column: &&Column| column.name == name || column.aliases.iter().any(|alias| alias == name);
        let refusal = || Error::illegal_argument(format!("[{name}] is not a column of this page; [help] lists them"));
        self.columns.iter().find(is_called).ok_or_else(refusal)
    }
}

impl Cell {
    fn is_number(&self) -> bool {
        !matches!(self, Self::Missing | Self::Text(_))
    }

    fn text(&self, view: &View) -> Option<String> {
        Some(match self {
            Self::Missing => return None,
            Self::Whole(number) => number.to_string(),
            Self::Decimal(number) => format!("{number:.2}"),
            Self::Percent(percent) => format!("{percent:.1}%"),
            Self::Bytes(bytes) => quantity(*bytes, view.byte_unit, BYTE_UNITS),
            Self::Nanos(0) if view.time_unit.is_none() => "0s".to_owned(),
            Self::Nanos(nanos) => quantity(*nanos, view.time_unit, TIME_UNITS),
            Self::Text(text) => text.clone(),
        })
    }
}

macro_rules! cells_from {
    ($($source:ty => $convert:expr,)*) => {
        $(impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        })*
    };
}

cells_from! {
    u64 => |number: u64| Self::Whole(number.into()),
    u32 => |number: u32| Self::Whole(number.into()),
    i64 => |number: i64| Self::Whole(number.into()),
    f64 => Self::Decimal,
    Duration => |time: Duration| Self::Nanos(time.as_nanos() as u64),
    String => Self::Text,
    &str => |text: &str| Self::Text(text.to_owned()),
    &String => |text: &String| Self::Text(text.clone()),
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

/// Prints a time by a pattern of `strftime`.
pub(super) fn utc(pattern: &str, millis: i64) -> Option<String> {
    Some(jiff::Timestamp::from_millisecond(millis).ok()?.strftime(pattern).to_string())
}

/// A whole number of the unit asked for, or else of the largest that fits, cut to one decimal.
fn quantity(amount: u64, asked: Option<u64>, units: &Units) -> String {
    if let Some(unit) = asked {
        return (amount / unit).to_string();
    }
    let (name, unit) = units.iter().rfind(|(_, unit)| amount >= *unit).unwrap_or(&units[0]);
    match (amount / unit, amount % unit * 10 / unit) {
        (whole, 0) => format!("{whole}{name}"),
        (whole, tenths) => format!("{whole}.{tenths}{name}"),
    }
}

fn align(lines: &[Vec<String>], to_the_right: &[bool]) -> String {
    /// Users choose some texts, and one long cell must not pad every line.
    const MAX_WIDTH: usize = 255;
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths: Vec<usize> = (0..to_the_right.len()).map(width).collect();
    let mut text = String::new();
    for line in lines {
        for ((cell, width), right) in line.iter().zip(&widths).zip(to_the_right) {
            _ = if *right { write!(text, "{cell:>width$} ") } else { write!(text, "{cell:width$} ") };
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_take_the_largest_unit_that_fits() {
        let sizes = [0, 1023, 1024, 2047, 5 << 30].map(|bytes| quantity(bytes, None, BYTE_UNITS));
        assert_eq!(sizes, ["0b", "1023b", "1kb", "1.9kb", "5gb"]);
        assert_eq!(quantity(90 * SECOND, None, TIME_UNITS), "1.5m");
        assert_eq!(quantity(2047, Some(1024), BYTE_UNITS), "1");
    }
}
