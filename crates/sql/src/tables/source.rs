//! The leaf of a plan whose batches come from us.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use shardfold_coordinator::Reservation;

use crate::error::Fallible;

pub const BATCH_ROWS: usize = 8192;

pub type Batches = BoxStream<'static, Fallible<RecordBatch>>;

type Open = dyn Fn(usize, Arc<TaskContext>) -> Fallible<Batches> + Send + Sync;

pub struct SourceExec {
    /// Its line in `EXPLAIN`.
    description: String,
    properties: Arc<PlanProperties>,
    open: Box<Open>,
}

impl SourceExec {
    /// `open` gives the batches of a partition.
    pub fn plan(
        description: String,
        schema: SchemaRef,
        partitions: usize,
        open: impl Fn(usize, Arc<TaskContext>) -> Fallible<Batches> + Send + Sync + 'static,
    ) -> Arc<dyn ExecutionPlan> {
        let (equivalences, partitioning) =
            (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
        let properties =
            PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Arc::new(Self { description, properties: properties.into(), open: Box::new(open) })
    }
}

impl ExecutionPlan for SourceExec {
    fn name(&self) -> &str {
        "SourceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Fallible<TreeNodeRecursion>,
    ) -> Fallible<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Fallible<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, task: Arc<TaskContext>) -> Fallible<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), (self.open)(partition, task)?)))
    }
}

impl DisplayAs for SourceExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}

impl fmt::Debug for SourceExec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}

/// Holds on to `memory`, which pays for `batch`, until the end.
pub fn in_slices(batch: RecordBatch, memory: Arc<Reservation>) -> Batches {
    let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
    let slice = move |start: usize| {
        let _held = &memory;
        Ok(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))
    };
    stream::iter(starts.map(slice)).boxed()
}
