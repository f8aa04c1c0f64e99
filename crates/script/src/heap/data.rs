//! Values outside a machine: parameters, states on their way between nodes, and results.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::nesting;
use shardfold_model::value::java_double;

use super::Heap;
use super::inspect::deeper;
use crate::Result;
use crate::library::{UTC, zone_name, zone_named};
use crate::value::{Handle, Value};

/// A value that owns its parts. It keeps Java's types, on which later arithmetic depends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Data {
    #[default]
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Str(Box<str>),
    /// Epoch milliseconds, and the zone unless it is UTC.
    Date(i64, Option<Box<String>>),
    List(#[serde(deserialize_with = "nesting::bounded")] Box<[Self]>),
    Set(#[serde(deserialize_with = "nesting::bounded")] Box<[Self]>),
    Map(#[serde(deserialize_with = "nesting::bounded")] Box<[(Self, Self)]>),
}

impl Data {
    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Long(value) => (*value).into(),
            Self::Float(value) => Self::Double(value.to_string().parse().unwrap_or(f64::NAN)).to_json(),
            Self::Double(value) if value.is_finite() => (*value).into(),
            Self::Double(value) => java_double(*value).into(),
            Self::Str(text) => (**text).into(),
            Self::Date(millis, zone) => {
                let zone = zone.as_ref().and_then(|name| Zone::parse(name).ok()).unwrap_or_default();
                DateFormat::default().print(*millis, &zone).into()
            }
            Self::List(items) | Self::Set(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => {
                let name = |key: &Self| match key.to_json() {
                    Json::String(text) => text,
                    other => other.to_string(),
                };
                entries.iter().map(|(key, value)| (name(key), value.to_json())).collect()
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Str(text) => text.len(),
            Self::List(items) | Self::Set(items) => {
                size_of_val(&**items) + items.iter().map(Self::heap_bytes).sum::<usize>()
            }
            Self::Map(entries) => {
                size_of_val(&**entries)
                    + entries.iter().map(|(key, value)| key.heap_bytes() + value.heap_bytes()).sum::<usize>()
            }
            _ => 0,
        }
    }

    pub(crate) fn from_object(object: &Map<String, Json>) -> Self {
        Self::Map(object.iter().map(|(key, value)| (Self::Str(key.as_str().into()), Self::from_json(value))).collect())
    }

    fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => match number.as_i64() {
                Some(whole) => i32::try_from(whole).map_or(Self::Long(whole), Self::Int),
                None => number.as_f64().map_or(Self::Null, Self::Double),
            },
            Json::String(text) => Self::Str(text.as_str().into()),
            Json::Array(items) => Self::List(items.iter().map(Self::from_json).collect()),
            Json::Object(object) => Self::from_object(object),
        }
    }
}

impl Heap {
    pub fn import(&mut self, data: &Data) -> Result<Value> {
        Ok(match data {
            Data::Null => Value::Null,
            Data::Bool(value) => Value::Bool(*value),
            Data::Int(value) => Value::Int(*value),
            Data::Long(value) => Value::Long(*value),
            Data::Float(value) => Value::Float(*value),
            Data::Double(value) => Value::Double(*value),
            Data::Str(text) => match self.interned.get(&**text) {
                Some(&known) => Value::Str(known),
                None => self.new_str(text)?,
            },
            Data::Date(millis, None) => Value::Date(UTC, *millis),
            Data::Date(millis, Some(zone)) => Value::Date(zone_named(self, zone)?, *millis),
            Data::List(items) => {
                let items = items.iter().map(|item| self.import(item)).collect::<Result<_>>()?;
                self.new_list(items)?
            }
            Data::Set(items) => Value::Set(self.import_table(items.iter().map(|item| (item, &Data::Null)))?),
            Data::Map(entries) => Value::Map(self.import_table(entries.iter().map(|(key, value)| (key, value)))?),
        })
    }

    /// Charges for the copy, which is larger than the original where parts are shared. What has no form as
    /// [`Data`] becomes its string.
    pub fn export(&mut self, value: Value, depth: usize) -> Result<Data> {
        self.meter.allocate(size_of::<Data>())?;
        Ok(match value {
            Value::Null => Data::Null,
            Value::Bool(value) => Data::Bool(value),
            Value::Int(value) => Data::Int(value),
            Value::Long(value) => Data::Long(value),
            Value::Float(value) => Data::Float(value),
            Value::Double(value) => Data::Double(value),
            Value::Date(zone, millis) => {
                Data::Date(millis, (zone != UTC).then(|| Box::new(zone_name(self, zone).to_owned())))
            }
            Value::List(_) | Value::Set(_) => {
                let items = self.items(value)?.into_iter().map(|item| self.export(item, deeper(depth)?));
                let items = items.collect::<Result<_>>()?;
                if matches!(value, Value::Set(_)) { Data::Set(items) } else { Data::List(items) }
            }
            Value::Map(map) => {
                let (entries, depth) = (self.table(map).entries().to_vec(), deeper(depth)?);
                let entries =
                    entries.into_iter().map(|(key, value)| Ok((self.export(key, depth)?, self.export(value, depth)?)));
                Data::Map(entries.collect::<Result<_>>()?)
            }
            _ => {
                let text = self.print(value)?;
                self.meter.allocate(text.range().len())?;
                Data::Str(self.str(text).into())
            }
        })
    }

    /// Every interned string and every string inside `root`, which must be a tree.
    pub fn strings(&self, root: Value) -> Vec<String> {
        let mut strings: Vec<String> = self.interned.keys().cloned().collect();
        let mut pending = vec![root];
        while let Some(value) = pending.pop() {
            match value {
                Value::Str(text) => strings.push(self.str(text).to_owned()),
                Value::List(list) => pending.extend(self.list(list)),
                Value::Map(map) => {
                    pending.extend(self.table(map).entries().iter().flat_map(|&entry| <[Value; 2]>::from(entry)))
                }
                _ => {}
            }
        }
        strings
    }

    fn import_table<'a>(&mut self, entries: impl Iterator<Item = (&'a Data, &'a Data)>) -> Result<Handle> {
        let table = self.new_table()?;
        for (key, value) in entries {
            let (key, value) = (self.import(key)?, self.import(value)?);
            self.put(table, key, value)?;
        }
        Ok(table)
    }
}
