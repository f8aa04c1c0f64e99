//! The second pass: writes a row as a JSON document.

use std::io::Write;

use super::{Reading, Schema};
use crate::row::{Datum, Member, descend, excerpt};
use crate::spelling;
use crate::spelling::date::Written;
use crate::spelling::number::{self, Kind};

impl Schema {
    /// Fails with the reason to reject the row.
    pub fn write(&self, row: &[Member], out: &mut Vec<u8>) -> Result<(), String> {
        self.write_object(row, &mut String::new(), out)
    }

    fn write_object(&self, members: &[Member], path: &mut String, out: &mut Vec<u8>) -> Result<(), String> {
        out.push(b'{');
        for (name, datum) in members {
            descend(path, name, |path| {
                let column = self.columns.get(path);
                let reading = column.map_or(Reading::AsWritten, |column| column.reading);
                if self.is_missing(datum, reading) {
                    return Ok(());
                }
                match column.filter(|column| !column.suffix.is_empty() && !datum.holds_object()) {
                    Some(column) => write_string(&format!("{name}{}", column.suffix), out),
                    None => write_string(name, out),
                }
                out.push(b':');
                self.write_datum(datum, reading, path, out).map(|()| out.push(b','))
            })?;
        }
        close(out, b'}');
        Ok(())
    }

    fn write_datum(&self, datum: &Datum, reading: Reading, path: &mut String, out: &mut Vec<u8>) -> Result<(), String> {
        match datum {
            Datum::Object(members) => self.write_object(members, path, out),
            Datum::List(items) => {
                out.push(b'[');
                for item in items {
                    let item = if self.is_missing(item, reading) { &Datum::Null } else { item };
                    self.write_datum(item, reading, path, out)?;
                    out.push(b',');
                }
                close(out, b']');
                Ok(())
            }
            _ => write_value(datum, reading, out).map_err(|cause| format!("`{path}`: {cause}")),
        }
    }

    fn is_missing(&self, datum: &Datum, reading: Reading) -> bool {
        match reading {
            Reading::Words { na_is_code } => self.missing.among_words(datum, na_is_code),
            Reading::AsWritten => self.missing.among_words(datum, false),
            _ => datum.text().map(str::trim).is_some_and(|it| self.missing.among_values(it) || number::is_infinite(it)),
        }
    }
}

/// A value that does not fit is sent as it is: the mapping decides whether that rejects the row.
fn write_value(datum: &Datum, reading: Reading, out: &mut Vec<u8>) -> Result<(), String> {
    let Some(text) = datum.text() else {
        out.extend_from_slice(b"null");
        return Ok(());
    };
    let trimmed = text.trim();
    let is_string = matches!(datum, Datum::Text(_) | Datum::Cell(_));
    match reading {
        Reading::Whole(decimal) | Reading::Number(decimal)
            if let Some(json) = match datum {
                Datum::Number(json) => Some(json.as_ref().into()),
                _ => number::parse(trimmed, decimal).map(|number| number.json),
            } =>
        {
            // The server would cut the fraction off without a word.
            if matches!(reading, Reading::Whole(_)) && has_fraction(&json) {
                return Err(format!("`{}` is not a whole number", excerpt(text)));
            }
            out.extend_from_slice(json.as_bytes());
        }
        Reading::Boolean if let Some(value) = spelling::loose_boolean(trimmed) => {
            out.extend_from_slice(if value { b"true" } else { b"false" });
        }
        Reading::Date(order)
            if let Some(written) = Written::parse(trimmed).or_else(|| Written::parse_compact(trimmed))
                && let Some(moment) = written.read(order) =>
        {
            write!(out, "\"{moment}\"").map_err(|error| error.to_string())?;
        }
        Reading::Count(count, decimal)
            if let Some(moment) = number::parse(trimmed, decimal).and_then(|number| count.read(&number.json)) =>
        {
            write_string(&moment, out);
        }
        _ if is_string || matches!(reading, Reading::Words { .. }) => write_string(text, out),
        _ => out.extend_from_slice(text.as_bytes()),
    }
    Ok(())
}

fn has_fraction(json: &str) -> bool {
    Kind::of(json) == Kind::Fractional && json.parse::<f64>().is_ok_and(|value| value.fract() != 0.0)
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing a string to memory cannot fail");
}

/// Puts a bracket in place of the last comma.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
