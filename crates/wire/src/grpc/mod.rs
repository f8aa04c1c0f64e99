//! The transport between nodes, and [`ShardNode`](crate::ShardNode) over it.

mod channel;
mod chunks;
mod client;
mod convert;
mod coordinator;
mod definitions;
mod listener;
mod peers;
mod replication;
mod rounds;
mod server;
mod status;

pub use channel::PeerChannel;
pub use client::RemoteNode;
pub use coordinator::{CoordinatorNode, RemoteCoordinator};
pub use listener::GrpcServer;
pub use peers::Peers;
pub use status::reply;
use status::{from_status, to_status};

/// Generated from every file in `proto/shardfold/v1`.
pub mod proto {
    tonic::include_proto!("shardfold.v1");
}

/// For `max_decoding_message_size`, on both sides. What a request may hold is limited where it enters the cluster.
pub const MAX_MESSAGE_BYTES: usize = usize::MAX;

const PROTOCOL_HEADER: &str = "shardfold-protocol";

/// Some values travel as postcard, which does not describe itself: change this whenever their types change.
const PROTOCOL_VERSION: &str = "1";

/// HTTP/2's default of 64 KB would make a large answer wait for many round trips.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
