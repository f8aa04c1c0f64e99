//! The keys and values of buckets as Arrow's columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray, UInt64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use shardfold_agg_core::search::{Body, Json, Members, OutputBucket, Outputs};

use crate::error::{Fallible, refusal};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Datum<'a> {
    Null,
    Int(i128),
    Float(f64),
    Text(&'a str),
}

/// The answers of some aggregations that stand side by side.
#[derive(Clone, Copy)]
pub struct Siblings<'a> {
    outputs: &'a Outputs,
    first: usize,
}

impl<'a> Siblings<'a> {
    pub fn of(outputs: &'a Outputs) -> Self {
        Self { outputs, first: 0 }
    }

    pub fn inside(bucket: &'a OutputBucket) -> Self {
        Self::of(&bucket.subs)
    }

    pub fn after(self, count: usize) -> Self {
        Self { first: self.first + count, ..self }
    }

    pub fn get(self, place: usize) -> Option<&'a Body> {
        self.outputs.0.get(self.first + place).map(|output| &output.body)
    }

    /// Those of the aggregation at `place` that have documents.
    pub fn buckets(self, place: usize) -> impl Iterator<Item = &'a OutputBucket> {
        let all = match self.get(place) {
            Some(Body::Single(bucket)) => std::slice::from_ref(bucket),
            Some(Body::Multi { buckets, .. }) => buckets,
            _ => &[],
        };
        all.iter().filter(|bucket| bucket.doc_count > 0)
    }
}

impl<'a> Datum<'a> {
    pub fn of(json: Option<&'a Json>) -> Self {
        match json {
            Some(&Json::Bool(flag)) => Self::Int(flag.into()),
            Some(&Json::Int(number)) => Self::Int(number),
            Some(&Json::Float(number)) if !number.is_nan() => Self::Float(number),
            Some(Json::Text(text)) => Self::Text(text),
            _ => Self::Null,
        }
    }

    pub fn float(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Answers show small whole numbers as floats, and the dates of combined keys as text.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number),
            Self::Float(number) => Some(number as i128),
            Self::Text(millis) => millis.parse().ok(),
            Self::Null => None,
        }
    }

    fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

pub fn constant(value: &ScalarValue) -> Option<Datum<'_>> {
    match *value {
        _ if value.is_null() => Some(Datum::Null),
        ScalarValue::Boolean(flag) => flag.map(|flag| Datum::Int(flag.into())),
        ScalarValue::Int64(number) => number.map(|number| Datum::Int(number.into())),
        ScalarValue::Float64(number) => number.map(Datum::Float),
        _ => value.try_as_str()?.map(Datum::Text),
    }
}

pub fn member<'a>(members: &'a Members, wanted: &str) -> Option<&'a Json> {
    members.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}

pub fn array_of(values: &[Datum], data_type: &DataType) -> Fallible<ArrayRef> {
    let array: ArrayRef = match data_type {
        DataType::Float32 | DataType::Float64 => {
            Arc::new(values.iter().map(|value| value.float()).collect::<Float64Array>())
        }
        DataType::UInt64 => Arc::new(UInt64Array::from(narrowed::<u64>(values)?)),
        DataType::Timestamp(_, zone) => cast(
            &Int64Array::from(narrowed::<i64>(values)?),
            &DataType::Timestamp(TimeUnit::Millisecond, zone.clone().or(Some(crate::clock::UTC.into()))),
        )?,
        text if text.is_string() => Arc::new(values.iter().map(|value| value.text()).collect::<StringArray>()),
        _ => Arc::new(Int64Array::from(narrowed::<i64>(values)?)),
    };
    Ok(cast(&array, data_type)?)
}

fn narrowed<T: TryFrom<i128>>(values: &[Datum]) -> Fallible<Vec<Option<T>>> {
    let narrow = |sum: i128| {
        T::try_from(sum).map_err(|_| refusal(format!("the sum {sum} does not fit 64 bits; cast its column to DOUBLE")))
    };
    values.iter().map(|value| value.whole().map(narrow).transpose()).collect()
}
