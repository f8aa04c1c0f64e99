//! `multi_terms`: a bucket for each of the best combinations of several fields' values.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::date::Zone;
use shardfold_model::json::Object;
use shardfold_model::value::java_double;
use shardfold_model::{Error, Result};

use super::include::TermFilter;
use super::terms::{TermsKeyer, TopBuckets};
use crate::engine::{BucketCollector, Collector, Keyer, Scope, TupleKeyer};
use crate::key::Key;
use crate::output::{Body, Json, Members, Renderer};
use crate::request::{Aggregation, Definition, Needs, Node, Parser, Shape};
use crate::source::{ValueSource, ValueType};
use crate::state::State;

const MAX_TERMS: usize = 32;

struct MultiTerms {
    terms: Vec<(ValueSource, Option<Arc<TermFilter>>)>,
    top: TopBuckets,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    let mut options = definition.options()?;
    let terms = options.required::<Vec<&Value>>("terms")?;
    if !(2..=MAX_TERMS).contains(&terms.len()) {
        let reason = format!("[multi_terms] needs 2 to {MAX_TERMS} [terms]; for one field, use a [terms] aggregation");
        return Err(Error::illegal_argument(reason));
    }
    let parse_term = |json| {
        let mut term = Object::new("multi_terms", json)?;
        let zone = Zone::parse_option(&mut term)?;
        let source = ValueSource::parse_in_zone(&mut term, parser, ValueType::TERMS, zone)?;
        let filter = TermFilter::parse(&mut term, &source, parser)?;
        term.finish()?;
        Ok((source, filter))
    };
    let terms = terms.into_iter().map(parse_term).collect::<Result<_>>()?;
    let top = TopBuckets::parse(&mut options, definition.children)?;
    options.finish()?;
    Ok(Box::new(MultiTerms { terms, top }))
}

impl Aggregation for MultiTerms {
    fn type_name(&self) -> &'static str {
        "multi_terms"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.top.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        let key_scope = self.top.key_scope(scope);
        let keyers = self.terms.iter().map(|(source, filter)| -> Result<Box<dyn Keyer>> {
            Ok(Box::new(TermsKeyer::new(source, filter.clone(), &key_scope)?))
        });
        let keyer = TupleKeyer::new(keyers.collect::<Result<_>>()?, &key_scope, !node.children.nodes.is_empty());
        Ok(BucketCollector::new(node, scope, keyer)?)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        self.top.render(node, state, renderer, |key| {
            let shown = self.terms.iter().zip(key.parts()).map(|((source, _), key)| show(source, key));
            let (values, texts): (Vec<Json>, Vec<String>) = shown.unzip();
            Members::default().with("key", values).with("key_as_string", texts.iter().join("|"))
        })
    }

    fn conform(&self, key: &Key) -> Key {
        Key::Tuple(self.terms.iter().zip(key.parts()).map(|((source, _), key)| source.conform(key)).collect())
    }

    fn needs(&self) -> Needs {
        self.top.needs()
    }
}

/// One part of a key, as it appears in `key` and in `key_as_string`.
fn show(source: &ValueSource, key: &Key) -> (Json, String) {
    let value = source.formatted(key);
    let text = match &value {
        Json::Bool(flag) => flag.to_string(),
        Json::Int(number) => number.to_string(),
        Json::Float(number) => java_double(*number),
        Json::Text(text) => text.to_string(),
        _ => String::new(),
    };
    (value, text)
}
