//! Indices of documents that have a time and tags.
//!
//! Each name of a tag is a field while the index has room for it. Further tags are kept but not indexed by name, so no
//! sender can make another's documents fail.

use std::cmp::Reverse;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::{Map, Value, json};
use shardfold_cluster::{IndexSpec, Metadata};
use shardfold_coordinator::{Coordinator, Wait};
use shardfold_model::json::Object;
use shardfold_model::mapping::Mapping;
use shardfold_model::{ErrorKind, Result};

use crate::sample::timestamp;
use crate::{Tags, field};

const OTHER_TAGS: &str = "other_tags";
const MAX_FIELDS: usize = 10_000;
/// A name lives in the cluster's metadata.
const MAX_INDEXED_NAME_BYTES: usize = 255;
const BATCH_BYTES: usize = 2 << 20;
/// The keys and numbers of a document.
const FIXED_BYTES: usize = 160;

/// A document with a time and tags.
pub trait Record {
    fn millis(&self) -> i64;

    fn tags(&self) -> &Tags;

    /// About the size of the values in [`Self::write_fields`].
    fn field_bytes(&self) -> usize;

    fn write_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;

    /// About the size of the document.
    fn bytes(&self) -> usize {
        FIXED_BYTES + self.field_bytes() + 2 * self.tags().bytes()
    }
}

/// The tags that are indexed, or the others, as an object.
struct TagObject<'a> {
    tags: &'a Tags,
    unindexed: &'a HashSet<&'a str>,
    is_indexed: bool,
}

/// An index for records whose other fields have these `properties`.
pub fn tagged_index(mut properties: Value) -> Result<IndexSpec> {
    let keyword = json!({"type": "keyword"});
    properties[field::TIME] = json!({"type": "date"});
    properties[field::TAGS] = json!({"type": "object", "subobjects": false});
    properties[field::TAG_SET] = keyword.clone();
    properties[OTHER_TAGS] = json!({"type": "object", "enabled": false});
    let templates = json!([{"tags": {"path_match": "tags.*", "mapping": keyword}}]);
    let spec = json!({
        "settings": {"mapping.total_fields.limit": MAX_FIELDS, "time_field": field::TIME},
        "mappings": {"dynamic_templates": templates, "properties": properties},
    });
    IndexSpec::parse(&mut Object::new("index", &spec)?)
}

/// How many of the first records make one write. At least one, if there are any.
pub fn batch_len<'a, R: Record + 'a>(records: impl IntoIterator<Item = &'a R>) -> usize {
    let mut bytes = 0;
    let has_room = |record: &&R| {
        let before = bytes;
        bytes += record.bytes();
        before < BATCH_BYTES
    };
    records.into_iter().take_while(has_room).count()
}

/// The JSON of each record, once the index exists and has fields for their tags.
pub async fn render<R: Record>(
    coordinator: &Arc<Coordinator>,
    index: &str,
    spec: &IndexSpec,
    records: &[R],
) -> Result<Vec<Bytes>> {
    if !coordinator.metadata.snapshot().indices.contains_key(index) {
        match coordinator.create_index(index.to_owned(), spec.clone(), Wait::default()).await {
            Err(error) if error.kind != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    let mut uses = HashMap::<&str, usize>::default();
    records.iter().flat_map(|record| record.tags().iter()).for_each(|(name, _)| *uses.entry(name).or_default() += 1);
    let names: Vec<&str> =
        uses.into_iter().sorted_by_key(|&(name, uses)| (Reverse(uses), name)).map(|(name, _)| name).collect();
    let mapping = add_fields(coordinator, index, &names).await?;
    let unindexed: HashSet<&str> = names.into_iter().filter(|name| !has_field(&mapping, name)).collect();

    let mut json = Vec::with_capacity(records.iter().map(R::bytes).sum());
    let ends = records.iter().map(|record| write_document(record, &unindexed, &mut json).map(|()| json.len()));
    let ends: Vec<usize> = ends.collect::<Result<_>>()?;
    let json = Bytes::from(json);
    Ok([0].into_iter().chain(ends).tuple_windows().map(|(start, end)| json.slice(start..end)).collect())
}

/// Maps as many of the names as there is room for, the first ones first, in one change of the metadata.
async fn add_fields(coordinator: &Coordinator, index: &str, names: &[&str]) -> Result<Arc<Mapping>> {
    let mapping = coordinator.metadata.snapshot().index(index)?.definition.mapping.clone();
    if new_fields(&mapping, names).is_empty() {
        return Ok(mapping);
    }
    let grow = |metadata: &mut Metadata| {
        let index = metadata.index_mut(index)?;
        index.check_writable()?;
        let mapping = &index.definition.mapping;
        let addition = json!({"properties": {field::TAGS: {"properties": new_fields(mapping, names)}}});
        index.set_mapping(mapping.merged(&addition)?)?;
        Ok(index.definition.mapping.clone())
    };
    coordinator.metadata.update(grow).await
}

fn new_fields(mapping: &Mapping, names: &[&str]) -> Map<String, Value> {
    let is_fit = |name: &str| name.len() <= MAX_INDEXED_NAME_BYTES && !name.trim().is_empty() && !name.contains('\0');
    let new = names.iter().filter(|name| is_fit(name) && !has_field(mapping, name));
    new.take(mapping.free_fields()).map(|name| ((*name).to_owned(), json!({"type": "keyword"}))).collect()
}

fn has_field(mapping: &Mapping, name: &str) -> bool {
    mapping.field(&format!("{}.{name}", field::TAGS)).is_some()
}

fn write_document(record: &impl Record, unindexed: &HashSet<&str>, json: &mut Vec<u8>) -> Result<()> {
    let (tags, mut serializer) = (record.tags(), serde_json::Serializer::new(json));
    let mut map = serializer.serialize_map(None)?;
    map.serialize_entry(field::TIME, &format_args!("{}", timestamp(record.millis())?))?;
    record.write_fields(&mut map)?;
    map.serialize_entry(field::TAGS, &TagObject { tags, unindexed, is_indexed: true })?;
    if tags.iter().any(|(name, _)| unindexed.contains(name)) {
        map.serialize_entry(OTHER_TAGS, &TagObject { tags, unindexed, is_indexed: false })?;
    }
    map.serialize_entry(field::TAG_SET, &format_args!("{tags}"))?;
    Ok(map.end()?)
}

impl Serialize for TagObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for same_name in self.tags.0.chunk_by(|(one, _), (next, _)| one == next) {
            match same_name {
                [(name, _), ..] if self.unindexed.contains(name.as_str()) == self.is_indexed => {}
                [(name, value)] => map.serialize_entry(name, value)?,
                _ => map.serialize_entry(&same_name[0].0, &same_name.iter().map(|(_, value)| value).collect_vec())?,
            }
        }
        map.end()
    }
}
