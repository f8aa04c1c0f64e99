//! Which shard holds a document. The rule is OpenSearch's, so the same data gives the same error bounds.

use shardfold_cluster::{Alias, IndexMetadata};
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::ShardId;
use smallvec::SmallVec;

/// The shard of a routing value, which is a document's id unless it was given another.
pub fn shard_number(index: &IndexMetadata, routing: &str) -> u32 {
    match index.definition.shards {
        1 => 0,
        shards => slot(routing, index.routing_shards) / (index.routing_shards / shards),
    }
}

pub fn shard_id(index: &IndexMetadata, number: u32) -> ShardId {
    ShardId { index: index.definition.clone(), number }
}

/// The routing value of one document, which may be reached through an alias.
pub(crate) fn effective_routing(
    index: &IndexMetadata,
    alias: Option<&Alias>,
    given: Option<&str>,
) -> Result<Option<String>> {
    match (alias.and_then(|alias| alias.index_routing.as_deref()), given.filter(|given| !given.is_empty())) {
        (Some(fixed), Some(given)) if fixed != given => Err(Error::illegal_argument(format!(
            "the alias routes by [{fixed}], but the request has the routing [{given}]; leave it out"
        ))),
        (None, None) if index.definition.mapping.routing_required() => {
            let reason = format!("[routing] is required for the documents of [{}]", index.name());
            Err(Error::new(ErrorKind::RoutingMissing, reason).in_index(index.name()))
        }
        (fixed, given) => Ok(fixed.or(given).map(str::to_owned)),
    }
}

fn slot(routing: &str, slots: u32) -> u32 {
    let mut utf16 = SmallVec::<[u8; 128]>::new();
    routing.encode_utf16().for_each(|unit| utf16.extend_from_slice(&unit.to_le_bytes()));
    let hash = murmur3::murmur3_32(&mut utf16.as_slice(), 0).expect("reading a slice cannot fail");
    hash.cast_signed().rem_euclid(slots.cast_signed()).cast_unsigned()
}
