//! A query's `now` and its time zone.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use jiff::Timestamp;
use serde_json::Value;
use shardfold_model::date::{DateFormat, Zone, now_millis};
use shardfold_model::json::{FromJson, excerpt};
use shardfold_model::{Error, Result};

pub const UTC: &str = "+00:00";

#[derive(Debug, Clone)]
pub struct Clock {
    pub now: i64,
    pub zone: Zone,
    /// As both Arrow and [`Zone::parse`] read it.
    pub zone_name: Arc<str>,
}

impl Clock {
    /// `now` is epoch milliseconds or a date.
    pub fn new(now: Option<&Value>, zone: Option<&str>) -> Result<Self> {
        let zone = zone.map(Zone::parse).transpose()?.unwrap_or_default();
        let read = |json: &Value| {
            let millis = i64::from_json(json).or_else(|| DateFormat::default().read(json.as_str()?, &zone).ok());
            millis.filter(|&millis| Timestamp::from_millisecond(millis).is_ok()).ok_or_else(|| {
                Error::illegal_argument(format!(
                    "[now] is {}; give epoch milliseconds, or a date such as [2024-01-31T08:00:00Z]",
                    excerpt(json)
                ))
            })
        };
        Ok(Self { now: now.map(read).transpose()?.unwrap_or_else(now_millis), zone_name: name_of(&zone), zone })
    }

    /// That of every column of dates.
    pub fn time_type(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Millisecond, Some(self.zone_name.clone()))
    }

    pub fn time(&self, millis: i64) -> ScalarValue {
        ScalarValue::TimestampMillisecond(Some(millis), Some(self.zone_name.clone()))
    }
}

pub fn name_of(zone: &Zone) -> Arc<str> {
    match zone.time_zone().iana_name().filter(|name| *name != "UTC") {
        Some(name) => name.into(),
        None => {
            let minutes = zone.offset_at(0) / 60_000;
            format!("{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60).into()
        }
    }
}

pub fn out_of_range(error: jiff::Error) -> Error {
    Error::illegal_argument(format!("a date is out of range: {error}"))
}
