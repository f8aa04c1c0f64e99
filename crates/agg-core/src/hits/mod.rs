//! The best documents by a sort, for a search's own hits and for `top_hits`.

mod collector;
mod distance;
mod fetch;
mod highlight;
mod nested;
mod scale;
mod scripted;
mod sort;

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

pub use collector::HitsCollector;
pub use fetch::{FetchOptions, FieldRequest};
pub use highlight::Highlight;
pub use scale::score_of;
pub use sort::Sort;

use crate::key::Key;
use crate::output::{Json, Members, Renderer};
use crate::request::Parser;
use crate::search::FetchedHit;
use crate::source::ValueSource;
use crate::state::State;

#[derive(Debug, Clone)]
pub struct HitsRequest {
    pub from: usize,
    pub size: usize,
    pub fetch: Arc<FetchOptions>,
    /// Only hits that sort after this are wanted.
    pub after: Option<Cursor>,
    /// Never empty: by default, the score.
    sorts: Vec<Sort>,
    /// Whether hits show their `sort` values.
    is_sorted: bool,
    tracks_scores: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TopHits {
    pub total: u64,
    max_score: Option<f32>,
    /// The best first, and at most `window`.
    hits: Vec<Hit>,
    window: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Hit {
    position: Cursor,
    score: Option<f32>,
    /// Values from columns, for an aggregation that does not fetch. In a stored state, the members that were fetched,
    /// as names and JSON by turns.
    carried: Box<[Key]>,
}

/// A place in the order of hits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    keys: Vec<Key>,
    /// Breaks ties.
    address: DocAddress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DocAddress {
    pub shard: u32,
    pub segment: u32,
    pub doc: u32,
}

/// A document, and the identity of the options that it was fetched with.
pub type HitKey = (DocAddress, usize);

pub fn hit_key(address: DocAddress, options: &Arc<FetchOptions>) -> HitKey {
    (address, Arc::as_ptr(options).addr())
}

impl HitsRequest {
    /// Consumes `from`, `size`, `sort`, `track_scores` and the options that say what a hit shows.
    pub fn parse(options: &mut Object, parser: &mut Parser, default_size: usize) -> Result<Self> {
        let mut sorts = Sort::parse_all(&options.or::<Vec<&Value>>("sort", Vec::new())?, parser)?;
        let is_sorted = !matches!(&sorts[..], [] | [Sort::Score { is_descending: true }]);
        if sorts.is_empty() {
            sorts.push(Sort::Score { is_descending: true });
        }
        Ok(Self {
            from: options.or("from", 0)?,
            size: options.or("size", default_size)?,
            fetch: Arc::new(FetchOptions::parse(options)?),
            after: None,
            tracks_scores: options.or("track_scores", false)? || !is_sorted,
            sorts,
            is_sorted,
        })
    }

    /// The best `size` documents, of which nothing is fetched. Without `sorts`, those with the highest scores.
    pub fn unfetched(mut sorts: Vec<Sort>, size: usize) -> Self {
        if sorts.is_empty() {
            sorts.push(Sort::Score { is_descending: true });
        }
        let fetch = Arc::new(FetchOptions::NOTHING);
        Self { from: 0, size, fetch, after: None, sorts, is_sorted: true, tracks_scores: false }
    }

    /// Each hit's sort keys, with the field that each is of, and what [`TopHits::carry`] gave it.
    pub fn carried<'a>(
        &'a self,
        state: &'a State,
    ) -> impl Iterator<Item = (impl Iterator<Item = (Option<&'a ValueSource>, &'a Key)>, &'a [Key])> {
        self.shown_hits(state).iter().map(|hit| {
            let keys = hit.position.keys.iter().map(Key::undirected);
            (self.sorts.iter().map(Sort::source).zip(keys), &hit.carried[..])
        })
    }

    pub fn window(&self) -> usize {
        if self.size == 0 { 0 } else { self.from.saturating_add(self.size) }
    }

    /// Reads the `sort` values of a hit, as `search_after` gives them back.
    pub fn cursor_after(&self, values: &[&Value], now: i64) -> Result<Cursor> {
        if !self.is_sorted || values.len() != self.sorts.len() || self.from > 0 {
            let reason = "[search_after] needs a [sort], one value for each of its fields, and [from] of 0";
            return Err(Error::illegal_argument(reason));
        }
        let keys = self.sorts.iter().zip(values).map(|(sort, value)| sort.read(value, now)).collect::<Result<_>>()?;
        Ok(Cursor { keys, address: DocAddress { shard: u32::MAX, segment: u32::MAX, doc: u32::MAX } })
    }

    /// The hits that the answer shows.
    pub fn shown<'a>(&self, state: &'a State) -> impl DoubleEndedIterator<Item = &'a Cursor> + use<'a> {
        self.shown_hits(state).iter().map(|hit| &hit.position)
    }

    /// Those of [`Self::shown`] whose documents must be fetched.
    pub fn to_fetch<'a>(&self, state: &'a State) -> impl Iterator<Item = DocAddress> + use<'a> {
        self.shown_hits(state).iter().filter(|hit| hit.carried.is_empty()).map(|hit| hit.position.address)
    }

    /// Makes the hits independent of their shard, so that they can be stored.
    pub fn embed(&self, hits: &mut TopHits, fetched: &HashMap<HitKey, FetchedHit>) -> Result<()> {
        hits.carry(|address| {
            let members = self.fetched(address, fetched)?.iter();
            Ok(members.flat_map(|(name, json)| [*name, json.get()]).map(|text| Key::Text(text.into())).collect())
        })
    }

    /// See [`crate::request::Aggregation::conform`].
    pub fn conform(&self, hits: &mut TopHits) {
        for (sort, key) in hits.hits.iter_mut().flat_map(|hit| self.sorts.iter().zip(&mut hit.position.keys)) {
            *key = sort.conform(key);
        }
    }

    /// The `hits` member of an answer. Its total counts up to `total_limit`, and is left out without one.
    pub fn render(&self, state: &State, total_limit: Option<u64>, renderer: &mut Renderer) -> Result<Members> {
        let (total, max_score) = match state {
            State::Hits(hits) => (hits.total, hits.max_score),
            _ => (0, None),
        };
        let mut members = Members::default();
        match total_limit {
            Some(_) if renderer.total_hits_as_int => members.push("total", total),
            None if renderer.total_hits_as_int => members.push("total", -1i64),
            Some(limit) => {
                let relation = if total > limit { "gte" } else { "eq" };
                members.push("total", Members::default().with("value", total.min(limit)).with("relation", relation));
            }
            None => {}
        }
        let hits =
            self.shown_hits(state).iter().map(|hit| self.render_hit(hit, renderer)).collect::<Result<Vec<_>>>()?;
        Ok(members.with("max_score", max_score).with("hits", hits))
    }

    fn shown_hits<'a>(&self, state: &'a State) -> &'a [Hit] {
        match state {
            State::Hits(top) => top.hits.get(self.from..).unwrap_or_default(),
            _ => &[],
        }
    }

    fn fetched<'a>(&self, address: DocAddress, all: &'a HashMap<HitKey, FetchedHit>) -> Result<&'a FetchedHit> {
        all.get(&hit_key(address, &self.fetch)).ok_or_else(|| Error::internal("a hit was not fetched"))
    }

    fn render_hit(&self, hit: &Hit, renderer: &mut Renderer) -> Result<Json> {
        let mut members = Members::default();
        if hit.carried.is_empty() {
            for (name, json) in self.fetched(hit.position.address, &renderer.fetched)? {
                members.push(*name, Json::Raw(json.clone()));
            }
        }
        for (name, json) in hit.carried.iter().filter_map(Key::as_text).tuples() {
            members.push(name, Json::Raw(RawValue::from_string(json.to_owned())?));
        }
        let raw_bytes = |(_, json): &(_, Json)| if let Json::Raw(raw) = json { raw.get().len() } else { 0 };
        renderer.memory.add(members.0.iter().map(raw_bytes).sum())?;
        let after_identity =
            members.0.iter().take_while(|(name, _)| name.starts_with('_') && name != "_source").count();
        members.0.insert(after_identity, ("_score".into(), hit.score.into()));
        if self.is_sorted {
            members.push(
                "sort",
                self.sorts.iter().zip(&hit.position.keys).map(|(sort, key)| sort.show(key)).collect_vec(),
            );
        }
        Ok(members.into())
    }
}

impl TopHits {
    pub fn counted(total: u64) -> Self {
        Self { total, max_score: None, hits: Vec::new(), window: 0 }
    }

    pub fn carry(&mut self, mut values_of: impl FnMut(DocAddress) -> Result<Box<[Key]>>) -> Result<()> {
        self.hits.iter_mut().try_for_each(|hit| values_of(hit.position.address).map(|values| hit.carried = values))
    }

    /// Converts the values that [`Self::carry`] gave each hit, by their place.
    pub fn map_carried(&mut self, convert: impl Fn(usize, &Key) -> Key) {
        for (place, key) in self.hits.iter_mut().flat_map(|hit| hit.carried.iter_mut().enumerate()) {
            *key = convert(place, key);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.total = self.total.saturating_add(other.total);
        self.window = self.window.max(other.window);
        self.max_score = self.max_score.into_iter().chain(other.max_score).reduce(f32::max);
        let merged = self.hits.drain(..).merge_by(other.hits, |ours, theirs| ours.position <= theirs.position);
        self.hits = merged.take(self.window).collect();
    }

    pub fn bytes(&self) -> usize {
        let keys = self.hits.iter().flat_map(|hit| hit.position.keys.iter().chain(&hit.carried));
        size_of::<Self>()
            + size_of_val(&self.hits[..])
            + keys.map(|key| size_of::<Key>() + key.heap_bytes()).sum::<usize>()
    }
}
