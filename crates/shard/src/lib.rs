//! Shard copies: the log, the tantivy index, columns and query execution.
