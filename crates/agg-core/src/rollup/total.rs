//! The sum of many pieces, in the shape of a request.

use foldhash::{HashMap, HashSet};
use shardfold_model::Result;
use smallvec::SmallVec;

use crate::key::Key;
use crate::rank::Cutoffs;
use crate::request::{Level, Node, Shape};
use crate::state::{Bucket, Buckets, State};

/// A bucket.
#[derive(Default)]
pub(super) struct Total {
    pub doc_count: u64,
    subs: Vec<Part>,
}

/// One aggregation within a bucket.
#[derive(Default)]
pub(super) struct Part {
    pub is_unknown: bool,
    /// A metric's states, from the largest. Merging only those of like size keeps sketches from being walked for
    /// every small piece.
    states: SmallVec<[State; 1]>,
    buckets: HashMap<Key, Total>,
}

impl Total {
    /// Counts the documents, and gives room for `subs` aggregations.
    pub fn add_docs(&mut self, docs: u64, subs: usize) -> &mut [Part] {
        self.doc_count = self.doc_count.saturating_add(docs);
        self.subs.resize_with(subs.max(self.subs.len()), Part::default);
        &mut self.subs
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        let ours = self.add_docs(other.doc_count, other.subs.len());
        for (ours, theirs) in ours.iter_mut().zip(other.subs) {
            ours.is_unknown |= theirs.is_unknown;
            theirs.states.into_iter().try_for_each(|state| ours.add_state(state))?;
            for (key, total) in theirs.buckets {
                match ours.buckets.get_mut(&key) {
                    Some(known) => known.merge(total)?,
                    None => _ = ours.buckets.insert(key, total),
                }
            }
        }
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        let of_part = |part: &Part| {
            let states: usize = part.states.iter().map(|state| size_of::<State>() + state.heap_bytes()).sum();
            let buckets: usize = part.buckets.iter().map(|(key, total)| key.heap_bytes() + total.heap_bytes()).sum();
            size_of::<Part>() + states + buckets + part.buckets.capacity() * size_of::<(Key, Total)>()
        };
        self.subs.iter().map(of_part).sum()
    }

    /// Puts all the buckets of the first aggregation into one, under `key`.
    pub fn gather_first(&mut self, key: Key, subs: usize) -> Result<()> {
        let Some(part) = self.add_docs(0, subs).first_mut() else { return Ok(()) };
        let mut all = Total::default();
        std::mem::take(&mut part.buckets).into_values().try_for_each(|total| all.merge(total))?;
        part.buckets.insert(key, all);
        Ok(())
    }

    /// Gives each `terms` with a `min_doc_count` of 0 the keys that it has in any of `parents`. Returns how many
    /// buckets that adds, unless it would be more than `room`.
    pub fn add_empty_terms(mut parents: Vec<&mut Total>, level: &Level, mut room: usize) -> Option<usize> {
        let before = room;
        for (place, node) in level.nodes.iter().enumerate().filter(|(_, node)| node.needs().vacant_parents) {
            let mut parts: Vec<&mut Part> =
                parents.iter_mut().map(|total| &mut total.add_docs(0, level.nodes.len())[place]).collect();
            if node.aggregation.needs().vacant_parents {
                let keys: HashSet<Key> = parts.iter().flat_map(|part| part.buckets.keys().cloned()).collect();
                for part in &mut parts {
                    room = room.checked_sub(keys.len() - part.buckets.len())?;
                    keys.iter().for_each(|key| _ = part.bucket(key));
                }
            }
            room -= Self::add_empty_terms(
                parts.into_iter().flat_map(|part| part.buckets.values_mut()).collect(),
                &node.children,
                room,
            )?;
        }
        Some(before - room)
    }

    /// Buckets that are sure to be cut from their list go to `losers`, which may take a while to free.
    pub fn into_bucket(self, key: Key, level: &Level, losers: &mut Vec<Total>) -> Result<Bucket> {
        let subs = level.nodes.iter().zip(self.subs).map(|(node, part)| part.into_state(node, losers));
        Ok(Bucket { doc_count: self.doc_count, subs: subs.collect::<Result<_>>()?, ..Bucket::empty(key) })
    }
}

impl Part {
    pub fn bucket(&mut self, key: &Key) -> &mut Total {
        self.buckets.entry(key.clone()).or_default()
    }

    pub fn add_copy(&mut self, state: &State) -> Result<()> {
        match (self.states.last_mut(), state) {
            (Some(State::Summary(ours)), State::Summary(theirs)) => ours.merge(theirs),
            _ => self.add_state(state.clone())?,
        }
        Ok(())
    }

    pub fn add_state(&mut self, mut state: State) -> Result<()> {
        while self.states.last().is_some_and(|last| last.heap_bytes() <= 2 * state.heap_bytes())
            && let Some(mut last) = self.states.pop()
        {
            last.merge(state)?;
            state = last;
        }
        self.states.push(state);
        Ok(())
    }

    fn into_state(self, node: &Node, losers: &mut Vec<Total>) -> Result<State> {
        if self.is_unknown {
            return Ok(State::Unknown);
        }
        if self.buckets.is_empty() {
            return self
                .states
                .into_iter()
                .try_rfold(State::Empty, |small, mut large| large.merge(small).map(|()| large));
        }
        let headed = |(key, total): (Key, Total)| (Bucket { doc_count: total.doc_count, ..Bucket::empty(key) }, total);
        let (mut totals, mut cutoffs): (Vec<_>, _) = (self.buckets.into_iter().map(headed).collect(), None);
        if let Shape::RankedBuckets(ranking) = node.aggregation.shape() {
            let total_docs = totals.iter().map(|(bucket, _)| bucket.doc_count).fold(0, u64::saturating_add);
            cutoffs = Some(Box::new(Cutoffs { total_docs, has_vacant_lists: true, ..Cutoffs::default() }));
            let is_ranked_by_subs = (0..node.children.nodes.len()).any(|place| ranking.order.uses_sub(place));
            if totals.len() > ranking.size && !is_ranked_by_subs {
                let refused = totals.extract_if(.., |(bucket, _)| !ranking.admits(bucket.doc_count));
                losers.extend(refused.map(|(_, total)| total));
                ranking.order.sort(node, &mut totals, |(bucket, _)| bucket);
                losers.extend(totals.drain(ranking.size.min(totals.len())..).map(|(_, total)| total));
            }
        }
        let entries = totals.into_iter().map(|(bucket, total)| total.into_bucket(bucket.key, &node.children, losers));
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        Ok(State::Buckets(Buckets { entries, cutoffs }))
    }
}
