//! `top_metrics`: some fields of each bucket's best documents, read from columns.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::Object;
use shardfold_model::{Error, Result};

use crate::data::Docs;
use crate::engine::{Block, Collector, Ids, Metric, Scope};
use crate::hits::{DocAddress, HitsCollector, HitsRequest, Sort, TopHits};
use crate::key::Key;
use crate::output::{Body, Json, Members, Renderer};
use crate::rank::Bound;
use crate::request::{Aggregation, Definition, Node, NumericMetric, Parser, Shape};
use crate::source::{Coder, ValueSource, ValueType};
use crate::state::State;

const MAX_SIZE: usize = 100;
const MAX_METRICS: usize = 100;

struct TopMetrics {
    best: HitsRequest,
    /// Each field's name and values.
    metrics: Vec<(String, ValueSource)>,
}

struct TopCollector {
    best: HitsCollector,
    metrics: Vec<Coder>,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let sorts = Sort::parse_all(&options.required::<Vec<&Value>>("sort")?, parser)?;
    let (listed, size) = (options.required::<Vec<&Value>>("metrics")?, options.or("size", 1)?);
    options.finish()?;
    if sorts.is_empty() || !(1..=MAX_METRICS).contains(&listed.len()) || !(1..=MAX_SIZE).contains(&size) {
        return Err(Error::illegal_argument(format!(
            "[top_metrics] needs a [sort], from 1 to {MAX_METRICS} [metrics], and a [size] from 1 to {MAX_SIZE}"
        )));
    }
    let metrics = listed.into_iter().map(|json| {
        let mut metric = Object::new("metrics", json)?;
        let named = (metric.required("field")?, ValueSource::parse(&mut metric, parser, ValueType::TERMS)?);
        metric.finish().map(|()| named)
    });
    Ok(Box::new(TopMetrics { metrics: metrics.try_collect()?, best: HitsRequest::unfetched(sorts, size) }))
}

impl TopMetrics {
    /// The place of the metric that buckets are ordered by.
    fn place(&self, property: Option<&str>) -> Option<usize> {
        let only = (self.metrics.len() == 1).then_some(0);
        let place = property.map_or(only, |name| self.metrics.iter().position(|(field, _)| field == name))?;
        (self.best.size == 1 && ValueType::NUMBERS.contains(&self.metrics[place].1.value_type)).then_some(place)
    }
}

impl Aggregation for TopMetrics {
    fn type_name(&self) -> &'static str {
        "top_metrics"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Numeric(self)
    }

    fn collector(&self, _: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let metrics = self.metrics.iter().map(|(_, source)| Coder::new(source, scope)).try_collect()?;
        Ok(TopCollector { best: HitsCollector::new(&self.best, scope)?, metrics }.into_collector(scope))
    }

    fn conform_hits(&self, hits: &mut TopHits) {
        self.best.conform(hits);
        hits.map_carried(|place, key| self.metrics.get(place).map_or(Key::Last, |(_, source)| source.conform(key)));
    }

    fn render(&self, _: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        renderer.memory.add(2 * state.heap_bytes())?;
        let top = self.best.carried(state).map(|(sorted_by, values)| {
            let sort = sorted_by.map(|(source, key)| source.map_or(key.as_float().into(), |source| show(source, key)));
            let metrics = self.metrics.iter().zip(values).map(|((name, source), key)| (name.into(), show(source, key)));
            Members::default().with("sort", sort.collect_vec()).with("metrics", Members(metrics.collect())).into()
        });
        Ok(Body::Metric(Members::default().with("top", top.collect_vec())))
    }
}

fn show(source: &ValueSource, key: &Key) -> Json {
    // A missing date sorts as a limit that is not a date.
    if matches!(key, Key::Last | Key::Int(i64::MIN | i64::MAX)) { source.json_of(key) } else { source.formatted(key) }
}

impl NumericMetric for TopMetrics {
    fn bound(&self, property: Option<&str>) -> Option<Bound> {
        self.place(property).map(|_| Bound::Between)
    }

    fn is_small(&self) -> bool {
        false
    }

    fn value(&self, state: &State, property: Option<&str>) -> f64 {
        let best = self.place(property).zip(self.best.carried(state).next());
        match best.and_then(|(place, (_, values))| Some(self.metrics[place].1.json_of(values.get(place)?))) {
            Some(Json::Int(value)) => value as f64,
            Some(Json::Float(value)) => value,
            _ => f64::NAN,
        }
    }
}

impl Metric for TopCollector {
    fn grow(&mut self, buckets: usize) -> Result<()> {
        self.best.grow(buckets)
    }

    fn collect(&mut self, block: Block) -> Result<()> {
        self.best.collect(block)
    }

    fn state(&mut self, bucket: u32) -> Result<State> {
        let mut state = self.best.state(bucket)?;
        if let State::Hits(hits) = &mut state {
            hits.carry(|address| self.metrics.iter_mut().map(|coder| least_value(coder, address)).collect())?;
        }
        Ok(state)
    }
}

fn least_value(coder: &mut Coder, DocAddress { segment, doc, .. }: DocAddress) -> Result<Key> {
    let block = Block { segment: segment as usize, docs: Docs::List(&[doc]), buckets: Ids::One(0) };
    let (_, codes, codebook) = coder.codes(block)?;
    Ok(codes.first().map_or(Key::Last, |&code| codebook.key(code)))
}
