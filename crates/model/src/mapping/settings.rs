//! The index settings that bear on a mapping.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{FromJson, excerpt};
use crate::{Error, Result};

/// Keeps a definition well within the nesting that serde_json reads back.
pub(super) const MAX_DEPTH_LIMIT: usize = 40;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MappingSettings {
    /// Counts objects, multi-fields and aliases too.
    pub total_fields_limit: usize,
    /// Fields at the top level have depth 1.
    pub depth_limit: usize,
    /// For each document.
    pub nested_objects_limit: usize,
    /// The default of the field option of the same name.
    pub ignore_malformed: bool,
    /// The default of the field option of the same name.
    pub coerce: bool,
    /// Custom normalizers, each with whether it lowercases.
    pub normalizers: BTreeMap<String, bool>,
}

impl Default for MappingSettings {
    fn default() -> Self {
        Self {
            total_fields_limit: 1_000,
            depth_limit: 20,
            nested_objects_limit: 10_000,
            ignore_malformed: false,
            coerce: true,
            normalizers: BTreeMap::new(),
        }
    }
}

impl MappingSettings {
    /// Picks its own from an index's flat settings, and refuses all `index.analysis` but lowercase normalizers.
    pub fn parse<'a>(settings: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Result<Self> {
        let mut parsed = Self::default();
        for (key, value) in settings {
            match key {
                "index.mapping.total_fields.limit" => parsed.total_fields_limit = setting(key, value)?,
                "index.mapping.ignore_malformed" => parsed.ignore_malformed = setting(key, value)?,
                "index.mapping.depth.limit" => parsed.depth_limit = setting::<usize>(key, value)?.min(MAX_DEPTH_LIMIT),
                "index.mapping.nested_objects.limit" => parsed.nested_objects_limit = setting(key, value)?,
                "index.mapping.coerce" => parsed.coerce = setting(key, value)?,
                _ if key.starts_with("index.analysis.") => parsed.add_analysis(key, value)?,
                _ => {}
            }
        }
        Ok(parsed)
    }

    pub(crate) fn check_field_count(&self, count: usize) -> Result<()> {
        if count <= self.total_fields_limit {
            return Ok(());
        }
        Err(Error::illegal_argument(format!(
            "Limit of total fields [{}] has been exceeded; raise [index.mapping.total_fields.limit] or map fewer fields",
            self.total_fields_limit
        )))
    }

    /// Whether the normalizer lowercases, if there is one of that name.
    pub(super) fn lowercases(&self, normalizer: &str) -> Option<bool> {
        self.normalizers.get(normalizer).copied().or((normalizer == "lowercase").then_some(true))
    }

    fn add_analysis(&mut self, key: &str, value: &Value) -> Result<()> {
        let option = key.strip_prefix("index.analysis.normalizer.").and_then(|rest| rest.split_once('.'));
        let (name, lowercases) = match (option, Vec::<&str>::from_json(value).as_deref()) {
            (Some((name, "type")), Some(["custom"])) | (Some((name, "filter" | "char_filter")), Some([])) => {
                (name, false)
            }
            (Some((name, "type" | "filter")), Some(["lowercase"])) => (name, true),
            _ => {
                return Err(Error::illegal_argument(format!(
                    "the setting [{key}] with the value {} is not supported: the only custom analysis is a normalizer \
                     with the filter [lowercase]",
                    excerpt(value)
                )));
            }
        };
        *self.normalizers.entry(name.to_owned()).or_default() |= lowercases;
        Ok(())
    }
}

fn setting<'a, T: FromJson<'a>>(key: &str, value: &'a Value) -> Result<T> {
    T::from_json(value).ok_or_else(|| {
        Error::illegal_argument(format!("the setting [{key}] must be {}, not {}", T::expected(), excerpt(value)))
    })
}
