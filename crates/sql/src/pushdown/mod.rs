//! Runs conditions, groups and top lists on the shards, wherever that gives exactly DataFusion's own answer.
//!
//! DataFusion offers a table its [`conditions`]. Once it has optimised the plan, each aggregate over a table whose
//! [`keys`] and [`measures`] the shards know becomes one search for its [`groups`], limited to the [`top`] ones if a
//! sort and a limit follow.

mod conditions;
mod groups;
mod keys;
mod measures;
mod operand;
mod top;
mod values;

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr};

pub use conditions::{all_of, condition};
pub use keys::fixed_interval;
pub use operand::{comparison, whole_range};
pub use values::{Datum, member};

use crate::error::Fallible;
use crate::tables::IndexTable;
use groups::Groups;
use keys::Keys;
use measures::Measures;
use top::Top;

pub fn push_aggregates(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    let push = |plan: LogicalPlan| {
        let pushed = match &plan {
            LogicalPlan::Sort(Sort { expr, input, fetch: Some(size) }) => {
                ranked(input, expr.clone(), *size)?.map(|input| with_input(&plan, input)).transpose()?
            }
            LogicalPlan::Aggregate(aggregate) => pushed(aggregate, None)?,
            _ => None,
        };
        Ok(pushed.map_or_else(|| Transformed::no(plan), Transformed::yes))
    };
    Ok(plan.transform_down_with_subqueries(push)?.data)
}

/// `plan` with the aggregate below it pushed down, of whose groups only the first `size` in `order` are needed.
fn ranked(plan: &LogicalPlan, order: Vec<SortExpr>, size: usize) -> Fallible<Option<LogicalPlan>> {
    if let LogicalPlan::Aggregate(aggregate) = plan {
        return pushed(aggregate, Some((&order, size)));
    }
    let Some(input) = renamed_input(plan) else { return Ok(None) };
    let order = order.iter().map(|sort| Ok(sort.with_expr(in_terms_of_input(plan, sort.expr.clone())?)));
    ranked(input, order.collect::<Fallible<_>>()?, size)?.map(|input| with_input(plan, input)).transpose()
}

fn pushed(aggregate: &Aggregate, ranking: Option<(&[SortExpr], usize)>) -> Fallible<Option<LogicalPlan>> {
    let mut exprs = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
    let mut plan = &*aggregate.input;
    while let Some(input) = renamed_input(plan) {
        exprs = exprs.into_iter().map(|expr| in_terms_of_input(plan, expr)).collect::<Fallible<_>>()?;
        plan = input;
    }
    let LogicalPlan::TableScan(scan) = plan else { return Ok(None) };
    let provider = source_as_provider(&scan.source)?;
    let Some(table) = provider.downcast_ref::<IndexTable>().filter(|_| scan.fetch.or(scan.skip).is_none()) else {
        return Ok(None);
    };
    let exprs: Vec<Expr> = exprs.into_iter().map(|expr| unnormalize_col(expr).unalias_nested().data).collect();
    let (groups, aggregates) = exprs.split_at(aggregate.group_expr.len());
    let Some((keys, measures)) = Keys::find(table, groups).zip(Measures::find(table, aggregates)) else {
        return Ok(None);
    };

    let top = ranking.and_then(|(order, size)| Top::find(&aggregate.schema, order, size, &keys, &measures));
    let (query, shown) = (table.query(&scan.filters)?, keys.shown.clone());
    let groups = Groups::new(table.clone(), query, keys, measures, top, &aggregate.schema.fields()[groups.len()..]);
    let measured = (0..aggregates.len()).map(|place| Expr::Column(Column::from_name(groups::measure_name(place))));
    let named = shown.into_iter().chain(measured).zip(aggregate.schema.iter());
    let named = named.map(|(expr, (relation, field))| expr.alias_qualified(relation.cloned(), field.name()));
    let groups = LogicalPlanBuilder::scan("groups", provider_as_source(Arc::new(groups)), None)?;
    groups.project(named)?.build().map(Some)
}

/// The input of a plan that has just its rows, under other names or with other columns.
fn renamed_input(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    match plan {
        LogicalPlan::Projection(projection) => Some(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => Some(&alias.input),
        _ => None,
    }
}

/// For a plan that has a [`renamed_input`].
fn in_terms_of_input(plan: &LogicalPlan, expr: Expr) -> Fallible<Expr> {
    let replace = |expr: Expr| {
        let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
        let place = plan.schema().index_of_column(column)?;
        Ok(Transformed::yes(match plan {
            LogicalPlan::Projection(projection) => projection.expr[place].clone().unalias(),
            _ => Expr::Column(plan.inputs()[0].schema().qualified_field(place).into()),
        }))
    };
    Ok(expr.transform_up(replace)?.data)
}

fn with_input(plan: &LogicalPlan, input: LogicalPlan) -> Fallible<LogicalPlan> {
    plan.with_new_exprs(plan.expressions(), vec![input])
}
