//! What a rule says, apart from its webhook.

use itertools::Itertools;
use serde_json::{Value, json};
use shardfold_agg_core::measure::{Function, Measure};
use shardfold_model::json::{Object, excerpt};
use shardfold_model::pattern::glob_matches;
use shardfold_model::query::{Query, find_lookups};
use shardfold_model::{Error, Result};
use shardfold_script::{Condition, OperandType};

use crate::firing::{INDICES, SHARED_INDEX};
use crate::windows::Windows;

const MAX_METRICS: usize = 64;
const MAX_GROUP_FIELDS: usize = 16;

pub struct Spec {
    pub index: String,
    pub time_field: String,
    pub filter: Value,
    pub group_by: Vec<String>,
    pub windows: Windows,
    pub metrics: Vec<(String, Measure)>,
    /// `None` for a rule that only looks for absences.
    pub condition: Option<Condition>,
    pub notify_resolved: bool,
    pub firings_index: String,
    pub is_enabled: bool,
}

impl Spec {
    pub fn parse(body: &Value) -> Result<Self> {
        let mut options = Object::new("rule", body)?;
        options.ignore(&["webhook"]);
        let metrics = options.optional("metrics")?.map(parse_metrics).transpose()?.unwrap_or_default();
        let condition = options.optional::<String>("condition")?;
        let spec = Self {
            index: options.required::<Vec<String>>("index")?.join(","),
            time_field: options.required("time_field")?,
            filter: parse_filter(&mut options)?.unwrap_or_else(|| json!({"match_all": {}})),
            group_by: options.or("group_by", Vec::new())?,
            windows: Windows::parse(&mut options)?,
            condition: condition.map(|source| compile(&source, &metrics)).transpose()?,
            metrics,
            notify_resolved: options.or("notify_resolved", false)?,
            firings_index: options.or("firings_index", SHARED_INDEX.to_owned())?,
            is_enabled: options.or("enabled", true)?,
        };
        options.finish()?;
        let fault = match () {
            () if spec.group_by.iter().chain([&spec.index, &spec.time_field]).any(String::is_empty) => {
                "[index], [time_field] and the fields of [group_by] must not be empty".to_owned()
            }
            () if spec.group_by.len() > MAX_GROUP_FIELDS || !spec.group_by.iter().all_unique() => {
                format!("[group_by] may list at most {MAX_GROUP_FIELDS} fields, each of them once")
            }
            () if spec.condition.is_none() && spec.windows.absence.is_none() => {
                "[rule] requires [condition] or [absent_for]".to_owned()
            }
            () if !glob_matches(INDICES, &spec.firings_index) => {
                format!("[firings_index] must start with [{SHARED_INDEX}]")
            }
            () => return Ok(spec),
        };
        Err(Error::illegal_argument(fault))
    }
}

/// An object of metrics by name, or a list in which each has its `name`.
fn parse_metrics(json: &Value) -> Result<Vec<(String, Measure)>> {
    let metrics: Vec<_> = match json {
        Value::Object(named) => named.iter().map(|(name, metric)| parse_metric(Some(name), metric)).try_collect()?,
        Value::Array(listed) => listed.iter().map(|metric| parse_metric(None, metric)).try_collect()?,
        _ => return Err(Error::parsing(format!("[metrics] must be an object, but is {}", excerpt(json)))),
    };
    if let Some(name) = metrics.iter().map(|(name, _)| name).duplicates().next() {
        return Err(Error::illegal_argument(format!("two metrics are named [{name}]; give each its own name")));
    }
    if metrics.len() > MAX_METRICS {
        return Err(Error::illegal_argument(format!("a rule may have at most {MAX_METRICS} [metrics]")));
    }
    Ok(metrics)
}

fn parse_metric(name: Option<&str>, json: &Value) -> Result<(String, Measure)> {
    let mut options = Object::new(name.unwrap_or("metric"), json)?;
    let name = name.map_or_else(|| options.required("name"), Ok)?;
    if !Condition::is_name(name) {
        return Err(Error::illegal_argument(format!(
            "a condition could not name the metric [{name}]; use letters, digits and '_', start with no digit, and \
             avoid words such as [and]"
        )));
    }
    let function = options.choice("function", Function::NAMES)?;
    let function = function.ok_or_else(|| Error::parsing(format!("the metric [{name}] requires [function]")))?;
    let measure = Measure { function, field: options.optional("field")?, filter: parse_filter(&mut options)? };
    options.finish().map(|()| (name.to_owned(), measure))
}

/// A query, or the text of a `query_string`.
fn parse_filter(options: &mut Object) -> Result<Option<Value>> {
    let Some(given) = options.optional::<&Value>("filter")? else { return Ok(None) };
    let mut query = if given.is_string() { json!({"query_string": {"query": given}}) } else { given.clone() };
    if !find_lookups(&mut query)?.is_empty() {
        return Err(Error::illegal_argument("the [filter] of a rule cannot look up [terms]; list them"));
    }
    Query::parse(&query).map(|_| Some(query))
}

fn compile(source: &str, metrics: &[(String, Measure)]) -> Result<Condition> {
    let type_of = |measure: &Measure| match measure.function {
        Function::Values => OperandType::List,
        Function::First | Function::Last => OperandType::Any,
        _ => OperandType::Number,
    };
    let variables: Vec<_> = metrics.iter().map(|(name, measure)| (name.as_str(), type_of(measure))).collect();
    Condition::compile(source, &variables).map_err(|error| error.report_in("condition", source))
}
