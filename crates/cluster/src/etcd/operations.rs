//! The parts of an etcd transaction.

use bytes::Bytes;

use super::proto::condition::{Expected, Target};
use super::proto::operation::Kind;
use super::proto::{Condition, KeyValue, Operation, Put, Range, TxnRequest, TxnResponse};

impl TxnRequest {
    pub fn always(success: impl Into<Vec<Operation>>) -> Self {
        Self { success: success.into(), ..Self::default() }
    }
}

impl TxnResponse {
    /// What the operation at `place` read.
    pub fn found(&self, place: usize) -> &[KeyValue] {
        self.outcomes.get(place).and_then(|outcome| outcome.found.as_ref()).map_or(&[], |found| &found.pairs)
    }
}

impl Condition {
    pub fn absent(key: String) -> Self {
        Self { target: Target::Create.into(), key, expected: Some(Expected::CreateRevision(0)) }
    }

    pub fn holds(key: String, value: Bytes) -> Self {
        Self { target: Target::Value.into(), key, expected: Some(Expected::Value(value)) }
    }

    pub fn leased(key: String, lease: i64) -> Self {
        Self { target: Target::Lease.into(), key, expected: Some(Expected::Lease(lease)) }
    }
}

impl Operation {
    pub fn get(range: Range) -> Self {
        Self { kind: Some(Kind::Get(range)) }
    }

    pub fn put(key: String, value: Bytes) -> Self {
        Self::put_leased(key, value, 0)
    }

    pub fn put_leased(key: String, value: Bytes, lease: i64) -> Self {
        Self { kind: Some(Kind::Put(Put { key, value, lease })) }
    }

    pub fn delete(range: Range) -> Self {
        Self { kind: Some(Kind::Delete(range)) }
    }
}

impl Range {
    pub fn one(key: String) -> Self {
        Self { key, ..Self::default() }
    }

    pub fn between(key: String, end: String) -> Self {
        Self { key, end, limit: 0 }
    }

    /// The keys that start with `folder` and a slash, which `0` follows in ASCII.
    pub fn under(folder: &str) -> Self {
        Self::between(format!("{folder}/"), format!("{folder}0"))
    }
}
