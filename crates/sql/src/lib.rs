//! SQL over indices, metrics and persisted aggregations, and the scheduled store of its results.
//!
//! DataFusion plans and runs a [`query`]. Our part is the [`tables`] that it reads, the [`pushdown`] of work to the
//! shards, and the time-series [`dialect`], which [`syntax`] makes into plain SQL. The [`store`] turns rows into the
//! commands of [`series`], and [`jobs`] do so on a schedule.

mod cells;
mod clock;
mod dialect;
mod documents;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod interrupt;
mod jobs;
mod memory;
mod metered;
mod output;
mod planning;
mod pushdown;
mod query;
mod runtime;
mod series;
mod session;
mod store;
mod syntax;
mod tables;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use shardfold_cluster::{Rights, Scheduler};
use shardfold_coordinator::Coordinator;
use shardfold_model::Result;

pub use jobs::JobStatus;
pub use output::Format;
pub use query::Query;
pub use series::{Description, Receipt, Subject};
pub use store::{Store, Stored};
pub use tables::{History, HistoryRows};

use output::Writer;
use runtime::{Backend, compute};
use session::Sessions;

pub struct Sql {
    backend: Backend,
    history: Arc<dyn History>,
    /// Made by the first query.
    sessions: OnceLock<Arc<Sessions>>,
}

/// The bytes of an answer. A short one is all in `start`.
pub struct Answer {
    pub start: Bytes,
    /// Computed as it is read. Dropping it stops the query.
    pub rest: Option<BoxStream<'static, Result<Bytes>>>,
}

impl Sql {
    pub fn start(coordinator: Arc<Coordinator>, history: Arc<dyn History>, scheduler: &Scheduler) -> Arc<Self> {
        let sql = Arc::new(Self { backend: Backend::new(coordinator), history, sessions: OnceLock::new() });
        scheduler.register("sql", Arc::new(jobs::Schedule(sql.clone())));
        scheduler.register("messages", Arc::new(jobs::MessageRetention(sql.backend.coordinator.clone())));
        scheduler.register("series", Arc::new(series::Retention(sql.backend.clone())));
        sql
    }

    /// Dropping the future stops the query, on the shards too.
    pub async fn answer(self: &Arc<Self>, query: Query, format: Format, rights: Rights) -> Result<Answer> {
        let this = self.clone();
        let begin = async move {
            let first_chunk = || async {
                let rows = this.rows(&query, rights.clone()).await.map_err(error::unwrap)?;
                Writer::start(rows, format, query.clock.clone())?.next_chunk().await
            };
            this.backend.coordinator.despite_deletions(first_chunk).await
        };
        let (start, writer) = compute(begin).await?;
        let next = async |writer: Option<Writer>| match writer {
            Some(writer) => compute(writer.next_chunk()).map_ok(Some).await,
            None => Ok(None),
        };
        Ok(Answer { start, rest: writer.map(|writer| stream::try_unfold(Some(writer), next).boxed()) })
    }
}
