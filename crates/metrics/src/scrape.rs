//! Figures that are read when Prometheus asks, rather than kept up to date.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// Of one metric. Labels may be names that users choose, and Prometheus pays for every series.
const MAX_SERIES: usize = 1000;

/// Values that are given for the same name and labels add up.
#[derive(Debug, Default)]
pub struct Scrape {
    metrics: BTreeMap<&'static str, Series>,
    dropped: u64,
}

type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Debug)]
struct Series {
    kind: MetricType,
    help: &'static str,
    values: BTreeMap<Vec<(&'static str, String)>, f64>,
}

impl Scrape {
    pub fn gauge(&mut self, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        self.add(MetricType::Gauge, name, help, labels, value);
    }

    pub fn counter(&mut self, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        self.add(MetricType::Counter, name, help, labels, value);
    }

    pub(crate) fn finish(mut self) -> Self {
        self.gauge("dropped_series", "Series left out because their metric has too many", &[], self.dropped as f64);
        self
    }

    fn add(&mut self, kind: MetricType, name: &'static str, help: &'static str, labels: Labels, value: f64) {
        let Series { values, .. } = self.metrics.entry(name).or_insert(Series { kind, help, values: BTreeMap::new() });
        let labels = labels.iter().map(|&(key, value)| (key, value.to_owned())).collect();
        if values.len() < MAX_SERIES || values.contains_key(&labels) {
            *values.entry(labels).or_default() += value;
        } else {
            self.dropped += 1;
        }
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Series { kind, help, values }) in &self.metrics {
            let mut metric = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in values {
                let mut series = metric.encode_family(labels)?;
                match kind {
                    MetricType::Counter => series.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                    _ => series.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}
