//! The search that finds the groups of an aggregate: buckets for each key inside those of the last, around the measures.

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::conditions::all_of;
use super::grouping::Grouping;
use super::keys::{Branch, Keys, key_name};
use super::leaders::Leaders;
use super::measures::Measures;
use super::top::{Ranking, Top};
use crate::error::Fallible;
use crate::tables::IndexTable;

#[derive(Debug)]
pub struct Search {
    pub table: IndexTable,
    query: Value,
    pub keys: Keys,
    pub measures: Measures,
    /// Those take the outermost key, and `top` the innermost ones.
    pub leaders: Option<Leaders>,
    pub top: Option<Top>,
    /// The places of the keys inside the leaders, from the outside in.
    pub nesting: Vec<usize>,
    /// A column for each key, and one for each measure.
    pub schema: SchemaRef,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// Right for most data. Its answer shows whether it was.
    Quick,
    Thorough,
}

type Aggs = Map<String, Value>;

pub fn measure_name(place: usize) -> String {
    format!("m{place}")
}

impl Search {
    /// `None` if the rows must be in a subquery that gives no leaders.
    pub fn new(grouping: Grouping, ranking: Option<&Ranking>) -> Fallible<Option<Self>> {
        let leaders = match grouping.membership.map(|membership| Leaders::find(&grouping, membership)).transpose()? {
            Some(None) => return Ok(None),
            found => found.flatten(),
        };
        let outermost = leaders.as_ref().map(|leaders| leaders.place);
        let top = ranking.and_then(|ranking| Top::find(&grouping, ranking, outermost));
        let Grouping { table, keys, measures, conditions, schema, .. } = grouping;

        let innermost = top.as_ref().map_or(&[][..], |top| &top.places);
        let between = (0..keys.keys.len()).filter(|place| Some(*place) != outermost && !innermost.contains(place));
        // Documents are sorted by time, so periods hand them on in runs.
        let between = between.sorted_by_key(|&place| !keys.keys[place].is_period);
        let nesting = between.chain(innermost.iter().copied()).collect();

        let of_keys =
            keys.keys.iter().enumerate().map(|(place, key)| Field::new(key_name(place), key.data_type.clone(), true));
        let measured = schema.fields().iter().skip(keys.shown.len()).enumerate();
        let of_measures = measured.map(|(place, field)| (**field).clone().with_name(measure_name(place)));
        let schema = Schema::new(of_keys.chain(of_measures).collect_vec()).into();
        let query = all_of(leaders.as_ref().map_or(conditions, |leaders| leaders.conditions.clone()));
        Ok(Some(Self { table, query, keys, measures, leaders, top, nesting, schema }))
    }

    pub fn body(&self, attempt: Attempt) -> Value {
        let mut aggs = self.nested(&self.nesting, self.top_of(attempt), attempt);
        if let Some(Leaders { top, measures, .. }) = &self.leaders {
            let mut aggregation = top.aggregation.clone();
            if attempt == Attempt::Thorough {
                aggregation["terms"]["size"] = i32::MAX.into();
            }
            let leading = around(aggregation, measures.request().into_iter().chain(aggs).collect());
            aggs = beside(leading, top.rest.clone().map(|rest| around(rest, measures.request())));
        }
        let needs_total = self.keys.keys.is_empty() || self.keys.keys.iter().any(|key| key.is_case);
        json!({"query": self.query, "aggs": aggs, "track_total_hits": needs_total})
    }

    pub fn top_of(&self, attempt: Attempt) -> Option<&Top> {
        self.top.as_ref().filter(|_| attempt == Attempt::Quick)
    }

    fn nested(&self, places: &[usize], top: Option<&Top>, attempt: Attempt) -> Aggs {
        if let Some(top) = top.filter(|top| top.places == places) {
            let rest = |rest| around(rest, self.nested(if places.len() == 1 { &[] } else { places }, None, attempt));
            return beside(around(top.aggregation.clone(), self.measures.request()), top.rest.clone().map(rest));
        }
        let Some((&place, later)) = places.split_first() else { return self.measures.request() };
        let (key, inner) = (&self.keys.keys[place], self.nested(later, top, attempt));
        let request = |branch: &Branch| match branch {
            Branch::Single(aggregation, _) | Branch::Many { gate: None, aggregation, .. } => {
                around(aggregation.clone(), inner.clone())
            }
            Branch::Many { gate: Some(gate), aggregation, .. } => {
                json!({"filter": gate, "aggs": {"g": around(aggregation.clone(), inner.clone())}})
            }
        };
        let all = key.branches(attempt).iter().map(request).chain(key.nulls().map(|all| around(all, inner.clone())));
        all.enumerate().map(|(place, aggregation)| (format!("b{place}"), aggregation)).collect()
    }
}

fn around(mut aggregation: Value, aggs: Aggs) -> Value {
    if !aggs.is_empty() {
        aggregation["aggs"] = aggs.into();
    }
    aggregation
}

fn beside(top: Value, rest: Option<Value>) -> Aggs {
    [("top".to_owned(), top)].into_iter().chain(rest.map(|rest| ("rest".to_owned(), rest))).collect()
}
