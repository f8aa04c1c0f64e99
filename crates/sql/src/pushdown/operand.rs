//! Finds the column behind an expression, and the whole numbers that pass a comparison.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, TryCast};

use crate::dialect::{TAG_VALUE, factors};
use crate::tables::{IndexTable, TableColumn};

/// Doubles hold every whole number up to this.
pub const MAX_EXACT: i128 = 1 << 53;

/// `expr` without the casts that keep its values and their order.
pub fn uncast<'a>(expr: &'a Expr, schema: &DFSchema) -> &'a Expr {
    use DataType::*;
    let (Expr::Cast(Cast { expr: inner, field }) | Expr::TryCast(TryCast { expr: inner, field })) = expr else {
        return expr;
    };
    let keeps_values = match (inner.get_type(schema), field.data_type()) {
        (Ok(Int64 | UInt64 | Float32), Float64) | (Ok(Utf8), Utf8View | LargeUtf8) => true,
        (Ok(Timestamp(TimeUnit::Millisecond, _)), Int64) | (Ok(Int64), Timestamp(TimeUnit::Millisecond, _)) => true,
        (Ok(Timestamp(from, Some(_))), Timestamp(to, _)) => from <= *to,
        _ => false,
    };
    if keeps_values { uncast(inner, schema) } else { expr }
}

/// The column, with doc values, whose values `expr` has.
pub fn stored<'a>(table: &'a IndexTable, expr: &Expr) -> Option<&'a TableColumn> {
    let column = match uncast(expr, &table.schema) {
        Expr::Column(column) => table.column(&column.name),
        Expr::ScalarFunction(call) if call.name() == TAG_VALUE => {
            table.column(&format!("tags.{}", text(call.args.get(1)?)?))
        }
        _ => None,
    };
    column.filter(|column| !column.is_in_source)
}

/// The column, with doc values, that is null just where `expr` is.
pub fn null_with<'a>(table: &'a IndexTable, expr: &Expr) -> Option<&'a TableColumn> {
    let (operand, constant) = match uncast(expr, &table.schema) {
        Expr::ScalarFunction(call) if call.name() == "floor" => return null_with(table, call.args.first()?),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) => (&**left, &**right),
        other => match factors(other) {
            Some(both) => both,
            None => return stored(table, other),
        },
    };
    double(constant.as_literal()?).filter(|constant| *constant != 0.0).and_then(|_| null_with(table, operand))
}

/// A comparison with a constant, turned so that the constant is on the right, and without casts on the left.
pub fn comparison<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<(&'a Expr, Operator, &'a ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    match (left.as_literal(), right.as_literal()) {
        (_, Some(value)) => Some((uncast(left, schema), *op, value)),
        (Some(value), _) => Some((uncast(right, schema), op.swap()?, value)),
        _ => None,
    }
}

/// The whole numbers, or milliseconds, for which `x OPERATOR value` holds.
pub fn whole_range(operator: Operator, value: &ScalarValue) -> Option<RangeInclusive<i128>> {
    let fraction = |count: i64, per_unit: i128| {
        (i128::from(count).div_euclid(per_unit), -(-i128::from(count)).div_euclid(per_unit))
    };
    let (floor, ceiling) = match *value {
        ScalarValue::Int64(Some(number)) | ScalarValue::TimestampMillisecond(Some(number), _) => fraction(number, 1),
        ScalarValue::TimestampMicrosecond(Some(count), _) => fraction(count, 1_000),
        ScalarValue::TimestampNanosecond(Some(count), _) => fraction(count, 1_000_000),
        ScalarValue::UInt64(Some(number)) => (number.into(), number.into()),
        ScalarValue::Float64(Some(number)) if number.abs() < MAX_EXACT as f64 => {
            (number.floor() as i128, number.ceil() as i128)
        }
        _ => return None,
    };
    match operator {
        Operator::Eq => Some(ceiling..=floor),
        Operator::Gt => Some(floor + 1..=i128::MAX),
        Operator::GtEq => Some(ceiling..=i128::MAX),
        Operator::Lt => Some(i128::MIN..=ceiling - 1),
        Operator::LtEq => Some(i128::MIN..=floor),
        _ => None,
    }
}

pub fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

pub fn double(value: &ScalarValue) -> Option<f64> {
    match *value {
        ScalarValue::Float64(number) => number,
        ScalarValue::Float32(number) => number.map(f64::from),
        ScalarValue::Int64(number) => number.map(|number| number as f64),
        _ => None,
    }
}
