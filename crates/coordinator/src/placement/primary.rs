//! Calls on a shard's primary, which follow it through failovers.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use shardfold_cluster::{IndexMetadata, Metadata, ShardCopies};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Maintenance, ShardId, ShardNode, StoredDocument};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Pauses, Placement, is_awaiting_promotion, is_passing, why_red};
use crate::overtaken::deleted_under_write;

/// A deadline limits the wait for a primary. A call that one has taken gets at least this long to finish.
const LEAST_CALL_TIME: Duration = Duration::from_secs(10);

/// How long a call that any client may repeat waits for a failover.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(30);

/// How long shards remember the writes that they applied. A later repeat could be applied twice.
const REPEAT_WINDOW: Duration = Duration::from_mins(1);

/// Keeps deadlines within the range of the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

/// `wait_for_active_shards`: how many copies of a shard must be in sync and live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActiveShards {
    All,
    Count(u32),
}

/// What a call waits for, and until when.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Errand {
    /// Waits even for a red shard, whose node may be restarting.
    Write {
        timeout: Duration,
        copies: u32,
    },
    /// The read of an update, which is as patient as its write.
    ReadForWrite {
        timeout: Duration,
    },
    Read,
    /// May take any time once the primary has it.
    Upkeep,
}

/// One try of a call.
pub(crate) struct Attempt {
    pub node: Arc<dyn ShardNode>,
    pub epoch: u64,
    /// An earlier try may have reached a primary.
    pub is_repeat: bool,
}

impl Placement {
    pub(crate) async fn get(
        &self,
        shard: &ShardId,
        ids: &[String],
        errand: Errand,
    ) -> Result<Vec<Option<StoredDocument>>> {
        self.on_primary(shard, errand, |attempt| async move { attempt.node.get(shard.clone(), ids.to_vec()).await })
            .await
    }

    /// Returns once the primary can serve.
    pub(crate) async fn open(&self, shard: &ShardId) -> Result<()> {
        self.on_primary(shard, Errand::Upkeep, |attempt| async move { attempt.node.open(shard.clone()).await }).await
    }

    /// Returns how many copies did it.
    pub(crate) async fn maintain(&self, shard: &ShardId, task: Maintenance) -> Result<u32> {
        let maintain = |attempt: Attempt| async move { attempt.node.maintain(shard.clone(), task).await };
        self.on_primary(shard, Errand::Upkeep, maintain).await
    }

    pub(crate) async fn on_primary<T, F: Future<Output = Result<T>>>(
        &self,
        shard: &ShardId,
        errand: Errand,
        call: impl Fn(Attempt) -> F,
    ) -> Result<T> {
        let (timeout, wanted, is_write) = match errand {
            Errand::Write { timeout, copies } => (timeout, copies, true),
            Errand::ReadForWrite { timeout } => (timeout, 1, true),
            Errand::Read | Errand::Upkeep => (FAILOVER_PATIENCE, 1, false),
        };
        let mut deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let (mut changes, mut pauses, mut is_repeat) = (self.metadata().watch(), Pauses::new(), false);
        let obstacle = loop {
            let metadata = changes.borrow_and_update().clone();
            let failure = move |error: Error| match errand {
                Errand::Write { .. } if error.kind == ErrorKind::IndexNotFound && is_repeat => {
                    let reason = format!("{error}: it was deleted meanwhile; the write may or may not be applied");
                    Error { kind: ErrorKind::ShardsInactive, reason, ..error }
                }
                _ if error.kind == ErrorKind::IndexNotFound && is_write => deleted_under_write(&shard.index.name),
                _ => error,
            };
            let copies = metadata.copies(&shard.index.name, &shard.index.uuid, shard.number).map_err(failure)?;
            let active = active_copies(&metadata, copies);
            let obstacle = match copies.active_primary().and_then(|id| metadata.live_member(id)) {
                Some(_) if active < wanted => {
                    format!("it has {active} active copies, and [wait_for_active_shards] asks for {wanted}")
                }
                Some(primary) => {
                    let (link, epoch, sent) = (self.link(primary)?, copies.epoch, Instant::now());
                    // Without other nodes to wait for, a call is only ever slow.
                    let limit = (metadata.is_clustered() && !matches!(errand, Errand::Upkeep))
                        .then(|| deadline.max(sent + LEAST_CALL_TIME));
                    let attempt = link.call(1, call(Attempt { node: link.node.clone(), epoch, is_repeat }));
                    let error = tokio::select! {
                        biased;
                        outcome = attempt => match outcome {
                            Ok(answer) => return Ok(answer),
                            Err(error) => error,
                        },
                        error = self.abandonment(shard, epoch, limit) => error,
                    };
                    // After a first try, a refusal for lack of room would wrongly say that nothing was applied.
                    let may_pass = is_passing(error.kind) || (is_repeat && error.kind.http_status() == 429);
                    if !(may_pass && metadata.is_clustered()) {
                        return Err(failure(error));
                    }
                    (is_repeat, deadline) = (true, deadline.min(sent + REPEAT_WINDOW));
                    error.reason
                }
                None if copies.primary.is_some()
                    || (metadata.is_clustered() && (is_write || is_awaiting_promotion(&metadata, copies))) =>
                {
                    why_red(&metadata, copies)
                }
                None => break why_red(&metadata, copies),
            };
            _ = timeout_at(deadline.min(Instant::now() + pauses.next()), changes.changed()).await;
            if Instant::now() >= deadline {
                break obstacle;
            }
        };
        let (kind, doubt) = match errand {
            Errand::Write { .. } if is_repeat => (ErrorKind::ShardsInactive, "; the write may or may not be applied"),
            _ if is_write => (ErrorKind::ShardsInactive, "; the write was not applied"),
            _ => (ErrorKind::ShardUnavailable, ""),
        };
        let name = &shard.index.name;
        let reason = format!("shard [{}] of index [{name}] is not available: {obstacle}{doubt}", shard.number);
        Err(Error::new(kind, reason).in_index(name))
    }

    /// Completes once a call on the primary of `epoch` is no longer worth waiting for.
    async fn abandonment(&self, shard: &ShardId, epoch: u64, limit: Option<Instant>) -> Error {
        let mut changes = self.metadata().watch();
        let is_replaced = |metadata: &Arc<Metadata>| {
            !metadata.copies(&shard.index.name, &shard.index.uuid, shard.number).is_ok_and(|now| now.epoch == epoch)
        };
        tokio::select! {
            _ = changes.wait_for(is_replaced) => Error::new(ErrorKind::StaleEpoch, "its primary was replaced"),
            () = sleep_until(limit.unwrap_or_else(Instant::now)), if limit.is_some() => {
                Error::new(ErrorKind::ShardUnavailable, "its primary did not answer in time")
            }
        }
    }
}

impl ActiveShards {
    /// The number that `asked`, or else the index's own setting, comes to.
    pub(crate) fn count(asked: Option<Self>, index: &IndexMetadata) -> Result<u32> {
        let all = index.settings.replicas().saturating_add(1);
        match asked.map_or_else(|| index.settings.wait_for_active_shards().unwrap_or("1").parse(), Ok)? {
            Self::All => Ok(all),
            Self::Count(count) if count <= all => Ok(count),
            Self::Count(count) => Err(Error::illegal_argument(format!(
                "[wait_for_active_shards] is {count}, but each shard of [{}] is to have {all} copies; ask for fewer",
                index.name()
            ))),
        }
    }
}

impl FromStr for ActiveShards {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal =
            |_| Error::illegal_argument(format!("[wait_for_active_shards] is [all] or a count, not [{text}]"));
        if text == "all" { Ok(Self::All) } else { text.parse().map(Self::Count).map_err(refusal) }
    }
}

pub(crate) fn active_copies(metadata: &Metadata, copies: &ShardCopies) -> u32 {
    copies.in_sync.iter().filter(|id| metadata.live_member(id).is_some()).count() as u32
}
