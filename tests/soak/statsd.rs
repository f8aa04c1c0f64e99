//! StatsD lines over short-lived connections, from containers that come and go.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use super::{Activity, Site};
use crate::support::wait_for;

const LINES_PER_TYPE: u64 = 100;
const STEPS_PER_CONTAINER: u64 = 40;

#[derive(Default)]
pub struct Statsd {
    orders: u64,
    latencies: u64,
}

impl Activity for Statsd {
    fn period(&self) -> Duration {
        Duration::from_millis(250)
    }

    fn step(&mut self, site: &Site, number: u64) {
        let tags = format!("#host:shop,container:c{}", number / STEPS_PER_CONTAINER);
        let of_each_type =
            |n| format!("orders:{n}|c|{tags}\nlatency:{n}|d|{tags}\nqueue:{n}|g|{tags}\nusers:{n}|s|{tags}\n");
        let lines: String = (1..=LINES_PER_TYPE).map(of_each_type).collect();
        let address = site.statsd[number as usize % site.statsd.len()];
        TcpStream::connect(address).unwrap().write_all(lines.as_bytes()).unwrap();
        self.orders += (1..=LINES_PER_TYPE).sum::<u64>();
        self.latencies += LINES_PER_TYPE;
    }

    fn check(&mut self, site: &Site) -> String {
        let search = json!({"size": 0, "query": {"terms": {"metric": ["latency", "orders"]}}, "aggs": {"metric": {
            "terms": {"field": "metric", "order": {"_key": "asc"}}, "aggs": {"count": {"sum": {"field": "count"}}},
        }}});
        wait_for("every line to be stored", || {
            let metrics = &site.reader(0).post("/series-statsd-*/_search", &search)["aggregations"]["metric"];
            let sums = [0, 1].map(|place| metrics["buckets"][place]["count"]["value"].as_f64());
            (sums == [self.latencies, self.orders].map(|sent| Some(sent as f64))).then_some(()).ok_or(metrics.clone())
        });
        format!("StatsD counted {} orders and {} latencies", self.orders, self.latencies)
    }
}
