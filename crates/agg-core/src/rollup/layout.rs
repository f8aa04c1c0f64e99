//! Which states are stored. An aggregation is known by what it collects, not by its name or by how it is shown.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use shardfold_model::{Error, ErrorKind, Result};

use crate::data::within;
use crate::pipeline;
use crate::request::Parts;

/// Each level of groups doubles the layout, so deeper ones cannot be filtered on or summed over.
const MAX_GROUP_DEPTH: usize = 4;

/// The options that act on a state once it is merged, by the kinds that have them.
const SHOWING: &[(&[&str], &[&str])] = &[
    (
        &["terms", "multi_terms"],
        &["size", "from", "order", "min_doc_count", "collect_mode", "execution_hint", "show_term_doc_count_error"],
    ),
    (&["rare_terms"], &["max_doc_count", "precision"]),
    (&["geohash_grid", "geotile_grid"], &["size"]),
    (&["histogram", "date_histogram"], &["min_doc_count", "keyed", "order", "extended_bounds"]),
    (&["range", "date_range", "ip_range", "geo_distance"], &["keyed"]),
    (&["percentiles", "percentile_ranks"], &["percents", "values", "keyed", "tdigest", "hdr"]),
    (&["median_absolute_deviation"], &["compression"]),
    (&["extended_stats"], &["sigma"]),
    (&["cardinality"], &["execution_hint"]),
    (&["geo_bounds"], &["wrap_longitude"]),
    (&["rate"], &["unit", "mode"]),
    (&["top_hits"], &["from"]),
];

/// `format` also says how to read the dates in these.
const READ_BY_FORMAT: &[&str] = &["missing", "include", "exclude", "ranges", "hard_bounds"];

/// Sibling states, in the order in which they are stored. Its JSON is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout(pub(super) Vec<Slot>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Slot {
    pub collects: Signature,
    pub children: Layout,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Signature {
    pub kind: String,
    pub options: Map<String, Value>,
}

/// The cells to make pieces for.
pub struct Collection<'a> {
    pub time_field: &'a str,
    pub query: &'a Value,
    pub width: i64,
    pub ranges: &'a [Range<i64>],
    pub has_several_times: bool,
}

impl Layout {
    /// The first state is always the `stats` of the time field, which says what times a piece spans.
    pub fn new(time_field: &str, aggs: &Value) -> Result<Self> {
        let mut layout = Self(vec![Slot { collects: Signature::on("stats", time_field), children: Self::default() }]);
        layout.add_level(Some(aggs), 0)?;
        Ok(layout)
    }

    /// The body of a search whose one aggregation has a bucket for each cell.
    pub fn search(&self, cells: &Collection) -> Value {
        let mut histogram = json!({"fixed_interval": format!("{}ms", cells.width), "min_doc_count": 1});
        if cells.has_several_times {
            let earliest = "doc[params.field].value.toInstant().toEpochMilli()";
            histogram["script"] = json!({"source": earliest, "params": {"field": cells.time_field}});
        } else {
            histogram["field"] = cells.time_field.into();
        }
        json!({
            "size": 0,
            "query": {"bool": {"must": cells.query, "filter": within(cells.time_field, cells.ranges)}},
            "aggs": {"cells": {"date_histogram": histogram, "aggs": self.aggs()}},
        })
    }

    fn aggs(&self) -> Value {
        let spell = |(place, slot): (usize, &Slot)| {
            let Signature { kind, options } = &slot.collects;
            let mut options = Value::from(options.clone());
            match kind.as_str() {
                "terms" | "multi_terms" => {
                    (options["size"], options["order"]) = (u32::MAX.into(), json!({"_key": "asc"}))
                }
                "geohash_grid" | "geotile_grid" => options["size"] = u32::MAX.into(),
                "histogram" | "date_histogram" => options["min_doc_count"] = 1.into(),
                _ => {}
            }
            (place.to_string(), json!({kind: options, "aggs": slot.children.aggs()}))
        };
        self.0.iter().enumerate().map(spell).collect()
    }

    fn add_level(&mut self, aggs: Option<&Value>, groups_around: usize) -> Result<()> {
        for (_, parts) in aggregations(aggs)? {
            let Some(collects) = Signature::of(&parts) else { continue };
            let group = collects.group_field().filter(|_| groups_around < MAX_GROUP_DEPTH);
            let mut children = Self::default();
            children.add_level(parts.children, groups_around + usize::from(group.is_some()))?;
            // With the documents that lack the key, the buckets of a group add up to their parent.
            let unkeyed =
                group.map(|field| Slot { collects: Signature::on("missing", field), children: children.clone() });
            for slot in [Slot { collects, children }].into_iter().chain(unkeyed) {
                if !self.0.contains(&slot) {
                    self.0.push(slot);
                }
            }
        }
        Ok(())
    }
}

impl Signature {
    pub fn on(kind: &str, field: &str) -> Self {
        Self { kind: kind.to_owned(), options: Map::from_iter([("field".to_owned(), field.into())]) }
    }

    /// `None` for a `rate` of documents, which needs no state of its own.
    pub fn of(parts: &Parts) -> Option<Self> {
        let (body, mut options) = (parts.body, parts.body.as_object().cloned().unwrap_or_default());
        let showing = SHOWING.iter().find(|(kinds, _)| kinds.contains(&parts.kind)).map_or(&[][..], |(_, names)| names);
        let needs_format = READ_BY_FORMAT.iter().any(|name| options.contains_key(*name));
        options.retain(|name, value| {
            !value.is_null() && !showing.contains(&name.as_str()) && (needs_format || name != "format")
        });
        let kind = match parts.kind {
            "rare_terms" => "terms",
            "percentile_ranks" | "median_absolute_deviation" => "percentiles",
            "rate" if options.is_empty() => return None,
            "rate" => body["mode"].as_str().unwrap_or("sum"),
            "top_hits" => {
                let count = |name, default| shardfold_model::json::FromJson::from_json(&body[name]).unwrap_or(default);
                options.insert("size".to_owned(), u64::saturating_add(count("from", 0), count("size", 3)).into());
                "top_hits"
            }
            kind => kind,
        };
        Some(Self { kind: kind.to_owned(), options })
    }

    /// The field, if this has a bucket for each of its values.
    pub fn group_field(&self) -> Option<&str> {
        self.options.get("field").filter(|_| self.kind == "terms" && self.options.len() == 1)?.as_str()
    }

    /// Whether this state holds all that `wanted` needs.
    pub fn covers(&self, wanted: &Self) -> bool {
        let in_stats = matches!(wanted.kind.as_str(), "stats" | "min" | "max" | "sum" | "avg" | "value_count");
        let has_stats = matches!(self.kind.as_str(), "stats" | "extended_stats");
        (self.kind == wanted.kind || (has_stats && in_stats)) && self.options == wanted.options
    }
}

/// Refuses `new` if a name in it stands for another state than it does in `old`.
pub fn check_compatible(old: &Value, new: &Value) -> Result<()> {
    let before = aggregations(Some(old))?;
    for (name, parts) in aggregations(Some(new))? {
        let Some((_, was)) = before.iter().find(|(other, _)| *other == name) else { continue };
        if Signature::of(was) != Signature::of(&parts) {
            let reason = format!(
                "[{name}] would collect something other than its history holds; add it under a new name, or use a new tag"
            );
            return Err(Error::new(ErrorKind::VersionConflict, reason));
        }
        was.children.zip(parts.children).map_or(Ok(()), |(old, new)| check_compatible(old, new))?;
    }
    Ok(())
}

/// The members of `aggs` that are not pipelines, with their names.
pub(super) fn aggregations(aggs: Option<&Value>) -> Result<Vec<(&str, Parts<'_>)>> {
    let mut found = Vec::new();
    for (name, json) in aggs.and_then(Value::as_object).into_iter().flatten() {
        let parts = Parts::split(name, json)?;
        if pipeline::kinds().all(|kind| kind != parts.kind) {
            found.push((name.as_str(), parts));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_keep_their_stored_form() {
        let aggs =
            json!({"by": {"terms": {"field": "k", "size": 3}, "aggs": {"r": {"rate": {"field": "v", "unit": "day"}}}}});
        let sum = json!([{"collects": {"kind": "sum", "options": {"field": "v"}}, "children": []}]);
        let stored = json!([
            {"collects": {"kind": "stats", "options": {"field": "ts"}}, "children": []},
            {"collects": {"kind": "terms", "options": {"field": "k"}}, "children": sum},
            {"collects": {"kind": "missing", "options": {"field": "k"}}, "children": sum},
        ]);
        assert_eq!(serde_json::to_value(Layout::new("ts", &aggs).unwrap()).unwrap(), stored);
    }
}
