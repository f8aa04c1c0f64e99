//! Buckets in which this slice has no document. They matter only to `min_doc_count: 0` below them, whose empty
//! buckets come from the keys of every shard, wherever the parent's documents are.

use shardfold_model::Result;

use super::BucketCollector;
use crate::engine::state_of_only_bucket;
use crate::key::Key;
use crate::rank::Ask;
use crate::request::Shape;
use crate::state::{Bucket, Buckets};

impl BucketCollector {
    /// Adds the buckets that `ask` names or implies and that `answer` lacks.
    pub(super) fn add_vacant_buckets(&mut self, ask: &Ask, whole: &[Ask], answer: &mut Buckets) -> Result<()> {
        let is_fixed = matches!(self.node.aggregation.shape(), Shape::SingleBucket) || self.keyer.has_fixed_buckets();
        let mut wanted: Vec<(Key, &[Ask])> = match ask {
            Ask::Keys(keys) => keys.iter().map(|(key, asks)| (key.clone(), &asks[..])).collect(),
            _ if is_fixed => (0..self.keyer.width().unwrap_or(0)).map(|code| (self.keyer.key(code), whole)).collect(),
            _ => Vec::new(),
        };
        wanted.retain(|(key, _)| answer.entries.binary_search_by(|bucket| bucket.key.cmp(key)).is_err());
        if wanted.is_empty() {
            return Ok(());
        }
        if self.vacant_subs.is_empty() {
            let scope = self.scope.with_buckets(1);
            for sub in &self.node.children.nodes {
                let mut collector = sub.collector(&scope)?;
                collector.grow(1)?;
                self.vacant_subs.push(collector);
            }
        }
        for (key, asks) in wanted {
            let subs =
                self.vacant_subs.iter_mut().zip(&self.node.children.nodes).zip(asks).map(|((collector, sub), ask)| {
                    state_of_only_bucket(&mut **collector, if sub.needs().vacant_parents { ask } else { &Ask::Skip })
                });
            answer.entries.push(Bucket { subs: subs.collect::<Result<_>>()?, ..Bucket::empty(key) });
        }
        answer.entries.sort_by(|left, right| left.key.cmp(&right.key));
        Ok(())
    }
}
