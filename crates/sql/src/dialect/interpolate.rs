//! `WITH INTERPOLATE(…)`: each series of each table in `FROM` gets values at regular times, before any join or group.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, LogicalPlanBuilder};
use shardfold_series::field;

use super::options::{Anchor, Options};
use super::range::{Ranges, TimeRange, time_of};
use super::regular::{Recipe, Role, regularize};
use super::{DATETIME, INTERPOLATE, TIME, options_of};
use crate::error::Fallible;

struct Interpolation<'a> {
    ranges: &'a Ranges<'a>,
    options: Options,
    anchor: Anchor,
    range: TimeRange,
    is_joined: bool,
    /// Those that have not been applied yet.
    conditions: Vec<Expr>,
}

pub fn expand(plan: &LogicalPlan, ranges: &Ranges) -> Fallible<Option<LogicalPlan>> {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = plan else { return Ok(None) };
    let all = split_conjunction(predicate);
    let Some(text) = all.iter().find_map(|condition| options_of(condition, INTERPOLATE)) else { return Ok(None) };
    let is_left = |condition: &&Expr| {
        options_of(condition, INTERPOLATE).is_none() && ranges.of_condition(condition, input.schema()).is_none()
    };
    let conditions = all.into_iter().filter(is_left).cloned().collect();
    let (options, range) = (Options::of_interpolation(text, &ranges.context.clock)?, ranges.of_plan(plan));
    let is_joined = matches!(**input, LogicalPlan::Join(_));
    let mut interpolation =
        Interpolation { ranges, anchor: options.anchor(range)?, options, range, is_joined, conditions };
    let regular = interpolation.apply(input, true)?;
    filtered(regular, interpolation.conditions).map(Some)
}

impl Interpolation<'_> {
    /// `may_filter` unless an outer join lies above `plan`.
    fn apply(&mut self, plan: &LogicalPlan, may_filter: bool) -> Fallible<LogicalPlan> {
        if let LogicalPlan::Join(join) = plan {
            let may_filter = may_filter && join.join_type == JoinType::Inner;
            let inputs = vec![self.apply(&join.left, may_filter)?, self.apply(&join.right, may_filter)?];
            return plan.with_new_exprs(plan.expressions(), inputs);
        }
        let (schema, clock) = (plan.schema(), &self.ranges.context.clock);
        let time = match time_of(schema, "WITH INTERPOLATE", clock) {
            Ok(time) => time,
            // A lookup table has no times.
            Err(_) if self.is_joined => return Ok(plan.clone()),
            Err(error) => return Err(error),
        };
        // Conditions choose the raw values, except that those on time choose among the regular ones.
        let is_raw = |condition: &mut Expr| {
            may_filter
                && !self.ranges.is_on_time(condition)
                && condition.column_refs().iter().all(|column| schema.has_column(column))
        };
        let mut raw: Vec<Expr> = self.conditions.extract_if(.., is_raw).collect();
        let values = schema.iter().filter(|(_, column)| column.name() == field::VALUE);
        raw.extend(values.map(|value| Expr::Column(value.into()).is_not_null()));
        raw.extend(self.range.conditions(&time, clock).filter(|_| !self.options.is_outer));
        let roles = schema.fields().iter().map(role).collect();
        let recipe = Recipe { roles, options: self.options.clone(), anchor: self.anchor, range: self.range };
        regularize(filtered(plan.clone(), raw)?, time, recipe, self.ranges)
    }
}

fn role(column: &FieldRef) -> Role {
    match (column.name().as_str(), column.data_type()) {
        (DATETIME | TIME, DataType::Timestamp(..) | DataType::Int64) => Role::Time,
        (field::TEXT, _) | (_, DataType::Timestamp(..)) => Role::Carried,
        (name, _) if name.starts_with("entity.") || name.starts_with("metric.") => Role::Key,
        (_, data_type) if data_type.is_numeric() => Role::Value,
        _ => Role::Key,
    }
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Fallible<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => LogicalPlanBuilder::new(plan).filter(condition)?.build(),
        None => Ok(plan),
    }
}
