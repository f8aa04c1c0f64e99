//! The tables that a query can read: indices, metrics, what is known of entities and metrics, and persisted reads.

mod catalog;
mod column;
mod descriptions;
mod index;
mod loaded;
mod metric;
mod persisted;
mod scan;
mod source;
mod temporary;

use std::sync::Arc;

use datafusion::catalog::TableProvider;

pub use catalog::Catalog;
pub use column::{Kind, TableColumn};
pub use index::IndexTable;
pub use metric::INTERPOLATION_COLUMN;
pub use persisted::{History, HistoryRows};
pub use source::{BATCH_ROWS, Batches, SourceExec, in_slices};
pub use temporary::{Rows, Temporary};

pub struct Table {
    pub provider: Arc<dyn TableProvider>,
    /// The columns that `*` leaves out.
    pub hidden: Vec<String>,
    /// The field that the column `datetime` stands for.
    pub time_field: Option<String>,
}

impl Table {
    pub fn new(provider: impl TableProvider) -> Self {
        Self { provider: Arc::new(provider), hidden: Vec::new(), time_field: None }
    }

    pub fn columns(&self) -> Vec<String> {
        self.provider.schema().fields().iter().map(|field| field.name().clone()).collect()
    }
}
