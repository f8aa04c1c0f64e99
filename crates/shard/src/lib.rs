//! Shard copies: the log, the segments, and searches over them.

mod disk;
mod node;
pub mod schema;
pub mod segment;
pub mod snapshot;

pub use disk::storage_error;
pub use node::{LocalNode, NodeOptions};
