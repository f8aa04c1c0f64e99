//! Commands that write samples and describe entities and metrics, and the searches that find those again.

mod command;
mod description;
mod directory;
mod retention;
mod words;

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use shardfold_agg_core::search::{Body, Json, OutputBucket, Outputs};
use shardfold_cluster::{IndicesOptions, Right, Rights, Target};
use shardfold_coordinator::{Coordinator, offload};
use shardfold_model::date::now_millis;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_series::PATTERN;
use shardfold_wire::RefreshPolicy;

pub use command::{Commands, SeriesCommand};
pub use description::{Description, FieldSpec, NAME, Subject, TAGS, ValueKind};
pub use directory::{all_described, all_known};
pub use retention::Retention;

use crate::Sql;
use crate::runtime::Backend;

/// About how many times larger commands are once they are parsed and made into documents.
const GROWTH: usize = 24;

#[derive(Debug, Serialize)]
pub struct Receipt {
    commands: usize,
    /// Samples.
    stored: usize,
}

impl Sql {
    /// Writes nothing unless every command is valid.
    pub async fn run_commands(&self, text: bytes::Bytes, refresh: RefreshPolicy, rights: &Rights) -> Result<Receipt> {
        let mut memory = self.backend.coordinator.reservation();
        memory.add(text.len() * GROWTH)?;
        let parse = move |text: &[u8]| {
            Commands::parse(str::from_utf8(text).map_err(|_| Error::parsing("commands must be UTF-8"))?, now_millis())
        };
        let commands = offload(text.len(), move || parse(&text)).await?;
        let stored = write(&self.backend, &commands, refresh, rights).await?;
        Ok(Receipt { commands: commands.descriptions.len() + commands.series.len(), stored })
    }

    /// The descriptions of every entity or metric, in the order of their names.
    pub async fn descriptions(&self, subject: Subject, rights: &Rights) -> Result<Vec<Description>> {
        Ok(all_known(&self.backend, subject, rights).await?.0)
    }

    pub async fn description(&self, subject: Subject, name: &str, rights: &Rights) -> Result<Description> {
        rights.check(Right::Read, PATTERN)?;
        let found = find(&self.backend, subject, name, rights).await?;
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no such {} [{name}]", subject.name())))
    }
}

/// Returns the number of samples. Repeating it after an error is safe.
pub async fn write(backend: &Backend, commands: &Commands, refresh: RefreshPolicy, rights: &Rights) -> Result<usize> {
    let coordinator = &backend.coordinator;
    if !commands.descriptions.is_empty() {
        rights.check(Right::Write, PATTERN)?;
    }
    let mut memory = coordinator.reservation();
    memory.add(commands.series.iter().map(SeriesCommand::tag_bytes).sum())?;
    let samples: Vec<_> = commands.series.iter().flat_map(SeriesCommand::samples).collect();
    shardfold_series::overwrite(coordinator, &samples, refresh, rights).await?;
    directory::update(coordinator, &commands.descriptions).await?;
    retention::enforce(coordinator, &commands.descriptions).await?;
    Ok(samples.len())
}

/// An entity or metric that has a description or a sample, under `name` or else its lower case.
pub async fn find(backend: &Backend, subject: Subject, name: &str, rights: &Rights) -> Result<Option<Description>> {
    let targets: Arc<[Target]> = indices(&backend.coordinator, rights)?.into();
    for name in [name.to_owned(), name.to_lowercase()].into_iter().dedup() {
        if rights.allows(Right::Read, PATTERN)
            && let Some(found) = directory::described(backend, subject, &name).await?
        {
            return Ok(Some(found));
        }
        let search = json!({"query": {"term": {subject.name(): name}}, "track_total_hits": true});
        if backend.aggregate(targets.clone(), search).await?.1 > 0 {
            return Ok(Some(Description::new(subject, name)));
        }
    }
    Ok(None)
}

/// The indices of samples that the caller may read.
pub fn indices(coordinator: &Coordinator, rights: &Rights) -> Result<Vec<Target>> {
    let options = IndicesOptions { rights: rights.clone(), ..IndicesOptions::default() };
    let mut targets = coordinator.metadata.snapshot().resolve(PATTERN, &options)?;
    targets.retain(|target| target.index.definition.mapping.field(shardfold_series::field::TAG_SET).is_some());
    Ok(targets)
}

/// Every value of a keyword in the documents that match, in order.
pub async fn terms(backend: &Backend, targets: &[Target], query: &Value, field: &str) -> Result<Vec<String>> {
    let (rendered, _) =
        backend.aggregate(targets.into(), json!({"query": query, "aggs": every_term(field, json!({}))})).await?;
    Ok(term_buckets(rendered.aggregations()).map(|(term, _)| term.to_owned()).collect())
}

/// The `aggs` that give a bucket to each value of `field`.
pub fn every_term(field: &str, aggs: Value) -> Value {
    json!({"terms": {"terms": {"field": field, "size": i32::MAX, "order": {"_key": "asc"}}, "aggs": aggs}})
}

/// The answer to [`every_term`].
pub fn term_buckets(outputs: Option<&Outputs>) -> impl Iterator<Item = (&str, &OutputBucket)> {
    let buckets = match outputs.and_then(|outputs| outputs.0.first()).map(|output| &output.body) {
        Some(Body::Multi { buckets, .. }) => &buckets[..],
        _ => &[],
    };
    buckets.iter().filter_map(|bucket| match crate::pushdown::member(&bucket.members, "key") {
        Some(Json::Text(term)) => Some((term.as_str(), bucket)),
        _ => None,
    })
}
