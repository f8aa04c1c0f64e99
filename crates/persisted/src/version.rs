//! The versions of a store's documents, which keep a slow run from undoing a later one's work.
//!
//! The high bits are the version of the source index's definition, which rises when its deletion begins. So whatever
//! the clocks say, no run that saw the index before then can overwrite its final states.

use shardfold_model::date::now_millis;
use shardfold_model::index::IndexDefinition;

/// For the seconds since 1970.
const CLOCK_BITS: u32 = 33;

/// Above that of any run on an earlier definition.
pub fn first(index: &IndexDefinition) -> u64 {
    index.version << CLOCK_BITS
}

pub fn now(index: &IndexDefinition) -> u64 {
    first(index) + now_millis().unsigned_abs() / 1000
}

/// What a run at `own` gives a document that has `found`. It can outbid a faster clock, but not a later definition.
pub fn after(found: u64, own: u64) -> u64 {
    if found >> CLOCK_BITS == own >> CLOCK_BITS { own.max(found) } else { own }
}

pub fn is_of_later_definition(version: u64, index: &IndexDefinition) -> bool {
    version >> CLOCK_BITS > index.version
}
