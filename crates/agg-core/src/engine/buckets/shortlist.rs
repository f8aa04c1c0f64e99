//! Chooses which of a parent's buckets a shard sends.

use std::cmp::Ordering;

use shardfold_model::Result;
use shardfold_model::query::Query;

use super::{BucketCollector, make_room};
use crate::data::BLOCK_LEN;
use crate::engine::{BucketIds, Ids, Picker};
use crate::key::Key;
use crate::rank::{Coverage, Cutoffs, Order, Ranking};

/// Bucket ids in no particular order, with what the coordinator must know of the others.
pub struct Shortlist {
    pub buckets: Vec<u32>,
    pub cutoffs: Option<Box<Cutoffs>>,
}

/// The best buckets in no particular order, and the size of the field that they were chosen from.
struct Best {
    candidates: Vec<Candidate>,
    total_docs: u64,
}

struct Candidate {
    bucket: u32,
    /// The merit by the order's first criterion, and by the others.
    merit: f64,
    tie_breakers: Vec<f64>,
}

impl BucketCollector {
    pub(super) fn all(&self, parent: u32) -> Vec<u32> {
        self.table.counts.filled(self.table.index.under(parent))
    }

    /// The first round's list.
    pub(super) fn top(&mut self, parent: u32, ranking: &Ranking) -> Result<Shortlist> {
        let len = ranking.first_round_len();
        if let Some(least_merit) = ranking.least_merit() {
            return self.beyond(parent, ranking, least_merit, len);
        }
        if ranking.shard_size.is_some() {
            let best = self.best(parent, ranking, len, f64::NEG_INFINITY)?;
            let cutoff =
                best.candidates.iter().map(|sent| sent.merit).reduce(f64::min).filter(|_| best.candidates.len() == len);
            return Ok(self.shortlist(best, cutoff, &ranking.order));
        }
        if let Some(whole) = self.whole_list(parent, ranking, len) {
            return Ok(whole);
        }
        // A few more buckets cost less than another round.
        let mut best = self.best(parent, ranking, len.saturating_mul(2).saturating_add(1), f64::NEG_INFINITY)?;
        let len = if best.candidates.len() <= len.saturating_mul(2) { best.candidates.len() } else { len };
        let cutoff = self.keep_best(&ranking.order, &mut best.candidates, len).map(|next| next.merit);
        Ok(self.shortlist(best, cutoff, &ranking.order))
    }

    /// All of the parent's buckets if there are at most `len`, which then need no ranking.
    fn whole_list(&self, parent: u32, ranking: &Ranking, len: usize) -> Option<Shortlist> {
        let ids = self.table.index.under(parent);
        // Only a dense index has ids without documents.
        let most_ids = if self.table.index.is_dense() { BLOCK_LEN } else { len };
        if ids.len() > most_ids || self.all_codes.is_some() || ranking.shard_min_doc_count > 1 {
            return None;
        }
        let buckets = Some(self.all(parent)).filter(|buckets| buckets.len() <= len)?;
        let total_docs = buckets.iter().map(|&bucket| self.table.counts.get(bucket)).fold(0, u64::wrapping_add);
        let cutoffs =
            Cutoffs { total_docs, lists: 1, filled_lists: (!buckets.is_empty()).into(), ..Cutoffs::default() };
        Some(Shortlist { buckets, cutoffs: Some(cutoffs.into()) })
    }

    /// The best `limit` of the buckets whose merit reaches `threshold`.
    pub(super) fn beyond(&mut self, parent: u32, ranking: &Ranking, threshold: f64, limit: usize) -> Result<Shortlist> {
        let mut best = self.best(parent, ranking, limit.saturating_add(1), threshold)?;
        let below = best.candidates.extract_if(.., |candidate| candidate.merit < threshold);
        let runner_up = below.map(|candidate| candidate.merit).reduce(f64::max);
        let cutoff = self.keep_best(&ranking.order, &mut best.candidates, limit).map(|next| next.merit).or(runner_up);
        Ok(self.shortlist(best, cutoff, &ranking.order))
    }

    /// The next `limit` buckets in the order of keys. `after` is directed as that order is.
    pub(super) fn page(&mut self, parent: u32, ranking: &Ranking, after: &Key, limit: usize) -> Result<Shortlist> {
        let (order, index, keyer) = (&ranking.order, &self.table.index, &self.keyer);
        if !self.pages.contains_key(&parent) {
            self.memory.add(index.under(parent).len() * size_of::<(u32, (i64, u32))>())?;
            let mut buckets: Vec<u32> = index.under(parent).iter().filter(|&id| self.is_shown(id, ranking)).collect();
            // Whole numbers sort several times faster on their own than through the keyer.
            let numbered = buckets.iter().map(|&id| Some((keyer.key(index.code(id)).as_int()?, id)));
            if let Some(mut numbered) = numbered.collect::<Option<Vec<_>>>() {
                let flip = if order.direct_keys(Ordering::Less).is_lt() { 0 } else { -1 };
                numbered.sort_unstable_by_key(|(number, _)| number ^ flip);
                buckets = numbered.iter().map(|&(_, id)| id).collect();
            } else {
                buckets.sort_by(|&left, &right| order.direct_keys(keyer.compare(index.code(left), index.code(right))));
            }
            self.pages.insert(parent, buckets);
        }
        let key_of = |bucket: u32| order.directed_key(keyer.key(index.code(bucket)));
        let sorted = &self.pages[&parent];
        let rest = &sorted[sorted.partition_point(|&bucket| key_of(bucket) <= *after)..];
        let buckets = rest[..limit.min(rest.len())].to_vec();
        let frontier = buckets.last().filter(|_| rest.len() > limit).map_or(Key::Last, |&last| key_of(last));
        Ok(Shortlist { buckets, cutoffs: Some(Box::new(Cutoffs { frontier, ..Cutoffs::default() })) })
    }

    pub(super) fn is_shown(&self, bucket: u32, ranking: &Ranking) -> bool {
        self.is_shown_with(self.table.counts.get(bucket), bucket, ranking)
    }

    #[inline]
    fn is_shown_with(&self, count: u64, bucket: u32, ranking: &Ranking) -> bool {
        match count {
            0 => {
                self.all_codes.as_ref().is_some_and(|codes| codes.binary_search(&self.table.index.code(bucket)).is_ok())
            }
            count => count >= ranking.shard_min_doc_count,
        }
    }

    /// For `min_doc_count: 0`, gives each parent a bucket for every key that a live document of the shard has.
    pub(super) fn add_empty_buckets(&mut self, parents: impl Iterator<Item = u32>) -> Result<()> {
        let codes = match self.all_codes.take() {
            Some(codes) => codes,
            None => self.find_all_codes()?,
        };
        let table = &mut self.table;
        for parent in parents {
            for codes in codes.chunks(BLOCK_LEN) {
                self.scope.limits().check()?;
                let (_, len) = table.index.assign(Ids::One(parent), Ids::Each(codes), codes.len())?;
                make_room(len, &mut table.room, &mut table.counts, &mut table.subs)?;
            }
        }
        self.all_codes = Some(codes);
        Ok(())
    }

    fn find_all_codes(&mut self) -> Result<Vec<u32>> {
        let (mut is_used, mut memory) = (Vec::new(), self.scope.limits().reservation());
        let everything = self.scope.filter(&Query::MatchAll)?;
        self.scope.over(&everything).for_each_block(&everything, |block| {
            self.keyer.assign(block, &mut |block, codes| {
                for code in (0..block.len()).map(|place| codes.get(place) as usize) {
                    memory.grow(&mut is_used, code + 1, false)?;
                    is_used[code] = true;
                }
                Ok(())
            })
        })?;
        self.memory.add(is_used.len() * size_of::<u32>())?;
        Ok((0..).zip(is_used).filter_map(|(code, is_used)| is_used.then_some(code)).collect())
    }

    fn shortlist(&self, best: Best, cutoff: Option<f64>, order: &Order) -> Shortlist {
        let sent = &best.candidates;
        let has_frontier = cutoff.is_some() && order.is_by_key();
        let last = sent.iter().filter(|_| has_frontier).max_by(|left, right| self.rank(order, left, right));
        let last_key = last.map(|last| order.directed_key(self.keyer.key(self.table.index.code(last.bucket))));
        let cutoffs = Cutoffs {
            total_docs: best.total_docs,
            lists: 1,
            filled_lists: u32::from(!sent.is_empty() || cutoff.is_some()),
            truncated: cutoff.map(Coverage::of_list).unwrap_or_default(),
            highest: cutoff.unwrap_or(f64::NEG_INFINITY),
            frontier: last_key.unwrap_or(Key::Last),
            ..Cutoffs::default()
        };
        Shortlist { buckets: sent.iter().map(|candidate| candidate.bucket).collect(), cutoffs: Some(Box::new(cutoffs)) }
    }

    /// Scans a block of buckets at a time, keeping only those that beat the best one dropped so far. Of
    /// those below `threshold`, just the one with the highest merit is sure to be kept.
    fn best(&mut self, parent: u32, ranking: &Ranking, len: usize, threshold: f64) -> Result<Best> {
        let order = &ranking.order;
        let mut memory = self.scope.limits().reservation();
        let (mut candidates, mut best_dropped, mut total_docs) = (Vec::<Candidate>::new(), None::<Candidate>, 0u64);
        let (mut listed, mut places, mut contenders) = (Vec::new(), Vec::new(), Vec::new());
        let (mut counts, mut merits) = (Vec::new(), Vec::new());
        let mut later_merits = vec![Vec::new(); order.criteria.len().saturating_sub(1)];
        let mut runner_up = None::<f64>;
        let total = self.table.index.under(parent).len();
        for start in (0..total).step_by(BLOCK_LEN) {
            let buckets = match self.table.index.under(parent).slice(start..total.min(start + BLOCK_LEN)) {
                BucketIds::Range { start, end } => BucketIds::Range { start, end },
                BucketIds::List(buckets) => {
                    buckets.clone_into(&mut listed);
                    BucketIds::List(&listed)
                }
            };
            self.table.counts.read(buckets, &mut counts);
            total_docs = counts.iter().fold(total_docs, |total, &count| total.wrapping_add(count));
            self.merits(order, 0, buckets, &counts, &mut merits)?;
            let dropped_merit = best_dropped.as_ref().map(|dropped| dropped.merit);
            let bar = dropped_merit.into_iter().chain(runner_up).fold(f64::NEG_INFINITY, f64::max);
            let places = places_reaching(&merits, bar, &counts, self.all_codes.is_none().into(), &mut places);

            // Later criteria are read only for the few buckets that are still in the running.
            contenders.clear();
            contenders.extend(places.iter().map(|&place| buckets.get(place as usize)));
            self.table.counts.read(BucketIds::List(&contenders), &mut counts);
            for (nth, merits) in (1..).zip(&mut later_merits) {
                self.merits(order, nth, BucketIds::List(&contenders), &counts, merits)?;
            }
            for (nth, (&bucket, &place)) in contenders.iter().zip(places).enumerate() {
                let merit = merits[place as usize];
                if !self.is_shown_with(counts[nth], bucket, ranking) {
                    continue;
                }
                if merit < threshold {
                    if runner_up.is_some_and(|runner_up| merit <= runner_up) {
                        continue;
                    }
                    runner_up = Some(merit);
                }
                let tie_breakers = later_merits.iter().map(|merits| merits[nth]).collect();
                let candidate = Candidate { bucket, merit, tie_breakers };
                if best_dropped.as_ref().is_none_or(|dropped| self.rank(order, &candidate, dropped).is_lt()) {
                    candidates.push(candidate);
                }
            }
            if candidates.len() / 2 >= len {
                best_dropped = self.keep_best(order, &mut candidates, len);
            }
            if start > 0 {
                self.scope.limits().check()?;
                memory.set(2 * (candidates.len() + BLOCK_LEN) * size_of::<Candidate>())?;
            }
        }
        self.keep_best(order, &mut candidates, len);
        Ok(Best { candidates, total_docs })
    }

    /// Those of `buckets` by the `nth` criterion. They are all equal if the order has none.
    fn merits(
        &mut self,
        order: &Order,
        nth: usize,
        buckets: BucketIds,
        counts: &[u64],
        merits: &mut Vec<f64>,
    ) -> Result<()> {
        merits.resize(buckets.len(), 0.0);
        let Some(criterion) = order.criteria.get(nth) else { return Ok(()) };
        match criterion.path().descend() {
            Some(_) => self.table.values(&self.node, criterion.path(), buckets, merits)?,
            None => merits.iter_mut().zip(counts).for_each(|(merit, &count)| *merit = count as i64 as f64),
        }
        merits.iter_mut().for_each(|merit| *merit = criterion.merit(*merit));
        Ok(())
    }

    /// Keeps the best `len`, and returns the best of the others.
    fn keep_best(&self, order: &Order, candidates: &mut Vec<Candidate>, len: usize) -> Option<Candidate> {
        if candidates.len() <= len {
            return None;
        }
        // Ties are costly to break, and most are between buckets that lose anyway.
        let bar = candidates.select_nth_unstable_by(len, |left, right| right.merit.total_cmp(&left.merit)).1.merit;
        candidates.retain(|candidate| candidate.merit >= bar);
        candidates.select_nth_unstable_by(len, |left, right| self.rank(order, left, right));
        candidates.truncate(len + 1);
        candidates.pop()
    }

    fn rank(&self, order: &Order, left: &Candidate, right: &Candidate) -> Ordering {
        let by_merit = (right.merit, &right.tie_breakers).partial_cmp(&(left.merit, &left.tie_breakers));
        let code = |candidate: &Candidate| self.table.index.code(candidate.bucket);
        by_merit.unwrap_or(Ordering::Equal).then_with(|| order.direct_keys(self.keyer.compare(code(left), code(right))))
    }
}

/// The places whose merit reaches `bar` and whose count reaches `least_count`. Most blocks have none.
#[multiversion::multiversion(targets = "simd")]
fn places_reaching<'p>(
    merits: &[f64],
    bar: f64,
    counts: &[u64],
    least_count: u64,
    places: &'p mut Vec<u32>,
) -> &'p [u32] {
    let reaches = |merit: f64, count: u64| (merit >= bar) & (count >= least_count);
    match merits.iter().zip(counts).fold(false, |any, (&merit, &count)| any | reaches(merit, count)) {
        true => Picker::places_where(places, merits.len(), |place| reaches(merits[place], counts[place])),
        false => &[],
    }
}
