//! How a hit's `fields` print the values of one field.

use serde_json::{Value, json};
use shardfold_model::date::{DateFormat, Zone};
use shardfold_model::geo::GeoPoint;
use shardfold_model::json::choose;
use shardfold_model::mapping::{Field, FieldType};
use shardfold_model::value::{NumberFormat, Stored, format_ip, java_double, load_unsigned};
use shardfold_model::{Error, Result};

pub struct FieldFormat<'a> {
    pub field: &'a Field,
    style: Style,
}

enum Style {
    Plain,
    Date(DateFormat),
    Number(NumberFormat),
    WellKnownText,
}

impl<'a> FieldFormat<'a> {
    /// For `docvalue_fields`, where dates and numbers take a format.
    pub fn for_column(field: &'a Field, format: Option<&str>) -> Result<Self> {
        match format {
            Some(format) if field.field_type.is_number() => {
                Ok(Self { field, style: Style::Number(NumberFormat::parse(format)?) })
            }
            _ => Self::new(field, format),
        }
    }

    /// For `fields`, where dates and points take a format.
    pub fn for_source(field: &'a Field, format: Option<&str>) -> Result<Self> {
        match format {
            Some(format) if field.field_type == FieldType::GeoPoint => {
                let is_text = choose(format, &[("geojson", false), ("wkt", true)])?;
                Ok(Self { field, style: if is_text { Style::WellKnownText } else { Style::Plain } })
            }
            _ => Self::new(field, format),
        }
    }

    pub fn column_value(&self, stored: &Stored) -> Value {
        let value = match (stored, self.field.field_type) {
            (Stored::Text(address), FieldType::Ip) => format_ip(address).into(),
            (Stored::Text(text), _) => Value::from(&**text),
            (&Stored::Float(number), _) => number.into(),
            (&Stored::Int(flag), FieldType::Boolean) => (flag != 0).into(),
            (&Stored::Int(number), FieldType::UnsignedLong) => load_unsigned(number).into(),
            (&Stored::Int(packed), FieldType::GeoPoint) => {
                let GeoPoint { lat, lon } = GeoPoint::unpack(packed);
                format!("{}, {}", java_double(lat), java_double(lon)).into()
            }
            (&Stored::Int(number), _) => number.into(),
        };
        let styled = match &self.style {
            Style::Date(format) => value.as_i64().map(|millis| format.print(millis, &Zone::UTC)),
            Style::Number(format) => value.as_f64().map(|number| format.format(number)),
            Style::Plain | Style::WellKnownText => None,
        };
        styled.map_or(value, Value::from)
    }

    /// `None` for what the field ignores.
    pub fn source_value(&self, json: &Value) -> Option<Value> {
        let field = self.field;
        match (json, field.field_type) {
            (Value::Null, _) => Some(self.column_value(field.null_value.as_ref()?)),
            (Value::String(text), _) if text.encode_utf16().nth(field.ignore_above).is_some() => None,
            (_, FieldType::Join | FieldType::Sketch) => Some(json.clone()),
            (_, FieldType::GeoPoint) => {
                let GeoPoint { lat, lon } = GeoPoint::parse(json).ok()?;
                Some(match self.style {
                    Style::WellKnownText => format!("POINT ({} {})", java_double(lon), java_double(lat)).into(),
                    _ => json!({"type": "Point", "coordinates": [lon, lat]}),
                })
            }
            (_, FieldType::Float | FieldType::HalfFloat) => {
                // The shortest spelling of the 32-bit number: 3.14, and not 3.140000104904175.
                let number = json.as_f64().or_else(|| json.as_str()?.trim().parse().ok())? as f32;
                field.coerce(json).ok().and(number.to_string().parse::<f64>().ok()).map(Value::from)
            }
            _ => Some(self.column_value(&field.coerce(json).ok()?)),
        }
    }

    fn new(field: &'a Field, format: Option<&str>) -> Result<Self> {
        let style = match (field.field_type, format) {
            (FieldType::Date, Some(format)) => Style::Date(DateFormat::parse(format)?),
            (FieldType::Date, None) => Style::Date(field.date_format.clone()),
            (_, None) => Style::Plain,
            (field_type, Some(_)) => {
                let (path, type_name) = (&field.path, field_type.name());
                let reason = format!("field [{path}] of type [{type_name}] takes no [format] here; leave it out");
                return Err(Error::illegal_argument(reason));
            }
        };
        Ok(Self { field, style })
    }
}
