//! `composite`: one page of all the combinations of several sources' keys, in order.

mod grader;
mod page;
mod rows;
mod source;

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value};
use shardfold_model::{Error, Result};

use crate::engine::{CollectMode, Collector, Scope};
use crate::key::Key;
use crate::output::{Body, Json, Members, Renderer, too_many_buckets};
use crate::rank::{Order, Ranking};
use crate::request::{Aggregation, Definition, Node, Parser, Shape};
use crate::state::State;
use source::Source;

const MAX_SOURCES: usize = 30;
/// These leave it just one parent bucket, so that one `after` says where the page starts.
const ALLOWED_ANCESTORS: [&str; 3] = ["filter", "nested", "reverse_nested"];

struct Composite {
    sources: Vec<Arc<Source>>,
    after: Option<Arc<[Key]>>,
    ranking: Ranking,
}

pub fn parse(definition: &Definition, parser: &mut Parser) -> Result<Box<dyn Aggregation>> {
    if let Some(kind) = parser.ancestors.iter().find(|kind| !ALLOWED_ANCESTORS.contains(kind)) {
        let allowed = ALLOWED_ANCESTORS.join(", ");
        return Err(Error::illegal_argument(format!("[composite] can be inside [{allowed}], but not inside [{kind}]")));
    }
    let mut options = definition.options()?;
    let sources = options.required::<Vec<&Value>>("sources")?;
    if !(1..=MAX_SOURCES).contains(&sources.len()) {
        return Err(Error::illegal_argument(format!("[composite] needs 1 to {MAX_SOURCES} [sources]")));
    }
    let sources: Vec<_> = sources.into_iter().map(|json| Source::parse(json, parser).map(Arc::new)).try_collect()?;
    if let Some(name) = sources.iter().map(|source| &source.name).duplicates().next() {
        return Err(Error::illegal_argument(format!("two [sources] are named [{name}]; give each its own name")));
    }
    let after = options.optional("after")?.map(|after| parse_after(after, &sources, parser.now)).transpose()?;
    let size = match options.or("size", 10)? {
        0 => return Err(Error::illegal_argument("[size] must be at least 1")),
        size if size > parser.max_buckets => return Err(too_many_buckets(parser.max_buckets)),
        size => size,
    };
    options.finish()?;
    // The keyer itself holds documents back until it knows the page.
    let ranking = Ranking { collect_mode: Some(CollectMode::DepthFirst), ..Ranking::new(Order::default(), size) };
    Ok(Box::new(Composite { sources, after, ranking }))
}

fn parse_after(after: &Map<String, Value>, sources: &[Arc<Source>], now: i64) -> Result<Arc<[Key]>> {
    if after.len() != sources.len() || sources.iter().any(|source| !after.contains_key(&source.name)) {
        let names = sources.iter().map(|source| &source.name).join(", ");
        let reason = format!("[after] must have a value for each of [{names}] and no other, as [after_key] does");
        return Err(Error::illegal_argument(reason));
    }
    sources.iter().map(|source| source.read(&after[&source.name], now)).collect()
}

impl Aggregation for Composite {
    fn type_name(&self) -> &'static str {
        "composite"
    }

    fn shape(&self) -> Shape<'_> {
        Shape::RankedBuckets(&self.ranking)
    }

    fn collector(&self, node: &Arc<Node>, scope: &Scope) -> Result<Box<dyn Collector>> {
        page::collector(self, node, scope)
    }

    fn render(&self, node: &Node, state: &State, renderer: &mut Renderer) -> Result<Body> {
        let members = |key: &Key, show: fn(&Source, &Key) -> Json| {
            let parts = self.sources.iter().zip(key.parts());
            Members(parts.map(|(source, key)| (source.name.as_str().into(), show(source, key))).collect())
        };
        let mut head = Members::default();
        head.push_some("after_key", state.buckets().last().map(|last| members(&last.key, Source::show_exactly)));
        let buckets = state.buckets().iter().map(|bucket| {
            renderer.bucket(node, bucket, Members::default().with("key", members(&bucket.key, Source::show)))
        });
        Ok(Body::Multi { head, buckets: buckets.collect::<Result<_>>()?, is_keyed: false })
    }
}
