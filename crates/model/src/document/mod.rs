//! Turns a document's JSON into the typed values of its fields.

mod grow;
mod leaf;
mod object;
mod reader;
#[cfg(test)]
mod tests;

pub use grow::grow_mapping;

use self::reader::{Reader, Strictness};
use crate::Result;
use crate::mapping::{Field, Mapping};
use crate::value::Stored;

#[derive(Debug, Default)]
pub struct Document<'a> {
    /// The values of one field are adjacent. Numbers ascend and keep repeats, keywords ascend without repeats,
    /// and text and sketches keep their order.
    pub values: Vec<(&'a Field, Stored<'a>)>,
    /// Objects of `nested` fields, each after the objects nested within it.
    pub nested: Vec<NestedObject<'a>>,
    /// Whether its join field names a parent, so that it must be routed to that parent's shard.
    pub is_child: bool,
}

#[derive(Debug)]
pub struct NestedObject<'a> {
    pub path: &'a str,
    /// Ordered like [`Document::values`].
    pub values: Vec<(&'a Field, Stored<'a>)>,
}

#[derive(Debug)]
pub enum Parsed<'a> {
    Complete(Document<'a>),
    /// The document has fields that the mapping lacks: [`grow_mapping`] first.
    NeedsMapping,
}

pub fn parse<'a>(mapping: &'a Mapping, id: &'a str, source: &'a [u8]) -> Result<Parsed<'a>> {
    let (document, unmapped) = Reader::read(mapping, id, source, Strictness::Refuse)?;
    Ok(if unmapped.is_empty() { Parsed::Complete(document) } else { Parsed::NeedsMapping })
}

/// Parses a document that an earlier version of `mapping` accepted, leaving out what this one would refuse.
pub fn parse_accepted<'a>(mapping: &'a Mapping, id: &'a str, source: &'a [u8]) -> Result<Document<'a>> {
    Ok(Reader::read(mapping, id, source, Strictness::Skip)?.0)
}
