//! Comparisons whose types DataFusion would settle in a way that surprises.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Between, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, cast, lit};

use crate::clock::Clock;
use crate::error::Fallible;

const COMPARISONS: [Operator; 6] =
    [Operator::Eq, Operator::NotEq, Operator::Lt, Operator::LtEq, Operator::Gt, Operator::GtEq];

pub fn adjust(plan: LogicalPlan, clock: &Clock) -> Fallible<Transformed<LogicalPlan>> {
    let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        let adjusted = expr.transform_up(|mut expr| {
            let has_changed = adjust_operands(operands(&mut expr), &schema, clock);
            Ok(Transformed::new_transformed(expr, has_changed))
        });
        Ok(adjusted?.update_data(|expr| name.restore(expr)))
    })
}

fn operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if COMPARISONS.contains(op) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
        _ => Vec::new(),
    }
}

/// Beside a time, a whole number is milliseconds. Beside a `float`, a constant is rounded as the field's values were,
/// so that `price = 19.99` finds them.
fn adjust_operands(operands: Vec<&mut Expr>, schema: &DFSchema, clock: &Clock) -> bool {
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).ok()).collect();
    let has_time = types.iter().any(|own| matches!(own, Some(DataType::Timestamp(..))));
    let has_single = types.contains(&Some(DataType::Float32));
    let mut has_changed = false;
    for (operand, data_type) in operands.into_iter().zip(types) {
        *operand = match operand.as_literal() {
            Some(&ScalarValue::Float64(Some(number))) if has_single => lit(number as f32),
            _ if has_time && data_type == Some(DataType::Int64) => cast(operand.clone(), clock.time_type()),
            _ => continue,
        };
        has_changed = true;
    }
    has_changed
}
