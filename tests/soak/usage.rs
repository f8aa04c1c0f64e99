//! What the nodes, etcd and the backups take of the machine as time passes.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use super::level::Trend;
use super::site::metric;
use super::{Activity, Site};
use crate::support::{Client, Node, announce, bytes_under};

const MIB: f64 = (1 << 20) as f64;
const SAMPLES_PER_LINE: u64 = 12;

/// A name, the rise that still counts as noise, and how to read it.
type Gauge<T> = (&'static str, f64, fn(&T) -> f64);

const OF_NODE: [Gauge<Node>; 5] = [
    ("memory MiB", 8.0, |node| status(node, "RssAnon:") / 1024.0),
    ("handles", 8.0, |node| fs::read_dir(process_file(node, "fd")).unwrap().count() as f64),
    ("threads", 8.0, |node| status(node, "Threads:")),
    ("mappings", 32.0, |node| fs::read_to_string(process_file(node, "maps")).unwrap().lines().count() as f64),
    ("disk MiB", 4.0, |node| bytes_under(&node.data) as f64 / MIB),
];
const OF_SITE: [Gauge<Site>; 2] = [
    ("etcd MiB", 0.25, |site| {
        metric(&Client::new(&site.cluster.etcd.url), "etcd_mvcc_db_total_size_in_use_in_bytes") / MIB
    }),
    ("backups MiB", 4.0, |site| bytes_under(&site.backups) as f64 / MIB),
];

pub struct Usage {
    must_be_level: bool,
    started: Instant,
    /// The noise and the samples of each gauge.
    series: BTreeMap<String, (f64, Vec<f64>)>,
}

impl Usage {
    pub fn new(must_be_level: bool) -> Self {
        Self { must_be_level, started: Instant::now(), series: BTreeMap::new() }
    }

    fn sample(&mut self, name: String, noise: f64, value: f64) -> String {
        self.series.entry(name).or_insert((noise, Vec::new())).1.push(value);
        format!("{value:.0}")
    }
}

impl Activity for Usage {
    fn period(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn step(&mut self, site: &Site, number: u64) {
        let mut line = format!("soak: after {} s", self.started.elapsed().as_secs());
        for (name, noise, read) in OF_NODE {
            let of_node = |node: &Node| self.sample(format!("{name} of {}", node.name), noise, read(node));
            line += &format!(", {name} {}", site.cluster.nodes.iter().map(of_node).collect::<Vec<_>>().join("/"));
        }
        for (name, noise, read) in OF_SITE {
            line += &format!(", {name} {}", self.sample(name.to_owned(), noise, read(site)));
        }
        if number.is_multiple_of(SAMPLES_PER_LINE) {
            announce(&line);
        }
    }

    fn check(&mut self, site: &Site) -> String {
        let cpu = site.cluster.nodes.iter().map(|node| metric(&node.client, "shardfold_process_cpu_seconds_total"));
        let mut report = format!("the nodes used {:.2} cores", cpu.sum::<f64>() / self.started.elapsed().as_secs_f64());
        if self.must_be_level {
            let mut growing = Vec::new();
            for (name, (noise, samples)) in &self.series {
                let trend = Trend::of(samples);
                report +=
                    &format!("\n  {name}: {:.1} in the second third, {:.1} in the last", trend.before, trend.after);
                growing.extend((!trend.is_level(*noise)).then_some(name));
            }
            assert!(growing.is_empty(), "these grow: {growing:?}; {report}");
        }
        report
    }
}

fn process_file(node: &Node, name: &str) -> String {
    format!("/proc/{}/{name}", node.process().id())
}

fn status(node: &Node, label: &str) -> f64 {
    let status = fs::read_to_string(process_file(node, "status")).unwrap();
    status.split_whitespace().skip_while(|word| *word != label).nth(1).unwrap().parse().unwrap()
}
