//! `rate`: the documents, values or sum of a `date_histogram`'s bucket, for each unit of time.

use std::sync::Arc;

use serde_json::Value;
use shardfold_model::date::{CalendarUnit, Interval, Length, Rounding};
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use super::cells::Stat;
use super::stats::value_body;
use super::summarise::{self, Parts, summary_of};
use crate::engine::{Block, BucketCollector, Collector, Emit, Ids, Keyer, Scope};
use crate::output::{Body, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::sketch::Number;
use crate::source::{ValueFormat, ValueSource, ValueType};
use crate::state::State;

struct Rate {
    /// `None` counts documents.
    amount: Option<(ValueSource, Stat)>,
    period: Period,
}

/// How many units a bucket of the histogram lasts.
enum Period {
    Constant {
        length: f64,
        unit: f64,
    },
    /// A number of months, in a unit of so many milliseconds.
    ByCalendar {
        rounding: Rounding,
        unit: f64,
    },
}

struct EveryDocument;

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let mode = options.choice("mode", &[("sum", Stat::Sum), ("value_count", Stat::Count)])?;
    let has_source = ["field", "script"].iter().any(|key| definition.body.get(key).is_some());
    let source = has_source.then(|| ValueSource::parse(&mut options, parser, ValueType::NUMBERS)).transpose()?;
    if source.is_none() && mode.is_some() {
        return Err(Error::illegal_argument("the [mode] of a [rate] needs a [field] or a [script]"));
    }
    let histogram = parser.date_histogram.as_deref();
    let histogram = histogram.ok_or_else(|| Error::illegal_argument("[rate] must be inside a [date_histogram]"))?;
    let period = Period::new(options.optional("unit")?, histogram)?;
    options.finish()?;
    Ok(Box::new(Rate { amount: source.map(|source| (source, mode.unwrap_or(Stat::Sum))), period }))
}

impl Period {
    fn new(unit_name: Option<&str>, histogram: &Value) -> Result<Self> {
        let Some(name) = unit_name else { return Ok(Self::Constant { length: 1.0, unit: 1.0 }) };
        let unit = CalendarUnit::from_name(name).ok_or_else(|| {
            Error::illegal_argument(format!(
                "[{name}] is not a [unit]; use one of [second, minute, hour, day, week, month, quarter, year]"
            ))
        })?;
        let rounding = Rounding::parse(&mut Object::new("date_histogram", histogram)?)?;
        match (rounding.interval.length(), Interval::Calendar(unit).length()) {
            (Length::Millis(length), Length::Millis(unit)) | (Length::Months(length), Length::Months(unit)) => {
                Ok(Self::Constant { length, unit })
            }
            // An order sees a bucket's amount but not its length.
            (Length::Months(_), Length::Millis(_)) if is_ordered_by_metric(histogram) => Err(Error::illegal_argument(
                format!("months with a [rate] per [{name}] cannot have an [order] by a metric; use a [bucket_sort]"),
            )),
            (Length::Months(_), Length::Millis(unit)) => Ok(Self::ByCalendar { rounding, unit }),
            (Length::Millis(_), Length::Months(_)) => Err(Error::illegal_argument(format!(
                "a [rate] per [{name}] needs a [calendar_interval] of [month], [quarter] or [year]"
            ))),
        }
    }

    fn rate(&self, amount: f64, start: i64) -> f64 {
        match self {
            Self::Constant { length, unit } => amount * unit / length,
            Self::ByCalendar { rounding, unit } => amount / (rounding.next_key(start).abs_diff(start) as f64 / unit),
        }
    }
}

fn is_ordered_by_metric(histogram: &Value) -> bool {
    let order = &histogram["order"];
    let criteria = order.as_array().map_or(std::slice::from_ref(order), Vec::as_slice);
    let mut paths = criteria.iter().filter_map(Value::as_object).flat_map(|criterion| criterion.keys());
    paths.any(|path| !matches!(path.as_str(), "_key" | "_time" | "_count"))
}

impl Aggregation for Rate {
    fn type_name(&self) -> &'static str {
        "rate"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        match &self.amount {
            Some((source, stat)) => summarise::collector(source, Parts::Just(*stat), scope),
            None => Ok(BucketCollector::new(node, scope, EveryDocument)?),
        }
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let rate = self.period.rate(self.value(state, None), renderer.period_start);
        let format = self.amount.as_ref().map_or(&ValueFormat::Raw, |(source, _)| &source.format);
        Ok(value_body(Some(Number::Float(rate)), format))
    }
}

/// Buckets of one length rank by their rates as they do by their amounts.
impl NumericMetric for Rate {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        matches!(property, None | Some("value")).then_some(Bound::Sum)
    }

    fn is_small(&self) -> bool {
        true
    }

    fn value(&self, state: &State, _: Option<&str>) -> f64 {
        match &self.amount {
            Some((_, stat)) => stat.of(&summary_of(state)).map_or(0.0, Number::as_float),
            None => state.buckets().first().map_or(0.0, |bucket| bucket.doc_count as f64),
        }
    }
}

impl Keyer for EveryDocument {
    fn width(&self) -> Option<u32> {
        Some(1)
    }

    fn assign(&mut self, block: Block, emit: &mut Emit) -> Result<()> {
        emit(block, Ids::One(0))
    }
}
