//! The part of `java.time` that builds dates from their fields, reads and sets fields, and measures durations.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::dates::{self, DAY_MILLIS, DatePart, UTC, beyond_calendar, civil, out_of_range, parts, wall_clock};
use super::{Function, functions, strings};
use crate::heap::Heap;
use crate::value::{Handle, Value};
use crate::{Error, Result};

/// Each with its class and name.
static FIELDS: &[(&str, &str, DatePart)] = &[
    ("ChronoField", "YEAR", |local| Some(civil(local)?.year().into())),
    ("ChronoField", "MONTH_OF_YEAR", |local| Some(civil(local)?.month().into())),
    ("ChronoField", "DAY_OF_YEAR", |local| Some(civil(local)?.day_of_year().into())),
    ("ChronoField", "DAY_OF_MONTH", |local| Some(civil(local)?.day().into())),
    ("ChronoField", "DAY_OF_WEEK", |local| Some(civil(local)?.weekday().to_monday_one_offset().into())),
    ("ChronoField", "HOUR_OF_DAY", count::<3_600_000, DAY_MILLIS>),
    ("ChronoField", "MINUTE_OF_DAY", count::<60_000, DAY_MILLIS>),
    ("ChronoField", "MINUTE_OF_HOUR", count::<60_000, 3_600_000>),
    ("ChronoField", "SECOND_OF_DAY", count::<1_000, DAY_MILLIS>),
    ("ChronoField", "SECOND_OF_MINUTE", count::<1_000, 60_000>),
    ("ChronoField", "MILLI_OF_DAY", count::<1, DAY_MILLIS>),
    ("ChronoField", "MILLI_OF_SECOND", count::<1, 1_000>),
    ("IsoFields", "QUARTER_OF_YEAR", |local| Some((i32::from(civil(local)?.month()) + 2) / 3)),
    ("IsoFields", "WEEK_BASED_YEAR", |local| Some(civil(local)?.iso_week_date().year().into())),
    ("IsoFields", "WEEK_OF_WEEK_BASED_YEAR", |local| Some(civil(local)?.iso_week_date().week().into())),
];

pub(super) static FUNCTIONS: &[Function] = functions! {
    "getLong", 2..=2 => Long, |heap, given| Ok(Value::Long(field(heap, given[0], given[1])?.into()));
    "toEpochDay", 1..=1 => Long, |heap, given| Ok(Value::Long(wall_clock(heap, given[0])?.div_euclid(DAY_MILLIS)));
    "ordinal", 1..=1 => Int, |_, given| match given[0] {
        Value::DayOfWeek(number) | Value::Month(number) => Ok(Value::Int(i32::from(number) - 1)),
        other => Err(other.is_not("a DayOfWeek or Month")),
    };
    "withYear", 2..=2 => Def, |heap, given| change(heap, given, |time, year| in_month(time, year, time.month()));
    "withMonth", 2..=2 => Def, |heap, given| change(heap, given, |time, month| in_month(time, time.year(), month));
    "withDayOfYear", 2..=2 => Def, |heap, given| change(heap, given, |time, day| time.with().day_of_year(day).build());
    "withDayOfMonth", 2..=2 => Def, |heap, given| change(heap, given, |time, day| time.with().day(day).build());
    "withHour", 2..=2 => Def, |heap, given| change(heap, given, |time, hour| time.with().hour(hour).build());
    "withMinute", 2..=2 => Def, |heap, given| change(heap, given, |time, minute| time.with().minute(minute).build());
    "withSecond", 2..=2 => Def, |heap, given| change(heap, given, |time, second| time.with().second(second).build());
    "withNano", 2..=2 => Def, |heap, given| change(heap, given, |time, nano| time.with().subsec_nanosecond(nano).build());

    "toLocalDateTime", 1..=1 => Def, |heap, given| wall_clock(heap, given[0]).map(Value::LocalDateTime);
    "LocalDateTime.ofInstant", 2..=2 => Def, |heap, given| {
        wall_clock(heap, Value::Date(dates::zone_of(given[1])?, parts(given[0])?.1)).map(Value::LocalDateTime)
    };
    "atZone", 2..=2 => Date, |heap, given| at_zone(heap, given[0], given[1]);
    "toInstant", 1..=2 => Def, |heap, given| {
        let date = given.get(1).map_or(Ok(given[0]), |&zone| at_zone(heap, given[0], zone))?;
        Ok(Value::Instant(parts(date)?.1))
    };
    "atStartOfDay", 1..=2 => Def, |heap, given| {
        let Value::LocalDate(midnight) = given[0] else { return Err(given[0].is_not("a LocalDate")) };
        given.get(1).map_or(Ok(Value::LocalDateTime(midnight)), |&zone| at_zone(heap, given[0], zone))
    };
    "LocalDate.of", 3..=3 => Def, |_, given| {
        local_date(Date::new(narrow(given[0])?, narrow(given[1])?, narrow(given[2])?))
    };
    "LocalDate.parse", 1..=1 => Def, |heap, given| local_date(strings::read(heap, given[0])?.parse());

    "Duration.between", 2..=2 => Def, |_, given| Ok(Value::Duration(parts(given[1])?.1.saturating_sub(parts(given[0])?.1)));
    "toMillis", 1..=1 => Long, |_, given| duration(given[0]).map(Value::Long);
    "getSeconds", 1..=1 => Long, |_, given| in_units(given[0], 1);
    "toMinutes", 1..=1 => Long, |_, given| in_units(given[0], 60);
    "toHours", 1..=1 => Long, |_, given| in_units(given[0], 3_600);
    "toDays", 1..=1 => Long, |_, given| in_units(given[0], 86_400);
};

pub(super) fn constant(class: &str, name: &str) -> Option<Value> {
    FIELDS.iter().position(|field| (field.0, field.1) == (class, name)).map(|place| Value::DateField(place as u8))
}

pub(super) fn field(heap: &Heap, date: Value, field: Value) -> Result<i32> {
    let Value::DateField(place) = field else { return Err(field.is_not("a ChronoField")) };
    dates::read_part(heap, date, FIELDS[usize::from(place)].2)
}

/// How many whole units have passed in the current period, both given in milliseconds.
pub(super) fn count<const UNIT: i64, const PERIOD: i64>(local: i64) -> Option<i32> {
    Some((local.rem_euclid(PERIOD) / UNIT) as i32)
}

/// Sets a field of the wall clock. Where the new time comes twice, the offset stays if it can.
fn change<T: TryFrom<i64>>(
    heap: &Heap,
    given: &[Value],
    set: fn(DateTime, T) -> Result<DateTime, jiff::Error>,
) -> Result<Value> {
    let ((zone, millis), local) = (parts(given[0])?, wall_clock(heap, given[0])?);
    let time = set(civil(local).ok_or_else(beyond_calendar)?, narrow(given[1])?).map_err(out_of_range)?;
    let offset = local - millis;
    let same_offset = local_millis(time)? - offset;
    let is_valid = dates::rules(heap, zone).offset_at(same_offset) == offset;
    Ok(dates::with_millis(given[0], if is_valid { same_offset } else { instant_of(heap, time, zone)? }))
}

/// A day past the month's end becomes its last.
fn in_month(time: DateTime, year: i16, month: i8) -> Result<DateTime, jiff::Error> {
    let day = time.day().min(Date::new(year, month, 1)?.days_in_month());
    time.with().year(year).month(month).day(day).build()
}

/// A local date keeps its wall clock, and any other its instant.
fn at_zone(heap: &Heap, date: Value, zone: Value) -> Result<Value> {
    let zone = dates::zone_of(zone)?;
    let millis = match date {
        Value::LocalDate(local) | Value::LocalDateTime(local) => {
            instant_of(heap, civil(local).ok_or_else(beyond_calendar)?, zone)?
        }
        _ => parts(date)?.1,
    };
    Ok(Value::Date(zone, millis))
}

fn instant_of(heap: &Heap, time: DateTime, zone: Handle) -> Result<i64> {
    if zone == UTC {
        return local_millis(time);
    }
    Ok(dates::rules(heap, zone).time_zone().to_timestamp(time).map_err(out_of_range)?.as_millisecond())
}

fn local_millis(time: DateTime) -> Result<i64> {
    Ok(Offset::UTC.to_timestamp(time).map_err(out_of_range)?.as_millisecond())
}

fn local_date(date: Result<Date, jiff::Error>) -> Result<Value> {
    local_millis(date.map_err(out_of_range)?.into()).map(Value::LocalDate)
}

fn narrow<T: TryFrom<i64>>(value: Value) -> Result<T> {
    let number = value.long()?;
    T::try_from(number).map_err(|_| Error::runtime(format!("bad date: {number} is out of range")))
}

fn duration(value: Value) -> Result<i64> {
    if let Value::Duration(millis) = value { Ok(millis) } else { Err(value.is_not("a Duration")) }
}

/// Java rounds down to seconds, and from there towards zero.
fn in_units(value: Value, unit_seconds: i64) -> Result<Value> {
    Ok(Value::Long(duration(value)?.div_euclid(1_000) / unit_seconds))
}
