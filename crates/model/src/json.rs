//! Reads request JSON as leniently as OpenSearch does (numbers as strings, one item for a list),
//! and refuses every key that no parser asked for.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// A JSON object whose keys are consumed one by one; [`Object::finish`] refuses the rest.
pub struct Object<'a> {
    name: &'a str,
    entries: &'a Map<String, Value>,
    known: Vec<&'static str>,
}

impl<'a> Object<'a> {
    /// `name` is what errors call this object.
    pub fn new(name: &'a str, value: &'a Value) -> Result<Self> {
        let entries = value
            .as_object()
            .ok_or_else(|| Error::parsing(format!("[{name}] must be an object, but is {}", excerpt(value))))?;
        Ok(Self { name, entries, known: Vec::new() })
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The value of `key`, where null counts as absent.
    pub fn optional<T: FromJson<'a>>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let Some(value) = self.entries.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let refusal =
            || Error::parsing(format!("[{}] needs [{key}] to be {}, not {}", self.name, T::expected(), excerpt(value)));
        T::from_json(value).map(Some).ok_or_else(refusal)
    }

    pub fn required<T: FromJson<'a>>(&mut self, key: &'static str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| Error::parsing(format!("[{}] requires [{key}]", self.name)))
    }

    pub fn or<T: FromJson<'a>>(&mut self, key: &'static str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    /// The meaning of whichever of `choices` the key names, in any letter case.
    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.optional::<&str>(key)? else { return Ok(None) };
        choose(given, choices)
            .map(Some)
            .map_err(|error| Error::new(error.kind, format!("[{}] has a bad [{key}]: {error}", self.name)))
    }

    /// Accepts keys that cannot change an answer.
    pub fn ignore(&mut self, keys: &[&'static str]) {
        self.known.extend(keys);
    }

    pub fn finish(mut self) -> Result<()> {
        let Some(unknown) = self.entries.keys().find(|key| !self.known.contains(&key.as_str())) else { return Ok(()) };
        self.known.sort_unstable();
        self.known.dedup();
        let options = match self.known.is_empty() {
            true => "it takes no options".to_owned(),
            false => format!("its options are [{}]", self.known.join(", ")),
        };
        Err(Error::parsing(format!("[{}] does not support [{unknown}]; {options}", self.name)))
    }
}

pub fn choose<T: Copy>(given: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(given)).map(|(_, meaning)| *meaning).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        Error::illegal_argument(format!("[{given}] is not one of [{}]", names.join(", ")))
    })
}

/// The key and value of an object such as `{"term": {…}}`.
pub fn single_entry<'a>(name: &str, value: &'a Value) -> Result<(&'a str, &'a Value)> {
    match value.as_object().filter(|entries| entries.len() == 1).and_then(|entries| entries.iter().next()) {
        Some((key, inner)) => Ok((key, inner)),
        None => Err(Error::parsing(format!("[{name}] must be an object with one key, but is {}", excerpt(value)))),
    }
}

/// Unlike [`serde_json::to_value`], takes whole numbers of over 64 bits, such as large sums. They become doubles.
pub fn to_value(value: &impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(value).or_else(|_| serde_json::from_slice(&serde_json::to_vec(value)?))?)
}

/// The start of a value, for error messages.
pub fn excerpt(value: &Value) -> String {
    const MAX_BYTES: usize = 80;
    let text = value.to_string();
    if text.len() <= MAX_BYTES { text } else { format!("{}…", &text[..text.floor_char_boundary(MAX_BYTES)]) }
}

pub trait FromJson<'a>: Sized {
    fn expected() -> String;
    fn from_json(value: &'a Value) -> Option<Self>;
}

macro_rules! from_json {
    ($($type:ty, $expected:literal, |$value:ident| $read:expr;)*) => {$(
        impl<'a> FromJson<'a> for $type {
            fn expected() -> String {
                $expected.to_owned()
            }

            fn from_json($value: &'a Value) -> Option<Self> {
                $read
            }
        }
    )*};
}

from_json! {
    &'a Value, "a value", |value| Some(value);
    &'a Map<String, Value>, "an object", |value| value.as_object();
    &'a str, "a string", |value| value.as_str();
    String, "a string", |value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    bool, "true or false", |value| value.as_bool().or_else(|| value.as_str()?.parse().ok());
    f64, "a number", |value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    i64, "a whole number", |value| value.as_i64().or_else(|| value.as_str()?.trim().parse().ok()).or_else(|| {
        f64::from_json(value).filter(|number| number.fract() == 0.0).map(|number| number as i64)
    });
    u64, "a whole number that is not negative", |value| i64::from_json(value)?.try_into().ok();
    usize, "a whole number that is not negative", |value| i64::from_json(value)?.try_into().ok();
    u32, "a whole number from 0 to 4294967295", |value| i64::from_json(value)?.try_into().ok();
}

impl<'a, T: FromJson<'a>> FromJson<'a> for Vec<T> {
    fn expected() -> String {
        format!("{}, or a list of them", T::expected())
    }

    fn from_json(value: &'a Value) -> Option<Self> {
        match value {
            Value::Array(items) => items.iter().map(T::from_json).collect(),
            single => Some(vec![T::from_json(single)?]),
        }
    }
}
