//! The system index of all rules. Each has its progress there, its faults, its groups' histories and its deliveries.

use std::sync::Arc;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_cluster::{IndexSpec, Rights, Target};
use shardfold_coordinator::{Change, Coordinator, GetRequest, Scope, Search, WriteRequest};
use shardfold_model::json::Object;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, Precondition, RefreshPolicy};

use crate::shared::Shared;

pub const INDEX: &str = ".shardfold-rules";

pub struct Store {
    coordinator: Arc<Coordinator>,
    refreshes: Shared<(), Instant, ()>,
}

/// What a document of some kind holds.
pub trait Stored: Serialize + DeserializeOwned {
    const KIND: &str;

    /// Searches can sort by `time`, and choose by it and by `is_open`.
    fn time(&self) -> i64 {
        0
    }

    fn is_open(&self) -> bool {
        false
    }
}

/// `rule` is a uid, and `key` is unique among that rule's documents of this kind.
#[derive(Serialize, Deserialize)]
struct Document<T> {
    rule: String,
    kind: String,
    key: String,
    time: i64,
    is_open: bool,
    body: T,
}

impl Store {
    pub fn new(coordinator: Arc<Coordinator>) -> Self {
        Self { coordinator, refreshes: Shared::default() }
    }

    pub async fn ensure(&self) -> Result<()> {
        let keyword = json!({"type": "keyword"});
        let properties = json!({
            "rule": keyword, "kind": keyword, "key": keyword, "time": {"type": "long"}, "is_open": {"type": "boolean"},
            "body": {"type": "object", "enabled": false},
        });
        let spec =
            json!({"settings": {"number_of_shards": 1}, "mappings": {"dynamic": false, "properties": properties}});
        self.coordinator.ensure_system_index(INDEX, IndexSpec::parse(&mut Object::new("store", &spec)?)?).await
    }

    pub async fn get<T: Stored>(&self, rule: &str, key: &str) -> Result<Option<T>> {
        Ok(self.get_all(vec![(rule, key)]).await?.pop().and_then(|(body, _)| body))
    }

    /// The latest version of each, and the precondition of a write that should replace only that.
    pub async fn get_all<T: Stored>(&self, keys: Vec<(&str, &str)>) -> Result<Vec<(Option<T>, Precondition)>> {
        let request =
            |(rule, key)| GetRequest { index: INDEX.into(), id: id::<T>(rule, key), routing: None, system: true };
        let requests: Vec<_> = keys.into_iter().map(request).collect();
        let mut found = Vec::with_capacity(requests.len());
        for fetched in self.coordinator.get_many(&requests, &Rights::default()).await {
            found.push(match fetched?.document {
                Some(document) => {
                    let version = Precondition::SeqNo { seq_no: document.seq_no, primary_term: document.primary_term };
                    (Some(decode::<T>(&document.source)?.body), version)
                }
                None => (None, Precondition::Absent),
            });
        }
        Ok(found)
    }

    /// Gives the precondition for the next write of each. Some may have been written even if it fails.
    pub async fn write(&self, requests: Vec<WriteRequest>) -> Result<Vec<Precondition>> {
        let results = self.coordinator.write(requests, RefreshPolicy::None, &Rights::default()).await?;
        let written = results.into_iter().map(|result| Ok(result.outcome?.written));
        written
            .map(|it: Result<_>| it.map(|it| Precondition::SeqNo { seq_no: it.seq_no, primary_term: it.primary_term }))
            .collect()
    }

    /// Makes all earlier writes searchable.
    pub async fn refresh(&self) -> Result<()> {
        let refresh =
            async { self.coordinator.maintain(&[self.target()?.index], Maintenance::Refresh).await.map(drop) };
        self.refreshes.since((), Instant::now(), Instant::now, refresh).await
    }

    /// The keys and bodies of the first `size` of a rule's documents that match `query`, by ascending `order`.
    pub async fn list<T: Stored>(
        &self,
        rule: &str,
        query: Value,
        order: &str,
        size: usize,
    ) -> Result<Vec<(String, T)>> {
        let target = self.target()?;
        let body = json!({"query": matching::<T>(rule, query), "size": size, "sort": [order]});
        let request = SearchRequest::parse(
            body,
            std::slice::from_ref(&target.index.definition.mapping),
            SearchOptions::UNLIMITED,
        )?;
        let Some(mut shard) = self.coordinator.shard_readers(&target)?.pop() else { return Ok(Vec::new()) };
        let sources = shard.sources(request).await?;
        sources.iter().map(|source| decode(source).map(|document| (document.key, document.body))).collect()
    }

    /// How many documents match `query`, by the uid of their rule.
    pub async fn count_by_rule(&self, query: Value) -> Result<Map<String, Value>> {
        let rules = json!({"terms": {"field": "rule", "size": self.coordinator.search_options().max_buckets.max(1)}});
        let body = [("size", json!(0)), ("query", query), ("aggs", json!({"rules": rules}))];
        let body = body.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let answer =
            json!(self.coordinator.search(Search { scope: Scope::system(INDEX), body, ..Search::default() }).await?);
        let buckets = answer["aggregations"]["rules"]["buckets"].as_array().into_iter().flatten();
        Ok(buckets
            .filter_map(|bucket| Some((bucket["key"].as_str()?.to_owned(), bucket["doc_count"].clone())))
            .collect())
    }

    /// Spares documents that change meanwhile.
    pub async fn delete(&self, query: Value) -> Result<()> {
        self.coordinator.delete_matching(Scope::system(INDEX), query, true).await.map(drop)
    }

    fn target(&self) -> Result<Target> {
        Ok(Target { index: self.coordinator.metadata.snapshot().index(INDEX)?.clone(), filter: None, routing: None })
    }
}

pub fn put<T: Stored>(rule: &str, key: &str, body: &T, precondition: Precondition) -> Result<WriteRequest> {
    let (time, is_open) = (body.time(), body.is_open());
    let document =
        Document { rule: rule.to_owned(), kind: T::KIND.to_owned(), key: key.to_owned(), time, is_open, body };
    Ok(WriteRequest::system(
        INDEX,
        id::<T>(rule, key),
        precondition,
        Change::Index(serde_json::to_vec(&document)?.into()),
    ))
}

pub fn remove<T: Stored>(rule: &str, key: &str) -> WriteRequest {
    WriteRequest::system(INDEX, id::<T>(rule, key), Precondition::None, Change::Delete)
}

/// A query for those of a rule's documents of one kind that match `query`.
pub fn matching<T: Stored>(rule: &str, query: Value) -> Value {
    json!({"bool": {"filter": [{"term": {"rule": rule}}, {"term": {"kind": T::KIND}}, query]}})
}

fn id<T: Stored>(rule: &str, key: &str) -> String {
    format!("{rule}/{}/{key}", T::KIND)
}

fn decode<T: Stored>(source: &str) -> Result<Document<T>> {
    serde_json::from_str(source)
        .map_err(|error| Error::new(ErrorKind::Corrupt, format!("a rule's stored {} is unreadable: {error}", T::KIND)))
}
