//! Rows of a Parquet file, with its logical types applied.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use indicatif::ProgressBar;
use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::Type;
use serde_json::Value;
use uuid::Uuid;

use super::Visit;
use crate::row::{Datum, MAX_DEPTH, Member, field_name};
use crate::{Error, Place, Result};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

pub fn read(file: File, progress: &ProgressBar, visit: &mut Visit) -> Result<()> {
    let reader = guarded(|| SerializedFileReader::new(file))??;
    let metadata = reader.metadata().file_metadata();
    for column in metadata.schema_descr().columns() {
        let name = column.path().string();
        if column.converted_type() == ConvertedType::INTERVAL {
            return Err(Error::Parquet(format!("`{name}` holds intervals; export it as a number or as text")));
        }
        if column.path().parts().len() > MAX_DEPTH {
            return Err(Error::Parquet(format!("`{name}` is nested more than {MAX_DEPTH} levels deep")));
        }
    }
    progress.set_length(metadata.num_rows().unsigned_abs());
    let mut rows = reader.get_row_iter(None)?;
    for number in 1.. {
        let Some(row) = guarded(|| rows.next())?.transpose()? else { break };
        visit(Place::Row(number), members(&row, Some(metadata.schema()), 0).as_deref().map_err(Clone::clone))?;
        progress.inc(1);
    }
    Ok(())
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(read: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| Error::Parquet("it is damaged".to_owned()))
}

fn members<'a>(row: &'a Row, group: Option<&Type>, depth: usize) -> Result<Vec<Member<'a>>, String> {
    let mut members = Vec::with_capacity(row.len());
    for (at, (name, field)) in row.get_column_iter().enumerate() {
        match datum(field, child(group, at), depth + 1).map_err(|cause| format!("`{name}`: {cause}"))? {
            Datum::Null => {}
            value => members.push((field_name(name.into(), depth), value)),
        }
    }
    Ok(members)
}

/// `schema` is needed because the row reader gives nanoseconds and UUIDs as bare numbers and bytes.
fn datum<'a>(field: &'a Field, schema: Option<&Type>, depth: usize) -> Result<Datum<'a>, String> {
    Ok(match (field, schema.and_then(|schema| schema.get_basic_info().logical_type_ref())) {
        (Field::Null, _) => Datum::Null,
        (Field::Bool(value), _) => Datum::Boolean(*value),
        (Field::Str(text), _) => Datum::Text(text.into()),
        (Field::Float16(value), _) => float(value.to_f32()),
        (Field::Float(value), _) => float(*value),
        (Field::Double(value), _) => float(*value),
        (Field::Decimal(_), _) => Datum::Number(field.to_string().trim_end_matches('.').to_owned().into()),
        (Field::Date(days), _) => text(since_epoch(SignedDuration::from_hours(i64::from(*days) * 24))?.date()),
        (Field::TimestampMillis(millis), _) => timestamp(SignedDuration::from_millis(*millis))?,
        (Field::TimestampMicros(micros), _) => timestamp(SignedDuration::from_micros(*micros))?,
        (Field::Long(nanos), Some(LogicalType::Timestamp(of))) if of.unit == TimeUnit::NANOS => {
            timestamp(SignedDuration::from_nanos(*nanos))?
        }
        (Field::Long(nanos), Some(LogicalType::Time(_))) => {
            text(since_epoch(SignedDuration::from_nanos(*nanos))?.time())
        }
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) => {
            text(Uuid::from_slice(bytes.data()).map_err(|error| error.to_string())?)
        }
        // Older writers do not mark their strings.
        (Field::Bytes(bytes), None) if let Ok(text) = bytes.as_utf8() => Datum::Text(text.into()),
        (Field::Group(row), _) => Datum::Object(members(row, schema, depth)?),
        (Field::ListInternal(list), _) => {
            let items = list.elements().iter().map(|item| datum(item, element(schema), depth));
            Datum::List(items.collect::<Result<_, _>>()?)
        }
        (Field::MapInternal(map), _) => {
            let entry = child(schema, 0);
            let member = |(key, value): &'a (Field, Field)| {
                let name = datum(key, child(entry, 0), depth)?.text().ok_or("a map's key is not one value")?.to_owned();
                Ok((field_name(name.into(), depth), datum(value, child(entry, 1), depth)?))
            };
            Datum::Object(map.entries().iter().map(member).collect::<Result<_, String>>()?)
        }
        // Whole numbers, times of day, and bytes in Base64.
        _ => match field.to_json_value() {
            Value::String(text) => Datum::Text(text.into()),
            number => Datum::Number(number.to_string().into()),
        },
    })
}

fn float(value: impl Into<f64> + std::fmt::Debug + Copy) -> Datum<'static> {
    match value.into() {
        wide if wide.is_nan() => Datum::Null,
        wide if wide.is_infinite() => Datum::Cell("Infinity"),
        _ => Datum::Number(format!("{value:?}").into()),
    }
}

fn timestamp(elapsed: SignedDuration) -> Result<Datum<'static>, String> {
    Ok(text(format_args!("{}Z", since_epoch(elapsed)?)))
}

fn since_epoch(elapsed: SignedDuration) -> Result<DateTime, String> {
    let moment = EPOCH.checked_add(elapsed).ok().filter(|moment| moment.year() >= 0);
    moment.ok_or_else(|| "the date is outside the years 0 to 9999".to_owned())
}

fn text(value: impl ToString) -> Datum<'static> {
    Datum::Text(value.to_string().into())
}

fn child(group: Option<&Type>, at: usize) -> Option<&Type> {
    group.filter(|group| group.is_group())?.get_fields().get(at).map(AsRef::as_ref)
}

/// A list wraps its items in a repeated group, in a repeated field, or is itself that field.
fn element(list: Option<&Type>) -> Option<&Type> {
    if list?.get_basic_info().converted_type() != ConvertedType::LIST {
        return list;
    }
    let repeated = child(list, 0)?;
    let is_wrapper = repeated.is_group()
        && repeated.get_fields().len() == 1
        && repeated.name() != "array"
        && !repeated.name().ends_with("_tuple");
    if is_wrapper { child(Some(repeated), 0) } else { Some(repeated) }
}
