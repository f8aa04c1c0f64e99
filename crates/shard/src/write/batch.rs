//! A batch of operations, parsed once into a few flat vectors that a segment is later built from.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use shardfold_model::document::{self, Parsed};
use shardfold_model::index::IndexDefinition;
use shardfold_model::mapping::{Analyzer, Field, FieldType};
use shardfold_model::value::Stored;
use shardfold_model::{Error, ErrorKind, Result};
use shardfold_wire::{Action, Operation, Precondition};

use super::Reserved;
use crate::schema;

/// As for keywords. A column would silently cut a string of twice this length.
const MAX_NAME_BYTES: usize = 32_766;

pub(crate) struct Batch {
    /// What the documents were parsed under.
    pub definition: Arc<IndexDefinition>,
    pub operations: Vec<Result<Prepared>>,
    pub columns: Vec<Column>,
    pub memory: Option<Reserved>,
    /// Whether its operations may have been applied already.
    pub is_retried: bool,
    objects: Vec<Object>,
    values: Vec<Value>,
    text: String,
}

pub(crate) struct Prepared {
    pub id: Span,
    pub routing: Option<Span>,
    /// `None` for a delete.
    pub source: Option<Span>,
    pub arrival: u64,
    pub precondition: Precondition,
    objects: Range<usize>,
}

pub(crate) struct Column {
    pub name: String,
    /// For a text field.
    pub analyzer: Option<Analyzer>,
}

/// A top-level document or a nested object.
pub(crate) struct Object {
    pub nested_path: Option<Span>,
    values: Range<usize>,
}

/// `column` is a place in [`Batch::columns`].
#[derive(Clone, Copy)]
pub(crate) enum Value {
    Int { column: u32, value: i64 },
    Float { column: u32, value: f64 },
    Text { column: u32, value: Span },
}

/// A piece of a batch's text.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

/// The place in [`Batch::columns`] of each field, by its address in the mapping.
type Places = HashMap<*const Field, u32>;

impl Batch {
    pub fn parse(definition: Arc<IndexDefinition>, operations: &[Operation]) -> Self {
        let mut batch = Self {
            definition: definition.clone(),
            operations: Vec::with_capacity(operations.len()),
            columns: Vec::new(),
            memory: None,
            is_retried: false,
            objects: Vec::with_capacity(operations.len()),
            values: Vec::new(),
            text: String::with_capacity(operations.iter().map(text_len).sum()),
        };
        let mut places = Places::default();
        for operation in operations {
            let prepared = match batch.operations.last() {
                Some(Err(error)) if error.kind == ErrorKind::MappingOutdated => Err(error.clone()),
                _ => {
                    batch.prepare(&definition, operation, &mut places).map_err(|error| error.in_index(&definition.name))
                }
            };
            batch.operations.push(prepared);
        }
        batch.values.shrink_to_fit();
        batch.text.shrink_to_fit();
        batch
    }

    /// About what [`Self::heap_bytes`] will be.
    pub fn estimate_bytes(operations: &[Operation]) -> usize {
        operations.iter().map(|operation| 2 * text_len(operation) + 256).sum()
    }

    pub fn heap_bytes(&self) -> usize {
        let columns: usize = self.columns.iter().map(|column| size_of::<Column>() + column.name.len()).sum();
        let vectors = size_of_val(&*self.operations) + size_of_val(&*self.objects) + size_of_val(&*self.values);
        size_of::<Self>() + columns + vectors + self.text.len()
    }

    pub fn text(&self, span: Span) -> &str {
        &self.text[span.start as usize..span.end as usize]
    }

    /// The nested objects and then the document. Empty for a delete.
    pub fn objects(&self, operation: &Prepared) -> &[Object] {
        &self.objects[operation.objects.clone()]
    }

    pub fn values(&self, object: &Object) -> &[Value] {
        &self.values[object.values.clone()]
    }

    fn prepare(
        &mut self,
        definition: &IndexDefinition,
        operation: &Operation,
        places: &mut Places,
    ) -> Result<Prepared> {
        check_name("[_id]", &operation.id)?;
        check_name("[routing]", operation.routing.as_deref().unwrap_or_default())?;
        let first_object = self.objects.len();
        let mut source = None;
        if let Action::Index(json) = &operation.action {
            let Parsed::Complete(document) = document::parse(&definition.mapping, &operation.id, json)? else {
                return Err(Error::new(ErrorKind::MappingOutdated, "the document has fields that the mapping lacks"));
            };
            if document.is_child && operation.routing.is_none() {
                let reason = "[routing] is missing for join field; give a child the routing of its parent";
                return Err(Error::new(ErrorKind::MapperParsing, reason));
            }
            let json = str::from_utf8(json).map_err(|error| {
                Error::new(ErrorKind::MapperParsing, format!("the document must be UTF-8: {error}"))
            })?;
            let copy = *source.insert(self.push_text(json)?);
            let nested = document.nested.iter().map(|object| (Some(object.path), &object.values));
            for (nested_path, values) in nested.chain([(None, &document.values)]) {
                let first_value = self.values.len();
                for (field, value) in values {
                    self.push_value(field, value, (json, copy), places)?;
                }
                let nested_path = nested_path.map(|path| self.push_text(path)).transpose()?;
                self.objects.push(Object { nested_path, values: first_value..self.values.len() });
            }
        }
        Ok(Prepared {
            id: self.push_text(&operation.id)?,
            routing: operation.routing.as_deref().map(|routing| self.push_text(routing)).transpose()?,
            source,
            arrival: operation.arrival,
            precondition: operation.precondition,
            objects: first_object..self.objects.len(),
        })
    }

    fn push_value(&mut self, field: &Field, value: &Stored, source: (&str, Span), places: &mut Places) -> Result<()> {
        let column = *places.entry(field).or_insert_with(|| {
            let name = schema::column_name(&field.path).into_owned();
            let analyzer = (field.field_type == FieldType::Text).then_some(field.analyzer);
            self.columns.push(Column { name, analyzer });
            self.columns.len() as u32 - 1
        });
        check_name("the path of a field", &field.path)?;
        let value = match *value {
            Stored::Int(value) => Value::Int { column, value },
            Stored::Float(value) => Value::Float { column, value },
            Stored::Text(ref text) => {
                Value::Text { column, value: span_within(source, text).map_or_else(|| self.push_text(text), Ok)? }
            }
        };
        self.values.push(value);
        Ok(())
    }

    fn push_text(&mut self, text: &str) -> Result<Span> {
        let start = self.text.len() as u32;
        let end = u32::try_from(self.text.len() + text.len()).map_err(|_| {
            Error::illegal_argument("the request holds over 4 GiB of values; send fewer documents at once")
        })?;
        self.text.push_str(text);
        Ok(Span { start, end })
    }
}

impl Span {
    /// Its bytes within `outer`, if it lies there.
    pub fn within(self, outer: Self) -> Option<Range<usize>> {
        (outer.start <= self.start && self.end <= outer.end)
            .then(|| (self.start - outer.start) as usize..(self.end - outer.start) as usize)
    }
}

/// Where `text` is in the batch's copy of a source, if it was borrowed from the original.
fn span_within((source, copy): (&str, Span), text: &str) -> Option<Span> {
    let offset = text.as_ptr().addr().checked_sub(source.as_ptr().addr())?;
    source.get(offset..offset + text.len())?;
    let start = copy.start + offset as u32;
    Some(Span { start, end: start + text.len() as u32 })
}

fn text_len(operation: &Operation) -> usize {
    let source = if let Action::Index(source) = &operation.action { source.len() } else { 0 };
    source + operation.id.len() + operation.routing.as_ref().map_or(0, String::len)
}

fn check_name(what: &str, name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::illegal_argument(format!("{what} is longer than {MAX_NAME_BYTES} bytes; shorten it")));
    }
    Ok(())
}
