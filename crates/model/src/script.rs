//! A script as a request gives it, before it is compiled.

use serde_json::{Map, Value};

use crate::json::Object;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct ScriptSource {
    pub source: String,
    pub params: Map<String, Value>,
}

impl ScriptSource {
    pub fn parse(value: &Value) -> Result<Self> {
        if let Some(source) = value.as_str() {
            return Ok(Self { source: source.to_owned(), params: Map::new() });
        }
        let mut script = Object::new("script", value)?;
        script.choice("lang", &[("painless", ())])?;
        let source = script.optional("source")?.or(script.optional("inline")?);
        let params = script.optional::<&Map<_, _>>("params")?.cloned().unwrap_or_default();
        script.finish()?;
        Ok(Self { source: source.ok_or_else(|| Error::parsing("[script] requires [source]"))?, params })
    }
}
