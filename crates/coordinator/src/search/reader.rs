//! Several searches of one view of one shard, for features that work on partial states.

use std::sync::Arc;
use std::time::Instant;

use shardfold_agg_core::limits::{Limits, MemoryPool};
use shardfold_agg_core::search::{FetchedHit, Reduction, SearchRequest};
use shardfold_cluster::Target;
use shardfold_model::Result;

use super::hit;
use super::rounds::{Gathered, Rounds};
use super::session::{Session, ShardTarget};
use super::table::all_shards;
use crate::{Coordinator, offload};

/// Its first search pins the view. If the shard's times miss that search, no later one finds anything either. If its
/// copy is lost, searches fail.
pub struct ShardReader {
    number: u32,
    session: Session,
    memory: Arc<MemoryPool>,
}

impl Coordinator {
    /// One for each shard that a search of `target` would ask.
    pub fn shard_readers(&self, target: &Target) -> Result<Vec<ShardReader>> {
        let reader = |target: ShardTarget| ShardReader {
            number: target.shard.number,
            session: self.session(vec![target]),
            memory: self.memory.clone(),
        };
        Ok(all_shards(std::slice::from_ref(target))?.into_iter().map(reader).collect())
    }

    /// What [`ShardReader::search`] gives, for all the shards of `targets` as they are now.
    pub async fn reduce(&self, targets: &[Target], request: SearchRequest) -> Result<(Reduction, Vec<FetchedHit>)> {
        let session = self.session(all_shards(targets)?);
        ShardReader { number: 0, session, memory: self.memory.clone() }.search(request).await
    }
}

impl ShardReader {
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The settled states, and the hits that they show.
    pub async fn search(&mut self, request: SearchRequest) -> Result<(Reduction, Vec<FetchedHit>)> {
        let Gathered { reduction, hits, memory } = self.gather(request).await?;
        // The rounds are over, and have cancelled their limits.
        let mut members_memory = Limits::new(self.memory.clone(), None).reservation();
        let members = offload(memory.bytes(), move || hit::members_of_all(hits, &mut members_memory)).await?;
        Ok((reduction, members))
    }

    /// The `_source` of each hit.
    pub async fn sources(&mut self, request: SearchRequest) -> Result<Vec<String>> {
        Ok(self.gather(request).await?.hits.into_iter().map(|hit| hit.document.source).collect())
    }

    async fn gather(&mut self, request: SearchRequest) -> Result<Gathered> {
        let gathered =
            Rounds::new(&mut self.session, request.into(), self.memory.clone(), Instant::now()).gather().await;
        self.session.pinned = true;
        gathered
    }
}
