//! Parses the `aggs` of a request.

use std::sync::Arc;

use compact_str::CompactString;
use itertools::Itertools;
use serde_json::Value;
use shardfold_model::json::{Object, excerpt};
use shardfold_model::{Error, Result};

use super::registry::KINDS;
use super::{Aggregation, Fields, Needs};
use crate::engine::{Collector, Scope};
use crate::limits::Reservation;
use crate::pipeline::{self, PipelineDefinition, Pipelines};

const MAX_DEPTH: usize = 50;
const MAX_AGGREGATIONS: usize = 10_000;
const RENDERED_WITH_SCRIPTS: &[&str] = &["bucket_script", "bucket_selector", "moving_fn", "scripted_metric"];

/// Sibling aggregations, in the order of the request.
#[derive(Default)]
pub struct Level {
    pub nodes: Vec<Arc<Node>>,
    pub pipelines: Pipelines,
}

pub struct Node {
    /// Its place in the request, from one. Zero if the request does not name it.
    pub number: usize,
    pub name: CompactString,
    pub meta: Option<Arc<Value>>,
    pub aggregation: Box<dyn Aggregation>,
    pub children: Level,
}

/// One aggregation as the request spells it, with its sub-aggregations already parsed.
pub struct Definition<'a> {
    pub kind: &'a str,
    pub body: &'a Value,
    pub children: &'a Level,
    pub is_top_level: bool,
}

pub struct Parser {
    pub now: i64,
    pub fields: Fields,
    pub max_buckets: usize,
    /// The kinds of the aggregations around the one that is being parsed.
    pub ancestors: Vec<&'static str>,
    /// The options of the nearest `date_histogram` among them.
    pub date_histogram: Option<Arc<Value>>,
    /// See [`crate::rank::Backgrounds`].
    pub backgrounds: Vec<Arc<Node>>,
    pub renders_with_scripts: bool,
    /// Whether [`crate::measure::KINDS`] may be asked for.
    pub has_measures: bool,
    /// Pays for what is parsed.
    pub memory: Reservation,
    aggregations: usize,
}

impl<'a> Definition<'a> {
    pub fn options(&self) -> Result<Object<'a>> {
        Object::new(self.kind, self.body)
    }
}

impl Node {
    pub fn collector(self: &Arc<Self>, scope: &Scope) -> Result<Box<dyn Collector>> {
        match &scope.shard.meters {
            Some(meters) => meters.collector(self, scope),
            None => self.aggregation.collector(self, scope),
        }
    }

    /// Its own needs and those of everything below it.
    pub fn needs(&self) -> Needs {
        self.aggregation.needs().and(self.children.needs())
    }
}

impl Level {
    pub fn needs(&self) -> Needs {
        self.nodes.iter().map(|node| node.needs()).fold(Needs::default(), Needs::and)
    }

    /// How many aggregations there are in it and below it.
    pub fn size(&self) -> usize {
        self.nodes.iter().map(|node| 1 + node.children.size()).sum()
    }

    pub fn find(&self, name: &str) -> Option<(usize, &Arc<Node>)> {
        self.nodes.iter().find_position(|node| node.name == name)
    }
}

impl Parser {
    pub fn new(now: i64, max_buckets: usize, fields: Fields, memory: Reservation) -> Self {
        Self {
            now,
            fields,
            max_buckets,
            ancestors: Vec::new(),
            date_histogram: None,
            backgrounds: Vec::new(),
            renders_with_scripts: false,
            has_measures: false,
            memory,
            aggregations: 0,
        }
    }

    pub fn level(&mut self, json: &Value, depth: usize) -> Result<Level> {
        if depth >= MAX_DEPTH {
            return Err(Error::illegal_argument(format!("aggregations may be nested at most {MAX_DEPTH} deep")));
        }
        let named = json
            .as_object()
            .ok_or_else(|| Error::parsing(format!("[aggs] must be an object, but is {}", excerpt(json))))?;
        let (mut level, mut pipelines) = (Level::default(), Vec::new());
        for (name, definition) in named {
            let in_context = |error: Error| match depth {
                0 => Error { reason: format!("in aggregation [{name}]: {error}"), ..error },
                _ => error,
            };
            let parts = self.parts(name, definition).map_err(in_context)?;
            self.renders_with_scripts |= RENDERED_WITH_SCRIPTS.contains(&parts.kind);
            if pipeline::kinds().all(|kind| kind != parts.kind) {
                level.nodes.push(Arc::new(self.node(name, parts, depth).map_err(in_context)?));
            } else if parts.children.is_none() {
                pipelines.push(PipelineDefinition { name, kind: parts.kind, body: parts.body, meta: parts.meta });
            } else {
                return Err(Error::illegal_argument(format!("the pipeline [{name}] cannot have sub-aggregations")));
            }
        }
        level.pipelines = Pipelines::parse(&pipelines, &level)?;
        if depth == 0 {
            level.pipelines.check_parent(None)?;
        }
        Ok(level)
    }

    fn parts<'a>(&mut self, name: &str, json: &'a Value) -> Result<Parts<'a>> {
        self.aggregations += 1;
        if self.aggregations > MAX_AGGREGATIONS {
            return Err(Error::illegal_argument(format!("a request may have at most {MAX_AGGREGATIONS} aggregations")));
        }
        if name.is_empty() || name.contains(['[', ']', '>']) {
            return Err(Error::parsing(format!("the name [{name}] must not be empty or contain '[', ']' or '>'")));
        }
        Parts::split(name, json)
    }

    fn node(&mut self, name: &str, parts: Parts, depth: usize) -> Result<Node> {
        let measures = crate::measure::KINDS.iter().filter(|_| self.has_measures);
        let Some((kind, parse)) = KINDS.iter().chain(measures).find(|(kind, _)| *kind == parts.kind) else {
            let kinds = KINDS.iter().map(|(kind, _)| *kind).chain(pipeline::kinds()).sorted().join(", ");
            return Err(Error::parsing(format!(
                "[{}] is not a supported aggregation; use one of [{kinds}]",
                parts.kind
            )));
        };
        let (number, outer_histogram) = (self.aggregations, self.date_histogram.clone());
        if *kind == "date_histogram" {
            self.date_histogram = Some(Arc::new(parts.body.clone()));
        }
        self.ancestors.push(kind);
        let children = parts.children.map(|children| self.level(children, depth + 1)).transpose()?.unwrap_or_default();
        self.ancestors.pop();
        self.date_histogram = outer_histogram;
        let definition =
            Definition { kind: parts.kind, body: parts.body, children: &children, is_top_level: depth == 0 };
        let aggregation = parse(&definition, self)?;
        if aggregation.shape().is_metric() && !children.nodes.is_empty() {
            let reason = format!("[{name}] is a [{}] metric, which cannot have sub-aggregations", parts.kind);
            return Err(Error::illegal_argument(reason));
        }
        children.pipelines.check_parent(Some((parts.kind, parts.body, aggregation.shape())))?;
        Ok(Node { number, name: name.into(), meta: parts.meta.cloned().map(Arc::new), aggregation, children })
    }
}

/// The members of `{"terms": {…}, "aggs": {…}, "meta": {…}}`.
pub struct Parts<'a> {
    pub kind: &'a str,
    pub body: &'a Value,
    pub children: Option<&'a Value>,
    meta: Option<&'a Value>,
}

impl<'a> Parts<'a> {
    pub fn split(name: &str, json: &'a Value) -> Result<Self> {
        let (mut kind, mut children, mut meta) = (None, None, None);
        for (key, value) in json.as_object().into_iter().flatten() {
            let slot = match key.as_str() {
                "aggs" | "aggregations" => &mut children,
                "meta" => &mut meta,
                _ => &mut kind,
            };
            if let Some((other, _)) = slot.replace((key, value)) {
                return Err(Error::parsing(format!(
                    "[{name}] has both [{other}] and [{key}]; give it one type, and put sub-aggregations under [aggs]"
                )));
            }
            if !value.is_object() {
                return Err(Error::parsing(format!("[{key}] of [{name}] must be an object, not {}", excerpt(value))));
            }
        }
        let (kind, body) = kind.ok_or_else(|| {
            Error::parsing(format!(r#"[{name}] needs a type, as in {{"{name}": {{"terms": {{"field": "…"}}}}}}"#))
        })?;
        Ok(Self { kind, body, children: children.map(|(_, json)| json), meta: meta.map(|(_, json)| json) })
    }
}
