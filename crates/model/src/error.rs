//! The one error type that crosses crates, and the only place that gives errors their API names and statuses.

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    pub kind: ErrorKind,
    /// What is wrong and, where the caller can do something about it, how to fix it.
    pub reason: String,
    pub index: Option<String>,
}

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $kind:ident => $status:literal $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
        }

        impl ErrorKind {
            /// The `type` of the error in an answer.
            pub fn type_name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            pub fn http_status(self) -> u16 {
                match self {
                    $(Self::$kind => $status,)*
                }
            }
        }
    };
}

error_kinds! {
    MalformedJson => 400 "json_parse_exception",
    /// Valid JSON that is not a valid request.
    Parsing => 400 "parsing_exception",
    IllegalArgument => 400 "illegal_argument_exception",
    Validation => 400 "action_request_validation_exception",
    QueryShard => 400 "query_shard_exception",
    TooManyClauses => 400 "too_many_clauses",
    Script => 400 "script_exception",
    MapperParsing => 400 "mapper_parsing_exception",
    StrictMapping => 400 "strict_dynamic_mapping_exception",
    /// Asks the coordinator to grow the mapping and retry; users never see it.
    MappingOutdated => 500 "mapper_exception",
    InvalidIndexName => 400 "invalid_index_name_exception",
    InvalidAliasName => 400 "invalid_alias_name_exception",
    RoutingMissing => 400 "routing_missing_exception",
    AlreadyExists => 400 "resource_already_exists_exception",
    InvalidSnapshotName => 400 "invalid_snapshot_name_exception",
    InvalidRepository => 400 "repository_exception",
    RepositoryMissing => 404 "repository_missing_exception",
    SnapshotMissing => 404 "snapshot_missing_exception",
    Repository => 500 "repository_exception",
    RepositoryVerification => 500 "repository_verification_exception",
    Snapshot => 500 "snapshot_exception",
    SnapshotRestore => 500 "snapshot_restore_exception",
    ConcurrentSnapshot => 503 "concurrent_snapshot_execution_exception",
    Unauthenticated => 401 "security_exception",
    Blocked => 403 "cluster_block_exception",
    Forbidden => 403 "security_exception",
    AliasNotFound => 404 "aliases_not_found_exception",
    TemplateMissing => 404 "index_template_missing_exception",
    DocumentMissing => 404 "document_missing_exception",
    MethodNotAllowed => 405 "illegal_argument_exception",
    SlowClient => 408 "timeout_exception",
    TooLarge => 413 "content_too_long_exception",
    IndexNotFound => 404 "index_not_found_exception",
    NotFound => 404 "resource_not_found_exception",
    SearchContextMissing => 404 "search_context_missing_exception",
    VersionConflict => 409 "version_conflict_engine_exception",
    MemoryBudget => 429 "circuit_breaking_exception",
    Rejected => 429 "rejected_execution_exception",
    /// Shippers retry a 429, and so lose no late document to a deletion.
    Deleting => 429 "cluster_block_exception",
    DiskFull => 429 "cluster_block_exception",
    Cancelled => 499 "task_cancelled_exception",
    Storage => 500 "i_o_exception",
    Corrupt => 500 "corrupt_index_exception",
    /// A bug of ours.
    Internal => 500 "illegal_state_exception",
    /// The node did not answer, and may or may not have done the work.
    NodeUnreachable => 503 "node_not_connected_exception",
    TooManyBuckets => 503 "too_many_buckets_exception",
    ShardUnavailable => 503 "no_shard_available_action_exception",
    /// etcd cannot be reached, or does not hold this cluster.
    MetadataUnavailable => 503 "cluster_manager_not_discovered_exception",
    /// Another node changed the metadata first; begin again.
    MetadataConflict => 503 "failed_to_commit_cluster_state_exception",
    /// The primary of that epoch has been deposed.
    StaleEpoch => 503 "retry_on_primary_exception",
    /// A write gave up waiting for its primary, or for the copies that it asked for.
    ShardsInactive => 503 "unavailable_shards_exception",
    Timeout => 504 "timeout_exception",
}

impl ErrorKind {
    /// Whether a call to a shard may succeed if it is made again, on the copy that the latest metadata names.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::NodeUnreachable | Self::ShardUnavailable | Self::StaleEpoch)
    }
}

impl Error {
    pub fn new(kind: ErrorKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), index: None }
    }

    pub fn parsing(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Parsing, reason)
    }

    pub fn illegal_argument(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::IllegalArgument, reason)
    }

    pub fn internal(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, reason)
    }

    /// For a panic that was caught, and has been logged by then.
    pub fn panicked() -> Self {
        Self::internal("this hit a bug in shardfold; the node's log has the details")
    }

    pub fn in_index(self, index: impl Into<String>) -> Self {
        Self { index: Some(index.into()), ..self }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded => {
                Self::new(ErrorKind::DiskFull, format!("{error}; delete indices or add space, then retry"))
            }
            _ => Self::new(ErrorKind::Storage, error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorKind::MalformedJson, format!("the JSON is malformed: {error}"))
    }
}
