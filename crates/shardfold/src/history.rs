//! Lets SQL read persisted aggregations.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use shardfold_cluster::{Right, Rights};
use shardfold_model::Result;
use shardfold_persisted::{Name, Persisted};
use shardfold_sql::{History, HistoryRows};
use shardfold_wire::run_blocking;

pub struct PersistedHistory(pub Arc<Persisted>);

#[async_trait]
impl History for PersistedHistory {
    async fn read(&self, view: String, tag: String, body: Value, rights: Rights) -> Result<HistoryRows> {
        let name = Name::new(view, tag)?;
        rights.check(Right::Read, &name.index())?;
        let (series, aggs) = (self.0.read(&name, &body).await?, self.0.aggs(&name)?);
        Ok(HistoryRows { columns: run_blocking(move || series.columns()).await?, aggs })
    }
}
