//! What one node says of itself.

use serde::{Deserialize, Serialize};
use shardfold_model::Result;
use shardfold_wire::{CopyReport, Figures, ShardsReport, Usage, run_blocking};

use crate::{HostReport, Ops};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeReport {
    pub host: HostReport,
    pub shards: ShardsReport,
    pub request_memory: Usage,
    pub tasks: u64,
    pub reaches_etcd: bool,
}

/// The part of a [`NodeReport`] that health needs.
#[derive(Serialize, Deserialize)]
pub struct Holdings {
    pub(crate) copies: Vec<CopyReport>,
    pub(crate) reaches_etcd: bool,
}

impl NodeReport {
    pub fn holdings(&self) -> Holdings {
        Holdings { copies: self.shards.copies.clone(), reaches_etcd: self.reaches_etcd }
    }

    /// The parts of `--memory`.
    pub fn pools(&self) -> [(&'static str, Usage); 3] {
        let ShardsReport { column_cache, indexing_memory, .. } = self.shards;
        [("request", self.request_memory), ("fielddata", column_cache), ("indexing", indexing_memory)]
    }

    pub fn memory(&self) -> Usage {
        let add =
            |sum: Usage, (_, pool): (_, Usage)| Usage { bytes: sum.bytes + pool.bytes, limit: sum.limit + pool.limit };
        self.pools().into_iter().fold(Usage::default(), add)
    }

    pub fn memory_percent(&self) -> u64 {
        let Usage { bytes, limit } = self.memory();
        bytes * 100 / limit.max(1)
    }

    pub fn figures(&self) -> Figures {
        self.shards.copies.iter().map(|copy| copy.figures).sum()
    }
}

impl Ops {
    pub(crate) fn own_holdings(&self) -> Holdings {
        Holdings { copies: self.shards.report().copies, reaches_etcd: self.membership.is_current() }
    }

    pub(crate) async fn own_report(&self) -> Result<NodeReport> {
        let host = self.host.clone();
        Ok(NodeReport {
            host: run_blocking(move || host.report()).await?,
            shards: self.shards.report(),
            request_memory: Usage::of(&self.request_memory),
            tasks: self.tasks.count() as u64,
            reaches_etcd: self.membership.is_current(),
        })
    }
}
