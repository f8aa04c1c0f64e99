//! What a job runs, when, and in whose name.

use croner::Cron;
use croner::parser::{CronParser, Year};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardfold_cluster::{Identity, Right, Rights};
use shardfold_model::date::Zone;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::clock::{Clock, out_of_range};
use crate::{Query, Store};

/// Every node holds every definition.
const MAX_QUERY_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub spec: Spec,
    /// `None` if it was made while the cluster had no users.
    pub author: Option<Identity>,
    /// When it got this schedule. No run is due before.
    pub since: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    query: String,
    schedule: String,
    time_zone: Option<String>,
    check_last_time: bool,
    fail_on_no_data: bool,
}

impl shardfold_cluster::Definition for Definition {
    const KIND: &str = "sql_job";
}

impl Definition {
    pub fn new(name: &str, spec: Spec, author: Option<Identity>, since: i64) -> Result<Self> {
        shardfold_cluster::check_definition_name("name", name)?;
        if spec.run_after(since)?.is_none() {
            return Err(Error::illegal_argument(format!("the schedule [{}] never falls due", spec.schedule)));
        }
        Ok(Self { name: name.to_owned(), spec, author, since })
    }

    pub fn is_open_to(&self, rights: &Rights) -> bool {
        rights.allows(Right::Admin, "*") || rights.owns(self.author.as_ref())
    }
}

impl Spec {
    pub fn parse(body: &Value) -> Result<Self> {
        let mut options = Object::new("job", body)?;
        let spec = Self {
            query: options.required("query")?,
            schedule: options.required("schedule")?,
            time_zone: options.optional("time_zone")?,
            check_last_time: options.or("check_last_time", false)?,
            fail_on_no_data: options.or("fail_on_no_data", false)?,
        };
        if spec.query.len() + spec.schedule.len() > MAX_QUERY_BYTES {
            return Err(Error::illegal_argument(format!("a job may have {MAX_QUERY_BYTES} bytes")));
        }
        options.finish().map(|()| spec)
    }

    pub fn has_times_of(&self, other: &Self) -> bool {
        self.schedule == other.schedule && self.time_zone == other.time_zone
    }

    /// `None` if the schedule has no later time.
    pub fn run_after(&self, millis: i64) -> Result<Option<i64>> {
        let zone = self.time_zone.as_deref().map(Zone::parse).transpose()?.unwrap_or_default();
        let after = Timestamp::from_second(millis.div_euclid(1000))
            .map_err(out_of_range)?
            .to_zoned_datetime(zone.time_zone().clone());
        Ok(self.cron()?.find_next_occurrence(&after, false).ok().map(|due| due.timestamp().as_millisecond()))
    }

    pub fn store(&self, now: Option<&Value>) -> Result<Store> {
        let clock = Clock::new(now, self.time_zone.as_deref())?;
        let query = Query { text: self.query.clone(), clock, params: Value::Null, pushes_down: true };
        Ok(Store {
            query,
            checks_last_time: self.check_last_time,
            fails_on_no_data: self.fail_on_no_data,
            is_test: false,
        })
    }

    fn cron(&self) -> Result<Cron> {
        CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build().parse(&self.schedule).map_err(
            |error| {
                Error::illegal_argument(format!(
                    "[schedule] must be a cron expression of five fields, or six with seconds first: {error}"
                ))
            },
        )
    }
}
