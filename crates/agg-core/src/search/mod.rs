//! A search from request to answer: [`SearchRequest`] on the coordinator, [`ShardSearch`] on each shard, and
//! [`Reduction`] on the coordinator again.

mod reduction;
mod rendered;
mod request;
mod rows;
mod scan;
mod shard;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use shardfold_model::Result;

pub use reduction::{FetchedHit, Reduction, RenderOptions};
pub use rendered::Rendered;
pub use request::{SearchOptions, SearchRequest};
pub use rows::Rows;
pub use scan::{Page, PageColumn, PageValues, Scan, ScanPosition, Tabular};
pub use shard::{Matches, ShardSearch};

use crate::data::Digests;
pub use crate::hits::{Cursor, DocAddress, FetchOptions, FieldRequest, Highlight};
pub use crate::output::{Body, Json, Members, OutputBucket, Outputs};
use crate::profile::Profile;
use crate::rank::Ask;
use crate::state::State;

/// A later round's question to every shard.
#[derive(Debug, Serialize, Deserialize)]
pub struct Refinement(Wanted);

#[derive(Debug, Serialize, Deserialize)]
enum Wanted {
    /// Of each top-level aggregation.
    States(Vec<Ask>),
    Page(ScanPosition),
}

/// A shard's answer to one round.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShardAnswer {
    hits: State,
    aggregations: Vec<State>,
    profile: Profile,
    digests: Option<Box<Digests>>,
    page: Option<Box<Page>>,
}

impl Refinement {
    pub fn page_at(position: ScanPosition) -> Self {
        Self(Wanted::Page(position))
    }
}

impl ShardAnswer {
    pub const LARGE_BYTES: usize = 128 << 10;

    /// Whether merging it takes long enough to keep off the threads that serve connections.
    pub fn is_large(&self) -> bool {
        self.heap_bytes() > Self::LARGE_BYTES
    }

    pub fn heap_bytes(&self) -> usize {
        let states: usize = self.aggregations.iter().chain([&self.hits]).map(State::heap_bytes).sum();
        states + self.page.as_deref().map_or(0, Page::heap_bytes)
    }

    fn merge(&mut self, other: Self, request: &SearchRequest) -> Result<()> {
        self.hits.merge(other.hits)?;
        self.digests = other.digests;
        self.page = other.page;
        if !request.is_profiled {
            return State::merge_all(&mut self.aggregations, other.aggregations);
        }
        self.profile.add(other.profile);
        self.profile.merge_timed(&request.aggregations, &mut self.aggregations, other.aggregations)
    }
}
