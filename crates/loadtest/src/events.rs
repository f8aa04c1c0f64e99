//! Web-service events with realistic skew. Each depends only on the seed and its number, so any client can write any
//! of them, and nothing is held in memory.

use std::f64::consts::TAU;
use std::ops::Range;

use jiff::Timestamp;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const TIME_FIELD: &str = "ts";

const SPAN_MILLIS: i64 = 30 * 86_400_000;
/// 2026-03-31T00:00Z. The 30 days before it hold a change to daylight-saving time.
const FIXED_END_MILLIS: i64 = 1_774_915_200_000;
/// Sets the pace of time and the number of users when no rows are loaded first.
const NOMINAL_ROWS: u64 = 10_000_000;
const MEAN_DELAY_MILLIS: f64 = 2_000.0;
const USUAL_EVENT_BYTES: usize = 360;

const STATUSES: [u16; 14] = [200, 304, 201, 404, 302, 204, 401, 400, 500, 403, 429, 502, 503, 504];
const MESSAGES: [&str; 8] = [
    "request completed",
    "cache hit for key",
    "cache miss fetching from origin",
    "user signed in with token",
    "slow query on replica",
    "upstream timeout while reading response",
    "connection reset by peer",
    "payment declined by issuer",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EventOptions {
    pub seed: u64,
    /// How many events fill the 30 days, and are loaded before the first phase.
    pub rows: u64,
    pub time: TimeOrder,
    /// The share of events that replace an earlier one. If there is any, all events carry ids.
    pub overwritten: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeOrder {
    /// Ascending through March 2026, each event a little late.
    #[default]
    Ordered,
    /// Anywhere in that month.
    Random,
    /// The rows end now, and later events carry the time at which they are made.
    Clock,
}

pub struct Events {
    options: EventOptions,
    nominal_rows: u64,
    end_millis: i64,
    /// Each with the JSON that comes before its value.
    keywords: [(&'static str, Words); 5],
    paths: LongTail,
    users: LongTail,
    error_codes: Words,
    tags: Words,
    statuses: Words,
    messages: Words,
}

/// A few words, drawn by Zipf's law.
struct Words {
    words: Vec<String>,
    cumulative_weights: Vec<f64>,
}

/// Ranks drawn by the continuous form of Zipf's law, which needs no table.
struct LongTail {
    powers: Range<f64>,
    inverse_exponent: f64,
}

impl Events {
    pub fn new(options: EventOptions) -> Self {
        let nominal_rows = if options.rows == 0 { NOMINAL_ROWS } else { options.rows };
        Self {
            nominal_rows,
            end_millis: if options.time == TimeOrder::Clock { now_millis() } else { FIXED_END_MILLIS },
            options,
            keywords: [
                (r#","service":""#, Words::named("svc-", 50, 1.0)),
                (r#"","host":""#, Words::named("host-", 2_000, 0.4)),
                (r#"","region":""#, Words::named("region-", 12, 0.8)),
                (r#"","level":""#, Words::new(["info", "debug", "warn", "error", "fatal"], 2.2)),
                (r#"","method":""#, Words::new(["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH"], 2.0)),
            ],
            paths: LongTail::new(100_000, 0.9),
            users: LongTail::new((nominal_rows / 10).max(100), 0.5),
            error_codes: Words::named("E", 200, 1.1),
            tags: Words::named("tag-", 30, 1.0),
            statuses: Words::new(STATUSES, 1.8),
            messages: Words::new(MESSAGES, 1.7),
        }
    }

    pub fn mapping() -> Value {
        let keyword = json!({"type": "keyword"});
        json!({"properties": {
            TIME_FIELD: {"type": "date"},
            "service": keyword, "host": keyword, "region": keyword, "level": keyword, "method": keyword,
            "path": keyword, "user": keyword, "error_code": keyword, "tags": keyword,
            "status": {"type": "integer"},
            "bytes": {"type": "long"},
            "latency": {"type": "double"},
            "message": {"type": "text"},
        }})
    }

    /// The body of a `_bulk` that indexes these events.
    pub fn bulk(&self, numbers: Range<u64>) -> String {
        let mut body = String::with_capacity(numbers.size_hint().0 * USUAL_EVENT_BYTES);
        for number in numbers {
            if self.options.overwritten > 0.0 {
                body.extend([r#"{"index":{"_id":""#, itoa::Buffer::new().format(self.id(number)), "\"}}\n"]);
            } else {
                body.push_str("{\"index\":{}}\n");
            }
            self.write(number, &mut body);
            body.push('\n');
        }
        body
    }

    /// Appends one event's JSON. No word needs escaping.
    pub fn write(&self, number: u64, json: &mut String) {
        let (random, mut digits) = (&mut self.random(number, 0), itoa::Buffer::new());
        json.extend([r#"{"ts":"#, digits.format(self.time(number, random))]);
        for (opening, words) in &self.keywords {
            json.extend([opening, words.draw(random)]);
        }
        push_name(json, r#"","path":"/api/v1/items/"#, self.paths.draw(random));
        push_name(json, r#"","user":"u"#, self.users.draw(random));
        if random.random_bool(0.03) {
            json.extend([r#"","error_code":""#, self.error_codes.draw(random)]);
        }
        json.push_str(r#"","tags":["#);
        let (first_tag, tags) = (self.tags.rank(random), &self.tags.words);
        for place in 0..random.random_range(0..4) {
            json.extend([if place == 0 { "\"" } else { ",\"" }, &tags[(first_tag + 7 * place) % tags.len()], "\""]);
        }
        json.extend([r#"],"status":"#, self.statuses.draw(random)]);
        let (size, slowness) = two_normals(random);
        json.extend([r#","bytes":"#, digits.format((8.0 + 1.3 * size).exp() as u64)]);
        let micros = ((3.5 + slowness).exp() * 1e3) as u64;
        json.extend([r#","latency":"#, digits.format(micros / 1_000), "."]);
        json.push_str(&digits.format(1_000 + micros % 1_000)[1..]);
        json.extend([r#","message":""#, self.messages.draw(random), " id"]);
        json.extend([digits.format(random.random_range(0..1_000_u16)), "\"}"]);
    }

    /// Where the time window of a search ends.
    pub(crate) fn latest_millis(&self) -> i64 {
        if self.options.time == TimeOrder::Clock { now_millis() } else { self.end_millis }
    }

    fn time(&self, number: u64, random: &mut Random) -> i64 {
        let start = self.end_millis - SPAN_MILLIS;
        let arrival = match self.options.time {
            TimeOrder::Random => return random.random_range(start..self.end_millis),
            TimeOrder::Clock if number >= self.options.rows => return now_millis(),
            _ => number as f64 / self.nominal_rows as f64 * SPAN_MILLIS as f64,
        };
        let delay = -MEAN_DELAY_MILLIS * (1.0 - random.random::<f64>()).ln();
        start.saturating_add((arrival - delay).max(0.0) as i64)
    }

    /// The event's own number, or the id of the earlier event that it replaces.
    fn id(&self, mut number: u64) -> u64 {
        loop {
            let mut random = self.random(number, 1);
            if number == 0 || random.random::<f64>() >= self.options.overwritten {
                return number;
            }
            number = random.random_range(0..number);
        }
    }

    fn random(&self, number: u64, stream: u64) -> Random {
        // The multiplier sets the events of neighbouring seeds far apart.
        Random::seed_from_u64(self.options.seed.wrapping_mul(0xd134_2543_de82_ef95) ^ (number << 1 | stream))
    }
}

impl Words {
    fn new(words: impl IntoIterator<Item: ToString>, exponent: f64) -> Self {
        let words: Vec<String> = words.into_iter().map(|word| word.to_string()).collect();
        let cumulative_weights = (1..=words.len()).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-exponent);
            Some(*sum)
        });
        Self { cumulative_weights: cumulative_weights.collect(), words }
    }

    fn named(prefix: &str, count: u64, exponent: f64) -> Self {
        let name = |rank| {
            let mut name = String::new();
            push_name(&mut name, prefix, rank);
            name
        };
        Self::new((0..count).map(name), exponent)
    }

    fn draw(&self, random: &mut Random) -> &str {
        &self.words[self.rank(random)]
    }

    fn rank(&self, random: &mut Random) -> usize {
        let point = random.random::<f64>() * self.cumulative_weights[self.words.len() - 1];
        self.cumulative_weights.partition_point(|&weight| weight < point)
    }
}

impl LongTail {
    fn new(count: u64, exponent: f64) -> Self {
        let power = |edge: f64| edge.powf(1.0 - exponent);
        Self { powers: power(0.5)..power(count as f64 + 0.5), inverse_exponent: 1.0 / (1.0 - exponent) }
    }

    fn draw(&self, random: &mut Random) -> u64 {
        (random.random_range(self.powers.clone()).powf(self.inverse_exponent) - 0.5) as u64
    }
}

/// Scrambles the rank, so that the order of names says nothing about their frequency.
fn push_name(json: &mut String, prefix: &str, rank: u64) {
    let scrambled = (rank as u32).wrapping_mul(2_654_435_761);
    json.push_str(prefix);
    json.extend((0..8).rev().filter_map(|digit| char::from_digit(scrambled >> (4 * digit) & 15, 16)));
}

/// The Box-Muller transform.
fn two_normals(random: &mut Random) -> (f64, f64) {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    let (sine, cosine) = (TAU * random.random::<f64>()).sin_cos();
    (radius * sine, radius * cosine)
}

fn now_millis() -> i64 {
    Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const ROWS: u64 = 10_000;

    fn events(seed: u64, time: TimeOrder, overwritten: f64) -> Events {
        Events::new(EventOptions { seed, rows: ROWS, time, overwritten })
    }

    fn parsed(events: &Events, numbers: Range<u64>) -> Vec<Value> {
        events.bulk(numbers).lines().skip(1).step_by(2).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[test]
    fn events_depend_on_the_seed_and_not_on_batches() {
        let [one, same, other] = [1, 1, 2].map(|seed| events(seed, TimeOrder::Random, 0.1));
        assert_eq!(one.bulk(0..100), same.bulk(0..37) + &same.bulk(37..100));
        let others = parsed(&other, 0..100);
        assert!(parsed(&one, 0..100).iter().all(|event| !others.contains(event)));
    }

    #[test]
    fn events_fit_the_mapping_and_are_skewed() {
        let (all, mapping) = (parsed(&events(1, TimeOrder::Ordered, 0.0), 0..ROWS), Events::mapping());
        let fields: HashSet<_> = all.iter().flat_map(|event| event.as_object().unwrap().keys()).collect();
        assert_eq!(fields, mapping["properties"].as_object().unwrap().keys().collect());
        let count = |test: fn(&Value) -> bool| all.iter().filter(|event| test(event)).count();
        assert!((7_100..7_500).contains(&count(|event| event["level"] == "info")));
        assert!((4_800..5_200).contains(&count(|event| event["latency"].as_f64().unwrap() < 3.5_f64.exp())));
        let users: HashSet<_> = all.iter().map(|event| &event["user"]).collect();
        assert!((950..=1_000).contains(&users.len()));
    }

    #[test]
    fn times_follow_the_chosen_order() {
        let times = |order, numbers| -> Vec<i64> {
            parsed(&events(1, order, 0.0), numbers).iter().map(|event| event["ts"].as_i64().unwrap()).collect()
        };
        assert!(times(TimeOrder::Ordered, 0..ROWS).is_sorted());
        let descents = times(TimeOrder::Random, 0..ROWS).windows(2).filter(|pair| pair[0] > pair[1]).count();
        assert!((4_800..5_200).contains(&descents));
        let (before, around_the_end) = (now_millis(), times(TimeOrder::Clock, ROWS - 10..ROWS + 1));
        assert!(around_the_end[0] < before && (before..=now_millis()).contains(&around_the_end[10]));
    }

    #[test]
    fn the_chosen_share_replaces_events_that_exist() {
        let (events, mut ids) = (events(1, TimeOrder::Ordered, 0.1), HashSet::new());
        for number in 0..ROWS {
            assert_eq!(ids.insert(events.id(number)), events.id(number) == number);
        }
        assert!((8_900..9_100).contains(&ids.len()));
    }
}
