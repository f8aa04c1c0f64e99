//! What a cluster keeps in etcd, under one prefix:
//!
//! | Key | Value |
//! |---|---|
//! | `head` | The metadata's latest version. Every commit swaps it |
//! | `log/VERSION` | What that version changed, or at a checkpoint everything |
//! | `parts/VERSION/COMMIT/N` | The rest of an entry that is too large for one request |
//! | `nodes/ID`, `names/NAME` | A live node, under its lease |

mod client;
mod delta;
mod journal;
mod operations;
mod session;

use std::fmt;

use tonic::transport::ClientTlsConfig;

pub(crate) use journal::Journal;
pub(crate) use session::Session;

mod proto {
    tonic::include_proto!("etcdserverpb");
}

#[derive(Clone)]
pub struct EtcdOptions {
    /// URLs of the members of one etcd cluster.
    pub endpoints: Vec<String>,
    /// Clusters with different prefixes can share an etcd.
    pub prefix: String,
    /// For `https` endpoints.
    pub tls: Option<ClientTlsConfig>,
    /// A user and its password.
    pub login: Option<(String, String)>,
    /// Lets a member of a cluster fill an empty etcd from its own copy of the metadata.
    pub reseed: bool,
}

impl fmt::Debug for EtcdOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EtcdOptions").field("endpoints", &self.endpoints).finish_non_exhaustive()
    }
}
