//! What the requests of one load came to, in memory that does not grow with their number.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::load::Failure;
use crate::report::{Figures, Latency, LoadReport, Moment};

/// Further reasons are counted together.
const MAX_REASONS: usize = 10;
/// The curve of percentiles has ten points for each nine, up to 99.999.
const CURVE_POINTS: u32 = 50;

pub struct Tally {
    whole: Counts,
    parts: Vec<Counts>,
    reasons: BTreeMap<String, u64>,
    timeline: Vec<Moment>,
    step: Duration,
    /// The step after the last of the timeline.
    current: Counts,
    pub last_answer: Duration,
}

pub struct Sample {
    /// When the answer came, since the warm-up ended; `None` if it came before that.
    pub at: Option<Duration>,
    pub latency: Duration,
    pub part: Option<usize>,
    pub units: u64,
    pub failure: Option<Failure>,
}

#[derive(Clone)]
struct Counts {
    requests: u64,
    errors: u64,
    units: u64,
    failed_units: u64,
    micros: Histogram<u64>,
}

impl Tally {
    pub fn new(parts: usize, step: Duration) -> Self {
        let micros = Histogram::new(3).expect("three significant digits are supported");
        let empty = Counts { requests: 0, errors: 0, units: 0, failed_units: 0, micros };
        Self {
            whole: empty.clone(),
            parts: vec![empty.clone(); parts],
            reasons: BTreeMap::new(),
            timeline: Vec::new(),
            step,
            current: empty,
            last_answer: Duration::ZERO,
        }
    }

    /// Of the warm-up, only errors count.
    pub fn record(&mut self, sample: Sample) {
        if let Some(at) = sample.at {
            self.advance(at);
            self.current.add(&sample);
            self.last_answer = self.last_answer.max(at);
        }
        self.whole.add(&sample);
        if let Some(part) = sample.part {
            self.parts[part].add(&sample);
        }
        if let Some(Failure { reason, .. }) = sample.failure {
            let has_room = self.reasons.len() < MAX_REASONS || self.reasons.contains_key(&reason);
            *self.reasons.entry(if has_room { reason } else { "other reasons".to_owned() }).or_default() += 1;
        }
    }

    /// Good units and errors so far.
    pub fn progress(&self) -> (u64, u64) {
        (self.whole.units, self.whole.errors)
    }

    pub fn report(&mut self, name: &str, unit: &str, parts: Vec<String>, elapsed: Duration, unsent: u64) -> LoadReport {
        self.advance(elapsed);
        let rest = elapsed.saturating_sub(self.step * self.timeline.len() as u32);
        // A sliver of a step would show a rate that means nothing.
        if rest > self.step / 2 || self.timeline.is_empty() {
            self.close_step(rest);
        }
        let nines = (0..=CURVE_POINTS).map(|point| f64::from(point) / 10.0);
        let known_nines = nines.take_while(|nines| 10_f64.powf(*nines) <= self.whole.micros.len() as f64);
        LoadReport {
            name: name.to_owned(),
            unit: unit.to_owned(),
            unsent,
            figures: self.whole.figures(elapsed),
            parts: parts.into_iter().zip(&self.parts).map(|(name, counts)| (name, counts.figures(elapsed))).collect(),
            reasons: self.reasons.clone(),
            timeline: self.timeline.clone(),
            curve: known_nines.map(|nines| (nines, self.whole.millis(1.0 - 10_f64.powf(-nines)))).collect(),
        }
    }

    fn advance(&mut self, to: Duration) {
        while self.step * (self.timeline.len() as u32 + 1) <= to {
            self.close_step(self.step);
        }
    }

    fn close_step(&mut self, length: Duration) {
        let second = (self.step * self.timeline.len() as u32 + length).as_secs_f64();
        let Figures { throughput, errors, latency_ms, .. } = self.current.figures(length);
        self.timeline.push(Moment { second, throughput, errors, latency_ms });
        (self.current.requests, self.current.errors, self.current.units, self.current.failed_units) = (0, 0, 0, 0);
        self.current.micros.reset();
    }
}

impl Counts {
    fn add(&mut self, sample: &Sample) {
        let failed = sample.failure.as_ref().map(|failure| failure.units.unwrap_or(sample.units));
        self.errors += u64::from(failed.is_some());
        self.failed_units += failed.unwrap_or(0);
        if sample.at.is_none() {
            return;
        }
        self.requests += 1;
        self.units += sample.units.saturating_sub(failed.unwrap_or(0));
        if failed.is_none() {
            // The histogram grows to hold any value, so this cannot fail.
            let _ = self.micros.record(sample.latency.as_micros() as u64);
        }
    }

    fn figures(&self, elapsed: Duration) -> Figures {
        let latency_ms = (!self.micros.is_empty()).then(|| {
            let [p50, p99, p99_9, max] = [0.5, 0.99, 0.999, 1.0].map(|quantile| self.millis(quantile));
            Latency { p50, p99, p99_9, max }
        });
        let throughput = if elapsed.is_zero() { 0.0 } else { self.units as f64 / elapsed.as_secs_f64() };
        let Self { requests, errors, units, failed_units, .. } = *self;
        Figures { requests, errors, units, failed_units, throughput, latency_ms }
    }

    fn millis(&self, quantile: f64) -> f64 {
        self.micros.value_at_quantile(quantile) as f64 / 1e3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_leave_out_the_warm_up_but_not_its_errors() {
        let mut tally = Tally::new(0, Duration::from_secs(1));
        let sample = |at: Option<u64>, micros, failure| {
            let (at, latency) = (at.map(Duration::from_millis), Duration::from_micros(micros));
            Sample { at, latency, part: None, units: 10, failure }
        };
        tally.record(sample(None, 9_999, None));
        tally.record(sample(None, 9_999, Some("refused".to_owned().into())));
        (1..=1_000).for_each(|number| tally.record(sample(Some(number - 1), number, None)));
        tally.record(sample(Some(3_500), 9_999, Some(Failure { reason: "refused".into(), units: Some(3) })));

        let report = tally.report("load", "documents", Vec::new(), Duration::from_secs(4), 0);
        let Figures { requests, errors, units, failed_units, throughput, latency_ms } = report.figures;
        assert_eq!((requests, errors, units, failed_units, throughput), (1_001, 2, 10_007, 13, 2_501.75));
        assert_eq!(latency_ms, Some(Latency { p50: 0.5, p99: 0.99, p99_9: 0.999, max: 1.0 }));
        let rates: Vec<f64> = report.timeline.iter().map(|moment| moment.throughput).collect();
        assert_eq!((rates, report.reasons["refused"]), (vec![10_000.0, 0.0, 0.0, 7.0], 2));
    }
}
