//! Binds conditions on numbers, dates, booleans and points to tests of their stored values.

use std::cmp::Ordering;
use std::ops::{Bound, RangeInclusive};

use serde_json::Value;

use super::{Test, unfit};
use crate::date::Zone;
use crate::geo::{BoundingBox, GeoPoint};
use crate::json::{FromJson, excerpt};
use crate::mapping::{Field, FieldType};
use crate::query::Bounds;
use crate::value::{Stored, StoredKind};
use crate::{Error, Result};

/// A test of the values in a numeric column. Ranges ascend and do not overlap.
pub enum ValueTest {
    Ints(Vec<RangeInclusive<i64>>),
    Floats(Vec<RangeInclusive<f64>>),
    InBox(BoundingBox),
    Near { origin: GeoPoint, meters: f64 },
}

pub(super) fn any_of(field: &Field, values: &[Value], time_zone: &Zone, now: i64) -> Result<Test> {
    let test = if field.field_type.stored_kind() == StoredKind::Float {
        ValueTest::Floats(merged(values.iter().map(|value| rounded(field, value).map(|number| number..=number)))?)
    } else {
        ValueTest::Ints(merged(values.iter().map(|value| {
            let edge = Bound::Included(value.clone());
            ints(field, &Bounds::new(edge.clone(), edge, time_zone.clone()), now)
        }))?)
    };
    Ok(Test::Values(test))
}

pub(super) fn range(field: &Field, bounds: &Bounds, now: i64) -> Result<Test> {
    let test = match field.field_type.stored_kind() {
        StoredKind::Float => ValueTest::Floats(merged([floats(field, bounds)])?),
        _ => ValueTest::Ints(merged([ints(field, bounds, now)])?),
    };
    Ok(Test::Values(test))
}

pub(super) fn holds<T: PartialOrd>(ranges: &[RangeInclusive<T>], number: T) -> bool {
    ranges.get(ranges.partition_point(|range| *range.end() < number)).is_some_and(|range| range.contains(&number))
}

pub(super) fn on_points(field: &Field, test: ValueTest) -> Result<Test> {
    match field.field_type {
        FieldType::GeoPoint => Ok(Test::Values(test)),
        _ => Err(unfit(field, "geo queries; map it as [geo_point]")),
    }
}

fn ints(field: &Field, bounds: &Bounds, now: i64) -> Result<RangeInclusive<i64>> {
    let shift = match field.field_type {
        FieldType::Date => return bounds.millis(field, now),
        FieldType::GeoPoint => return Err(unfit(field, "this query; use [geo_bounding_box] or [geo_distance]")),
        FieldType::UnsignedLong => i128::from(i64::MIN),
        _ => 0,
    };
    let first = match &bounds.lower {
        Bound::Included(value) => whole(field, value, f64::ceil)?,
        Bound::Excluded(value) => whole(field, value, f64::floor)?.saturating_add(1),
        Bound::Unbounded => i128::MIN,
    };
    let last = match &bounds.upper {
        Bound::Included(value) => whole(field, value, f64::floor)?,
        Bound::Excluded(value) => whole(field, value, f64::ceil)?.saturating_sub(1),
        Bound::Unbounded => i128::MAX,
    };
    let first = i64::try_from(first.saturating_add(shift).max(i64::MIN.into()));
    let last = i64::try_from(last.saturating_add(shift).min(i64::MAX.into()));
    Ok(match (first, last) {
        (Ok(first), Ok(last)) => first..=last,
        _ => RangeInclusive::new(1, 0),
    })
}

/// A whole number exactly, however large, and any other number rounded by `round`.
fn whole(field: &Field, value: &Value, round: fn(f64) -> f64) -> Result<i128> {
    if field.field_type == FieldType::Boolean
        && let Stored::Int(flag) = field.coerce(value)?
    {
        return Ok(flag.into());
    }
    let exact = value.as_number().and_then(|number| number.as_i128()).or_else(|| value.as_str()?.trim().parse().ok());
    exact.map_or_else(|| number(field, value).map(|number| round(number) as i128), Ok)
}

fn floats(field: &Field, bounds: &Bounds) -> Result<RangeInclusive<f64>> {
    let edge = |bound: &Bound<Value>, open: f64, inward: fn(f64) -> f64| match bound {
        Bound::Included(value) => threshold(field, value),
        Bound::Excluded(value) => threshold(field, value).map(inward),
        Bound::Unbounded => Ok(open),
    };
    Ok(edge(&bounds.lower, f64::NEG_INFINITY, f64::next_up)?..=edge(&bounds.upper, f64::INFINITY, f64::next_down)?)
}

/// As in OpenSearch, a bound is rounded like the field's values, but to no fewer bits than a float has.
fn threshold(field: &Field, value: &Value) -> Result<f64> {
    match field.field_type {
        FieldType::HalfFloat => number(field, value).map(|number| f64::from(number as f32)),
        _ => rounded(field, value),
    }
}

/// The number as the field would store it, or as it is if it lies beyond the field's range.
fn rounded(field: &Field, value: &Value) -> Result<f64> {
    let given = number(field, value)?;
    Ok(if let Ok(Stored::Float(stored)) = field.coerce(value) { stored } else { given })
}

fn number(field: &Field, value: &Value) -> Result<f64> {
    f64::from_json(value).filter(|number| !number.is_nan()).ok_or_else(|| {
        let (path, field_type) = (&field.path, field.field_type.name());
        Error::illegal_argument(format!("the [{field_type}] field [{path}] needs a number, not {}", excerpt(value)))
    })
}

fn merged<T: Copy + PartialOrd>(
    ranges: impl IntoIterator<Item = Result<RangeInclusive<T>>>,
) -> Result<Vec<RangeInclusive<T>>> {
    let mut ranges: Vec<_> = ranges.into_iter().collect::<Result<_>>()?;
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by(|a, b| a.start().partial_cmp(b.start()).unwrap_or(Ordering::Equal));
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start() <= kept.end();
        if overlaps && next.end() > kept.end() {
            *kept = *kept.start()..=*next.end();
        }
        overlaps
    });
    Ok(ranges)
}
