//! Reads the values of leaf fields.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;

use super::object::Origin;
use super::reader::Reader;
use crate::geo::GeoPoint;
use crate::json::Object;
use crate::mapping::layout::{Layout, Leaf};
use crate::mapping::{Analyzer, Field, FieldType, mapper_error};
use crate::raw::{self, Raw, Scalar};
use crate::value::{MAX_TERM_BYTES, Sketch, Stored};
use crate::{Error, Result};

impl<'a> Reader<'a> {
    #[inline]
    pub fn leaf(&mut self, leaf: &'a Leaf, value: &'a RawValue, origin: Origin) -> Result<()> {
        let layout = self.layout;
        for field in &layout.fields[leaf.fields.clone()] {
            if value.get().starts_with('[') {
                let start = self.values_for(field).len();
                self.value(field, value)?;
                self.order_from(field, start);
            } else {
                self.value(field, value)?;
            }
        }
        if origin == Origin::Source {
            for target in &leaf.copy_to {
                self.follow(&layout.root, target, value, Origin::Copy)?;
            }
        }
        Ok(())
    }

    pub fn doc_count(&mut self, value: &RawValue) -> Result<()> {
        let field = &self.layout.fields[Layout::DOC_COUNT];
        let count = match Raw::of(value)? {
            Raw::Scalar(number) => field.convert(number, false).ok(),
            _ => None,
        };
        let Some(Stored::Int(count @ 1..)) = count else {
            return Err(self.malformed(field, value, "Field [_doc_count] must be a positive integer"));
        };
        self.push(field, Stored::Int(count));
        Ok(())
    }

    pub fn join(&mut self, value: &RawValue) -> Result<()> {
        let layout = self.layout;
        let Some(join) = layout.join.as_ref().filter(|_| value.get() != "null") else { return Ok(()) };
        let field = &layout.fields[join.field];
        let (name, parent) = join_value(value).map_err(|error| self.malformed(field, value, error))?;
        let (as_parent, as_child) = (join.with_parent(&name), join.with_child(&name));
        let problem = match (as_parent, as_child, &parent) {
            (None, None, _) => Some(format!("unknown join name [{name}]")),
            (_, Some(_), None) => Some("[parent] is missing".to_owned()),
            _ if self.document.values.iter().any(|(other, _)| std::ptr::eq(*other, field)) => {
                Some("a document has only one join value".to_owned())
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(self.malformed(field, value, problem));
        }
        self.push(field, Stored::Text(name.into()));
        if let Some((relation, parent)) = as_child.zip(parent) {
            self.document.is_child = true;
            self.push(&layout.fields[relation.id_field], Stored::Text(parent.into()));
        }
        if let Some(relation) = as_parent {
            self.push(&layout.fields[relation.id_field], Stored::Text(self.id.into()));
        }
        Ok(())
    }

    fn value(&mut self, field: &'a Field, value: &'a RawValue) -> Result<()> {
        let stored = match Raw::of(value)? {
            Raw::Null => Ok(field.null_value.clone()),
            Raw::Array if !(field.field_type == FieldType::GeoPoint && is_coordinates(value)) => {
                return self.array(field, value);
            }
            Raw::Object if field.field_type == FieldType::Sketch => Sketch::parse(value.get()).map(|sketch| {
                sketch.into_column().for_each(|number| self.push(field, Stored::Float(number)));
                None
            }),
            _ if field.field_type == FieldType::GeoPoint => geo_point(field, value).map(Some),
            Raw::Scalar(scalar) => stored_scalar(field, scalar),
            Raw::Array | Raw::Object => Err(Error::illegal_argument("it takes plain values, not objects")),
        };
        match stored {
            Ok(Some(stored)) => self.push(field, stored),
            Ok(None) => {}
            Err(_) if field.ignore_malformed => {
                self.scattered = true;
                self.push(&self.layout.fields[Layout::IGNORED], Stored::Text(Cow::Borrowed(&field.path)));
            }
            Err(error) => self.refuse(self.malformed(field, value, error))?,
        }
        Ok(())
    }

    fn array(&mut self, field: &'a Field, array: &'a RawValue) -> Result<()> {
        if self.enter_array()? {
            raw::items(array)?.into_iter().try_for_each(|item| self.value(field, item))?;
            self.leave_array();
        }
        Ok(())
    }

    #[cold]
    fn malformed(&self, field: &Field, value: &RawValue, problem: impl std::fmt::Display) -> Error {
        let (path, type_name) = (&field.path, field.field_type.name());
        let document = if self.id.is_empty() { String::new() } else { format!(" in document with id '{}'", self.id) };
        let preview = value.get().trim_matches('"');
        let preview = &preview[..preview.floor_char_boundary(100)];
        mapper_error(format!(
            "failed to parse field [{path}] of type [{type_name}]{document}. Preview of field's value: '{preview}': {problem}"
        ))
    }
}

#[inline]
fn stored_scalar<'a>(field: &Field, scalar: Scalar<'a>) -> Result<Option<Stored<'a>>> {
    if let Scalar::String(text) | Scalar::Number(text) = &scalar {
        if text.is_empty() && field.lenient_numbers && field.field_type.is_number() {
            return Ok(field.null_value.clone());
        }
        if text.len() > field.ignore_above && text.encode_utf16().nth(field.ignore_above).is_some() {
            return Ok(None);
        }
    }
    match field.convert(scalar, field.lenient_numbers)? {
        Stored::Text(term) if term.len() > MAX_TERM_BYTES && field.analyzer == Analyzer::Keyword => {
            Err(Error::illegal_argument(format!(
                "it is an immense term, longer than {MAX_TERM_BYTES} bytes; set [ignore_above] or map the field as text"
            )))
        }
        stored => Ok(Some(stored)),
    }
}

/// Whether an array is one point, and not a list of them.
fn is_coordinates(array: &RawValue) -> bool {
    array.get()[1..].trim_ascii_start().starts_with(|c: char| c == '-' || c.is_ascii_digit())
}

fn geo_point(field: &Field, value: &RawValue) -> Result<Stored<'static>> {
    let point = GeoPoint::parse_unchecked(&serde_json::from_str(value.get())?)?;
    Ok(Stored::Int(if field.ignore_malformed { point.wrapped() } else { point }.checked()?.pack()))
}

/// The name of the relation, and the id of the parent.
fn join_value(value: &RawValue) -> Result<(String, Option<String>)> {
    let value = match serde_json::from_str(value.get())? {
        Value::String(name) => return Ok((name, None)),
        other => other,
    };
    let mut object = Object::new("join", &value)?;
    let (name, parent) = (object.required("name")?, object.optional::<String>("parent")?);
    object.finish()?;
    if parent.as_ref().is_some_and(|parent| parent.len() > MAX_TERM_BYTES) {
        return Err(Error::illegal_argument("[parent] is too long to be an id"));
    }
    Ok((name, parent))
}
