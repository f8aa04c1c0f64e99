//! `_field_caps`: what each field is, and can be used for, across indices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Map, Value};
use shardfold_cluster::{IndexMetadata, Target};
use shardfold_model::Result;
use shardfold_model::mapping::Mapping;
use shardfold_model::pattern::glob_matches;
use shardfold_wire::run_blocking;

use super::{Scope, Search};
use crate::Coordinator;

const MAX_FILTERS_IN_FLIGHT: usize = 16;

/// The fields that every index has, and whether each can be aggregated. Each is its own type.
const METADATA_FIELDS: &[(&str, bool)] = &[("_id", true), ("_index", true), ("_routing", false), ("_seq_no", true)];

#[derive(Debug, Clone)]
pub struct FieldCapsRequest {
    pub scope: Scope,
    pub fields: Vec<String>,
    pub include_unmapped: bool,
    /// Leaves out the indices in which no document matches this query.
    pub index_filter: Option<Value>,
}

#[derive(Debug, Serialize)]
pub struct FieldCaps {
    indices: Vec<String>,
    /// By field, then by type.
    fields: BTreeMap<String, BTreeMap<&'static str, TypeCaps>>,
}

/// The lists of indices are left out where all indices agree.
#[derive(Debug, Serialize)]
struct TypeCaps {
    r#type: &'static str,
    searchable: bool,
    aggregatable: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    indices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    non_searchable_indices: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    non_aggregatable_indices: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    meta: BTreeMap<String, BTreeSet<String>>,
}

/// One field in one index.
#[derive(Clone, Copy)]
struct Caps<'a> {
    type_name: &'static str,
    searchable: bool,
    aggregatable: bool,
    meta: Option<&'a Map<String, Value>>,
}

impl Coordinator {
    pub async fn field_caps(&self, request: FieldCapsRequest) -> Result<FieldCaps> {
        if let Some(index) = self.read_only_index(&request.scope.indices, &request.scope.options.rights).await? {
            let body = Map::from_iter(request.index_filter.map(|filter| ("query".to_owned(), filter)));
            let passes = body.is_empty()
                || self.count(Search { scope: request.scope, body, ..Search::default() }).await?.count > 0;
            return Ok(FieldCaps::new(passes.then_some(index).as_slice(), &request.fields, request.include_unmapped));
        }
        let check_all = || async {
            let checks =
                stream::iter(self.resolve(&request.scope)?).map(|target| self.passing(target, &request.index_filter));
            checks.buffered(MAX_FILTERS_IN_FLIGHT).try_collect().await
        };
        let passed: Vec<_> = self.despite_deletions(check_all).await?;
        let indices: Vec<_> = passed.into_iter().flatten().collect();
        run_blocking(move || Ok(FieldCaps::new(&indices, &request.fields, request.include_unmapped))).await
    }

    async fn passing(&self, target: Target, filter: &Option<Value>) -> Result<Option<Arc<IndexMetadata>>> {
        let Some(filter) = filter else { return Ok(Some(target.index)) };
        let search = Search { body: Map::from_iter([("query".to_owned(), filter.clone())]), ..Search::default() };
        let index = Arc::clone(&target.index);
        Ok((self.count_in(vec![target], search).await?.count > 0).then_some(index))
    }
}

impl FieldCaps {
    fn new(indices: &[Arc<IndexMetadata>], patterns: &[String], include_unmapped: bool) -> Self {
        let mut by_field: BTreeMap<&str, BTreeMap<&str, Caps>> = BTreeMap::new();
        for index in indices {
            for (name, caps) in describe(&index.definition.mapping, patterns) {
                by_field.entry(name).or_default().insert(index.name(), caps);
            }
        }
        let fields = by_field.into_iter().map(|(name, mut by_index)| {
            for index in indices.iter().filter(|_| include_unmapped) {
                by_index.entry(index.name()).or_insert(Caps::inert("unmapped"));
            }
            let mut by_type: BTreeMap<&'static str, Vec<(&str, Caps)>> = BTreeMap::new();
            by_index.into_iter().for_each(|member| by_type.entry(member.1.type_name).or_default().push(member));
            let is_mixed = by_type.len() > 1;
            let types = by_type.into_iter().map(|(name, members)| (name, TypeCaps::new(name, &members, is_mixed)));
            (name.to_owned(), types.collect())
        });
        Self { indices: indices.iter().map(|index| index.name().to_owned()).collect(), fields: fields.collect() }
    }
}

impl TypeCaps {
    fn new(type_name: &'static str, members: &[(&str, Caps)], is_mixed: bool) -> Self {
        let indices_where = |test: &dyn Fn(&Caps) -> bool| -> Vec<String> {
            members.iter().filter(|(_, caps)| test(caps)).map(|(index, _)| (*index).to_owned()).collect()
        };
        let exceptions = |can: fn(&Caps) -> bool| {
            let some_can = members.iter().any(|(_, caps)| can(caps));
            indices_where(&|caps| some_can && !can(caps))
        };
        let mut meta: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (key, value) in members.iter().filter_map(|(_, caps)| caps.meta).flatten() {
            meta.entry(key.clone()).or_default().extend(value.as_str().map(str::to_owned));
        }
        Self {
            r#type: type_name,
            searchable: members.iter().all(|(_, caps)| caps.searchable),
            aggregatable: members.iter().all(|(_, caps)| caps.aggregatable),
            indices: indices_where(&|_| is_mixed),
            non_searchable_indices: exceptions(|caps| caps.searchable),
            non_aggregatable_indices: exceptions(|caps| caps.aggregatable),
            meta,
        }
    }
}

impl Caps<'_> {
    fn inert(type_name: &'static str) -> Self {
        Self { type_name, searchable: false, aggregatable: false, meta: None }
    }
}

/// The fields that the patterns name, and the objects around them.
fn describe<'a>(mapping: &'a Mapping, patterns: &[String]) -> BTreeMap<&'a str, Caps<'a>> {
    let is_named = |name: &str| patterns.iter().any(|pattern| glob_matches(pattern, name));
    let mut found = BTreeMap::new();
    for (name, field) in mapping.matching("*").filter(|(name, _)| is_named(name)) {
        let (searchable, aggregatable) = (field.is_searchable(), field.is_aggregatable());
        found.insert(
            name,
            Caps { type_name: field.field_type.name(), searchable, aggregatable, meta: Some(&field.meta) },
        );
    }
    let around: BTreeSet<&str> =
        found.keys().flat_map(|name| name.match_indices('.').map(|(at, _)| &name[..at])).collect();
    for (path, is_nested) in mapping.objects().filter(|(path, _)| around.contains(path)) {
        found.insert(path, Caps::inert(if is_nested { "nested" } else { "object" }));
    }
    for &(name, aggregatable) in METADATA_FIELDS.iter().filter(|(name, _)| is_named(name)) {
        found.insert(name, Caps { type_name: name, searchable: true, aggregatable, meta: None });
    }
    found
}
