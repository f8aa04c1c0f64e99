//! The series document.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::ser::SerializeMap;
use serde_json::json;
use shardfold_cluster::IndexSpec;
use shardfold_model::value::Sketch;
use shardfold_model::{Error, Result};

use crate::{Record, Tags, field, tagged_index};

const MAX_KEYWORD_BYTES: usize = 32_766;
const START_OF_YEAR_1: i64 = -62_135_596_800_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Series {
    pub metric: CompactString,
    pub entity: CompactString,
    pub tags: Tags,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    pub series: Arc<Series>,
    pub millis: i64,
    /// A number that is not finite is stored as none.
    pub value: Option<f64>,
    pub text: Option<String>,
    pub window: Option<Window>,
}

/// What a sample says of the values that it was aggregated from.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// The `type` of the document.
    pub kind: &'static str,
    pub count: Option<f64>,
    pub distribution: Option<Box<Distribution>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Distribution {
    pub sum: f64,
    /// Its values ascend.
    pub sketch: Sketch,
}

/// The settings and mappings of an index of samples.
pub fn series_index() -> Result<IndexSpec> {
    let (keyword, double) = (json!({"type": "keyword"}), json!({"type": "double"}));
    tagged_index(json!({
        field::METRIC: keyword, field::ENTITY: keyword, field::TEXT: keyword, "type": keyword,
        field::VALUE: {"type": "double", "sketch_field": "sketch"}, "sketch": {"type": "sketch"},
        "count": double, "sum": double, "min": double, "max": double,
    }))
}

impl Series {
    pub fn check(&self) -> Result<()> {
        if self.metric.is_empty() || self.entity.is_empty() {
            return Err(Error::illegal_argument("a series needs the name of a metric and of an entity"));
        }
        check_length("the name of a metric", &self.metric)?;
        check_length("the name of an entity", &self.entity)?;
        // Escapes at most double the text.
        if 2 * self.tags.bytes() <= MAX_KEYWORD_BYTES {
            return Ok(());
        }
        check_length("the tags of a series together", &self.tags.to_string())
    }
}

impl Sample {
    pub fn new(series: Arc<Series>, millis: i64, value: f64) -> Self {
        Self { series, millis, value: Some(value), text: None, window: None }
    }

    pub fn check(&self) -> Result<()> {
        self.series.check()?;
        check_length("the text of a sample", self.text.as_deref().unwrap_or_default())?;
        timestamp(self.millis).map(drop)
    }
}

impl Record for Sample {
    fn millis(&self) -> i64 {
        self.millis
    }

    fn tags(&self) -> &Tags {
        &self.series.tags
    }

    fn field_bytes(&self) -> usize {
        let distribution = self.window.as_ref().and_then(|window| window.distribution.as_ref());
        let bins = distribution.map_or(0, |distribution| distribution.sketch.values.len());
        self.series.metric.len() + self.series.entity.len() + self.text.as_ref().map_or(0, String::len) + 32 * bins
    }

    fn write_fields<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(field::METRIC, &self.series.metric)?;
        map.serialize_entry(field::ENTITY, &self.series.entity)?;
        write_number(map, field::VALUE, self.value)?;
        self.text.iter().try_for_each(|text| map.serialize_entry(field::TEXT, text))?;
        let Some(Window { kind, count, distribution }) = &self.window else { return Ok(()) };
        map.serialize_entry("type", kind)?;
        write_number(map, "count", *count)?;
        let Some(Distribution { sum, sketch }) = distribution.as_deref() else { return Ok(()) };
        write_number(map, "sum", Some(*sum))?;
        write_number(map, "min", sketch.values.first().copied())?;
        write_number(map, "max", sketch.values.last().copied())?;
        map.serialize_entry("sketch", sketch)
    }
}

pub(crate) fn timestamp(millis: i64) -> Result<Timestamp> {
    Timestamp::from_millisecond(millis).ok().filter(|_| millis >= START_OF_YEAR_1).ok_or_else(|| {
        Error::illegal_argument(format!("the time [{millis}] in milliseconds is not within the years 1 to 9999"))
    })
}

fn write_number<M: SerializeMap>(map: &mut M, key: &str, number: Option<f64>) -> Result<(), M::Error> {
    number.filter(|number| number.is_finite()).map_or(Ok(()), |number| map.serialize_entry(key, &number))
}

fn check_length(what: &str, text: &str) -> Result<()> {
    if text.len() <= MAX_KEYWORD_BYTES {
        return Ok(());
    }
    Err(Error::illegal_argument(format!("{what} may have {MAX_KEYWORD_BYTES} bytes, not {}", text.len())))
}
