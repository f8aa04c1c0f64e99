//! The results of a run. Its JSON is these types.

mod compare;
mod page;
mod plot;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

pub use compare::{comparison_page, comparison_text};
use table::{Table, number};

use crate::{Error, Result, Workload};

pub const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub(crate) format: u32,
    pub(crate) name: String,
    /// Its product and version.
    pub(crate) server: String,
    pub(crate) started: String,
    /// Why the run ended early, if it did.
    pub(crate) cut_short: Option<String>,
    /// What the index held at the end.
    pub(crate) documents: Option<u64>,
    pub(crate) stored_bytes: Option<u64>,
    pub(crate) statsd: Option<Delivery>,
    pub(crate) phases: Vec<PhaseReport>,
    pub(crate) workload: Workload,
}

/// The StatsD lines of the whole run. UDP does not answer, so the server is asked how many it took.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Delivery {
    pub sent: u64,
    pub taken: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PhaseReport {
    pub name: String,
    pub seconds: f64,
    pub driver: Option<Usage>,
    pub server: Option<Usage>,
    pub loads: Vec<LoadReport>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub cores: f64,
    pub peak_resident_bytes: u64,
    pub last_resident_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LoadReport {
    pub name: String,
    pub unit: String,
    #[serde(flatten)]
    pub figures: Figures,
    /// Requests of a fixed rate that were still waiting for a client at the end.
    pub unsent: u64,
    pub reasons: BTreeMap<String, u64>,
    pub parts: Vec<(String, Figures)>,
    pub timeline: Vec<Moment>,
    /// Milliseconds by number of nines: 2 is the 99th percentile.
    pub curve: Vec<(f64, f64)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    pub requests: u64,
    /// Requests that failed in whole or in part.
    pub errors: u64,
    pub units: u64,
    pub failed_units: u64,
    /// Good units a second.
    pub throughput: f64,
    /// Of the requests without an error.
    pub latency_ms: Option<Latency>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub max: f64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub second: f64,
    pub throughput: f64,
    pub errors: u64,
    pub latency_ms: Option<Latency>,
}

/// A load, or one of its parts.
struct Line<'a> {
    phase: &'a str,
    name: String,
    unit: &'a str,
    figures: Figures,
}

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let json = std::fs::read(path).map_err(|source| Error::Read { path: path.into(), source })?;
        let report = serde_json::from_slice::<Self>(&json).ok().filter(|report| report.format == FORMAT);
        report.ok_or_else(|| Error::NotAReport(path.into()))
    }

    /// Whether the run came to its end, with every request sent and none failed.
    pub fn is_clean(&self) -> bool {
        self.cut_short.is_none()
            && self.lost_lines() == 0
            && self.loads().all(|(_, load)| load.figures.errors == 0 && load.unsent == 0)
    }

    pub fn text(&self) -> String {
        table::text(&self.title(), &self.warnings(), &[self.table(), self.usage_table()])
    }

    /// HTML that needs no other file.
    pub fn page(&self) -> Result<String> {
        page::render(&self.title(), &self.warnings(), &[self.table(), self.usage_table()], &[("", self)])
    }

    fn title(&self) -> Vec<String> {
        let mut facts = format!("Started {}", self.started);
        facts.extend(self.workload.uses_index().then(|| format!(" on the index {}", self.workload.index.name)));
        facts.extend(self.documents.map(|count| format!(", which ended with {} documents", number(count as f64))));
        facts.extend(self.stored_bytes.map(|bytes| format!(" in {}", ByteSize(bytes))));
        [format!("{} on {}", self.name, self.server), facts].into_iter().chain(self.statsd_facts()).collect()
    }

    fn statsd_facts(&self) -> Option<String> {
        let Delivery { sent, taken } = self.statsd?;
        let Some(taken) = taken else { return Some(format!("Sent {sent} StatsD lines")) };
        let mut facts = format!("The server took {taken} of {sent} StatsD lines");
        let cpu_seconds = self
            .phases
            .iter()
            .zip(&self.workload.phases)
            .map(|(phase, planned)| Some(phase.server?.cores * (phase.seconds + planned.warm_up_seconds)));
        let cpu_seconds =
            cpu_seconds.sum::<Option<f64>>().filter(|seconds| *seconds > 0.0 && !self.workload.uses_index());
        facts.extend(
            cpu_seconds.map(|seconds| format!(", {} for each second of its CPU", number(taken as f64 / seconds))),
        );
        Some(facts)
    }

    fn lost_lines(&self) -> u64 {
        self.statsd.and_then(|Delivery { sent, taken }| Some(sent.saturating_sub(taken?))).unwrap_or(0)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> =
            self.cut_short.iter().map(|why| format!("The run ended early: {why}")).collect();
        warnings.extend((self.lost_lines() > 0).then(|| format!("{} StatsD lines were lost", self.lost_lines())));
        for (phase, LoadReport { name, unit, figures, unsent, reasons, .. }) in self.loads() {
            if *unsent > 0 {
                warnings.push(format!("{phase}, {name}: fell behind its rate, and {unsent} requests were never sent"));
            }
            if figures.errors > 0 {
                warnings.push(format!("{phase}, {name}: {} {unit} failed", figures.failed_units));
            }
            warnings.extend(reasons.iter().map(|(reason, count)| format!("{phase}, {name}: {count} × {reason}")));
        }
        warnings
    }

    fn table(&self) -> Table {
        let row = |Line { phase, name, unit, figures }: Line| {
            let mut row = vec![phase.to_owned(), name, format!("{} {unit}/s", number(figures.throughput))];
            row.extend([figures.requests, figures.errors].map(|count| count.to_string()));
            let millis = figures.latency_ms.map(|ms| [ms.p50, ms.p99, ms.p99_9, ms.max].map(number));
            row.extend(millis.unwrap_or_default());
            row
        };
        Table {
            header: &["Phase", "Load", "Throughput", "Requests", "Errors", "p50 ms", "p99 ms", "p99.9 ms", "Max ms"],
            labels: 2,
            rows: self.lines().into_iter().map(row).collect(),
        }
    }

    fn usage_table(&self) -> Table {
        let percent = |usage: Usage| format!("{:.1}%", usage.cores * 100.0);
        let row = |phase: &PhaseReport| {
            let mut row =
                vec![phase.name.clone(), number(phase.seconds), phase.driver.map(percent).unwrap_or_default()];
            if let Some(server) = phase.server {
                row.push(percent(server));
                row.extend(
                    [server.peak_resident_bytes, server.last_resident_bytes].map(|bytes| ByteSize(bytes).to_string()),
                );
            }
            row
        };
        const HEADER: [&str; 6] = ["Phase", "Seconds", "Driver's CPU", "Server's CPU", "Peak memory", "Last memory"];
        let has_server = self.phases.iter().any(|phase| phase.server.is_some());
        let header = if has_server { &HEADER[..] } else { &HEADER[..3] };
        Table { header, labels: 1, rows: self.phases.iter().map(row).collect() }
    }

    fn loads(&self) -> impl Iterator<Item = (&str, &LoadReport)> {
        self.phases.iter().flat_map(|phase| phase.loads.iter().map(|load| (phase.name.as_str(), load)))
    }

    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        for (phase, LoadReport { name, unit, figures, parts, .. }) in self.loads() {
            lines.push(Line { phase, name: name.clone(), unit, figures: *figures });
            for (part, figures) in parts.iter().filter(|_| parts.len() > 1) {
                lines.push(Line { phase, name: format!("{name} / {part}"), unit, figures: *figures });
            }
        }
        lines
    }
}
