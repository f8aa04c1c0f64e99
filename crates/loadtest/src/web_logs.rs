//! A stream of requests with a daily rhythm, a few heavy users and a long tail of latency.

use std::f64::consts::TAU;

use jiff::Timestamp;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::services::{SERVICES, Service};

const DAY_MILLIS: f64 = 86_400_000.0;
const DAYS: f64 = 7.0;
/// How far traffic swings around its mean over a day.
const DAILY_SWING: f64 = 0.5;
const USERS: u32 = 50_000;
const ITEMS: u32 = 5_000;

const SUCCESSES: [Outcome; 2] = [(200, "request completed"), (304, "served from the client's cache")];
const CLIENT_ERRORS: [Outcome; 4] =
    [(404, "no such resource"), (401, "session expired"), (400, "invalid parameter"), (429, "rate limit reached")];
const SERVER_ERRORS: [Outcome; 3] =
    [(500, "unhandled exception in handler"), (503, "connection pool exhausted"), (504, "upstream timed out")];

type Outcome = (u16, &'static str);

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct WebLog {
    #[serde(serialize_with = "as_iso")]
    pub timestamp: Timestamp,
    pub service: &'static str,
    pub host: String,
    pub method: &'static str,
    pub path: String,
    pub status: u16,
    pub bytes: u64,
    pub latency_ms: f64,
    pub user: String,
    pub message: &'static str,
}

/// The logs of the week before `end`, oldest first. The same arguments give the same logs.
pub struct WebLogs {
    random: Xoshiro256PlusPlus,
    end: Timestamp,
    count: u64,
    produced: u64,
}

impl WebLogs {
    pub fn new(seed: u64, count: u64, end: Timestamp) -> Self {
        Self { random: Xoshiro256PlusPlus::seed_from_u64(seed), end, count, produced: 0 }
    }

    pub fn mapping() -> Value {
        json!({"properties": {
            "timestamp": {"type": "date"},
            "service": {"type": "keyword"},
            "host": {"type": "keyword"},
            "method": {"type": "keyword"},
            "path": {"type": "keyword"},
            "status": {"type": "short"},
            "bytes": {"type": "long"},
            "latency_ms": {"type": "double"},
            "user": {"type": "keyword"},
            "message": {"type": "text"},
        }})
    }

    fn timestamp(&mut self) -> Option<Timestamp> {
        let elapsed = DAYS * (self.produced as f64 + self.random.random::<f64>()) / self.count as f64;
        // A sine bunches the evenly spread requests around noon UTC, and keeps their order and the week's ends.
        let end = self.end.as_millisecond();
        let wave = |days: f64| DAILY_SWING / TAU * (TAU * (end as f64 / DAY_MILLIS + days)).sin();
        let age = DAYS - elapsed - wave(elapsed) + wave(0.0);
        Timestamp::from_millisecond(end - (age * DAY_MILLIS) as i64).ok()
    }

    fn outcome(&mut self, service: &Service) -> Outcome {
        match self.random.random::<f64>() {
            draw if draw < service.failure_rate => self.favourite(&SERVER_ERRORS),
            draw if draw > 0.96 => self.favourite(&CLIENT_ERRORS),
            _ => self.favourite(&SUCCESSES),
        }
    }

    fn favourite<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.skewed(choices.len() as u32) as usize]
    }

    /// Below `limit`, and more often small.
    fn skewed(&mut self, limit: u32) -> u32 {
        (self.random.random::<f64>().powi(3) * f64::from(limit)) as u32
    }

    /// Log-logistic: positive, with a heavy tail.
    fn around(&mut self, median: f64) -> f64 {
        let draw: f64 = self.random.random_range(0.0001..0.9999);
        median * (draw / (1.0 - draw)).powf(0.4)
    }
}

impl Iterator for WebLogs {
    type Item = WebLog;

    fn next(&mut self) -> Option<WebLog> {
        if self.produced == self.count {
            return None;
        }
        let timestamp = self.timestamp()?;
        self.produced += 1;
        let service = SERVICES.choose_weighted(&mut self.random, |service| service.weight).ok()?;
        let (method, route) = self.favourite(service.routes);
        let (status, message) = self.outcome(service);
        let slowdown = if status >= 500 { 8.0 } else { 1.0 };
        Some(WebLog {
            timestamp,
            service: service.name,
            host: format!("{}-{:02}", service.name, self.random.random_range(1..=service.hosts)),
            method,
            path: if route.ends_with('/') { format!("{route}{}", 1 + self.skewed(ITEMS)) } else { route.to_owned() },
            status,
            bytes: self.around(if status == 200 { service.median_bytes } else { 200.0 }) as u64,
            latency_ms: (self.around(service.median_latency_ms * slowdown) * 10.0).round() / 10.0,
            user: format!("user-{}", 1 + self.skewed(USERS)),
            message,
        })
    }
}

fn as_iso<S: Serializer>(timestamp: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{timestamp:.3}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logs(seed: u64) -> Vec<WebLog> {
        WebLogs::new(seed, 5_000, "2025-03-08T09:30:00Z".parse().unwrap()).collect()
    }

    #[test]
    fn the_seed_decides_the_logs() {
        assert_eq!(logs(1), logs(1));
        assert_ne!(logs(1), logs(2));
    }

    #[test]
    fn logs_fill_the_last_week_in_order() {
        let times: Vec<String> = logs(1).iter().map(|log| format!("{:.3}", log.timestamp)).collect();
        assert!(times.is_sorted());
        assert_eq!((times.len(), &times[0][..15], &times[4_999][..15]), (5_000, "2025-03-01T09:3", "2025-03-08T09:2"));
    }

    #[test]
    fn traffic_is_skewed() {
        let logs = logs(1);
        let count = |wanted: fn(&WebLog) -> bool| logs.iter().filter(|log| wanted(log)).count();
        assert!(count(|log| log.service == "storefront") > 5 * count(|log| log.service == "checkout"));
        assert!((10..100).contains(&count(|log| log.status >= 500)));
        assert!(count(|log| log.user == "user-1") > 50);
    }

    #[test]
    fn the_mapping_has_every_field() {
        let names = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(names(&json!(logs(1)[0])), names(&WebLogs::mapping()["properties"]));
    }
}
