//! The `sort` of hits, and the values that it shows.

use std::ops::Range;

use serde_json::Value;
use shardfold_model::date::Zone;
use shardfold_model::json::{FromJson, Object, choose, excerpt};
use shardfold_model::mapping::FieldType;
use shardfold_model::{Error, ErrorKind, Result};

use super::distance::DistanceSort;
use super::nested::NestedSort;
use crate::key::{DIRECTIONS, Key};
use crate::output::Json;
use crate::request::{FieldSummary, Parser};
use crate::source::{ValueFormat, ValueSource, ValueType};

const MAX_SORTS: usize = 64;

#[derive(Debug, Clone)]
pub enum Sort {
    Score { is_descending: bool },
    Doc { is_descending: bool },
    Script { is_descending: bool, source: Box<ValueSource> },
    Field(Box<FieldSort>),
    Distance(DistanceSort),
}

#[derive(Debug, Clone)]
pub struct FieldSort {
    /// Has no `missing` of its own, since a sort looks at whole documents.
    pub source: ValueSource,
    pub is_descending: bool,
    pub mode: Mode,
    /// The directed key of a document without a value.
    pub missing: Key,
    pub nested: Option<NestedSort>,
    is_single_precision: bool,
    shows_formatted: bool,
}

/// Which value stands for a document that has several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Min,
    Max,
    Sum,
    Avg,
    Median,
}

impl Sort {
    pub fn parse_all(items: &[&Value], parser: &mut Parser) -> Result<Vec<Self>> {
        let mut sorts = Vec::new();
        for item in items {
            match item {
                Value::String(field) => sorts.push(Self::parse(field, &Value::Object(Default::default()), parser)?),
                Value::Object(fields) => {
                    for (field, options) in fields {
                        sorts.push(Self::parse(field, options, parser)?);
                    }
                }
                _ => return Err(Error::parsing(format!("[sort] must name fields, but has {}", excerpt(item)))),
            }
        }
        if sorts.len() > MAX_SORTS {
            return Err(Error::illegal_argument(format!("[sort] may name at most {MAX_SORTS} fields")));
        }
        Ok(sorts)
    }

    /// See [`crate::request::Aggregation::conform`].
    pub fn conform(&self, key: &Key) -> Key {
        let Self::Field(sort) = self else { return key.clone() };
        match key.undirected() {
            Key::Int(i64::MIN | i64::MAX) | Key::First | Key::Last => sort.missing.clone(),
            value @ Key::Int(_) => sort.source.conform(value).directed(sort.is_descending),
            _ => key.clone(),
        }
    }

    pub fn is_descending(&self) -> bool {
        match self {
            Self::Score { is_descending } | Self::Doc { is_descending } | Self::Script { is_descending, .. } => {
                *is_descending
            }
            Self::Field(sort) => sort.is_descending,
            Self::Distance(sort) => sort.is_descending,
        }
    }

    pub fn source(&self) -> Option<&ValueSource> {
        match self {
            Self::Field(sort) => Some(&sort.source),
            _ => None,
        }
    }

    pub fn show(&self, key: &Key) -> Json {
        match (self, key.undirected()) {
            (Self::Score { .. }, key) => key.as_float().map(|score| score as f32).into(),
            (Self::Doc { .. }, key) => key.as_int().into(),
            (Self::Distance(_) | Self::Script { .. }, key) => key.as_float().into(),
            (Self::Field(sort), key @ Key::Float(_)) if sort.is_single_precision => {
                key.as_float().map(|value| value as f32).into()
            }
            (Self::Field(sort), key) if sort.shows_formatted => sort.source.print(key).into(),
            (Self::Field(sort), key) => sort.source.json_of(key),
        }
    }

    /// The inverse of [`Self::show`].
    pub fn read(&self, value: &Value, now: i64) -> Result<Key> {
        let unfit =
            || Error::illegal_argument(format!("[search_after] has {} where it needs a number", excerpt(value)));
        let float = |is_single: bool| {
            f64::from_json(value)
                .map(|value| Key::float(if is_single { f64::from(value as f32) } else { value }))
                .ok_or_else(unfit)
        };
        let key = match self {
            Self::Score { .. } => float(true)?,

            Self::Doc { .. } => Key::Int(i64::from_json(value).ok_or_else(unfit)?),
            Self::Distance(_) | Self::Script { .. } => float(false)?,
            Self::Field(sort) if value.is_null() => return Ok(sort.missing.clone()),
            // What stands in for a missing value need not be one that the field could hold.
            Self::Field(sort)
                if value.as_i64().is_some_and(|number| *sort.missing.undirected() == Key::Int(number))
                    && sort.source.value_type != ValueType::Unsigned =>
            {
                return Ok(sort.missing.clone());
            }
            Self::Field(sort) if sort.source.value_type == ValueType::Double => float(sort.is_single_precision)?,
            Self::Field(sort) => sort.source.key_of("search_after", value, now)?,
        };
        Ok(key.directed(self.is_descending()))
    }

    fn parse(field: &str, json: &Value, parser: &mut Parser) -> Result<Self> {
        if field == "_geo_distance" {
            return DistanceSort::parse(json, parser).map(Self::Distance);
        }
        let no_options = Value::Object(Default::default());
        let mut options = Object::new(field, if json.is_string() { &no_options } else { json })?;
        let order = match json.as_str() {
            Some(order) => Some(choose(order, DIRECTIONS)?),
            None => options.choice("order", DIRECTIONS)?,
        };
        let is_descending = order.unwrap_or(field == "_score");
        let sort = match field {
            "_score" => Self::Score { is_descending },
            "_doc" => Self::Doc { is_descending },
            "_script" => Self::Script { is_descending, source: Box::new(super::scripted::parse(&mut options)?) },

            _ => Self::Field(Box::new(FieldSort::parse(field, is_descending, &mut options, parser)?)),
        };
        options.ignore(&["unmapped_type"]);
        options.finish()?;
        Ok(sort)
    }
}

impl FieldSort {
    fn parse(field: &str, is_descending: bool, options: &mut Object, parser: &mut Parser) -> Result<Self> {
        let mut summary = parser.fields.get(field).clone();
        if summary.types.is_empty() {
            summary = unmapped_summary(field, options, parser)?;
        }
        let mapped = ValueType::of_field(field, &summary)?.unwrap_or(ValueType::Keyword);
        let casts = [("long", ValueType::Long), ("double", ValueType::Double), ("date", ValueType::Date)];
        let cast = options.choice("numeric_type", &casts)?;
        let mode = Mode::parse(options, is_descending)?;
        let is_number = ValueType::NUMBERS.contains(&mapped);
        if mapped == ValueType::GeoPoint || !is_number && (cast.is_some() || !matches!(mode, Mode::Min | Mode::Max)) {
            let reason = format!("[{field}] is of type [{}], which cannot be sorted this way", mapped.name());
            return Err(Error::illegal_argument(reason));
        }

        let value_type = cast.unwrap_or(mapped);
        if value_type.is_signed() && summary.types.contains(&FieldType::UnsignedLong) {
            let reason = format!("[{field}] is of type [unsigned_long], whose only [numeric_type] is [double]");
            return Err(Error::illegal_argument(reason));
        }
        let pattern = options.optional("format")?;
        let format = ValueFormat::new(value_type, pattern, summary.date_pattern.as_deref(), Zone::default())?;
        let source = ValueSource::of_field(field, value_type, format);
        let all_are = |types: &[FieldType]| cast.is_none() && summary.types.iter().all(|one| types.contains(one));
        let missing = match options.optional::<&Value>("missing")? {
            Some(value) if !matches!(value.as_str(), Some("_first" | "_last")) => {
                source.key_of("missing", value, parser.now)?.directed(is_descending)
            }
            placing => {
                let is_last = placing.is_none_or(|placing| placing == "_last");
                let is_narrow = all_are(&[FieldType::Boolean, FieldType::Byte, FieldType::Short, FieldType::Integer]);
                missing_key(value_type, is_narrow, is_last, is_descending)
            }
        };
        let is_single_precision = all_are(&[FieldType::Float, FieldType::HalfFloat]);
        let nested = options.optional("nested")?.map(NestedSort::parse).transpose()?;
        Ok(Self {
            source,
            is_descending,
            mode,
            missing,
            nested,
            is_single_precision,
            shows_formatted: pattern.is_some(),
        })
    }
}

impl Mode {
    pub fn parse(options: &mut Object, is_descending: bool) -> Result<Self> {
        let modes =
            [("min", Self::Min), ("max", Self::Max), ("sum", Self::Sum), ("avg", Self::Avg), ("median", Self::Median)];
        Ok(options.choice("mode", &modes)?.unwrap_or(if is_descending { Self::Max } else { Self::Min }))
    }

    /// Which of `len` ascending values to add up, and what to divide their sum by. `None` if there are none.
    #[inline]
    pub fn choose(self, len: usize) -> Option<(Range<usize>, usize)> {
        let last = len.checked_sub(1)?;
        Some(match self {
            Self::Min => (0..1, 1),
            Self::Max => (last..len, 1),
            Self::Median => (last / 2..len / 2 + 1, 2 - len % 2),
            Self::Sum => (0..len, 1),
            Self::Avg => (0..len, len),
        })
    }
}

fn unmapped_summary(field: &str, options: &mut Object, parser: &Parser) -> Result<FieldSummary> {
    let assumed = options.optional::<&Value>("unmapped_type")?.map(|name| {
        serde_json::from_value(name.clone())
            .map_err(|_| Error::illegal_argument(format!("[unmapped_type] {name} is not a type")))
    });
    if assumed.is_none() && parser.fields.has_indices() {
        let reason =
            format!("no index maps [{field}], so it cannot be sorted on; check its name or set [unmapped_type]");
        return Err(Error::new(ErrorKind::QueryShard, reason));
    }
    Ok(FieldSummary { types: assumed.transpose()?.into_iter().collect(), date_pattern: None })
}

/// A missing number sorts, and is shown, as the limit of its type.
fn missing_key(value_type: ValueType, is_32_bits: bool, is_last: bool, is_descending: bool) -> Key {
    let is_highest = is_last != is_descending;
    let limit = match value_type {
        ValueType::Keyword | ValueType::Ip => return if is_last { Key::Last } else { Key::First },
        ValueType::Double => Key::float(if is_highest { f64::INFINITY } else { f64::NEG_INFINITY }),
        _ if is_32_bits => Key::Int(if is_highest { i32::MAX } else { i32::MIN }.into()),
        _ => Key::Int(if is_highest { i64::MAX } else { i64::MIN }),
    };
    limit.directed(is_descending)
}
