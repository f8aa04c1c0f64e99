//! What coordinators ask of each other, so that a client may send each request to any of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::join_all;
use shardfold_cluster::{Member, Metadata};
use shardfold_model::Result;
use shardfold_wire::CoordinatorNode;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::Coordinator;

/// The longest that a request waits for metadata to spread. A node that misses it still hears from etcd.
const SPREAD_TIME: Duration = Duration::from_secs(2);

/// How far metadata is known to have spread.
#[derive(Default)]
pub(crate) struct Spread {
    /// The other coordinators have been told of this version.
    announced: AtomicU64,
    announcing: Mutex<()>,
    /// This node has tried to catch up since it last was current.
    has_tried: AtomicBool,
    catching_up: Mutex<()>,
}

impl Coordinator {
    /// Returns once the other coordinators know all the metadata that this one does. Await it before acknowledging a
    /// change, and reads need not ask etcd. It costs nothing unless the metadata has changed since the last call.
    pub async fn announce(&self) {
        let (wanted, Spread { announced, announcing, .. }) = (self.metadata.snapshot().version, &self.spread);
        if announced.load(Relaxed) >= wanted {
            return;
        }
        let _turn = announcing.lock().await;
        if announced.load(Relaxed) >= wanted {
            return;
        }
        let metadata = self.metadata.snapshot();
        let version = metadata.version;
        let tell = |member| self.placement.on_peer(member, async move |peer| peer.reach(version).await);
        _ = timeout(SPREAD_TIME, join_all(self.other_coordinators(&metadata).map(tell).collect::<Vec<_>>())).await;
        announced.store(version, Relaxed);
    }

    /// A node that was frozen or cut off has missed announcements. It tries once to catch up, and then serves with what
    /// it knows, as it must while etcd is down.
    pub async fn catch_up_after_lapse(&self) {
        let Spread { has_tried, catching_up, .. } = &self.spread;
        if self.placement.membership().is_current() {
            has_tried.store(false, Relaxed);
            return;
        }
        let _turn = catching_up.lock().await;
        if !has_tried.load(Relaxed) {
            _ = timeout(SPREAD_TIME, self.metadata.catch_up()).await;
            has_tried.store(true, Relaxed);
        }
    }

    pub(crate) fn other_coordinators<'a>(&self, metadata: &'a Metadata) -> impl Iterator<Item = &'a Arc<Member>> {
        metadata.live_members().filter(|member| member.roles.coordinator && !self.placement.is_own(&member.id))
    }
}

#[async_trait]
impl CoordinatorNode for Coordinator {
    async fn reach(&self, version: u64) -> Result<()> {
        self.metadata.reach(version).await.map(drop)
    }

    async fn scroll(&self, request: Bytes) -> Result<Bytes> {
        self.own_page(serde_json::from_slice(&request)?).await
    }

    async fn clear_scrolls(&self, request: Bytes) -> Result<u64> {
        Ok(self.clear_own_scrolls(&serde_json::from_slice(&request)?))
    }
}
