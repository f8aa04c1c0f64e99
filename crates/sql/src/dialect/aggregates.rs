//! Makes DataFusion's aggregates, of groups or windows, agree with those of the shards: they skip NaN, and a sum never
//! wraps around.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Window, cast};

use super::functions::{nan_as_null, narrow_sum};
use crate::error::Fallible;

/// Holds any 64-bit number.
const WIDE: DataType = DataType::Decimal128(20, 0);
const SKIP_NAN: [&str; 10] = ["count", "sum", "avg", "min", "max", "median", "var", "var_pop", "stddev", "stddev_pop"];

/// For a plan that has been optimised.
pub fn mend_aggregates(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    let mend = |plan: LogicalPlan| {
        let (LogicalPlan::Aggregate(Aggregate { input, aggr_expr: calls, schema, .. })
        | LogicalPlan::Window(Window { input, window_expr: calls, schema })) = &plan
        else {
            return Ok(Transformed::no(plan));
        };
        let results = &schema.fields()[schema.fields().len() - calls.len()..];
        let exprs = calls.iter().zip(results).map(|(expr, result)| {
            mended(expr, input.schema()).map_or_else(|| expr.clone(), |expr| expr.alias(result.name()))
        });
        let exprs: Vec<_> = exprs.collect();
        if exprs == *calls {
            return Ok(Transformed::no(plan));
        }
        let wide = match &plan {
            LogicalPlan::Aggregate(Aggregate { group_expr, .. }) => {
                LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), group_expr.clone(), exprs)?)
            }
            _ => LogicalPlan::Window(Window::try_new(exprs, input.clone())?),
        };
        let narrowed = wide.schema().iter().zip(schema.iter()).map(|(own, (relation, field))| {
            let column = match (own.1.data_type(), field.data_type()) {
                (from, to) if from == to => Expr::Column(own.into()),
                (from, to) => narrow_sum(from, to).call(vec![Expr::Column(own.into())]),
            };
            column.alias_qualified(relation.cloned(), field.name())
        });
        let narrowed: Vec<_> = narrowed.collect();
        LogicalPlanBuilder::new(wide).project(narrowed)?.build().map(Transformed::yes)
    };
    Ok(plan.transform_up_with_subqueries(mend)?.data)
}

fn mended(expr: &Expr, input: &DFSchema) -> Option<Expr> {
    // Aliases further in stay, since the functions of a window must spell their order alike.
    let mut expr = match expr {
        Expr::Alias(alias) => return mended(&alias.expr, input),
        call => call.clone(),
    };
    let (name, arguments) = match &mut expr {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
        Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args),
        _ => return None,
    };
    let [argument] = &mut arguments[..] else { return None };
    *argument = match (name, argument.get_type(input).ok()?) {
        ("sum", DataType::Int64 | DataType::UInt64) => cast(argument.clone(), WIDE),
        (name, own @ (DataType::Float32 | DataType::Float64)) if SKIP_NAN.contains(&name) => {
            nan_as_null(own).call(vec![argument.clone()])
        }
        _ => return None,
    };
    Some(expr)
}
