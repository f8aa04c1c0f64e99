//! Shard copies: the log, the segments, replication, and searches over them.

mod check;
mod cluster;
mod copy;
mod disk;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod node;
pub mod schema;
mod search;
pub mod segment;
mod shard;
pub mod snapshot;
mod workers;
mod write;

pub use check::{Findings, check_data};
pub use cluster::{Cluster, OwnCluster};
pub use disk::{create_root_folder, storage_error};
pub use node::{LocalNode, NodeOptions};
pub use shard::PinnedCommit;
