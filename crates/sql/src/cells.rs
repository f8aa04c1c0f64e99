//! Arrow's many kinds of column as the few kinds of value that answers and the store know.

use std::ops::Range;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float32Array, Float64Array, Int64Array, ListArray, RecordBatch,
    StringArray, TimestampMillisecondArray, UInt64Array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::clock::Clock;
use crate::error::Fallible;

pub enum Cells {
    Bools(BooleanArray),
    Ints(Int64Array),
    Unsigned(UInt64Array),
    Singles(Float32Array),
    Doubles(Float64Array),
    Texts(StringArray),
    Times(TimestampMillisecondArray),
    Lists(ListArray, Box<Cells>),
}

#[derive(Clone)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Single(f32),
    Double(f64),
    Text(&'a str),
    Time(i64),
    List(&'a Cells, Range<usize>),
}

impl Cells {
    pub fn of_batch(batch: &RecordBatch, clock: &Clock) -> Fallible<Vec<Self>> {
        batch.columns().iter().map(|array| Self::new(array, clock)).collect()
    }

    /// A time without a zone is on the wall clock of `clock`.
    pub fn new(array: &ArrayRef, clock: &Clock) -> Fallible<Self> {
        Ok(match array.data_type() {
            DataType::Boolean | DataType::Null => Self::Bools(cast(array, &DataType::Boolean)?.as_boolean().clone()),
            DataType::UInt64 => Self::Unsigned(array.as_primitive().clone()),
            DataType::Float32 => Self::Singles(array.as_primitive().clone()),
            DataType::Timestamp(..) => Self::Times(cast(array, &clock.time_type())?.as_primitive().clone()),
            DataType::List(_) => {
                Self::Lists(array.as_list().clone(), Self::new(array.as_list::<i32>().values(), clock)?.into())
            }
            DataType::Utf8 => Self::Texts(array.as_string().clone()),
            other if other.is_integer() => Self::Ints(cast(array, &DataType::Int64)?.as_primitive().clone()),
            other if other.is_numeric() => Self::Doubles(cast(array, &DataType::Float64)?.as_primitive().clone()),
            _ => {
                let (printer, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, array.logical_nulls());
                let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                let texts =
                    (0..array.len()).map(|row| is_valid(row).then(|| printer.value(row).try_to_string()).transpose());
                Self::Texts(texts.collect::<Result<_, _>>()?)
            }
        })
    }

    pub fn get(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Bools(array) if array.is_valid(row) => Cell::Bool(array.value(row)),
            Self::Ints(array) if array.is_valid(row) => Cell::Int(array.value(row).into()),
            Self::Unsigned(array) if array.is_valid(row) => Cell::Int(array.value(row).into()),
            Self::Singles(array) if array.is_valid(row) => Cell::Single(array.value(row)),
            Self::Doubles(array) if array.is_valid(row) => Cell::Double(array.value(row)),
            Self::Texts(array) if array.is_valid(row) => Cell::Text(array.value(row)),
            Self::Times(array) if array.is_valid(row) => Cell::Time(array.value(row)),
            Self::Lists(array, items) if array.is_valid(row) => {
                Cell::List(items, array.value_offsets()[row] as usize..array.value_offsets()[row + 1] as usize)
            }
            _ => Cell::Null,
        }
    }
}

/// The `type` of a column in an answer.
pub fn type_name(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Null => "null",
        DataType::Boolean => "boolean",
        DataType::Float32 => "real",
        DataType::Timestamp(..) => "timestamp",
        DataType::Date32 | DataType::Date64 => "date",
        DataType::Time32(_) | DataType::Time64(_) => "time",
        DataType::Interval(_) | DataType::Duration(_) => "interval",
        DataType::List(_) => "array",
        other if other.is_integer() => "bigint",
        other if other.is_numeric() => "double",
        _ => "varchar",
    }
}
