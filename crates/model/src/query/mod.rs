//! The query language. A query is parsed without a mapping; each shard binds it to its own.

mod bound;
mod condition;
mod lookup;
mod parse;
mod parse_field;
mod parse_text;
mod query_string;
mod should_match;
mod simple_query_string;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

pub use bound::{TermSet, Test, ValueTest, unfit};
pub use condition::{Bounds, Condition, Pattern, Syntax, TextMatch, TextMode, ZeroTerms};
pub use lookup::{TermsLookup, find_lookups};
pub use should_match::ShouldMatch;

use crate::mapping::Field;
use crate::script::ScriptSource;
use crate::{Error, ErrorKind, Result};

/// How deep queries may lie within each other.
pub const MAX_DEPTH: usize = 64;
/// How many clauses one query may have, and how many its text and field patterns may expand to.
pub const MAX_CLAUSES: usize = 4096;
/// How many values one `terms` query may list.
pub const MAX_TERMS: usize = 1 << 20;

const ALL_TIMES: RangeInclusive<i64> = i64::MIN..=i64::MAX;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    MatchAll,
    MatchNone,
    Field { field: String, condition: Condition },
    AnyField { fields: FieldList, condition: Condition },
    Bool(Bool),
    DisMax { queries: Vec<Query>, tie_breaker: f32 },
    ConstantScore(Box<Query>),
    Boost { query: Box<Query>, boost: f32 },
    Script(ScriptSource),
    Related(Related),
    ParentId { child_type: String, id: String, ignore_unmapped: bool },
}

/// The fields that `multi_match` and the query strings search.
#[derive(Debug, Clone, PartialEq)]
pub struct FieldList {
    /// Names, in which `*` is a wildcard, and their boosts.
    pub patterns: Arc<[(String, f32)]>,
    /// A field that cannot read the value matches nothing, instead of failing the request.
    pub lenient: bool,
    /// The share of their scores that the fields other than the best one add.
    pub tie_breaker: f32,
    /// Each word may be found in another field.
    pub cross_fields: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Bool {
    pub must: Vec<Query>,
    pub filter: Vec<Query>,
    pub should: Vec<Query>,
    pub must_not: Vec<Query>,
    pub minimum_should_match: Option<ShouldMatch>,
    /// Within a query string, a clause without a word counts as not written. Elsewhere it matches nothing.
    pub is_in_string: bool,
}

/// Matches documents by the documents that are related to them.
#[derive(Debug, Clone, PartialEq)]
pub struct Related {
    pub relation: Relation,
    pub query: Box<Query>,
    pub score_mode: ScoreMode,
    pub ignore_unmapped: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    Nested { path: String },
    Children { child_type: String, count: RangeInclusive<u32> },
    Parent { parent_type: String },
}

/// How the scores of related documents make one score.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScoreMode {
    None,
    Avg,
    Sum,
    Min,
    Max,
}

impl Query {
    pub fn parse(json: &Value) -> Result<Self> {
        let query = parse::query(json, 0)?;
        query.check_size(0, &mut 0)?;
        Ok(query)
    }

    /// Matches what all of `filters` match, without scoring.
    pub fn all_of(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::Bool(Bool { filter: filters.into_iter().collect(), ..Bool::default() })
    }

    pub fn any_of(queries: impl IntoIterator<Item = Self>) -> Self {
        let should: Vec<Self> = queries.into_iter().collect();
        if should.is_empty() { Self::MatchNone } else { Self::Bool(Bool { should, ..Bool::default() }) }
    }

    pub fn exists(field: impl Into<String>) -> Self {
        Self::Field { field: field.into(), condition: Condition::Exists }
    }

    pub fn missing(field: impl Into<String>) -> Self {
        Self::exists(field).negated()
    }

    pub fn term(field: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::Field { field: field.into(), condition: Condition::Term(value.into()) }
    }

    pub fn terms(field: impl Into<String>, values: Vec<Value>) -> Self {
        Self::Field { field: field.into(), condition: Condition::Terms(values) }
    }

    pub fn negated(self) -> Self {
        Self::Bool(Bool { must_not: vec![self], ..Bool::default() })
    }

    /// A range that holds a value of the date field `field` for every match; everything if the query sets none.
    pub fn time_bounds(&self, field: &Field, now: i64) -> RangeInclusive<i64> {
        let hull = |queries: &[Self]| {
            let ranges = queries.iter().map(|query| query.time_bounds(field, now));
            ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end())).unwrap_or(ALL_TIMES)
        };
        match self {
            Self::Field { field: name, condition: Condition::Range(bounds) } if *name == field.path => {
                bounds.millis(field, now).unwrap_or(ALL_TIMES)
            }
            Self::AnyField { fields, condition: Condition::Range(bounds) }
                if fields.patterns.iter().all(|(name, _)| *name == field.path && !name.contains('*')) =>
            {
                bounds.millis(field, now).unwrap_or(ALL_TIMES)
            }
            Self::ConstantScore(query) | Self::Boost { query, .. } => query.time_bounds(field, now),
            Self::DisMax { queries, .. } => hull(queries),
            Self::Bool(clauses) if clauses.must.is_empty() && clauses.filter.is_empty() => hull(&clauses.should),
            // Not their intersection: each clause may be met by another value of the same document.
            Self::Bool(clauses) => (clauses.must.iter().chain(&clauses.filter))
                .map(|clause| clause.time_bounds(field, now))
                .min_by_key(|range| i128::from(*range.end()) - i128::from(*range.start()))
                .unwrap_or(ALL_TIMES),
            _ => ALL_TIMES,
        }
    }

    /// The most values that any `terms` query within this one lists.
    pub fn longest_terms_list(&self) -> usize {
        match self {
            Self::Field { condition: Condition::Terms(values), .. } => values.len(),
            _ => self.children().map(Self::longest_terms_list).max().unwrap_or(0),
        }
    }

    fn boosted(self, boost: f32) -> Self {
        if boost == 1.0 { self } else { Self::Boost { query: Box::new(self), boost } }
    }

    /// The queries directly within this one.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let lists: [&[Self]; 4] = match self {
            Self::Bool(clauses) => [&clauses.must, &clauses.filter, &clauses.should, &clauses.must_not],
            Self::DisMax { queries, .. } => [queries, &[], &[], &[]],
            Self::ConstantScore(query) | Self::Boost { query, .. } | Self::Related(Related { query, .. }) => {
                [std::slice::from_ref(query), &[], &[], &[]]
            }
            _ => [&[]; 4],
        };
        lists.into_iter().flatten()
    }

    fn check_size(&self, depth: usize, clauses: &mut usize) -> Result<()> {
        *clauses += 1;
        check_depth(depth)?;
        check_clauses(*clauses)?;
        self.children().try_for_each(|child| child.check_size(depth + 1, clauses))
    }
}

impl Bool {
    fn in_string() -> Self {
        Self { is_in_string: true, ..Self::default() }
    }

    /// How many of `shoulds` clauses must match, beside other required ones or alone.
    pub fn required_shoulds(&self, shoulds: usize, has_required: bool) -> usize {
        let asked = self.minimum_should_match.as_ref().map_or(0, |rule| rule.required(shoulds));
        match has_required {
            false if shoulds == 0 => 0,
            false => asked.max(1),
            true => asked,
        }
    }
}

pub fn check_clauses(clauses: usize) -> Result<()> {
    if clauses <= MAX_CLAUSES {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TooManyClauses,
        format!(
            "the query has more than {MAX_CLAUSES} clauses; list values in a [terms] query, or search fewer fields"
        ),
    ))
}

fn check_depth(depth: usize) -> Result<()> {
    if depth <= MAX_DEPTH {
        return Ok(());
    }
    Err(Error::illegal_argument(format!("the query is nested more than {MAX_DEPTH} levels deep; flatten it")))
}
