//! Dates written as a number.

use jiff::civil::{self, DateTime, Time};
use jiff::{SignedDuration, Timestamp};

/// Day 0 of a spreadsheet, for every date after February 1900.
const SPREADSHEET_EPOCH: DateTime = civil::date(1899, 12, 30).at(0, 0, 0, 0);
const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    SpreadsheetDays,
    EpochSeconds,
}

impl Count {
    /// A JSON number in ISO 8601. Days are rounded to the second, as their fractions are never exact.
    pub fn read(self, json: &str) -> Option<String> {
        let number: f64 = json.parse().ok()?;
        match self {
            Self::EpochSeconds => Some(Timestamp::from_millisecond((number * 1e3).round() as i64).ok()?.to_string()),
            Self::SpreadsheetDays => {
                let elapsed = SignedDuration::from_secs((number * SECONDS_A_DAY).round() as i64);
                let moment = SPREADSHEET_EPOCH.checked_add(elapsed).ok()?;
                Some(if moment.time() == Time::midnight() { moment.date().to_string() } else { format!("{moment}Z") })
            }
        }
    }
}
