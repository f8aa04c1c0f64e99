//! Postcard has no limit on depth, so a few kilobytes of a recursive type could overflow the stack of their reader.

use std::cell::Cell;

use serde::de::{Deserialize, Deserializer, Error};

/// Above the deepest aggregations together with the deepest value of a script.
const MAX_DEPTH: usize = 256;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

/// For `#[serde(deserialize_with)]` on each field through which a type holds itself.
pub fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        return Err(D::Error::custom("it is nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let inner = T::deserialize(deserializer);
    DEPTH.set(depth);
    inner
}
