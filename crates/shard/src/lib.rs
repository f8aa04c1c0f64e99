//! Shard copies: the log, the segments, and searches over them.

mod disk;
mod node;
pub mod schema;
mod search;
pub mod segment;
mod shard;
pub mod snapshot;
mod write;

pub use disk::storage_error;
pub use node::{LocalNode, NodeOptions};
