//! JSON that can be rearranged while its numbers keep their spelling, which `serde_json::Value` would round.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Error, Result, raw};

const MAX_DEPTH: usize = 256;

#[derive(Debug, Clone)]
pub enum Verbatim<'a> {
    Object(Vec<(Cow<'a, str>, Verbatim<'a>)>),
    Array(Vec<Verbatim<'a>>),
    Scalar(&'a RawValue),
}

impl<'a> Verbatim<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self> {
        Self::of(serde_json::from_slice(json)?, MAX_DEPTH)
    }

    fn of(json: &'a RawValue, depth_left: usize) -> Result<Self> {
        let too_deep = || Error::parsing(format!("the JSON is nested more than {MAX_DEPTH} levels deep"));
        let child = |json| Self::of(json, depth_left.checked_sub(1).ok_or_else(too_deep)?);
        Ok(match json.get().as_bytes().first() {
            Some(b'{') => {
                let members = raw::entries(json.get())?.into_iter().map(|(key, json)| Ok((key, child(json)?)));
                Self::Object(members.collect::<Result<_>>()?)
            }
            Some(b'[') => Self::Array(raw::items(json)?.into_iter().map(child).collect::<Result<_>>()?),
            _ => Self::Scalar(json),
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
