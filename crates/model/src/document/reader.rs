//! The state of one pass over a document.

use std::cmp::Ordering;

use serde_json::value::RawValue;

use super::{Document, NestedObject};
use crate::mapping::layout::{Layout, Scope};
use crate::mapping::{Field, FieldType, Mapping, mapper_error};
use crate::value::Stored;
use crate::{Error, ErrorKind, Result};

/// Objects are bounded by the depth of the mapping; this bounds the arrays among them.
pub(super) const MAX_ARRAY_DEPTH: usize = 32;
/// Room for a flat document, without reserving much for each document of a wide mapping.
const MAX_RESERVED_VALUES: usize = 32;

pub(super) struct Reader<'a> {
    pub layout: &'a Layout,
    pub id: &'a str,
    pub document: Document<'a>,
    pub unmapped: Vec<Unmapped<'a>>,
    pub strictness: Strictness,
    /// Set once a field may have values that are not adjacent.
    pub scattered: bool,
    /// Our own error, while serde unwinds with a placeholder.
    pub failure: Option<Error>,
    /// The nested objects being read, outermost first.
    open: Vec<NestedObject<'a>>,
    array_depth: usize,
    nested_objects_limit: usize,
}

/// What becomes of a value that does not fit the mapping.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    Refuse,
    Skip,
}

/// A key that the mapping must grow by.
pub(super) struct Unmapped<'a> {
    pub parent: &'a Scope,
    pub name: String,
    /// `None` for the first part of a dotted key, which is an object.
    pub value: Option<&'a RawValue>,
}

impl<'a> Reader<'a> {
    pub fn read(
        mapping: &'a Mapping,
        id: &'a str,
        source: &'a [u8],
        strictness: Strictness,
    ) -> Result<(Document<'a>, Vec<Unmapped<'a>>)> {
        let layout = &mapping.layout;
        let values = Vec::with_capacity(layout.fields.len().min(MAX_RESERVED_VALUES));
        let mut reader = Self {
            layout,
            id,
            document: Document { values, ..Document::default() },
            unmapped: Vec::new(),
            strictness,
            scattered: false,
            failure: None,
            open: Vec::new(),
            array_depth: 0,
            nested_objects_limit: mapping.settings().nested_objects_limit,
        };
        let source = str::from_utf8(source).map_err(|error| mapper_error(format!("failed to parse: {error}")))?;
        if !source.trim_ascii_start().starts_with('{') {
            return Err(mapper_error("failed to parse: a document must be a JSON object"));
        }
        reader.object_text(&layout.root, source).map_err(|error| match error.kind {
            ErrorKind::MalformedJson => mapper_error(format!("failed to parse: {error}")),
            _ => error,
        })?;
        if reader.scattered {
            order(&mut reader.document.values, 0);
        }
        Ok((reader.document, reader.unmapped))
    }

    /// Fails with `error` unless the document has been accepted before.
    pub fn refuse(&self, error: Error) -> Result<()> {
        if self.strictness == Strictness::Skip { Ok(()) } else { Err(error) }
    }

    /// The values of the document or open nested object that `field` belongs to.
    #[inline]
    pub fn values_for(&mut self, field: &Field) -> &mut Vec<(&'a Field, Stored<'a>)> {
        match field.nested_path.as_ref().and_then(|path| self.open.iter_mut().rfind(|object| object.path == path)) {
            Some(object) => &mut object.values,
            None => &mut self.document.values,
        }
    }

    #[inline]
    pub fn push(&mut self, field: &'a Field, value: Stored<'a>) {
        self.values_for(field).push((field, value));
    }

    /// Orders the values that were added beside `field` since there were `start` of them.
    pub fn order_from(&mut self, field: &Field, start: usize) {
        order(self.values_for(field), start);
    }

    pub fn is_open(&self, nested: &Scope) -> bool {
        self.open.iter().any(|object| object.path == nested.path)
    }

    pub fn open_nested(&mut self, scope: &'a Scope) -> Result<()> {
        if self.document.nested.len() + self.open.len() >= self.nested_objects_limit {
            self.refuse(mapper_error(format!(
                "The number of nested documents has exceeded the allowed limit of [{}]. This limit can be set by changing \
                 the [index.mapping.nested_objects.limit] index level setting.", self.nested_objects_limit
            )))?;
        }
        self.open.push(NestedObject { path: &scope.path, values: Vec::new() });
        Ok(())
    }

    pub fn close_nested(&mut self) {
        let Some(mut object) = self.open.pop() else { return };
        if self.scattered {
            order(&mut object.values, 0);
        }
        self.document.nested.push(object);
    }

    /// Whether there is room for one more level of arrays; if so, [`Self::leave_array`] must follow.
    pub fn enter_array(&mut self) -> Result<bool> {
        if self.array_depth == MAX_ARRAY_DEPTH {
            self.refuse(arrays_too_deep())?;
            return Ok(false);
        }
        self.array_depth += 1;
        Ok(true)
    }

    pub fn leave_array(&mut self) {
        self.array_depth -= 1;
    }
}

pub(super) fn arrays_too_deep() -> Error {
    mapper_error(format!("arrays may nest at most [{MAX_ARRAY_DEPTH}] deep; flatten them"))
}

/// Gives `values[start..]` the order that [`Document::values`] promises.
fn order(values: &mut Vec<(&Field, Stored)>, start: usize) {
    // Fields live in one vector, so their addresses give the order of their declaration.
    values[start..].sort_by(|(field, value), (other_field, other_value)| {
        std::ptr::from_ref(*field).cmp(&std::ptr::from_ref(*other_field)).then_with(|| match (value, other_value) {
            (Stored::Int(a), Stored::Int(b)) => a.cmp(b),
            (Stored::Float(a), Stored::Float(b)) if field.field_type != FieldType::Sketch => a.total_cmp(b),
            (Stored::Text(a), Stored::Text(b)) if field.field_type != FieldType::Text => a.cmp(b),
            _ => Ordering::Equal,
        })
    });
    let mut kept = start;
    for next in start..values.len() {
        let (field, value) = &values[next];
        let is_term = matches!(value, Stored::Text(_)) && field.field_type != FieldType::Text;
        if !(is_term && kept > start && std::ptr::eq(*field, values[kept - 1].0) && *value == values[kept - 1].1) {
            values.swap(kept, next);
            kept += 1;
        }
    }
    values.truncate(kept);
}
