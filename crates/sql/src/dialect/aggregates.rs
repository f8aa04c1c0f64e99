//! Makes DataFusion's aggregates agree with those of the shards: they skip NaN, and a sum never wraps around.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast};

use super::functions::nan_as_null;
use crate::error::Fallible;

/// Holds any 64-bit number. The cast back refuses a sum that does not fit.
const WIDE: DataType = DataType::Decimal128(20, 0);
const SKIP_NAN: [&str; 10] = ["count", "sum", "avg", "min", "max", "median", "var", "var_pop", "stddev", "stddev_pop"];

/// For a plan that has been optimised.
pub fn mend_aggregates(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    let mend = |plan: LogicalPlan| {
        let LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, schema, .. }) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let results = &schema.fields()[schema.fields().len() - aggr_expr.len()..];
        let exprs = aggr_expr.iter().zip(results).map(|(expr, result)| {
            mended(expr, input.schema()).map_or_else(|| expr.clone(), |expr| expr.alias(result.name()))
        });
        let exprs: Vec<_> = exprs.collect();
        if exprs == *aggr_expr {
            return Ok(Transformed::no(plan));
        }
        let wide = LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), group_expr.clone(), exprs)?);
        let narrowed = wide.schema().columns().into_iter().zip(schema.iter()).map(|(column, (relation, field))| {
            cast(Expr::Column(column), field.data_type().clone()).alias_qualified(relation.cloned(), field.name())
        });
        let narrowed: Vec<_> = narrowed.collect();
        LogicalPlanBuilder::new(wide).project(narrowed)?.build().map(Transformed::yes)
    };
    Ok(plan.transform_up_with_subqueries(mend)?.data)
}

fn mended(expr: &Expr, input: &DFSchema) -> Option<Expr> {
    let Expr::AggregateFunction(mut call) = expr.clone().unalias_nested().data else { return None };
    let [argument] = &mut call.params.args[..] else { return None };
    *argument = match (call.func.name(), argument.get_type(input).ok()?) {
        ("sum", DataType::Int64 | DataType::UInt64) => cast(argument.clone(), WIDE),
        (name, DataType::Float64) if SKIP_NAN.contains(&name) => nan_as_null().call(vec![argument.clone()]),
        _ => return None,
    };
    Some(Expr::AggregateFunction(call))
}
