//! Sorting hits by a field of their nested objects.

use std::sync::Arc;

use serde_json::Value;
use shardfold_model::Result;
use shardfold_model::json::Object;
use shardfold_model::query::Query;

use crate::data::DocSet;
use crate::engine::Scope;

/// The `nested` option of a sort.
#[derive(Debug, Clone)]
pub struct NestedSort {
    path: String,
    filter: Query,
}

/// Finds the objects whose values stand for a hit.
pub struct NestedObjects {
    objects: Arc<[DocSet]>,
    /// Everything at the level of the hits, or `None` if the hits are themselves the objects.
    holders: Option<Arc<[DocSet]>>,
}

impl NestedSort {
    pub fn parse(json: &Value) -> Result<Self> {
        let mut options = Object::new("nested", json)?;
        let path = options.required("path")?;
        let filter = options.optional("filter")?.map_or(Ok(Query::MatchAll), Query::parse)?;
        options.finish()?;
        Ok(Self { path, filter })
    }

    /// `None` for an index that does not nest the path.
    pub fn bind(&self, scope: &Scope) -> Result<Option<NestedObjects>> {
        if !scope.shard.data.mapping().is_nested(&self.path) {
            return Ok(None);
        }
        let level = scope.nested_path.as_deref();
        let holders = (level != Some(&self.path)).then(|| scope.shard.filter(&Query::MatchAll, level)).transpose()?;
        Ok(Some(NestedObjects { objects: scope.shard.filter(&self.filter, Some(&self.path))?, holders }))
    }
}

impl NestedObjects {
    /// An object lies between its holder and the holder before that.
    pub fn of(&self, segment: usize, doc: u32) -> impl Iterator<Item = u32> {
        let candidates = match &self.holders {
            Some(holders) => holders[segment].last_before(doc).map_or(0, |last| last + 1)..doc,
            None => doc..doc + 1,
        };
        candidates.filter(move |&object| self.objects[segment].contains(object))
    }
}
