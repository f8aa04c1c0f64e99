//! Prints and compares values as Java does, down to a limited depth.

use std::cmp::Ordering;

use shardfold_model::geo::GeoPoint;
use shardfold_model::value::{java_double, java_float};

use super::Heap;
use crate::library::describe_time;
use crate::value::{Handle, Text, Value};
use crate::{Error, Result, number};

const MAX_DEPTH: usize = 64;

impl Heap {
    /// Java's `toString`.
    #[inline]
    pub fn print(&mut self, value: Value) -> Result<Text> {
        if let Value::Str(text) = value {
            return Ok(text);
        }
        let start = self.text.len() as u32;
        self.append_value(value, 0)?;
        self.text_since(start).text()
    }

    /// Java's `equals`, by which an `int` differs from a `long`.
    #[inline]
    pub fn equal(&self, left: Value, right: Value) -> Result<bool> {
        match (left, right) {
            (Value::Str(left), Value::Str(right)) => {
                self.meter.scan(left.range().len())?;
                Ok(self.text.as_bytes()[left.range()] == self.text.as_bytes()[right.range()])
            }
            _ => self.equal_within(left, right, 0),
        }
    }

    /// Java's `compareTo`. It is a total order among the values that it accepts.
    pub fn compare(&self, left: Value, right: Value) -> Result<Ordering> {
        Ok(match (left, right) {
            (Value::Double(a), Value::Double(b)) => compare_reals(a, b),
            (Value::Float(a), Value::Float(b)) => compare_reals(a.into(), b.into()),
            (Value::Int(a), Value::Int(b)) => a.cmp(&b),
            (Value::Char(a), Value::Char(b)) => a.cmp(&b),
            (Value::Bool(a), Value::Bool(b)) => a.cmp(&b),
            (Value::Str(a), Value::Str(b)) => self.str(a).cmp(self.str(b)),
            (Value::DayOfWeek(a), Value::DayOfWeek(b)) | (Value::Month(a), Value::Month(b)) => a.cmp(&b),
            (Value::Long(a), Value::Long(b))
            | (Value::Date(_, a), Value::Date(_, b))
            | (Value::Instant(a), Value::Instant(b))
            | (Value::Duration(a), Value::Duration(b))
            | (Value::LocalDateTime(a), Value::LocalDateTime(b))
            | (Value::LocalDate(a), Value::LocalDate(b)) => a.cmp(&b),
            _ => return Err(number::refusal(left, right)),
        })
    }

    fn equal_within(&self, left: Value, right: Value, depth: usize) -> Result<bool> {
        self.meter.spend(1)?;
        match (left, right) {
            (Value::Double(_), Value::Double(_)) | (Value::Float(_), Value::Float(_)) => {
                Ok(self.compare(left, right)?.is_eq())
            }
            _ if left == right => Ok(true),
            (Value::Str(_), Value::Str(_)) => self.equal(left, right),
            (Value::List(a), Value::List(b)) | (Value::Entry(a), Value::Entry(b))
                if self.list(a).len() == self.list(b).len() =>
            {
                for (&a, &b) in self.list(a).iter().zip(self.list(b)) {
                    if !self.equal_within(a, b, deeper(depth)?)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            (Value::Map(a), Value::Map(b)) | (Value::Set(a), Value::Set(b))
                if self.len(left)? == self.len(right)? =>
            {
                for &(key, value) in self.table(a).entries() {
                    match self.value_of(b, key, deeper(depth)?)? {
                        Some(other) if self.equal_within(value, other, depth + 1)? => {}
                        _ => return Ok(false),
                    }
                }
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// A look-up that keeps count of the depth, which keys that are collections add to.
    fn value_of(&self, table: Handle, key: Value, depth: usize) -> Result<Option<Value>> {
        if !matches!(key, Value::List(_) | Value::Map(_) | Value::Set(_) | Value::Entry(_)) {
            return self.get(table, key);
        }
        for &(other, value) in self.table(table).entries() {
            if self.equal_within(key, other, depth)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub(super) fn append_value(&mut self, value: Value, depth: usize) -> Result<()> {
        match value {
            Value::Str(text) => {
                self.charge_text(text.range().len())?;
                self.text.extend_from_within(text.range());
                Ok(())
            }
            Value::Null => self.append("null"),
            Value::Bool(value) => self.append(if value { "true" } else { "false" }),
            Value::Char(unit) => self.append(&String::from_utf16_lossy(&[unit])),
            Value::Int(value) => self.append(itoa::Buffer::new().format(value)),
            Value::Long(value) => self.append(itoa::Buffer::new().format(value)),
            Value::Float(value) => self.append(&java_float(value)),
            Value::Double(value) => self.append(&java_double(value)),
            Value::Point(packed) => {
                let GeoPoint { lat, lon } = GeoPoint::unpack(packed);
                self.append(&format!("{}, {}", java_double(lat), java_double(lon)))
            }
            Value::Entry(entry) => self.append_entry((self.list(entry)[0], self.list(entry)[1]), deeper(depth)?),
            Value::List(_) | Value::Set(_) | Value::Map(_) => self.append_collection(value, deeper(depth)?),
            _ => self.append(&describe_time(self, value)?),
        }
    }

    fn append_collection(&mut self, collection: Value, depth: usize) -> Result<()> {
        let is_map = matches!(collection, Value::Map(_));
        self.append(if is_map { "{" } else { "[" })?;
        for place in 0..self.len(collection)? {
            self.meter.spend(1)?;
            self.append(if place > 0 { ", " } else { "" })?;
            match collection {
                Value::Map(map) => self.append_entry(self.table(map).entries()[place], depth)?,
                _ => self.append_value(self.item(collection, place)?.unwrap_or(Value::Null), depth)?,
            }
        }
        self.append(if is_map { "}" } else { "]" })
    }

    fn append_entry(&mut self, (key, value): (Value, Value), depth: usize) -> Result<()> {
        self.append_value(key, depth)?;
        self.append("=")?;
        self.append_value(value, depth)
    }
}

pub(super) fn deeper(depth: usize) -> Result<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(Error::runtime(format!("a collection contains itself, or is nested over {MAX_DEPTH} deep"))),
    }
}

/// Java has one NaN, above everything else.
fn compare_reals(a: f64, b: f64) -> Ordering {
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}
