//! [`ShardNode`](crate::ShardNode) over gRPC.

mod chunks;
mod client;
mod convert;
mod definitions;
mod server;
mod status;

pub use client::RemoteNode;
pub use server::serve;

mod proto {
    tonic::include_proto!("shardfold.v1");
}

const PROTOCOL_HEADER: &str = "shardfold-protocol";

/// Refinements and answers travel as postcard, which does not describe itself: change this whenever their types change.
const PROTOCOL_VERSION: &str = "1";

/// Holds any batch of writes and any one document. Answers are streamed, so this does not cap them.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// HTTP/2's default of 64 KB would make a large answer wait for many round trips.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;
