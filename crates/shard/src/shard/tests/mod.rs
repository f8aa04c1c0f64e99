mod damage;
mod history;
mod writes;

use std::fs;
use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};
use shardfold_model::Result;
use shardfold_model::index::IndexDefinition;
use shardfold_model::mapping::Mapping;
use shardfold_wire::{Action, Operation, Precondition, Written};
use tempfile::TempDir;

use super::Shard;
use crate::write::Batch;

/// A shard in a temporary folder.
struct TestShard {
    shard: Shard,
    folder: TempDir,
}

pub(crate) fn definition(version: u64, mapping: Value) -> Arc<IndexDefinition> {
    Arc::new(IndexDefinition {
        name: "test".into(),
        uuid: "u1".into(),
        version,
        shards: 1,
        mapping: Arc::new(Mapping::parse(&mapping).unwrap()),
        time_field: mapping["properties"].get("at").map(|_| "at".into()),
        refresh_interval_millis: None,
        is_deleting: false,
    })
}

/// An index that stores any document and maps none of it.
pub(crate) fn unmapped() -> Arc<IndexDefinition> {
    definition(1, json!({"dynamic": false}))
}

pub(crate) fn index(id: &str, source: Value) -> Operation {
    Operation { action: Action::Index(source.to_string().into()), ..delete(id) }
}

pub(crate) fn delete(id: &str) -> Operation {
    Operation { id: id.into(), routing: None, arrival: 0, action: Action::Delete, precondition: Precondition::None }
}

impl TestShard {
    fn new(definition: Arc<IndexDefinition>) -> Self {
        let folder = TempDir::new().unwrap();
        Self { shard: Shard::create(folder.path().into(), definition).unwrap(), folder }
    }

    fn write(&self, operations: &[Operation]) -> Vec<Result<Written>> {
        self.commit(1, vec![Batch::parse(self.definition(), operations)]).unwrap().remove(0)
    }

    fn source(&self, id: &str) -> Option<Value> {
        self.get(id).unwrap().map(|document| serde_json::from_str(&document.source).unwrap())
    }

    /// The files that killing the process now would leave.
    fn copy_files(&self) -> TempDir {
        let copy = TempDir::new().unwrap();
        for file in fs::read_dir(self.folder.path()).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        copy
    }

    fn recover(&self, folder: TempDir) -> Result<Self> {
        Ok(Self { shard: Shard::open(folder.path().into(), self.definition())?, folder })
    }

    fn crashed(&self) -> Self {
        self.recover(self.copy_files()).unwrap()
    }
}

impl Deref for TestShard {
    type Target = Shard;

    fn deref(&self) -> &Shard {
        &self.shard
    }
}
