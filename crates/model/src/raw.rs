//! Walks JSON without building a tree, so that strings are borrowed and numbers keep their spelling.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::Result;

pub(crate) enum Raw<'a> {
    Null,
    Scalar(Scalar<'a>),
    Array,
    Object,
}

#[derive(Debug, Clone)]
pub(crate) enum Scalar<'a> {
    String(Cow<'a, str>),
    /// As it was spelled.
    Number(Cow<'a, str>),
    Boolean(bool),
}

/// A string that is copied only if it has escapes.
pub(crate) struct Key<'a>(pub Cow<'a, str>);

impl<'a> Raw<'a> {
    #[inline]
    pub fn of(value: &'a RawValue) -> Result<Self> {
        let json = value.get();
        Ok(match json.as_bytes() {
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => {
                Self::Scalar(Scalar::String(Cow::Borrowed(&json[1..json.len() - 1])))
            }
            [b'"', ..] => Self::Scalar(Scalar::String(Cow::Owned(serde_json::from_str(json)?))),
            [b'n', ..] => Self::Null,
            [b't', ..] => Self::Scalar(Scalar::Boolean(true)),
            [b'f', ..] => Self::Scalar(Scalar::Boolean(false)),
            [b'[', ..] => Self::Array,
            [b'{', ..] => Self::Object,
            _ => Self::Scalar(Scalar::Number(Cow::Borrowed(json))),
        })
    }
}

impl<'a> Scalar<'a> {
    pub fn from_value(value: &'a serde_json::Value) -> Option<Self> {
        match value {
            serde_json::Value::String(text) => Some(Self::String(Cow::Borrowed(text))),
            serde_json::Value::Number(number) => Some(Self::Number(Cow::Owned(number.to_string()))),
            serde_json::Value::Bool(truth) => Some(Self::Boolean(*truth)),
            _ => None,
        }
    }

    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::String(text) | Self::Number(text) => text,
            Self::Boolean(truth) => Cow::Borrowed(if truth { "true" } else { "false" }),
        }
    }
}

pub(crate) fn items(array: &RawValue) -> Result<Vec<&RawValue>> {
    Ok(serde_json::from_str(array.get())?)
}

pub(crate) fn entries(object: &str) -> Result<Vec<(Cow<'_, str>, &RawValue)>> {
    let mut deserializer = serde_json::Deserializer::from_str(object);
    let entries = deserializer.deserialize_map(EntriesVisitor)?;
    deserializer.end()?;
    Ok(entries)
}

struct EntriesVisitor;

impl<'a> Visitor<'a> for EntriesVisitor {
    type Value = Vec<(Cow<'a, str>, &'a RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut entries = Vec::new();
        while let Some((Key(key), value)) = map.next_entry()? {
            entries.push((key, value));
        }
        Ok(entries)
    }
}

impl<'a> Deserialize<'a> for Key<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(KeyVisitor)
    }
}

struct KeyVisitor;

impl<'a> Visitor<'a> for KeyVisitor {
    type Value = Key<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'a str) -> Result<Key<'a>, E> {
        Ok(Key(Cow::Borrowed(key)))
    }

    fn visit_str<E>(self, key: &str) -> Result<Key<'a>, E> {
        Ok(Key(Cow::Owned(key.to_owned())))
    }
}
