//! `_search` from stored states: of a definition's read-only index, and of live indices when that gives the same answer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use itertools::Itertools;
use serde::Serialize;
use shardfold_agg_core::data::CELL_TIMES;
use shardfold_agg_core::rollup::{Conjuncts, Rollup};
use shardfold_cluster::{IndexMetadata, Metadata, Right, Rights, Target};
use shardfold_coordinator::{Search, SearchResponse, ShardReport, Shortcut, until};
use shardfold_model::index::IndexDefinition;
use shardfold_model::mapping::Mapping;
use shardfold_model::query::Query;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::run_blocking;

use crate::catalog::Definitions;
use crate::definition::{Definition, Name};
use crate::reading::{Question, Reading};
use crate::survey::{Extent, check_tiling};
use crate::{Persisted, cells, source};

/// Work is counted in documents searched. Below this much, either way takes about a millisecond.
const TRIVIAL_WORK: u64 = 1 << 19;
const WORK_PER_STORED_BYTE: u64 = 1;
/// Such a document goes through every stored aggregation, and no bucket is left out.
const WORK_PER_COLLECTED_DOC: u64 = 3;

/// A merged answer, and how it came about.
struct Merged {
    rollup: Rollup,
    name: Name,
    extent: Extent,
    shards: usize,
}

/// What the profile says.
#[derive(Serialize)]
struct Usage {
    /// Only for a caller who may read it.
    #[serde(flatten)]
    name: Option<Name>,
    #[serde(flatten)]
    extent: Extent,
}

#[async_trait]
impl Shortcut for Persisted {
    async fn search(&self, search: &Search) -> Result<Option<(SearchResponse, u64)>> {
        let (start, metadata) = (Instant::now(), self.coordinator.metadata.snapshot());
        let definitions = self.catalog.all(&metadata)?;
        if let Some(definition) = readable(&definitions, &search.scope.indices, &search.scope.options.rights) {
            let merged = self.persistently(|| self.search_history(&definition.name, search, start)).await?;
            return merged.answer(search, start).await.map(Some);
        }
        let rights = &search.scope.options.rights;
        if let Some(name) = search.scope.indices.split(',').find(|name| readable(&definitions, name, rights).is_some())
        {
            return Err(Error::illegal_argument(format!("[{name}] holds aggregates, and must be searched alone")));
        }
        let has_aggregations = ["aggs", "aggregations"].into_iter().any(|name| search.body.contains_key(name));
        if definitions.is_empty()
            || !has_aggregations
            || search.skip_persisted
            || search.scroll.is_some()
            || !search.scope.routing.is_empty()
        {
            return Ok(None);
        }
        let targets = metadata.resolve(&search.scope.indices, &search.scope.options)?;
        let is_whole = |target: &Target| {
            (0..target.index.definition.shards).all(|shard| search.scope.preference.includes_shard(shard))
        };
        if !targets.iter().all(is_whole) {
            return Ok(None);
        }
        let covering = definitions.values().filter(|definition| covers(&metadata, definition, &targets));
        for definition in covering.sorted_by_key(|definition| std::cmp::Reverse(definition.interval())) {
            match self.search_live(&metadata, definition, &targets, search, start).await {
                Ok(Some(answer)) => return Ok(Some(answer)),
                Ok(None) => {}
                // The documents give the answer, or the error that the request deserves.
                Err(error) => tracing::debug!(persisted = %definition.name, %error, "cannot answer a search"),
            }
        }
        Ok(None)
    }

    async fn index(&self, name: &str, rights: &Rights) -> Result<Option<Arc<IndexMetadata>>> {
        let metadata = self.coordinator.metadata.snapshot();
        let definitions = self.catalog.all(&metadata)?;
        let Some(definition) = readable(&definitions, name, rights) else { return Ok(None) };
        let mappings =
            Reading::of_history(&self.coordinator, &metadata, definition.clone()).await?.mappings(&CELL_TIMES)?;
        let mut shown = Mapping::default();
        for mapping in &mappings {
            let used = source::used_fields(definition, mapping)?;
            shown = shown
                .with_settings(used.settings().clone())
                .and_then(|shown| shown.overlaid(&used.to_json()))
                .unwrap_or(used);
        }
        let store = metadata.index(&definition.store)?;
        let index = IndexDefinition {
            name: name.to_owned(),
            mapping: shown.into(),
            ..IndexDefinition::clone(&store.definition)
        };
        Ok(Some(IndexMetadata { definition: index.into(), ..IndexMetadata::clone(store) }.into()))
    }
}

impl Persisted {
    async fn search_history(&self, name: &Name, search: &Search, start: Instant) -> Result<Merged> {
        let (coordinator, metadata) = (&self.coordinator, self.coordinator.metadata.snapshot());
        let definition = self.catalog.get(&metadata, name)?;
        if search.scroll.is_some() || !search.scope.routing.is_empty() {
            let reason =
                format!("[{}] holds aggregates and no documents, so it takes no [scroll] or [routing]", name.index());
            return Err(Error::illegal_argument(reason));
        }
        let mut reading = Reading::of_history(coordinator, &metadata, definition.clone()).await?;
        let query =
            search.body.get("query").filter(|query| !query.is_null()).map_or(Ok(Query::MatchAll), Query::parse)?;
        let mut filter = Conjuncts::of(&query);
        filter.remove(&Conjuncts::of(&Query::parse(&definition.spec.query)?));
        let asked =
            take_times(&mut filter, &definition, &reading.mappings(&CELL_TIMES)?, coordinator.search_options().now)?;
        let asked = cells::starting_in(&asked.unwrap_or(CELL_TIMES), definition.interval());
        let times = cells::overlap(&asked, &definition.retained(definition.interval()));

        let (request, _) = reading.parse(coordinator, search.body.clone().into(), &times).await?;
        let mappings = reading.mappings(&times)?;
        let question = Question::new(request.clone(), times, filter);
        check_tiling(&definition, &*question.projection(&definition, &mappings[0], definition.revision())?, &asked)?;
        until(request.timeout.and_then(|timeout| start.checked_add(timeout)), async {
            let survey = reading.survey(&question).await?;
            let extent = survey.extent();
            Ok(Merged { rollup: reading.merge(self, &question, survey).await?, name: name.clone(), extent, shards: 1 })
        })
        .await
    }

    /// `None` if the documents must answer, or would do so sooner.
    async fn search_live(
        &self,
        metadata: &Metadata,
        definition: &Arc<Definition>,
        targets: &[Target],
        search: &Search,
        start: Instant,
    ) -> Result<Option<(SearchResponse, u64)>> {
        let coordinator = &self.coordinator;
        let mappings: Vec<_> = targets.iter().map(|target| target.index.definition.mapping.clone()).collect();
        let request = Arc::new(coordinator.parse_search(search.body.clone().into(), mappings.clone()).await?);
        let mut filter = Conjuncts::of(&request.query);
        if !filter.remove(&Conjuncts::of(&Query::parse(&definition.spec.query)?)) {
            return Ok(None);
        }
        let times = take_times(&mut filter, definition, &mappings, request.now)?;
        let question = Question::new(request.clone(), times.clone().unwrap_or(CELL_TIMES), filter);
        let projection = question.projection(definition, &mappings[0], definition.revision())?;
        check_tiling(definition, &projection, &question.times)?;
        if projection.has_hits() || !request.may_skip_shards() {
            return Ok(None);
        }

        let merge = async {
            let mut reading = Reading::of_indices(coordinator, metadata, definition.clone(), targets)?;
            let survey = reading.survey(&question).await?;
            let (extent, shards) = (survey.extent(), reading.shards.len());
            // A cell holds a document once, and only if it has a time.
            let is_irregular =
                reading.shards.iter().any(|shard| shard.has_several_times || (shard.has_untimed && times.is_none()));
            if is_irregular || !is_worthwhile(extent) {
                return Ok(None);
            }
            let rollup = reading.merge(self, &question, survey).await?;
            Ok(rollup.counts_documents().then(|| Merged { rollup, name: definition.name.clone(), extent, shards }))
        };
        let Some(merged) = until(request.timeout.and_then(|timeout| start.checked_add(timeout)), merge).await? else {
            return Ok(None);
        };
        let (mut response, total) = merged.answer(search, start).await?;
        if request.wants_hits() {
            let mut for_hits = Search { allow_partial: false, ..search.clone() };
            for_hits.body.retain(|name, _| name != "aggs" && name != "aggregations");
            response.rendered.show_hits_of(coordinator.search(for_hits).await?.rendered)?;
            response.took = start.elapsed().as_millis();
        }
        Ok(Some((response, total)))
    }
}

impl Merged {
    async fn answer(self, search: &Search, start: Instant) -> Result<(SearchResponse, u64)> {
        let (Self { rollup, name, extent, shards }, options) = (self, search.render);
        let (mut rendered, total) = run_blocking(move || {
            let reduction = rollup.finish()?;
            let total = reduction.total_hits();
            Ok((reduction.render(Vec::new(), options)?, total))
        })
        .await?;
        let name = Some(name).filter(|name| search.scope.options.rights.allows(Right::Read, &name.index()));
        rendered.add_to_profile("persisted", &Usage { name, extent })?;
        let (shards, is_large) =
            (ShardReport { total: shards, successful: shards, ..ShardReport::default() }, rendered.is_large());
        Ok((
            SearchResponse {
                scroll_id: None,
                took: start.elapsed().as_millis(),
                timed_out: false,
                shards,
                rendered,
                is_large,
            },
            total,
        ))
    }
}

/// To a caller who may not read it, a definition's index is like any other name, so the refusal does not reveal it.
fn readable<'a>(definitions: &'a Definitions, name: &str, rights: &Rights) -> Option<&'a Arc<Definition>> {
    definitions.get(name).filter(|_| rights.allows(Right::Read, name))
}

/// Whether the definition stores each of the targets, as the request sees it.
fn covers(metadata: &Metadata, definition: &Definition, targets: &[Target]) -> bool {
    let live = source::live(metadata, &definition.spec).unwrap_or_default();
    let live: HashMap<&str, &Target> = live.iter().map(|source| (source.index.name(), source)).collect();
    let is_source = |target: &Target| {
        live.get(target.index.name())
            .is_some_and(|source| source.filter == target.filter && source.routing == target.routing)
    };
    !targets.is_empty() && targets.iter().all(is_source)
}

/// Takes the ranges on the time field out of `filter`. All the indices must read their dates alike.
fn take_times(
    filter: &mut Conjuncts,
    definition: &Definition,
    mappings: &[Arc<Mapping>],
    now: i64,
) -> Result<Option<Range<i64>>> {
    let (name, whole) = (&definition.spec.time_field, filter.clone());
    let fields =
        mappings.iter().filter_map(|mapping| mapping.field(name)).unique_by(|field| field.date_format.pattern());
    let readings = fields.map(|field| {
        *filter = whole.clone();
        filter.take_times(name, field, now)
    });
    readings.collect::<Result<Vec<_>>>()?.into_iter().all_equal_value().map_err(|_| {
        let reason = format!("the indices do not read the dates of [{name}] alike; give the range a [format]");
        Error::new(ErrorKind::QueryShard, reason)
    })
}

fn is_worthwhile(extent: Extent) -> bool {
    let work = extent.stored_bytes as u64 * WORK_PER_STORED_BYTE + extent.raw_docs * WORK_PER_COLLECTED_DOC;
    extent.stored_states > 0 && work <= TRIVIAL_WORK.max(extent.stored_docs + extent.raw_docs)
}
