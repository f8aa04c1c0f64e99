//! What the lines of one context and window add up to, and the samples that come of it.

use std::sync::Arc;

use compact_str::format_compact;
use hashbrown::HashSet;
use shardfold_agg_core::sketch::WeightedBuilder;
use shardfold_series::{Distribution, Sample, Series, Window};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use crate::budget::Budget;
use crate::line::{Kind, Line};
use crate::loss::Loss;
use crate::settings::{Settings, Statistic};

/// Keeps a cumulative weight that is a rounding error short from moving a quantile to the next value.
const WEIGHT_SLACK: f64 = 0.01;

type Samples = SmallVec<[Sample; 1]>;

#[derive(Debug)]
pub enum Values {
    Counter(f64),
    Gauge(f64),
    Many(Box<Many>),
}

/// The values that grow with their lines.
#[derive(Debug)]
pub enum Many {
    /// The hashes of the members.
    Set(HashSet<u128>),
    /// Values and their weights.
    Histogram(Vec<(f64, f64)>),
    Distribution(Sketched),
}

#[derive(Debug, Default)]
pub struct Sketched {
    builder: WeightedBuilder,
    count: f64,
    sum: f64,
}

impl Values {
    /// The values of one line.
    pub fn of(line: &Line) -> Self {
        let many = |many| Self::Many(Box::new(many));
        let mut values = match line.kind {
            Kind::Counter => Self::Counter(0.0),
            Kind::Gauge => Self::Gauge(0.0),
            Kind::Set => many(Many::Set(HashSet::new())),
            Kind::Histogram => many(Many::Histogram(Vec::new())),
            Kind::Distribution => many(Many::Distribution(Sketched::default())),
        };
        values.add(line);
        values
    }

    /// The same, charged to `budget`.
    pub fn within(line: &Line, budget: &mut Budget) -> Result<Self, Loss> {
        let values = Self::of(line);
        if let Self::Many(many) = &values {
            budget.check_spare(many.bytes())?;
            budget.used += many.bytes();
        }
        Ok(values)
    }

    /// Adds all of the line or nothing.
    #[inline]
    pub fn add_within(&mut self, line: &Line, budget: &mut Budget) -> Result<(), Loss> {
        let before = self.heap_bytes();
        if let Self::Many(many) = self
            && !many.has_room(line)
        {
            // A vector doubles, and holds its old room while it moves.
            budget.check_spare(2 * (before + line.numbers.len() * size_of::<(f64, f64)>()))?;
        }
        self.add(line);
        budget.used = budget.used + self.heap_bytes() - before;
        Ok(())
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        if let Self::Many(many) = self { many.bytes() } else { 0 }
    }

    /// The samples of the window that starts at `seconds`.
    pub fn into_samples(self, series: Series, seconds: i64, settings: &Settings) -> Samples {
        let mut emitter =
            Emitter { samples: Samples::new(), millis: seconds * 1_000, window: settings.window() as f64 };
        let series = Arc::new(series);
        match self {
            Self::Counter(total) => emitter.rate(series, Kind::Counter, total),
            Self::Gauge(value) => emitter.plain(series, Kind::Gauge, value),
            Self::Many(many) => match *many {
                Many::Set(members) => emitter.plain(series, Kind::Set, members.len() as f64),
                Many::Histogram(weighted) => emitter.histogram(&series, weighted, settings),
                Many::Distribution(sketched) => emitter.distribution(series, sketched),
            },
        }
        emitter.samples
    }

    #[inline]
    fn add(&mut self, line: &Line) {
        let numbers = line.numbers.iter().copied();
        match self {
            Self::Counter(total) => numbers.for_each(|number| *total += number * line.weight),
            Self::Gauge(value) => numbers.for_each(|number| *value = number),
            Self::Many(many) => match &mut **many {
                Many::Set(members) => _ = members.insert(xxh3_128(line.values.as_bytes())),
                Many::Histogram(weighted) => weighted.extend(numbers.map(|number| (number, line.weight))),
                Many::Distribution(sketched) => numbers.for_each(|number| sketched.add(number, line.weight)),
            },
        }
    }
}

impl Many {
    /// Whether the line is sure to need no more memory.
    #[inline]
    fn has_room(&self, line: &Line) -> bool {
        match self {
            Self::Set(members) => members.len() < members.capacity(),
            Self::Histogram(weighted) => weighted.len() + line.numbers.len() <= weighted.capacity(),
            Self::Distribution(_) => false,
        }
    }

    #[inline]
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Set(members) => members.allocation_size(),
                Self::Histogram(weighted) => weighted.capacity() * size_of::<(f64, f64)>(),
                Self::Distribution(sketched) => sketched.builder.heap_bytes(),
            }
    }
}

impl Sketched {
    #[inline]
    fn add(&mut self, value: f64, weight: f64) {
        let weight = weight as u64;
        self.builder.add(value, weight);
        self.count += weight as f64;
        self.sum += value * weight as f64;
    }
}

struct Emitter {
    samples: Samples,
    millis: i64,
    /// In seconds.
    window: f64,
}

impl Emitter {
    fn plain(&mut self, series: Arc<Series>, kind: Kind, value: f64) {
        self.push(series, value, Window { kind: kind.name(), count: None, distribution: None });
    }

    fn rate(&mut self, series: Arc<Series>, kind: Kind, total: f64) {
        self.push(series, total / self.window, Window { kind: kind.name(), count: Some(total), distribution: None });
    }

    fn distribution(&mut self, series: Arc<Series>, Sketched { builder, count, sum }: Sketched) {
        let distribution = builder.sketch().map(|sketch| Box::new(Distribution { sum, sketch: sketch.to_stored() }));
        self.push(series, sum / count, Window { kind: Kind::Distribution.name(), count: Some(count), distribution });
    }

    fn histogram(&mut self, series: &Series, mut weighted: Vec<(f64, f64)>, settings: &Settings) {
        weighted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let (Some(&(min, _)), Some(&(max, _))) = (weighted.first(), weighted.last()) else { return };
        let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
        let sum: f64 = weighted.iter().map(|(value, weight)| value * weight).sum();
        let quantile = |percent: u8| {
            let (wanted, mut seen) = (f64::from(percent) / 100.0 * total - WEIGHT_SLACK, 0.0);
            let is_reached = |(_, weight): &&(f64, f64)| {
                seen += weight;
                seen > wanted
            };
            weighted.iter().find(is_reached).map_or(max, |(value, _)| *value)
        };
        let named = |metric| Arc::new(Series { metric, entity: series.entity.clone(), tags: series.tags.clone() });
        for statistic in &settings.hist_config.statistics {
            let series = named(format_compact!("{}.{statistic}", series.metric));
            let value = match *statistic {
                Statistic::Count => {
                    self.rate(series, Kind::Histogram, total.round());
                    continue;
                }
                Statistic::Max => max,
                Statistic::Min => min,
                Statistic::Median => quantile(50),
                Statistic::Avg => sum / total,
                Statistic::Sum => sum,
                Statistic::Percentile(percent) => quantile(percent),
            };
            self.plain(series, Kind::Histogram, value);
        }
        if let Some(prefix) = &settings.hist_config.copy_prefix {
            let mut sketched = Sketched::default();
            weighted.iter().for_each(|&(value, weight)| sketched.add(value, weight));
            self.distribution(named(format_compact!("{prefix}{}", series.metric)), sketched);
        }
    }

    fn push(&mut self, series: Arc<Series>, value: f64, window: Window) {
        self.samples.push(Sample { window: Some(window), ..Sample::new(series, self.millis, value) });
    }
}
