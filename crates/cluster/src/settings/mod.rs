//! Settings, of an index or of the cluster, and the rules that say which exist.

mod cluster;
mod index;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardfold_model::date::parse_duration;
use shardfold_model::json::{FromJson, excerpt};
use shardfold_model::pattern::glob_matches;
use shardfold_model::{Error, Result};

pub use cluster::ClusterSettings;
pub use index::IndexSettings;

const MAX_KEY_PARTS: usize = 16;

/// Values by dotted key: a string, a list of strings or, in a change, null to reset the keys that fit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, Value>);

/// What a setting's value must be.
#[derive(Clone, Copy)]
enum Kind {
    Number(u32, u32),
    Flag,
    /// A length of time, or -1 for never.
    Time,
    /// Only these values keep answers as they are.
    OneOf(&'static [&'static str]),
    /// Counts such as `0-2` or `1-all`, or `false` for none.
    Span,
    /// A count, or `all`.
    Copies,
    Name,
    Any,
}

const COUNT: Kind = Kind::Number(0, i32::MAX as u32);
const POSITIVE: Kind = Kind::Number(1, i32::MAX as u32);

impl Settings {
    /// Reads nested objects, dotted keys or any mixture.
    pub fn parse(json: &Map<String, Value>) -> Result<Self> {
        let mut settings = Self::default();
        settings.flatten("", json)?;
        Ok(settings)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn filtered(&self, keep: impl Fn(&str, &Value) -> bool) -> Self {
        Self(self.0.iter().filter(|(key, value)| keep(key, value)).map(|(k, v)| (k.clone(), v.clone())).collect())
    }

    pub fn to_json(&self, flat: bool) -> Value {
        let mut root = Map::new();
        for (key, value) in &self.0 {
            match flat {
                true => drop(root.insert(key.clone(), value.clone())),
                false => insert_nested(&mut root, key, value),
            }
        }
        root.into()
    }

    pub(crate) fn apply(&mut self, change: &Self) {
        for (pattern, _) in change.0.iter().filter(|(_, value)| value.is_null()) {
            self.0.retain(|key, _| !glob_matches(pattern, key));
        }
        self.0.extend(change.filtered(|_, value| !value.is_null()).0);
    }

    fn set(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), value.to_string().into());
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    fn get<T: FromStr>(&self, key: &str) -> Option<T> {
        self.text(key)?.parse().ok()
    }

    fn list(&self, key: &str) -> Vec<&str> {
        self.0.get(key).and_then(Vec::from_json).unwrap_or_default()
    }

    fn flatten(&mut self, prefix: &str, json: &Map<String, Value>) -> Result<()> {
        for (name, value) in json {
            let key = format!("{prefix}{name}");
            if key.split('.').count() > MAX_KEY_PARTS {
                return Err(Error::illegal_argument(format!("unknown setting [{key}]")));
            }
            let flat = match value {
                Value::Object(inner) => {
                    self.flatten(&format!("{key}."), inner)?;
                    continue;
                }
                Value::Null => Some(Value::Null),
                Value::Array(_) => Vec::<String>::from_json(value).map(Value::from),
                _ => String::from_json(value).map(Value::from),
            };
            let refusal = || Error::illegal_argument(format!("the setting [{key}] cannot hold {}", excerpt(value)));
            self.0.insert(key.clone(), flat.ok_or_else(refusal)?);
        }
        Ok(())
    }

    /// Refuses every setting that fits no rule, or whose value breaks the first one that it fits.
    fn check(&self, rules: &[&[(&str, Kind)]]) -> Result<()> {
        for (key, value) in self.0.iter().filter(|(key, value)| !(value.is_null() && key.contains('*'))) {
            let Some((_, kind)) = rules.iter().copied().flatten().find(|(pattern, _)| glob_matches(pattern, key))
            else {
                return Err(Error::illegal_argument(format!(
                    "the setting [{key}] is unknown or not supported; remove it"
                )));
            };
            if let Some(expected) = kind.unmet_by(value.as_str().unwrap_or_default()).filter(|_| !value.is_null()) {
                let given = excerpt(value);
                return Err(Error::illegal_argument(format!("the setting [{key}] must be {expected}, not {given}")));
            }
        }
        Ok(())
    }
}

impl Kind {
    /// What the value should have been, if it is not.
    fn unmet_by(self, text: &str) -> Option<String> {
        match self {
            Self::Number(min, max) if !text.parse().is_ok_and(|number| (min..=max).contains(&number)) => {
                Some(format!("a whole number from {min} to {max}"))
            }
            Self::Flag => Self::OneOf(&["true", "false"]).unmet_by(text),
            Self::Time if !matches!(text, "-1" | "0") && parse_duration(text).is_err() => {
                Some("a length of time such as 30s".to_owned())
            }
            Self::Span if text != "false" && span(text).is_none() => Some("false or a span such as 0-all".to_owned()),
            Self::Copies if text != "all" && text.parse::<u32>().is_err() => Some("all or a count".to_owned()),
            Self::Name if text.is_empty() => Some("one name".to_owned()),
            Self::OneOf(choices) if !choices.contains(&text) => Some(choices.join(" or ")),
            _ => None,
        }
    }
}

/// A checked [`Kind::Time`], or `None` for a negative one, which means never.
fn duration(text: &str) -> Option<Duration> {
    parse_duration(text).ok()?.try_into().ok().map(Duration::from_millis)
}

/// Likewise, for a setting that zero turns off too.
fn millis(text: &str) -> Option<u64> {
    duration(text).map(|time| time.as_millis() as u64).filter(|millis| *millis > 0)
}

fn span(text: &str) -> Option<(u32, u32)> {
    let (min, max) = text.split_once('-')?;
    let (min, max) = (min.parse().ok()?, if max == "all" { u32::MAX } else { max.parse().ok()? });
    (min <= max).then_some((min, max))
}

/// Where a key is both a value and a prefix of others, those stay dotted.
fn insert_nested(object: &mut Map<String, Value>, key: &str, value: &Value) {
    if let Some((head, rest)) = key.split_once('.')
        && let Value::Object(inner) = object.entry(head).or_insert_with(|| Map::new().into())
    {
        return insert_nested(inner, rest, value);
    }
    object.insert(key.to_owned(), value.clone());
}
