//! Replays of seeded events on several shards, against a naive calculation.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{T, at, create_events, in_order, replay, rule};
use crate::support::{Client, Cluster, Server, assert_matches};

const SET_LIMIT: usize = 40;
const FUNCTIONS: [&str; 13] =
    ["count", "sum", "avg", "min", "max", "dc", "values", "first", "last", "median", "p95", "p99", "variance"];

struct Event {
    time: i64,
    host: Option<String>,
    zone: bool,
    value: Option<i64>,
}

#[test]
fn replays_equal_a_naive_calculation() {
    check(&Server::start(), 1);
}

#[test]
fn replays_equal_it_across_nodes() {
    let Some(cluster) = Cluster::start(2) else { return };
    check(cluster.client(), 2);
}

fn check(client: &Client, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    let event = |_| Event {
        time: T + random.random_range(0..120_000),
        host: random.random_bool(0.9).then(|| format!("h{}", random.random_range(0..4) * random.random_range(0..3))),
        zone: random.random_bool(0.9),
        value: random.random_bool(0.8).then(|| random.random_range(-20..80)),
    };
    let events: Vec<Event> = (0..4000).map(event).collect();
    create_events(client, 3);
    client.put("/_cluster/settings", &json!({"persistent": {"correlation.max_aggregation_set_per_group": SET_LIMIT}}));
    for batch in events.chunks(1000) {
        let document =
            |Event { time, host, zone, value }: &Event| json!({"ts": time, "host": host, "zone": zone, "bytes": value});
        client.bulk("events", batch.iter().map(document));
    }
    let mut metrics = json!({});
    for function in FUNCTIONS {
        metrics[function] = json!({"function": function, "field": "bytes"});
        metrics[format!("high_{function}")] = json!({"function": function, "field": "bytes", "filter": "bytes:>70"});
    }
    let filter = json!({"bool": {"must_not": {"term": {"bytes": 7}}}});
    let options = json!({"group_by": ["host", "zone"], "every": "30s", "filter": filter, "metrics": metrics, "condition": "count > 2"});
    client.put("/_rules/r", &rule(options));

    let mut expected = Vec::new();
    for end in (30..=180).step_by(30).map(at) {
        let mut groups = BTreeMap::<_, Vec<i64>>::new();
        for event in events.iter().filter(|event| (end - 60_000..end).contains(&event.time) && event.value != Some(7)) {
            event.host.iter().for_each(|host| groups.entry((host, event.zone)).or_default().extend(event.value));
        }
        for ((host, zone), values) in groups.into_iter().filter(|(_, values)| values.len() > 2) {
            let (mut metrics, high) = (json!({}), Vec::from_iter(values.iter().copied().filter(|value| *value > 70)));
            for function in FUNCTIONS {
                metrics[function] = calculate(function, &values);
                metrics[format!("high_{function}")] = calculate(function, &high);
            }
            let truncated =
                if distinct(&values).len() > SET_LIMIT { json!(["dc", "values"]) } else { json!("$absent") };
            expected.push(json!({"window_end": end, "group": {"host": host, "zone": zone}, "metrics": metrics, "truncated": truncated}));
        }
    }
    assert_matches(&replay(client, "r", T, at(180)).into(), &in_order(expected).into());
}

/// `values` are in the order of their arrival.
fn calculate(function: &str, values: &[i64]) -> Value {
    let (count, sum, mut sorted) = (values.len() as f64, values.iter().sum::<i64>(), values.to_vec());
    sorted.sort_unstable();
    let rank = |percent: usize| {
        json!(sorted.iter().zip(1..).find(|(_, rank)| rank * 100 >= percent * values.len()).unwrap().0)
    };
    let kept: Vec<i64> = distinct(values).into_iter().take(SET_LIMIT).collect();
    match function {
        "count" => json!(values.len()),
        "dc" => json!(kept.len()),
        "values" => json!(kept),
        _ if values.is_empty() => Value::Null,
        "sum" => json!(sum),
        "avg" => json!(sum as f64 / count),
        "min" => json!(sorted.first()),
        "max" => json!(sorted.last()),
        "first" => json!(values.first()),
        "last" => json!(values.last()),
        "median" => rank(50),
        "p95" => rank(95),
        "p99" => rank(99),
        _ => json!(values.iter().map(|&value| (value as f64 - sum as f64 / count).powi(2)).sum::<f64>() / count),
    }
}

fn distinct(values: &[i64]) -> Vec<i64> {
    let firsts = values.iter().enumerate().filter(|(place, value)| !values[..*place].contains(value));
    firsts.map(|(_, value)| *value).collect()
}
