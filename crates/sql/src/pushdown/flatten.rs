//! Turns the nested buckets of a search's answer into columns.

use std::cmp::Ordering;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use itertools::Itertools;
use shardfold_agg_core::search::{Json, OutputBucket};

use super::keys::Branch;
use super::leaders::Leaders;
use super::measures::Measures;
use super::search::{Attempt, Search};
use super::top::{Criterion, Top};
use super::values::{Datum, Siblings, array_of, constant, member};
use crate::error::Fallible;

struct Flattener<'a> {
    search: &'a Search,
    attempt: Attempt,
    /// The keys of the bucket that is being read.
    path: Vec<Datum<'a>>,
    columns: Vec<Vec<Datum<'a>>>,
    rows: usize,
    /// Whether the attempt has met data that it does not suit.
    is_doubtful: bool,
}

/// The groups in the answer to `attempt`, and whether they may be wrong.
pub fn flatten(search: &Search, attempt: Attempt, documents: u64, answer: Siblings) -> Fallible<(RecordBatch, bool)> {
    let (path, columns) = (vec![Datum::Null; search.keys.keys.len()], vec![Vec::new(); search.schema.fields().len()]);
    let mut flattener = Flattener { search, attempt, path, columns, rows: 0, is_doubtful: false };
    match &search.leaders {
        Some(leaders) => flattener.add_leaders(leaders, answer),
        None => flattener.add(&search.nesting, search.top_of(attempt), documents, answer),
    }
    let columns = flattener.columns.iter().zip(search.schema.fields());
    let arrays = columns.map(|(values, field)| array_of(values, field.data_type())).collect::<Fallible<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(flattener.rows));
    Ok((RecordBatch::try_new_with_options(search.schema.clone(), arrays, &options)?, flattener.is_doubtful))
}

impl<'a> Flattener<'a> {
    /// Adds the groups inside a bucket, all of whose keys but those at `places` are in the path.
    fn add(&mut self, places: &[usize], top: Option<&Top>, documents: u64, aggs: Siblings<'a>) {
        if let Some(top) = top.filter(|top| top.places == places) {
            return self.add_top(top, aggs);
        }
        let search = self.search;
        let Some((&place, later)) = places.split_first() else {
            let values = self.path.iter().copied().chain(search.measures.read_all(documents, aggs));
            self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
            self.rows += 1;
            return;
        };
        let (branches, mut taken) = (search.keys.keys[place].branches(self.attempt), 0);
        for (nth, branch) in branches.iter().enumerate() {
            let (aggs, nth) = match (branch, aggs.buckets(nth).next()) {
                (Branch::Many { gate: Some(_), .. }, Some(gated)) => (Siblings::inside(gated), 0),
                _ => (aggs, nth),
            };
            for bucket in aggs.buckets(nth) {
                let key = match branch {
                    Branch::Single(_, value) => constant(value),
                    Branch::Many { scale, .. } => scale.apply(key_of(bucket)),
                };
                if matches!(branch, Branch::Many { scale, .. } if key.is_some_and(|key| scale.is_stray(key))) {
                    continue;
                }
                self.is_doubtful |= key.is_none();
                taken += bucket.doc_count;
                self.path[place] = key.unwrap_or(Datum::Null);
                self.add(later, top, bucket.doc_count, Siblings::inside(bucket));
            }
        }
        self.is_doubtful |= search.keys.keys[place].is_case && taken > documents;
        for nulls in aggs.buckets(branches.len()) {
            self.path[place] = Datum::Null;
            self.add(later, top, nulls.doc_count, Siblings::inside(nulls));
        }
    }

    fn add_top(&mut self, top: &Top, aggs: Siblings<'a>) {
        self.is_doubtful |= may_be_misranked(top, &self.search.measures, aggs);
        for bucket in aggs.buckets(0) {
            let key = member(&bucket.members, "key");
            for (part, &place) in top.places.iter().enumerate() {
                self.path[place] = Datum::of(match key {
                    Some(Json::Array(parts)) => parts.get(part),
                    Some(Json::Object(parts)) => parts.0.get(part).map(|(_, value)| value),
                    only => only,
                });
            }
            self.add(&[], None, bucket.doc_count, Siblings::inside(bucket));
        }
        for rest in aggs.buckets(1) {
            self.path[top.places[0]] = Datum::Null;
            let places = if top.places.len() == 1 { &[] } else { &top.places[..] };
            self.add(places, None, rest.doc_count, Siblings::inside(rest));
        }
    }

    /// The null group may take a leader's place, though no row is `IN` it.
    fn add_leaders(&mut self, Leaders { place, top, measures, .. }: &Leaders, aggs: Siblings<'a>) {
        self.is_doubtful |= self.attempt == Attempt::Quick && may_be_misranked(top, measures, aggs);
        let rank = |left: &&OutputBucket, right: &&OutputBucket| {
            let by_measures = top.by_measures.iter().map(|by| {
                let [left, right] = [left, right].map(|bucket| measures.read_in(by.place, bucket));
                compare(by, left, right)
            });
            let by_key = top.by_keys.iter().map(|by| compare(by, key_of(left), key_of(right)));
            by_measures.chain(by_key).fold(Ordering::Equal, Ordering::then)
        };
        let search = self.search;
        for bucket in aggs.buckets(0).chain(aggs.buckets(1)).sorted_by(rank).take(top.size) {
            self.path[*place] = key_of(bucket);
            if self.path[*place] != Datum::Null {
                let inner = Siblings::inside(bucket).after(measures.aggregations.len());
                self.add(&search.nesting, search.top_of(self.attempt), bucket.doc_count, inner);
            }
        }
    }
}

fn key_of(bucket: &OutputBucket) -> Datum<'_> {
    Datum::of(member(&bucket.members, "key"))
}

/// A shard takes a null sum for zero, so one may have the place of a sum that ranks before it in SQL.
fn may_be_misranked(top: &Top, measures: &Measures, aggs: Siblings) -> bool {
    let mut sums = top.by_measures.iter().filter(|by| measures.is_sum(by.place));
    sums.any(|sum| aggs.buckets(0).any(|bucket| measures.read_in(sum.place, bucket) == Datum::Null))
        && aggs.buckets(0).count() >= top.size
}

fn compare(by: &Criterion, left: Datum, right: Datum) -> Ordering {
    let (is_forwards, order) = match (left, right) {
        (Datum::Null, _) | (_, Datum::Null) => {
            (!by.has_nulls_first, (left == Datum::Null).cmp(&(right == Datum::Null)))
        }
        (Datum::Text(left), Datum::Text(right)) => (by.is_ascending, left.cmp(right)),
        _ => {
            let [left, right] = [left, right].map(|number| (number.float(), number.whole()));
            (by.is_ascending, left.partial_cmp(&right).unwrap_or(Ordering::Equal))
        }
    };
    if is_forwards { order } else { order.reverse() }
}
