//! The table of the groups that one search finds.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::TableScan;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use shardfold_agg_core::search::Outputs;

use super::flatten::flatten;
use super::search::{Attempt, Search};
use super::values::Siblings;
use crate::error::{Fallible, refusal, wrap};
use crate::tables::{Batches, Rows, SourceExec, Temporary, in_slices};

#[derive(Debug, Clone)]
pub struct Groups(pub Arc<Search>);

pub fn is_groups(scan: &TableScan) -> bool {
    source_as_provider(&scan.source).is_ok_and(|provider| provider.downcast_ref::<Temporary<Groups>>().is_some())
}

impl Groups {
    async fn run(self, places: Arc<[usize]>) -> Fallible<Batches> {
        let (batch, is_doubtful) = match self.ask(Attempt::Quick).await? {
            (_, true) => self.ask(Attempt::Thorough).await?,
            sure => sure,
        };
        if is_doubtful {
            return Err(refusal("a document has several values of the column of a CASE; give that CASE fewer WHENs"));
        }
        let batch = batch.project(&places)?;
        let memory = self.0.table.context.memory.borrow(batch.get_array_memory_size())?;
        Ok(in_slices(batch, memory.into()))
    }

    async fn ask(&self, attempt: Attempt) -> Fallible<(RecordBatch, bool)> {
        let (search, table) = (&*self.0, &self.0.table);
        let (rendered, documents) =
            table.context.backend.aggregate(table.targets.clone(), search.body(attempt)).await.map_err(wrap)?;
        flatten(search, attempt, documents, Siblings::of(rendered.aggregations().unwrap_or(&Outputs::default())))
    }
}

#[async_trait]
impl Rows for Groups {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    async fn plan(&self, places: Arc<[usize]>, projected: SchemaRef) -> Fallible<Arc<dyn ExecutionPlan>> {
        let (groups, search) = (self.clone(), &*self.0);
        let leaders = search.leaders.as_ref().map(|leaders| format!(" leaders={},", leaders.top.size));
        let top = search.top.as_ref().map(|top| format!(" top={},", top.size));
        let description = format!(
            "ShardAggregation: table={},{}{} pushed down={}",
            search.table.name,
            leaders.unwrap_or_default(),
            top.unwrap_or_default(),
            search.body(Attempt::Quick)
        );
        Ok(SourceExec::plan(description, projected, 1, move |_, _| {
            Ok(stream::once(groups.clone().run(places.clone())).try_flatten().boxed())
        }))
    }
}
