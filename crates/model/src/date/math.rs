//! Date math: `now-1d/d`, `2024-01-01||+1M`.

use serde_json::Value;

use super::calendar::Date;
use super::{CalendarUnit, DAY, DateFormat, HOUR, Interval, MINUTE, Rounding, SECOND, Zone};
use crate::json::{FromJson, excerpt};
use crate::{Error, Result};

/// What a date in a request is read against.
#[derive(Debug, Clone, Copy)]
pub struct DateMath<'a> {
    pub format: &'a DateFormat,
    pub zone: &'a Zone,
    pub now: i64,
}

impl DateMath<'_> {
    /// Evaluates a number, a date, `now-1d/d` or `2024-01-01||+1M`. `round_up` is for `gt` and `lte` bounds.
    ///
    /// A number is read by the format if it can be (as seconds, say), and is milliseconds otherwise.
    pub fn resolve(&self, value: &Value, round_up: bool) -> Result<i64> {
        match value {
            Value::String(text) => self.evaluate(text, round_up),
            Value::Number(number) => {
                let whole = i64::from_json(value);
                let text = whole.map_or_else(|| number.to_string(), |whole| whole.to_string());
                self.format.read_rounded(&text, self.zone, round_up).or_else(|error| whole.ok_or(error))
            }
            _ => Err(Error::parsing(format!("a date must be a string or a number, not {}", excerpt(value)))),
        }
    }

    fn evaluate(&self, text: &str, round_up: bool) -> Result<i64> {
        let (anchor, steps) = match (text.strip_prefix("now"), text.split_once("||")) {
            (Some(steps), _) => (self.now, steps),
            (None, Some((date, steps))) => (self.format.read(date, self.zone)?, steps),
            (None, None) => return self.format.read_rounded(text, self.zone, round_up),
        };
        self.apply(anchor, steps, round_up).ok_or_else(|| {
            Error::illegal_argument(format!(
                "failed to evaluate the date math [{text}]; its steps look like [+1d], [-2h] or [/d], \
                 with the units [y, M, w, d, h, H, m, s]"
            ))
        })
    }

    fn apply(&self, mut millis: i64, mut steps: &str, round_up: bool) -> Option<i64> {
        while !steps.is_empty() {
            let (operator, rest) = steps.split_at_checked(1)?;
            let (count, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            let count = if count.is_empty() { 1 } else { i64::from(count.parse::<i32>().ok()?) };
            let (unit, rest) = rest.split_at_checked(1)?;
            let unit = match unit {
                "y" => CalendarUnit::Year,
                "M" => CalendarUnit::Month,
                "w" => CalendarUnit::Week,
                "d" => CalendarUnit::Day,
                "h" | "H" => CalendarUnit::Hour,
                "m" => CalendarUnit::Minute,
                "s" => CalendarUnit::Second,
                _ => return None,
            };
            millis = match operator {
                "+" => self.add(millis, count, unit)?,
                "-" => self.add(millis, -count, unit)?,
                "/" if count == 1 => self.round(millis, unit, round_up),
                _ => return None,
            };
            steps = rest;
        }
        Some(millis)
    }

    /// Days and longer units move the wall clock; shorter ones move the instant.
    fn add(&self, millis: i64, count: i64, unit: CalendarUnit) -> Option<i64> {
        let offset = self.zone.offset_at(millis);
        let local = millis.checked_add(offset)?;
        let today = local.div_euclid(DAY);
        let plus_months = |months| Date::from_epoch_days(today).plus_months(months).epoch_days();
        let day = match unit {
            CalendarUnit::Second => return millis.checked_add(count * SECOND),
            CalendarUnit::Minute => return millis.checked_add(count * MINUTE),
            CalendarUnit::Hour => return millis.checked_add(count * HOUR),
            CalendarUnit::Day => today + count,
            CalendarUnit::Week => today + 7 * count,
            CalendarUnit::Month => plus_months(count),
            CalendarUnit::Quarter => plus_months(3 * count),
            CalendarUnit::Year => plus_months(12 * count),
        };
        let local = day.checked_mul(DAY)?.checked_add(local.rem_euclid(DAY))?;
        // Of a repeated time, the one with the unchanged offset wins.
        let unchanged = local.checked_sub(offset)?;
        if self.zone.offset_at(unchanged) == offset { Some(unchanged) } else { self.zone.instant_of(local) }
    }

    fn round(&self, millis: i64, unit: CalendarUnit, round_up: bool) -> i64 {
        let rounding = Rounding { interval: Interval::Calendar(unit), zone: self.zone.clone(), offset: 0 };
        let start = rounding.round(millis);
        if round_up { rounding.next_key(start) - 1 } else { start }
    }
}
