//! A query as the conditions that must all hold, so that a request's can be matched with a definition's.

use std::ops::Range;

use shardfold_model::Result;
use shardfold_model::mapping::Field;
use shardfold_model::query::{Condition, Query};

use crate::data::CELL_TIMES;

#[derive(Debug, Clone, Default)]
pub struct Conjuncts(pub(super) Vec<Query>);

impl Conjuncts {
    pub fn of(query: &Query) -> Self {
        let mut conjuncts = Self::default();
        conjuncts.add(query);
        conjuncts
    }

    /// Takes out those of `other`, and says whether it had them all.
    pub fn remove(&mut self, other: &Self) -> bool {
        let had_all = other.0.iter().all(|query| self.0.contains(query));
        self.0.retain(|query| !other.0.contains(query));
        had_all
    }

    /// Takes out the ranges on the date field `name`, and gives the times that they leave. `None` if there are none.
    pub fn take_times(&mut self, name: &str, field: &Field, now: i64) -> Result<Option<Range<i64>>> {
        let (mut times, mut rest) = (None::<Range<i64>>, Vec::new());
        for query in std::mem::take(&mut self.0) {
            let allowed = match &query {
                Query::Field { field: named, condition: Condition::Range(bounds) } if named == name => {
                    bounds.millis(field, now)?
                }
                Query::Field { field: named, condition: Condition::Exists } if named == name => i64::MIN..=i64::MAX,
                _ => {
                    rest.push(query);
                    continue;
                }
            };
            let so_far = times.unwrap_or(CELL_TIMES);
            let start = so_far.start.max(*allowed.start()).min(CELL_TIMES.end);
            times = Some(start..so_far.end.min(allowed.end().saturating_add(1)).max(start));
        }
        self.0 = rest;
        Ok(times)
    }

    fn add(&mut self, query: &Query) {
        match query {
            Query::MatchAll => {}
            Query::ConstantScore(inner) | Query::Boost { query: inner, .. } => self.add(inner),
            Query::AnyField { fields, condition } if !fields.lenient && !is_analyzed_apart(condition) => {
                self.0.push(match &fields.patterns[..] {
                    [(field, _)] if !field.contains('*') => {
                        Query::Field { field: field.clone(), condition: condition.clone() }
                    }
                    _ => query.clone(),
                });
            }
            Query::Bool(clauses) if clauses.should.is_empty() && clauses.minimum_should_match.is_none() => {
                clauses.must.iter().chain(&clauses.filter).for_each(|clause| self.add(clause));
                self.0.extend(clauses.must_not.iter().map(|clause| clause.clone().negated()));
            }
            _ => self.0.push(query.clone()),
        }
    }
}

/// Such a clause may come to no word at all, and then counts as not written.
fn is_analyzed_apart(condition: &Condition) -> bool {
    matches!(condition, Condition::Text(text) if text.analyzer.is_some())
}
