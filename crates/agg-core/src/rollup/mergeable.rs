//! Refuses what would not give the same answer from stored states as from the documents.

use std::ops::Bound;
use std::sync::Arc;

use serde_json::Value;
use shardfold_model::json::FromJson;
use shardfold_model::mapping::{FieldType, Mapping};
use shardfold_model::query::{Condition, Query, Relation};
use shardfold_model::{Error, Result};

use super::layout::aggregations;
use crate::pipeline::SERIES_KINDS;
use crate::request::Parts;

const NEEDS_OTHERS: &str = "it depends on documents outside an interval";
const UNMERGEABLE: &[(&str, &str)] = &[
    ("auto_date_histogram", "its buckets depend on all the times; use a [date_histogram], or the [span] of a read"),
    ("children", NEEDS_OTHERS),
    ("global", NEEDS_OTHERS),
    ("parent", NEEDS_OTHERS),
    ("sampler", "the samples of intervals do not add up to a sample of their span"),
    ("scripted_metric", "its states cannot be merged across intervals"),
    ("significant_terms", NEEDS_OTHERS),
];
const USES_NOW: &str = "[now] would make what is stored depend on when it was stored; use a fixed date";

/// `mappings` tell the word `now` from the date.
pub fn check_mergeable(query: &Value, aggs: &Value, mappings: &[Arc<Mapping>]) -> Result<()> {
    if let Some(fault) = query_fault(&Query::parse(query)?, mappings) {
        return Err(Error::illegal_argument(format!("the [query] cannot be persisted: {fault}")));
    }
    check_level(Some(aggs), mappings)
}

/// Whether the histogram that holds `aggs` must have a `min_doc_count` of 0.
pub fn needs_empty_buckets(aggs: &Value) -> bool {
    let mut aggregations = aggs.as_object().into_iter().flat_map(|named| named.values());
    aggregations.any(|aggregation| SERIES_KINDS.iter().any(|kind| aggregation.get(kind).is_some()))
}

/// Refuses the aggregations of a request that stored states could only seem to answer.
pub(super) fn check_options(name: &str, parts: &Parts) -> Result<()> {
    let per_shard = ["shard_size", "shard_min_doc_count"].into_iter().find(|option| !parts.body[option].is_null());
    match (UNMERGEABLE.iter().find(|(kind, _)| *kind == parts.kind), per_shard) {
        (Some((_, why)), _) => Err(refusal(name, parts, why)),
        (_, Some(option)) => Err(refusal(name, parts, &format!("every bucket is stored, so leave out [{option}]"))),
        _ => Ok(()),
    }
}

fn check_level(aggs: Option<&Value>, mappings: &[Arc<Mapping>]) -> Result<()> {
    for (name, parts) in aggregations(aggs)? {
        check_options(name, &parts)?;
        if let Some(fault) = fault(&parts, mappings)? {
            return Err(refusal(name, &parts, fault));
        }
        check_level(parts.children, mappings)?;
    }
    Ok(())
}

fn fault(&Parts { kind, body, .. }: &Parts, mappings: &[Arc<Mapping>]) -> Result<Option<&'static str>> {
    let queries: Vec<&Value> = match (kind, &body["filters"]) {
        ("filter", _) => vec![body],
        (_, Value::Object(named)) => named.values().collect(),
        (_, Value::Array(listed)) => listed.iter().collect(),
        _ => Vec::new(),
    };
    for query in queries {
        if let Some(fault) = query_fault(&Query::parse(query)?, mappings) {
            return Ok(Some(fault));
        }
    }
    if kind.ends_with("terms") && u64::from_json(&body["min_doc_count"]) == Some(0) {
        return Ok(Some("[min_doc_count] of 0 lists the terms of documents outside an interval"));
    }
    if kind == "top_hits" && !body["highlight"].is_null() {
        return Ok(Some("[highlight] depends on the query of each search"));
    }
    let is_on_dates = kind.starts_with("date_") || body["field"].as_str().is_some_and(|field| is_date(field, mappings));
    let dates = ["ranges", "missing", "include", "exclude", "hard_bounds"].map(|option| &body[option]);
    Ok((is_on_dates && dates.into_iter().any(has_now)).then_some(USES_NOW))
}

fn query_fault(query: &Query, mappings: &[Arc<Mapping>]) -> Option<&'static str> {
    let own = match query {
        Query::Related(related) if !matches!(related.relation, Relation::Nested { .. }) => {
            Some("a join depends on documents outside an interval")
        }
        Query::Field { field, condition } => condition_fault(condition, is_date(field, mappings)),
        Query::AnyField { fields, condition } => {
            let on_dates = fields.patterns.iter().any(|(name, _)| name.contains('*') || is_date(name, mappings));
            condition_fault(condition, on_dates)
        }
        _ => None,
    };
    own.or_else(|| query.children().find_map(|child| query_fault(child, mappings)))
}

fn condition_fault(condition: &Condition, is_on_dates: bool) -> Option<&'static str> {
    let is_now = |edge: &Bound<Value>| matches!(edge, Bound::Included(date) | Bound::Excluded(date) if has_now(date));
    let uses_now = match condition {
        Condition::TermsLookup(_) => return Some("a terms lookup is a join with another index; list the values"),
        Condition::Range(bounds) => is_now(&bounds.lower) || is_now(&bounds.upper),
        Condition::Term(value) => is_on_dates && has_now(value),
        Condition::Terms(values) => is_on_dates && values.iter().any(has_now),
        Condition::Text(text) => is_on_dates && has_now(&text.text),
        _ => false,
    };
    uses_now.then_some(USES_NOW)
}

fn has_now(json: &Value) -> bool {
    match json {
        Value::String(text) => {
            text.strip_prefix("now").is_some_and(|steps| steps.is_empty() || steps.starts_with(['+', '-', '/']))
        }
        Value::Array(items) => items.iter().any(has_now),
        Value::Object(members) => members.iter().any(|(name, member)| name != "key" && has_now(member)),
        _ => false,
    }
}

/// A field that no index has yet may become a date.
fn is_date(path: &str, mappings: &[Arc<Mapping>]) -> bool {
    let mut mapped = mappings.iter().filter_map(|mapping| mapping.field(path)).peekable();
    mapped.peek().is_none() || mapped.any(|field| field.field_type == FieldType::Date)
}

fn refusal(name: &str, parts: &Parts, why: &str) -> Error {
    Error::illegal_argument(format!("the [{}] aggregation [{name}] cannot be persisted: {why}", parts.kind))
}
