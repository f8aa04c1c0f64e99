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

/// The same on every node and in every release.
pub(crate) fn hash(text: &str) -> u32 {
    let mut utf16 = SmallVec::<[u8; 128]>::new();
    text.encode_utf16().for_each(|unit| utf16.extend_from_slice(&unit.to_le_bytes()));
    murmur3::murmur3_32(&mut utf16.as_slice(), 0).expect("reading a slice cannot fail")
}

fn slot(routing: &str, slots: u32) -> u32 {
    hash(routing).cast_signed().rem_euclid(slots.cast_signed()).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shardfold_cluster::{IndexSettings, IndexSpec, Metadata};

    use super::*;

    /// The expected shards are from OpenSearch 3.5's `_search_shards`.
    #[test]
    fn documents_go_where_opensearch_puts_them() {
        let ids = ["1", "2", "3", "42", "a", "user-17", "héllo", "日本語", "😀", &"x".repeat(100)];
        for (shards, routing_shards, expected) in [
            (2, None, [0, 0, 0, 0, 0, 1, 0, 0, 1, 0]),
            (3, None, [2, 1, 1, 0, 0, 2, 2, 2, 0, 0]),
            (5, None, [4, 3, 0, 0, 1, 4, 1, 2, 2, 3]),
            (5, Some(5), [3, 2, 4, 1, 4, 0, 4, 1, 3, 1]),
            (7, None, [0, 3, 2, 4, 4, 3, 4, 2, 6, 0]),
            (12, Some(24), [5, 1, 1, 9, 1, 1, 5, 6, 4, 0]),
            (16, None, [0, 1, 3, 5, 4, 11, 4, 0, 8, 1]),
        ] {
            let settings = json!({"number_of_shards": shards, "number_of_routing_shards": routing_shards});
            let settings = IndexSettings::parse(settings.as_object().unwrap()).unwrap();
            let index = Metadata::default().add_index("a", &IndexSpec { settings, ..IndexSpec::default() }).unwrap();
            assert_eq!(ids.map(|id| shard_number(&index, id)), expected, "{shards} shards");
        }
    }
}
