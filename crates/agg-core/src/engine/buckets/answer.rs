//! Turns collected buckets into the states that a round asks for.

use shardfold_model::Result;

use super::shortlist::Shortlist;
use super::{BucketCollector, ranking_of};
use crate::key::Key;
use crate::output::too_many_buckets;
use crate::rank::{Ask, Cutoffs, Ranking};
use crate::state::{Bucket, Buckets, State};

/// A bucket that goes into an answer.
struct Chosen<'a> {
    id: u32,
    /// What is wanted of each sub-aggregation.
    asks: &'a [Ask],
    /// The state that it belongs to, and its place there.
    state: usize,
    place: usize,
}

type Answerer<'a> = dyn FnMut(&[(u32, &Ask)]) -> Result<Vec<State>> + 'a;

impl BucketCollector {
    pub(super) fn answer(&mut self, asks: &[(u32, &Ask)]) -> Result<Vec<State>> {
        let node = self.node.clone();
        let (ranking, subs) = (ranking_of(&node), node.children.nodes.len());
        if ranking.is_some_and(Ranking::shows_empty_buckets) {
            self.add_empty_buckets(asks.iter().map(|(parent, _)| *parent))?;
        }
        self.table.index.group_by_parent()?;
        let whole = vec![Ask::Whole; subs];
        let for_ranking = ranking.map_or_else(Vec::new, |ranking| ranking.order.asks_for_ranking(subs));

        let (mut states, mut chosen) = (Vec::with_capacity(asks.len()), Vec::new());
        for &(parent, ask) in asks {
            let with = |list: Shortlist, asks| (list.buckets.into_iter().map(|id| (id, asks)).collect(), list.cutoffs);
            let (buckets, cutoffs): (Vec<(u32, &[Ask])>, _) = match (ask, ranking) {
                (Ask::Keys(keys), _) => (self.find(parent, keys, ranking)?, None),
                (Ask::Beyond { threshold, limit }, Some(ranking)) => {
                    with(self.beyond(parent, ranking, *threshold, *limit)?, &for_ranking[..])
                }
                (Ask::Page { after, limit }, Some(ranking)) => {
                    with(self.page(parent, ranking, after, *limit)?, &for_ranking)
                }
                (_, Some(Ranking { significance: Some(_), .. })) => {
                    let cutoffs = Some(Box::new(Cutoffs { lists: 1, ..Cutoffs::default() }));
                    with(Shortlist { buckets: self.all(parent), cutoffs }, &for_ranking)
                }
                (_, Some(ranking)) => with(self.top(parent, ranking)?, &whole),
                (_, None) => with(Shortlist { buckets: self.all(parent), cutoffs: None }, &whole),
            };
            let max_buckets = self.scope.shard.request.options.max_buckets;
            if self.shows_all && buckets.len() > max_buckets {
                return Err(too_many_buckets(max_buckets));
            }
            let bucket_bytes = size_of::<Bucket>() + size_of::<Chosen>() + subs * size_of::<State>();
            self.scope.shard.charge_answer(buckets.len() * bucket_bytes)?;

            let mut keyed: Vec<_> =
                buckets.into_iter().map(|(id, asks)| (self.keyer.key(self.table.index.code(id)), id, asks)).collect();
            self.scope.shard.charge_answer(keyed.iter().map(|(key, ..)| key.heap_bytes()).sum())?;
            keyed.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            let seen_in = cutoffs.as_ref().map(|cutoffs| cutoffs.truncated).unwrap_or_default();
            let entries = keyed.into_iter().enumerate().map(|(place, (key, id, asks))| {
                chosen.push(Chosen { id, asks, state: states.len(), place });
                Bucket { key, doc_count: self.table.counts.get(id), subs: vec![State::Empty; subs], seen_in }
            });
            let entries = entries.collect();
            states.push(Buckets { entries, cutoffs });
        }
        self.fill_subs(&chosen, &mut states)?;
        if node.children.needs().vacant_parents {
            for ((_, ask), state) in asks.iter().zip(&mut states) {
                self.add_vacant_buckets(ask, &whole, state)?;
            }
        }
        Ok(states.into_iter().map(State::Buckets).collect())
    }

    fn find<'a>(
        &mut self,
        parent: u32,
        keys: &'a [(Key, Vec<Ask>)],
        ranking: Option<&Ranking>,
    ) -> Result<Vec<(u32, &'a [Ask])>> {
        // Under an explicit `shard_size`, a bucket holds only the documents of the shards that listed it.
        let mut listed = match ranking.filter(|ranking| ranking.shard_size.is_some()) {
            Some(ranking) => Some(self.top(parent, ranking)?.buckets),
            None => None,
        };
        listed.iter_mut().for_each(|buckets| buckets.sort_unstable());
        let find = |(key, asks): &'a (_, Vec<Ask>)| {
            let bucket = self.table.index.find(parent, self.keyer.code(key)?)?;
            let is_listed = listed.as_ref().is_none_or(|listed| listed.binary_search(&bucket).is_ok());
            (is_listed && ranking.is_none_or(|ranking| self.is_shown(bucket, ranking))).then_some((bucket, &asks[..]))
        };
        Ok(keys.iter().filter_map(find).collect())
    }

    /// Asks each sub-aggregation once for all the chosen buckets, so that a deferred one is replayed once.
    fn fill_subs(&mut self, chosen: &[Chosen], states: &mut [Buckets]) -> Result<()> {
        let wants = |chosen: &Chosen, sub: usize| !matches!(chosen.asks.get(sub), None | Some(Ask::Skip));
        let mut fill = |sub: usize, answer: &mut Answerer| -> Result<()> {
            let wanting = || chosen.iter().filter(|chosen| wants(chosen, sub));
            let asks: Vec<_> = wanting().map(|chosen| (chosen.id, &chosen.asks[sub])).collect();
            if !asks.is_empty() {
                for (chosen, state) in wanting().zip(answer(&asks)?) {
                    states[chosen.state].entries[chosen.place].subs[sub] = state;
                }
            }
            Ok(())
        };
        for (collector, &sub) in self.table.subs.iter_mut().zip(&self.table.places) {
            fill(sub, &mut |asks| collector.states(asks))?;
        }
        if let Some(deferred) = &mut self.deferred {
            let subs: Vec<usize> = deferred.places().collect();
            let needs_replay = |chosen: &&Chosen| subs.iter().any(|&sub| wants(chosen, sub));
            let buckets: Vec<u32> = chosen.iter().filter(needs_replay).map(|chosen| chosen.id).collect();
            let docs = buckets.iter().fold(0u64, |docs, &bucket| docs.saturating_add(self.table.counts.get(bucket)));
            deferred.prepare(&buckets, docs, &mut *self.keyer, &mut self.table.index)?;
            for (nth, &sub) in subs.iter().enumerate() {
                fill(sub, &mut |asks| deferred.states(nth, asks))?;
            }
        }
        Ok(())
    }
}
