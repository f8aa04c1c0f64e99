//! Operations on their way into a segment: parsed, checked against versions, logged and buffered.

mod batch;
mod buffer;
mod log;
mod memory;
mod record;
mod versions;

pub(crate) use batch::{Batch, Prepared, Span, Value};
pub(crate) use buffer::{Buffer, Entry};
#[cfg(test)]
pub(crate) use log::END_MARK_LEN;
pub(crate) use log::{Log, LogFile, Section};
pub(crate) use memory::{IndexingMemory, Reserved};
pub(crate) use record::{Accepted, DefinitionCodec, Record};
pub(crate) use versions::{Known, Stamp, Tombstones, next_version};
