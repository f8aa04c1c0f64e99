//! The part of `java.time` that reads, shifts and prints a date. Precision is the millisecond.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, Timestamp, Unit};
use shardfold_model::date::{DateFormat, Names, Zone};

use super::calendar::count;
use super::{Function, functions, strings};
use crate::heap::Heap;
use crate::value::{Handle, Value};
use crate::{Error, Result};

/// The zone of a field's dates. It has no place among the heap's zones.
pub(crate) const UTC: Handle = Handle(u32::MAX);

pub(super) const DAY_MILLIS: i64 = 86_400_000;
/// Of zones, and of formats, in one script.
const MAX_NAMED: usize = 1_000;
const DAYS: [&str; 7] = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"];
const MONTHS: [&str; 12] = [
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
];
const UNITS: [(&str, Unit, i64); 8] = [
    ("MILLIS", Unit::Millisecond, 1),
    ("SECONDS", Unit::Second, 1_000),
    ("MINUTES", Unit::Minute, 60_000),
    ("HOURS", Unit::Hour, 3_600_000),
    ("DAYS", Unit::Day, DAY_MILLIS),
    ("WEEKS", Unit::Week, 7 * DAY_MILLIS),
    ("MONTHS", Unit::Month, 0),
    ("YEARS", Unit::Year, 0),
];

/// An `int` read off the wall clock, given as milliseconds. `None` outside the years -9999 to 9999.
pub(crate) type DatePart = fn(i64) -> Option<i32>;

macro_rules! date_parts {
    ($($($name:literal)|+ => $part:expr,)*) => {
        pub(crate) static DATE_PARTS: &[(&str, DatePart)] = &[$($(($name, $part),)+)*];
        pub(super) static GETTERS: &[Function] = functions! {
            $($($name)|+, 1..=1 => Int, |heap, given| read_part(heap, given[0], $part).map(Value::Int);)*
        };
    };
}

date_parts! {
    "getYear" => |local| Some(civil(local)?.year().into()),
    "getMonthValue" | "getMonthOfYear" => month,
    "getDayOfMonth" => |local| Some(civil(local)?.day().into()),
    "getDayOfYear" => |local| Some(civil(local)?.day_of_year().into()),
    "getHour" | "getHourOfDay" => count::<3_600_000, DAY_MILLIS>,
    "getMinute" | "getMinuteOfHour" => count::<60_000, 3_600_000>,
    "getSecond" | "getSecondOfMinute" => count::<1_000, 60_000>,
    "getNano" => |local| Some(local.rem_euclid(1_000) as i32 * 1_000_000),
}

pub(super) static FUNCTIONS: &[Function] = functions! {
    "getDayOfWeek" | "getDayOfWeekEnum", 1..=1 => Def, |heap, given| {
        Ok(Value::DayOfWeek((wall_clock(heap, given[0])?.div_euclid(DAY_MILLIS) + 3).rem_euclid(7) as u8 + 1))
    };
    "getMonth", 1..=1 => Def, |heap, given| Ok(Value::Month(read_part(heap, given[0], month)? as u8));
    "getMillis" | "toEpochMilli", 1..=1 => Long, |_, given| Ok(Value::Long(parts(given[0])?.1));
    "toEpochSecond" | "getEpochSecond", 1..=1 => Long, |_, given| Ok(Value::Long(parts(given[0])?.1.div_euclid(1_000)));
    "toLocalDate", 1..=1 => Def, |heap, given| {
        Ok(Value::LocalDate(wall_clock(heap, given[0])?.div_euclid(DAY_MILLIS).saturating_mul(DAY_MILLIS)))
    };
    "getZone", 1..=1 => Def, |_, given| Ok(Value::Zone(parts(given[0])?.0));
    "withZoneSameInstant" | "ZonedDateTime.ofInstant", 2..=2 => Date, |_, given| {
        Ok(Value::Date(zone_of(given[1])?, parts(given[0])?.1))
    };
    "isBefore", 2..=2 => Bool, |_, given| Ok(Value::Bool(parts(given[0])?.1 < parts(given[1])?.1));
    "isAfter", 2..=2 => Bool, |_, given| Ok(Value::Bool(parts(given[0])?.1 > parts(given[1])?.1));
    "isEqual", 2..=2 => Bool, |_, given| Ok(Value::Bool(parts(given[0])?.1 == parts(given[1])?.1));
    "plus", 3..=3 => Def, |heap, given| shift(heap, given, unit_of(given[2])?, 1);
    "plusYears", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Year, 1);
    "plusMonths", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Month, 1);
    "plusWeeks", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Week, 1);
    "plusDays", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Day, 1);
    "plusHours", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Hour, 1);
    "plusMinutes", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Minute, 1);
    "plusSeconds", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Second, 1);
    "plusMillis", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Millisecond, 1);
    "minus", 3..=3 => Def, |heap, given| shift(heap, given, unit_of(given[2])?, -1);
    "minusYears", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Year, -1);
    "minusMonths", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Month, -1);
    "minusWeeks", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Week, -1);
    "minusDays", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Day, -1);
    "minusHours", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Hour, -1);
    "minusMinutes", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Minute, -1);
    "minusSeconds", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Second, -1);
    "minusMillis", 2..=2 => Def, |heap, given| shift(heap, given, Unit::Millisecond, -1);
    "truncatedTo", 2..=2 => Def, |heap, given| {
        let unit = unit_of(given[1])?;
        if unit > Unit::Day {
            return Err(Error::runtime("[truncatedTo] takes a unit of at most DAYS"));
        }
        let rounding = jiff::ZonedDateTimeRound::new().smallest(unit).mode(jiff::RoundMode::Floor);
        Ok(moved_to(given[0], &zoned(heap, given[0])?.round(rounding).map_err(out_of_range)?))
    };
    "between", 3..=3 => Long, |heap, given| between(heap, given[1], given[2], unit_of(given[0])?);
    "until", 3..=3 => Long, |heap, given| between(heap, given[0], given[1], unit_of(given[2])?);
    "format", 2..=2 => String, |heap, given| {
        let ((Value::Formatter(format, names), date) | (date, Value::Formatter(format, names))) = (given[0], given[1])
        else {
            return Err(given[1].is_not("a DateTimeFormatter"));
        };
        let (zone, millis) = parts(date)?;
        heap.new_str(&heap.formats[format.index()].1.print_with(millis, rules(heap, zone), names))
    };
    "getDisplayName", 3..=3 => String, |heap, given| {
        let (Value::DayOfWeek(_) | Value::Month(_)) = given[0] else { return Err(given[0].is_not("a DayOfWeek or Month")) };
        let Value::TextStyle(style) = given[1] else { return Err(given[1].is_not("a TextStyle")) };
        let name = describe_time(heap, given[0])?;
        let end = if style == Names::Full && names_of(given[2])? == Names::Full { name.len() } else { 3 };
        heap.new_str(&format!("{}{}", &name[..1], name[1..end].to_lowercase()))
    };
    "Instant.ofEpochMilli", 1..=1 => Def, |_, given| Ok(Value::Instant(given[0].long()?));
    "Instant.ofEpochSecond", 1..=1 => Def, |_, given| Ok(Value::Instant(given[0].long()?.saturating_mul(1_000)));
    "Instant.parse", 1..=1 => Def, |heap, given| {
        Ok(Value::Instant(strings::read(heap, given[0])?.parse::<Timestamp>().map_err(out_of_range)?.as_millisecond()))
    };
    "ZonedDateTime.parse", 1..=1 => Date, |heap, given| {
        let text = strings::read(heap, given[0])?;
        let millis = text.parse::<Timestamp>().map_err(out_of_range)?.as_millisecond();
        let bracketed = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).map(|(_, name)| name);
        let zone = bracketed.or(text.rfind(['Z', '+', '-']).map(|start| &text[start..])).unwrap_or("Z").to_owned();
        Ok(Value::Date(zone_named(heap, &zone)?, millis))
    };
    "ZoneId.of" | "ZoneOffset.of", 1..=1 => Def, |heap, given| {
        let name = strings::read(heap, given[0])?.to_owned();
        zone_named(heap, &name).map(Value::Zone)
    };
    "DateTimeFormatter.ofPattern", 1..=2 => Def, |heap, given| {
        let pattern = strings::read(heap, given[0])?.to_owned();
        let names = given.get(1).map_or(Ok(Names::Full), |&locale| names_of(locale))?;
        Ok(Value::Formatter(named(&mut heap.formats, &pattern, DateFormat::parse)?, names))
    };
};

pub(super) fn constant(class: &str, name: &str) -> Option<Value> {
    let number = |names: &[&str]| names.iter().position(|known| *known == name).map(|place| place as u8 + 1);
    match (class, name) {
        ("DayOfWeek", _) => number(&DAYS).map(Value::DayOfWeek),
        ("Month", _) => number(&MONTHS).map(Value::Month),
        ("ChronoUnit", _) => UNITS.iter().find(|unit| unit.0 == name).map(|unit| Value::Unit(unit.1)),
        ("ZoneOffset", "UTC") => Some(Value::Zone(UTC)),
        ("Locale", "ROOT") => Some(Value::Locale(Names::Short)),
        ("Locale", "ENGLISH" | "US") => Some(Value::Locale(Names::Full)),
        ("TextStyle", "SHORT") => Some(Value::TextStyle(Names::Short)),
        ("TextStyle", "FULL") => Some(Value::TextStyle(Names::Full)),
        _ => None,
    }
}

pub(crate) fn zone_named(heap: &mut Heap, name: &str) -> Result<Handle> {
    if name == "Z" { Ok(UTC) } else { named(&mut heap.zones, name, Zone::parse) }
}

pub(crate) fn zone_name(heap: &Heap, zone: Handle) -> &str {
    heap.zones.get(zone.index()).map_or("Z", |(name, _)| name)
}

/// Java's `toString` of a value of `java.time`.
pub(crate) fn describe_time(heap: &Heap, value: Value) -> Result<String> {
    let local = || civil(wall_clock(heap, value)?).ok_or_else(beyond_calendar);
    let seconds = |time: DateTime| match time.millisecond() {
        0 => format!(":{:02}", time.second()),
        millis => format!(":{:02}.{millis:03}", time.second()),
    };
    let any_seconds = |time, millis: i64| if millis % 60_000 == 0 { String::new() } else { seconds(time) };
    let minutes = |time: DateTime| format!("{}T{:02}:{:02}", time.date(), time.hour(), time.minute());
    Ok(match value {
        Value::DayOfWeek(number) => DAYS[usize::from(number) - 1].to_owned(),
        Value::Month(number) => MONTHS[usize::from(number) - 1].to_owned(),
        Value::Zone(zone) => zone_name(heap, zone).to_owned(),
        Value::LocalDate(_) => local()?.date().to_string(),
        Value::LocalDateTime(millis) => format!("{}{}", minutes(local()?), any_seconds(local()?, millis)),
        Value::Instant(_) => format!("{}{}Z", minutes(local()?), seconds(local()?)),
        Value::Date(zone, millis) => {
            let (time, name) = (local()?, zone_name(heap, zone));
            let offset = match rules(heap, zone).offset_at(millis) / 60_000 {
                0 => "Z".to_owned(),
                east => format!("{}{:02}:{:02}", if east < 0 { '-' } else { '+' }, east.abs() / 60, east.abs() % 60),
            };
            let seconds = any_seconds(time, millis);
            let region = if name == "Z" || name.starts_with(['+', '-']) { String::new() } else { format!("[{name}]") };
            format!("{}{seconds}{offset}{region}", minutes(time))
        }
        other => return Err(other.is_not("a value that can be printed")),
    })
}

/// Parses each name once.
fn named<T>(known: &mut Vec<(String, T)>, name: &str, parse: fn(&str) -> shardfold_model::Result<T>) -> Result<Handle> {
    if let Some(place) = known.iter().position(|(other, _)| other == name) {
        return Ok(Handle(place as u32));
    }
    if known.len() >= MAX_NAMED || name.len() > MAX_NAMED {
        return Err(Error::runtime(format!(
            "a script may use {MAX_NAMED} zones or date formats, of {MAX_NAMED} bytes"
        )));
    }
    known.push((name.to_owned(), parse(name).map_err(|error| Error::runtime(error.reason))?));
    Ok(Handle(known.len() as u32 - 1))
}

#[inline]
pub(super) fn parts(value: Value) -> Result<(Handle, i64)> {
    match value {
        Value::Date(zone, millis) => Ok((zone, millis)),
        Value::Instant(millis) | Value::LocalDate(millis) | Value::LocalDateTime(millis) => Ok((UTC, millis)),
        other => Err(other.is_not("a date")),
    }
}

pub(super) fn zone_of(value: Value) -> Result<Handle> {
    if let Value::Zone(zone) = value { Ok(zone) } else { Err(value.is_not("a ZoneId")) }
}

fn names_of(value: Value) -> Result<Names> {
    if let Value::Locale(names) = value { Ok(names) } else { Err(value.is_not("a Locale")) }
}

fn unit_of(value: Value) -> Result<Unit> {
    if let Value::Unit(unit) = value { Ok(unit) } else { Err(value.is_not("a ChronoUnit")) }
}

pub(super) fn rules(heap: &Heap, zone: Handle) -> &Zone {
    static DEFAULT: Zone = Zone::UTC;
    heap.zones.get(zone.index()).map_or(&DEFAULT, |(_, rules)| rules)
}

#[inline]
pub(super) fn wall_clock(heap: &Heap, date: Value) -> Result<i64> {
    let (zone, millis) = parts(date)?;
    Ok(if zone == UTC { millis } else { millis.saturating_add(rules(heap, zone).offset_at(millis)) })
}

#[inline]
pub(super) fn read_part(heap: &Heap, date: Value, part: DatePart) -> Result<i32> {
    part(wall_clock(heap, date)?).ok_or_else(beyond_calendar)
}

#[inline]
pub(super) fn civil(local: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_millisecond(local).ok()?))
}

fn month(local: i64) -> Option<i32> {
    Some(civil(local)?.month().into())
}

fn zoned(heap: &Heap, date: Value) -> Result<jiff::ZonedDateTime> {
    let (zone, millis) = parts(date)?;
    let instant = Timestamp::from_millisecond(millis).map_err(out_of_range)?;
    Ok(jiff::ZonedDateTime::new(instant, rules(heap, zone).time_zone().clone()))
}

fn moved_to(date: Value, to: &jiff::ZonedDateTime) -> Value {
    with_millis(date, to.timestamp().as_millisecond())
}

pub(super) fn with_millis(date: Value, millis: i64) -> Value {
    match date {
        Value::Date(zone, _) => Value::Date(zone, millis),
        Value::LocalDate(_) => Value::LocalDate(millis),
        Value::LocalDateTime(_) => Value::LocalDateTime(millis),
        _ => Value::Instant(millis),
    }
}

/// The length of `unit`, where the calendar cannot change it.
fn fixed_millis(unit: Unit, zone: Handle) -> Option<i64> {
    let is_fixed = unit < Unit::Day || (zone == UTC && unit <= Unit::Week);
    UNITS.iter().find(|known| is_fixed && known.1 == unit).map(|known| known.2)
}

fn shift(heap: &Heap, given: &[Value], unit: Unit, sign: i64) -> Result<Value> {
    let ((zone, millis), amount) = (parts(given[0])?, given[1].long()?.saturating_mul(sign));
    if let Some(length) = fixed_millis(unit, zone) {
        let shifted = amount.checked_mul(length).and_then(|distance| millis.checked_add(distance));
        return Ok(with_millis(given[0], shifted.ok_or_else(beyond_calendar)?));
    }
    let span = match unit {
        Unit::Year => Span::new().try_years(amount),
        Unit::Month => Span::new().try_months(amount),
        Unit::Week => Span::new().try_weeks(amount),
        _ => Span::new().try_days(amount),
    };
    Ok(moved_to(given[0], &zoned(heap, given[0])?.checked_add(span.map_err(out_of_range)?).map_err(out_of_range)?))
}

/// Whole units, counted on the first date's wall clock.
fn between(heap: &Heap, from: Value, to: Value, unit: Unit) -> Result<Value> {
    let ((zone, start), (_, end)) = (parts(from)?, parts(to)?);
    if let Some(length) = fixed_millis(unit, zone) {
        return Ok(Value::Long(end.saturating_sub(start) / length));
    }
    let [start, end] = [wall_clock(heap, from)?, wall_clock(heap, Value::Date(zone, end))?];
    if let Some(length) = fixed_millis(unit, UTC) {
        return Ok(Value::Long(end.saturating_sub(start) / length));
    }
    let packed = |local: i64| {
        let time = civil(local).ok_or_else(beyond_calendar)?;
        let days = (i64::from(time.year()) * 12 + i64::from(time.month())) * 32 + i64::from(time.day());
        Ok::<_, Error>(days * DAY_MILLIS + local.rem_euclid(DAY_MILLIS))
    };
    let months = (packed(end)? - packed(start)?) / (32 * DAY_MILLIS);
    Ok(Value::Long(if unit == Unit::Year { months / 12 } else { months }))
}

pub(super) fn out_of_range(error: jiff::Error) -> Error {
    Error::runtime(format!("bad date: {error:.200}"))
}

pub(super) fn beyond_calendar() -> Error {
    Error::runtime("the date is outside the years -9999 to 9999")
}
