//! A table whose rows were read before the query was planned.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use shardfold_coordinator::Reservation;

use super::{SourceExec, source};
use crate::error::Fallible;

#[derive(Debug)]
pub struct LoadedTable {
    name: String,
    batch: RecordBatch,
    memory: Arc<Reservation>,
}

impl LoadedTable {
    pub fn new(name: String, batch: RecordBatch, memory: Reservation) -> Self {
        Self { name, batch, memory: memory.into() }
    }
}

#[async_trait]
impl TableProvider for LoadedTable {
    fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Fallible<Arc<dyn ExecutionPlan>> {
        let batch = projection.map_or_else(|| Ok(self.batch.clone()), |places| self.batch.project(places))?;
        let (description, memory) =
            (format!("Loaded: table={}, rows={}", self.name, batch.num_rows()), self.memory.clone());
        Ok(SourceExec::plan(description, batch.schema(), 1, move |_, _| {
            Ok(source::in_slices(batch.clone(), memory.clone()))
        }))
    }
}
