//! Our types as protobuf messages, and back.

use shardfold_model::{Error, Result};

use super::proto::{self, Empty, maintain_request::Task, operation, write_request, write_response::item, written};
use crate::{Action, ContextId, Maintenance, Operation, Outcome, Precondition, RefreshPolicy, StoredDocument, Written};

pub fn required<T>(part: Option<T>, name: &str) -> Result<T> {
    part.ok_or_else(|| Error::internal(format!("a message from another node lacks a valid [{name}]")))
}

/// Both conversions between two enums whose variants carry nothing.
macro_rules! same_variants {
    ($ours:ty, $theirs:ty, [$($variant:ident),*]) => {
        impl From<$ours> for $theirs {
            fn from(value: $ours) -> Self {
                match value {
                    $(<$ours>::$variant => Self::$variant,)*
                }
            }
        }

        impl From<$theirs> for $ours {
            fn from(value: $theirs) -> Self {
                match value {
                    $(<$theirs>::$variant => Self::$variant,)*
                }
            }
        }
    };
}

same_variants!(RefreshPolicy, write_request::Refresh, [None, Immediate, WaitFor]);
same_variants!(Outcome, written::Outcome, [Created, Updated, Deleted, NotFound]);

impl From<Operation> for proto::Operation {
    fn from(Operation { id, routing, arrival, action, precondition }: Operation) -> Self {
        let action = match action {
            Action::Index(source) => operation::Action::Index(source),
            Action::Delete => operation::Action::Delete(Empty {}),
        };
        let precondition = match precondition {
            Precondition::None => None,
            Precondition::GeneratedId => Some(operation::Precondition::GeneratedId(Empty {})),
            Precondition::Absent => Some(operation::Precondition::Absent(Empty {})),
            Precondition::SeqNo { seq_no, primary_term } => {
                Some(operation::Precondition::SeqNo(operation::SeqNo { seq_no, primary_term }))
            }
            Precondition::ExternalVersion { version, allow_equal } => {
                Some(operation::Precondition::ExternalVersion(operation::ExternalVersion { version, allow_equal }))
            }
        };
        Self { id, routing, arrival, action: Some(action), precondition }
    }
}

impl TryFrom<proto::Operation> for Operation {
    type Error = Error;

    fn try_from(proto::Operation { id, routing, arrival, action, precondition }: proto::Operation) -> Result<Self> {
        let action = match required(action, "action")? {
            operation::Action::Index(source) => Action::Index(source),
            operation::Action::Delete(_) => Action::Delete,
        };
        let precondition = match precondition {
            None => Precondition::None,
            Some(operation::Precondition::GeneratedId(_)) => Precondition::GeneratedId,
            Some(operation::Precondition::Absent(_)) => Precondition::Absent,
            Some(operation::Precondition::SeqNo(operation::SeqNo { seq_no, primary_term })) => {
                Precondition::SeqNo { seq_no, primary_term }
            }
            Some(operation::Precondition::ExternalVersion(operation::ExternalVersion { version, allow_equal })) => {
                Precondition::ExternalVersion { version, allow_equal }
            }
        };
        Ok(Self { id, routing, arrival, action, precondition })
    }
}

impl From<Result<Written>> for proto::write_response::Item {
    fn from(result: Result<Written>) -> Self {
        let result = match result {
            Ok(Written { outcome, version, seq_no, primary_term }) => {
                let outcome = written::Outcome::from(outcome).into();
                item::Result::Written(proto::Written { outcome, version, seq_no, primary_term })
            }
            Err(error) => item::Result::Error(error.into()),
        };
        Self { result: Some(result) }
    }
}

impl TryFrom<proto::write_response::Item> for Written {
    type Error = Error;

    fn try_from(item: proto::write_response::Item) -> Result<Self> {
        match required(item.result, "result")? {
            item::Result::Written(written @ proto::Written { version, seq_no, primary_term, .. }) => {
                Ok(Self { outcome: written.outcome().into(), version, seq_no, primary_term })
            }
            item::Result::Error(error) => Err(error.into()),
        }
    }
}

impl From<StoredDocument> for proto::Document {
    fn from(StoredDocument { id, routing, version, seq_no, primary_term, source, nested }: StoredDocument) -> Self {
        let nested = nested.into_iter().map(|(path, offset)| proto::document::NestedStep { path, offset }).collect();
        Self { id, routing, version, seq_no, primary_term, source, nested }
    }
}

impl From<proto::Document> for StoredDocument {
    fn from(proto::Document { id, routing, version, seq_no, primary_term, source, nested }: proto::Document) -> Self {
        let nested = nested.into_iter().map(|step| (step.path, step.offset)).collect();
        Self { id, routing, version, seq_no, primary_term, source, nested }
    }
}

impl From<Maintenance> for Task {
    fn from(task: Maintenance) -> Self {
        match task {
            Maintenance::Refresh => Self::Refresh(Empty {}),
            Maintenance::Flush => Self::Flush(Empty {}),
            Maintenance::ForceMerge { max_segments } => Self::MergeToSegments(max_segments),
        }
    }
}

impl From<Task> for Maintenance {
    fn from(task: Task) -> Self {
        match task {
            Task::Refresh(_) => Self::Refresh,
            Task::Flush(_) => Self::Flush,
            Task::MergeToSegments(max_segments) => Self::ForceMerge { max_segments },
        }
    }
}

impl From<ContextId> for proto::Context {
    fn from(ContextId { search, shard }: ContextId) -> Self {
        Self { search_high: (search >> 64) as u64, search_low: search as u64, shard }
    }
}

impl From<proto::Context> for ContextId {
    fn from(proto::Context { search_high, search_low, shard }: proto::Context) -> Self {
        Self { search: u128::from(search_high) << 64 | u128::from(search_low), shard }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_precondition_survives() {
        for precondition in [
            Precondition::None,
            Precondition::GeneratedId,
            Precondition::Absent,
            Precondition::SeqNo { seq_no: 0, primary_term: 1 },
            Precondition::ExternalVersion { version: 7, allow_equal: true },
        ] {
            let sent = Operation { id: "a".into(), routing: None, arrival: 1, action: Action::Delete, precondition };
            assert_eq!(Operation::try_from(proto::Operation::from(sent)).unwrap().precondition, precondition);
        }
    }

    #[test]
    fn a_context_keeps_all_its_bits() {
        let context = ContextId { search: u128::MAX - (5 << 70) - 3, shard: 9 };
        assert_eq!(ContextId::from(proto::Context::from(context)), context);
    }
}
