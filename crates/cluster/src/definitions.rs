//! The named definitions of features that this crate does not know, such as persisted aggregations and keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_model::{Error, ErrorKind, Result};

/// One kind of definition. Its JSON is a stored format.
pub trait Definition: Serialize + DeserializeOwned {
    const KIND: &str;
}

/// A name stands in a URL's path, where `_` starts an endpoint and clients resolve `.` and `..`.
pub fn check_definition_name(what: &str, name: &str) -> Result<()> {
    const MAX_BYTES: usize = 100;
    let is_plain = name.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "_-.".contains(symbol));
    if is_plain && !name.starts_with(['_', '.']) && (1..=MAX_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::illegal_argument(format!(
        "the {what} [{name}] must be 1 to {MAX_BYTES} of [A-Za-z0-9_.-], and must not start with '_' or '.'"
    )))
}

/// JSON by kind and then by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Definitions(pub BTreeMap<String, Arc<BTreeMap<String, Arc<Value>>>>);

impl Definitions {
    pub fn get<D: Definition>(&self, name: &str) -> Result<Option<D>> {
        self.0.get(D::KIND).and_then(|named| named.get(name)).map(|json| decode(name, json)).transpose()
    }

    /// In ascending order.
    pub fn names<D: Definition>(&self) -> impl Iterator<Item = &str> {
        self.0.get(D::KIND).into_iter().flat_map(|named| named.keys()).map(String::as_str)
    }

    /// In the order of their names.
    pub fn all<D: Definition>(&self) -> Result<Vec<D>> {
        self.0.get(D::KIND).into_iter().flat_map(|named| named.iter()).map(|(name, json)| decode(name, json)).collect()
    }

    pub fn put<D: Definition>(&mut self, name: &str, definition: &D) -> Result<()> {
        let json = Arc::new(serde_json::to_value(definition)?);
        Arc::make_mut(self.0.entry(D::KIND.to_owned()).or_default()).insert(name.to_owned(), json);
        Ok(())
    }

    /// Whether there was one.
    pub fn remove<D: Definition>(&mut self, name: &str) -> bool {
        self.0.get_mut(D::KIND).is_some_and(|named| Arc::make_mut(named).remove(name).is_some())
    }
}

fn decode<D: Definition>(name: &str, json: &Value) -> Result<D> {
    D::deserialize(json).map_err(|error| {
        Error::new(ErrorKind::Corrupt, format!("cannot read the stored {} definition [{name}]: {error}", D::KIND))
    })
}
