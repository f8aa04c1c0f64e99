//! A table whose rows were read before the query was planned.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_plan::ExecutionPlan;
use shardfold_coordinator::Reservation;

use super::{Rows, SourceExec, Temporary, in_slices};
use crate::error::Fallible;

#[derive(Debug)]
pub struct LoadedTable {
    name: String,
    batch: RecordBatch,
    memory: Arc<Reservation>,
}

impl LoadedTable {
    pub fn of(name: String, batch: RecordBatch, memory: Reservation) -> Temporary<Self> {
        Temporary(Self { name, batch, memory: memory.into() })
    }
}

#[async_trait]
impl Rows for LoadedTable {
    fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }

    async fn plan(&self, places: Arc<[usize]>, projected: SchemaRef) -> Fallible<Arc<dyn ExecutionPlan>> {
        let batch = self.batch.project(&places)?;
        let (description, memory) =
            (format!("Loaded: table={}, rows={}", self.name, batch.num_rows()), self.memory.clone());
        Ok(SourceExec::plan(description, projected, 1, move |_, _| Ok(in_slices(batch.clone(), memory.clone()))))
    }
}
