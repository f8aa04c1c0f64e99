mod cache;
mod contexts;
mod matching;
mod random;

use std::sync::Arc;

use serde_json::Value;
use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_model::index::IndexDefinition;
use shardfold_wire::{Operation, ShardId, Visible};
use tempfile::TempDir;

use super::columns::ColumnCache;
use super::view::ShardView;
use crate::shard::Shard;
use crate::shard::tests::definition;
use crate::write::Batch;

const PLENTY: usize = 1 << 30;

/// A shard in a temporary folder, whose time field is `at`.
struct Fixture {
    shard: Shard,
    index: Arc<IndexDefinition>,
    _folder: TempDir,
}

impl Fixture {
    fn new(mapping: Value) -> Self {
        let (folder, index) = (TempDir::new().unwrap(), definition(1, mapping));
        Self { shard: Shard::create(folder.path().into(), index.clone()).unwrap(), index, _folder: folder }
    }

    fn add_segment(&self, operations: &[Operation]) {
        for outcome in self.shard.commit(1, vec![Batch::parse(self.index.clone(), operations)]).unwrap().remove(0) {
            outcome.unwrap();
        }
        self.shard.refresh().unwrap();
    }

    fn view(&self, cache: &Arc<ColumnCache>, request_memory: Arc<MemoryPool>, visible: Option<Value>) -> ShardView {
        let id = ShardId { index: self.index.clone(), number: 0 };
        let columns = cache.clone().for_search(&id, self.shard.snapshot(), Limits::new(request_memory, None));
        ShardView::new(
            id.index,
            columns,
            Arc::default(),
            visible.map(|json| Arc::new(Visible::parse(json).unwrap())),
            0,
            2,
        )
    }
}
