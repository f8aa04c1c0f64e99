//! The indices that a definition covers, and what their shards are asked.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use shardfold_agg_core::data::{Digest, DigestQuery, check_time_field};
use shardfold_agg_core::rollup::{Collection, Pieces};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_cluster::{IndexMetadata, IndicesOptions, Metadata, Target};
use shardfold_coordinator::{Coordinator, ShardReader};
use shardfold_model::mapping::Mapping;
use shardfold_model::{Error, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::cells::Ranges;
use crate::definition::{Definition, Spec};

/// What one search collects at most, unless a single cell has more.
const BATCH_CELLS: usize = 4096;
const BATCH_DOCS: u64 = 2 << 20;

/// One view of one shard of a source.
pub struct SourceShard {
    pub index: Arc<IndexMetadata>,
    pub number: u32,
    pub has_untimed: bool,
    pub has_several_times: bool,
    definition: Arc<Definition>,
    reader: ShardReader,
    /// States must not pass for current once an alias, of the index or of a field, makes the documents read otherwise.
    salt: u64,
}

/// A cell to collect, or the part of it that is wanted.
#[derive(Debug, Clone)]
pub struct Wanted {
    pub start: i64,
    pub times: Range<i64>,
    pub digest: Digest,
}

/// Cells of one width, which are collected a few at a time.
pub struct Batches {
    width: i64,
    /// The next is the last.
    waiting: Vec<Vec<Wanted>>,
}

pub fn matching(metadata: &Metadata, spec: &Spec) -> Result<Vec<Target>> {
    metadata.resolve(&spec.index, &resolving())
}

/// Hiding an index must not take its history away.
fn resolving() -> IndicesOptions {
    IndicesOptions { ignore_unavailable: true, expand_hidden: true, ..IndicesOptions::default() }
}

/// Whether only an alias makes `index` match.
pub fn is_aliased(metadata: &Metadata, spec: &Spec, index: &IndexMetadata) -> Result<bool> {
    let by_name = IndicesOptions { follow_aliases: false, ..resolving() };
    Ok(metadata.resolve(&spec.index, &by_name)?.iter().all(|target| target.index.name() != index.name()))
}

/// The matching indices. Of several that were restored from one, just the one that has been here longest counts.
pub fn live(metadata: &Metadata, spec: &Spec) -> Result<Vec<Target>> {
    let oldest_first = matching(metadata, spec)?.into_iter().sorted_by_key(|target| target.index.restored_millis);
    Ok(oldest_first.unique_by(|target| target.index.source.clone()).collect())
}

impl SourceShard {
    /// The view is pinned by the first call to [`Self::digests`], whose ranges must hold those of all later calls.
    pub fn all_of(coordinator: &Coordinator, definition: &Arc<Definition>, target: &Target) -> Result<Vec<Self>> {
        let index = &target.index;
        check_time_field(&index.definition.mapping, &definition.spec.time_field)
            .map_err(|error| error.in_index(index.name()))?;
        let fields =
            index.definition.mapping.aliases().map(|(alias, field)| format!("{alias}={}", field.path)).sorted();
        let salt = xxh3_64(target.filter.iter().map(ToString::to_string).chain(fields).join("\n").as_bytes());
        let shard = |reader: ShardReader| Self {
            index: index.clone(),
            number: reader.number(),
            has_untimed: false,
            has_several_times: false,
            definition: definition.clone(),
            reader,
            salt,
        };
        Ok(coordinator.shard_readers(target)?.into_iter().map(shard).collect())
    }

    /// How its heads are filed.
    pub fn key(&self) -> (String, u32) {
        (self.index.definition.uuid.clone(), self.number)
    }

    /// The cells of `width` in `ranges` that have documents.
    pub async fn digests(&mut self, width: i64, ranges: &Ranges) -> Result<BTreeMap<i64, Digest>> {
        if ranges.is_empty() {
            return Ok(BTreeMap::new());
        }
        let query = DigestQuery { field: self.definition.spec.time_field.clone(), width, ranges: ranges.cover() };
        let mut digests =
            self.reader.search(SearchRequest::for_digests(query, SearchOptions::UNLIMITED)?).await?.0.into_digests();
        if digests.index_version > self.index.definition.version {
            // The view may have a field whose type this node would have to guess.
            return Err(Error::new(ErrorKind::MappingOutdated, "the index's mapping keeps changing; try again"));
        }
        self.has_untimed |= digests.has_untimed;
        self.has_several_times |= digests.has_several_times;
        digests.cells.retain(|&start, _| ranges.contains(start));
        digests.cells.values_mut().for_each(|digest| digest.hash ^= self.salt);
        Ok(digests.cells)
    }

    /// The next cells and their pieces. A batch that does not fit in memory, or on which a script fails, is halved, so
    /// that an error is that of a single cell.
    pub async fn collect_next(&mut self, batches: &mut Batches) -> Option<(Vec<Wanted>, Result<Pieces>)> {
        loop {
            let mut cells = batches.waiting.pop()?;
            match self.collect(batches.width, &cells).await {
                Err(error) if matches!(error.kind, ErrorKind::MemoryBudget | ErrorKind::Script) && cells.len() > 1 => {
                    let later = cells.split_off(cells.len() / 2);
                    batches.waiting.extend([later, cells]);
                }
                outcome => return Some((cells, outcome)),
            }
        }
    }

    async fn collect(&mut self, width: i64, cells: &[Wanted]) -> Result<Pieces> {
        let ranges: Ranges = cells.iter().map(|cell| cell.times.clone()).collect();
        let request =
            collection(&self.definition, &self.index.definition.mapping, width, &ranges, self.has_several_times);
        let (reduction, fetched) =
            self.reader.search(request.map_err(|error| error.in_index(self.index.name()))?).await?;
        Pieces::new(reduction, fetched)
    }
}

/// The part of `mapping` that the definition's states are read with.
pub fn used_fields(definition: &Definition, mapping: &Arc<Mapping>) -> Result<Mapping> {
    // An index whose fields the aggregations cannot use gets its error when it has documents to collect.
    let request = collection(definition, mapping, definition.interval(), &Ranges::default(), false);
    mapping.pruned(request.iter().flat_map(SearchRequest::field_paths).chain([definition.spec.time_field.as_str()]))
}

/// The search that makes pieces.
fn collection(
    definition: &Definition,
    mapping: &Arc<Mapping>,
    width: i64,
    ranges: &Ranges,
    has_several_times: bool,
) -> Result<SearchRequest> {
    let Spec { time_field, query, .. } = &definition.spec;
    let cells = Collection { time_field, query, width, ranges: &ranges.cover(), has_several_times };
    let body = definition.layout(definition.revision())?.search(&cells);
    SearchRequest::parse(body, std::slice::from_ref(mapping), SearchOptions::UNLIMITED)
}

impl Batches {
    /// `cells` ascend.
    pub fn new(width: i64, cells: impl IntoIterator<Item = Wanted>) -> Self {
        let (mut waiting, mut docs) = (Vec::<Vec<Wanted>>::new(), 0);
        for cell in cells {
            docs += cell.digest.docs;
            match waiting.last_mut().filter(|batch| batch.len() < BATCH_CELLS && docs <= BATCH_DOCS) {
                Some(batch) => batch.push(cell),
                None => {
                    docs = cell.digest.docs;
                    waiting.push(vec![cell]);
                }
            }
        }
        waiting.reverse();
        Self { width, waiting }
    }
}
