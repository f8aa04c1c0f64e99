//! JSON that can be rearranged while its numbers keep their spelling, which `serde_json::Value` would round.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Error, Result};

const MAX_DEPTH: usize = 256;

#[derive(Debug, Clone)]
pub enum Verbatim<'a> {
    Object(Vec<(String, Verbatim<'a>)>),
    Array(Vec<Verbatim<'a>>),
    Scalar(&'a RawValue),
}

impl<'a> Verbatim<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self> {
        Self::of(serde_json::from_slice(json)?, MAX_DEPTH)
    }

    fn of(raw: &'a RawValue, depth_left: usize) -> Result<Self> {
        let too_deep = || Error::parsing(format!("the JSON is nested more than {MAX_DEPTH} levels deep"));
        let child = |raw| Self::of(raw, depth_left.checked_sub(1).ok_or_else(too_deep)?);
        Ok(match raw.get().as_bytes().first() {
            Some(b'{') => {
                let Members(members) = serde_json::from_str(raw.get())?;
                Self::Object(members.into_iter().map(|(key, raw)| Ok((key, child(raw)?))).collect::<Result<_>>()?)
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(raw.get())?;
                Self::Array(items.into_iter().map(child).collect::<Result<_>>()?)
            }
            _ => Self::Scalar(raw),
        })
    }
}

/// Numbers are equal if they are spelled alike, and strings however they are escaped.
impl PartialEq for Verbatim<'_> {
    fn eq(&self, other: &Self) -> bool {
        let text = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).ok();
        match (self, other) {
            (Self::Object(a), Self::Object(b)) => a == b,
            (Self::Array(a), Self::Array(b)) => a == b,
            (Self::Scalar(a), Self::Scalar(b)) => a.get() == b.get() || text(a).is_some_and(|a| Some(a) == text(b)),
            _ => false,
        }
    }
}

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Scalar(raw) => raw.serialize(serializer),
        }
    }
}

/// An object's members in their order.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
