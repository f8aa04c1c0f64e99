//! The options of each field type: which exist, their defaults, and which may change later.

use serde_json::{Map, Value, json};

use super::{FieldType, mapper_error};
use crate::json::{FromJson, excerpt};
use crate::{Error, Result};

/// Options that do not bear on what is already indexed.
const UPDATABLE: &[&str] = &[
    "boost",
    "coerce",
    "copy_to",
    "eager_global_ordinals",
    "fielddata",
    "ignore_above",
    "ignore_malformed",
    "meta",
    "norms",
    "path",
    "search_analyzer",
];

enum Kind {
    /// Each default is left out of the definition.
    Flag(Option<bool>),
    Text(Option<&'static str>),
    Count,
    Factor,
    Paths,
    Meta,
    Relations,
    NullValue,
    /// Only these values have the behaviour that is implemented.
    Only(Vec<Value>),
}

/// The options of a leaf other than `fields`, each in one spelling and without defaults.
pub(super) fn checked(path: &str, type_name: &str, given: &Map<String, Value>) -> Result<Map<String, Value>> {
    let field_type = FieldType::from_name(type_name);
    if field_type.is_none() && type_name != "alias" {
        return Err(mapper_error(format!(
            "No handler for type [{type_name}] declared on field [{path}]; the types are [{}, object, nested, alias]",
            FieldType::NAMES.join(", ")
        )));
    }
    let mut options = Map::from_iter([("type".to_owned(), Value::from(type_name))]);
    if field_type == Some(FieldType::Join) {
        options.insert("eager_global_ordinals".to_owned(), true.into());
    }
    let takes_multi_fields =
        field_type.is_some_and(|field_type| !matches!(field_type, FieldType::Join | FieldType::Sketch));
    for (key, value) in given {
        if key == "type" || (key == "fields" && takes_multi_fields) || (key == "null_value" && value.is_null()) {
            continue;
        }
        let kind = kind_of(key, field_type, given).ok_or_else(|| {
            mapper_error(format!("unknown parameter [{key}] on mapper [{path}] of type [{type_name}]; remove it"))
        })?;
        let spelled = spelled(&kind, value, field_type).map_err(|expected| {
            mapper_error(format!("[{key}] on mapper [{path}] must be {expected}, not {}", excerpt(value)))
        })?;
        options.extend(spelled.map(|value| (key.clone(), value)));
    }
    if options.get("search_analyzer") == options.get("analyzer") {
        options.shift_remove("search_analyzer");
    } else if !options.contains_key("analyzer") {
        options.insert("analyzer".to_owned(), "default".into());
    }
    let required = match field_type {
        None => "path",
        Some(FieldType::ScaledFloat) => "scaling_factor",
        Some(_) => "type",
    };
    match options.contains_key(required) {
        true => Ok(options),
        false => Err(mapper_error(format!("the field [{path}] of type [{type_name}] requires [{required}]"))),
    }
}

/// Refuses to replace the checked options `old` by `new` if documents would have to be indexed again.
pub(super) fn check_update(path: &str, old: &Map<String, Value>, new: &Map<String, Value>) -> Result<()> {
    let analyzer = |options: &Map<String, Value>| {
        options.get("analyzer").and_then(Value::as_str).and_then(|name| super::Analyzer::parse(name).ok())
    };
    let stays = |key: &str| match (key, old.get(key), new.get(key)) {
        ("fields" | "print_format", ..) => true,
        ("analyzer", ..) => {
            let standard = super::Analyzer::Standard;
            analyzer(old).unwrap_or(standard) == analyzer(new).unwrap_or(standard)
        }
        ("relations", Some(Value::Object(old)), Some(new)) => old.iter().all(|(parent, children)| {
            let names = |children| Vec::<&str>::from_json(children).unwrap_or_default();
            names(children).iter().all(|child| names(&new[parent]).contains(child))
        }),
        ("relations", None, _) => true,
        (_, old, new) => old == new || UPDATABLE.contains(&key),
    };
    let Some(key) = old.keys().chain(new.keys()).find(|key| !stays(key)) else { return Ok(()) };
    let shown = |options: &Map<String, Value>| match options.get(key) {
        Some(value) => String::from_json(value).unwrap_or_else(|| excerpt(value)),
        None => "default".to_owned(),
    };
    Err(Error::illegal_argument(format!(
        "Mapper for [{path}] conflicts with existing mapper: Cannot update parameter [{key}] from [{}] to [{}]; \
         add a new field or load a new index",
        shown(old),
        shown(new)
    )))
}

/// `field_type` is `None` for an alias.
fn kind_of(key: &str, field_type: Option<FieldType>, given: &Map<String, Value>) -> Option<Kind> {
    use FieldType::{Date, Double, GeoPoint, Ip, Join, Keyword, ScaledFloat, Sketch, Text};
    let Some(field_type) = field_type else { return (key == "path").then_some(Kind::Text(None)) };
    Some(match (key, field_type) {
        ("relations", Join) => Kind::Relations,
        ("eager_global_ordinals", Join) => Kind::Flag(None),
        ("meta", _) => Kind::Meta,
        (_, Join | Sketch) => return None,
        ("index", _) => Kind::Flag(Some(true)),
        ("store", _) => Kind::Flag(Some(false)),
        ("copy_to", _) => Kind::Paths,
        ("boost", _) => Kind::Only(vec![json!(1), json!(1.0)]),
        ("analyzer" | "search_analyzer", Text) => Kind::Text(None),
        ("fielddata" | "index_phrases", Text) | ("eager_global_ordinals", Text | Keyword) => Kind::Flag(Some(false)),
        ("index_options", Text) => Kind::Text(Some("positions")),
        ("index_options", Keyword) => Kind::Text(Some("docs")),
        ("norms", Text | Keyword) => Kind::Flag(Some(field_type == Text)),
        ("similarity", Text | Keyword) => Kind::Text(None),
        ("term_vector", Text) => Kind::Text(Some("no")),
        ("index_prefixes", Text) => Kind::Meta,
        ("position_increment_gap", Text) if u32::from_json(given.get(key)?) == Some(100) => Kind::Count,
        ("position_increment_gap", Text) => Kind::Only(vec![json!(100)]),
        ("doc_values", Text) => Kind::Only(vec![json!(false)]),
        (_, Text) => return None,
        ("doc_values", _) => Kind::Flag(Some(true)),
        ("null_value", _) => Kind::NullValue,
        ("ignore_above", Keyword) => Kind::Count,
        ("normalizer", Keyword) => Kind::Text(Some("default")),
        ("split_queries_on_whitespace", Keyword) => Kind::Only(vec![json!(false)]),
        ("use_similarity", Keyword) => Kind::Flag(Some(false)),
        ("format", Date) => Kind::Text(Some("strict_date_optional_time||epoch_millis")),
        ("print_format", Date) => {
            let format = given.get("format").and_then(Value::as_str).unwrap_or("strict_date_optional_time");
            let first = format.split("||").next().unwrap_or(format);
            if given.get(key)? == first { Kind::Text(None) } else { Kind::Only(vec![first.into()]) }
        }
        ("locale", Date) => Kind::Only(["en", "en_US", "en-US", "ROOT", ""].map(Value::from).into()),
        ("sketch_field", Double) => Kind::Text(None),
        ("scaling_factor", ScaledFloat) => Kind::Factor,
        ("ignore_z_value", GeoPoint) => Kind::Only(vec![json!(true)]),
        ("ignore_malformed", Date | Ip | GeoPoint) => Kind::Flag(None),
        ("ignore_malformed" | "coerce", _) if field_type.is_number() => Kind::Flag(None),
        ("skip_list", _) if field_type.is_number() || field_type == Date => Kind::Flag(Some(false)),
        _ => return None,
    })
}

/// The value to keep, `None` for a default, or what was expected instead.
fn spelled(kind: &Kind, value: &Value, field_type: Option<FieldType>) -> Result<Option<Value>, String> {
    fn read<'a, T: FromJson<'a>>(value: &'a Value) -> Result<T, String> {
        T::from_json(value).ok_or_else(T::expected)
    }
    Ok(match kind {
        Kind::Flag(default) => Some(read::<bool>(value)?).filter(|flag| Some(*flag) != *default).map(Value::from),
        Kind::Text(default) => Some(read::<&str>(value)?).filter(|text| Some(*text) != *default).map(Value::from),
        Kind::Count => Some(read::<u32>(value)?).filter(|&count| count < i32::MAX.cast_unsigned()).map(Value::from),
        Kind::Factor => {
            let factor = f64::from_json(value).filter(|factor| factor.is_finite() && *factor > 0.0);
            Some(factor.ok_or("a positive number")?.into())
        }
        Kind::Paths => Some(read::<Vec<&str>>(value)?).filter(|paths| !paths.is_empty()).map(Value::from),
        Kind::Meta => {
            let entries =
                value.as_object().filter(|entries| entries.values().all(|entry| String::from_json(entry).is_some()));
            (!entries.ok_or("an object of strings")?.is_empty()).then(|| value.clone())
        }
        Kind::Relations => {
            let relations = read::<&Map<_, _>>(value)?.iter().map(|(parent, children)| {
                let children = read::<Vec<&str>>(children).map_err(|_| "an object of parents and their children")?;
                Ok((parent.clone(), if let [only] = children[..] { only.into() } else { children.into() }))
            });
            Some(Value::Object(relations.collect::<Result<_, String>>()?))
        }
        Kind::NullValue => Some(match (field_type, value) {
            (Some(FieldType::GeoPoint), _) => value.clone(),
            (Some(FieldType::Boolean), _) => read::<bool>(value)?.into(),
            (Some(number), Value::String(text)) if number.is_number() => {
                Value::Number(text.parse().map_err(|_| "a number")?)
            }
            (Some(number), _) if number.is_number() => value.clone(),
            _ => read::<String>(value)?.into(),
        }),
        Kind::Only(allowed) if allowed.iter().any(|only| String::from_json(only) == String::from_json(value)) => None,
        Kind::Only(allowed) => return Err(format!("{} (other values are not supported)", allowed[0])),
    })
}
