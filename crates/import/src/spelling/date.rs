//! Dates in three parts, with or without a time of day.

use std::fmt;

use jiff::civil::{Date, Time};

use super::{is_among, split_digits};
use crate::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Hours from UTC. Names with several meanings, such as CST, IST and BST, are left out.
const ZONES: [(&str, i16); 14] = [
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("EST", -5),
    ("EDT", -4),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];
/// Two-digit years from here on are in the 1900s, as in POSIX.
const CENTURY_PIVOT: i16 = 69;

/// A date whose parts have not been given an order yet.
pub struct Written<'a> {
    parts: [&'a str; 3],
    separator: &'a str,
    clock: Option<Clock>,
}

/// Displays in ISO 8601.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moment {
    date: Date,
    clock: Option<Clock>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Clock {
    time: Time,
    offset_minutes: i16,
}

impl DateOrder {
    pub(crate) const ALL: [Self; 3] = [Self::DayFirst, Self::MonthFirst, Self::YearFirst];
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = match split_part(text) {
            (word, rest) if position_in(&WEEKDAYS, word).is_some() => split_separator(rest).1,
            _ => text,
        };
        Self::parse_parts(text).or_else(|| Self::parse_basic(text)).or_else(|| Self::parse_east_asian(text))
    }

    fn parse_parts(text: &'a str) -> Option<Self> {
        let (first, rest) = split_part(text);
        let (separator, rest) = split_separator(rest);
        let (second, rest) = split_part(rest);
        let (next_separator, rest) = split_separator(rest);
        let (third, after) = split_part(rest);
        let has_month_name = month_named(first).or_else(|| month_named(second)).is_some();
        let is_numeric = separator == next_separator && matches!(separator, "-" | "/" | "." | ". ");
        if third.is_empty() || !(has_month_name || is_numeric) {
            return None;
        }
        // `Jan 31 09:30:00 UTC 2024`, as `date` prints it.
        if third.len() <= 2 && after.starts_with(':') && month_named(first).is_some() {
            let (clock, year) = rest.rsplit_once(' ').filter(|(_, year)| year.len() == 4)?;
            return Some(Self { parts: [first, second, year], separator, clock: Some(Clock::parse(clock)?) });
        }
        Self::with_clock([first, second, third], separator, after)
    }

    /// `20240131T093000Z`.
    fn parse_basic(text: &'a str) -> Option<Self> {
        let (date, rest) = split_digits(text);
        let (time, zone) = split_digits(rest.strip_prefix('T')?);
        let clock = (time.len() == 6).then(|| format!("{}:{}:{}{zone}", &time[..2], &time[2..4], &time[4..]))?;
        Some(Self { clock: Some(Clock::parse(&clock)?), ..Self::parse_compact(date)? })
    }

    /// `2024年1月31日`.
    fn parse_east_asian(text: &'a str) -> Option<Self> {
        let (year, rest) = split_digits(text);
        let (month, rest) = split_digits(rest.strip_prefix(['年', '년']).filter(|_| year.len() == 4)?.trim_start());
        let (day, rest) = split_digits(rest.strip_prefix(['月', '월'])?.trim_start());
        Self::with_clock([year, month, day], "", rest.strip_prefix(['日', '일'])?)
    }

    /// `rest` is what follows the date: nothing, or a time of day.
    fn with_clock(parts: [&'a str; 3], separator: &'a str, rest: &str) -> Option<Self> {
        if rest.is_empty() {
            return Some(Self { parts, separator, clock: None });
        }
        let time = rest.strip_prefix(['T', 't', ' ', ',', ':'])?.trim_start();
        let time = ["at ", "@ "].iter().find_map(|word| time.strip_prefix(word)).unwrap_or(time);
        Some(Self { parts, separator, clock: Some(Clock::parse(time)?) })
    }

    /// `20240131`, which is a date only in a field that is known to hold dates.
    pub fn parse_compact(text: &'a str) -> Option<Self> {
        (text.len() == 8 && split_digits(text).1.is_empty()).then(|| Self {
            parts: [&text[..4], &text[4..6], &text[6..]],
            separator: "",
            clock: None,
        })
    }

    /// Whether people put a two-digit year first in this spelling: `24-01-31`, but hardly `24/01/31`.
    pub fn may_be_year_first(&self) -> bool {
        self.separator == "-" || self.parts[0].len() == 4 || self.parts.iter().any(|part| month_named(part).is_some())
    }

    /// A four-digit year in front, or a month's name, overrules `order`.
    pub fn read(&self, order: DateOrder) -> Option<Moment> {
        let [first, second, third] = self.parts;
        let (year, month, day) = match order {
            _ if month_named(first).is_some() => (third, first, second),
            _ if first.len() == 4 => (first, second, third),
            _ if month_named(second).is_some() => (third, second, first),
            // `1.2.10` is a version.
            _ if third.len() == 2 && self.separator != "/" && first.len() + second.len() < 4 => return None,
            DateOrder::DayFirst => (third, second, first),
            DateOrder::MonthFirst => (third, first, second),
            DateOrder::YearFirst => (first, second, third),
        };
        let year = match (year.len(), year.parse().ok()?) {
            (4, year) if year >= 1000 || self.separator == "-" => year,
            (2, year) => year + if year < CENTURY_PIVOT { 2000 } else { 1900 },
            _ => return None,
        };
        let date = Date::new(year, month_named(month).or_else(|| small(month))?, small(day)?).ok()?;
        Some(Moment { date, clock: self.clock })
    }
}

impl Clock {
    /// `9:05`, `09:05:30.25 pm` or `09:05:30+01:00`. Without an offset the time is in UTC.
    fn parse(text: &str) -> Option<Self> {
        let (hour, rest) = split_digits(text);
        let (minute, rest) = split_digits(rest.strip_prefix(':')?);
        let (second, rest) = rest.strip_prefix(':').map_or(("0", rest), split_digits);
        let (fraction, rest) = rest.strip_prefix(['.', ',']).map_or(("", rest), split_digits);
        let nanos = fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
        let (hour, zone) = match (small(hour)?, rest.trim_start().split_at_checked(2)) {
            (hour @ 1..=12, Some((half, zone))) if half.eq_ignore_ascii_case("am") => (hour % 12, zone),
            (hour @ 1..=12, Some((half, zone))) if half.eq_ignore_ascii_case("pm") => (hour % 12 + 12, zone),
            (hour, _) => (hour, rest),
        };
        let time = Time::new(hour, small(minute)?, small(second)?, nanos).ok()?;
        Some(Self { time, offset_minutes: offset_minutes(zone.trim_start())? })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clock {
            None => write!(f, "{}", self.date),
            Some(Clock { time, offset_minutes: 0 }) => write!(f, "{}T{time}Z", self.date),
            Some(Clock { time, offset_minutes }) => {
                let (sign, minutes) = (if offset_minutes < 0 { '-' } else { '+' }, offset_minutes.abs());
                write!(f, "{}T{time}{sign}{:02}:{:02}", self.date, minutes / 60, minutes % 60)
            }
        }
    }
}

/// `2024-01`, which the server reads as a date, but which may also be a season or a code.
pub fn is_month(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1' | b'2', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-', _, _])
        && matches!(small(&text[5..]), Some(1..=12))
}

fn offset_minutes(zone: &str) -> Option<i16> {
    if let Some((_, hours)) = ZONES.iter().find(|(name, _)| *name == zone) {
        return Some(hours * 60);
    }
    // Go and JavaScript add the zone's name to its offset.
    let is_name = |name: &str| {
        (name.starts_with('(') && name.ends_with(')'))
            || (name.len() <= 5 && name.bytes().all(|it| it.is_ascii_uppercase()))
    };
    let has_offset = |offset: &str| offset.contains(['+', '-']);
    let named = zone.split_once(' ').filter(|(offset, name)| has_offset(offset) && is_name(name));
    let zone = named.map_or(zone, |(offset, _)| offset);
    let offset = ["Z", "z", "UTC", "GMT"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, digits) = match offset.split_at_checked(1) {
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return offset.is_empty().then_some(0),
    };
    let (hours, minutes) = match digits.len() {
        1 | 2 => (digits, "0"),
        _ => digits.split_once(':').or_else(|| digits.split_at_checked(2))?,
    };
    let (hours, minutes) = (i16::from(small(hours)?), i16::from(small(minutes)?));
    (hours <= 18 && minutes < 60).then_some(sign * (hours * 60 + minutes))
}

/// Splits off a word or a number, and drops the ending of `3rd`.
fn split_part(text: &str) -> (&str, &str) {
    match split_digits(text) {
        ("", _) => text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count()),
        (digits, rest) => match rest.split_at_checked(2) {
            Some((ending, after)) if is_among(ending, &["st", "nd", "rd", "th"]) => (digits, after),
            _ => (digits, rest),
        },
    }
}

fn split_separator(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|byte| b" -/.,".contains(byte)).count())
}

fn month_named(word: &str) -> Option<i8> {
    position_in(&MONTHS, word).map(|at| at as i8 + 1)
}

/// Finds a name by its first three or more letters.
fn position_in(names: &[&str], word: &str) -> Option<usize> {
    if word.len() < 3 || word.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    names.iter().position(|name| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)))
}

/// One or two digits.
fn small(text: &str) -> Option<i8> {
    (text.len() <= 2 && split_digits(text).1.is_empty()).then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, order: DateOrder) -> Option<String> {
        Some(Written::parse(text)?.read(order)?.to_string())
    }

    #[test]
    fn plain_spellings_need_no_order() {
        for (text, iso) in [
            ("2024-03-05", "2024-03-05"),
            ("2024/3/5 7:08", "2024-03-05T07:08:00Z"),
            ("2024-03-05 07:08:09.120 UTC", "2024-03-05T07:08:09.12Z"),
            ("2024-03-05T07:08:09-03:30", "2024-03-05T07:08:09-03:30"),
            ("5-Mar-24", "2024-03-05"),
            ("05MAR1999", "1999-03-05"),
            ("March 5th, 2024 12:30 AM", "2024-03-05T00:30:00Z"),
            ("Tue, 05 Mar 2024 07:08:09 GMT", "2024-03-05T07:08:09Z"),
            ("05/Mar/2024:07:08:09 +0100", "2024-03-05T07:08:09+01:00"),
            ("Mar 5, 2024 @ 07:08:09.000", "2024-03-05T07:08:09Z"),
            ("March 5, 2024 at 7:08 PM EST", "2024-03-05T19:08:00-05:00"),
            ("2024-03-05 07:08:09 +0530 IST", "2024-03-05T07:08:09+05:30"),
            ("Tue Mar  5 07:08:09 CET 2024", "2024-03-05T07:08:09+01:00"),
            ("Tue Mar 05 2024 07:08:09 GMT+0100 (Central European Standard Time)", "2024-03-05T07:08:09+01:00"),
            ("20240305T070809Z", "2024-03-05T07:08:09Z"),
            ("2024年3月5日 7:08", "2024-03-05T07:08:00Z"),
            ("9999-12-31 23:59:59", "9999-12-31T23:59:59Z"),
        ] {
            assert_eq!(DateOrder::ALL.map(|order| read(text, order)), [(); 3].map(|()| Some(iso.to_owned())), "{text}");
        }
    }

    #[test]
    fn the_order_decides_the_rest() {
        let readings = DateOrder::ALL.map(|order| read("01/02/03 1:00 pm", order).unwrap());
        assert_eq!(readings, ["2003-02-01T13:00:00Z", "2003-01-02T13:00:00Z", "2001-02-03T13:00:00Z"]);
    }

    #[test]
    fn lookalikes_are_not_dates() {
        assert_eq!(read("2024-03-05 07:08 IST", DateOrder::YearFirst), None);
        for text in [
            "Mar 5 07:08:09",
            "1.2.10",
            "2023-02-29",
            "2024-03",
            "555-12-3456",
            "1-2/2024",
            "2024-03-05 25:00",
            "May 5",
            "é/1/2",
        ] {
            assert_eq!(DateOrder::ALL.map(|order| read(text, order)), [None, None, None], "{text}");
        }
    }
}
