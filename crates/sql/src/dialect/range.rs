//! The range of times that a query's conditions select.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, lit};

use super::{DATETIME, TIME, simplify};
use crate::clock::Clock;
use crate::error::{Fallible, refusal};
use crate::pushdown::{comparison, whole_range};
use crate::query::Context;

/// Half open, in milliseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimeRange {
    pub start: Option<i64>,
    pub end: Option<i64>,
}

pub struct Ranges<'a> {
    pub context: &'a Arc<Context>,
    pub time_columns: &'a BTreeSet<String>,
}

impl TimeRange {
    pub fn and(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.into_iter().chain(other.end).min() }
    }

    pub fn conditions(self, time: &Expr, clock: &Clock) -> impl Iterator<Item = Expr> + use<> {
        let start = self.start.map(|start| time.clone().gt_eq(lit(clock.time(start))));
        start.into_iter().chain(self.end.map(|end| time.clone().lt(lit(clock.time(end)))))
    }
}

impl Ranges<'_> {
    /// That of the conditions in `plan`, and in the subqueries whose times it has unchanged.
    pub fn of_plan(&self, plan: &LogicalPlan) -> TimeRange {
        match plan {
            LogicalPlan::Filter(filter) => split_conjunction(&filter.predicate)
                .into_iter()
                .filter_map(|condition| self.of_condition(condition, filter.input.schema()))
                .fold(self.of_plan(&filter.input), TimeRange::and),
            LogicalPlan::Projection(projection) if !projection.expr.iter().any(|expr| self.is_computed_time(expr)) => {
                self.of_plan(&projection.input)
            }
            LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Aggregate(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_) => self.of_plan(plan.inputs()[0]),
            _ => TimeRange::default(),
        }
    }

    /// `None` unless the range is all that `condition` says.
    pub fn of_condition(&self, condition: &Expr, schema: &DFSchemaRef) -> Option<TimeRange> {
        if !self.is_on_time(condition) {
            return None;
        }
        let simplified = simplify(condition.clone(), schema, self.context).ok()?;
        split_conjunction(&simplified).into_iter().try_fold(TimeRange::default(), |range, part| {
            let (_, operator, value) = comparison(part, schema).filter(|(time, ..)| matches!(time, Expr::Column(_)))?;
            let (first, last) = whole_range(operator, value)?.into_inner();
            Some(range.and(TimeRange { start: first.try_into().ok(), end: last.saturating_add(1).try_into().ok() }))
        })
    }

    pub fn is_on_time(&self, condition: &Expr) -> bool {
        condition.any_column_refs()
            && condition.column_refs().iter().all(|column| self.time_columns.contains(&column.name))
    }

    fn is_computed_time(&self, expr: &Expr) -> bool {
        let is_time = |column: &Column| self.time_columns.contains(&column.name);
        matches!(expr, Expr::Alias(alias) if self.time_columns.contains(&alias.name) && !alias.expr.try_as_col().is_some_and(is_time))
    }
}

/// The first `datetime`, or else the first `time`, as a time.
pub fn time_of(schema: &DFSchema, clause: &str, clock: &Clock) -> Fallible<Expr> {
    let find = |name: &str| {
        schema.iter().find(|(_, field)| {
            field.name() == name && matches!(field.data_type(), DataType::Timestamp(..) | DataType::Int64)
        })
    };
    let found = find(DATETIME).or_else(|| find(TIME));
    let found = found
        .ok_or_else(|| refusal(format!("{clause} needs a column of times that is named [{DATETIME}] or [{TIME}]")))?;
    let column = Expr::Column(found.into());
    Ok(if *found.1.data_type() == clock.time_type() { column } else { cast(column, clock.time_type()) })
}
