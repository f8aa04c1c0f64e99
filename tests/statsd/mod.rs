//! StatsD from sockets to searches. The windows' arithmetic is tested on a controlled clock in its crate.

mod datadog;
mod sockets;
mod storage;

use std::net::UdpSocket;
use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Server, wait_for};

/// Every line is flushed within about a second.
const QUICK: &str = "window_duration_seconds = 1\nprimary_flush_interval = '100ms'\n\
    passthrough_idle_flush_timeout = '50ms'\ncounter_expiry_seconds = 0\n";
/// One window that stays open, so that nothing is flushed before a stop.
const ENDLESS: &str = "window_duration_seconds = 4000000000\n";

/// A node that takes StatsD over UDP.
struct Node {
    server: Server,
    config: NamedTempFile,
}

impl Node {
    fn start(settings: &str) -> Self {
        let config = NamedTempFile::new().unwrap();
        std::fs::write(&config, format!("[statsd]\n{settings}")).unwrap();
        Self {
            server: Server::start_with(&["--statsd", "127.0.0.1:0", "--config", config.path().to_str().unwrap()]),
            config,
        }
    }

    /// Sends one packet, and waits until it is read.
    fn send(&self, lines: &str) {
        let before = self.metric("lines_total");
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(lines.as_bytes(), self.statsd_address("udp")).unwrap();
        self.await_metric("lines_total", before + lines.lines().count() as f64);
    }

    fn metric(&self, name: &str) -> f64 {
        let (metrics, name) = (self.get("/metrics"), format!("shardfold_statsd_{name} "));
        let value = metrics.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&name));
        value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
    }

    fn await_metric(&self, name: &str, least: f64) {
        wait_for(name, || Some(self.metric(name)).filter(|value| *value >= least).ok_or_else(|| self.log()));
    }

    /// The documents of some indices, once there are `count`.
    fn documents(&self, indices: &str, sort: &[&str], count: usize) -> Value {
        wait_for(&format!("{count} documents"), || {
            self.post("/_refresh", &json!({}));
            let answer = self.post(&format!("/{indices}/_search"), &json!({"size": 100, "sort": sort}));
            let hits = answer["hits"]["hits"].as_array().unwrap();
            (hits.len() == count).then(|| hits.iter().map(|hit| hit["_source"].clone()).collect()).ok_or(answer.clone())
        })
    }

    fn aggregate(&self, metric: &str, aggs: &Value) -> Value {
        let search = json!({"size": 0, "query": {"term": {"metric": metric}}, "aggs": aggs});
        self.post("/series*/_search", &search)["aggregations"].clone()
    }
}

impl Deref for Node {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Server {
        &mut self.server
    }
}
