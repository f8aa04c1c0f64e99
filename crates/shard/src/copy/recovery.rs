//! How a primary brings another copy into the in-sync set, while writes go on.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use shardfold_cluster::{CopyEvent, NodeId, Presence};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CommitFile, CopyTask, Maintenance, Order, Progress, Receipt};
use tokio::time::{Instant, sleep};

use super::followers::{Followers, Link};
use super::messages::unexpected;
use super::primary::Purpose;
use super::tend::PAUSES;
use super::{Hosted, Place, ShardCopy};
use crate::PinnedCommit;
use crate::shard::{LogHold, Shard};

const CHUNK_BYTES: u64 = 2 << 20;
/// A smaller shard does not queue behind the transfers of large ones.
const SMALL_BYTES: u64 = 1 << 20;
/// Writes wait for the last stretch of the log once a stretch takes less than this, or there have been so many.
const SHORT_STRETCH: Duration = Duration::from_millis(200);
const MAX_STRETCHES: usize = 8;

/// One attempt to bring one copy up to date.
struct Recovery<'a> {
    copy: &'a Arc<ShardCopy>,
    followers: &'a Followers,
    hosted: Arc<Hosted>,
    link: Link,
}

impl ShardCopy {
    /// Starts to recover each assigned copy that is not in sync.
    pub(super) fn start_recoveries(self: &Arc<Self>, place: &Place) {
        let Some(followers) = self.followers.lock().clone() else { return };
        for (node, assignment) in &place.assigned {
            if needs_recovery(place, node) && followers.begin_recovery(node) {
                let (this, followers, node, assignment) =
                    (self.clone(), followers.clone(), node.clone(), assignment.id);
                tokio::spawn(async move {
                    this.recover_until_done(&followers, &node, assignment).await;
                    followers.end_recovery(&node);
                    this.wake();
                });
            }
        }
    }

    async fn recover_until_done(self: &Arc<Self>, followers: &Followers, node: &NodeId, assignment: u64) {
        let is_wanted = |place: &Place| {
            place.epoch == followers.epoch && place.assignment(node) == Some(assignment) && needs_recovery(place, node)
        };
        for pause in PAUSES.build() {
            let Some((place, hosted)) = self.place_as_primary().ok().filter(is_wanted).zip(self.hosted()) else {
                return;
            };
            let (index, shard, name) = (&self.key.index, self.key.number, place.metadata.node_name(node));
            match self
                .recover(followers, hosted, followers.new_link(node, Some(place.metadata.version)), assignment)
                .await
            {
                Ok(()) => return tracing::debug!(index, shard, node = name, "a copy joined the in-sync set"),
                Err(error) => {
                    tracing::warn!(index, shard, node = name, %error, "cannot recover a copy yet");
                    if error.kind == ErrorKind::Corrupt {
                        // A file may have been damaged since it was last checked. What this finds, it acts on.
                        let _ = self.verify().await;
                    }
                }
            }
            sleep(pause).await;
        }
    }

    async fn recover(
        self: &Arc<Self>,
        followers: &Followers,
        hosted: Arc<Hosted>,
        link: Link,
        assignment: u64,
    ) -> Result<()> {
        let node = link.node.clone();
        // An earlier attempt may have got as far as asking etcd, and the copy must then keep its tail.
        self.settled(Purpose::Upkeep).await?;
        if !followers.nodes().contains(&node) {
            Recovery { copy: self, followers, hosted: hosted.clone(), link }.run(assignment).await?;
        }
        let link = followers.links().into_iter().find(|link| link.node == node);
        let link = link.ok_or_else(|| self.unavailable("lost the copy again"))?;
        // It missed the refreshes before it became a follower.
        let (next_seq_no, task) =
            (hosted.shard.progress().committed.next_seq_no, CopyTask::Maintain(Maintenance::Refresh));
        if !self.order_all(followers, &[link], Order::Confirm { next_seq_no, task: Some(task) }, false).await {
            return Err(self.unavailable("could not refresh the copy"));
        }
        self.record(&node, CopyEvent::Joined { epoch: followers.epoch, assignment }).await
    }
}

impl Recovery<'_> {
    async fn run(self, assignment: u64) -> Result<()> {
        let (mut next_seq_no, log) = match self.resume_point().await? {
            Some(point) => point,
            None => {
                let _log = self.send_files().await?;
                self.resume_point().await?.ok_or_else(|| Error::internal("the copy cannot use its new files"))?
            }
        };
        for _ in 0..MAX_STRETCHES {
            let started = Instant::now();
            next_seq_no = self.send_log(next_seq_no, &log).await?;
            if started.elapsed() < SHORT_STRETCH {
                break;
            }
        }
        let turn = self.copy.turn.lock().await;
        self.copy.settle(&turn, Purpose::Upkeep).await?;
        self.send_log(next_seq_no, &log).await?;
        self.followers.admit(self.link, assignment);
        Ok(())
    }

    /// Where the log can take over, once the copy has dropped what it does not know to be committed.
    async fn resume_point(&self) -> Result<Option<(u64, LogHold)>> {
        let Some(Progress { committed, .. }) = self.copy.attach(&self.link, 0).await? else { return Ok(None) };
        self.on_disk(move |shard| {
            let log = shard.hold_log();
            let can_resume = shard.has_history(committed) && shard.has_log(committed.next_seq_no, &log);
            Ok(can_resume.then_some((committed.next_seq_no, log)))
        })
        .await
    }

    /// Sends at least what is committed now, and returns where that ends.
    async fn send_log(&self, mut next_seq_no: u64, log: &LogHold) -> Result<u64> {
        let end = self.hosted.shard.progress().committed.next_seq_no;
        while next_seq_no < end {
            let log = log.clone();
            let runs = self.on_disk(move |shard| shard.read_log(next_seq_no, &log)).await?;
            next_seq_no = runs.last().ok_or_else(|| Error::internal("the log has a gap"))?.seq_nos.end;
            self.copy.order(&self.link, Order::Append { runs, is_committed: true }).await?;
        }
        Ok(next_seq_no)
    }

    /// Returns a hold on the log that follows them.
    async fn send_files(&self) -> Result<LogHold> {
        let is_large = self.hosted.shard.stats().disk_bytes > SMALL_BYTES;
        let _turn = if is_large { self.copy.workers.transfers.acquire().await.ok() } else { None };
        let log = self.on_disk(|shard| Ok(shard.hold_log())).await?;
        let held = log.clone();
        let pinned = self.on_disk(move |shard| shard.pin(Some(&held))).await?;
        let lacking = match self.copy.order(&self.link, Order::Offer(pinned.files.clone())).await? {
            Receipt::Lacks(files) => files,
            other => return Err(unexpected(&other)),
        };
        for file in pinned.files.iter().filter(|file| lacking.contains(file)) {
            self.send_file(&pinned, file).await?;
        }
        let (key, bytes) = (&self.copy.key, lacking.iter().map(|file| file.bytes).sum::<u64>());
        if bytes > 0 {
            tracing::info!(
                index = key.index,
                shard = key.number,
                files = lacking.len(),
                bytes,
                "sent a copy its files"
            );
        }
        let install = Order::Install { manifest: pinned.manifest.clone(), files: pinned.files.clone() };
        self.copy.order(&self.link, install).await.map(|_| log)
    }

    async fn send_file(&self, pinned: &PinnedCommit, file: &CommitFile) -> Result<()> {
        let (path, disk) = (pinned.path(file), &self.copy.workers.disk);
        let source = Arc::new(disk.run(|| Ok(std::fs::File::open(path)?)).await?);
        for offset in (0..file.bytes).step_by(CHUNK_BYTES as usize) {
            let (source, mut data) = (source.clone(), vec![0; CHUNK_BYTES.min(file.bytes - offset) as usize]);
            let data = disk.run(move || Ok((&*source).read_exact(&mut data).map(|()| data)?)).await?.into();
            self.copy.order(&self.link, Order::Chunk { file: file.name.clone(), offset, data }).await?;
        }
        Ok(())
    }

    async fn on_disk<T: Send + 'static>(&self, job: impl FnOnce(&Shard) -> Result<T> + Send + 'static) -> Result<T> {
        self.hosted.on_disk(job).await.map_err(|error| self.copy.blame(&self.hosted, error))
    }
}

fn needs_recovery(place: &Place, node: &NodeId) -> bool {
    let is_ready = place.metadata.members.get(node).is_some_and(|member| member.presence == Presence::Live);
    is_ready && !place.in_sync.contains(node)
}
