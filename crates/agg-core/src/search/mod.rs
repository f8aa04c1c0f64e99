//! A search from request to answer: [`SearchRequest`] on the coordinator, [`ShardSearch`] on each shard, and
//! [`Reduction`] on the coordinator again.

mod reduction;
mod rendered;
mod request;
mod rows;
mod shard;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;

pub use reduction::{FetchedHit, Reduction, RenderOptions};
pub use rendered::Rendered;
pub use request::{SearchOptions, SearchRequest};
pub use rows::Rows;
pub use shard::{Matches, ShardSearch};

use crate::data::Digests;
pub use crate::hits::{Cursor, DocAddress, FetchOptions, FieldRequest};
use crate::profile::Profile;
use crate::rank::Ask;
use crate::state::State;

/// A later round's question to every shard: what it wants of each top-level aggregation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refinement(Vec<Ask>);

/// A shard's answer to one round.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShardAnswer {
    hits: State,
    aggregations: Vec<State>,
    profile: Profile,
    digests: Option<Box<Digests>>,
}

impl ShardAnswer {
    /// Whether merging it takes long enough to keep off the threads that serve connections.
    pub fn is_large(&self) -> bool {
        self.heap_bytes() > 128 << 10
    }

    fn heap_bytes(&self) -> usize {
        self.aggregations.iter().chain([&self.hits]).map(State::heap_bytes).sum()
    }

    fn merge(&mut self, other: Self, request: &SearchRequest) -> Result<()> {
        self.hits.merge(other.hits)?;
        self.digests = other.digests;
        if !request.is_profiled {
            return State::merge_all(&mut self.aggregations, other.aggregations);
        }
        self.profile.add(other.profile);
        self.profile.merge_timed(&request.aggregations, &mut self.aggregations, other.aggregations)
    }
}
