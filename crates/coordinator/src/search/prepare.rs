//! From a search as it was asked to a parsed request and the shards that it goes to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_agg_core::weight;
use shardfold_cluster::{Rights, Target};
use shardfold_model::date::now_millis;
use shardfold_model::mapping::Mapping;
use shardfold_model::query::find_lookups;
use shardfold_model::{Error, Result};
use shardfold_wire::Visible;

use super::session::{Session, ShardTarget};
use super::{Scope, Search};
use crate::{Coordinator, GetRequest, Reservation, offload, shard_id, shard_number};

/// How long a shard waits for the next round before it takes its coordinator for dead.
pub(super) const CONTEXT_KEEP_ALIVE: Duration = Duration::from_mins(10);

/// Each look-up may bring a whole document into the request.
const MAX_LOOKUPS: usize = 64;

impl Coordinator {
    pub(super) async fn prepare(&self, indices: Vec<Target>, search: Search) -> Result<(Session, Arc<SearchRequest>)> {
        let mut body = Value::Object(search.body);
        let mut looked_up = self.reservation();
        self.fill_lookups(&mut body, &search.scope.options.rights, &mut looked_up).await?;
        let request = self.parse(body, &indices).await?;
        let mut targets = Vec::new();
        for target in &indices {
            targets.extend(shard_targets(target, &search.scope)?);
        }
        let keep_alive = CONTEXT_KEEP_ALIVE.max(request.timeout.unwrap_or_default());
        let session =
            Session::new(self.placement.clone(), search.scope.preference, targets, search.allow_partial, keep_alive);
        Ok((session, Arc::new(request)))
    }

    /// The cluster's limits, without those that indices set.
    pub fn search_options(&self) -> SearchOptions {
        let max_buckets = self.metadata.snapshot().settings.max_buckets();
        SearchOptions { now: now_millis(), max_buckets, max_result_window: usize::MAX }
    }

    /// Parses a body that no shard will be sent.
    pub async fn parse_search(&self, body: Value, mappings: Vec<Arc<Mapping>>) -> Result<SearchRequest> {
        self.parse_within_limits(body, mappings, self.search_options()).await
    }

    async fn parse_within_limits(
        &self,
        body: Value,
        mappings: Vec<Arc<Mapping>>,
        options: SearchOptions,
    ) -> Result<SearchRequest> {
        let limits = self.limits();
        let (memory, abandonment) = (limits.reservation(), limits.cancel_on_drop());
        let bytes = weight::of_parsed(&body);
        let request = offload(bytes, move || SearchRequest::parse_within(body, &mappings, options, memory)).await;
        abandonment.disarm();
        request
    }

    async fn parse(&self, mut body: Value, indices: &[Target]) -> Result<SearchRequest> {
        let settings = || indices.iter().map(|target| &target.index.settings);
        let max_result_window = settings().map(|settings| settings.max_result_window()).min().unwrap_or(usize::MAX);
        let options = SearchOptions { max_result_window, ..self.search_options() };
        let mappings: Vec<_> = indices.iter().map(|target| Arc::clone(&target.index.definition.mapping)).collect();
        if mappings.is_empty() {
            // With no index an answer has no aggregations, but mistakes in them are still refused.
            self.parse_within_limits(body.clone(), Vec::new(), options).await?;
            if let Some(members) = body.as_object_mut() {
                members.retain(|key, _| key != "aggs" && key != "aggregations");
            }
        }
        let request = self.parse_within_limits(body, mappings, options).await?;

        let terms = request.query.longest_terms_list();
        match settings().map(|settings| settings.max_terms_count()).min() {
            Some(limit) if terms > limit => Err(Error::illegal_argument(format!(
                "a [terms] query lists {terms} values, more than {limit}; list fewer or raise [index.max_terms_count]"
            ))),
            _ => Ok(request),
        }
    }

    /// Puts the values that `terms` queries take from other documents in place of their look-ups.
    async fn fill_lookups(&self, body: &mut Value, rights: &Rights, memory: &mut Reservation) -> Result<()> {
        let lookups = find_lookups(body)?;
        if lookups.len() > MAX_LOOKUPS {
            return Err(Error::illegal_argument(format!("a search may have at most {MAX_LOOKUPS} terms look-ups")));
        }
        for (lookup, slot) in lookups {
            let get = GetRequest {
                index: lookup.index.clone(),
                id: lookup.id.clone(),
                routing: lookup.routing.clone(),
                system: false,
            };
            let source = self.get(get, rights).await?.document.map(|document| document.source);
            memory.add_if_large(source.as_ref().map_or(0, |source| weight::of_tree(source.as_bytes())))?;
            let values = move |source: Option<String>| {
                Ok(lookup.values(source.as_deref().map(serde_json::from_str).transpose()?.as_ref()))
            };
            *slot = offload(source.as_ref().map_or(0, String::len), move || values(source)).await?;
        }
        Ok(())
    }
}

pub(super) fn shard_targets(target: &Target, scope: &Scope) -> Result<Vec<ShardTarget>> {
    let visible = target.filter.clone().map(Visible::parse).transpose()?.map(Arc::new);
    let numbers =
        shard_numbers(target, &scope.routing).into_iter().filter(|number| scope.preference.includes_shard(*number));
    Ok(numbers.map(|number| ShardTarget { shard: shard_id(&target.index, number), visible: visible.clone() }).collect())
}

/// Where both the request and an alias give routing values, only those that they share count.
fn shard_numbers(target: &Target, routing: &[String]) -> BTreeSet<u32> {
    let number = |value: &String| shard_number(&target.index, value);
    match &target.routing {
        None if routing.is_empty() => (0..target.index.definition.shards).collect(),
        None => routing.iter().map(number).collect(),
        Some(allowed) if routing.is_empty() => allowed.iter().map(number).collect(),
        Some(allowed) => routing.iter().filter(|value| allowed.contains(*value)).map(number).collect(),
    }
}
