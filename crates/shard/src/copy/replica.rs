//! Obeys the primary.

use std::sync::Arc;

use shardfold_model::{Error, Result};
use shardfold_wire::{Order, Progress, Receipt, Run, Session, run_uncancelled};

use super::{Hosted, Place, ShardCopy, fence};
use crate::shard::Shard;

impl ShardCopy {
    pub async fn obey(self: Arc<Self>, session: Session, order: Order) -> Result<Receipt> {
        let task = if let Order::Confirm { task, .. } = order { task } else { None };
        let receipt = run_uncancelled(self.clone().obey_in_turn(session, order)).await?;
        if task.is_some() {
            let hosted = self.open(&self.place()?).await?;
            hosted.perform(task).await.map_err(|error| self.blame(&hosted, error))?;
        }
        Ok(receipt)
    }

    async fn obey_in_turn(self: Arc<Self>, session: Session, order: Order) -> Result<Receipt> {
        let mut turn = self.turn.lock().await;
        let place = self.place()?;
        fence::check(session.epoch, &place)?;
        if place.assignment(self.node()).is_none() {
            return Err(self.unavailable("is not assigned"));
        }
        if matches!(order, Order::Attach { .. }) {
            turn.session = turn.session.max(Some(session));
        }
        if turn.session != Some(session) {
            return Err(self.unavailable("must be attached again"));
        }
        let is_transfer = matches!(order, Order::Offer(_) | Order::Chunk { .. } | Order::Install { .. });
        if is_transfer && place.in_sync.contains(self.node()) {
            return Err(Error::internal("a copy that is in sync cannot be replaced"));
        }
        match is_transfer || matches!(order, Order::Append { .. }) {
            true => self.cluster.disk_reserve().admit(&place.index.definition)?,
            false => self.cluster.disk_reserve().make_room(&place.index.definition),
        }
        match order {
            Order::Attach { keep_before } => {
                return self.report_progress(&place, keep_before).await.map(Receipt::Attached);
            }
            Order::Offer(files) => {
                return self.on_staging(move |_, staging| staging.prepare(&files)).await.map(Receipt::Lacks);
            }
            Order::Chunk { file, offset, data } => {
                self.on_staging(move |_, staging| staging.write(&file, offset, &data)).await?;
            }
            Order::Install { manifest, files } => self.install(&place, manifest, files).await?,
            Order::Append { runs, is_committed } => {
                let hosted = self.open(&place).await?;
                self.append(&hosted, runs, is_committed).await.map_err(|error| self.blame(&hosted, error))?;
            }
            Order::Confirm { next_seq_no, .. } => {
                let hosted = self.open(&place).await?;
                // A later write may have overtaken the order.
                if hosted.shard.progress().logged.next_seq_no <= next_seq_no {
                    hosted.confirm().await.map_err(|error| self.blame(&hosted, error))?;
                }
            }
        }
        Ok(Receipt::Done)
    }

    async fn report_progress(self: &Arc<Self>, place: &Place, keep_before: u64) -> Result<Option<Progress>> {
        let hosted = match self.open(place).await {
            Ok(hosted) => hosted,
            Err(error) if place.in_sync.contains(self.node()) => return Err(error),
            Err(_) => return Ok(None),
        };
        if hosted.shard.progress().logged.next_seq_no > keep_before {
            hosted.on_disk(|shard| shard.discard_tail()).await.map_err(|error| self.blame(&hosted, error))?;
        }
        Ok(Some(hosted.shard.progress()))
    }

    async fn append(&self, hosted: &Arc<Hosted>, runs: Vec<Run>, is_committed: bool) -> Result<()> {
        let (workers, _timed) = (self.workers.clone(), hosted.shard.meters.writes.start());
        let append = move |shard: &Shard| {
            shard.confirm(&workers.memory)?;
            if is_committed { shard.extend(&runs, &workers.memory) } else { shard.hold(runs) }
        };
        hosted.on_disk(append).await
    }
}
