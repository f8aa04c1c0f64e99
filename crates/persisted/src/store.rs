//! The system index of one definition. It has a document for each cell of each source shard, and one for each source.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shardfold_agg_core::data::{Digest, within};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_cluster::{IndexSpec, Metadata, Rights, Target};
use shardfold_coordinator::{Change, Coordinator, Scope, Search, ShardReader, WriteRequest, offload};
use shardfold_model::json::Object;
use shardfold_model::mapping::Mapping;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, Precondition, RefreshPolicy};

use crate::cells::Ranges;

/// More than any store has, since a search for all records must give a size.
const MAX_SOURCES: usize = 1 << 30;
/// How much is loaded at once.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_STATES: usize = 4096;

/// What is known of a cell without loading its states. Its JSON is a term, which a `terms` aggregation lists.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Head {
    /// The uuid of the source index.
    #[serde(rename = "i")]
    pub index: String,
    #[serde(rename = "n")]
    pub shard: u32,
    #[serde(rename = "w")]
    pub width: i64,
    #[serde(rename = "t")]
    pub start: i64,
    /// The documents that its states, and those of all finer cells within it, were made from. `None` while they are
    /// not all stored.
    #[serde(rename = "d")]
    pub digest: Option<Digest>,
    /// The number of its layout.
    #[serde(rename = "r")]
    pub revision: usize,
    /// Zero if it has no states of its own, and so stands for the finer cells within it.
    #[serde(rename = "b")]
    pub bytes: usize,
    /// The document's [version](crate::version).
    #[serde(rename = "v")]
    pub version: u64,
}

/// By the uuid of the index and the shard's number, and then by start.
pub type Heads = BTreeMap<(String, u32), BTreeMap<i64, Head>>;

/// What outlives a source index besides its states.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub uuid: String,
    pub name: String,
    /// As in [`shardfold_cluster::IndexMetadata::source`].
    pub source: String,
    /// Of the fields that the aggregations use.
    pub mapping: Box<RawValue>,
    /// Whether it is a source only while an alias points to it.
    pub is_aliased: bool,
    pub frozen: Option<Frozen>,
    pub made_millis: i64,
    pub version: u64,
}

/// Says that a source's states are final.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Frozen {
    /// Of its cells.
    pub times: Range<i64>,
    /// A cell with an earlier version is the late work of a run that saw other documents.
    pub version: u64,
    pub docs: u64,
    pub is_purged: bool,
}

/// One view of a store.
pub struct StoreReader {
    /// `None` if the store is yet to be created.
    shard: Option<ShardReader>,
    mappings: Vec<Arc<Mapping>>,
}

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub coordinator: &'a Arc<Coordinator>,
    pub store: &'a str,
}

pub fn index_spec() -> Result<IndexSpec> {
    let (keyword, number) = (json!({"type": "keyword"}), json!({"type": "long"}));
    let start = json!({"type": "date", "format": "epoch_millis"});
    let properties = json!({"start": start, "width": number, "bytes": number, "index": keyword, "head": keyword});
    let spec = json!({"settings": {"number_of_shards": 1}, "mappings": {"dynamic": false, "properties": properties}});
    IndexSpec::parse(&mut Object::new("store", &spec)?)
}

impl Head {
    pub fn cell(&self) -> Range<i64> {
        self.start..self.start + self.width
    }

    pub fn has_states(&self) -> bool {
        self.bytes > 0
    }

    fn id(&self) -> String {
        format!("{}/{}/{}/{}", self.index, self.shard, self.width, self.start)
    }
}

impl StoreReader {
    pub fn new(coordinator: &Coordinator, metadata: &Metadata, store: &str) -> Result<Self> {
        let Some(index) = metadata.indices.get(store) else { return Ok(Self { shard: None, mappings: Vec::new() }) };
        let shard = coordinator.shard_readers(&Target { index: index.clone(), filter: None, routing: None })?.pop();
        Ok(Self { shard, mappings: vec![index.definition.mapping.clone()] })
    }

    /// Pins the view, and gives the record of the index `uuid`, or else those of all sources.
    pub async fn open(
        coordinator: &Coordinator,
        metadata: &Metadata,
        store: &str,
        uuid: Option<&str>,
    ) -> Result<(Self, Vec<Record>)> {
        #[derive(Deserialize)]
        struct Stored {
            record: Record,
        }
        let mut reader = Self::new(coordinator, metadata, store)?;
        let query = uuid.map_or_else(|| json!({"term": {"width": 0}}), |uuid| json!({"ids": {"values": [uuid]}}));
        let sources = reader.sources(query, MAX_SOURCES).await?;
        let records = sources.iter().map(|source| decode::<Stored>(source).map(|stored| stored.record));
        Ok((reader, records.collect::<Result<_>>()?))
    }

    /// Those of the `indices` whose cells of `width` start in `ranges`, and maybe more.
    pub async fn heads(&mut self, indices: &[&str], width: i64, ranges: &Ranges) -> Result<Heads> {
        let (mut heads, within) = (Heads::new(), within("start", &ranges.cover()));
        let Some(shard) = self.shard.as_mut().filter(|_| !ranges.is_empty()) else { return Ok(heads) };
        let body = json!({
            "size": 0,
            "query": {"bool": {"filter": [within, {"term": {"width": width}}, {"terms": {"index": indices}}]}},
            "aggs": {"heads": {"terms": {"field": "head", "size": u32::MAX, "order": {"_key": "asc"}}}},
        });
        let (reduction, _) =
            shard.search(SearchRequest::parse(body, &self.mappings, SearchOptions::UNLIMITED)?).await?;
        for term in reduction.terms() {
            let head: Head = decode(term)?;
            heads.entry((head.index.clone(), head.shard)).or_default().insert(head.start, head);
        }
        Ok(heads)
    }

    /// The cells of `heads` as they are stored, in any order, with their encoded states.
    pub async fn states(&mut self, heads: &[Head]) -> Result<Vec<(Head, Vec<u8>)>> {
        let ids: Vec<String> = heads.iter().map(Head::id).collect();
        let documents = self.sources(json!({"ids": {"values": ids}}), heads.len()).await?;
        if documents.len() != heads.len() {
            return Err(Error::new(ErrorKind::Corrupt, "a store lists states that it does not hold"));
        }
        let bytes = documents.iter().map(String::len).sum();
        offload(bytes, move || documents.iter().map(|document| states_in(document)).collect()).await
    }

    async fn sources(&mut self, query: Value, size: usize) -> Result<Vec<String>> {
        let Some(shard) = &mut self.shard else { return Ok(Vec::new()) };
        let body = json!({"query": query, "size": size, "sort": ["_doc"]});
        shard.sources(SearchRequest::parse(body, &self.mappings, SearchOptions::UNLIMITED)?).await
    }
}

/// Stretches of `heads` whose states can be loaded at once, with their size.
pub fn batches(mut heads: &[Head]) -> impl Iterator<Item = (&[Head], usize)> {
    std::iter::from_fn(move || {
        let (mut count, mut bytes) = (0, 0);
        while count < heads.len().min(BATCH_STATES) && bytes < BATCH_BYTES {
            bytes += heads[count].bytes;
            count += 1;
        }
        heads.split_off(..count).filter(|batch| !batch.is_empty()).map(|batch| (batch, bytes))
    })
}

fn states_in(document: &str) -> Result<(Head, Vec<u8>)> {
    #[derive(Deserialize)]
    struct Stored<'a> {
        head: String,
        states: &'a str,
    }
    let Stored { head, states } = decode(document)?;
    Ok((decode(&head)?, BASE64.decode(states).map_err(damaged)?))
}

impl Store<'_> {
    /// Stores each head with its encoded states. Fails with `VersionConflict`, having written the others, if some cell
    /// has a later version.
    pub async fn put_cells(self, cells: Vec<(Head, Vec<u8>)>) -> Result<()> {
        let request = |(head, states): (Head, Vec<u8>)| {
            let head = Head { bytes: states.len(), ..head };
            let (Head { start, width, bytes, index, .. }, term) = (&head, serde_json::to_string(&head)?);
            let document = json!({"start": start, "width": width, "bytes": bytes, "index": index, "head": term, "states": BASE64.encode(states)});
            Ok(self.request(head.id(), head.version, Change::Index(document.to_string().into())))
        };
        self.write(cells.into_iter().map(request).collect::<Result<_>>()?, RefreshPolicy::None).await
    }

    /// Also makes all that was stored before visible. A frozen record expires with its last cell.
    pub async fn put_record(self, record: &Record) -> Result<()> {
        let last = record.frozen.as_ref().map(|frozen| frozen.times.end - 1);
        let document = json!({"start": last, "width": 0, "index": record.uuid, "record": record});
        let request = self.request(record.uuid.clone(), record.version, Change::Index(document.to_string().into()));
        self.write(vec![request], RefreshPolicy::Immediate).await
    }

    /// Returns how many documents it deleted. One that was written or deleted meanwhile is a conflict.
    pub async fn delete(self, query: Value, proceed_on_conflicts: bool) -> Result<u64> {
        let deleted = self.coordinator.delete_matching(Scope::system(self.store), query, proceed_on_conflicts).await?;
        if deleted > 0 {
            self.refresh().await?;
        }
        Ok(deleted)
    }

    /// The size of all the states.
    pub async fn bytes(self) -> Result<u64> {
        let body = [("size", json!(0)), ("aggs", json!({"bytes": {"sum": {"field": "bytes"}}}))];
        let body = body.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let answer = self
            .coordinator
            .search(Search { scope: Scope::system(self.store), body, skip_persisted: true, ..Search::default() })
            .await?;
        Ok(json!(answer)["aggregations"]["bytes"]["value"].as_f64().unwrap_or_default() as u64)
    }

    pub async fn refresh(self) -> Result<()> {
        let store = self.coordinator.metadata.snapshot().index(self.store)?.clone();
        self.coordinator.maintain(&[store], Maintenance::Refresh).await.map(drop)
    }

    fn request(self, id: String, version: u64, change: Change) -> WriteRequest {
        let precondition = Precondition::ExternalVersion { version, allow_equal: true };
        WriteRequest::system(self.store, id, precondition, change)
    }

    async fn write(self, requests: Vec<WriteRequest>, refresh: RefreshPolicy) -> Result<()> {
        let results = self.coordinator.write(requests, refresh, &Rights::default()).await?;
        results.into_iter().try_for_each(|result| result.outcome.map(drop))
    }
}

pub fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Corrupt, format!("a document of a persisted aggregation is unreadable: {error}"))
}
