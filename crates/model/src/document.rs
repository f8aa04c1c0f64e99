//! Turns a document's JSON into the typed values of its fields.

use crate::Result;
use crate::mapping::{Field, Mapping};
use crate::value::Stored;

#[derive(Debug, Default)]
pub struct Document<'a> {
    /// The values of one field are adjacent. Numbers ascend and keep repeats, keywords ascend without repeats,
    /// and text keeps its order.
    pub values: Vec<(&'a Field, Stored<'a>)>,
    /// Objects of `nested` fields, each after the objects nested within it.
    pub nested: Vec<NestedObject<'a>>,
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
    todo!("{mapping:?}{id}{source:?}")
}

/// `mapping` with the fields of `source` added dynamically, or `None` if it needs none. Fails, adding nothing, if
/// the document would still be refused.
pub fn grow_mapping(mapping: &Mapping, source: &[u8]) -> Result<Option<Mapping>> {
    todo!("{mapping:?}{source:?}")
}
