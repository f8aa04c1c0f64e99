//! Searches for features that want rows: whole aggregations, and scans of columns.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use shardfold_agg_core::limits::{Limits, MemoryPool, Reservation};
use shardfold_agg_core::search::{
    FetchedHit, Page, RenderOptions, Rendered, Scan, ScanPosition, SearchOptions, SearchRequest, Tabular,
};
use shardfold_cluster::Target;
use shardfold_model::Result;

use super::prepare::{CONTEXT_KEEP_ALIVE, shard_targets};
use super::rounds::{Gathered, Rounds};
use super::session::{Session, ShardTarget};
use super::{Scope, hit};
use crate::{Coordinator, offload};

/// Reads one view of one shard, which its first page pins. If its copy is lost after that, it fails.
pub struct ShardScan {
    session: Session,
    request: Arc<SearchRequest>,
    memory: Arc<MemoryPool>,
    progress: Progress,
}

enum Progress {
    New,
    At(ScanPosition),
    Done,
}

pub struct ScannedPage {
    pub page: Page,
    /// One for each row, if the scan fetches.
    pub hits: Vec<FetchedHit>,
    pub memory: Reservation,
}

impl Coordinator {
    /// The aggregations of `body`, whose buckets only memory limits, and the number of documents that match.
    pub async fn aggregate(&self, targets: &[Target], body: Value) -> Result<(Rendered, u64)> {
        let request = self.parse_tabular(targets, body, Tabular::Groups)?;
        let mut session = self.session(all_shards(targets)?);
        let mut rounds = Rounds::new(&mut session, request, self.memory.clone(), Instant::now());
        let Gathered { reduction, .. } = rounds.gather().await?;
        let total = reduction.total_hits();
        Ok((rounds.compute(move || reduction.render(Vec::new(), RenderOptions::default())).await?, total))
    }

    /// One for each shard. `body` has the query, and says what a fetched hit shows.
    pub fn scan(&self, target: &Target, body: Value, scan: Scan) -> Result<Vec<ShardScan>> {
        let targets = std::slice::from_ref(target);
        let request = self.parse_tabular(targets, body, Tabular::Rows(scan))?;
        let scan = |shard| ShardScan {
            session: self.session(vec![shard]),
            request: request.clone(),
            memory: self.memory.clone(),
            progress: Progress::New,
        };
        Ok(all_shards(targets)?.into_iter().map(scan).collect())
    }

    pub(super) fn session(&self, shards: Vec<ShardTarget>) -> Session {
        Session::new(self.placement.clone(), Arc::default(), shards, false, CONTEXT_KEEP_ALIVE)
    }

    fn parse_tabular(&self, targets: &[Target], mut body: Value, tabular: Tabular) -> Result<Arc<SearchRequest>> {
        body["size"] = 0.into();
        let mappings: Vec<_> = targets.iter().map(|target| target.index.definition.mapping.clone()).collect();
        let options = SearchOptions { max_buckets: usize::MAX, ..self.search_options() };
        Ok(SearchRequest::parse_within(body, &mappings, options, self.reservation())?.for_table(tabular).into())
    }
}

impl ShardScan {
    /// No page is empty.
    pub async fn next_page(&mut self) -> Result<Option<ScannedPage>> {
        let mut rounds = Rounds::new(&mut self.session, self.request.clone(), self.memory.clone(), Instant::now());
        let Gathered { reduction, hits, memory: fetched } = match self.progress {
            Progress::New => rounds.gather().await?,
            Progress::At(position) => rounds.page_at(position).await?,
            Progress::Done => return Ok(None),
        };
        drop(rounds);
        self.session.pinned = true;
        // The rounds are over, and have cancelled their limits.
        let mut memory = Limits::new(self.memory.clone(), None).reservation();
        let page = reduction.into_page(&mut memory)?;
        self.progress = page.next.map_or(Progress::Done, Progress::At);
        if page.rows() == 0 {
            return Ok(None);
        }
        let show = move || Ok(Some(ScannedPage { page, hits: hit::members_of_all(hits, &mut memory)?, memory }));
        offload(fetched.bytes(), show).await
    }
}

pub(super) fn all_shards(targets: &[Target]) -> Result<Vec<ShardTarget>> {
    let mut shards = Vec::new();
    for target in targets {
        shards.extend(shard_targets(target, &Scope::default())?);
    }
    Ok(shards)
}
