//! Reads a date by the items of a layout.

use super::calendar::{Date, start_of_iso_week, weekday};
use super::layout::{Item, Number, Part};
use super::zone::{leading_offset, two_digits};
use super::{DAY, HOUR, MINUTE, SECOND, Zone};

pub(super) fn read(items: &[Item], text: &str, zone: &Zone, round_up: bool) -> Option<i64> {
    let mut reader = Reader { rest: text.as_bytes(), parts: [None; Part::COUNT], offset: None, zone: None };
    reader.items(items)?;
    if !reader.rest.is_empty() || text.is_empty() {
        return None;
    }
    let local = reader.epoch_days()?.checked_mul(DAY)?.checked_add(reader.time_of_day(round_up)?)?;
    match reader.offset {
        Some(offset) => local.checked_sub(offset),
        None => reader.zone.as_ref().unwrap_or(zone).instant_of(local),
    }
}

/// The fast path for what nearly every log holds: `2024-01-31T08:00:00Z`, with or without milliseconds.
pub(super) fn utc_timestamp(text: &[u8]) -> Option<i64> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    if [head[4], head[7], head[10], head[13], head[16]] != *b"--T::" {
        return None;
    }
    let millis = match tail {
        [b'Z'] => 0,
        [b'.', hundreds @ b'0'..=b'9', rest @ .., b'Z'] if rest.len() == 2 => {
            i64::from(hundreds - b'0') * 100 + two_digits(rest)?.0
        }
        _ => return None,
    };
    let pair = |at: usize| Some(two_digits(&head[at..])?.0);
    let date = Date::checked(pair(0)? * 100 + pair(2)?, pair(5)?, pair(8)?)?;
    Some(date.epoch_days() * DAY + clock(pair(11)?, pair(14)?, pair(17)?)? + millis)
}

fn clock(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60).then_some(hour * HOUR + minute * MINUTE + second * SECOND)
}

#[derive(Clone)]
struct Reader<'a> {
    rest: &'a [u8],
    parts: [Option<i32>; Part::COUNT],
    offset: Option<i64>,
    zone: Option<Zone>,
}

impl Reader<'_> {
    fn items(&mut self, items: &[Item]) -> Option<()> {
        items.iter().try_for_each(|item| self.item(item))
    }

    fn item(&mut self, item: &Item) -> Option<()> {
        let (part, value) = match *item {
            Item::Literal(symbol) => return self.skip(symbol.encode_utf8(&mut [0; 4])),
            Item::Number(number) => (number.part, self.number(number)?),
            Item::TwoDigitYear(part) => (part, 2000 + self.digits(2, 2)?),
            Item::Name { part, names, .. } => {
                let is_next = |name: &&str| self.skip(name).or_else(|| self.skip(name.get(..3)?)).is_some();
                (part, names.iter().position(is_next)? as i32 + 1)
            }
            Item::Fraction { digits } => (Part::Nano, self.nanos(digits, digits)?),
            Item::AnyFraction => {
                self.skip(".").or_else(|| self.skip(","))?;
                (Part::Nano, self.nanos(1, 9)?)
            }
            Item::Offset { .. } => return self.offset(),
            Item::Zone { .. } => return self.zone(),
            Item::Optional(ref items) => {
                let before = self.clone();
                if self.items(items).is_none() {
                    *self = before;
                }
                return Some(());
            }
        };
        // A part that is given twice must agree with itself.
        (*self.parts[part as usize].get_or_insert(value) == value).then_some(())
    }

    fn skip(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text.as_bytes())?;
        Some(())
    }

    fn number(&mut self, number: Number) -> Option<i32> {
        let negative = number.part.is_year() && self.skip("-").is_some();
        // A padded year is longer only after a sign, which is how it is told from a count of milliseconds.
        let padded_year = number.part.is_year() && number.min_digits >= 4;
        let max_digits = match padded_year && !negative && self.skip("+").is_none() {
            true => number.min_digits,
            false => number.max_digits,
        };
        let available = self.leading_digits(max_digits + number.reserved).saturating_sub(number.reserved);
        let value = self.digits(number.min_digits, available.max(number.min_digits))?;
        Some(if negative { -value } else { value })
    }

    fn leading_digits(&self, at_most: usize) -> usize {
        self.rest.iter().take(at_most).take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn digits(&mut self, at_least: usize, at_most: usize) -> Option<i32> {
        let (digits, rest) = self.rest.split_at(self.leading_digits(at_most));
        self.rest = rest;
        (digits.len() >= at_least).then(|| digits.iter().fold(0, |value, digit| value * 10 + i32::from(digit - b'0')))
    }

    fn nanos(&mut self, at_least: usize, at_most: usize) -> Option<i32> {
        let missing_digits = 9 - self.leading_digits(at_most);
        Some(self.digits(at_least, at_most)? * 10_i32.pow(missing_digits as u32))
    }

    fn offset(&mut self) -> Option<()> {
        let (offset, rest) = match self.rest {
            [b'Z' | b'z', rest @ ..] => (0, rest),
            other => leading_offset(other)?,
        };
        (self.offset, self.rest) = (Some(offset), rest);
        Some(())
    }

    fn zone(&mut self) -> Option<()> {
        let length =
            self.rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte)).count();
        let (name, rest) = self.rest.split_at(length);
        if !matches!(name, [b'A'..=b'Z', b'A'..=b'z', ..]) {
            return self.offset();
        }
        (self.zone, self.rest) = (Some(Zone::find(str::from_utf8(name).ok()?)?), rest);
        Some(())
    }

    fn get(&self, part: Part) -> Option<i64> {
        self.parts[part as usize].map(i64::from)
    }

    fn epoch_days(&self) -> Option<i64> {
        let day_of_week = self.get(Part::Weekday);
        // Beside a month, `YYYY` is the usual slip for `yyyy`.
        let year = self.get(Part::Year).or(self.get(Part::Month).and(self.get(Part::WeekYear)));
        if let (Some(week_year), None) = (self.get(Part::WeekYear), year) {
            let monday = start_of_iso_week(week_year, self.get(Part::Week).unwrap_or(1))?;
            return Some(monday + day_of_week.unwrap_or(1) - 1).filter(|_| matches!(day_of_week, None | Some(1..=7)));
        }
        let year = year.unwrap_or(1970);
        if let Some(day_of_year) = self.get(Part::DayOfYear) {
            let days = Date::first_of_year(year).epoch_days() + day_of_year - 1;
            return (Date::from_epoch_days(days).year == year).then_some(days);
        }
        let month = self.get(Part::Month).or(self.get(Part::Quarter).map(|quarter| quarter * 3 - 2));
        let days = Date::checked(year, month.unwrap_or(1), self.get(Part::Day).unwrap_or(1))?.epoch_days();
        let is_whole_date = self.get(Part::Year).and(self.get(Part::Day)).is_some();
        (!is_whole_date || day_of_week.is_none_or(|given| given == weekday(days))).then_some(days)
    }

    fn time_of_day(&self, round_up: bool) -> Option<i64> {
        let latest = |value: i64| if round_up { value } else { 0 };
        let afternoon = if self.get(Part::HalfOfDay) == Some(2) { 12 } else { 0 };
        let hours = [Part::Hour, Part::HourFrom1To24, Part::HourFrom0To11, Part::HourFrom1To12];
        let hour = match hours.map(|part| self.get(part)) {
            [Some(hour), ..] => hour,
            [_, Some(hour @ 1..=24), ..] => hour % 24,
            [_, _, Some(hour @ 0..=11), _] | [_, _, _, Some(hour @ 1..=12)] => hour % 12 + afternoon,
            [None, None, None, None] => latest(23),
            _ => return None,
        };
        let (minute, second) = (self.get(Part::Minute), self.get(Part::Second));
        let millis = self.get(Part::Nano).map_or(latest(999), |nanos| nanos / 1_000_000);
        Some(clock(hour, minute.unwrap_or(latest(59)), second.unwrap_or(latest(59)))? + millis)
    }
}
