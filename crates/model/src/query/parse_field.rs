//! Reads the queries that test the exact values of one field.

use std::ops::Bound;

use serde_json::{Map, Value, json};

use super::parse::with_options;
use super::{Bounds, Condition, MAX_TERMS, Pattern, Query, Syntax, TermsLookup};
use crate::date::{DateFormat, Zone};
use crate::geo::{BoundingBox, GeoPoint, parse_distance};
use crate::json::{FromJson, Object, choose, excerpt, single_entry};
use crate::{Error, Result};

const OPTIONAL_REGEXP_OPERATORS: &str = "~#<&@";
/// The operators that each of the `flags` of `regexp` turns on.
const REGEXP_FLAGS: &[(&str, &str)] = &[
    ("ALL", OPTIONAL_REGEXP_OPERATORS),
    ("", OPTIONAL_REGEXP_OPERATORS),
    ("NONE", ""),
    ("COMPLEMENT", "~"),
    ("EMPTY", "#"),
    ("INTERVAL", "<"),
    ("INTERSECTION", "&"),
    ("ANYSTRING", "@"),
];
/// The same as bits, which is how Java clients send them.
const ALL_REGEXP_FLAGS: u32 = 0x2d;

/// A string, a number or a boolean.
pub(super) struct Scalar(pub Value);

impl FromJson<'_> for Scalar {
    fn expected() -> String {
        "a string, a number or a boolean".to_owned()
    }

    fn from_json(value: &Value) -> Option<Self> {
        matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_)).then(|| Self(value.clone()))
    }
}

/// Reads `{FIELD: {options}}`, or `{FIELD: VALUE}`, which is short for the option `main`.
pub(super) fn on_field(
    kind: &str,
    body: &Value,
    main: &str,
    read: fn(&str, &mut Object) -> Result<Query>,
) -> Result<Query> {
    let (field, options) = single_entry(kind, body)?;
    let read = |options: &mut Object| read(field, options);
    if options.is_object() {
        with_options(kind, options, read)
    } else {
        with_options(kind, &json!({main: options}), read)
    }
}

pub(super) fn exists(options: &mut Object) -> Result<Query> {
    Ok(Query::exists(options.required::<&str>("field")?))
}

pub(super) fn ids(options: &mut Object) -> Result<Query> {
    Ok(Query::terms("_id", scalars("ids", options.or("values", Vec::new())?)?))
}

pub(super) fn term(field: &str, options: &mut Object) -> Result<Query> {
    let Scalar(value) = options.required("value")?;
    match options.or("case_insensitive", false)? {
        true => pattern(field, Syntax::Literal, options.required("value")?, options),
        false => Ok(Query::term(field, value)),
    }
}

pub(super) fn terms(kind: &str, body: &Value) -> Result<Query> {
    beside_options(kind, body, &["value_type"], |values, options| {
        options.choice("value_type", &[("default", ())])?;
        match values {
            Value::Array(values) => scalars(kind, values.iter().collect()).map(Condition::Terms),
            Value::Object(_) => TermsLookup::parse(values).map(Condition::TermsLookup),
            _ => Err(Error::parsing(format!("[terms] needs a list of values, not {}", excerpt(values)))),
        }
    })
}

pub(super) fn prefix(field: &str, options: &mut Object) -> Result<Query> {
    pattern(field, Syntax::Prefix, options.required("value")?, options)
}

pub(super) fn wildcard(field: &str, options: &mut Object) -> Result<Query> {
    let key = if options.optional::<&Value>("wildcard")?.is_some() { "wildcard" } else { "value" };
    pattern(field, Syntax::Wildcard, options.required(key)?, options)
}

pub(super) fn regexp(field: &str, options: &mut Object) -> Result<Query> {
    options.ignore(&["max_determinized_states"]);
    let enabled = |flag| choose(flag, REGEXP_FLAGS);
    let enabled: String = options.or("flags", "ALL")?.split('|').map(enabled).collect::<Result<_>>()?;
    if options.or("flags_value", ALL_REGEXP_FLAGS)? & ALL_REGEXP_FLAGS != ALL_REGEXP_FLAGS {
        return Err(Error::parsing("[regexp] supports [flags_value] only for all flags; name some in [flags]"));
    }
    let (mut text, mut is_escaped, mut is_quoted) = (String::new(), false, false);
    for symbol in options.required::<String>("value")?.chars() {
        if !is_escaped && !is_quoted && OPTIONAL_REGEXP_OPERATORS.contains(symbol) && !enabled.contains(symbol) {
            text.push('\\');
        }
        text.push(symbol);
        is_quoted ^= !is_escaped && symbol == '"';
        is_escaped = !is_escaped && !is_quoted && symbol == '\\';
    }
    pattern(field, Syntax::Regexp, text, options)
}

pub(super) fn range(kind: &str, body: &Value) -> Result<Query> {
    let (field, options) = single_entry(kind, body)?;
    with_options(kind, options, |options| {
        // The relations differ only on fields that hold ranges.
        options.choice("relation", &[("intersects", ()), ("contains", ()), ("within", ())])?;
        let format = options.optional("format")?.map(DateFormat::parse).transpose()?;
        let bounds = Bounds {
            lower: bound(options, ["gte", "gt", "from", "include_lower"])?,
            upper: bound(options, ["lte", "lt", "to", "include_upper"])?,
            format,
            time_zone: Zone::parse_option(options)?,
            analyzed: false,
        };
        let is_open = bounds.lower == Bound::Unbounded && bounds.upper == Bound::Unbounded;
        let condition = if is_open { Condition::Exists } else { Condition::Range(Box::new(bounds)) };
        Ok(Query::Field { field: field.to_owned(), condition })
    })
}

pub(super) fn geo_bounding_box(kind: &str, body: &Value) -> Result<Query> {
    beside_options(kind, body, &["ignore_unmapped", "validation_method", "type"], |corners, options| {
        options.ignore(&["type"]);
        Ok(Condition::GeoBox { area: BoundingBox::parse(kind, corners)?, ignore_unmapped: geo_options(options)? })
    })
}

pub(super) fn geo_distance(kind: &str, body: &Value) -> Result<Query> {
    let keys = ["distance", "distance_type", "ignore_unmapped", "validation_method"];
    beside_options(kind, body, &keys, |origin, options| {
        // OpenSearch's query measures along the arc whichever is asked for.
        options.choice("distance_type", &[("arc", ()), ("plane", ())])?;
        let distance: String = options.required("distance")?;
        let meters = parse_distance(&distance)?;
        if meters <= 0.0 {
            return Err(Error::illegal_argument(format!("[distance] must be above zero, but is [{distance}]")));
        }
        Ok(Condition::GeoDistance { origin: GeoPoint::parse(origin)?, meters, ignore_unmapped: geo_options(options)? })
    })
}

/// Reads `{FIELD: VALUE, options}`, where the field is the one key that is not among `keys`.
fn beside_options(
    kind: &str,
    body: &Value,
    keys: &[&str],
    read: impl FnOnce(&Value, &mut Object) -> Result<Condition>,
) -> Result<Query> {
    let is_option = |(key, value): &(&String, &Value)| {
        (keys.contains(&key.as_str()) || ["boost", "_name"].contains(&key.as_str()))
            && !(value.is_array() || value.is_object())
    };
    let (options, fields): (Vec<_>, Vec<_>) = body.as_object().into_iter().flatten().partition(is_option);
    let [(field, value)] = fields[..] else {
        let names: Vec<&str> = fields.iter().map(|(name, _)| name.as_str()).collect();
        return Err(Error::parsing(format!("[{kind}] needs exactly one field, but has [{}]", names.join(", "))));
    };
    let options: Map<_, _> = options.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect();
    with_options(kind, &Value::Object(options), |options| {
        Ok(Query::Field { field: field.clone(), condition: read(value, options)? })
    })
}

fn scalars(kind: &str, values: Vec<&Value>) -> Result<Vec<Value>> {
    if values.len() > MAX_TERMS {
        return Err(Error::illegal_argument(format!("[{kind}] lists more than {MAX_TERMS} values; split the request")));
    }
    let refusal =
        |value| Error::parsing(format!("[{kind}] lists {}, which is not {}", excerpt(value), Scalar::expected()));
    values
        .into_iter()
        .map(|value| Scalar::from_json(value).map(|scalar| scalar.0).ok_or_else(|| refusal(value)))
        .collect()
}

fn pattern(field: &str, syntax: Syntax, text: String, options: &mut Object) -> Result<Query> {
    options.ignore(&["rewrite"]);
    let case_insensitive = options.or("case_insensitive", false)?;
    let pattern = Pattern { syntax, text, case_insensitive, analyzed: false };
    Ok(Query::Field { field: field.to_owned(), condition: Condition::Pattern(pattern) })
}

fn bound(options: &mut Object, [closed, open, plain, includes]: [&'static str; 4]) -> Result<Bound<Value>> {
    let plain_is_closed = options.or(includes, true)?;
    let mut bound = Bound::Unbounded;
    for (key, is_closed) in [(closed, true), (open, false), (plain, plain_is_closed)] {
        let Some(Scalar(value)) = options.optional(key)? else { continue };
        if bound != Bound::Unbounded {
            return Err(Error::parsing(format!("[range] takes only one of [{closed}], [{open}] and [{plain}]")));
        }
        bound = if is_closed { Bound::Included(value) } else { Bound::Excluded(value) };
    }
    Ok(bound)
}

/// Returns `ignore_unmapped`.
fn geo_options(options: &mut Object) -> Result<bool> {
    // The methods differ only on coordinates that are off the globe, and those are always refused.
    options.choice("validation_method", &[("strict", ()), ("coerce", ()), ("ignore_malformed", ())])?;
    options.or("ignore_unmapped", false)
}
