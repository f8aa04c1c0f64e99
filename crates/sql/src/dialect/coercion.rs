//! Comparisons and casts whose types DataFusion would settle in a way that surprises.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::logical_expr::{
    Between, BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, cast, lit,
};
use datafusion::sql::sqlparser::ast;

use super::rewrite::rewrite_exprs;
use crate::clock::Clock;
use crate::error::Fallible;

const COMPARISONS: [Operator; 6] =
    [Operator::Eq, Operator::NotEq, Operator::Lt, Operator::LtEq, Operator::Gt, Operator::GtEq];

pub fn adjust(plan: LogicalPlan, clock: &Clock) -> Fallible<LogicalPlan> {
    let may_change = |expr: &Expr| match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) => COMPARISONS.contains(op),
        expr => matches!(expr, Expr::Between(_) | Expr::InList(_) | Expr::Cast(_) | Expr::TryCast(_)),
    };
    rewrite_exprs(plan, may_change, |expr, schema| adjusted(expr, schema, clock))
}

pub fn adjusted(expr: Expr, schema: &DFSchema, clock: &Clock) -> Fallible<Transformed<Expr>> {
    expr.transform_up(|mut expr| {
        let has_changed = match &mut expr {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
                field.data_type().is_numeric() && count_in_millis(expr, schema, clock)
            }
            other => adjust_operands(operands(other), schema, clock),
        };
        Ok(Transformed::new_transformed(expr, has_changed))
    })
}

/// As a number, a time or a length of time is milliseconds, whatever the unit of its type.
fn count_in_millis(operand: &mut Expr, schema: &DFSchema, clock: &Clock) -> bool {
    // Until the types are settled, even one that seems to have the right unit may turn out to have another.
    let in_millis = match operand.get_type(schema) {
        Ok(DataType::Timestamp(..) | DataType::Date32 | DataType::Date64) => clock.time_type(),
        Ok(DataType::Duration(_)) => DataType::Duration(TimeUnit::Millisecond),
        _ => return false,
    };
    *operand = cast(std::mem::take(operand), in_millis);
    true
}

/// The planner needs the type of a comparison in `SELECT` or `GROUP BY` before there is a plan to [`adjust`].
impl ExprPlanner for Clock {
    fn plan_binary_op(&self, mut expr: RawBinaryExpr, schema: &DFSchema) -> Fallible<PlannerResult<RawBinaryExpr>> {
        use ast::BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        if matches!(expr.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) {
            adjust_operands(vec![&mut expr.left, &mut expr.right], schema, self);
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// `TIMESTAMP` is the type of every other time: milliseconds, in the query's zone.
impl TypePlanner for Clock {
    fn plan_type_field(&self, written: &ast::DataType) -> Fallible<Option<FieldRef>> {
        Ok(matches!(written, ast::DataType::Timestamp(..)).then(|| Field::new("", self.time_type(), true).into()))
    }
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
