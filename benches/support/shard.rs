//! A shard of one segment, sorted by time, whose every query matches all documents.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use shardfold_agg_core::data::{
    Column, ColumnValues, Dictionary, DigestQuery, Digests, DocSet, FieldColumns, Scores, ShardData,
};
use shardfold_loadtest::Events;
use shardfold_model::Result;
use shardfold_model::mapping::{Field, Mapping};
use shardfold_model::query::Query;

pub struct MemoryShard {
    mapping: Mapping,
    sizes: [u32; 1],
    columns: HashMap<&'static str, FieldColumns>,
}

#[derive(Deserialize)]
struct Event {
    ts: i64,
    service: String,
    host: String,
    region: String,
    level: String,
    path: String,
    user: String,
    status: i64,
    bytes: i64,
    latency: f64,
}

impl MemoryShard {
    pub fn new(events: impl Iterator<Item = String>) -> Result<Arc<Self>> {
        let mut events = events.map(|json| serde_json::from_str(&json)).collect::<Result<Vec<Event>, _>>()?;
        events.sort_by_key(|event| event.ts);
        let keywords = |pick: fn(&Event) -> &str| keywords(&events.iter().map(pick).collect::<Vec<_>>());
        let numbers = |pick: fn(&Event) -> i64| numbers(events.iter().map(pick).collect());
        let columns = HashMap::from([
            ("ts", numbers(|event| event.ts)),
            ("service", keywords(|event| &event.service)),
            ("host", keywords(|event| &event.host)),
            ("region", keywords(|event| &event.region)),
            ("level", keywords(|event| &event.level)),
            ("path", keywords(|event| &event.path)),
            ("user", keywords(|event| &event.user)),
            ("status", numbers(|event| event.status)),
            ("bytes", numbers(|event| event.bytes)),
            ("latency", column(ColumnValues::floats(events.iter().map(|event| event.latency).collect()))),
        ]);
        Ok(Arc::new(Self { mapping: Mapping::parse(&Events::mapping())?, sizes: [events.len() as u32], columns }))
    }
}

impl ShardData for MemoryShard {
    fn index_name(&self) -> &str {
        "events"
    }

    fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    fn segment_sizes(&self) -> &[u32] {
        &self.sizes
    }

    fn matches(&self, _: &Query, _: Option<&str>) -> Result<Vec<DocSet>> {
        Ok(vec![DocSet::Range(0..self.sizes[0])])
    }

    fn scores(&self, _: &Query) -> Result<Scores> {
        Ok(Scores::Constant(1.0))
    }

    fn columns(&self, field: &Field, _: &[usize]) -> Result<FieldColumns> {
        let absent = || FieldColumns { segments: vec![None], ..FieldColumns::default() };
        Ok(self.columns.get(field.path.as_str()).cloned().unwrap_or_else(absent))
    }

    fn digests(&self, _: &DigestQuery) -> Result<Digests> {
        unreachable!("the benchmarks only search")
    }
}

fn keywords(words: &[&str]) -> FieldColumns {
    let (dictionary, sorted) = (Dictionary::default(), BTreeSet::from_iter(words));
    let ordinals: HashMap<_, _> = dictionary.intern(|add| sorted.iter().map(|&word| (word, add(word))).collect());
    FieldColumns { terms: dictionary.terms(), ..numbers(words.iter().map(|word| ordinals[word].into()).collect()) }
}

fn numbers(values: Vec<i64>) -> FieldColumns {
    let [min, max] = [values.iter().min(), values.iter().max()].map(|edge| edge.copied().unwrap_or_default());
    column(ColumnValues::ints(min, max, values.into_iter()))
}

fn column(values: ColumnValues) -> FieldColumns {
    FieldColumns { segments: vec![Some(Arc::new(Column::new(None, values)))], ..FieldColumns::default() }
}
