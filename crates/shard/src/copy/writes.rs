//! A write on the primary, from its arrival to its acknowledgement.

use std::sync::Arc;

use futures::future::join;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{CopyTask, Maintenance, Order, RefreshPolicy, ShardId, WriteAnswer, WriteBatch};
use tokio::sync::oneshot;

use super::followers::Contact;
use super::primary::{Purpose, Settled};
use super::{ShardCopy, Turn};
use crate::shard::Answers;
use crate::workers::internal;
use crate::write::Batch;

/// A group takes batches until it is this large.
const GROUP_BYTES: usize = 64 << 20;

/// With the epoch that its sender meant.
pub(super) type Waiting = (Batch, oneshot::Sender<Result<WriteAnswer>>, u64);

impl ShardCopy {
    pub async fn write(self: &Arc<Self>, id: &ShardId, batch: WriteBatch) -> Result<WriteAnswer> {
        let WriteBatch { operations, refresh, epoch, retried } = batch;
        if self.place()?.epoch < epoch {
            self.cluster.catch_up().await?;
        }
        let hosted = self.open_as_primary(id).await?;
        self.cluster.disk_reserve().admit(&id.index)?;
        // A system index has the reserve to draw on.
        if !id.index.is_system() {
            hosted.shard.check_room()?;
        }
        let _timed = hosted.shard.meters.writes.start();

        let estimate = Batch::estimate_bytes(&operations);
        let mut memory = self.workers.memory.reserve(estimate).await?;
        let definition = hosted.shard.definition();
        let mut batch = self.workers.parsing.run(move || Ok(Batch::parse(definition, &operations))).await?;
        if batch.heap_bytes() > estimate {
            // Waiting for more while holding some could leave every writer waiting.
            drop(memory);
            memory = self.workers.memory.reserve(batch.heap_bytes()).await?;
        }
        batch.memory = Some(memory);

        let (reply, answer) = oneshot::channel();
        batch.is_retried = retried;
        self.waiting.lock().push_back((batch, reply, epoch));
        // A task of its own, since the others in its group must not depend on this caller staying.
        tokio::spawn(self.clone().commit_waiting());
        let answer = answer.await.map_err(internal)??;
        hosted.shard.meters.count_answers(&answer.results);

        let task = match (refresh, answer.results.iter().flatten().map(|written| written.seq_no).max()) {
            (RefreshPolicy::Immediate, Some(_)) => CopyTask::Maintain(Maintenance::Refresh),
            (RefreshPolicy::WaitFor, Some(seq_no)) => CopyTask::AwaitRefresh { seq_no },
            _ => return Ok(answer),
        };
        match self.announce(Purpose::Acknowledge, Some(task)).await {
            Ok(_) => Ok(answer),
            // A 429 would have the client store them again. Features repeat their writes safely, and must see them.
            Err(error) if error.kind == ErrorKind::DiskFull && !id.index.is_system() => {
                tracing::warn!(index = id.index.name, %error, "cannot refresh after a write");
                Ok(answer)
            }
            Err(error) => {
                Err(Error { reason: format!("the writes are stored, but the refresh failed: {error}"), ..error })
            }
        }
    }

    async fn commit_waiting(self: Arc<Self>) {
        let turn = self.turn.lock().await;
        if self.waiting.lock().is_empty() {
            return;
        }
        let settled = self.settle(&turn, Purpose::Acknowledge).await;
        let (batches, replies) = self.take_group(settled.as_ref().map_or(0, |settled| settled.followers.epoch));
        let is_alone = settled.as_ref().is_ok_and(|settled| settled.links.is_empty());
        let answers = match async { self.commit(&turn, settled?, batches).await }.await {
            Ok((answers, copies)) => answers.into_iter().map(|results| Ok(WriteAnswer { results, copies })).collect(),
            Err(error) => vec![Err(error); replies.len()],
        };
        for (reply, answer) in replies.into_iter().zip(answers) {
            // The caller may have gone away.
            let _ = reply.send(answer);
        }
        // Otherwise the next group tells the replicas that this one is committed.
        if !is_alone && self.waiting.lock().is_empty() {
            self.wake();
        }
    }

    fn take_group(&self, epoch: u64) -> (Vec<Batch>, Vec<oneshot::Sender<Result<WriteAnswer>>>) {
        let (mut waiting, mut bytes, mut group) = (self.waiting.lock(), 0, (Vec::new(), Vec::new()));
        while let Some((batch, reply, meant_epoch)) = waiting.pop_front_if(|_| bytes < GROUP_BYTES) {
            if meant_epoch < epoch {
                // Its retry may have been answered in between, and this primary cannot know how.
                let _ = reply.send(Err(self.unavailable("has become the primary since the write was sent")));
            } else if !reply.is_closed() {
                bytes += batch.heap_bytes();
                group.extend([(batch, reply)]);
            }
        }
        group
    }

    /// Also returns the number of copies that hold the batches.
    async fn commit(self: &Arc<Self>, turn: &Turn, settled: Settled, batches: Vec<Batch>) -> Result<(Answers, u32)> {
        let Settled { followers, hosted, links, next_seq_no } = settled;
        let epoch = followers.epoch;
        if links.is_empty() {
            return Ok((hosted.on_disk(move |shard| shard.commit(epoch, batches)).await?, 1));
        }
        let decided = hosted.on_disk(move |shard| shard.decide(epoch, batches)).await;
        let decided = decided.map_err(|error| self.blame(&hosted, error))?;
        let runs = decided.runs.clone();
        // A refusal too is only right if this is still the primary.
        let order = match runs.is_empty() {
            true => Order::Confirm { next_seq_no, task: None },
            false => Order::Append { runs: runs.clone(), is_committed: false },
        };
        let own = hosted.on_disk(|shard| shard.hold(runs));
        if let (Err(error), _) = join(own, self.order_all(&followers, &links, order, false)).await {
            links.iter().for_each(|link| followers.break_link(link, Contact::Detached));
            // A replica may have the batch and become the primary, so only a retry can tell what became of it.
            return Err(self.unavailable(format_args!("could not log the write: {}", self.blame(&hosted, error))));
        }
        let links = self.level(turn, &followers, &hosted, Purpose::Acknowledge).await?;
        Ok((hosted.on_disk(|shard| Ok(shard.confirm_decided(decided))).await?, links.len() as u32 + 1))
    }
}
