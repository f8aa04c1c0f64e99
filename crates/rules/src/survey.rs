//! Which steps of time have documents, and their digests, whatever a rule's filter.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use shardfold_agg_core::data::{Digest, DigestQuery};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_cluster::Target;
use shardfold_model::Result;
use shardfold_wire::Maintenance;

use crate::Rules;
use crate::shared::Shared;
use crate::spec::Spec;

const CONCURRENT_SHARDS: usize = 16;

/// Work that rules share, by the uuids of its indices.
#[derive(Default)]
pub struct Surveys {
    taken: Shared<(Vec<String>, Question), i64, Arc<Survey>>,
    refreshes: Shared<Vec<String>, Instant, ()>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Question {
    field: String,
    step: i64,
    times: Range<i64>,
    /// Whether every write that has been acknowledged must count.
    refreshes: bool,
}

pub struct Survey {
    /// By the start of each step. A document is in that of its earliest time.
    pub steps: BTreeMap<i64, Digest>,
    pub has_several_times: bool,
    pub ended: Instant,
}

impl Question {
    /// About all that matters to the windows that end in `after + 1..=last`.
    pub fn new(spec: &Spec, after: i64, last: i64, refreshes: bool) -> Self {
        let windows = spec.windows;
        let start = windows.floor(windows.floor(after) + windows.step - windows.reach());
        Self { field: spec.time_field.clone(), step: windows.step, times: start.min(last)..last, refreshes }
    }
}

impl Survey {
    pub fn may_have_events(&self, times: Range<i64>, step: i64) -> bool {
        self.has_several_times || self.steps.range(times.start - step + 1..times.end).next().is_some()
    }
}

impl Rules {
    /// A survey that began at `earliest` or later.
    pub(crate) async fn shared_survey(
        &self,
        targets: &[Target],
        question: Question,
        earliest: i64,
    ) -> Result<Arc<Survey>> {
        let key = (uuids(targets), question.clone());
        self.surveys.taken.since(key, earliest, || self.clock.now(), self.survey(targets, question)).await
    }

    /// Copies refresh at their own moments. After this, all show at least what a survey that had ended at `time` saw.
    pub(crate) async fn level_copies(&self, targets: &[Target], time: Instant) -> Result<()> {
        let indices = targets.iter().map(|target| &target.index).filter(|index| index.settings.replicas() > 0);
        let replicated = indices.cloned().collect_vec();
        let refresh = async { self.coordinator.maintain(&replicated, Maintenance::Refresh).await.map(drop) };
        self.surveys.refreshes.since(uuids(targets), time, Instant::now, refresh).await
    }

    pub(crate) async fn survey(&self, targets: &[Target], question: Question) -> Result<Arc<Survey>> {
        let (coordinator, indices) =
            (&self.coordinator, targets.iter().map(|target| target.index.clone()).collect_vec());
        if question.refreshes {
            coordinator.maintain(&indices, Maintenance::Refresh).await?;
        }
        let query = DigestQuery { field: question.field, width: question.step, ranges: vec![question.times] };
        let mut asks = Vec::new();
        for index in indices {
            let known_version = index.definition.version;
            for mut shard in coordinator.shard_readers(&Target { index, filter: None, routing: None })? {
                let request = SearchRequest::for_digests(query.clone(), SearchOptions::UNLIMITED)?;
                asks.push(
                    async move { Result::<_>::Ok((shard.search(request).await?.0.into_digests(), known_version)) },
                );
            }
        }
        let mut answers = stream::iter(asks).buffer_unordered(CONCURRENT_SHARDS);
        let (mut steps, mut has_several_times) = (BTreeMap::<_, Digest>::new(), false);
        while let Some((digests, known_version)) = answers.try_next().await? {
            if digests.index_version > known_version {
                // The documents may have a field whose type this node would otherwise have to guess.
                coordinator.metadata.catch_up().await?;
            }
            has_several_times |= digests.has_several_times;
            digests.cells.into_iter().for_each(|(start, digest)| *steps.entry(start).or_default() += digest);
        }
        Ok(Survey { steps, has_several_times, ended: Instant::now() }.into())
    }
}

fn uuids(targets: &[Target]) -> Vec<String> {
    targets.iter().map(|target| target.index.definition.uuid.clone()).collect()
}
