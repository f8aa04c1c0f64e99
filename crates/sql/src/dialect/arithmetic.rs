//! DataFusion lets whole numbers wrap around. Here a result that does not fit is an error.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array};
use datafusion::arrow::compute::kernels::numeric::{add, mul, sub};
use datafusion::arrow::compute::{cast, try_binary};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::rewrite::rewrite_exprs;
use crate::error::{Fallible, refusal};

const MULTIPLY: &str = "checked_multiply";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

/// For a plan whose types are settled, and whose constants are not yet worked out.
pub fn check_arithmetic(plan: LogicalPlan) -> Fallible<LogicalPlan> {
    rewrite_exprs(plan, can_overflow, checked)
}

/// Likewise for one expression.
pub fn checked(expr: Expr, schema: &DFSchema) -> Fallible<Transformed<Expr>> {
    let whole_type = |operand: &Expr| {
        operand.get_type(schema).ok().filter(|own| own.is_integer() || matches!(own, DataType::Duration(_)))
    };
    expr.transform_down(|expr| {
        let data_type = match &expr {
            Expr::BinaryExpr(BinaryExpr { left, right, .. }) if can_overflow(&expr) => {
                whole_type(right).filter(|own| whole_type(left).as_ref() == Some(own))
            }
            Expr::Negative(operand) => whole_type(operand),
            _ => None,
        };
        let (left, operator, right) = match (expr, data_type) {
            (Expr::BinaryExpr(BinaryExpr { left, op, right }), Some(_)) => (*left, op, *right),
            (Expr::Negative(operand), Some(own)) => (lit(ScalarValue::new_zero(&own)?), Operator::Minus, *operand),
            (expr, _) => return Ok(Transformed::no(expr)),
        };
        let function = ScalarUDF::from(Checked { operator, signature: Signature::any(2, Volatility::Immutable) });
        Ok(Transformed::yes(function.call(vec![left, right])))
    })
}

/// The two sides of a `*`, checked or not.
pub fn factors(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => Some((left, right)),
        Expr::ScalarFunction(call) if call.name() == MULTIPLY => call.args.first().zip(call.args.last()),
        _ => None,
    }
}

fn can_overflow(expr: &Expr) -> bool {
    use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Minus, Multiply, Plus};
    matches!(
        expr,
        Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply | BitwiseShiftLeft | BitwiseShiftRight, .. })
            | Expr::Negative(_)
    )
}

/// Shifts in 128 bits, where nothing of 64 is lost.
fn shift(operands: &[ColumnarValue], operator: Operator) -> Fallible<ArrayRef> {
    const WIDE: DataType = DataType::Decimal128(38, 0);
    let operands = ColumnarValue::values_to_arrays(operands)?;
    let (numbers, counts) = (cast(&operands[0], &WIDE)?, cast(&operands[1], &WIDE)?);
    let shift_one = |number: i128, count: i128| match (operator, count) {
        (Operator::BitwiseShiftLeft, 0..64) => Ok(number << count),
        (_, 0..64) => Ok(number >> count),
        _ => Err(ArrowError::ArithmeticOverflow(format!("a shift takes 0 to 63 bits, not {count}"))),
    };
    let wide: Decimal128Array =
        try_binary(numbers.as_primitive::<Decimal128Type>(), counts.as_primitive::<Decimal128Type>(), shift_one)?;
    let wide = wide.with_data_type(WIDE);
    // A cast makes null of what does not fit.
    let shifted = cast(&wide, operands[0].data_type())?;
    if shifted.null_count() > wide.null_count() {
        return Err(refusal("a shift overflows the type of its number"));
    }
    Ok(shifted)
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            Operator::BitwiseShiftLeft => "checked_shift_left",
            Operator::BitwiseShiftRight => "checked_shift_right",
            _ => MULTIPLY,
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Fallible<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, ReturnFieldArgs { arg_fields, .. }: ReturnFieldArgs) -> Fallible<FieldRef> {
        let is_nullable = arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), arg_fields[0].data_type().clone(), is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Fallible<ColumnarValue> {
        let kernel = match self.operator {
            Operator::Plus => add,
            Operator::Minus => sub,
            Operator::Multiply => mul,
            operator => return shift(&call.args, operator).map(ColumnarValue::Array),
        };
        apply(&call.args[0], &call.args[1], |left: &dyn Datum, right: &dyn Datum| {
            kernel(left, right).map_err(|error| match error {
                ArrowError::ArithmeticOverflow(what) => {
                    ArrowError::ArithmeticOverflow(format!("{what}; cast one side to DOUBLE"))
                }
                other => other,
            })
        })
    }
}
