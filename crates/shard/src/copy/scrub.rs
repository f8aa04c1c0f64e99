//! Reads all of the copy's files, and acts on the damage that this or any other read has found.

use std::ops::ControlFlow;
use std::sync::Arc;

use shardfold_model::Result;

use super::{Hosted, ShardCopy};

impl ShardCopy {
    /// Has another copy take the place of this one, if it is damaged and there is one. Returns what to tell a caller.
    pub fn check_sound(self: &Arc<Self>, hosted: &Arc<Hosted>) -> Result<()> {
        hosted.shard.damage().map_or(Ok(()), |damage| Err(self.blame(hosted, damage.clone())))
    }

    /// At full speed, for when there is a reason to suspect the files.
    pub async fn verify(self: &Arc<Self>) -> Result<()> {
        self.scrub(|_| std::future::ready(ControlFlow::Continue(()))).await
    }

    /// Awaits `pause` after each step, with the number of bytes that it read.
    pub async fn scrub<F: Future<Output = ControlFlow<()>>>(self: &Arc<Self>, pause: impl Fn(u64) -> F) -> Result<()> {
        let Some(hosted) = self.hosted() else { return Ok(()) };
        self.check_sound(&hosted)?;
        let (bytes, segments) = hosted.on_disk(|shard| Ok((shard.mend_manifest_and_log()?, shard.segments()))).await?;
        // A pause must not keep a shard that has been closed, nor its files.
        let shard = Arc::downgrade(&hosted);
        drop(hosted);
        let mut flow = pause(bytes).await;
        for segment in segments {
            let mut next = Some(0);
            while let (ControlFlow::Continue(()), Some(start)) = (flow, next) {
                let (Some(hosted), Some(segment)) = (shard.upgrade(), segment.upgrade()) else { break };
                let len = segment.disk_bytes();
                let step = hosted.on_disk(move |shard| shard.verify_segment(&segment, start)).await;
                self.check_sound(&hosted)?;
                drop(hosted);
                next = step?;
                flow = pause(next.map_or(len, |next| next as u64) - start as u64).await;
            }
        }
        Ok(())
    }
}
