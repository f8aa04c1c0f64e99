//! Strings. They are held as UTF-8, but lengths and indexes count UTF-16 units, as Java's do.

use std::ops::Range;

use super::{Function, checked_place, functions};
use crate::heap::Heap;
use crate::value::Value;
use crate::{Error, Result};

pub(super) static FUNCTIONS: &[Function] = functions! {
    "length", 1..=1 => Int, |heap, given| Ok(Value::size(units(read(heap, given[0])?)));
    "charAt", 2..=2 => Char, |heap, given| {
        let text = read(heap, given[0])?;
        let place = checked_place(given[1].long()?, units(text))?;
        Ok(Value::Char(text.encode_utf16().nth(place).unwrap_or_default()))
    };
    "substring", 2..=3 => String, |heap, given| {
        let text = read(heap, given[0])?;
        let end = given.get(2).map_or(Ok(text.len()), |&end| byte_at(text, end.long()?))?;
        part(given[0], byte_at(&text[..end], given[1].long()?)?..end)
    };
    "trim", 1..=1 => String, |heap, given| {
        let text = read(heap, given[0])?.trim_end_matches(|c| c <= ' ');
        part(given[0], text.len() - text.trim_start_matches(|c| c <= ' ').len()..text.len())
    };
    "lastIndexOf", 2..=2 => Int, |heap, given| {
        let text = read(heap, given[0])?;
        Ok(found_at(text, text.rfind(read(heap, given[1])?)))
    };
    "startsWith", 2..=2 => Bool, |heap, given| Ok(Value::Bool(read(heap, given[0])?.starts_with(read(heap, given[1])?)));
    "endsWith", 2..=2 => Bool, |heap, given| Ok(Value::Bool(read(heap, given[0])?.ends_with(read(heap, given[1])?)));
    "equalsIgnoreCase", 2..=2 => Bool, |heap, given| {
        let text = read(heap, given[0])?.to_lowercase();
        Ok(Value::Bool(given[1] != Value::Null && text == read(heap, given[1])?.to_lowercase()))
    };
    "toLowerCase", 1..=2 => String, |heap, given| heap.new_str(&read(heap, given[0])?.to_lowercase());
    "toUpperCase", 1..=2 => String, |heap, given| heap.new_str(&read(heap, given[0])?.to_uppercase());
    "concat", 2..=2 => String, |heap, given| heap.concatenate(Value::Str(given[0].text()?), Value::Str(given[1].text()?));
    "replace", 3..=3 => String, |heap, given| {
        let pieces = pieces(heap, given[0], given[1])?;
        join(heap, Value::Str(given[2].text()?), pieces)
    };
    "splitOnToken", 2..=2 => List, |heap, given| {
        let pieces = if read(heap, given[1])?.is_empty() { vec![given[0]] } else { pieces(heap, given[0], given[1])? };
        heap.new_list(pieces)
    };
    "String.join", 2..=2 => String, |heap, given| join(heap, given[0], heap.items(given[1])?);
    "join", 2..=2 => String, |heap, given| join(heap, given[1], heap.items(given[0])?);
    "toString", 1..=1 => String, |heap, given| match given[0] {
        Value::Null => Err(Value::Null.is_not("a value")),
        value => heap.print(value).map(Value::Str),
    };
    "String.valueOf" | "Objects.toString" | "Boolean.toString" | "name", 1..=1 => String, |heap, given| {
        heap.print(given[0]).map(Value::Str)
    };
    "hashCode", 1..=1 => Int, |heap, given| {
        let units = read(heap, given[0])?.encode_utf16();
        Ok(Value::Int(units.fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))))
    };
    "compareTo", 2..=2 => Int, |heap, given| match given[0] {
        Value::Str(_) => {
            let (a, b) = (read(heap, given[0])?, read(heap, given[1])?);
            let mut differences = a.encode_utf16().zip(b.encode_utf16()).map(|(a, b)| i32::from(a) - i32::from(b));
            Ok(Value::Int(differences.find(|&difference| difference != 0).unwrap_or(units(a) as i32 - units(b) as i32)))
        }
        other => Ok(Value::Int(heap.compare(other, given[1])? as i32)),
    };
};

/// A string that the caller is about to go through.
#[inline]
pub(super) fn read(heap: &Heap, value: Value) -> Result<&str> {
    let text = heap.str(value.text()?);
    heap.meter.scan(text.len())?;
    Ok(text)
}

pub(super) fn index_of(heap: &Heap, given: &[Value]) -> Result<Value> {
    let text = read(heap, given[0])?;
    let from = given.get(2).map_or(Ok(0), |&from| byte_at(text, from.long()?.clamp(0, units(text) as i64)))?;
    Ok(found_at(text, text[from..].find(read(heap, given[1])?).map(|byte| from + byte)))
}

fn units(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

fn byte_at(text: &str, index: i64) -> Result<usize> {
    let index = checked_place(index, units(text) + 1)?;
    if text.is_ascii() {
        return Ok(index);
    }
    let (mut bytes, mut passed) = (0, 0);
    for character in text.chars() {
        if passed >= index {
            break;
        }
        bytes += character.len_utf8();
        passed += character.len_utf16();
    }
    if passed == index { Ok(bytes) } else { Err(Error::runtime(format!("index {index} is inside a surrogate pair"))) }
}

fn found_at(text: &str, byte: Option<usize>) -> Value {
    byte.map_or(Value::Int(-1), |byte| Value::size(units(&text[..byte])))
}

fn part(whole: Value, bytes: Range<usize>) -> Result<Value> {
    Ok(Value::Str(whole.text()?.slice(bytes)))
}

/// What lies between the occurrences of `token`.
fn pieces(heap: &mut Heap, whole: Value, token: Value) -> Result<Vec<Value>> {
    let count = read(heap, whole)?.matches(read(heap, token)?).count() + 1;
    heap.meter.spend(count)?;
    heap.meter.allocate(count * size_of::<Value>())?;
    let (text, token) = (read(heap, whole)?, read(heap, token)?);
    let mut start = 0;
    let ends = text.match_indices(token).map(|(end, _)| end).chain([text.len()]);
    ends.map(|end| part(whole, std::mem::replace(&mut start, end + token.len())..end)).collect()
}

fn join(heap: &mut Heap, separator: Value, items: Vec<Value>) -> Result<Value> {
    let mut joined = heap.new_str("")?;
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            joined = heap.concatenate(joined, separator)?;
        }
        joined = heap.concatenate(joined, item)?;
    }
    Ok(joined)
}
