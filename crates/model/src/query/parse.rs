//! Reads a query's JSON: the choice of its kind, and the kinds that hold other queries.

use serde_json::Value;

use super::{Bool, Query, Related, Relation, ScoreMode, check_clauses, check_depth, parse_field, parse_text};
use crate::json::{Object, single_entry};
use crate::script::ScriptSource;
use crate::{Error, Result};

type Reader = fn(kind: &str, body: &Value, depth: usize) -> Result<Query>;

const KINDS: &[(&str, Reader)] = &[
    ("bool", |kind, body, depth| with_options(kind, body, |options| boolean(options, depth))),
    ("constant_score", |kind, body, depth| {
        with_options(kind, body, |options| Ok(Query::ConstantScore(inner(options, "filter", depth)?)))
    }),
    ("dis_max", |kind, body, depth| with_options(kind, body, |options| dis_max(options, depth))),
    ("exists", |kind, body, _| with_options(kind, body, parse_field::exists)),
    ("filtered", |kind, body, depth| with_options(kind, body, |options| filtered(options, depth))),
    ("geo_bounding_box", |kind, body, _| parse_field::geo_bounding_box(kind, body)),
    ("geo_distance", |kind, body, _| parse_field::geo_distance(kind, body)),
    ("has_child", |kind, body, depth| with_options(kind, body, |options| has_child(options, depth))),
    ("has_parent", |kind, body, depth| with_options(kind, body, |options| has_parent(options, depth))),
    ("ids", |kind, body, _| with_options(kind, body, parse_field::ids)),
    ("match", |kind, body, _| parse_field::on_field(kind, body, "query", parse_text::match_words)),
    ("match_all", |kind, body, _| with_options(kind, body, |_| Ok(Query::MatchAll))),
    ("match_none", |kind, body, _| with_options(kind, body, |_| Ok(Query::MatchNone))),
    ("match_phrase", |kind, body, _| parse_field::on_field(kind, body, "query", parse_text::match_phrase)),
    ("multi_match", |kind, body, _| with_options(kind, body, parse_text::multi_match)),
    ("nested", |kind, body, depth| with_options(kind, body, |options| nested(options, depth))),
    ("parent_id", |kind, body, _| with_options(kind, body, parent_id)),
    ("prefix", |kind, body, _| parse_field::on_field(kind, body, "value", parse_field::prefix)),
    ("query_string", |kind, body, _| with_options(kind, body, parse_text::query_string)),
    ("range", |kind, body, _| parse_field::range(kind, body)),
    ("regexp", |kind, body, _| parse_field::on_field(kind, body, "value", parse_field::regexp)),
    ("script", |kind, body, _| {
        with_options(kind, body, |options| Ok(Query::Script(ScriptSource::parse(options.required("script")?)?)))
    }),
    ("simple_query_string", |kind, body, _| with_options(kind, body, parse_text::simple_query_string)),
    ("term", |kind, body, _| parse_field::on_field(kind, body, "value", parse_field::term)),
    ("terms", |kind, body, _| parse_field::terms(kind, body)),
    ("wildcard", |kind, body, _| parse_field::on_field(kind, body, "value", parse_field::wildcard)),
];

pub(super) fn query(json: &Value, depth: usize) -> Result<Query> {
    check_depth(depth)?;
    let (kind, body) = single_entry("query", json)?;
    let Some((_, read)) = KINDS.iter().find(|(name, _)| *name == kind) else {
        let names: Vec<&str> = KINDS.iter().map(|(name, _)| *name).collect();
        return Err(Error::parsing(format!("unknown query [{kind}]; the queries are [{}]", names.join(", "))));
    };
    read(kind, body, depth + 1)
}

/// Reads the options that every query has, and refuses those that `read` leaves.
pub(super) fn with_options(kind: &str, body: &Value, read: impl FnOnce(&mut Object) -> Result<Query>) -> Result<Query> {
    let mut options = Object::new(kind, body)?;
    let query = read(&mut options)?;
    let boost = factor("boost", options.or("boost", 1.0)?)?;
    options.ignore(&["_name"]);
    options.finish()?;
    Ok(query.boosted(boost))
}

/// A number that scores are multiplied by.
pub(super) fn factor(name: &str, number: f64) -> Result<f32> {
    let factor = number as f32;
    if factor.is_finite() && factor >= 0.0 {
        return Ok(factor);
    }
    Err(Error::illegal_argument(format!("[{name}] must be a finite number that is not negative, but is [{number}]")))
}

fn inner(options: &mut Object, key: &'static str, depth: usize) -> Result<Box<Query>> {
    query(options.required(key)?, depth).map(Box::new)
}

fn clauses(options: &mut Object, key: &'static str, depth: usize) -> Result<Vec<Query>> {
    let clauses: Vec<&Value> = options.or(key, Vec::new())?;
    check_clauses(clauses.len())?;
    clauses.into_iter().map(|clause| query(clause, depth)).collect()
}

fn boolean(options: &mut Object, depth: usize) -> Result<Query> {
    let clauses = Bool {
        must: clauses(options, "must", depth)?,
        filter: clauses(options, "filter", depth)?,
        should: clauses(options, "should", depth)?,
        must_not: clauses(options, "must_not", depth)?,
        minimum_should_match: options.optional("minimum_should_match")?,
        is_in_string: false,
    };
    let adjusts_pure_negative = options.or("adjust_pure_negative", true)?;
    let has_positive = [&clauses.must, &clauses.filter, &clauses.should].iter().any(|list| !list.is_empty());
    Ok(match (has_positive, clauses.must_not.is_empty()) {
        (false, true) => Query::MatchAll,
        (false, false) if !adjusts_pure_negative => Query::MatchNone,
        _ => Query::Bool(clauses),
    })
}

fn dis_max(options: &mut Object, depth: usize) -> Result<Query> {
    let tie_breaker = factor("tie_breaker", options.or("tie_breaker", 0.0)?)?;
    options.required::<&Value>("queries")?;
    Ok(Query::DisMax { queries: clauses(options, "queries", depth)?, tie_breaker })
}

fn filtered(options: &mut Object, depth: usize) -> Result<Query> {
    let mut must = clauses(options, "query", depth)?;
    if must.is_empty() {
        must.push(Query::MatchAll);
    }
    Ok(Query::Bool(Bool { must, filter: clauses(options, "filter", depth)?, ..Bool::default() }))
}

fn nested(options: &mut Object, depth: usize) -> Result<Query> {
    let relation = Relation::Nested { path: options.required("path")? };
    let score_mode = score_mode(options)?.unwrap_or(ScoreMode::Avg);
    related(options, relation, score_mode, depth)
}

fn has_child(options: &mut Object, depth: usize) -> Result<Query> {
    let count = options.or("min_children", 1)?.max(1)..=options.or("max_children", u32::MAX)?;
    if count.is_empty() {
        return Err(Error::illegal_argument("[has_child] needs [max_children] to be at least [min_children] and 1"));
    }
    let relation = Relation::Children { child_type: options.required("type")?, count };
    let score_mode = score_mode(options)?.unwrap_or(ScoreMode::None);
    related(options, relation, score_mode, depth)
}

fn has_parent(options: &mut Object, depth: usize) -> Result<Query> {
    let relation = Relation::Parent { parent_type: options.required("parent_type")? };
    let score_mode = if options.or("score", false)? { ScoreMode::Max } else { ScoreMode::None };
    related(options, relation, score_mode, depth)
}

fn related(options: &mut Object, relation: Relation, score_mode: ScoreMode, depth: usize) -> Result<Query> {
    let ignore_unmapped = options.or("ignore_unmapped", false)?;
    Ok(Query::Related(Related { relation, query: inner(options, "query", depth)?, score_mode, ignore_unmapped }))
}

fn score_mode(options: &mut Object) -> Result<Option<ScoreMode>> {
    use ScoreMode::{Avg, Max, Min, Sum};
    options.choice("score_mode", &[("none", ScoreMode::None), ("avg", Avg), ("sum", Sum), ("min", Min), ("max", Max)])
}

fn parent_id(options: &mut Object) -> Result<Query> {
    Ok(Query::ParentId {
        child_type: options.required("type")?,
        id: options.required("id")?,
        ignore_unmapped: options.or("ignore_unmapped", false)?,
    })
}
