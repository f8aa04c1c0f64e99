//! Operations on their way into a segment: parsed, checked against versions, logged and buffered.

mod batch;
mod buffer;
mod log;
mod memory;
mod versions;

pub(crate) use batch::{Batch, Prepared, Value};
pub(crate) use buffer::{Buffer, Entry};
pub(crate) use log::{Log, Record};
pub(crate) use memory::{IndexingMemory, Reserved};
pub(crate) use versions::{Known, Stamp, Tombstones, next_version};
