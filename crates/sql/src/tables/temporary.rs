//! A table that is made for one query, and takes no conditions.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::error::Fallible;

#[derive(Debug)]
pub struct Temporary<T>(pub T);

#[async_trait]
pub trait Rows: Debug + Send + Sync + 'static {
    fn schema(&self) -> SchemaRef;

    /// Reads the columns at `places`, which have the schema `projected`.
    async fn plan(&self, places: Arc<[usize]>, projected: SchemaRef) -> Fallible<Arc<dyn ExecutionPlan>>;
}

#[async_trait]
impl<T: Rows> TableProvider for Temporary<T> {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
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
        let schema = self.0.schema();
        let places: Arc<[usize]> = projection.map_or_else(|| (0..schema.fields().len()).collect(), Arc::from);
        let projected = schema.project(&places)?.into();
        self.0.plan(places, projected).await
    }
}
