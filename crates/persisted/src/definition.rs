//! What a persisted aggregation stores, and how that may change.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardfold_agg_core::data::{CELL_TIMES, check_time_field};
use shardfold_agg_core::rollup::{Layout, check_compatible, check_mergeable};
use shardfold_agg_core::search::{SearchOptions, SearchRequest};
use shardfold_model::date::now_millis;
use shardfold_model::index::SYSTEM_PREFIX;
use shardfold_model::json::Object;
use shardfold_model::mapping::{FieldType, Mapping};
use shardfold_model::{Error, ErrorKind, Result};
use uuid::Uuid;

use crate::{cells, duration};

const INDEX_PREFIX: &str = "persisted-";
const MAX_TAG_BYTES: usize = 100;
const MAX_SPEC_BYTES: usize = 64 << 10;
/// Of all the layouts that a definition has had, which are kept in the metadata.
const MAX_LAYOUTS_BYTES: usize = 512 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    pub view: String,
    pub tag: String,
}

/// The body of a `PUT`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub index: String,
    pub time_field: String,
    pub interval: String,
    pub query: Value,
    pub aggs: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<String>,
    pub rollup: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    pub name: Name,
    pub spec: Spec,
    /// The system index that holds its states.
    pub store: String,
    /// The widths of its cells, from the widest to the interval.
    pub tiers: Vec<i64>,
    /// Every layout that its states may have. The last is the current one.
    pub layouts: Vec<Layout>,
}

impl shardfold_cluster::Definition for Definition {
    const KIND: &str = "persisted";
}

impl Name {
    pub fn new(view: String, tag: String) -> Result<Self> {
        shardfold_cluster::check_definition_name("view", &view)?;
        let is_plain = tag.chars().all(|symbol| symbol.is_ascii_alphanumeric() || symbol == '_');
        if !is_plain || !(1..=MAX_TAG_BYTES).contains(&tag.len()) {
            return Err(Error::illegal_argument(format!(
                "the tag [{tag}] must be 1 to {MAX_TAG_BYTES} of [A-Za-z0-9_]"
            )));
        }
        Ok(Self { view, tag })
    }

    /// The name of its read-only index, which is also its key in the metadata. A tag has no hyphen, so it is unique.
    pub fn index(&self) -> String {
        format!("{INDEX_PREFIX}{}-{}", self.view, self.tag)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.view, self.tag)
    }
}

impl Spec {
    pub fn parse(body: &Value) -> Result<Self> {
        let mut options = Object::new("persisted aggregation", body)?;
        let aggs = match (options.optional::<&Map<_, _>>("aggs")?, options.optional("aggregations")?) {
            (Some(_), Some(_)) => return Err(Error::parsing("give either [aggs] or [aggregations], not both")),
            (short, long) => short.or(long).cloned().unwrap_or_default().into(),
        };
        let spec = Self {
            index: options.required::<Vec<String>>("index")?.join(","),
            time_field: options.required("time_field")?,
            interval: options.required("interval")?,
            query: options.optional::<&Value>("query")?.map_or_else(|| json!({"match_all": {}}), Value::clone),
            aggs,
            retention: options.optional("retention")?,
            delay: options.optional("delay")?,
            rollup: options.or("rollup", true)?,
        };
        options.finish()?;
        let interval = duration::parse("interval", &spec.interval)?;
        let retention = spec.retention.as_ref().map(|text| duration::parse("retention", text)).transpose()?;
        spec.delay.as_ref().map(|text| duration::parse("delay", text)).transpose()?;
        let fault = match () {
            () if spec.index.is_empty() || spec.time_field.is_empty() => "[index] and [time_field] must not be empty",
            () if !(1..=duration::YEAR).contains(&interval) => "[interval] must be from 1ms to 1y",
            () if retention.is_some_and(|retention| retention < interval) => {
                "[retention] must be at least the [interval]"
            }
            () if body.to_string().len() > MAX_SPEC_BYTES => {
                "a definition may have at most 64 KiB; split it into several tags"
            }
            () => return Ok(spec),
        };
        Err(Error::illegal_argument(fault))
    }

    /// Refuses what a search of indices with `mappings` would, and what could not be rolled up.
    pub fn check(&self, mappings: &[Arc<Mapping>], options: SearchOptions) -> Result<()> {
        check_mergeable(&self.query, &self.aggs, mappings)?;
        mappings.iter().try_for_each(|mapping| check_time_field(mapping, &self.time_field))?;
        let dates =
            mappings.iter().flat_map(|mapping| mapping.fields()).find(|field| field.field_type == FieldType::Date);
        if let Some(date) = dates.filter(|_| mappings.iter().all(|mapping| mapping.field(&self.time_field).is_none())) {
            let reason =
                format!("no matching index has the [time_field] [{}]; [{}] is a date", self.time_field, date.path);
            return Err(Error::illegal_argument(reason));
        }
        let histogram = json!({"field": self.time_field, "calendar_interval": "month"});
        let body = json!({"query": self.query, "aggs": {"buckets": {"date_histogram": histogram, "aggs": self.aggs}}});
        SearchRequest::parse(body, mappings, SearchOptions { max_result_window: usize::MAX, ..options }).map(drop)
    }

    fn millis(text: Option<&String>) -> Option<i64> {
        duration::millis_in(text?)
    }
}

impl Definition {
    pub fn new(name: Name, spec: Spec) -> Result<Self> {
        let store = format!("{SYSTEM_PREFIX}persisted-{}", Uuid::new_v4().simple());
        let tiers = cells::tiers(duration::parse("interval", &spec.interval)?);
        Self { name, spec: spec.clone(), store, tiers, layouts: Vec::new() }.changed(spec)
    }

    /// Refuses a change under which the history would mean something else.
    pub fn changed(&self, spec: Spec) -> Result<Self> {
        let old = &self.spec;
        let fixed = [
            ("index", inclusions(&old.index).eq(inclusions(&spec.index))),
            ("time_field", old.time_field == spec.time_field),
            ("interval", Spec::millis(Some(&spec.interval)) == Some(self.interval())),
            ("query", old.query == spec.query),
            ("rollup", old.rollup == spec.rollup),
        ];
        if let Some((option, _)) = fixed.into_iter().find(|(_, is_same)| !is_same) {
            let reason = format!(
                "the [{option}] of [{}] cannot change; use a new tag, or delete it with its history",
                self.name
            );
            return Err(Error::new(ErrorKind::VersionConflict, reason));
        }
        check_compatible(&old.aggs, &spec.aggs)?;
        let (layout, mut layouts) = (Layout::new(&spec.time_field, &spec.aggs)?, self.layouts.clone());
        if layouts.last() != Some(&layout) {
            layouts.push(layout);
        }
        if serde_json::to_vec(&layouts)?.len() > MAX_LAYOUTS_BYTES {
            let reason = "the aggregations are too many, or have changed too often; put some under another tag";
            return Err(Error::illegal_argument(reason));
        }
        Ok(Self { spec, layouts, ..self.clone() })
    }

    pub fn interval(&self) -> i64 {
        self.tiers.last().copied().unwrap_or(1)
    }

    pub fn widest(&self) -> i64 {
        self.tiers.first().copied().unwrap_or(1)
    }

    pub fn delay(&self) -> i64 {
        Spec::millis(self.spec.delay.as_ref()).unwrap_or(0)
    }

    /// The number of the current layout.
    pub fn revision(&self) -> usize {
        self.layouts.len().saturating_sub(1)
    }

    pub fn layout(&self, revision: usize) -> Result<&Layout> {
        // Another node may have stored states under a change that this one has yet to hear of.
        let unknown = || Error::new(ErrorKind::MappingOutdated, format!("[{}] has just changed; try again", self.name));
        self.layouts.get(revision).ok_or_else(unknown)
    }

    /// The cells of `width` that the retention still keeps.
    pub fn retained(&self, width: i64) -> Range<i64> {
        let retention = Spec::millis(self.spec.retention.as_ref());
        retention.map_or(CELL_TIMES.start, |retention| cells::floor(now_millis() - retention, width))..CELL_TIMES.end
    }
}

/// The parts of an index expression but its exclusions, which may change to leave out an index that does not fit.
fn inclusions(expression: &str) -> impl Iterator<Item = &str> {
    expression.split(',').filter(|part| !part.starts_with('-'))
}
