//! `WHERE key IN (SELECT key FROM the same rows GROUP BY key ORDER BY … LIMIT n)` as a top list around the other keys.

use std::sync::Arc;

use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};
use serde_json::Value;

use super::grouping::Grouping;
use super::measures::Measures;
use super::renames::below_renames;
use super::top::{Ranking, Top};
use crate::error::Fallible;

#[derive(Debug)]
pub struct Leaders {
    /// That of the key among those of the outer aggregate.
    pub place: usize,
    /// These three are the subquery's.
    pub top: Top,
    pub measures: Measures,
    pub conditions: Vec<Value>,
}

impl Leaders {
    pub fn find(outer: &Grouping, InSubquery { expr, subquery, negated }: &InSubquery) -> Fallible<Option<Self>> {
        let mut picked = Expr::Column(subquery.subquery.schema().qualified_field(0).into());
        let LogicalPlan::Sort(Sort { expr: order, input, fetch: Some(size) }) =
            below_renames(&subquery.subquery, [&mut picked])?
        else {
            return Ok(None);
        };
        let mut ranking = Ranking::new(order, *size);
        let LogicalPlan::Aggregate(aggregate) = below_renames(input, ranking.exprs().chain([&mut picked]))? else {
            return Ok(None);
        };
        let inner = Grouping::of(aggregate)?.filter(|inner| !negated && has_same_rows(outer, inner));
        Ok(inner.and_then(|inner| Self::of(outer, expr, inner, &picked, &ranking)))
    }

    fn of(outer: &Grouping, tested: &Expr, mut inner: Grouping, picked: &Expr, ranking: &Ranking) -> Option<Self> {
        let ([key], [Expr::Column(_)]) = (&inner.keys.keys[..], &inner.keys.shown[..]) else { return None };
        let name = &key.column.as_ref()?.name;
        if tested.try_as_col()?.name != *name || inner.schema.index_of_column(picked.try_as_col()?).ok()? != 0 {
            return None;
        }
        let place = outer.keys.keys.iter().position(|key| key.column.as_ref().is_some_and(|own| own.name == *name))?;
        inner.measures.prefix = "l";
        let top = Top::find(&inner, ranking, None)?;
        Some(Self { place, top, measures: inner.measures, conditions: inner.conditions })
    }
}

/// Except that `outer` may leave out those that lack one of its keys.
fn has_same_rows(outer: &Grouping, inner: &Grouping) -> bool {
    Arc::ptr_eq(&outer.table.targets, &inner.table.targets)
        && inner.membership.is_none()
        && inner.conditions.iter().all(|query| outer.has_condition(query))
        && outer.conditions.iter().all(|query| inner.has_condition(query))
}
