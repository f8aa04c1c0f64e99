//! Finds the fewest stored states that answer a question, and the cells that must come from the documents instead.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use shardfold_agg_core::data::{CELL_TIMES, Digest};
use shardfold_agg_core::rollup::Projection;
use shardfold_model::date::now_millis;
use shardfold_model::{Error, Result};

use crate::cells::{self, Ranges};
use crate::definition::Definition;
use crate::duration;
use crate::reading::{CONCURRENT_SHARDS, Question, Reading};
use crate::source::Wanted;
use crate::store::Head;

#[derive(Default)]
pub struct Survey {
    pub stored: Vec<Head>,
    /// For each live shard, by width.
    pub fresh: Vec<BTreeMap<i64, Vec<Wanted>>>,
}

/// Documents are counted whether or not they match the definition's query.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Extent {
    pub stored_states: usize,
    pub stored_bytes: usize,
    pub stored_docs: u64,
    pub raw_docs: u64,
}

/// What becomes of a cell.
enum Verdict {
    Stored,
    Collect,
    LookWithin,
    Nothing,
}

/// One tier, as a question sees it.
struct Tier<'a> {
    definition: &'a Definition,
    times: &'a Range<i64>,
    width: i64,
}

impl Reading {
    /// Goes from the widest cells to the finest, and looks only within those that cannot be used whole.
    pub async fn survey(&mut self, question: &Question) -> Result<Survey> {
        let definition = &*self.definition;
        let all = Ranges::from_iter(
            [cells::around(&question.times, definition.widest())].into_iter().filter(|_| !question.times.is_empty()),
        );
        let mut survey = Survey { stored: Vec::new(), fresh: vec![BTreeMap::new(); self.shards.len()] };
        let mut live = vec![all.clone(); self.shards.len()];
        let mut gone = BTreeMap::<(String, u32), Ranges>::new();
        for (depth, &width) in definition.tiers.iter().enumerate() {
            let tier = Tier { definition, times: &question.times, width };
            let (indices, ranges): (Vec<&str>, Ranges) = if depth == 0 {
                (self.sources.keys().map(String::as_str).collect(), all.clone())
            } else {
                let open = self.shards.iter().zip(&live).filter(|(_, ranges)| !ranges.is_empty());
                let uuids =
                    open.map(|(shard, _)| &shard.index.definition.uuid).chain(gone.keys().map(|(uuid, _)| uuid));
                let uuids = uuids.filter_map(|uuid| self.sources.get_key_value(uuid)).map(|(uuid, _)| uuid.as_str());
                (uuids.unique().collect(), live.iter().chain(gone.values()).flat_map(Ranges::iter).collect())
            };
            let asks: Vec<_> =
                self.shards.iter_mut().zip(&live).map(|(shard, ranges)| shard.digests(width, ranges)).collect();
            let digests = stream::iter(asks).buffered(CONCURRENT_SHARDS).try_collect::<Vec<_>>();
            let (digests, mut heads) = futures::try_join!(digests, self.store.heads(&indices, width, &ranges))?;

            for (place, (shard, digests)) in self.shards.iter().zip(digests).enumerate() {
                let (mut heads, mut within) = (heads.remove(&shard.key()).unwrap_or_default(), Vec::new());
                for (start, digest) in digests {
                    let projection =
                        question.projection(definition, &shard.index.definition.mapping, definition.revision())?;
                    let (cell, head) = (start..start + width, heads.remove(&start));
                    match tier.judge_live(&cell, digest, head.as_ref(), &projection)? {
                        Verdict::Stored => survey.stored.extend(head),
                        Verdict::Collect => {
                            let wanted = Wanted { start, times: cells::overlap(&cell, tier.times), digest };
                            survey.fresh[place].entry(width).or_default().push(wanted);
                        }
                        Verdict::LookWithin => within.push(cell),
                        Verdict::Nothing => {}
                    }
                }
                live[place] = within.into_iter().collect();
            }

            let open = std::mem::take(&mut gone);
            for (key, heads) in heads {
                let Some(source) = self.sources.get(&key.0).filter(|source| !source.is_live) else { continue };
                let Some(ranges) = open.get(&key).or((depth == 0).then_some(&all)) else { continue };
                let (least, mut within) = (source.frozen.as_ref().map_or(0, |frozen| frozen.version), Vec::new());
                for head in heads.into_values().filter(|head| ranges.contains(head.start) && head.version >= least) {
                    match tier.judge_gone(&head, || question.projection(definition, &source.mapping, head.revision))? {
                        Verdict::Stored => survey.stored.push(head),
                        Verdict::LookWithin => within.push(head.cell()),
                        Verdict::Collect | Verdict::Nothing => {}
                    }
                }
                if !within.is_empty() {
                    gone.insert(key, within.into_iter().collect());
                }
            }
        }
        Ok(survey)
    }
}

impl Tier<'_> {
    fn judge_live(
        &self,
        cell: &Range<i64>,
        digest: Digest,
        head: Option<&Head>,
        projection: &Projection,
    ) -> Result<Verdict> {
        let is_current = |head: &Head| {
            head.has_states() && head.digest == Some(digest) && head.revision == self.definition.revision()
        };
        let wanted = cells::overlap(cell, self.times);
        Ok(match () {
            () if wanted.is_empty() => Verdict::Nothing,
            () if !self.fits(cell, projection)? => Verdict::LookWithin,
            () if wanted == *cell && head.is_some_and(is_current) => Verdict::Stored,
            // Nothing is stored within a cell that has no head.
            () if self.is_finest() || head.is_none() => Verdict::Collect,
            () => Verdict::LookWithin,
        })
    }

    fn judge_gone(&self, head: &Head, projection: impl Fn() -> Result<std::sync::Arc<Projection>>) -> Result<Verdict> {
        let (cell, wanted) = (head.cell(), cells::overlap(&head.cell(), self.times));
        Ok(match () {
            () if wanted.is_empty() => Verdict::Nothing,
            () if head.has_states() && wanted == cell && self.fits(&cell, &*projection()?)? => Verdict::Stored,
            () => Verdict::LookWithin,
        })
    }

    /// An interval that does not fit is an error, since there is nothing finer.
    fn fits(&self, cell: &Range<i64>, projection: &Projection) -> Result<bool> {
        match projection.boundary_within(cell) {
            Some(boundary) if self.is_finest() => Err(untiled(self.definition, [boundary])),
            boundary => Ok(boundary.is_none()),
        }
    }

    fn is_finest(&self) -> bool {
        self.width == self.definition.interval()
    }
}

impl Survey {
    pub fn extent(&self) -> Extent {
        Extent {
            stored_states: self.stored.len(),
            stored_bytes: self.stored.iter().map(|head| head.bytes).sum(),
            stored_docs: self.stored.iter().filter_map(|head| head.digest).map(|digest| digest.docs).sum(),
            raw_docs: self.wanted().map(|cell| cell.digest.docs).sum(),
        }
    }

    pub fn wanted(&self) -> impl Iterator<Item = &Wanted> {
        self.fresh.iter().flat_map(BTreeMap::values).flatten()
    }
}

/// Refuses buckets that the intervals do not tile at the ends of `times`, whether or not there is data there.
pub fn check_tiling(definition: &Definition, projection: &Projection, times: &Range<i64>) -> Result<()> {
    let mut ends: Vec<i64> =
        [times.start, times.end].into_iter().filter(|&end| end != CELL_TIMES.start && end != CELL_TIMES.end).collect();
    if ends.is_empty() {
        ends.push(now_millis());
    }
    let boundaries: Vec<i64> = ends.into_iter().flat_map(|end| projection.boundaries_after(end)).collect();
    match boundaries.iter().all(|boundary| boundary % definition.interval() == 0) {
        true => Ok(()),
        false => Err(untiled(definition, boundaries)),
    }
}

fn untiled(definition: &Definition, boundaries: impl IntoIterator<Item = i64>) -> Error {
    fn common_divisor(left: i64, right: i64) -> i64 {
        if right == 0 { left.abs() } else { common_divisor(right, left % right) }
    }
    let fitting = duration::print(boundaries.into_iter().fold(definition.interval(), common_divisor));
    Error::illegal_argument(format!(
        "the intervals of [{}] that [{}] stores do not tile these buckets; an interval of [{fitting}] would. Use a span \
         that is a multiple of the interval, in a time zone whose offset is one too",
        definition.spec.interval, definition.name
    ))
}
