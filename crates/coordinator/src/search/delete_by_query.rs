//! Deletes what a query matches: a scroll, and for each hit a delete that holds only if the document is unchanged.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Map, Value, json};
use shardfold_cluster::IndicesOptions;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, Precondition};

use super::hit::Hit;
use super::rounds::Rounds;
use super::{Scope, Search};
use crate::{Change, Coordinator, Wait, WriteOptions, WriteRequest};

/// Every batch runs the query again, so large ones are much faster.
const DEFAULT_BATCH_SIZE: usize = 10_000;

#[derive(Debug, Clone)]
pub struct DeleteByQuery {
    pub scope: Scope,
    pub query: Value,
    pub sort: Option<Value>,
    pub batch_size: Option<usize>,
    pub max_docs: Option<u64>,
    /// Count documents that changed since the query ran, instead of stopping at them.
    pub proceed_on_conflicts: bool,
    pub refresh: bool,
    pub wait: Wait,
}

#[derive(Debug, Default)]
pub struct DeleteReport {
    pub total: u64,
    pub deleted: u64,
    pub batches: u64,
    pub version_conflicts: u64,
    /// What stopped the deletion. Documents deleted until then stay deleted.
    pub failures: Vec<DeleteFailure>,
}

#[derive(Debug)]
pub struct DeleteFailure {
    pub index: String,
    pub id: String,
    pub error: Error,
}

impl Coordinator {
    /// For the features' own upkeep. Returns how many documents it deleted, or the first failure.
    pub async fn delete_matching(
        self: &Arc<Self>,
        scope: Scope,
        query: Value,
        proceed_on_conflicts: bool,
    ) -> Result<u64> {
        let (sort, batch_size, max_docs, wait) = (None, None, None, Wait::default());
        let deletion =
            DeleteByQuery { scope, query, sort, batch_size, max_docs, proceed_on_conflicts, refresh: false, wait };
        let report = self.delete_by_query(deletion).await?;
        report.failures.into_iter().next().map_or(Ok(report.deleted), |failure| Err(failure.error))
    }

    /// Deletes the documents from before a time, in the indices whose own names fit and that take writes. One that
    /// fails does not hold up the others.
    pub async fn delete_before(self: &Arc<Self>, indices: &str, time_field: &str, millis: i64) -> Result<()> {
        let options = IndicesOptions { ignore_unavailable: true, follow_aliases: false, ..IndicesOptions::default() };
        let is_old = json!({"range": {time_field: {"lt": millis, "format": "epoch_millis"}}});
        let mut outcome = Ok(());
        for index in self.indices(indices, options.clone())?.iter().filter(|index| index.check_writable().is_ok()) {
            let scope = Scope { indices: index.name().into(), options: options.clone(), ..Scope::default() };
            outcome = outcome.and(self.delete_matching(scope, is_old.clone(), true).await.map(drop));
        }
        outcome
    }

    pub async fn delete_by_query(self: &Arc<Self>, deletion: DeleteByQuery) -> Result<DeleteReport> {
        let indices = self.indices(&deletion.scope.indices, deletion.scope.options.clone())?;
        let rights = deletion.scope.options.rights.clone();
        let window = indices.iter().map(|index| index.settings.max_result_window());
        let body = Map::from_iter([
            ("query".to_owned(), deletion.query),
            ("sort".to_owned(), deletion.sort.unwrap_or(json!("_doc"))),
            ("size".to_owned(), deletion.batch_size.unwrap_or(window.fold(DEFAULT_BATCH_SIZE, usize::min)).into()),
        ]);
        let mut pages = self.pages(Search { scope: deletion.scope, body, ..Search::default() }).await?;
        let max_docs = deletion.max_docs.unwrap_or(u64::MAX);
        let mut report = DeleteReport::default();
        let mut pending = Vec::new().into_iter();
        while report.failures.is_empty() && report.deleted < max_docs {
            if pending.len() == 0 {
                let (request, memory) = (Arc::clone(&pages.request), Arc::clone(&self.memory));
                let page = Rounds::new(&mut pages.session, request, memory, Instant::now()).gather().await?;
                report.total = page.reduction.total_hits().min(max_docs);
                if page.hits.is_empty() {
                    break;
                }
                pages.turn(page.reduction.last_hit()).await?;
                pending = page.hits.into_iter();
            }
            let wanted = usize::try_from(max_docs - report.deleted).unwrap_or(usize::MAX);
            let deletes = pending.by_ref().take(wanted).map(delete_if_unchanged).collect();
            report.batches += 1;
            for result in
                self.write(deletes, WriteOptions { wait: deletion.wait, ..WriteOptions::default() }, &rights).await?
            {
                let Err(error) = result.outcome else {
                    report.deleted += 1;
                    continue;
                };
                let is_conflict = error.kind == ErrorKind::VersionConflict;
                report.version_conflicts += u64::from(is_conflict);
                if !(is_conflict && deletion.proceed_on_conflicts) {
                    report.failures.push(DeleteFailure { index: result.index.to_string(), id: result.id, error });
                }
            }
        }
        if deletion.refresh {
            self.maintain(&indices, Maintenance::Refresh).await?;
        }
        Ok(report)
    }
}

fn delete_if_unchanged(Hit { index, document, .. }: Hit) -> WriteRequest {
    WriteRequest {
        index: index.name.as_str().into(),
        id: Some(document.id),
        routing: document.routing,
        require_alias: false,
        system: index.is_system(),
        precondition: Precondition::SeqNo { seq_no: document.seq_no, primary_term: document.primary_term },
        change: Change::Delete,
    }
}
