//! Where an aggregation's values come from, and how they are read a block at a time.

mod align;
mod coder;
mod format;
mod reader;
mod value_type;

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use shardfold_model::date::{DateFormat, DateMath, Zone};
use shardfold_model::json::{FromJson, Object, excerpt};
use shardfold_model::mapping::{Field, FieldType, Mapping};
use shardfold_model::script::ScriptSource;
use shardfold_model::value::Stored;
use shardfold_model::{Error, Result};

pub use coder::{Codebook, Coder};
pub use format::ValueFormat;
pub use reader::Reader;
pub use value_type::{Accepted, ValueType};

use crate::key::Key;
use crate::request::Parser;
use crate::scripted::ValueScript;

/// The `field`, `script`, `missing` and `format` of an aggregation.
#[derive(Debug, Clone)]
pub struct ValueSource {
    pub field: String,
    pub value_type: ValueType,
    pub missing: Option<Key>,
    pub format: ValueFormat,
    pub script: Option<Arc<ValueScript>>,
}

/// A mapped field, or one of the few that every index has.
pub fn find_field<'a>(mapping: &'a Mapping, path: &str) -> Option<Cow<'a, Field>> {
    match path {
        "_id" | "_index" | "_routing" => Some(Cow::Owned(Field::new(path, FieldType::Keyword))),
        "_seq_no" | shardfold_model::index::ARRIVAL_FIELD => Some(Cow::Owned(Field::new(path, FieldType::Long))),
        _ => mapping.field(path).map(Cow::Borrowed),
    }
}

const VALUE_TYPE_HINTS: &[(&str, ValueType)] = &[
    ("string", ValueType::Keyword),
    ("ip", ValueType::Ip),
    ("boolean", ValueType::Boolean),
    ("byte", ValueType::Long),
    ("short", ValueType::Long),
    ("integer", ValueType::Long),
    ("long", ValueType::Long),
    ("unsigned_long", ValueType::Unsigned),
    ("float", ValueType::Double),
    ("double", ValueType::Double),
    ("number", ValueType::Double),
    ("numeric", ValueType::Double),
    ("date", ValueType::Date),
    ("geo_point", ValueType::GeoPoint),
];

impl ValueSource {
    pub fn of_field(field: &str, value_type: ValueType, format: ValueFormat) -> Self {
        Self { field: field.to_owned(), value_type, missing: None, format, script: None }
    }

    /// Consumes `field`, `script`, `missing`, `value_type` and `format`.
    pub fn parse(options: &mut Object, parser: &mut Parser, accepted: Accepted) -> Result<Self> {
        Self::parse_in_zone(options, parser, accepted, Zone::default())
    }

    /// `zone` is the one in which dates are read and printed.
    pub fn parse_in_zone(options: &mut Object, parser: &mut Parser, accepted: Accepted, zone: Zone) -> Result<Self> {
        Self::parse_from(options, parser, accepted, zone, false)
    }

    /// Numbers, or the values in a `sketch` field.
    pub fn parse_for_sketch(options: &mut Object, parser: &mut Parser) -> Result<Self> {
        Self::parse_from(options, parser, ValueType::NUMBERS, Zone::default(), true)
    }

    fn parse_from(
        options: &mut Object,
        parser: &mut Parser,
        accepted: Accepted,
        zone: Zone,
        reads_sketches: bool,
    ) -> Result<Self> {
        let script = options.optional("script")?.map(ScriptSource::parse).transpose()?;
        let given: Option<String> = options.optional("field")?;
        if given.is_none() && script.is_none() {
            return Err(Error::illegal_argument("Required one of fields [field, script], but none were specified."));
        }
        let field = given.as_deref().unwrap_or("_script");
        let hint = options.choice("value_type", VALUE_TYPE_HINTS)?;
        let missing = options.optional::<&Value>("missing")?;
        let mut summary = given.as_ref().map(|field| parser.fields.get(field).clone()).unwrap_or_default();
        if reads_sketches && script.is_none() {
            summary.types.iter_mut().filter(|own| **own == FieldType::Sketch).for_each(|own| *own = FieldType::Double);
        }
        let mut value_type = match (ValueType::of_field(field, &summary)?, hint) {
            (Some(ValueType::Long), Some(hint @ (ValueType::Date | ValueType::Boolean))) | (None, Some(hint)) => hint,
            (Some(mapped), _) => mapped,
            (None, None) => accepted[0],
        };
        // Beside other numbers an `unsigned_long` passes for a double, but it is never read as a time.
        let unsigned = summary.types.iter().find(|own| **own == FieldType::UnsignedLong);
        if !accepted.contains(&value_type) || (unsigned.is_some() && !accepted.contains(&ValueType::Unsigned)) {
            let actual = unsigned.or(summary.types.first()).map_or(value_type.name(), |field_type| field_type.name());
            let accepted = accepted.iter().map(|accepted| accepted.name()).join(", ");
            return Err(Error::illegal_argument(format!(
                "[{}] cannot use [{field}], a field of type [{actual}]; it needs one like [{accepted}]",
                options.name()
            )));
        }
        let is_fraction = |missing: &Value| f64::from_json(missing).is_some_and(|number| number.fract() != 0.0);
        if matches!(value_type, ValueType::Long | ValueType::Unsigned) && missing.is_some_and(is_fraction) {
            value_type = ValueType::Double;
        }
        // The type of a field that no index maps is a guess, and a pattern may be meant for another.
        let is_guessed =
            summary.types.is_empty() && script.is_none() && hint.is_none() && value_type != ValueType::Date;
        let format = ValueFormat::new(value_type, options.optional("format")?, summary.date_pattern.as_deref(), zone)
            .or_else(|error| if is_guessed { Ok(ValueFormat::Raw) } else { Err(error) })?;
        let mut source = Self::of_field(field, value_type, format);
        if let Some(script) = script {
            let asked = hint.filter(|hint| *hint == ValueType::Keyword && accepted.contains(hint));
            let asked = asked.or(Some(accepted[0]).filter(|first| *first == ValueType::Date));
            source.add_script(&script, given.is_some(), asked)?;
        }
        source.missing = missing.map(|missing| source.key_of("missing", missing, parser.now)).transpose()?;
        Ok(source)
    }

    /// A script sees a field's numbers as doubles and gives doubles, unless dates or strings are `asked` for.
    pub fn add_script(&mut self, script: &ScriptSource, has_field: bool, asked: Option<ValueType>) -> Result<()> {
        if self.value_type == ValueType::GeoPoint {
            return Err(Error::illegal_argument("a [script] cannot give geo points; use [field] alone"));
        }
        let mut seen_as = self.value_type;
        if has_field {
            self.value_type = asked.unwrap_or(if seen_as.is_text() { seen_as } else { ValueType::Double });
            if !self.value_type.is_text() || seen_as == ValueType::Unsigned {
                seen_as = if self.value_type == ValueType::Date { ValueType::Date } else { ValueType::Double };
            }
        }
        if self.value_type.is_text() {
            self.format = ValueFormat::Raw;
        }
        let field = has_field.then_some((&*self.field, seen_as));
        self.script = Some(Arc::new(ValueScript::new(script, field)?));
        Ok(())
    }

    /// See [`crate::request::Aggregation::conform`]. An index may have had whole numbers where others have doubles,
    /// or no such field, which makes `missing` text.
    pub fn conform(&self, key: &Key) -> Key {
        match (key, &self.missing) {
            (Key::Int(number), _) if self.value_type == ValueType::Double => Key::float(*number as f64),
            (Key::Text(_), Some(missing)) if !self.value_type.is_text() => missing.clone(),
            _ => key.clone(),
        }
    }

    /// The key that a value in the request, under the name `option`, stands for.
    pub fn key_of(&self, option: &str, value: &Value, now: i64) -> Result<Key> {
        let key = match &self.format {
            ValueFormat::Date { format, zone } => read_date(value, format, zone, now).map(Key::Int),
            _ => Field::new(&self.field, self.value_type.field_type()).coerce(value).map(|stored| match stored {
                Stored::Int(value) => Key::Int(value),
                Stored::Float(value) => Key::float(value),
                Stored::Text(text) => Key::Text(text.into()),
            }),
        };
        key.or_else(|error| match (self.value_type, value.as_i64()) {
            (ValueType::Boolean, Some(flag @ (0 | 1))) => Ok(Key::Int(flag)),
            _ => Err(Error::illegal_argument(format!(
                "[{option}] is {}, which does not fit the [{}] field [{}]: {error}",
                excerpt(value),
                self.value_type.name(),
                self.field
            ))),
        })
    }
}

/// In aggregations a number is always epoch milliseconds, whatever the format.
pub fn read_date(value: &Value, format: &DateFormat, zone: &Zone, now: i64) -> Result<i64> {
    match value.as_i64().or(value.as_f64().map(|millis| millis as i64)) {
        Some(millis) => Ok(millis),
        None => DateMath { format, zone, now }.resolve(value, false),
    }
}
