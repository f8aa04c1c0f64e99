//! The events in a tantivy index of one segment in memory, under tantivy's aggregations.

use anyhow::Result;
use serde_json::Value;
use tantivy::aggregation::DistributedAggregationCollector;
use tantivy::aggregation::agg_req::Aggregations;
use tantivy::aggregation::intermediate_agg_result::IntermediateAggregationResults;
use tantivy::directory::RamDirectory;
use tantivy::query::AllQuery;
use tantivy::schema::{DateOptions, DateTimePrecision, FAST, Schema};
use tantivy::{DateTime, Index, Searcher, TantivyDocument};

const WRITER_BYTES: usize = 1 << 30;

pub struct TantivyShard(Searcher);

impl TantivyShard {
    pub fn new(events: impl Iterator<Item = String>) -> Result<Self> {
        let mut schema = Schema::builder();
        let time = schema.add_date_field("ts", DateOptions::from(FAST).set_precision(DateTimePrecision::Milliseconds));
        let keywords = ["service", "host", "region", "level", "path", "user"];
        let keywords = keywords.map(|name| (name, schema.add_text_field(name, FAST)));
        let numbers = ["status", "bytes"].map(|name| (name, schema.add_i64_field(name, FAST)));
        let latency = schema.add_f64_field("latency", FAST);
        let mut writer = Index::builder()
            .schema(schema.build())
            .single_segment_index_writer(RamDirectory::create(), WRITER_BYTES)?;
        for json in events {
            let (event, mut document) = (serde_json::from_str::<Value>(&json)?, TantivyDocument::new());
            document.add_date(time, DateTime::from_timestamp_millis(event["ts"].as_i64().unwrap()));
            keywords.iter().for_each(|&(name, field)| document.add_text(field, event[name].as_str().unwrap()));
            numbers.iter().for_each(|&(name, field)| document.add_i64(field, event[name].as_i64().unwrap()));
            document.add_f64(latency, event["latency"].as_f64().unwrap());
            writer.add_document(document)?;
        }
        Ok(Self(writer.finalize()?.reader()?.searcher()))
    }

    pub fn collect(&self, request: &Aggregations) -> Result<IntermediateAggregationResults> {
        Ok(self
            .0
            .search(&AllQuery, &DistributedAggregationCollector::from_aggs(request.clone(), Default::default()))?)
    }

    /// The partial state, encoded as shardfold encodes its own.
    pub fn answer(&self, request: &Aggregations) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&self.collect(request)?)?)
    }
}

/// Decodes and merges the answers, and writes the JSON.
pub fn reduce(request: &Aggregations, answers: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut merged = IntermediateAggregationResults::default();
    for answer in answers {
        merged.merge_fruits(postcard::from_bytes(answer)?)?;
    }
    Ok(serde_json::to_vec(&merged.into_final_result(request.clone(), Default::default())?)?)
}
