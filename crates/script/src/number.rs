//! Java's arithmetic and casts. The interpreter and block programs share the functions on plain numbers.

use crate::value::{Type, Value};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Arithmetic {
    #[inline(always)]
    pub fn apply(self, left: Value, right: Value) -> Result<Value> {
        match (left, right) {
            (Value::Double(a), Value::Double(b)) if self.takes_reals() => Ok(Value::Double(self.reals(a, b))),
            (Value::Long(a), Value::Long(b)) if b != 0 => Ok(Value::Long(self.longs(a, b))),
            (Value::Int(a), Value::Int(b)) if b != 0 => Ok(Value::Int(self.ints(a.into(), b.into()) as i32)),
            _ => self.apply_promoted(left, right),
        }
    }

    fn apply_promoted(self, left: Value, right: Value) -> Result<Value> {
        let Some(common) = self.result_type(left.type_of(), right.type_of()) else {
            return Err(refusal(left, right));
        };
        Ok(match common {
            Type::Double => Value::Double(self.reals(left.double()?, right.double()?)),
            Type::Float => Value::Float(self.reals(to_float(left)?.into(), to_float(right)?.into()) as f32),
            Type::Bool => Value::Bool(self.longs(left.boolean()?.into(), right.boolean()?.into()) != 0),
            _ if self.divides() && right.long()? == 0 => return Err(Error::runtime("/ by zero")),
            Type::Long => Value::Long(self.longs(left.long()?, right.long()?)),
            _ => Value::Int(self.ints(left.long()?, right.long()?) as i32),
        })
    }

    #[inline]
    pub fn result_type(self, left: Type, right: Type) -> Option<Type> {
        match self {
            _ if self.takes_reals() => left.promote(right),
            Self::And | Self::Or | Self::Xor if left == Type::Bool && right == Type::Bool => Some(Type::Bool),
            Self::And | Self::Or | Self::Xor => left.promote(right).filter(|common| common.is_whole()),
            _ => (left.is_whole() && right.is_whole()).then(|| left.max(Type::Int)),
        }
    }

    #[inline]
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Remainder)
    }

    #[inline]
    fn takes_reals(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply) || self.divides()
    }

    /// Also exact for floats, once the result is rounded to one.
    #[inline(always)]
    pub fn reals(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            _ => a % b,
        }
    }

    /// Division by zero gives zero, so the caller checks for it.
    #[inline(always)]
    pub fn longs(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide | Self::Remainder if b == 0 => 0,
            Self::Divide => a.wrapping_div(b),
            Self::Remainder => a.wrapping_rem(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.wrapping_shl(b as u32),
            Self::ShiftRight => a.wrapping_shr(b as u32),
            Self::ShiftRightUnsigned => (a as u64).wrapping_shr(b as u32) as i64,
        }
    }

    #[inline(always)]
    pub fn ints(self, a: i64, b: i64) -> i64 {
        let wide = match self {
            Self::ShiftLeft | Self::ShiftRight => self.longs(a, b & 31),
            Self::ShiftRightUnsigned => self.longs((a as u32).into(), b & 31),
            _ => self.longs(a, b),
        };
        (wide as i32).into()
    }
}

impl Comparison {
    #[inline(always)]
    pub fn test<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Equal => a == b,
            Self::NotEqual => a != b,
            Self::Less => a < b,
            Self::LessOrEqual => a <= b,
            Self::Greater => a > b,
            Self::GreaterOrEqual => a >= b,
        }
    }

    /// `None` unless both are numbers.
    #[inline(always)]
    pub fn numbers(self, left: Value, right: Value) -> Option<bool> {
        if let (Some(a), Some(b)) = (left.whole(), right.whole()) {
            return Some(self.test(a, b));
        }
        match left.type_of().promote(right.type_of())? {
            Type::Float => Some(self.test(to_float(left).ok()?, to_float(right).ok()?)),
            _ => Some(self.test(left.as_f64()?, right.as_f64()?)),
        }
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }
}

/// A written cast, which may narrow.
#[inline]
pub(crate) fn cast(value: Value, to: Type) -> Result<Value> {
    if value.type_of() == to { Ok(value) } else { convert(value, to) }
}

/// The conversion in an assignment, which only widens.
#[inline]
pub(crate) fn widen(value: Value, to: Type) -> Result<Value> {
    let from = value.type_of();
    // Bytes and shorts are held as ints, so an int that fits passes for one.
    if from.is_numeric() && from > to && (from != Type::Int || cast(value, to)?.whole() != value.whole()) {
        return Err(Error::runtime(format!("[{}] needs an explicit cast to become [{}]", from.name(), to.name())));
    }
    cast(value, to)
}

fn convert(value: Value, to: Type) -> Result<Value> {
    let int = || Ok::<_, Error>(value.whole().map_or(value.double()? as i32, |whole| whole as i32));
    Ok(match to {
        Type::Byte => Value::Int((int()? as i8).into()),
        Type::Short => Value::Int((int()? as i16).into()),
        Type::Char => Value::Char(int()? as u16),
        Type::Int => Value::Int(int()?),
        Type::Long => Value::Long(value.whole().unwrap_or(value.double()? as i64)),
        Type::Float => Value::Float(to_float(value)?),
        Type::Double => Value::Double(value.double()?),
        _ if value.is_a(to) || (value == Value::Null && to != Type::Bool) => value,
        _ => return Err(Error::runtime(format!("cannot cast [{}] to [{}]", value.type_name(), to.name()))),
    })
}

fn to_float(value: Value) -> Result<f32> {
    Ok(value.whole().map_or(value.double()? as f32, |whole| whole as f32))
}

#[cold]
pub(crate) fn refusal(left: Value, right: Value) -> Error {
    Error::runtime(format!("this operator cannot be applied to [{}] and [{}]", left.type_name(), right.type_name()))
}
