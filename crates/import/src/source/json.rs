//! Rows of NDJSON, of a JSON array, or of indented objects one after another.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, Read};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{MAX_ROW_BYTES, Visit, trim, utf8};
use crate::row::{Datum, MAX_DEPTH, Member, excerpt, field_name};
use crate::{Error, Place, Result};

/// How a file marks where one row ends.
#[derive(Clone, Copy)]
pub enum Framing {
    Lines,
    Brackets,
}

impl Framing {
    pub fn of(sample: &[u8]) -> Result<Self> {
        let mut lines = sample.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let first = lines.next().ok_or(Error::NoRows)?.trim_ascii();
        let is_whole = match serde_json::from_slice::<Value>(first) {
            Ok(value) if is_bulk_action(&value) => return Err(Error::BulkBody),
            parsed => parsed.is_ok(),
        };
        Ok(match first[0] {
            b'[' => Self::Brackets,
            b'{' if !is_whole && !lines.next().is_some_and(|second| second.starts_with(b"{")) => Self::Brackets,
            _ => Self::Lines,
        })
    }
}

pub fn read(text: impl BufRead, framing: Framing, visit: &mut Visit) -> Result<()> {
    match framing {
        Framing::Lines => read_lines(text, visit),
        Framing::Brackets => read_brackets(text, visit),
    }
}

fn read_lines(mut text: impl BufRead, visit: &mut Visit) -> Result<()> {
    let mut row = Vec::new();
    for place in (1..).map(Place::Line) {
        row.clear();
        match text.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut row)? {
            0 => break,
            MAX_ROW_BYTES => return Err(Error::RowTooLong(place)),
            _ => emit(row.trim_ascii().strip_suffix(b",").unwrap_or(&row), place, visit)?,
        }
    }
    Ok(())
}

/// Cuts out each row by counting brackets, so that a malformed row has a line and does not stop the rest.
fn read_brackets(text: impl BufRead, visit: &mut Visit) -> Result<()> {
    let mut row = Vec::new();
    let (mut line, mut place) = (1, Place::Line(1));
    let (mut in_array, mut in_string, mut escaped, mut depth) = (false, false, false, 0_usize);
    for byte in text.bytes() {
        let byte = byte?;
        let is_between_rows = depth == 0 && !in_string;
        if row.is_empty() {
            place = Place::Line(line);
        }
        line += u64::from(byte == b'\n');
        let ends_row = match byte {
            b'[' if is_between_rows && !in_array => {
                in_array = true;
                true
            }
            b']' if is_between_rows => {
                in_array = false;
                true
            }
            b',' | b'\n' if is_between_rows => true,
            _ => {
                row.push(byte);
                match byte {
                    // No string spans lines, so a lost quote spoils only its own row.
                    b'\n' => (in_string, escaped) = (false, false),
                    _ if escaped => escaped = false,
                    b'\\' => escaped = in_string,
                    b'"' => in_string = !in_string,
                    b'{' | b'[' if !in_string => depth += 1,
                    b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
                    _ => {}
                }
                byte == b'}' && depth == 0 && !in_string
            }
        };
        if ends_row {
            emit(&row, place, visit)?;
            row.clear();
        } else if row.len() >= MAX_ROW_BYTES {
            return Err(Error::RowTooLong(place));
        }
    }
    if depth > 0 {
        return visit(place, Err("a bracket is never closed, so nothing from here on was read".to_owned()));
    }
    emit(&row, place, visit)?;
    if in_array { visit(Place::Line(line), Err("the file ends before its array does".to_owned())) } else { Ok(()) }
}

fn emit(row: &[u8], place: Place, visit: &mut Visit) -> Result<()> {
    let row = trim(utf8(row, place)?);
    if row.is_empty() {
        return Ok(());
    }
    if !row.starts_with('{') {
        return visit(place, Err("expected a JSON object".to_owned()));
    }
    match object(row, 0) {
        Ok(members) => visit(place, Ok(&members)),
        Err(_) => visit(place, object(&without_bare_floats(row), 0).as_deref().map_err(Clone::clone)),
    }
}

/// Respells the `NaN` and `Infinity` that Python writes, and JSON lacks.
fn without_bare_floats(mut json: &str) -> String {
    const SPELLINGS: [(&str, &str); 3] = [("NaN", "null"), ("Infinity", "\"inf\""), ("-Infinity", "\"-inf\"")];
    let (mut respelled, mut in_string, mut escaped) = (String::new(), false, false);
    while let Some(letter) = json.chars().next() {
        let bare = SPELLINGS.into_iter().find(|(bare, _)| !in_string && json.starts_with(bare));
        let same = &json[..letter.len_utf8()];
        let (read, written) = bare.unwrap_or((same, same));
        respelled.push_str(written);
        json = &json[read.len()..];
        in_string ^= letter == '"' && !escaped;
        escaped = letter == '\\' && !escaped;
    }
    respelled
}

/// Values are taken as raw text, because `serde_json` would round a long whole number.
fn object(json: &str, depth: usize) -> Result<Vec<Member<'_>>, String> {
    let RawMembers(members) = parse(json)?;
    members.into_iter().map(|(Text(name), raw)| Ok((field_name(name, depth), datum(raw, depth + 1)?))).collect()
}

fn datum(raw: &RawValue, depth: usize) -> Result<Datum<'_>, String> {
    let json = raw.get();
    Ok(match json.bytes().next() {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => return Err(format!("nested more than {MAX_DEPTH} levels deep")),
        Some(b'{') => Datum::Object(object(json, depth)?),
        Some(b'[') => {
            let items: Vec<&RawValue> = parse(json)?;
            Datum::List(items.into_iter().map(|item| datum(item, depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'"') => Datum::Text(parse::<Text>(json)?.0),
        Some(b't' | b'f') => Datum::Boolean(json == "true"),
        Some(b'n') => Datum::Null,
        _ => Datum::Number(json.into()),
    })
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        // The parser counts from the start of the row, not of the file, so the text shows the spot better.
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let near = &line[line.floor_char_boundary(error.column().saturating_sub(20))..];
        format!("malformed JSON: {cause} near `{}`", excerpt(near.trim()))
    })
}

fn is_bulk_action(line: &Value) -> bool {
    let metadata = ["index", "create"].iter().find_map(|action| line.get(action)?.as_object());
    line.as_object().is_some_and(|line| line.len() == 1)
        && metadata.is_some_and(|metadata| metadata.keys().all(|key| key.starts_with('_')))
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct RawMembers<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for RawMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for RawMembers<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
