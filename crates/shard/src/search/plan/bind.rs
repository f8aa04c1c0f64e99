//! Binds the queries that hold other queries.

use shardfold_agg_core::limits::Reservation;
use shardfold_agg_core::scripted::ScriptFilter;
use shardfold_model::mapping::Mapping;
use shardfold_model::query::{Bool, Query, Related, Relation, check_clauses};
use shardfold_model::{Error, ErrorKind, Result};

use super::{Clauses, Plan};
use crate::search::view::ShardView;

pub(super) struct Binder<'a> {
    pub view: &'a ShardView,
    pub mapping: &'a Mapping,
    /// The path of the nested objects that are being matched.
    pub level: Option<&'a str>,
    pub memory: &'a mut Reservation,
    leaves: usize,
}

/// `None` is a clause of a query string that has no word to search for, and so counts as not written.
pub(super) type Bound = Result<Option<Plan>>;

/// Charges `memory` for the plan.
pub(in crate::search) fn bind(
    view: &ShardView,
    query: &Query,
    level: Option<&str>,
    memory: &mut Reservation,
) -> Result<Plan> {
    let mut binder = Binder { view, mapping: &view.index.mapping, level, memory, leaves: 0 };
    binder.required(query).map_err(|error| error.in_index(&view.index.name))
}

pub(super) fn refusal(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::QueryShard, format!("failed to create query: {problem}"))
}

/// Tells a condition that a field cannot take from a request that has passed its limits.
pub(super) fn is_unfit(error: &Error) -> bool {
    error.kind.http_status() == 400 && error.kind != ErrorKind::TooManyClauses
}

/// What a query on something that the mapping lacks comes to.
pub(super) fn unmapped(ignore_unmapped: bool, what: String) -> Result<Plan> {
    match ignore_unmapped {
        true => Ok(Plan::None),
        false => Err(refusal(format!("the mapping has no {what}; correct the name, or set [ignore_unmapped]"))),
    }
}

impl<'a> Binder<'a> {
    pub fn required(&mut self, query: &'a Query) -> Result<Plan> {
        Ok(self.query(query)?.unwrap_or(Plan::None))
    }

    pub fn at_level(&mut self, level: Option<&'a str>, query: &'a Query) -> Result<Plan> {
        let outer = std::mem::replace(&mut self.level, level);
        let plan = self.required(query);
        self.level = outer;
        plan
    }

    /// Call before binding `count` more conditions, each of which holds about `bytes`.
    pub fn add_leaves(&mut self, count: usize, bytes: usize) -> Result<()> {
        self.view.limits().check()?;
        self.leaves += count;
        check_clauses(self.leaves)?;
        self.memory.add(count * (size_of::<Plan>() + bytes))
    }

    fn query(&mut self, query: &'a Query) -> Bound {
        Ok(Some(match query {
            Query::MatchAll => Plan::All,
            Query::MatchNone => Plan::None,
            Query::Field { field, condition } => return self.named_field(field, condition),
            Query::AnyField { fields, condition } => return self.any_field(fields, condition),
            Query::Bool(clauses) => return self.clauses(clauses),
            Query::DisMax { queries, tie_breaker } => {
                Plan::DisMax { plans: self.each(queries, false)?, tie_breaker: *tie_breaker }
            }
            Query::ConstantScore(query) => self.required(query)?.constant(),
            Query::Boost { query, boost } => return Ok(self.query(query)?.map(|plan| plan.boosted(*boost))),
            Query::Script(source) => Plan::Script(ScriptFilter::new(source, self.view, self.memory)?),
            Query::Related(related) => match &related.relation {
                Relation::Nested { path } => self.nested(path, related)?,
                Relation::Children { child_type, count } => self.has_child(child_type, count, related)?,
                Relation::Parent { parent_type } => self.has_parent(parent_type, related)?,
            },
            Query::ParentId { child_type, id, ignore_unmapped } => self.parent_id(child_type, id, *ignore_unmapped)?,
        }))
    }

    fn each(&mut self, queries: &'a [Query], is_in_string: bool) -> Result<Vec<Plan>> {
        match is_in_string {
            true => queries.iter().filter_map(|query| self.query(query).transpose()).collect(),
            false => queries.iter().map(|query| self.required(query)).collect(),
        }
    }

    fn clauses(&mut self, clauses: &'a Bool) -> Bound {
        let mut each = |queries| self.each(queries, clauses.is_in_string);
        let (must, filter) = (each(&clauses.must)?, each(&clauses.filter)?);
        let (should, must_not) = (each(&clauses.should)?, each(&clauses.must_not)?);
        if clauses.is_in_string && [&must, &filter, &should, &must_not].iter().all(|plans| plans.is_empty()) {
            return Ok(None);
        }
        let minimum = clauses.required_shoulds(should.len(), !must.is_empty() || !filter.is_empty());
        Ok(Some(Plan::Bool(Clauses { must, filter, should, must_not, minimum })))
    }

    fn nested(&mut self, path: &'a str, related: &'a Related) -> Result<Plan> {
        if !self.mapping.is_nested(path) {
            return unmapped(related.ignore_unmapped, format!("nested object [{path}]"));
        }
        let plan = Box::new(self.at_level(Some(path), &related.query)?);
        Ok(match self.level.is_none_or(|level| is_below(path, level)) {
            true => Plan::Nested { path: path.to_owned(), plan, score_mode: related.score_mode },
            false => Plan::None,
        })
    }
}

pub(super) fn is_below(path: &str, object: &str) -> bool {
    path.strip_prefix(object).is_some_and(|rest| rest.starts_with('.'))
}
