//! Turns a JSON scalar into what a field stores.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::analyzer::lowercase_into;
use super::{Field, FieldType};
use crate::date::Zone;
use crate::geo::GeoPoint;
use crate::json::excerpt;
use crate::raw::Scalar;
use crate::value::{Stored, parse_ip, store_unsigned};
use crate::{Error, Result};

impl Field {
    /// A scalar as this field would store it: coerced, rounded to the type's precision, normalised.
    pub fn coerce<'a>(&self, value: &'a Value) -> Result<Stored<'a>> {
        let stored = match Scalar::from_value(value) {
            Some(scalar) => self.convert(scalar, true),
            None if self.field_type == FieldType::GeoPoint => {
                GeoPoint::parse(value).map(|point| Stored::Int(point.pack()))
            }
            None => Err(Error::illegal_argument("it takes a single value")),
        };
        stored.map_err(|error| {
            let (path, type_name) = (&self.path, self.field_type.name());
            Error::illegal_argument(format!(
                "field [{path}] of type [{type_name}] cannot take {}: {error}",
                excerpt(value)
            ))
        })
    }

    /// `text` after the field's normalizer, for terms, prefixes and patterns.
    pub fn normalize<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let text = text.into();
        if !self.lowercase {
            return text;
        }
        let mut lowercase = String::new();
        lowercase_into(&text, &mut lowercase);
        Cow::Owned(lowercase)
    }

    /// Errors say what is wrong, and leave naming the field and the value to the caller.
    #[inline]
    pub(crate) fn convert<'a>(&self, scalar: Scalar<'a>, lenient_numbers: bool) -> Result<Stored<'a>> {
        if !lenient_numbers && matches!(scalar, Scalar::String(_)) && self.field_type.is_number() {
            return Err(Error::illegal_argument("it is a string, and [coerce] is false"));
        }
        let text = scalar.into_text();
        let signed = |min: i64, max: i64| {
            whole_number(&text, min.into()..=max.into(), lenient_numbers).map(|number| Stored::Int(number as i64))
        };
        match self.field_type {
            FieldType::Keyword | FieldType::Text | FieldType::Join => Ok(Stored::Text(self.normalize(text))),
            FieldType::Ip => Ok(Stored::Text(Cow::Owned(parse_ip(&text)?))),
            FieldType::Boolean => match &*text {
                "true" => Ok(Stored::Int(1)),
                "false" | "" => Ok(Stored::Int(0)),
                _ => Err(Error::illegal_argument("only [true] or [false] are allowed")),
            },
            FieldType::Byte => signed(i8::MIN.into(), i8::MAX.into()),
            FieldType::Short => signed(i16::MIN.into(), i16::MAX.into()),
            FieldType::Integer => signed(i32::MIN.into(), i32::MAX.into()),
            FieldType::Long => signed(i64::MIN, i64::MAX),
            FieldType::UnsignedLong => {
                Ok(Stored::Int(store_unsigned(whole_number(&text, 0..=u64::MAX.into(), lenient_numbers)? as u64)))
            }
            FieldType::HalfFloat => finite(half::f16::from_f32(number(&text)?).to_f64()),
            FieldType::Float => finite(number::<f32>(&text)?.into()),
            FieldType::Double => finite(number(&text)?),
            FieldType::ScaledFloat => {
                let scaled = number::<f64>(&text)? * self.scaling_factor;
                // Java rounds halves upwards, and has no negative zero among whole numbers.
                let rounded = scaled.floor() + f64::from(scaled - scaled.floor() >= 0.5);
                finite(rounded / self.scaling_factor)
            }
            FieldType::Date => self.date_format.read(&text, &Zone::UTC).map(Stored::Int),
            FieldType::GeoPoint => Ok(Stored::Int(GeoPoint::parse(&Value::String(text.into_owned()))?.pack())),
            FieldType::Sketch => Err(Error::illegal_argument("it takes an object with [values] and [counts]")),
        }
    }
}

#[inline]
fn whole_number(text: &str, range: RangeInclusive<i128>, truncate: bool) -> Result<i128> {
    let whole = match text.parse::<i64>() {
        Ok(whole) => whole.into(),
        Err(_) => whole_part(text, truncate)?,
    };
    if !range.contains(&whole) {
        return Err(Error::illegal_argument(format!("it is out of range ({} to {})", range.start(), range.end())));
    }
    Ok(whole)
}

/// Takes the digits before the point where it can, since a double would lose those above 2^53.
fn whole_part(text: &str, truncate: bool) -> Result<i128> {
    let approximate: f64 = number(text)?;
    finite(approximate)?;
    if !truncate && approximate.fract() != 0.0 {
        return Err(Error::illegal_argument("it has a decimal part, and [coerce] is false"));
    }
    let digits = text.split_once('.').map_or(text, |(digits, _)| digits);
    Ok(digits.parse().ok().filter(|_| !text.contains(['e', 'E'])).unwrap_or(approximate as i128))
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.trim_ascii().parse().map_err(|_| Error::illegal_argument("it is not a number"))
}

fn finite(number: f64) -> Result<Stored<'static>> {
    match number.is_finite() {
        true => Ok(Stored::Float(number)),
        false => Err(Error::illegal_argument("the type supports only finite values within its range")),
    }
}
