//! One consistent look at a definition's sources, live and gone, and the merging of what a [`Survey`] finds there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};
use shardfold_agg_core::rollup::{Conjuncts, Content, Input, Origin, Projection, Rollup};
use shardfold_agg_core::search::SearchRequest;
use shardfold_cluster::{Metadata, Target};
use shardfold_coordinator::{Coordinator, offload};
use shardfold_model::mapping::Mapping;
use shardfold_model::{Error, Result};
use tokio::sync::Mutex;

use crate::Persisted;
use crate::cells::{self, Ranges};
use crate::definition::Definition;
use crate::source::{self, Batches, SourceShard};
use crate::store::{self, Frozen, Head, Record, StoreReader};
use crate::survey::Survey;

pub const CONCURRENT_SHARDS: usize = 16;

pub struct Reading {
    pub definition: Arc<Definition>,
    pub store: StoreReader,
    /// By the uuid of the index.
    pub sources: BTreeMap<String, Source>,
    /// Of the live sources.
    pub shards: Vec<SourceShard>,
}

pub struct Source {
    name: String,
    pub mapping: Arc<Mapping>,
    pub is_live: bool,
    /// If it is gone, and its states were made final.
    pub frozen: Option<Frozen>,
}

/// What is asked of a reading.
pub struct Question {
    pub request: Arc<SearchRequest>,
    pub times: Range<i64>,
    /// Conditions on the keys of groups.
    filter: Conjuncts,
    /// By the address of the mapping and the number of the layout.
    projections: parking_lot::Mutex<HashMap<(usize, usize), Arc<Projection>>>,
}

/// Empty while the rollup is on another thread.
struct SharedRollup(Mutex<Option<Rollup>>);

impl Reading {
    /// All of the history. The store is pinned after `metadata` was taken, so it has the final states of every index
    /// that `metadata` lacks.
    pub async fn of_history(
        coordinator: &Coordinator,
        metadata: &Metadata,
        definition: Arc<Definition>,
    ) -> Result<Self> {
        let live = source::live(metadata, &definition.spec)?;
        let (store, records) = StoreReader::open(coordinator, metadata, &definition.store, None).await?;
        let mut reading = Self::new(coordinator, definition, store, &live)?;
        let mut mappings = HashMap::<&str, Arc<Mapping>>::new();
        for record in gone(&records, metadata, &live) {
            let mapping = match mappings.get(record.mapping.get()) {
                Some(known) => known.clone(),
                None => store::decode(record.mapping.get())?,
            };
            mappings.insert(record.mapping.get(), mapping.clone());
            reading.sources.insert(
                record.uuid.clone(),
                Source { name: record.name.clone(), mapping, is_live: false, frozen: record.frozen.clone() },
            );
        }
        Ok(reading)
    }

    /// Just `targets`, which are live sources.
    pub fn of_indices(
        coordinator: &Coordinator,
        metadata: &Metadata,
        definition: Arc<Definition>,
        targets: &[Target],
    ) -> Result<Self> {
        let store = StoreReader::new(coordinator, metadata, &definition.store)?;
        Self::new(coordinator, definition, store, targets)
    }

    /// Those of the sources that may have `times`, each once. Never none.
    pub fn mappings(&self, times: &Range<i64>) -> Result<Vec<Arc<Mapping>>> {
        let near = self.sources.values().filter(|source| source.is_near(times)).map(|source| source.mapping.clone());
        let mut mappings: Vec<_> = near.unique_by(Arc::as_ptr).collect();
        let time_field = &self.definition.spec.time_field;
        if mappings.iter().all(|mapping| mapping.field(time_field).is_none()) {
            mappings.push(Mapping::parse(&json!({"properties": {time_field: {"type": "date"}}}))?.into());
        }
        Ok(mappings)
    }

    /// Parses `body` for the sources that may have `times`, and gives their mappings too. An index whose fields do not
    /// fit is in the way only if it has documents of those times.
    pub async fn parse(
        &mut self,
        coordinator: &Coordinator,
        body: Value,
        times: &Range<i64>,
    ) -> Result<(Arc<SearchRequest>, Vec<Arc<Mapping>>)> {
        let mappings = self.mappings(times)?;
        if let Ok(request) = coordinator.parse_search(body.clone(), mappings.clone()).await {
            return Ok((request.into(), mappings));
        }
        self.leave_out_others(times).await?;
        // Without a source no field is known, and so none can be missing.
        let has_sources = self.sources.values().any(|source| source.is_near(times));
        let mappings = if has_sources { self.mappings(times)? } else { Vec::new() };
        let error = match coordinator.parse_search(body.clone(), mappings.clone()).await {
            Ok(request) => return Ok((request.into(), mappings)),
            Err(error) => error,
        };
        let mut misfits = Vec::new();
        for source in self.sources.values().filter(|source| source.is_near(times)) {
            if coordinator.parse_search(body.clone(), vec![source.mapping.clone()]).await.is_err() {
                misfits.push(source.name.as_str());
            }
        }
        Err(match misfits[..] {
            [name, ..] if misfits.len() < self.sources.len() => {
                Error { reason: format!("in the index [{name}]: {}", error.reason), ..error.in_index(name) }
            }
            _ => error,
        })
    }

    /// Drops the live sources that have no documents near `times`.
    async fn leave_out_others(&mut self, times: &Range<i64>) -> Result<()> {
        let width = self.definition.widest();
        let (ranges, mut near) = (Ranges::from_iter([cells::around(times, width)]), HashSet::new());
        for shard in &mut self.shards {
            if !shard.digests(width, &ranges).await?.is_empty() {
                near.insert(shard.key().0);
            }
        }
        self.shards.retain(|shard| near.contains(&shard.index.definition.uuid));
        self.sources.retain(|uuid, source| !source.is_live || near.contains(uuid));
        Ok(())
    }

    pub async fn merge(mut self, persisted: &Persisted, question: &Question, survey: Survey) -> Result<Rollup> {
        let limits = persisted.coordinator.limits();
        let guard = limits.cancel_on_drop();
        let rollup = SharedRollup(Mutex::new(Some(Rollup::new(question.request.clone(), &limits))));
        let (definition, sources) = (&*self.definition, &self.sources);
        let projection = |uuid: &str, revision| match sources.get(uuid) {
            Some(source) => question.projection(definition, &source.mapping, revision),
            None => Err(Error::internal("a state has no source")),
        };

        let stored = async {
            let (cache, store) = (&persisted.cache, Arc::<str>::from(&*definition.store));
            let input = |head: &Head, content| {
                Ok(Input { cell: head.cell(), projection: projection(&head.index, head.revision)?, content })
            };
            let keeps = cache.has_room_for(&survey.stored);
            let (mut cached, mut cached_bytes, mut uncached) = (Vec::new(), 0, Vec::new());
            for key in survey.stored.into_iter().map(|head| (store.clone(), head)) {
                match cache.get(&key) {
                    Some(piece) => {
                        cached_bytes += key.1.bytes;
                        cached.push(input(&key.1, Content::Decoded(piece))?);
                    }
                    None => uncached.push(key.1),
                }
            }
            rollup.add(cached, cached_bytes).await?;

            let mut memory = limits.reservation();
            for (heads, bytes) in store::batches(&uncached) {
                memory.set(3 * bytes)?;
                let inputs = self.store.states(heads).await?.into_iter().map(|(head, states)| {
                    let (cache, key) = (keeps.then(|| cache.clone()), (store.clone(), head.clone()));
                    let on_decoded = Box::new(move |piece| _ = cache.map(|cache| cache.keep(key, piece)));
                    input(&head, Content::Stored { states, on_decoded })
                });
                rollup.add(inputs.collect::<Result<_>>()?, bytes).await?;
            }
            Ok(())
        };
        let collect = self.shards.iter_mut().zip(survey.fresh).map(|(shard, fresh)| {
            let (rollup, projection) = (&rollup, &projection);
            async move {
                for (width, cells) in fresh {
                    let (mut batches, projection) =
                        (Batches::new(width, cells), projection(&shard.index.definition.uuid, definition.revision())?);
                    while let Some((cells, pieces)) = shard.collect_next(&mut batches).await {
                        let mut pieces = pieces?;
                        let input = |start| Input {
                            cell: start..start + width,
                            projection: projection.clone(),
                            content: Content::Decoded(pieces.take(start).into()),
                        };
                        let inputs = cells.iter().map(|cell| cell.start).map(input).collect();
                        rollup.add(inputs, pieces.bytes()).await?;
                    }
                }
                Ok::<_, Error>(())
            }
        });
        let fresh = stream::iter(collect.collect::<Vec<_>>()).buffer_unordered(CONCURRENT_SHARDS).try_collect::<()>();
        futures::try_join!(stored, fresh)?;
        guard.disarm();
        rollup.0.into_inner().ok_or_else(|| Error::internal("a rollup was lost"))
    }

    fn new(
        coordinator: &Coordinator,
        definition: Arc<Definition>,
        store: StoreReader,
        live: &[Target],
    ) -> Result<Self> {
        let (mut sources, mut shards) = (BTreeMap::new(), Vec::new());
        for target in live {
            let index = &target.index.definition;
            sources.insert(
                index.uuid.clone(),
                Source { name: index.name.clone(), mapping: index.mapping.clone(), is_live: true, frozen: None },
            );
            shards.extend(SourceShard::all_of(coordinator, &definition, target)?);
        }
        Ok(Self { definition, store, sources, shards })
    }
}

/// The records whose states count although their index is gone. A restored index replaces those of its source, and once
/// it is gone too the fullest counts, so that a look at an early backup loses nothing. An index that left its alias had
/// stopped counting before it went.
pub fn gone<'a>(records: &'a [Record], metadata: &Metadata, live: &[Target]) -> Vec<&'a Record> {
    let existing: HashSet<&str> = metadata.indices.values().map(|index| index.definition.uuid.as_str()).collect();
    let replaced: HashSet<&str> = live.iter().map(|target| target.index.source.as_str()).collect();
    let counts = |record: &&Record| {
        !existing.contains(record.uuid.as_str())
            && !replaced.contains(record.source.as_str())
            && (record.frozen.is_some() || !record.is_aliased)
    };
    let fullness = |record: &Record| record.frozen.as_ref().map(|frozen| (!frozen.is_purged, frozen.docs));
    let best_first =
        records.iter().filter(counts).sorted_by_key(|record| Reverse((fullness(record), record.made_millis)));
    best_first.unique_by(|record| &record.source).collect()
}

impl Source {
    fn is_near(&self, times: &Range<i64>) -> bool {
        self.frozen.as_ref().is_none_or(|own| !cells::overlap(&own.times, times).is_empty())
    }
}

impl Question {
    pub fn new(request: Arc<SearchRequest>, times: Range<i64>, filter: Conjuncts) -> Self {
        Self { request, times, filter, projections: parking_lot::Mutex::default() }
    }

    pub fn projection(
        &self,
        definition: &Definition,
        mapping: &Arc<Mapping>,
        revision: usize,
    ) -> Result<Arc<Projection>> {
        let key = (Arc::as_ptr(mapping).addr(), revision);
        if let Some(known) = self.projections.lock().get(&key) {
            return Ok(known.clone());
        }
        let (layout, time_field) = (definition.layout(revision)?, &definition.spec.time_field);
        let origin = Origin { layout, mapping, time_field, is_outdated: revision < definition.revision() };
        let projection = Arc::new(Projection::new(&self.request, &self.filter, origin)?);
        self.projections.lock().insert(key, projection.clone());
        Ok(projection)
    }
}

impl SharedRollup {
    async fn add(&self, inputs: Vec<Input>, bytes: usize) -> Result<()> {
        let mut shared = self.0.lock().await;
        let mut rollup = shared.take().ok_or_else(|| Error::internal("a rollup was lost"))?;
        *shared = Some(offload(bytes, move || rollup.add(inputs).map(|()| rollup)).await?);
        Ok(())
    }
}
