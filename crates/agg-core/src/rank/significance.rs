//! The coordinator's side of ranking terms by significance.
//!
//! No bound on a score follows from its parts, so shards send the count of every term. A term's count in the
//! background is the same in every parent bucket, and shards without that bucket add to it too. So each background
//! is a top-level aggregation of its own, which the answer does not show, and is asked just for the candidates.

use foldhash::HashMap;
use itertools::Itertools;
use shardfold_model::Result;

use super::{Ask, Frequency, Heuristic};
use crate::key::Key;
use crate::state::{Bucket, State};

#[derive(Debug, Clone)]
pub struct Significance {
    pub heuristic: Heuristic,
    /// Its place among the request's backgrounds.
    pub background: usize,
}

/// What the shards have said of each of the request's backgrounds.
#[derive(Debug, Default)]
pub struct Backgrounds(Vec<Background>);

#[derive(Debug, Default)]
struct Background {
    counts: HashMap<Key, u64>,
    wanted: Vec<Key>,
}

impl Significance {
    /// The key of the bucket that has every document, in the foreground and in the background.
    pub const ALL_DOCS: Key = Key::First;

    /// The `size` most significant of `terms`, which are in the order of their keys.
    pub fn best(
        &self,
        terms: Vec<Bucket>,
        foreground_docs: u64,
        size: usize,
        backgrounds: &Backgrounds,
    ) -> Vec<Bucket> {
        // A term that cannot be scored wins, so that showing it reports why.
        let scored = |term| (self.score(&term, foreground_docs, backgrounds).unwrap_or(f64::INFINITY), term);
        let mut terms = terms.into_iter().map(scored).filter(|(score, _)| *score > 0.0).collect_vec();
        terms.sort_by(|left, right| right.0.total_cmp(&left.0));
        terms.into_iter().take(size).map(|(_, term)| term).collect()
    }

    /// The term's score among `foreground_docs` documents.
    pub fn score(&self, term: &Bucket, foreground_docs: u64, backgrounds: &Backgrounds) -> Result<f64> {
        let count = |key| backgrounds.count(self.background, key);
        let background = Frequency { docs: count(&term.key), of: count(&Self::ALL_DOCS) };
        self.heuristic.score(Frequency { docs: term.doc_count, of: foreground_docs }, background)
    }
}

impl Backgrounds {
    pub fn new(len: usize) -> Self {
        Self((0..len).map(|_| Background::default()).collect())
    }

    /// What the first round asks of each background.
    pub fn first_ask() -> Ask {
        Ask::Keys(vec![(Significance::ALL_DOCS, Vec::new())])
    }

    pub fn count(&self, background: usize, key: &Key) -> u64 {
        self.0[background].counts.get(key).copied().unwrap_or(0)
    }

    /// Has the next round count these terms.
    pub fn want(&mut self, background: usize, terms: &[Bucket]) {
        self.0[background].wanted.extend(terms.iter().map(|term| term.key.clone()));
    }

    pub fn take_asks(&mut self) -> impl Iterator<Item = Ask> {
        self.0.iter_mut().map(|background| {
            background.wanted.sort();
            let keys = background.wanted.drain(..).dedup().map(|key| (key, Vec::new())).collect_vec();
            if keys.is_empty() { Ask::Skip } else { Ask::Keys(keys) }
        })
    }

    /// Takes the merged answers of the backgrounds, which follow those of `aggregations` others, out of `states`.
    pub fn absorb(&mut self, states: &mut Vec<State>, aggregations: usize) {
        for (background, state) in self.0.iter_mut().zip(states.drain(aggregations.min(states.len())..)) {
            if let State::Buckets(buckets) = state {
                background.counts.extend(buckets.entries.into_iter().map(|bucket| (bucket.key, bucket.doc_count)));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let keys = self.0.iter().flat_map(|background| background.counts.keys().chain(&background.wanted));
        keys.map(|key| 2 * size_of::<(Key, u64)>() + key.heap_bytes()).sum()
    }
}
