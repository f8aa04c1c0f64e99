//! The events of the year, and what they should add up to. Days are those of Berlin, numbered from the first.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::{Date, date};
use jiff::{Timestamp, ToSpan};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;

pub const ZONE: &str = "Europe/Berlin";
pub const DAY: i64 = 24 * HOUR;
pub const RETENTION_DAYS: i64 = 14;
pub const HORIZON_DAYS: i64 = 7;
pub const FIRING_ERRORS: usize = 5;

const HOUR: i64 = 3_600_000;
/// Summer time begins 11 days later, and 400 days include a leap day.
const FIRST_DAY: Date = date(2051, 3, 15);
const HOSTS: u32 = 4;
const TIMELY_EVENTS: usize = 300;
const LATE_EVENTS: usize = 10;

pub struct Event {
    time: i64,
    host: String,
    bytes: u64,
    is_error: bool,
    /// Its lines in a bulk.
    pub lines: String,
}

/// The events that the node has acknowledged, each with the time of that.
#[derive(Default)]
pub struct Ledger(Vec<(Event, i64)>);

/// Events and bytes, by the start of a period and the host.
pub type Totals = BTreeMap<(i64, String), (u64, u64)>;

pub fn midnight(day: i64) -> i64 {
    start_of(FIRST_DAY + day.days())
}

/// What a shipper has at the end of a day: that day's events, and late ones from within the rule's horizon, from beyond
/// it, and from beyond the retention.
pub fn shipment(rng: &mut StdRng, day: i64) -> Vec<Event> {
    let lags = [rng.random_range(1..=3), HORIZON_DAYS + 3, rng.random_range(RETENTION_DAYS + 2..60)];
    let late = lags.into_iter().flat_map(|lag| [day - lag; LATE_EVENTS]);
    [day; TIMELY_EVENTS].into_iter().chain(late).map(|day| Event::random(rng, day)).collect()
}

impl Event {
    /// On the hour or in its second half, so that no index expires in the minutes in which the test looks.
    fn random(rng: &mut StdRng, day: i64) -> Self {
        let hour = rng.random_range(0..(midnight(day + 1) - midnight(day)) / HOUR);
        let within = [0, HOUR - 1, rng.random_range(HOUR / 2..HOUR)][rng.random_range(0..3)];
        let (time, host) = (midnight(day) + hour * HOUR + within, format!("host-{}", rng.random_range(0..HOSTS)));
        let (bytes, is_error) = (rng.random_range(0..1_000_000), rng.random_bool(0.05));
        let trace: String = (0..8).map(|_| format!("{:032x}", rng.random::<u128>())).collect();
        let source = json!({"ts": time, "host": host, "bytes": bytes, "is_error": is_error, "trace": trace});
        let lines = format!("{}\n{source}\n", json!({"index": {"_index": index_of(time)}}));
        Self { time, host, bytes, is_error, lines }
    }

    fn date(&self) -> Date {
        Timestamp::from_millisecond(self.time).unwrap().in_tz(ZONE).unwrap().date()
    }
}

impl Ledger {
    pub fn add(&mut self, events: Vec<Event>, now: i64) {
        self.0.extend(events.into_iter().map(|event| (event, now)));
    }

    pub fn sent_bytes(&self) -> u64 {
        self.0.iter().map(|(event, _)| event.lines.len() as u64).sum()
    }

    /// The indices that have an event within the retention, with their number of events and the bytes sent to them.
    pub fn retained(&self, now: i64) -> BTreeMap<String, (u64, u64)> {
        let cutoff = now - RETENTION_DAYS * DAY;
        let mut by_day = BTreeMap::<i64, Vec<&Event>>::new();
        for (event, _) in self.0.iter().filter(|(event, _)| event.time > cutoff - DAY) {
            by_day.entry(event.time / DAY).or_default().push(event);
        }
        by_day.retain(|_, events| events.iter().any(|event| event.time > cutoff));
        let sums = |events: &[&Event]| (events.len() as u64, events.iter().map(|it| it.lines.len() as u64).sum());
        by_day.iter().map(|(day, events)| (index_of(day * DAY), sums(events))).collect()
    }

    /// Of all events. `period` gives the first day of a date's period.
    pub fn totals(&self, period: fn(Date) -> Date) -> Totals {
        totals(self.0.iter().map(|(event, _)| event), period)
    }

    /// Of the events that had come when the job summed up their day.
    pub fn timely_totals(&self, period: fn(Date) -> Date) -> Totals {
        let timely = self.0.iter().filter(|(event, sent)| *sent < start_of(event.date() + 1.day()) + HOUR);
        totals(timely.map(|(event, _)| event), period)
    }

    /// The ends of the windows and the hosts for which a rule that was put at `since` fires.
    pub fn firings(&self, since: i64) -> BTreeSet<(i64, String)> {
        let mut errors = BTreeMap::<_, usize>::new();
        for (event, sent) in self.0.iter().filter(|(event, _)| event.is_error) {
            let end = event.time / DAY * DAY + DAY;
            if end > since && *sent < end + HORIZON_DAYS * DAY {
                *errors.entry((end, event.host.clone())).or_default() += 1;
            }
        }
        errors.into_iter().filter(|(_, errors)| *errors >= FIRING_ERRORS).map(|(key, _)| key).collect()
    }
}

fn totals<'a>(events: impl Iterator<Item = &'a Event>, period: fn(Date) -> Date) -> Totals {
    let mut totals = Totals::new();
    for event in events {
        let total = totals.entry((start_of(period(event.date())), event.host.clone())).or_default();
        *total = (total.0 + 1, total.1 + event.bytes);
    }
    totals
}

fn start_of(date: Date) -> i64 {
    date.in_tz(ZONE).unwrap().timestamp().as_millisecond()
}

/// By the day in UTC, as shippers name them.
fn index_of(time: i64) -> String {
    Timestamp::from_millisecond(time).unwrap().strftime("logs-%Y.%m.%d").to_string()
}
