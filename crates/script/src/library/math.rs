//! `Math` and the boxed numbers. As in Painless, `Math` computes in doubles whatever it is given.

use std::f64::consts;
use std::str::FromStr;

use shardfold_model::geo::GeoPoint;

use super::{Function, functions, strings};
use crate::block::{Lane, lanes};
use crate::heap::Heap;
use crate::number::cast;
use crate::value::{Type, Value};
use crate::{Error, Result};

pub(crate) struct UnaryMath {
    pub name: &'static str,
    pub scalar: fn(f64) -> f64,
    pub block: fn(&[Lane], &mut [Lane]),
}

pub(crate) struct BinaryMath {
    pub name: &'static str,
    pub scalar: fn(f64, f64) -> f64,
    pub block: fn(&[Lane], &[Lane], &mut [Lane]),
}

macro_rules! math {
    ($kind:ident, $inputs:tt: $($name:literal => $function:expr,)*) => {
        &[$($kind { name: concat!("Math.", $name), scalar: $function, block: math!(@block $inputs $function) },)*]
    };
    (@block ($($input:ident),*) $function:expr) => {
        lanes!(|$($input),*| Lane::from_real($function($($input.real()),*)))
    };
}

pub(super) static UNARY: &[UnaryMath] = math! { UnaryMath, (a):
    "abs" => f64::abs, "ceil" => f64::ceil, "floor" => f64::floor, "rint" => f64::round_ties_even, "signum" => signum,
    "sqrt" => f64::sqrt, "cbrt" => f64::cbrt, "exp" => f64::exp, "expm1" => f64::exp_m1,
    "log" => f64::ln, "log10" => f64::log10, "log1p" => f64::ln_1p,
    "sin" => f64::sin, "cos" => f64::cos, "tan" => f64::tan, "asin" => f64::asin, "acos" => f64::acos, "atan" => f64::atan,
    "sinh" => f64::sinh, "cosh" => f64::cosh, "tanh" => f64::tanh,
    "toRadians" => f64::to_radians, "toDegrees" => f64::to_degrees,
};

pub(super) static BINARY: &[BinaryMath] = math! { BinaryMath, (a, b):
    "min" => min, "max" => max, "pow" => pow, "atan2" => f64::atan2, "hypot" => f64::hypot, "copySign" => f64::copysign,
};

pub(super) static FUNCTIONS: &[Function] = functions! {
    "Math.round", 1..=1 => Long, |_, given| Ok(Value::Long(round(given[0].double()?)));
    "Math.floorDiv", 2..=2 => Long, |_, given| floor_division(given).map(|(quotient, _)| Value::Long(quotient));
    "Math.floorMod", 2..=2 => Long, |_, given| floor_division(given).map(|(_, remainder)| Value::Long(remainder));
    "intValue", 1..=1 => Int, |_, given| cast(given[0], Type::Int);
    "longValue", 1..=1 => Long, |_, given| cast(given[0], Type::Long);
    "floatValue", 1..=1 => Float, |_, given| cast(given[0], Type::Float);
    "doubleValue", 1..=1 => Double, |_, given| cast(given[0], Type::Double);
    "booleanValue", 1..=1 => Bool, |_, given| cast(given[0], Type::Bool);
    "Integer.parseInt" | "Integer.valueOf", 1..=1 => Int, |heap, given| number(heap, given[0], Value::Int, Type::Int);
    "Long.parseLong" | "Long.valueOf", 1..=1 => Long, |heap, given| number(heap, given[0], Value::Long, Type::Long);
    "Float.parseFloat" | "Float.valueOf", 1..=1 => Float, |heap, given| number(heap, given[0], Value::Float, Type::Float);
    "Double.parseDouble" | "Double.valueOf", 1..=1 => Double, |heap, given| number(heap, given[0], Value::Double, Type::Double);
    "Boolean.parseBoolean", 1..=1 => Bool, |heap, given| Ok(Value::Bool(strings::read(heap, given[0])?.eq_ignore_ascii_case("true")));
    "Integer.toString" | "Long.toString", 1..=1 => String, |heap, given| heap.print(Value::Long(given[0].long()?)).map(Value::Str);
    "Float.toString", 1..=1 => String, |heap, given| heap.print(cast(given[0], Type::Float)?).map(Value::Str);
    "Double.toString", 1..=1 => String, |heap, given| heap.print(cast(given[0], Type::Double)?).map(Value::Str);
    "Integer.min", 2..=2 => Int, |_, given| Ok(Value::Int(given[0].long()?.min(given[1].long()?) as i32));
    "Integer.max", 2..=2 => Int, |_, given| Ok(Value::Int(given[0].long()?.max(given[1].long()?) as i32));
    "Long.min", 2..=2 => Long, |_, given| Ok(Value::Long(given[0].long()?.min(given[1].long()?)));
    "Long.max", 2..=2 => Long, |_, given| Ok(Value::Long(given[0].long()?.max(given[1].long()?)));
    "Double.min", 2..=2 => Double, |_, given| Ok(Value::Double(min(given[0].double()?, given[1].double()?)));
    "Double.max", 2..=2 => Double, |_, given| Ok(Value::Double(max(given[0].double()?, given[1].double()?)));
    "Integer.compare" | "Long.compare", 2..=2 => Int, |_, given| Ok(Value::Int(given[0].long()?.cmp(&given[1].long()?) as i32));
    "Double.compare", 2..=2 => Int, |heap, given| {
        Ok(Value::Int(heap.compare(cast(given[0], Type::Double)?, cast(given[1], Type::Double)?)? as i32))
    };
    "isNaN" | "Double.isNaN" | "Float.isNaN", 1..=1 => Bool, |_, given| Ok(Value::Bool(given[0].double()?.is_nan()));
    "isInfinite" | "Double.isInfinite", 1..=1 => Bool, |_, given| Ok(Value::Bool(given[0].double()?.is_infinite()));
    "Double.isFinite", 1..=1 => Bool, |_, given| Ok(Value::Bool(given[0].double()?.is_finite()));
    "getLat", 1..=1 => Double, |heap, given| Ok(Value::Double(point(heap, given[0])?.lat));
    "getLon", 1..=1 => Double, |heap, given| Ok(Value::Double(point(heap, given[0])?.lon));
    "arcDistance", 3..=3 => Double, |heap, given| {
        let other = GeoPoint { lat: given[1].double()?, lon: given[2].double()? };
        Ok(Value::Double(point(heap, given[0])?.meters_to(other)))
    };
};

pub(super) fn constant(class: &str, name: &str) -> Option<Value> {
    Some(match (class, name) {
        ("Math", "PI") => Value::Double(consts::PI),
        ("Math", "E") => Value::Double(consts::E),
        ("Integer", "MAX_VALUE") => Value::Int(i32::MAX),
        ("Integer", "MIN_VALUE") => Value::Int(i32::MIN),
        ("Long", "MAX_VALUE") => Value::Long(i64::MAX),
        ("Long", "MIN_VALUE") => Value::Long(i64::MIN),
        ("Float", "MAX_VALUE") => Value::Float(f32::MAX),
        ("Float", "MIN_VALUE") => Value::Float(f32::from_bits(1)),
        ("Float", "NaN") => Value::Float(f32::NAN),
        ("Double", "MAX_VALUE") => Value::Double(f64::MAX),
        ("Double", "MIN_VALUE") => Value::Double(f64::from_bits(1)),
        ("Double", "NaN") => Value::Double(f64::NAN),
        ("Double", "POSITIVE_INFINITY") => Value::Double(f64::INFINITY),
        ("Double", "NEGATIVE_INFINITY") => Value::Double(f64::NEG_INFINITY),
        ("Boolean", "TRUE" | "FALSE") => Value::Bool(name == "TRUE"),
        _ => return None,
    })
}

/// Halves go up, also below zero.
#[inline]
pub(crate) fn round(value: f64) -> i64 {
    let floor = value.floor();
    (if value - floor >= 0.5 { floor + 1.0 } else { floor }) as i64
}

fn signum(value: f64) -> f64 {
    if value == 0.0 { value } else { value.signum() }
}

/// NaN wins, and -0.0 is below 0.0.
#[inline]
fn min(a: f64, b: f64) -> f64 {
    if a.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b }
}

#[inline]
fn max(a: f64, b: f64) -> f64 {
    -min(-a, -b)
}

#[inline]
fn pow(base: f64, exponent: f64) -> f64 {
    match exponent {
        2.0 => base * base,
        _ if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
        _ => base.powf(exponent),
    }
}

fn floor_division(given: &[Value]) -> Result<(i64, i64)> {
    let (a, b) = (given[0].long()?, given[1].long()?);
    if b == 0 {
        return Err(Error::runtime("/ by zero"));
    }
    let (quotient, remainder) = (a.wrapping_div(b), a.wrapping_rem(b));
    Ok(if remainder != 0 && (remainder < 0) != (b < 0) { (quotient - 1, remainder + b) } else { (quotient, remainder) })
}

fn number<T: FromStr>(heap: &Heap, given: Value, wrap: fn(T) -> Value, wanted: Type) -> Result<Value> {
    if !matches!(given, Value::Str(_)) {
        return cast(given, wanted);
    }
    let text = strings::read(heap, given)?;
    let digits = if wanted.is_whole() { text } else { text.trim() };
    let refusal = |_| Error::runtime(format!("[{text:.40}] is not a valid [{}]", wanted.name()));
    digits.parse().map(wrap).map_err(refusal)
}

/// A point, or the first of a field's points.
fn point(heap: &Heap, given: Value) -> Result<GeoPoint> {
    let first = if let Value::List(list) = given { heap.list(list).first().copied() } else { Some(given) };
    match first.ok_or_else(super::no_value)? {
        Value::Point(packed) => Ok(GeoPoint::unpack(packed)),
        other => Err(other.is_not("a GeoPoint")),
    }
}
