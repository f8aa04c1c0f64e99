//! The loops of block programs, one for each operator and type.

use super::Lane;
use crate::number::{Arithmetic, Comparison};
use crate::value::Type;

pub(super) type Unary = fn(&[Lane], &mut [Lane]);
pub(super) type Binary = fn(&[Lane], &[Lane], &mut [Lane]);

/// A kernel from what it does to one lane.
macro_rules! lanes {
    (|$a:ident| $body:expr) => {
        |a: &[Lane], out: &mut [Lane]| {
            for (out, &$a) in out.iter_mut().zip(a) {
                *out = $body;
            }
        }
    };
    (|$a:ident, $b:ident| $body:expr) => {
        |a: &[Lane], b: &[Lane], out: &mut [Lane]| {
            for ((out, &$a), &$b) in out.iter_mut().zip(a).zip(b) {
                *out = $body;
            }
        }
    };
}
pub(crate) use lanes;

/// Repeats `$body` for each variant with `$constant` set to it, so that no loop branches on the operator.
macro_rules! specialise {
    ($value:expr, $constant:ident: $enum:ident [$($variant:ident),*] => $body:expr) => {
        match $value {
            $($enum::$variant => {
                const $constant: $enum = $enum::$variant;
                $body
            })*
        }
    };
}

pub(super) const NOT: Unary = lanes!(|a| Lane(a.0 ^ 1));
pub(super) const ROUND: Unary = lanes!(|a| Lane(crate::library::round(a.real())));

/// Floats are held as doubles, and ints and booleans as longs.
pub(super) fn arithmetic(operator: Arithmetic, common: Type) -> Binary {
    specialise!(operator, OPERATOR: Arithmetic [
        Add, Subtract, Multiply, Divide, Remainder, And, Or, Xor, ShiftLeft, ShiftRight, ShiftRightUnsigned
    ] => match common {
        Type::Double => lanes!(|a, b| Lane::from_real(OPERATOR.reals(a.real(), b.real()))),
        Type::Float => lanes!(|a, b| float(OPERATOR.reals(a.real(), b.real()) as f32)),
        Type::Int => lanes!(|a, b| Lane(OPERATOR.ints(a.0, b.0))),
        _ => lanes!(|a, b| Lane(OPERATOR.longs(a.0, b.0))),
    })
}

pub(super) fn comparison(comparison: Comparison, common: Type) -> Binary {
    specialise!(comparison, TEST: Comparison [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] => match common {
        Type::Float | Type::Double => lanes!(|a, b| Lane(TEST.test(a.real(), b.real()).into())),
        _ => lanes!(|a, b| Lane(TEST.test(a.0, b.0).into())),
    })
}

/// `None` where the lanes already hold the result.
pub(super) fn cast(from: Type, to: Type) -> Option<Unary> {
    let is_real = matches!(from, Type::Float | Type::Double);
    Some(match (is_real, to) {
        _ if from == to => return None,
        (true, Type::Int) => lanes!(|a| Lane((a.real() as i32).into())),
        (true, Type::Long) => lanes!(|a| Lane(a.real() as i64)),
        (true, Type::Float) => lanes!(|a| float(a.real() as f32)),
        (false, Type::Int) => lanes!(|a| Lane((a.0 as i32).into())),
        (false, Type::Float) => lanes!(|a| float(a.0 as f32)),
        (false, Type::Double) => lanes!(|a| Lane::from_real(a.0 as f64)),
        _ => return None,
    })
}

pub(super) fn select(mask: &[Lane], chosen: &[Lane], otherwise: &[Lane], out: &mut [Lane]) {
    for (((out, mask), chosen), otherwise) in out.iter_mut().zip(mask).zip(chosen).zip(otherwise) {
        *out = Lane(otherwise.0 ^ ((chosen.0 ^ otherwise.0) & mask.0.wrapping_neg()));
    }
}

pub(super) fn has_zero(values: &[Lane], mask: Option<&[Lane]>) -> bool {
    match mask {
        Some(mask) => {
            values.iter().zip(mask).fold(0, |any, (value, mask)| any | (i64::from(value.0 == 0) & mask.0)) != 0
        }
        None => values.iter().fold(false, |any, value| any | (value.0 == 0)),
    }
}

#[inline]
fn float(value: f32) -> Lane {
    Lane::from_real(value.into())
}
