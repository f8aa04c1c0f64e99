//! All that a script can call. Nothing here reads the clock, a file or anything else outside the heap.

mod calendar;
mod collections;
mod dates;
mod math;
pub mod moving;
mod strings;

use std::ops::RangeInclusive;

pub(crate) use dates::{DATE_PARTS, DatePart, UTC, describe_time, zone_name, zone_named};
pub(crate) use math::{BinaryMath, UnaryMath, round};

use crate::compile::expression::{boxed, single};
use crate::heap::Heap;
use crate::program::{Expr, Node};
use crate::value::{Type, Value};
use crate::{Error, Result};

pub(crate) const MAX_ARGUMENTS: usize = 6;

pub(crate) struct Function {
    /// `size` for a method, `Math.round` for a static one, `new HashMap` for a constructor.
    pub name: &'static str,
    /// Counts a method's receiver.
    pub arguments: RangeInclusive<usize>,
    returns: Type,
    pub run: fn(&mut Heap, &[Value]) -> Result<Value>,
}

/// A table of [`Function`]s, each written `names, arguments => return type, implementation;`.
macro_rules! functions {
    ($($($name:literal)|+, $arguments:expr => $returns:ident, $run:expr;)*) => {
        &[$($($crate::library::Function {
            name: $name,
            arguments: $arguments,
            returns: $crate::value::Type::$returns,
            run: $run,
        },)+)*]
    };
}
use functions;

/// The node for a call of `name`, or an error if the subset lacks it.
pub(crate) fn call(at: usize, name: &str, arguments: Vec<Expr>, null_safe: bool) -> Result<Expr> {
    let (static_type, node) = if let Some(function) = math::UNARY.iter().find(|function| function.name == name) {
        (Type::Double, Node::UnaryMath(function, single(at, arguments)?))
    } else if let Some(function) = math::BINARY.iter().find(|function| function.name == name) {
        (Type::Double, Node::BinaryMath(function, boxed(at, arguments)?))
    } else {
        let function = find(name).ok_or_else(|| Error::compile(at, format!("[{name}] is not supported")))?;
        if !function.arguments.contains(&arguments.len()) {
            return Err(Error::compile(at, format!("[{name}] is not supported with this number of arguments")));
        }
        (function.returns, Node::Call { function, arguments, null_safe })
    };
    Ok(Expr { at, static_type, node })
}

/// The method that `.name` stands for.
pub(crate) fn getter(name: &str) -> Option<&'static Function> {
    let (first, rest) = name.split_at_checked(1)?;
    let found = ["get", "is"].into_iter().find_map(|prefix| find(&format!("{prefix}{}{rest}", first.to_uppercase())));
    found.filter(|function| function.arguments.contains(&1))
}

pub(crate) fn constant(class: &str, name: &str) -> Option<Value> {
    math::constant(class, name).or_else(|| dates::constant(class, name)).or_else(|| calendar::constant(class, name))
}

/// An index in brackets, which counts from the end if it is negative.
#[inline]
pub(crate) fn place_in(index: Value, len: usize) -> Result<usize> {
    let index = index.long()?;
    checked_place(if index < 0 { index + len as i64 } else { index }, len)
}

#[cold]
pub(crate) fn no_value() -> Error {
    Error::runtime("a document has no value for this field; check doc['field'].size() == 0 first")
}

#[inline]
fn checked_place(index: i64, len: usize) -> Result<usize> {
    let refusal = || Error::runtime(format!("index {index} is out of bounds for length {len}"));
    usize::try_from(index).ok().filter(|&place| place < len).ok_or_else(refusal)
}

fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    let tables = [
        collections::FUNCTIONS,
        strings::FUNCTIONS,
        math::FUNCTIONS,
        dates::FUNCTIONS,
        dates::GETTERS,
        calendar::FUNCTIONS,
        moving::FUNCTIONS,
    ];
    tables.into_iter().flatten()
}
