//! Pages of groups, each with its measures.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use shardfold_model::Result;
use shardfold_model::mapping::Mapping;
use shardfold_script::Operand;

use super::reading::{Reading, Values, json_of};
use super::{Function, Measure};
use crate::key::Key;
use crate::limits::Reservation;
use crate::request::{Fields, Parser};
use crate::search::{Reduction, SearchOptions, SearchRequest};
use crate::source::ValueType;
use crate::state::{Bucket, State};

pub struct Grouping {
    keys: Vec<Values>,
    /// Each with the place of its state in a bucket.
    readings: Vec<(Reading, usize)>,
    mappings: Vec<Arc<Mapping>>,
    /// What a `rate` is divided by.
    seconds: f64,
}

/// Groups in the order of their keys. Without fields to group by, there is always one.
pub struct GroupsPage {
    buckets: Vec<Bucket>,
    memory: Option<Reservation>,
}

#[derive(Clone, Copy)]
pub struct Group<'a> {
    grouping: &'a Grouping,
    bucket: &'a Bucket,
}

impl Grouping {
    /// Refuses fields whose types do not suit. `dc` and `values` keep `set_limit` values.
    pub fn new<'a>(
        group_by: &[String],
        measures: impl IntoIterator<Item = (&'a str, Measure)>,
        mappings: Vec<Arc<Mapping>>,
        set_limit: usize,
        seconds: f64,
    ) -> Result<Self> {
        let mut parser = Parser::new(0, usize::MAX, Fields::new(&mappings), crate::limits::Reservation::unlimited());
        let key = |field: &String| Values::new("group_by", field, ValueType::TERMS, &mut parser);
        let keys = group_by.iter().map(key).collect::<Result<_>>()?;
        let (mut readings, mut states) = (Vec::new(), 0);
        for (name, measure) in measures {
            let mut fields = mappings.iter().filter_map(|mapping| mapping.field(measure.field.as_ref()?));
            let has_sketches = fields.any(|field| field.sketch_field.is_some());
            let reading = Reading::new(name, &measure, set_limit, has_sketches, &mut parser)?;
            let place = if reading.has_state() { states } else { usize::MAX };
            states += usize::from(reading.has_state());
            readings.push((reading, place));
        }
        Ok(Self { keys, readings, mappings, seconds })
    }

    /// Asks for `size` groups of the documents that match `within` and `filter`, from the one that follows `after`.
    pub fn request(
        &self,
        within: &Value,
        filter: &Value,
        after: Option<&Value>,
        size: usize,
        options: SearchOptions,
    ) -> Result<SearchRequest> {
        let stateful = self.readings.iter().filter(|(reading, _)| reading.has_state());
        let aggs: Map<_, _> =
            stateful.map(|(reading, place)| (place.to_string(), reading.aggregation(within))).collect();
        let source =
            |(place, key): (usize, &Values)| json!({place.to_string(): {"terms": {"field": key.source.field}}});
        let sources: Vec<Value> = self.keys.iter().enumerate().map(source).collect();
        let groups = match sources.is_empty() {
            true => json!({"filter": {"match_all": {}}, "aggs": aggs}),
            false => json!({"composite": {"sources": sources, "after": after, "size": size}, "aggs": aggs}),
        };
        let body = json!({"size": 0, "query": {"bool": {"filter": [within, filter]}}, "aggs": {"groups": groups}});
        SearchRequest::for_measures(body, &self.mappings, options)
    }

    /// `None` stands for a search that would find nothing.
    pub fn page(&self, answer: Option<Reduction>) -> Result<GroupsPage> {
        let (states, memory) = answer.map(|answer| answer.into_states(Vec::new())).transpose()?.unzip();
        let mut buckets = match states.and_then(|states| states.into_iter().next()) {
            Some(State::Buckets(buckets)) => buckets.entries,
            _ => Vec::new(),
        };
        if buckets.is_empty() && self.keys.is_empty() {
            buckets.push(Bucket::empty(Key::First));
        }
        Ok(GroupsPage { buckets, memory })
    }

    pub fn groups<'a>(&'a self, page: &'a GroupsPage) -> impl Iterator<Item = Group<'a>> {
        page.buckets.iter().map(|bucket| Group { grouping: self, bucket })
    }

    /// The `after` of the next page, if a page of `size` may have one.
    pub fn after(&self, page: &GroupsPage, size: usize) -> Option<Value> {
        let last = page.buckets.last().filter(|_| !self.keys.is_empty() && page.len() >= size)?;
        let parts = self.keys.iter().zip(last.key.parts()).enumerate();
        Some(parts.map(|(place, (values, key))| (place.to_string(), json!(values.source.json_of(key)))).collect())
    }

    /// The measures of a group without documents.
    pub fn of_nothing(&self) -> Vec<Value> {
        Group { grouping: self, bucket: &Bucket::empty(Key::First) }.measures()
    }
}

impl GroupsPage {
    pub fn len(&self) -> usize {
        self.buckets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.memory.as_ref().map_or(0, Reservation::bytes)
    }
}

impl<'a> Group<'a> {
    pub fn docs(self) -> u64 {
        self.bucket.doc_count
    }

    /// Its value of each of the fields that it is grouped by.
    pub fn key(self) -> Vec<Value> {
        self.grouping
            .keys
            .iter()
            .zip(self.bucket.key.parts())
            .map(|(values, key)| json_of(values.operand(key)))
            .collect()
    }

    /// The measure at `place`. That of `first` or `last` is null unless a column has it as a single value.
    pub fn operand(self, place: usize) -> Operand<'a> {
        let (reading, docs, state) = self.state(place);
        reading.operand(docs, state, self.grouping.seconds)
    }

    pub fn measures(self) -> Vec<Value> {
        let measure = |place| match self.state(place) {
            (reading, _, state) if reading.function == Function::Values => reading.list(state),
            _ => json_of(self.operand(place)),
        };
        (0..self.grouping.readings.len()).map(measure).collect()
    }

    /// Whether a `dc` or `values` met more values than it keeps.
    pub fn is_cut(self, place: usize) -> bool {
        let (reading, _, state) = self.state(place);
        reading.is_cut(state)
    }

    /// The arrival stamp of the document that a `first` or `last` picked.
    pub fn picked_stamp(self, place: usize) -> Option<i64> {
        let (reading, _, state) = self.state(place);
        reading.picked_stamp(state)
    }

    fn state(self, place: usize) -> (&'a Reading, u64, &'a State) {
        let (reading, slot) = &self.grouping.readings[place];
        let (docs, state) = reading.unwrap(self.bucket, self.bucket.sub(*slot));
        (reading, docs, state)
    }
}
